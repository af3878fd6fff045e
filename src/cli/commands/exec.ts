import { spawnSync } from "node:child_process";
import { constants } from "node:os";
import type { CreelClient } from "../../client/creel-client.ts";
import type { Container, Exec } from "../../client/creel-types.ts";
import { Rejection } from "../../model/errors.ts";
import type { TerminalSize } from "../../model/exec.ts";
import { parseContainerId } from "../../model/ids.ts";
import { quote } from "../../util/wording.ts";
import { connect } from "../connect.ts";
import type { ConnectionFlags } from "../credentials.ts";
import { describeState } from "../output/figures.ts";
import { note, stderr, stdout } from "../output/streams.ts";

interface ExecFlags extends ConnectionFlags {
  instance?: number;
  task?: string;
  tty: boolean;
}

const endingSignals = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;
/** Undoes what a program that was cut off may have set: colours, a hidden cursor, the mouse, pastes, keys and the other screen. */
const terminalReset = "\x1b[0m\x1b[?25h\x1b[?1000;1002;1003;1006;2004;1;1047l\x1b>";

export async function exec(id: string, command: string[], flags: ExecFlags): Promise<void> {
  const client = connect(flags);
  const containerId = await chooseContainer(client, id, flags);
  const hasTerminal = flags.tty && process.stdin.isTTY && stdout.isTerminal;
  const terminal = hasTerminal ? { ...terminalSize(), type: process.env.TERM || undefined } : undefined;
  const leaving = new AbortController();
  const running = await client.exec(containerId, { command, terminal, signal: leaving.signal });
  if (hasTerminal) for (const name of endingSignals) process.once(name, () => leaving.abort(name));
  for (const { closed } of [stdout, stderr]) closed.addEventListener("abort", () => leaving.abort("SIGPIPE"));
  const restore = hasTerminal ? takeTerminal(running) : undefined;
  let isCut = true;
  try {
    process.stdin.on("error", () => running.stdin.end()).pipe(running.stdin);
    await Promise.all(
      [stdout, stderr].map(async (output) => {
        for await (const bytes of output === stdout ? running.stdout : running.stderr) await output.write(bytes);
      }),
    );
    process.exitCode = await running.exitCode;
    isCut = process.exitCode > 128;
  } catch (error) {
    if (!leaving.signal.aborted) throw error;
    process.exitCode = 128 + constants.signals[leaving.signal.reason as NodeJS.Signals];
  } finally {
    restore?.(isCut);
  }
}

/** A terminal that was never given a size has 0 by 0. */
function terminalSize(): TerminalSize {
  return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

/** From now on every key, Ctrl-C too, is the command's. Returns what gives the terminal back. */
function takeTerminal({ resize }: Exec): (isCut: boolean) => void {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns a line feed into a new line, and an editor uses it to move straight down.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  process.stdout.on("resize", () => resize(terminalSize()));
  return (isCut) => {
    process.stdin.setRawMode(false);
    if (isCut) process.stdout.write(terminalReset);
  };
}

async function chooseContainer(client: CreelClient, id: string, { instance, task }: ExecFlags): Promise<string> {
  const wanted = task !== undefined ? `task ${quote(task)}` : instance !== undefined ? `instance ${instance}` : "";
  if (parseContainerId(id)) {
    if (wanted) throw new Rejection("invalid", "a container's id needs no --instance or --task");
    return id;
  }
  const app = await client.get(id);
  const running = (await client.containers(app.id, { live: true }))
    .filter(({ state }) => state === "running")
    .sort((a, b) => a.index - b.index || b.number - a.number);
  const matches = (each: Container): boolean =>
    (instance ?? each.index) === each.index && (task ?? each.task?.id) === each.task?.id;
  const chosen = running.find(matches);
  if (running.length === 0)
    throw new Rejection("conflict", `${app.id} has no running container; its state is ${describeState(app)}`);
  if (!chosen)
    throw new Rejection("notFound", `${wanted} of ${app.id} is not running; \`creel status\` lists those that are`);
  if (!wanted && running.length > 1) {
    const [which, flag] = chosen.task
      ? [`task ${quote(chosen.task.id)}`, "--task"]
      : [`instance ${chosen.index}`, "-i"];
    note(`entering ${which}, of ${running.length} that run; ${flag} chooses another`);
  }
  return chosen.id;
}

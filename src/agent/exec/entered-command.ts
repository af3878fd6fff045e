import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fchownSync } from "node:fs";
import { constants } from "node:os";
import type { Writable } from "node:stream";
import { Rejection } from "../../model/errors.ts";
import type { ExecCommand, TerminalSize } from "../../model/exec.ts";
import type { Entry, EntryRequest } from "../drivers/entry.ts";
import { readProcess } from "../node/processes.ts";
import { ExecProcesses, execVariable } from "./exec-processes.ts";
import { bytesUntil, openPipes, openTerminal, type Streams } from "./streams.ts";

/** A container, as an exec sees it. */
export interface ExecTarget {
  /** False once its command has ended, or is being stopped. */
  isLive(): boolean;
  enter(request: EntryRequest): Promise<Entry>;
}

export interface EnteredCommand {
  stdin: Writable;
  /** Stdout, and without a terminal stderr. They end with the command. */
  outputs: AsyncIterable<Buffer>[];
  resize(size: TerminalSize): void;
  /** Resolves when all of its processes have gone. The code is null if the container's end was the cause. */
  exited: Promise<number | null>;
  /** Ends the command if it still runs, and frees its streams. */
  close(): Promise<void>;
}

const containerCheckMs = 100;

/**
 * Its arguments are the descriptor at which the three streams begin, the cgroup's files, `--` and the command. The streams
 * come last because a bash that starts on a terminal takes it for its own session. Above them is only what the agent has
 * inherited, which Node passes on.
 */
const joinScript = `
first=$1
shift
exec <&$first >&$((first + 1)) 2>&$((first + 2))
for fd in /proc/$$/fd/*; do fd=\${fd##*/}; ((fd < first)) || exec {fd}>&-; done
while [ "$1" != -- ]; do echo 0 >"$1" || exit 125; shift; done
shift
exec -c "$@"`;

/** Starts a command inside a container, and sees to it that none of its processes outlives it or the container's command. */
export async function enterCommand(
  target: ExecTarget,
  { command, terminal }: ExecCommand,
  { id, bash }: { id: string; bash: string },
): Promise<EnteredCommand> {
  const streams = terminal ? openTerminal(terminal) : await openPipes(bash);
  let child: ChildProcess;
  try {
    const variables = { [execVariable]: id, ...(terminal && { TERM: terminal.type }) };
    if (!target.isLive()) throw new Rejection("conflict", "the container's command is not running");
    child = spawnEntry(await target.enter({ command, hasTerminal: terminal !== undefined, variables }), streams, bash);
    await once(child, "spawn");
  } catch (error) {
    streams.close();
    throw error;
  } finally {
    streams.handedOver();
  }
  const processes = new ExecProcesses(id, readProcess(child.pid as number));
  let end = (_code: number | null): void => {};
  const ending = new Promise<number | null>((resolve) => {
    end = resolve;
  });
  child.once("exit", (code, signal) => end(exitCodeOf(code, signal)));
  const watch = setInterval(() => target.isLive() || end(null), containerCheckMs);
  const over = new AbortController();
  const exited = ending.then(async (code) => {
    clearInterval(watch);
    // A container's stop signals these processes too, and the next check may not have come yet.
    const wasCut = code !== 0 && !target.isLive();
    await processes.end(() => !target.isLive());
    over.abort();
    return wasCut ? null : code;
  });
  let closed: Promise<void> | undefined;
  return {
    stdin: streams.stdin,
    outputs: streams.outputs.map((output) => bytesUntil(over.signal, output)),
    resize: streams.resize,
    exited,
    close() {
      end(null);
      closed ??= exited.then(streams.close);
      return closed;
    },
  };
}

export function exitCodeOf(code: number | null, signal: NodeJS.Signals | null): number {
  return code ?? 128 + constants.signals[signal ?? "SIGKILL"];
}

export function spawnEntry(
  { argv, cgroupFiles, descriptors, owner }: Entry,
  { theirs }: Pick<Streams, "theirs">,
  bash: string,
): ChildProcess {
  try {
    if (owner) for (const stream of theirs) fchownSync(stream, owner.uid, owner.gid);
    const extra = descriptors.map((each) => (typeof each === "number" ? each : "pipe"));
    const words = ["creel", String(3 + extra.length), ...cgroupFiles, "--", ...argv];
    const child = spawn(bash, ["--norc", "-c", joinScript, ...words], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["ignore", "ignore", "ignore", ...extra, ...theirs],
    });
    for (const [index, each] of descriptors.entries()) {
      const socket = child.stdio?.[3 + index] as Writable | undefined;
      if (typeof each !== "number") socket?.on("error", () => {}).end(each, () => socket.destroy());
    }
    return child;
  } finally {
    for (const each of descriptors) if (typeof each === "number") closeSync(each);
  }
}

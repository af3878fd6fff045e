import { setTimeout as pause } from "node:timers/promises";
import { onTestFinished } from "vitest";
import type { Sandbox } from "../../support/sandbox.js";
import { runProgram } from "./install.js";

/** They make a short run much cheaper. */
export const jvmOptions = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/** Where a user's commands run. `prefix` is the command that enters that machine, and `home` a folder that it sees. */
export interface Client {
  /** Default: ana. */
  user?: string;
  home: string;
  /** For `creel env --from`. */
  site?: string;
  prefix: string[];
  env: Record<string, string>;
}

/** Runs a program such as spark-submit after `eval "$(creel env)"`. If the test fails, every log's end is printed. */
export function startYarnJob(box: Sandbox, client: Client, command: string[], env: object) {
  // The sandbox puts `node creel.js` between the prefix and the command.
  const from = client.site ? ` --from '${client.site}'` : "";
  const script = `settings=$("$0" "$1" env${from}); eval "$settings"; shift; exec "$@"`;
  const prefix = [...client.prefix, "bash", "-ec", script];
  const submit = box.start(command, { prefix, cwd: client.home, env: { ...client.env, ...env } });
  let hasEnded = false;
  void submit.ended.then(() => {
    hasEnded = true;
  });
  const idOf = () => /application_\d+_\d+/.exec(submit.stderr + submit.stdout)?.[0];

  onTestFinished(async ({ task }) => {
    if (task.result?.state !== "fail") return;
    console.error(`${command[0]} printed:\n${submit.stdout.slice(-6000)}\n${submit.stderr.slice(-12_000)}`);
    for (const { id } of idOf() ? await box.containers(idOf()).catch(() => []) : [])
      console.error((await box.request("GET", `/node/containerlogs/${id}/any`)).text);
  });

  /** Waits for a value that is not empty. A JVM can be slow, so it gives up early only when the program has ended. */
  async function until(read) {
    for (const deadline = Date.now() + 480_000; ; await pause(250)) {
      const isLastLook = hasEnded || Date.now() > deadline;
      const value = await read();
      if (value) return value;
      if (isLastLook) throw new Error(`${command[0]} never got as far as ${read}`);
    }
  }
  return { submit, until, submitted: (): Promise<string> => until(idOf) };
}

/** Follows redirects from the client's machine as a browser does, and gives the token wherever it is asked for. */
export async function browse({ prefix, env }: Client, url: string) {
  const curl = ["curl", "--silent", "--show-error", "--location-trusted", "--noproxy", "*", "--max-time", "100"];
  const login = env.CREEL_TOKEN ? ["--user", `ana:${env.CREEL_TOKEN}`] : [];
  const trust = env.CURL_CA_BUNDLE ? ["--cacert", env.CURL_CA_BUNDLE] : [];
  const [program, ...args] = [...prefix, ...curl, ...login, ...trust, "-w", "\n%{http_code} %{url_effective}", url];
  const [, text, status, last] = /^(.*)\n(\d+) (\S+)$/s.exec(await runProgram(program, args));
  return { status: Number(status), url: last.replace(/\/\/[^/]*@/, "//"), text };
}

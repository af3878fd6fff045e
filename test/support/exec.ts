import { constants } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import pty from "@lydell/node-pty";
import { expect, onTestFinished } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { runningContainers } from "./processes.ts";
import { projectRoot, type Sandbox } from "./sandbox.js";

export const clientOf = (box: Sandbox, token = box.token) => new CreelClient({ url: box.url, token });

/** A job that is killed when the test ends. */
export async function startJob(box: Sandbox, job: object = {}, token?: string) {
  const id = await box.submit({ command: "sleep 600", resources: { cpus: 0.5, mem: 256 }, ...job }, token);
  onTestFinished(() =>
    box.api("POST", `/apps/${id}/kill`).then(
      () => {},
      () => {},
    ),
  );
  const containers = await runningContainers(box, id, job.instances ?? 1);
  return { id, container: containers[0].id, containers };
}

/** Runs shell text to its end, through the library. */
export async function execIn(box: Sandbox, container: string, script: string, { input = "", token, ...more } = {}) {
  const running = await clientOf(box, token).exec(container, { command: ["bash", "-c", script], ...more });
  running.stdin.end(input);
  const [code, bytes, stderr] = await Promise.all([running.exitCode, buffer(running.stdout), text(running.stderr)]);
  return { code, bytes, stdout: String(bytes), stderr };
}

/** Runs `creel` in a real terminal, under a shell that then prints its exit code and whether the terminal is as it was. */
export function inTerminal(box: Sandbox, args: string[]) {
  const script = `before=$(stty -g); (echo "pid $BASHPID"; exec "$@"); code=$?
    [ "$(stty -g)" = "$before" ] && echo "code $code, restored" || echo "code $code, changed"; read`;
  const creel = [process.execPath, join(projectRoot, "bin/creel.js"), ...args];
  const terminal = pty.spawn("bash", ["-c", script, "bash", ...creel], {
    ...{ name: "xterm", cols: 100, rows: 30 },
    env: { PATH: process.env.PATH, CREEL_SERVER: box.url, ...(box.token && { CREEL_TOKEN: box.token }) },
  });
  let screen = "";
  terminal.onData((data) => {
    screen += data;
  });
  onTestFinished(() => terminal.kill());
  return {
    type: (keys: string) => terminal.write(keys),
    resize: (columns: number, rows: number) => terminal.resize(columns, rows),
    shows: (pattern: string | RegExp) => expect.poll(() => screen).toMatch(pattern),
    signal: (name: string) => process.kill(Number(/pid (\d+)/.exec(screen)[1]), constants.signals[name]),
  };
}

import { fork } from "node:child_process";
import { once } from "node:events";
import { codeOf, messageOf } from "../../util/errors.ts";

type Reply<Result> = { result: Result } | { failed: string; code?: string };

/** Unpacking has a process of its own, which keeps the agent small and quick to answer, and can be killed at any point. */
export async function runInSubprocess<Result>(program: URL, task: object, signal: AbortSignal): Promise<Result> {
  signal.throwIfAborted();
  const child = fork(program, {
    // A zip's times are local times, and most compressions need a program.
    env: { TZ: process.env.TZ, PATH: process.env.PATH },
    execArgv: [],
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  const kill = (): boolean => child.kill("SIGKILL");
  let reply = { failed: "the process that unpacks it was killed" } as Reply<Result>;
  child.on("message", (message: Reply<Result>) => {
    reply = message;
  });
  signal.addEventListener("abort", kill);
  child.send(task, () => {});
  await once(child, "close").finally(() => signal.removeEventListener("abort", kill));
  if ("failed" in reply) throw Object.assign(new Error(reply.failed), reply.code && { code: reply.code });
  return reply.result;
}

/** The main function of such a program. */
export function performOneTask<Task, Result>(perform: (task: Task) => Promise<Result>): void {
  // The agent may have died while this process was still loading.
  if (!process.connected) process.exit(1);
  process.on("disconnect", () => process.exit(1));
  process.once("message", async (task: Task) => {
    const reply: Reply<Result> = await perform(task).then(
      (result) => ({ result }),
      (error) => ({ failed: messageOf(error), code: codeOf(error) }),
    );
    process.send?.(reply, () => process.exit(0));
  });
}

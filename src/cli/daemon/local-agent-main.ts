import { type AgentOptions, type ParentServer, type RunningAgent, startAgent } from "../../agent/agent.ts";
import type { LogFormat } from "../../system/log.ts";
import { removeTree } from "../../system/remove-tree.ts";
import { describeFailure } from "../failure.ts";
import { setUpDaemon } from "./set-up.ts";

/** The process of the agent that `creel up` and `creel run --local` start. It ends with its parent, however that ends. */

export interface LocalAgentTask {
  options: AgentOptions;
  hasTokens: boolean;
  /** The cluster is thrown away afterwards, so its containers and its data folder go too. */
  temporary: boolean;
  logFormat?: LogFormat;
}

export type LocalAgentMessage = { joined: true } | { failed: string };

/** The parent's second message. */
export type ServerNews = Awaited<ParentServer["listening"]>;

let given: LocalAgentTask | undefined;
let started: Promise<RunningAgent> | undefined;
const tell = (news: LocalAgentMessage, then = (): void => {}): unknown => process.send?.(news, then);

process.once("message", async (task: LocalAgentTask) => {
  given = task;
  // A server that refuses to start says why in one line, which the agent's log would bury.
  process.stderr.cork();
  const listening = new Promise<ServerNews>((resolve, reject) => {
    process.once("message", resolve).once("disconnect", () => reject(new Error("the server has not started")));
  });
  listening.then(
    () => process.stderr.uncork(),
    () => {},
  );
  try {
    const log = setUpDaemon("agent", task.temporary ? "error" : "info", task.logFormat);
    started = startAgent(task.options, log, { hasTokens: task.hasTokens, listening });
    const agent = await started;
    void agent.joined.then(() => tell({ joined: true }));
    await agent.done;
  } catch (error) {
    if (process.connected) tell({ failed: describeFailure(error) }, () => process.exit(1));
  }
});

async function leave(): Promise<never> {
  const agent = await started?.catch(() => undefined);
  await agent?.stop({ killContainers: given?.temporary ?? false });
  try {
    if (given?.temporary) await removeTree(given.options.data);
  } finally {
    process.exit(0);
  }
}

process.on("disconnect", leave);
// A signal to the whole process group is the parent's to act on.
process
  .on("SIGINT", () => {})
  .on("SIGTERM", () => {})
  .on("SIGHUP", () => {});
if (!process.connected) void leave();

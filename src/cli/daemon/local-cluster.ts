import { fork } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Rejection } from "../../model/errors.ts";
import type { RunningServer } from "../../server/server.ts";
import { hostAndPort, isLoopback } from "../../system/hosts.ts";
import { removeTree } from "../../system/remove-tree.ts";
import { nodeOptions } from "./agent-options.ts";
import type { AgentFlags, ServerFlags } from "./flags.ts";
import type { LocalAgentMessage, LocalAgentTask, ServerNews } from "./local-agent-main.ts";

export interface LocalCluster {
  url: string;
  /** Rejects when the agent ends by itself. */
  failed: Promise<never>;
  stop(): Promise<void>;
}

/** A server in this process and an agent in another, which has joined by the time this resolves. */
export async function startLocalCluster(flags: ServerFlags & AgentFlags, temporary = false): Promise<LocalCluster> {
  const node = nodeOptions(flags, isLoopback(flags.host));
  // Forked first, so that the agent gets ready while the server does.
  const agent = fork(new URL("./local-agent-main.js", import.meta.url), {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
    execArgv: [],
    // Jobs can read their agent's environment.
    env: { ...process.env, CREEL_DATABASE: undefined, PGPASSWORD: undefined },
  });
  const task = {
    options: { ...node, servers: [] },
    hasTokens: flags.auth === "token",
    temporary,
    logFormat: flags.logFormat,
  };
  agent.send(task satisfies LocalAgentTask, () => {});
  const exited = new Promise((resolve) => agent.on("exit", resolve));
  const failed = new Promise<never>((_, reject) => {
    agent.on("message", (news: LocalAgentMessage) => "failed" in news && reject(new Rejection("invalid", news.failed)));
    agent.on("error", reject).on("close", () => reject(new Rejection("unavailable", "the local agent has ended")));
  });
  failed.catch(() => {});
  let server: RunningServer | undefined;
  const stop = async (): Promise<void> => {
    if (agent.connected) agent.disconnect();
    await exited;
    await server?.stop();
  };
  try {
    const [{ startServerFrom }, { setUpDaemon }] = await Promise.all([import("./server.ts"), import("./set-up.ts")]);
    server = await startServerFrom(flags, setUpDaemon("server", temporary ? "error" : "info", flags.logFormat), true);
    const { protocol, port } = new URL(server.url);
    const host = { "0.0.0.0": "127.0.0.1", localhost: "127.0.0.1", "::": "::1" }[flags.host] ?? flags.host;
    const url = `${protocol}//${hostAndPort(host, Number(port || (protocol === "https:" ? 443 : 80)))}`;
    const token = flags.auth === "token" ? server.services.tokens.createForLocalAgent() : undefined;
    agent.send({ url, publicUrl: server.url, token } satisfies ServerNews, () => {});
    await Promise.race([
      failed,
      new Promise<void>((resolve) => agent.on("message", (news: LocalAgentMessage) => "joined" in news && resolve())),
    ]);
    return { url: server.url, failed, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** For `creel run --local`: on a free port, with this machine's resources. Its containers and its data end with it. */
export async function startTemporaryCluster(config?: string): Promise<LocalCluster> {
  const data = mkdtempSync(join(tmpdir(), "creel-"));
  const removeData = (): Promise<void> => removeTree(data);
  // Its one job is its owner's, and could read all that without an image.
  const allowMount = [{ path: "/", readOnly: false }];
  try {
    const cluster = await startLocalCluster(
      { host: "127.0.0.1", port: 0, auth: "none", isolation: "auto", sandbox: "auto", allowMount, data, config },
      true,
    );
    return { ...cluster, stop: () => cluster.stop().finally(removeData) };
  } catch (error) {
    await removeData();
    throw error;
  }
}

import { startAgent } from "../../agent/agent.ts";
import { isLoopback } from "../../system/hosts.ts";
import { type ServerFlags, serversOf, tokenOf } from "../credentials.ts";
import { nodeOptions } from "./agent-options.ts";
import type { AgentFlags } from "./flags.ts";
import { setUpDaemon } from "./set-up.ts";
import { untilSignalled } from "./signals.ts";

export async function join(flags: AgentFlags & ServerFlags): Promise<never> {
  const signalled = untilSignalled();
  const servers = serversOf(flags);
  const node = nodeOptions(
    flags,
    servers.every((url) => isLoopback(new URL(url).hostname)),
  );
  const agent = await startAgent(
    { ...node, servers, token: tokenOf(flags), tokenFile: flags.tokenFile },
    setUpDaemon("agent", "info", flags.logFormat),
  );
  await Promise.race([agent.done, signalled]);
  await agent.stop();
  process.exit(0);
}

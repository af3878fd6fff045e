/** What a node that serves Mesos' agent API asks of the server. */

/** With `/NODE/state` after it, and the caller's own token. It answers an AgentState. */
export const agentsPath = "/master/agents";
/** With a container's id after it and a `key` in the query, it answers a SandboxView. With a log's name too, its bytes from `offset`. */
export const sandboxesPath = "/agent/sandboxes";

/**
 * Singularity sends no login when it asks for files, but it learns their paths from the agent's state, for which it does send
 * one. So a sandbox's path holds the key to it.
 */
export const sandboxDirectory = (containerId: string, key: string): string => `/sandboxes/${containerId}/${key}`;

export function parseSandboxPath(path: string): { containerId: string; key: string; names: string[] } | undefined {
  const [root, containerId = "", key, ...names] = path.split("/").filter((name) => name !== "" && name !== ".");
  return root === "sandboxes" && /^\w+$/.test(containerId) && key ? { containerId, key, names } : undefined;
}

export interface SandboxView {
  user: string;
  /** When the task ended, or else now. */
  modifiedAt: number;
  logs: { name: string; size: number }[];
}

/** In Mesos' units. */
export type Amounts = Record<"cpus" | "mem" | "disk" | "gpus", number>;

/** The part of it that the node reads itself. */
export interface AgentState {
  resources: Amounts;
  used_resources: Amounts;
  frameworks: { id: string; executors: { id: string; name: string; container: string; resources: Amounts }[] }[];
}

export function resourceMetrics(prefix: "master" | "slave", total: Amounts, used: Amounts): Record<string, number> {
  return Object.fromEntries(
    (["cpus", "mem", "disk", "gpus"] as const).flatMap((name) => [
      [`${prefix}/${name}_total`, total[name]],
      [`${prefix}/${name}_used`, used[name]],
      [`${prefix}/${name}_percent`, total[name] && used[name] / total[name]],
    ]),
  );
}

import type { Attributes } from "./attributes.ts";
import type { ImageSupport } from "./image.ts";
import type { Range, Resources } from "./resources.ts";

export interface NodeAddress {
  /** The UUID in the agent's data folder. */
  id: string;
  name: string;
  host: string;
  port: number;
}

/** What an agent says of its machine on every connect. */
export interface NodeDescription extends NodeAddress {
  /** Its `ports` count is the size of `portRanges`. */
  capacity: Resources;
  portRanges: Range[];
  /** Detected, when `capacity` has no `disk`. Only frameworks are offered it, and it counts toward no share. */
  diskMiB?: number;
  /** The rack attribute included. */
  attributes: Attributes;
  /** Changes when the machine restarts, which ends every container. */
  bootId: string;
  version: string;
  isolation: "cgroup-v2" | "cgroup-v1" | "polling";
  /** The last release's stored nodes have none, and kept nobody apart. */
  separation?: Separation;
  /** The last release's stored nodes have none. */
  images?: ImageSupport;
  /** The `accountId` of its `--run-as` account, which a server without tokens has to answer. */
  runAs?: string | null;
  /** Where it serves Mesos' agent API, if it does. */
  mesosPort?: number | null;
}

/** What keeps one user's containers from another's: a uid for each user, a sandbox for each container, both, or nothing. */
export const separations = ["uid+sandbox", "sandbox", "uid", "none"] as const;
export type Separation = (typeof separations)[number];

export const hasUidForEachUser = (separation: Separation | undefined): boolean =>
  separation === "uid+sandbox" || separation === "uid";

export const separationMeanings: Record<Separation, string> = {
  "uid+sandbox": "Each user has a uid, and each container a sandbox",
  sandbox: "All users have one uid, and each container has a sandbox",
  uid: "Each user has a uid, and there is no sandbox",
  none: "Jobs are not kept apart",
};

export interface UserId {
  user: string;
  uid: number;
}

/** The operator's setting. */
export type NodeMode = "active" | "frozen" | "draining";

export interface NodeRecord extends NodeDescription {
  mode: NodeMode;
  lost: boolean;
  /** Stored with a loss. It is not exact if the node fell silent before a server's start, which the date then is. */
  lastHeard?: { date: number; isExact: boolean };
}

/** Measured by the agent, and never stored. */
export interface NodeHealth {
  /** Why the node should get no new work. */
  problem: string | null;
  /** Its pod has been told to stop, and the agent is stopping its containers. */
  isLeaving?: boolean;
  /** Ports of its ranges that were in use when a container needed one, and still are. Its own containers' count too. */
  takenPorts?: number[];
  machineMemoryMiB: number;
  machineMilliCpu: number;
  usedMemoryMiB: number;
  usedMilliCpu: number;
  containersMemoryMiB: number;
  containersMilliCpu: number;
}

/** How a `problem` with the space on its disk begins. */
export const diskNearlyFull = "its disk is nearly full";

export type NodeState = "active" | "frozen" | "draining" | "drained" | "unhealthy" | "disconnected" | "lost";

export function describeTakenPorts(ports: readonly number[]): string {
  const more = ports.length > 10 ? ` and ${ports.length - 10} more` : "";
  const list = `${ports.length > 1 ? "ports" : "port"} ${ports.slice(0, 10).join(", ")}${more}`;
  return `other programs use ${list}, which no job is given meanwhile`;
}

export function describeShuffleWait(appIds: readonly string[]): string {
  const more = appIds.length > 3 ? ` and ${appIds.length - 3} more` : "";
  return `the drain waits for the end of ${appIds.slice(0, 3).join(", ")}${more}, whose shuffle data is on this node`;
}

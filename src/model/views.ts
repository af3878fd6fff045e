import type { AppRecord, AppState, Ending } from "./application.ts";
import type { Attributes } from "./attributes.ts";
import type { Exit } from "./container.ts";
import type { ImagePull } from "./image.ts";
import type { JobRecord } from "./job.ts";
import type { NodeHealth, NodeRecord, NodeState } from "./node.ts";
import type { Resources } from "./resources.ts";
import type { Schedule } from "./schedule.ts";
import type { QueueSettings } from "./settings.ts";
import type { AskRecord } from "./yarn.ts";

/** Copies of the core's state for readers. None changes after it is made. */

export interface AppView extends AppRecord {
  /** How it is doing, or why it waits. It never holds another application's id. */
  diagnostics: string;
  /** Set while any instance waits. */
  waitReason: WaitReason | null;
  /** Held by its live containers. In a view, `usage` includes their share up to now. */
  allocated: Resources;
  liveContainers: number;
  /** Those of them that should get traffic. */
  readyContainers: number;
  /** With the containers that its AM has asked for. */
  waitingInstances: number;
  wanted: Resources;
  /** The same by size. Its own instances are one ask. */
  asks: Omit<AskRecord, "serial" | "places" | "raised">[];
  /** On a few of the nodes where its containers wait for an image. */
  pulls: (ImagePull & { node: string })[];
  /** The part of `allocated` that is a YARN submission's first container. */
  amAllocated: Resources;
  /** From 0 to 1: what its AM last reported, or else the part of its instances that have ended. */
  done: number;
  /** Set aside for it while it waits for a large enough gap. */
  held: Resources;
  /** The larger of its fractions of the CPU and the memory, of the cluster and of its queue's maximum. */
  share: { cluster: number; queue: number };
}

export interface JobView extends JobRecord {
  schedule: Schedule | null;
  isPaused: boolean;
  /** The next due times. A list of jobs has only the first. */
  nextTimes: number[];
  expose: number | null;
  /** The service, or the schedule's run, while that is live. */
  app: AppView | null;
}

/** All given members must hold. */
export interface JobFilter {
  user?: string;
  type?: JobRecord["type"];
  /** Each word is a part of the name or the user, in any case. */
  search?: string;
  /** For paging: the last name of the page before. */
  after?: string;
  limit: number;
}

export const waitReasons = [
  "noNodes",
  "noMatchingNode",
  "nodesUnavailable",
  "tooLarge",
  "nodesFull",
  "heldForOthers",
  "maxPerNode",
  "minimums",
  "spread",
  "gang",
  "queueMaximum",
  "masterShare",
  "maxPerUser",
  "maxRunningApps",
  "maxRunningAppsPerUser",
  "maxPriority",
  "maxTimeout",
  "backOff",
  "nodesAvoided",
  "unmanagedMaster",
  "locality",
  "poolGrowing",
  "poolStalled",
  "maxRunning",
  "dependency",
] as const;
export type WaitReason = (typeof waitReasons)[number];

export const filterNames = [
  "require",
  "reserved",
  "image",
  "tooSmall",
  "perNode",
  "blacklist",
  "locality",
  "unavailable",
  "avoided",
  "minimums",
  "maxPerNode",
  "spread",
  "busy",
  "held",
] as const;
export type FilterName = (typeof filterNames)[number];

export interface Explanation {
  reason: WaitReason;
  /** One sentence with the blocker and the fix. */
  message: string;
  /** False when no work that ends could free capacity: the job, the queue or the set of nodes has to change. */
  waitingHelps: boolean;
  /** All nodes that are not lost. */
  nodes: number;
  /** Each node is counted once, under the first filter that refused it. `detail` is like `disk=ssd` or `mem`. */
  filters: { filter: FilterName; detail: string; nodes: number }[];
}

export interface Plan {
  queue: string;
  instances: number;
  /** Those of them that would not run, since they have succeeded before. */
  reused: number;
  /** What would start now. */
  placements: { node: string; rack: string; instances: number }[];
  /** Why the rest would wait. */
  waiting: Explanation | null;
}

export interface NodeView extends NodeRecord {
  state: NodeState;
  rack: string;
  /** Without the rack attribute. */
  attributes: Attributes;
  used: Resources;
  free: Resources;
  /** Set aside for work that waits for a large enough gap. */
  held: Resources;
  /** By programs that are not Creel's. */
  takenPorts: number[];
  /** The live applications that have shuffle data there. */
  shuffleApps: string[];
  containers: number;
  health: NodeHealth | null;
  lastHeardAt: number;
  /** False when it fell silent before a server's start, which `lastHeardAt` then is. */
  isLastHeardExact: boolean;
  /** It is silent past nodeTimeout, and is kept because most nodes are silent. */
  isLossPaused: boolean;
}

/** By their keys in creel.yaml. */
export const queueLimits = [
  "max",
  "maxPerUser",
  "maxRunningApps",
  "maxRunningAppsPerUser",
  "masterShare",
  "maxTimeout",
] as const;
export type QueueLimit = (typeof queueLimits)[number];

/** Every figure covers the queue and all below it. The root's path is empty. */
export interface QueueView {
  settings: QueueSettings;
  guaranteed: Resources;
  /** The cluster's size where no maximum is set. */
  max: Resources;
  /** The same as `max` where users have no limit. */
  maxPerUser: Resources;
  /** Each is the lowest of its own and those of the queues above. */
  maxPriority: number | null;
  maxTimeoutMs: number | null;
  /** The cap on the first containers of YARN submissions, and what they hold. */
  amLimit: Resources;
  amLimitPerUser: Resources;
  amUsed: Resources;
  used: Resources;
  held: Resources;
  /** What the waiting instances ask for. */
  wanted: Resources;
  /** The dominant share of the cluster, from 0 to 1. */
  share: number;
  containers: number;
  heldContainers: number;
  waitingInstances: number;
  /** Applications with no container, and those with one. */
  waitingApps: number;
  runningApps: number;
  /** Those of `waitingApps` that want no container. */
  idleApps: number;
  /** The limits of this queue's own that keep work waiting, here or below, with the number of applications that each holds back. */
  limitsReached: { limit: QueueLimit; apps: number }[];
  /** Only in a leaf. */
  users: ({ user: string /** The fraction of `max` that the user has held of late. */; recentShare: number } & Pick<
    QueueView,
    "used" | "amUsed" | "held" | "wanted" | "waitingApps" | "runningApps" | "idleApps"
  >)[];
  children: QueueView[];
}

/** All given members must hold. Lists mean any of. Times include both ends. */
export interface AppFilter {
  states?: readonly AppState[];
  /** By `isIdle`. */
  idle?: boolean;
  /** Narrows the finished ones. */
  endings?: readonly Ending[];
  users?: readonly string[];
  /** Exact paths, without `root.`. */
  queues?: readonly string[];
  name?: string;
  /** In lower case. */
  applicationTypes?: readonly string[];
  tags?: readonly string[];
  submittedFrom?: number;
  submittedTo?: number;
  /** An application that has not ended counts as finished at 0, as in YARN. */
  finishedFrom?: number;
  finishedTo?: number;
  /** For paging: only applications submitted before the one with this serial. */
  beforeSerial?: number;
  /** Only this one and those after it. */
  fromSerial?: number;
  /** Each word is a part of the name, the user or a tag, or the end of the id, in any case. No index helps, so give `fromSerial`. */
  search?: string;
  limit: number;
}

/** Which of an application's containers to list. All given members must hold. */
export interface ContainerFilter {
  /** Only those with a higher number. */
  after?: number;
  /** Only those that have not ended. */
  live?: boolean;
  failed?: boolean;
  index?: number;
  newestFirst?: boolean;
  limit: number;
}

/** Instances of a batch job that have failed for good, and in the same way. */
export interface FailureGroup extends Pick<Exit, "cause" | "code" | "message"> {
  count: number;
  /** The first few. */
  instances: { index: number; node: string; row: Record<string, string> | null }[];
}

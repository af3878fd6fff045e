import { present } from "../util/errors.ts";
import type { AttributeChoices } from "./attributes.ts";
import type { Exit, StopCause } from "./container.ts";
import type { ImageInUse } from "./image.ts";
import type { LaunchSpec } from "./launch.ts";
import type { RaisedMemory } from "./minimum-allocation.ts";
import type { NodeAddress } from "./node.ts";
import type { NotifyRule } from "./notifications.ts";
import type { InstanceOutputs } from "./outputs.ts";
import type { Range, Resources } from "./resources.ts";
import type { Rollout, UpdatePolicy } from "./rollout.ts";
import type { AmRecord } from "./yarn.ts";

export const finalStates = ["succeeded", "failed", "killed"] as const;
export const appStates = ["waiting", "running", "stopping", ...finalStates] as const;
export type FinalState = (typeof finalStates)[number];
export type AppState = (typeof appStates)[number];

export function isFinal(state: AppState): state is FinalState {
  return (finalStates as readonly AppState[]).includes(state);
}

/** What is true of an application after a change: it has containers or none, and an outcome or none. */
export type AppTrigger = "active" | "idle" | "concluded" | "emptied";

const over = { active: "ignore", idle: "ignore", concluded: "ignore", emptied: "ignore" } as const;

/** `outcome` stands for the final state that the application's outcome names. */
export const appLifecycle: Readonly<Record<AppState, Record<AppTrigger, AppState | "outcome" | "ignore">>> = {
  waiting: { active: "running", idle: "ignore", concluded: "stopping", emptied: "outcome" },
  // Between two attempts an application has no container, and waits again.
  running: { active: "ignore", idle: "waiting", concluded: "stopping", emptied: "outcome" },
  // An outcome is never taken back.
  stopping: { active: "ignore", idle: "ignore", concluded: "ignore", emptied: "outcome" },
  succeeded: over,
  failed: over,
  killed: over,
};

/** A service that is scaled to 0. It is `waiting`, since it has no container, but it wants none. */
export function isIdle({ state, workload, perNode, progress }: Readonly<AppRecord>): boolean {
  return state === "waiting" && workload.kind === "service" && !perNode && progress.instances === 0;
}

/** The only place where an application's state is assigned. */
export function advanceApp(record: AppRecord, trigger: AppTrigger): void {
  const next = appLifecycle[record.state][trigger];
  if (next === "outcome") record.state = present(record.outcome, "an outcome").state;
  else if (next !== "ignore") record.state = next;
}

/** YARN calls an application finished when its AM has unregistered, whatever that said of the work. */
export const endings = [...finalStates, "reportedFailed", "reportedKilled"] as const;
export type Ending = (typeof endings)[number];

export const finalStateOf: Readonly<Record<Ending, FinalState>> = {
  succeeded: "succeeded",
  failed: "failed",
  killed: "killed",
  reportedFailed: "failed",
  reportedKilled: "killed",
};

export function endingOf({ state, outcome }: Readonly<AppRecord>): Ending | undefined {
  if (!isFinal(state)) return undefined;
  if (outcome?.reason !== "reportedByMaster") return state;
  return state === "killed" ? "reportedKilled" : "reportedFailed";
}

export type Workload =
  | {
      kind: "batch";
      retries: number;
      maxRunning?: number;
      /** For each attempt, from the start of its command. */
      instanceTimeoutMs?: number;
      /** The ids of the applications that have to succeed first. */
      after?: string[];
      /** An instance is skipped when an earlier one with the same inputs has succeeded. */
      reuses?: true;
      /** It is a gang that ends when instance 0 does. */
      hasLeader?: true;
    }
  /** `expose` is a port of the server, which leads to the first port of the ready instances. */
  | { kind: "service"; update?: UpdatePolicy; expose?: number }
  | {
      kind: "yarn";
      /** Null when the submission did not ask for a number. */
      maxAttempts: number | null;
      unmanaged: boolean;
      keepContainers: boolean;
      /** A failed attempt is forgotten after this long. */
      failureWindowMs?: number;
      /** Required of the nodes for each ask that has no label expression of its own. */
      labels?: AttributeChoices;
    }
  | {
      kind: "mesos";
      failoverTimeoutMs: number;
      webUrl: string | null;
      role?: string;
      /** The id that the framework has chosen. Without one, its id is its application's. */
      frameworkId?: string;
    };

export function dependenciesOf({ workload }: { workload: Workload }): string[] {
  return (workload.kind === "batch" && workload.after) || [];
}

/** By its number, because workflow tools kill every whole id that they find in a log. */
export const shortName = (id: string): string => `application ${Number(id.slice(id.lastIndexOf("_") + 1))}`;

export function describeFailedDependency({ id, state }: Pick<AppRecord, "id" | "state">): string {
  return `it comes after ${shortName(id)}, which ${state === "killed" ? "was killed" : "failed"}`;
}

export interface Placement {
  require: AttributeChoices;
  allow: AttributeChoices;
  /** Attribute name to value to the percent of instances that must be on such nodes. */
  minimums: Record<string, Record<string, number>>;
  spread: { by: string; strict: boolean } | null;
  maxPerNode: number | null;
  gang: boolean;
}

export const anywhere: Placement = Object.freeze({
  require: {},
  allow: {},
  minimums: {},
  spread: null,
  maxPerNode: null,
  gang: false,
});

/** The part of a submission that any signed-in user may see. */
export interface AppDescription {
  user: string;
  name: string;
  /** YARN's free-text application type. */
  applicationType: string;
  /** Once admitted, the queue's dotted path without `root.`. */
  queue: string;
  priority: number;
  /** In lower case. */
  tags: string[];
  /** Further users and groups who may read its logs, or change it. The user `*` is everyone. */
  acls: { view: string[]; modify: string[]; viewGroups?: string[]; modifyGroups?: string[] };
  workload: Workload;
  /** For each container. */
  resources: Resources;
  placement: Placement;
  /** Counted from the first placement. */
  timeoutMs: number | null;
}

/** What to run. It never changes, and is stored once however many applications have it. Only its owner may read it. */
export interface JobSpec extends Pick<AppDescription, "workload" | "resources" | "placement" | "timeoutMs"> {
  launch: LaunchSpec;
  /** One for each instance. A node is sent only the rows that it runs. */
  rows?: Rows;
  /** In ascending order: the instances that had succeeded in earlier applications, and do not run. */
  done?: Range[];
  /** With `reuses`: a digest of the inputs that its instances have in common. */
  reuseKey?: string;
  notify?: NotifyRule;
  /** Of a named service: the first version whose containers are the same as this one's. */
  generation?: number;
}

export interface Rows {
  columns: string[];
  rows: string[][];
}

export function specOf(spec: JobSpec): JobSpec {
  const { workload, resources, placement, timeoutMs, launch, rows, done, reuseKey, notify, generation } = spec;
  return { workload, resources, placement, timeoutMs, launch, rows, done, reuseKey, notify, generation };
}

export function rowOf(table: Rows | undefined, index: number): Record<string, string> | undefined {
  return table && Object.fromEntries(table.columns.map((name, column) => [name, table.rows[index]?.[column] ?? ""]));
}

/** Equal only for instances that may stand in for each other. The order of the columns plays no part. */
export function reuseInputsOf({ reuseKey, rows }: JobSpec, index: number): string | undefined {
  if (reuseKey === undefined) return undefined;
  const row = rowOf(rows, index);
  if (!rows || !row) return `${reuseKey} ${index}`;
  return `${reuseKey} ${JSON.stringify(row, Object.keys(row).sort())} ${repeatsIn(rows)[index]}`;
}

const repeats = new WeakMap<Rows, number[]>();

/** For each row, how many equal ones are above it. People repeat a row to get replicates, which must not become one. */
function repeatsIn(table: Rows): number[] {
  let found = repeats.get(table);
  if (found) return found;
  const counts = new Map<string, number>();
  found = table.rows.map((row) => {
    const key = JSON.stringify(row);
    const above = counts.get(key) ?? 0;
    counts.set(key, above + 1);
    return above;
  });
  repeats.set(table, found);
  return found;
}

export const sizeOfRanges = (ranges: readonly Range[] = []): number =>
  ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);

export interface Submission extends AppDescription, JobSpec {
  id: string;
  instances: number | "per-node";
  /** For a run of the named job that has its name: that job's version. */
  jobVersion?: number;
  /** Unlike `timeoutMs`, it is counted from now. */
  lifetimeMs?: number;
  /** The outputs of the instances that are `done`, and the checkpoints of those that resume. */
  inherited?: InstanceOutputs[];
  /** Its controller sets this, where `resources` has more memory than was asked for. */
  raised?: RaisedMemory;
}

export interface Failure {
  index: number;
  nodeName: string;
  exit: Exit;
}

/** An instance that waits for a container. */
export interface PendingInstance {
  index: number;
  attempt: number;
  failures: number;
  /** The end of its back-off, in cluster time. */
  notBefore: number;
  /** The one node on which a per-node instance may run. */
  nodeId?: string;
  /** Where its last attempt failed. Any other node is tried first. */
  failedOn?: string;
  /** How many attempts in a row have met a fault of a node that passed its own test. */
  falseStarts?: number;
  /** Of a per-node batch instance: the failure that it is to retry. */
  failure?: Failure;
  /** It takes the place of a container on a draining node, and may use that container's part of the queue's maximum. */
  replaces?: true;
}

export interface Progress {
  instances: number;
  /** Instances from here up have never been placed. They are only counted, so a large job is small to store. */
  nextIndex: number;
  succeeded: number;
  /** Those of them that succeeded in earlier applications. */
  reused?: number;
  failed: number;
  containersMade: number;
  /** Added to the numbers in its containers' ids. A restore sets it, to pass the ids that were issued after the backup. */
  containerIdOffset?: number;
  /** For each `name=value` of the minimums, the instances that have ended for good on such nodes. */
  doneOn: Record<string, number>;
  /** The index for a per-node application's next node. */
  nodesJoined: number;
}

/** The exit code of `timeout(1)`. */
export const timedOutCode = 124;

export interface Outcome {
  state: FinalState;
  reason:
    | "completed"
    | "instanceFailed"
    | "dependencyFailed"
    | "timeout"
    | "killed"
    | "rejected"
    | "reportedByMaster"
    | "abandoned"
    | "deployFailed"
    | "restored";
  message: string;
  /** The first failed instance's, when it has one. */
  exitCode: number | null;
}

/** Reserved amounts times the milliseconds for which they were held. */
export interface ResourceTime {
  milliCpuMs: number;
  memoryMiBMs: number;
}

/**
 * What lists show of an application, and no more, so that its size does not grow with the application's. Its `workload`,
 * `resources`, `placement` and `timeoutMs` repeat the part of its current spec that every user may see.
 */
export interface AppRecord extends AppDescription {
  id: string;
  /** The one that its instances run, unless a deploy is trying another. It is 1, or the version of its named job. */
  specVersion: number;
  /** It belongs to the named job that has its name. */
  isOfJob?: true;
  rollout?: Rollout;
  /** Of its latest restarts, so that a repeated request does nothing. */
  requestIds?: string[];
  /** The order of submission. */
  serial: number;
  /** Rises with every change. */
  revision: number;
  state: AppState;
  perNode: boolean;
  progress: Progress;
  /** Known from the moment that the application starts to stop. */
  outcome: Outcome | null;
  /** Set once all its containers are to be stopped, which for a large application takes several commits. */
  stopCause?: StopCause;
  /** The first instance that failed for good; for a service, the latest to end. */
  failure: Failure | null;
  /** The latest container of instance 0, which for a YARN submission is its AM. */
  lead: { containerId: string; attempt: number; node: NodeAddress } | null;
  submittedAt: number;
  /** When its first container was placed. */
  startedAt: number | null;
  finishedAt: number | null;
  /** In cluster time while the application is live. In a view, and once it has finished, it is a date. */
  deadline: number | null;
  /** Its queue's `maxTimeout`, as that was when it started or has been raised since, and that start in cluster time. */
  queueTimeout?: { since: number; ms: number };
  /** Of the containers that have ended. */
  usage: ResourceTime;
  preempted: ResourceTime & { containers: number };
  /** The part of `preempted.containers` that an AM or a framework had started, and their size. */
  preemptedWorkers?: { containers: number; resources: Resources };
  /** Any of its instances has stored some. */
  hasOutputs?: true;
  /** What the first of them to lose a file says of that. */
  missingFiles?: string;
  /** Its own or, once it has had a worker in one, that of the latest such worker. */
  image?: ImageInUse;
  /** The latest of its requests that `minimumAllocation` has raised. */
  raised?: RaisedMemory;
  /** Of the latest attempt that has registered. */
  am?: AmRecord;
  /** The number of the latest attempt that was asked for after an AM's end. */
  amAttempt?: number;
}

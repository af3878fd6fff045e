import type { CheckResult, HealthCheck } from "./health.ts";
import { formatContainerId } from "./ids.ts";
import type { ImageInUse } from "./image.ts";
import type { LaunchSpec } from "./launch.ts";
import type { Accounted, MeterReading } from "./meter.ts";
import type { NodeAddress } from "./node.ts";
import type { OutputSet } from "./outputs.ts";
import type { Resources } from "./resources.ts";

/** A `granted` one has its capacity, and waits for its AM to say what to run in it. */
export type ContainerState = "granted" | "starting" | "running" | "stopping" | "ended";
type Trigger = "started" | "stop" | "ended";

export const containerLifecycle: Readonly<Record<ContainerState, Record<Trigger, ContainerState | "ignore">>> = {
  // No agent has heard of it, so there is nothing to wait for.
  granted: { started: "ignore", stop: "ended", ended: "ended" },
  // A short command's end can be the first thing that is heard of it.
  starting: { started: "running", stop: "stopping", ended: "ended" },
  running: { started: "ignore", stop: "stopping", ended: "ended" },
  // A start report can cross the stop order on the wire.
  stopping: { started: "ignore", stop: "ignore", ended: "ended" },
  // A container never revives: a retry is a new container with a new id.
  ended: { started: "ignore", stop: "ignore", ended: "ignore" },
};

/** Why the server ordered a stop. */
export type StopCause =
  | "killed"
  | "timeout"
  | "preempted"
  | "scaledDown"
  | "replaced"
  | "redeployed"
  | "gangFailed"
  | "leaderEnded"
  | "instanceTimeout"
  | "released"
  | "expired"
  | "stoppedByMaster"
  | "masterEnded"
  | "masterSilent"
  | "taskKilled";

export const stopMessages: Record<StopCause, string> = {
  killed: "its application was killed",
  timeout: "its application ran out of time",
  preempted: "it had to make room for a guarantee, or for an earlier master",
  scaledDown: "its service was scaled down",
  replaced: "it was moved off its node",
  redeployed: "a deploy or a restart has replaced it",
  gangFailed: "another instance of its gang failed",
  leaderEnded: "instance 0 of its gang had ended",
  instanceTimeout: "it ran for longer than instanceTimeout",
  released: "its master released it",
  expired: "its master did not start it within 10 minutes",
  stoppedByMaster: "its master stopped it",
  masterEnded: "its master had ended",
  masterSilent: "it was silent for 10 minutes",
  taskKilled: "its framework killed it",
};

/**
 * How a container ended, as the agent saw it. `lost` is also what the server concludes from silence. With `nodeFault`
 * the command never started, and would have on a sound node; with `launchFailed` the job itself is the cause. With
 * `nodeOutOfMemory` the kernel killed it within its own limit.
 */
export const agentCauses = [
  "exited",
  "stopped",
  "outOfMemory",
  "nodeOutOfMemory",
  "processLimit",
  "diskLimit",
  "logLimit",
  "unhealthy",
  "outputsFailed",
  "launchFailed",
  "nodeFault",
  "lost",
] as const;
export type AgentCause = (typeof agentCauses)[number];

/** The server knows why it has ordered a stop, and puts that in the place of `stopped`. */
export const exitCauses = [
  ...agentCauses.filter((cause) => cause !== "stopped"),
  ...(Object.keys(stopMessages) as StopCause[]),
];

export interface Exit {
  cause: (typeof exitCauses)[number];
  /** The command's exit code, or 128 plus its signal. Null when it never ran or its end was not seen. */
  code: number | null;
  message: string;
  peakMemoryMiB: number | null;
  /** What its logs lack, and why. */
  missingOutput?: string;
  /** Which of the files that it made were not kept, and why. */
  missingFiles?: string;
  /** It was lost to what may well have been another container's doing, and so uses no retry. */
  excused?: true;
}

export type ContainerEnd = Omit<Exit, "cause"> & {
  cause: AgentCause;
  at: number;
  outputs?: OutputSet;
  meter?: MeterReading;
};

/** A success is a failure when its outputs are not kept. Any other end keeps its own cause. */
export function withFailedOutputs(end: ContainerEnd, message: string): ContainerEnd {
  return end.cause === "exited" && end.code === 0 ? { ...end, cause: "outputsFailed", code: null, message } : end;
}

/** What an agent knows of one container. */
export interface ContainerReport {
  id: string;
  /** Null until the command is started. */
  startedAt: number | null;
  /** How long it took to fetch, unpack and check its files. It comes with `startedAt`. */
  filesMs?: number;
  /** For one with a health check, once that has been tried. */
  check?: CheckResult;
  /** Set once the whole process tree is gone, and its `outputs` are stored. */
  end: ContainerEnd | null;
}

export interface ContainerRecord {
  id: string;
  appId: string;
  /** Counts the application's containers from 1. */
  number: number;
  /** The version of its application's spec at the time when it was placed. */
  specVersion: number;
  /** The instance that it runs, from 0. */
  index: number;
  /** How many times that instance has been started, this time included. */
  attempt: number;
  /** How many earlier attempts count against the instance. */
  failures: number;
  /** As in `PendingInstance`. Once it has ended, this attempt is included. */
  falseStarts?: number;
  node: NodeAddress;
  rack: string;
  /** The ledger charges this size, whatever its application asks for now. */
  resources: Resources;
  ports: number[];
  gpus: number[];
  state: ContainerState;
  /** It does not come back. Usually a replacement has been asked for, and this one stops once that is ready. */
  superseded: boolean;
  /** It has left the rotation, and is stopped at that cluster time. */
  retiring?: { at: number; cause: StopCause };
  /** Its agent says when it is ready. Otherwise an instance of a service is ready when it has run for a few seconds. */
  isChecked?: true;
  readyAt?: number;
  /** Its `readyAt`, once its agent has given it up. */
  wasReadyAt?: number;
  /** Why its latest health check has failed. */
  checkProblem?: string;
  stopCause: StopCause | null;
  /** Given with the order to stop, in the place of its launch's. */
  stopTimeoutMs?: number;
  placedAt: number;
  startedAt: number | null;
  /** How far those two dates are ahead of cluster time, when they are. */
  skewMs?: number;
  filesMs: number | null;
  finishedAt: number | null;
  exit: Exit | null;
  /** While it is live, once any of its usage is recorded. */
  accounted?: Accounted;
  image?: ImageInUse;
  /** Set when a YARN AM asked for it. Its `index` is then its `number`, and its `attempt` the AM's. */
  allocation?: { priority: number; requestId: string; launched: boolean };
  /** Set when a Mesos framework launched it. Its `index` is then its `number` less one. */
  task?: {
    id: string;
    name: string /** Of its node's detected disk. */;
    diskMiB?: number /** As its framework was last told. */;
    isHealthy?: boolean;
  };
}

/**
 * The containers that one ask has got on one node in one step. Those that have ports or GPUs come singly, so the members of
 * a run differ only in their numbers until they are launched.
 */
export type Run = [first: ContainerRecord, ...later: ContainerRecord[]];

export function inSameRun(granted: ContainerRecord, number: number): ContainerRecord {
  const other = { ...granted };
  other.id = formatContainerId(granted.appId, granted.attempt, number);
  other.number = other.index = number;
  other.allocation = granted.allocation && { ...granted.allocation };
  return other;
}

/** `placedAt` in cluster time. */
export function placedTime({ placedAt, skewMs = 0 }: ContainerRecord): number {
  return placedAt - skewMs;
}

/** The cluster time up to which a live container's usage is recorded. */
export function accountedUntil(container: ContainerRecord): number {
  return container.accounted?.until ?? placedTime(container);
}

/** `startedAt` in cluster time. */
export function startedTime({ startedAt, skewMs = 0 }: ContainerRecord): number | null {
  return startedAt === null ? null : startedAt - skewMs;
}

/** Its size and its command come from an AM or a framework, not from the spec. */
export function isWorker({ allocation, task }: Pick<ContainerRecord, "allocation" | "task">): boolean {
  return allocation !== undefined || task !== undefined;
}

/** A container on its way out no longer counts toward its application's spread and minimums. */
export function isLeaving(container: ContainerRecord): boolean {
  return container.superseded || container.stopCause !== null;
}

/** Whether it should get traffic. */
export function isReady({ readyAt, retiring, stopCause, exit }: ContainerRecord): boolean {
  return readyAt !== undefined && !retiring && stopCause === null && exit === null;
}

export function succeeded(exit: Exit): boolean {
  return exit.cause === "exited" && exit.code === 0;
}

const failureCauses: readonly Exit["cause"][] = [
  ...agentCauses.filter((cause) => cause !== "stopped"),
  "timeout",
  "instanceTimeout",
  "masterSilent",
];

/** As opposed to a success, and to a stop that somebody wanted. */
export function isFailure({ cause, code }: Pick<Exit, "cause" | "code">): boolean {
  return cause === "exited" ? code !== 0 : failureCauses.includes(cause);
}

/** All that an agent needs to run a container. */
export interface LaunchOrder
  extends Pick<ContainerRecord, "id" | "appId" | "index" | "attempt" | "rack" | "resources" | "ports" | "gpus"> {
  user: string;
  /** The user's number in the cluster, for a node that gives each user a uid. It has none when the range is used up. */
  uid?: number;
  instances: number;
  submittedAt: number;
  maxLogBytes: number;
  maxOutputBytes: number;
  /** Its CPUs are a cap, and not only a share. */
  hardCpuLimit?: boolean;
  /** More of the job's own variables. */
  row?: Record<string, string>;
  /** For a gang with ports: each member's `host:port`, by index. */
  peers?: string[];
  /** It serves the leader of its gang, so it need not make the declared outputs. */
  isFollower?: true;
  /** At the limit, the oldest output is dropped and the container goes on. */
  rotatesLogs: boolean;
  /** From SIGTERM to SIGKILL, whatever the cause of the stop. */
  stopTimeoutMs: number;
  launch: LaunchSpec;
  /** The one in `launch`, or the default for its kind of container. */
  health?: HealthCheck;
  /** Of its image. Without it the node looks the tag up, and has the server confirm what it finds. */
  imageDigest?: string;
  /** The first container of a YARN submission. */
  isAm: boolean;
}

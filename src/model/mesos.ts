import type { AppRecord } from "./application.ts";
import type { Attributes } from "./attributes.ts";
import type { ContainerRecord, ContainerState, Exit } from "./container.ts";
import type { LaunchSpec } from "./launch.ts";
import type { NodeAddress } from "./node.ts";
import type { Range, Resources } from "./resources.ts";

export function frameworkIdOf({ id, workload }: Pick<AppRecord, "id" | "workload">): string {
  return (workload.kind === "mesos" && workload.frameworkId) || id;
}

/** Tasks of one framework on one node. */
export interface FrameworkTasks {
  app: AppRecord;
  containers: ContainerRecord[];
}

/** A view of some of a node's free capacity. It is not stored, and is taken back when that capacity is used. */
export interface Offer {
  id: string;
  node: NodeAddress;
  /** The rack attribute included. */
  attributes: Attributes;
  /** Without a count of ports. */
  resources: Resources;
  portRanges: Range[];
  /** Of the node's detected disk. A `disk` that its agent was given is among `resources`. */
  diskMiB: number;
}

/** What holds for one connection of a framework. */
export interface Subscription {
  /** Tells it from the framework's other connections. */
  session: string;
  suppressed: boolean;
}

export interface Task {
  id: string;
  name: string;
  nodeId: string;
  /** Without a count of ports. */
  resources: Resources;
  ports: number[];
  launch: LaunchSpec;
}

export interface TaskRefusal {
  taskId: string;
  nodeId: string;
  /** Only `invalid` is the task's own fault. */
  cause: "staleOffer" | "queueFull" | "invalid";
  message: string;
}

/** A task has started, changed its health or ended. It is stored, and sent again and again, until its framework acknowledges it. */
export interface TaskUpdate {
  appId: string;
  /** Distinct within the framework. */
  number: number;
  taskId: string;
  containerId: string;
  nodeId: string;
  at: number;
  /** Null while it runs. */
  exit: Exit | null;
  /** Only when that is the news. */
  health?: { isHealthy: boolean; problem?: string };
}

export interface TaskView {
  taskId: string;
  nodeId: string;
  state: ContainerState;
  exit: Exit | null;
  isHealthy?: boolean;
}

export interface TaskQuestion {
  taskId: string;
  /** Where the framework believes it to be. */
  nodeId?: string;
}

export interface UnknownTask extends TaskQuestion {
  /** It is `gone` when its node is one of this cluster's. */
  state: "gone" | "unknown";
}

/** For one connection of one framework. */
export type Notice = { session: string } & (
  | { kind: "subscribed"; appId: string }
  | { kind: "offers"; offers: Offer[] }
  | { kind: "rescind"; offerId: string }
  | { kind: "update"; update: TaskUpdate }
  | { kind: "reconciled"; tasks: (TaskView | UnknownTask)[] }
  | { kind: "nodeLost"; nodeId: string }
  /** The last: another connection has taken its place, or the application is over. */
  | { kind: "dismissed"; cause: "replaced" | "ended"; message: string }
);

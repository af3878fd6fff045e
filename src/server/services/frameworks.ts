import type { Workload } from "../../model/application.ts";
import type { Caller } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import type { Rejection } from "../../model/errors.ts";
import type { Validated } from "../../model/launch-validation.ts";
import type { FrameworkTasks, Notice, Subscription, Task, TaskQuestion, TaskRefusal } from "../../model/mesos.ts";
import type { Resources } from "../../model/resources.ts";
import type { NodeView } from "../../model/views.ts";

/** The far end of one subscription. */
export interface FrameworkListener {
  hear(notice: Notice): void;
  /** With a reason, the framework is told it. Without one, the framework is to subscribe again. */
  hangUp(reason?: string): void;
}

export interface SubscribeRequest {
  /** Of a framework that returns, or that chooses its own. */
  frameworkId: string | undefined;
  name: string;
  queue: string;
  workload: Extract<Workload, { kind: "mesos" }>;
  subscription: Subscription;
}

/** Who a call is from, and which subscription it claims to belong to. */
export interface FrameworkRef {
  caller: Caller;
  appId: string;
  session: string | undefined;
}

/** What a Mesos framework may do, and the way by which notices reach it. */
export interface FrameworkService {
  /** Why no call can be served just now. */
  readonly outage: Rejection | undefined;
  /** Gives the framework's application id. */
  subscribe(caller: Caller, request: SubscribeRequest, listener: FrameworkListener): Promise<string>;
  /** Refuses unless a live framework has that id. */
  appIdOf(frameworkId: string): string;
  isConnected(appId: string): boolean;
  /** Starts the framework's failover timeout. */
  disconnect(session: string): void;
  /** Refuses as any other call would, or gives the subscription's listener. */
  listenerOf(ref: FrameworkRef): FrameworkListener;
  accept(ref: FrameworkRef, offerIds: string[], tasks: Validated<Task>[], refuseMs: number): Promise<TaskRefusal[]>;
  revive(ref: FrameworkRef): Promise<void>;
  request(ref: FrameworkRef, size: Resources | undefined): Promise<void>;
  suppress(ref: FrameworkRef): Promise<void>;
  /** Of a task that is not live, the framework is told what is known. */
  kill(ref: FrameworkRef, task: TaskQuestion, graceMs?: number): Promise<boolean>;
  acknowledge(ref: FrameworkRef, taskId: string, number: number): Promise<void>;
  reconcile(ref: FrameworkRef, tasks: TaskQuestion[]): Promise<void>;
  tearDown(ref: FrameworkRef): Promise<void>;
}

/** What lies behind the Mesos agent API of the nodes that serve it. */
export interface SandboxService {
  /** With only those tasks whose sandboxes the caller may look into. `diskUsedMiB` counts everybody's. */
  node(caller: Caller, nodeId: string): Promise<{ node: NodeView; diskUsedMiB: number; frameworks: FrameworkTasks[] }>;
  /** Whoever has it may read that sandbox. */
  keyOf(containerId: string): string;
  /** Refuses a wrong key. `owner` has the right to the container's logs. */
  unlock(containerId: string, key: string): Promise<{ container: ContainerRecord; owner: Caller }>;
}

import type { Server as HttpsServer } from "node:https";
import type { Endpoints } from "../../hadoop/files/site-files.ts";
import type { Caller } from "../../model/caller.ts";
import type { Overloaded } from "../../model/errors.ts";
import type { NodeMode } from "../../model/node.ts";
import type { Resources } from "../../model/resources.ts";
import type { IdHistory } from "../../model/restores.ts";
import type { Settings } from "../../model/settings.ts";
import type { NodeView, QueueView } from "../../model/views.ts";

export interface ServerInfo extends IdHistory {
  clusterId: string;
  startedAt: number;
  auth: "none" | "token";
}

export interface Tls {
  serveOn(server: HttpsServer): void;
}

export interface AddressService {
  /** For a client that has dialled this host, and may pass the answer on to other machines. */
  own(dialled?: string): Endpoints;
  /** Every server that may lead, this one first. */
  servers(dialled?: string): [Endpoints, ...Endpoints[]];
  /** Brings `servers` up to date. Without the database, what was last known stands. */
  refresh(): Promise<void>;
}

export type AppCounts = Record<"submitted" | "FINISHED" | "FAILED" | "KILLED", number>;

/** Nodes, queues and the configuration. */
export interface ClusterService {
  readonly settings: Settings;
  /** `busy` is the fraction of its time that the server has lately not been idle. */
  readonly activity: { readonly placedInLastSecond: number; readonly busy: number };
  /** The applications that have come and gone in a queue and below it since this server started, in YARN's terms. */
  readonly queueCounts: { of(path: string): AppCounts };
  /** By name, lost ones included. */
  nodes(): Promise<NodeView[]>;
  /** The root. Its `max` is the capacity of all nodes that are not lost. */
  queues(): Promise<QueueView>;
  /** The paths of the named queue and of all below it, for an `AppFilter`. */
  queuePaths(name: string): Promise<string[]>;
  /** The leaves that take this user's work, and the one that takes it when it names none. */
  queuesOpenTo(user: string): Promise<{ queues: string[]; automatic: string | null }>;
  /** The most of each resource on any node that is not lost, or that a pool could add. It waits for no commit. */
  largestNode(): Resources | undefined;
  /** The names of the custom resources that `largestNode` has. */
  customResources(): string[];
  setNodeMode(caller: Caller, name: string, mode: NodeMode): Promise<NodeView>;
  /** Returns the node as it was. `force` gives up the containers that it still has. */
  removeNode(caller: Caller, name: string, force: boolean): Promise<NodeView>;
  /** A refusal leaves the configuration in force as it is. */
  reload(caller: Caller): Promise<void>;
}

/** For a protocol with a port of its own. `key` names a flow: one caller and one kind of request. A `user`'s flows share one part of the limit on all. */
export interface AdmissionService {
  /** Gives nothing when the request may begin at once. Whatever comes of the request, the protocol goes on to `leave`. */
  enter(key: string, isRead?: boolean, user?: string): Promise<void> | undefined;
  leave(key: string): void;
  /** Enters, does the work, and leaves. */
  pass<T>(key: string, work: () => Promise<T>, isRead?: boolean, user?: string): Promise<T>;
  /** Counts a refusal, and tells the operator now and then. */
  refusal(error: Overloaded): Overloaded;
}

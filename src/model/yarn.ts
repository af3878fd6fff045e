import type { AttributeChoices } from "./attributes.ts";
import type { ContainerRecord, Exit } from "./container.ts";
import { Rejection } from "./errors.ts";
import type { RaisedMemory } from "./minimum-allocation.ts";
import type { Resources } from "./resources.ts";

export interface AttemptRef {
  appId: string;
  attempt: number;
}

/** An AM acts on the kind, so each has an exception of its own in YARN. */
export class AmRefusal extends Rejection {
  readonly kind: "attemptOver" | "notRegistered" | "staleCall" | "noSuchContainer";

  constructor(kind: AmRefusal["kind"], message: string) {
    super("conflict", message);
    this.kind = kind;
  }
}

/** Where a YARN AM can be reached. */
export interface Registration {
  host: string;
  rpcPort: number;
  /** Of its own web page. It may be empty. */
  trackingUrl: string;
}

export interface AmRecord extends Registration {
  attempt: number;
}

export type ResourceLocation = `${"host" | "rack"}:${string}`;

export const hostLocation = (host: string): ResourceLocation => `host:${host.toLowerCase()}`;
export const rackLocation = (rack: string): ResourceLocation => `rack:${rack.replace(/^\//, "")}`;

export interface AskRecord {
  serial: number;
  /** The lower comes first. */
  priority: number;
  /** A 64-bit number that the AM chose. */
  requestId: string;
  /** As the AM gave it, and counts by. */
  resources: Resources;
  /** Set when its containers get more memory than that. */
  raised?: RaisedMemory;
  require: AttributeChoices;
  /** How many are still wanted. */
  count: number;
  /** How many of them are wanted at each place. */
  places: Record<ResourceLocation, number>;
  /** Nowhere else will do. */
  strict: boolean;
}

export interface Allocation extends Pick<ContainerRecord, "id" | "node" | "resources" | "placedAt"> {
  priority: number;
  requestId: string;
}

/** Tells an AM of a change in a node that it has used. MapReduce and Tez then run the maps of a lost node again. */
export interface NodeNotice extends Pick<ContainerRecord, "node" | "rack"> {
  state: "active" | "draining" | "lost";
}

/** What one answer to `allocate` tells of containers, and of their nodes. */
export interface ContainerUpdates {
  granted: Allocation[];
  ended: { id: string; exit: Exit }[];
  changedNodes?: NodeNotice[];
}

/** One line of an ask. It replaces the count that the AM gave before for that place. */
export interface AskChange extends Pick<AskRecord, "priority" | "requestId" | "resources"> {
  /** Null for the total. */
  place: ResourceLocation | null;
  count: number;
  /** On the total: other places will do too. On a rack: the rack itself is wanted, not only hosts in it. */
  relaxed: boolean;
  /** Null leaves it to the application's. */
  require: AttributeChoices | null;
}

/** What an AM says in one call of `allocate`. */
export interface AllocateRequest {
  call: number;
  progress: number;
  asks: AskChange[];
  releases: string[];
  blacklist: { add: ResourceLocation[]; remove: ResourceLocation[] };
  trackingUrl?: string;
}

export interface AllocateResponse extends ContainerUpdates {
  /** Its containers that are about to be stopped for another queue's guarantee. */
  preempted: string[];
  headroom: Resources;
  nodes: number;
  priority: number;
  user: string;
}

export const allocationExpiryMs = 600_000;

export function askKey({
  priority,
  requestId,
  resources,
}: Pick<AskRecord, "priority" | "requestId" | "resources">): string {
  const counts = Object.entries(resources.counts).sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify([priority, requestId, resources.milliCpu, resources.memoryMiB, counts]);
}

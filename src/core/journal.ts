import type { AppRecord, JobSpec } from "../model/application.ts";
import type { CacheCounters, CacheEntry, CacheReference, IssuedId } from "../model/cache.ts";
import type { ContainerRecord, LaunchOrder, Run } from "../model/container.ts";
import type { ClusterEvent } from "../model/events.ts";
import type { JobDefinition, JobRecord, StoredJob } from "../model/job.ts";
import type { Notice } from "../model/mesos.ts";
import type { NodeRecord, UserId } from "../model/node.ts";
import type { Notification } from "../model/notifications.ts";
import type { InstanceOutputs } from "../model/outputs.ts";
import type { RecentUseRecord } from "../model/recent-use.ts";
import { UsageEntries } from "../model/usage.ts";

export interface Counters {
  /** The middle part of every application id. */
  clusterTimestamp: number;
  lastSequence: number;
  lastSerial: number;
}

/** One entry of one of a live application's stored maps. */
export interface StateRow {
  serial: number;
  map: string;
  key: string;
  /** In a journal, nothing stands for a removal. */
  value: unknown;
  /** In a journal: the store has no such entry yet. */
  isNew?: boolean;
}

export interface StoredApp {
  record: AppRecord;
  /** By version. */
  specs: Map<number, JobSpec>;
  state: StateRow[];
}

/** The stored state that is still live: all that the core needs to start. */
export interface Snapshot {
  counters: Counters;
  nodes: NodeRecord[];
  apps: StoredApp[];
  containers: ContainerRecord[];
  jobs: StoredJob[];
  issuedIds: IssuedId[];
  userIds: UserId[];
  recentUse: RecentUseRecord[];
  cache: { entries: CacheEntry[]; references: CacheReference[]; counters: CacheCounters };
}

/** What a node has sent of an ended container's logs. The core only passes it on to the store. */
export interface ShippedLogs {
  containerId: string;
  nodeId: string;
  logs: readonly { name: string; base64?: string }[];
}

/** Orders for agents, to be sent in this order. */
export type Effect = { nodeId: string } & (
  | { kind: "welcome"; session: number }
  | { kind: "launch"; order: LaunchOrder }
  | { kind: "imageDigest"; containerId: string; digest: string }
  | { kind: "stop"; containerId: string; timeoutMs?: number }
  | { kind: "forget"; containerId: string }
  | { kind: "forgetApp"; appId: string }
);

/**
 * What has changed since the last commit, and what may happen once it is stored. The records are the core's own, so
 * they must be serialised before the core is called again.
 */
export class Journal {
  counters: Counters | undefined;
  readonly newApps = new Set<AppRecord>();
  readonly newSpecs: { serial: number; version: number; spec: JobSpec }[] = [];
  /** By serial and version: those that a live service no longer runs. */
  readonly droppedSpecs = new Map<string, { serial: number; version: number }>();
  readonly apps = new Set<AppRecord>();
  /** Services to which a deploy may have given other tags. */
  readonly retagged = new Set<AppRecord>();
  readonly appState = new Map<string, StateRow>();
  /** The serials of finished applications whose state rows are all to go. */
  readonly droppedAppState = new Set<number>();
  readonly containers = new Set<ContainerRecord>();
  /** The new runs of more than one. Their members are in `containers` too. */
  readonly runs: Run[] = [];
  readonly logs: ShippedLogs[] = [];
  /** By application and index. `inputs` is the text by which a later job can find a success to reuse. */
  readonly outputs = new Map<string, InstanceOutputs & { mayReplace: boolean; inputs?: string }>();
  readonly nodes = new Set<NodeRecord>();
  readonly removedNodeIds = new Set<string>();
  readonly userIds: UserId[] = [];
  readonly recentUse = new Map<string, RecentUseRecord>();
  /** In these, null stands for a removal. */
  readonly issuedIds = new Map<string, IssuedId | null>();
  readonly cacheEntries = new Map<string, CacheEntry | null>();
  readonly cacheReferences = new Map<string, { reference: CacheReference; held: boolean }>();
  readonly jobs = new Map<string, JobRecord | null>();
  readonly jobDefinitions = new Map<string, { name: string; version: number; definition: JobDefinition | null }>();
  readonly notifications: Notification[] = [];
  readonly usage = new UsageEntries();
  cacheCounters: CacheCounters | undefined;
  readonly events: ClusterEvent[] = [];
  readonly effects: Effect[] = [];
  /** For frameworks, to be sent in this order. */
  readonly notices: Notice[] = [];
}

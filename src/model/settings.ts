import type { AttributeChoices } from "./attributes.ts";
import type { Groups } from "./groups.ts";
import type { HdfsMap } from "./hdfs.ts";
import type { NotificationTarget } from "./notifications.ts";
import type { KubernetesSettings, PodPool } from "./pods.ts";
import type { Range, ResourceName } from "./resources.ts";

/** A percent is of the parent queue's figure of the same kind; an amount is in milliCPUs, MiB or pieces. */
export type Quota = { percent: number } | { amount: number };
/** By the resource's name. The key `otherCounts` stands for GPUs and every custom resource that has no key of its own. */
export type Quotas = Record<ResourceName, Quota>;

export const otherCounts = "*";

export const quotaValue = (quota: Quota): number => ("amount" in quota ? quota.amount : quota.percent);

/** Ports have no quota: they are names, and nobody is short of them. */
export function quotaOf(quotas: Quotas, name: ResourceName): Quota | undefined {
  if (Object.hasOwn(quotas, name)) return quotas[name];
  return name === "cpus" || name === "mem" || name === "ports" ? undefined : quotas[otherCounts];
}

export interface QueueSettings {
  /** Dotted, without `root.`. */
  path: string;
  weight: number;
  guaranteed: Quotas;
  max: Quotas;
  /** A percent is of this queue's own maximum. */
  maxPerUser: Quotas;
  /** An application counts from its first container to its end. */
  maxRunningApps: number | null;
  maxRunningAppsPerUser: number | null;
  maxPriority: number | null;
  maxTimeoutMs: number | null;
  preempt: boolean;
  /** Null adds no restriction to those of the queues above. */
  submit: string[] | null;
  admins: string[];
  amSharePercent: number | null;
}

/** What a submission says of its queue: nothing, a name that is no leaf's, or a leaf's name. */
export const queueChoices = ["unnamed", "unknown", "named"] as const;
export type QueueChoice = (typeof queueChoices)[number];

export interface QueueRule {
  users: string[];
  /** The path of a leaf. */
  queue: string;
  when: QueueChoice[];
}

/** In a submission, it leaves the choice to `queueRules`. */
export const unnamedQueue = "";
/** Where such work goes when no rule matches. */
export const defaultQueue = "default";

/** creel.yaml after checking. */
export interface Settings {
  /** This alone is not from the file: with tokens, users do not trust each other. */
  hasTokens: boolean;
  groups: Groups;
  /** For each user who may act for others, the list of those. */
  proxyUsers: Readonly<Record<string, readonly string[]>>;
  rackAttribute: string;
  defaultRack: string;
  nodeTimeoutMs: number;
  preemptAfterMs: number;
  /** A container may not use idle CPU beyond what it asked for. */
  hardCpuLimits: boolean;
  maxLogBytes: number;
  /** Of one instance. */
  maxOutputBytes: number;
  /** Null leaves each kind of container its default. */
  stopTimeoutMs: number | null;
  /** The least memory of a YARN container. Null leaves it to `leastMemoryMiB`. */
  minimumAllocationMiB: number | null;
  reservedAttributes: AttributeChoices;
  /** From which each new user gets a uid. */
  userIds: Range;
  cache: { maxBytes: number; staleAfterMs: number };
  /** Null sets no quota. */
  fileStore: { maxBytesPerUser: number | null };
  retention: { appsMs: number; logsMs: number; outputsMs: number };
  /** Every queue but the root, parents before their children. */
  queues: QueueSettings[];
  queueRules: QueueRule[];
  hdfs: HdfsMap;
  /** The ports of the server that services may have. */
  exposePorts: Range;
  notifications: Record<string, NotificationTarget>;
  pools: PodPool[];
  kubernetes: KubernetesSettings;
}

export function plainQueue(path: string): QueueSettings {
  return {
    path,
    weight: 1,
    guaranteed: {},
    max: {},
    maxPerUser: {},
    maxRunningApps: null,
    maxRunningAppsPerUser: null,
    maxPriority: null,
    maxTimeoutMs: null,
    preempt: false,
    submit: null,
    admins: [],
    amSharePercent: null,
  };
}

const dayMs = 86_400_000;

/** Programs for YARN and Mesos are written for a quick kill, and their callers wait for it. */
export const defaultStopTimeoutMs = { ownJobs: 30_000, yarnAndMesos: 4000 } as const;

export const defaultSettings: Settings = {
  hasTokens: false,
  groups: {},
  proxyUsers: {},
  rackAttribute: "rackid",
  defaultRack: "DEFAULT",
  nodeTimeoutMs: 120_000,
  preemptAfterMs: 15_000,
  hardCpuLimits: false,
  maxLogBytes: 10 * 1024 ** 3,
  maxOutputBytes: 5 * 1024 ** 3,
  stopTimeoutMs: null,
  minimumAllocationMiB: null,
  reservedAttributes: {},
  // Above the ranges of useradd and systemd, and below that of /etc/subuid.
  userIds: [70_000, 99_999],
  cache: { maxBytes: 20 * 1024 ** 3, staleAfterMs: 7 * dayMs },
  fileStore: { maxBytesPerUser: null },
  retention: { appsMs: 90 * dayMs, logsMs: 14 * dayMs, outputsMs: 30 * dayMs },
  queues: [plainQueue(defaultQueue)],
  queueRules: [],
  hdfs: {},
  exposePorts: [8000, 8079],
  notifications: {},
  pools: [],
  kubernetes: { kubeconfig: null, context: null, namespace: null },
};

export function parentPath(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf(".")));
}

/** From the top level down to the queue itself. */
export function lineageOf(path: string): string[] {
  return path === "" ? [] : [...lineageOf(parentPath(path)), path];
}

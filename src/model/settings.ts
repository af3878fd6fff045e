import type { AttributeChoices } from "./attributes.ts";
import type { HdfsMap } from "./hdfs.ts";
import type { NotificationTarget } from "./notifications.ts";
import type { KubernetesSettings, PodPool } from "./pods.ts";
import type { Range } from "./resources.ts";

/** A percent is of the parent queue's figure of the same kind; an amount is in milliCPUs or MiB. */
export type Quota = { percent: number } | { amount: number };
export type Quotas = { cpus?: Quota; mem?: Quota };

export interface QueueSettings {
  /** Dotted, without `root.`. */
  path: string;
  weight: number;
  guaranteed: Quotas;
  max: Quotas;
  preempt: boolean;
  /** Null adds no restriction to those of the queues above. */
  submit: string[] | null;
  amSharePercent: number | null;
}

/** creel.yaml after checking. */
export interface Settings {
  rackAttribute: string;
  defaultRack: string;
  nodeTimeoutMs: number;
  preemptAfterMs: number;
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
  retention: { appsMs: number; logsMs: number; outputsMs: number };
  /** Every queue but the root, parents before their children. */
  queues: QueueSettings[];
  hdfs: HdfsMap;
  /** The ports of the server that services may have. */
  exposePorts: Range;
  notifications: Record<string, NotificationTarget>;
  pools: PodPool[];
  kubernetes: KubernetesSettings;
}

export function plainQueue(path: string): QueueSettings {
  return { path, weight: 1, guaranteed: {}, max: {}, preempt: false, submit: null, amSharePercent: null };
}

const dayMs = 86_400_000;

/** Programs for YARN and Mesos are written for a quick kill, and their callers wait for it. */
export const defaultStopTimeoutMs = { ownJobs: 30_000, yarnAndMesos: 4000 } as const;

export const defaultSettings: Settings = {
  rackAttribute: "rackid",
  defaultRack: "DEFAULT",
  nodeTimeoutMs: 120_000,
  preemptAfterMs: 15_000,
  maxLogBytes: 10 * 1024 ** 3,
  maxOutputBytes: 5 * 1024 ** 3,
  stopTimeoutMs: null,
  minimumAllocationMiB: null,
  reservedAttributes: {},
  // Above the ranges of useradd and systemd, and below that of /etc/subuid.
  userIds: [70_000, 99_999],
  cache: { maxBytes: 20 * 1024 ** 3, staleAfterMs: 7 * dayMs },
  retention: { appsMs: 90 * dayMs, logsMs: 14 * dayMs, outputsMs: 30 * dayMs },
  queues: [plainQueue("default")],
  hdfs: {},
  exposePorts: [8000, 8079],
  notifications: {},
  pools: [],
  kubernetes: { kubeconfig: null, context: null, namespace: null },
};

export function parentPath(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf(".")));
}

import { Document, isMap, isScalar, isSeq, visit } from "yaml";
import { invalid } from "../../model/errors.ts";
import type { Groups } from "../../model/groups.ts";
import type { HdfsMap } from "../../model/hdfs.ts";
import { limits } from "../../model/limits.ts";
import type { ResourceName } from "../../model/resources.ts";
import { defaultSettings, type QueueRule, type QueueSettings, type Quota, type Quotas } from "../../model/settings.ts";
import { writeDuration } from "../../util/wording.ts";
import { toGroups, toProxyUsers, usersReader } from "../cluster/groups.ts";
import { hdfsSchema } from "../cluster/hdfs.ts";
import { toQueueRules } from "../cluster/queue-rules.ts";
import { toQueueTree } from "../cluster/queues.ts";
import { settingsSchema } from "../cluster/settings-file.ts";
import { check } from "../reader/check.ts";
import { parseDocument } from "../reader/document.ts";
import { writeSize } from "../reader/units.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import type { SiteSettings } from "./site.ts";

export interface Converted extends SiteSettings {
  flags: string[];
  preemptAfterMs?: number;
  minimumAllocationMiB?: number;
  hdfs: HdfsMap;
  groups: Groups;
  proxyUsers: Record<string, string[]>;
  queueRules: QueueRule[];
  queues: ImportedQueue[];
  /** The site's GPUs and custom resources. */
  counts: readonly ResourceName[];
}

const duration = (ms: number | undefined) => (ms === undefined ? undefined : writeDuration(ms));

const unlessEmpty = <Value extends object>(value: Value) => (Object.keys(value).length > 0 ? value : undefined);

function quota(resource: ResourceName, figure: Quota | undefined): string | number | undefined {
  if (!figure || "percent" in figure) return figure && `${figure.percent}%`;
  return resource === "mem" ? writeSize(figure.amount) : figure.amount / (resource === "cpus" ? 1000 : 1);
}

function quotas(figures: Quotas, counts: readonly ResourceName[]) {
  const written = new Map(Object.entries(figures).map(([name, figure]) => [name, quota(name, figure)]));
  const { cpus, mem, gpus, ...custom } = Object.fromEntries(written);
  // A bare percent covers every resource.
  if (["cpus", ...counts, ...written.keys()].every((name) => written.get(name) === mem)) return mem;
  return { cpus, mem, gpus, custom: unlessEmpty(custom) };
}

function queue(settings: QueueSettings, counts: readonly ResourceName[]) {
  const { weight, preempt, submit, admins, amSharePercent } = settings;
  return {
    weight,
    guaranteed: quotas(settings.guaranteed, counts),
    max: quotas(settings.max, counts),
    maxPerUser: quotas(settings.maxPerUser, counts),
    maxRunningApps: settings.maxRunningApps ?? undefined,
    maxRunningAppsPerUser: settings.maxRunningAppsPerUser ?? undefined,
    maxPriority: settings.maxPriority ?? undefined,
    maxTimeout: duration(settings.maxTimeoutMs ?? undefined),
    preempt: preempt || undefined,
    masterShare: amSharePercent === null ? undefined : `${amSharePercent}%`,
    submit: submit ?? undefined,
    admins: unlessEmpty(admins),
  };
}

function queueRule({ users, queue, when }: QueueRule) {
  return {
    users: users.includes("*") ? undefined : users,
    queue,
    when: when.join() === "unnamed,unknown" ? undefined : when,
  };
}

export function toCreelYaml(converted: Converted): string {
  const {
    flags,
    hdfs,
    groups,
    proxyUsers,
    maxLogMiB,
    minimumAllocationMiB: leastMiB,
    staleAfterMs,
    logsMs,
  } = converted;
  const queues = new Map(converted.queues.map(({ settings }) => [settings.path, queue(settings, converted.counts)]));
  const queueRules = converted.queueRules.map(queueRule);

  const document = new Document(
    {
      nodeTimeout: duration(converted.nodeTimeoutMs),
      preemptAfter: duration(converted.preemptAfterMs),
      hardCpuLimits: converted.hardCpuLimits,
      maxLogSize: maxLogMiB && writeSize(maxLogMiB),
      stopTimeout: duration(converted.stopTimeoutMs),
      minimumAllocation: leastMiB === undefined ? undefined : { mem: writeSize(leastMiB) },
      cache: staleAfterMs && { staleAfter: duration(staleAfterMs) },
      // Logs go with their application.
      retention: logsMs && {
        apps: logsMs > defaultSettings.retention.appsMs ? duration(logsMs) : undefined,
        logs: duration(logsMs),
      },
      hdfs: Object.keys(hdfs).length > 0 ? check(hdfsSchema, hdfs, () => "the converted NameNodes") : undefined,
      groups: unlessEmpty(groups),
      proxyUsers: unlessEmpty(proxyUsers),
      queueRules: unlessEmpty(queueRules),
      queues,
    },
    { aliasDuplicateObjects: false },
  );
  // Each of these has one entry on a line.
  const tables = new Set(["hdfs", "groups", "proxyUsers", "queueRules", "queues"].map((key) => document.get(key)));
  const comments = new Map(converted.queues.map(({ settings, comment }) => [settings.path, comment]));
  visit(document, {
    Collection(_, node) {
      node.flow = node !== document.contents && !tables.has(node);
    },
    Pair(_, { key, value }, path) {
      if (!isScalar(key)) return;
      const comment = path.at(-1) === document.get("queues") && comments.get(String(key.value));
      if (comment && isMap(value)) value.comment = ` ${comment}`;
      if (path.at(-1) === document.get("groups") && isSeq(value) && value.items.length === 0)
        value.comment = " Its members are not known.";
    },
  });
  const body = document.toString({ lineWidth: 0 });
  const text = `# creel up ${["--config creel.yaml", ...flags].join(" ")}\n${body}`;
  if (Buffer.byteLength(text) > limits.bodyBytes)
    throw invalid(
      `the converted file would be above the limit of ${limits.bodyBytes / 2 ** 20} MiB; remove some queues or users`,
    );
  readBack(text);
  return text;
}

/** By the server's own rules, so that nothing is printed that it would refuse. */
function readBack(text: string): void {
  const { value, locate } = parseDocument("the converted file", text, settingsSchema);
  const groups = toGroups(value.groups ?? {}, locate);
  const readUsers = usersReader(groups, locate);
  const queues = toQueueTree(value.queues ?? {}, readUsers, locate);
  toQueueRules(value.queueRules ?? [], { queues, groups }, readUsers, locate);
  toProxyUsers(value.proxyUsers ?? {}, readUsers);
}

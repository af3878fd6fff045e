import { dirname, resolve } from "node:path";
import { z } from "zod";
import type { Range } from "../../model/resources.ts";
import { defaultSettings, type Settings } from "../../model/settings.ts";
import { problemWithAttributeName } from "../names.ts";
import { refusal } from "../reader/check.ts";
import { readDocument } from "../reader/document.ts";
import { attributeChoices, duration, flag, label, rule, section, size, toChoices } from "../reader/fields.ts";
import { parseBytes, parseDurationMs, parseMemoryMiB } from "../reader/units.ts";
import { groupsSchema, proxyUsersSchema, toGroups, toProxyUsers, usersReader } from "./groups.ts";
import { hdfsSchema, toHdfsMap } from "./hdfs.ts";
import { notificationsSchema, toNotificationTargets } from "./notifications.ts";
import { kubernetesSchema, poolsSchema, toPools } from "./pools.ts";
import { queueRulesSchema, toQueueRules } from "./queue-rules.ts";
import { queuesSchema, toQueueTree } from "./queues.ts";

const period = () => duration(1000, "1s").optional();

/** Lower uids are system accounts, 65534 is nobody, and many programs take 65535 and all above 2³¹ for errors. */
function parseUserIds(text: string): Range | undefined {
  const [, first = 0, last = 0] = /^\s*(\d{1,10})\s*[-–]\s*(\d{1,10})\s*$/.exec(text)?.map(Number) ?? [];
  const isUsable = first >= 1000 && first <= last && last < 2 ** 31 && (last < 65_534 || first > 65_535);
  return isUsable ? [first, last] : undefined;
}

function parsePorts(written: string | number): Range | undefined {
  const [, first = "0", last = first] = /^\s*(\d{1,5})\s*(?:[-–]\s*(\d{1,5})\s*)?$/.exec(String(written)) ?? [];
  const range: Range = [Number(first), Number(last)];
  return range[0] >= 1 && range[0] <= range[1] && range[1] <= 65_535 ? range : undefined;
}

const notPorts = "must be one range of ports within 1-65535, such as 8000-8079";

export const settingsSchema = section(
  {
    rackAttribute: label()
      .check(rule(problemWithAttributeName))
      .check(rule((name) => name === "node" && `"node" is built in; name an attribute that agents set, such as rackid`))
      .optional(),
    defaultRack: label().optional(),
    nodeTimeout: period(),
    preemptAfter: duration(0, "0s").optional(),
    hardCpuLimits: flag().optional(),
    maxLogSize: size(1).optional(),
    maxOutputSize: size(1).optional(),
    stopTimeout: duration(0, "0s").optional(),
    minimumAllocation: section(
      {
        mem: size(0).optional(),
      },
      "{ mem: 1G }",
    ).optional(),
    reservedAttributes: attributeChoices("{ lifecycle: [spot] }").optional(),
    userIds: label()
      .check(
        rule(
          (text) => !parseUserIds(text) && "must be a range from 1000 up without 65534 and 65535, such as 70000-99999",
        ),
      )
      .optional(),
    exposePorts: z
      .union([z.string(), z.number()], { error: notPorts })
      .check(rule((written) => !parsePorts(written) && notPorts))
      .optional(),
    groups: groupsSchema.optional(),
    proxyUsers: proxyUsersSchema.optional(),
    queueRules: queueRulesSchema.optional(),
    queues: queuesSchema.optional(),
    hdfs: hdfsSchema.optional(),
    notifications: notificationsSchema.optional(),
    pools: poolsSchema.optional(),
    kubernetes: kubernetesSchema.optional(),
    cache: section(
      {
        maxSize: size(1).optional(),
        staleAfter: period(),
      },
      "{ maxSize: 20G, staleAfter: 7d }",
    ).optional(),
    fileStore: section(
      {
        maxPerUser: size(1).optional(),
      },
      "{ maxPerUser: 100G }",
    ).optional(),
    retention: section(
      {
        apps: period(),
        logs: period(),
        outputs: period(),
      },
      "{ apps: 90d, logs: 14d }",
    ).optional(),
  },
  "{ nodeTimeout: 2m }",
);

/** An editor leaves a file empty for an instant, so one that has said something must go on doing so. */
export function settingsReader(path: string): () => Settings {
  let hasSaidSomething = false;
  return () => {
    const document = readDocument(path, settingsSchema);
    const message = "is empty, so nothing was changed; for the defaults, write {} in it";
    if (hasSaidSomething && document.isBlank) throw refusal({ path: [], message }, document.locate);
    hasSaidSomething = !document.isBlank;
    return readSettingsFile(path, document);
  };
}

export function readSettingsFile(path: string, { value, locate } = readDocument(path, settingsSchema)): Settings {
  const { nodeTimeout, preemptAfter, maxLogSize, cache, retention, kubernetes } = value;
  const fileQuota = value.fileStore?.maxPerUser;
  const leastMemory = value.minimumAllocation?.mem;
  const rackAttribute = value.rackAttribute ?? defaultSettings.rackAttribute;
  if (kubernetes?.context !== undefined && kubernetes.kubeconfig === undefined)
    throw refusal({ path: ["kubernetes", "context"], message: "is part of a kubeconfig; name that file too" }, locate);
  const ms = (written: string | number | undefined, otherwise: number) =>
    written === undefined ? otherwise : parseDurationMs(written);
  const bytes = (written: string | number | undefined, otherwise: number) =>
    written === undefined ? otherwise : parseBytes(written);
  const groups = toGroups(value.groups ?? {}, locate);
  const readUsers = usersReader(groups, locate);
  const queues = toQueueTree(value.queues ?? { default: {} }, readUsers, locate);
  return {
    hasTokens: false,
    groups,
    proxyUsers: toProxyUsers(value.proxyUsers ?? {}, readUsers),
    rackAttribute,
    defaultRack: value.defaultRack ?? defaultSettings.defaultRack,
    nodeTimeoutMs: ms(nodeTimeout, defaultSettings.nodeTimeoutMs),
    preemptAfterMs: ms(preemptAfter, defaultSettings.preemptAfterMs),
    hardCpuLimits: value.hardCpuLimits ?? defaultSettings.hardCpuLimits,
    maxLogBytes: bytes(maxLogSize, defaultSettings.maxLogBytes),
    maxOutputBytes: bytes(value.maxOutputSize, defaultSettings.maxOutputBytes),
    stopTimeoutMs: value.stopTimeout === undefined ? null : parseDurationMs(value.stopTimeout),
    minimumAllocationMiB: leastMemory === undefined ? null : parseMemoryMiB(leastMemory),
    cache: {
      maxBytes: bytes(cache?.maxSize, defaultSettings.cache.maxBytes),
      staleAfterMs: ms(cache?.staleAfter, defaultSettings.cache.staleAfterMs),
    },
    fileStore: { maxBytesPerUser: fileQuota === undefined ? null : parseBytes(fileQuota) },
    retention: {
      appsMs: ms(retention?.apps, defaultSettings.retention.appsMs),
      logsMs: ms(retention?.logs, defaultSettings.retention.logsMs),
      outputsMs: ms(retention?.outputs, defaultSettings.retention.outputsMs),
    },
    reservedAttributes: toChoices(value.reservedAttributes),
    userIds: parseUserIds(value.userIds ?? "") ?? defaultSettings.userIds,
    queues,
    queueRules: toQueueRules(value.queueRules ?? [], { queues, groups }, readUsers, locate),
    hdfs: toHdfsMap(value.hdfs),
    exposePorts: parsePorts(value.exposePorts ?? "") ?? defaultSettings.exposePorts,
    notifications: toNotificationTargets(value.notifications),
    pools: toPools(value.pools ?? {}, rackAttribute, locate),
    kubernetes: {
      kubeconfig: kubernetes?.kubeconfig === undefined ? null : resolve(dirname(path), kubernetes.kubeconfig),
      context: kubernetes?.context ?? null,
      namespace: kubernetes?.namespace ?? null,
    },
  };
}

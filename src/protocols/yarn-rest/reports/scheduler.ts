import { aclOfList, formatAcl } from "../../../hadoop/yarn/acls.ts";
import {
  childrenOf,
  parallelAppsOf,
  type QueueCapacities,
  rootCapacities,
  userLimitOf,
} from "../../../hadoop/yarn/capacities.ts";
import { fullQueuePath, percent } from "../../../hadoop/yarn/figures.ts";
import { leastMemoryMiB } from "../../../model/minimum-allocation.ts";
import { noResources, type Resources } from "../../../model/resources.ts";
import type { Quotas, Settings } from "../../../model/settings.ts";
import type { QueueView } from "../../../model/views.ts";
import { type Members, subtype, unlessEmpty } from "../wire/documents.ts";
import { int32 } from "../wire/member.ts";
import { resourceInfo, usageByPartition } from "./figures.ts";

/** Creel's queues as a CapacityScheduler's, because monitoring tools read no other kind. */
export function schedulerReport(root: QueueView, largestNode: Resources | undefined): Members {
  const queueCapacities = rootCapacities(root, largestNode);
  return { schedulerInfo: { [subtype]: "capacityScheduler", ...anyQueue(queueCapacities) } };
}

export function schedulerOverview(settings: Settings, largestNode: Resources | undefined, busy: number): Members {
  return {
    schedulerType: "Capacity Scheduler",
    schedulingResourceType: "memory-mb (unit=Mi),vcores",
    minimumAllocation: resourceInfo({
      memoryMiB: Math.max(1, leastMemoryMiB({ settings, largestNode })),
      milliCpu: 1000,
      counts: {},
    }),
    maximumAllocation: resourceInfo(largestNode ?? noResources()),
    applicationPriority: highestPriority(settings),
    schedulerBusy: Math.round(percent(busy)),
    rmDispatcherEventQueueSize: 0,
    schedulerDispatcherEventQueueSize: 0,
  };
}

/** YARN has one limit for the cluster, so this is the highest that any leaf allows. */
function highestPriority({ queues }: Settings): number {
  const covers = (above: string, path: string): boolean => `${path}.`.startsWith(`${above}.`);
  const limited = queues.filter(({ maxPriority }) => maxPriority !== null);
  const parents = new Set(queues.map(({ path }) => path.replace(/\.?[^.]*$/, "")));
  const limitOf = (leaf: string): number =>
    Math.min(
      int32.most,
      ...limited.flatMap(({ path, maxPriority }) => (covers(path, leaf) ? (maxPriority ?? []) : [])),
    );
  return Math.max(...queues.flatMap(({ path }) => (parents.has(path) ? [] : limitOf(path))));
}

function capacities({ queue, parent, capacity, maximum }: QueueCapacities) {
  const siblings = parent?.queue.children ?? [queue];
  const weights = siblings.reduce((sum, { settings }) => sum + settings.weight, 0);
  const ofParent = percent(capacity, parent?.capacity);
  return {
    relative: {
      capacity: ofParent,
      usedCapacity: percent(queue.share, capacity || maximum),
      maxCapacity: percent(maximum, parent?.maximum),
      weight: queue.settings.weight,
      normalizedWeight: percent(queue.settings.weight, weights) / 100,
    },
    absolute: {
      absoluteCapacity: percent(capacity),
      absoluteMaxCapacity: percent(maximum),
      absoluteUsedCapacity: percent(queue.share),
    },
    queueCapacityVectorInfo: {
      configuredCapacityVector: `[memory-mb=${ofParent}%,vcores=${ofParent}%]`,
      capacityVectorEntries: ["memory-mb", "vcores"].map((resourceName) => ({
        resourceName,
        resourceValue: `${ofParent}%`,
      })),
    },
  };
}

function anyQueue(queueCapacities: QueueCapacities): Members {
  const { queue, parent, cluster } = queueCapacities;
  const { path, guaranteed, max, submit, admins, amSharePercent } = queue.settings;
  const { relative, absolute, queueCapacityVectorInfo } = capacities(queueCapacities);
  const isLeaf = queue.children.length === 0;
  const isAbsoluteResource = Object.values(guaranteed).some((quota) => "amount" in quota);
  const partition = {
    partitionName: "",
    queueCapacityVectorInfo,
    ...relative,
    ...absolute,
    maxAMLimitPercentage: amSharePercent ?? 100,
    configuredMinResource: resourceInfo(statedAmounts(guaranteed)),
    configuredMaxResource: resourceInfo(statedAmounts(max)),
    effectiveMinResource: resourceInfo(queue.guaranteed),
    effectiveMaxResource: resourceInfo(queue.max),
  };
  return {
    queueName: path.split(".").at(-1) || "root",
    queuePath: fullQueuePath(path),
    ...relative,
    ...(parent ? { ...absolute, ...belowRoot(queue) } : { queueCapacityVectorInfo }),
    ...(isLeaf ? leafQueue(queueCapacities) : { queues: { queue: childrenOf(queueCapacities).map(anyQueue) } }),
    capacities: { queueCapacitiesByPartition: [partition] },
    maximumAllocation: resourceInfo(cluster.largestNode),
    queueAcls: {
      queueAcl: [
        queueAcl("SUBMIT_APP", submit ?? ["*"]),
        ...(admins.length > 0 ? [queueAcl("ADMINISTER_QUEUE", admins)] : []),
      ],
    },
    maxParallelApps: parallelAppsOf(queueCapacities),
    isAbsoluteResource,
    queuePriority: 0,
    orderingPolicyInfo: isLeaf ? "fair" : "utilization",
    mode: isAbsoluteResource ? "absolute" : Object.keys(guaranteed).length > 0 ? "percentage" : "weight",
    queueType: isLeaf ? "leaf" : "parent",
    creationMethod: "static",
    autoCreationEligibility: "off",
    autoQueueTemplateProperties: {},
    autoQueueParentTemplateProperties: {},
    autoQueueLeafTemplateProperties: {},
  };
}

function belowRoot(queue: QueueView): Members {
  const { used, held, wanted, amUsed, amLimit } = queue;
  const amFigures = queue.children.length === 0 && { amUsed, amLimit, userAmLimit: queue.amLimitPerUser };
  return {
    state: "RUNNING",
    numApplications: queue.waitingApps + queue.runningApps,
    resourcesUsed: resourceInfo(used),
    allocatedContainers: queue.containers,
    reservedContainers: queue.heldContainers,
    pendingContainers: queue.waitingInstances,
    resources: usageByPartition({ used, reserved: held, pending: wanted, ...amFigures }),
    minEffectiveCapacity: resourceInfo(queue.guaranteed),
    maxEffectiveCapacity: resourceInfo(queue.max),
    hideReservationQueues: false,
    nodeLabels: ["*"],
    autoCreateChildQueueEnabled: false,
    leafQueueTemplate: {},
  };
}

function leafQueue(queueCapacities: QueueCapacities): Members {
  const { queue, cluster, capacity, maximum } = queueCapacities;
  const userLimit = userLimitOf(queueCapacities);
  const { milliCpu, memoryMiB } = cluster.total;
  const userMaximum = Math.min(maximum, userLimit.milliCpu / milliCpu || 1, userLimit.memoryMiB / memoryMiB || 1);
  const lifetime = queue.maxTimeoutMs === null ? -1 : Math.ceil(queue.maxTimeoutMs / 1000);
  const users = queue.users.map((user) => ({
    username: user.user,
    resourcesUsed: resourceInfo(user.used),
    numPendingApplications: user.waitingApps,
    numActiveApplications: user.runningApps,
    AMResourceUsed: resourceInfo(user.amUsed),
    userResourceLimit: resourceInfo(userLimit),
    resources: usageByPartition({
      used: user.used,
      reserved: user.held,
      pending: user.wanted,
      amUsed: user.amUsed,
      amLimit: queue.amLimit,
      userAmLimit: queue.amLimitPerUser,
    }),
    userWeight: 1,
    isActive: user.wanted.memoryMiB > 0,
  }));
  return {
    [subtype]: "capacitySchedulerLeafQueueInfo",
    numActiveApplications: queue.runningApps,
    numPendingApplications: queue.waitingApps,
    numContainers: queue.containers,
    // In YARN these two count waiting applications too, and refuse the rest. maxRunningApps is maxParallelApps.
    maxApplications: int32.most,
    maxApplicationsPerUser: int32.most,
    userLimit: 100,
    userLimitFactor: percent(userMaximum, capacity) / 100 || -1,
    users: { user: unlessEmpty(users) },
    configuredMaxAMResourceLimit: (queue.settings.amSharePercent ?? 100) / 100,
    AMResourceLimit: resourceInfo(queue.amLimit),
    usedAMResource: resourceInfo(queue.amUsed),
    userAMResourceLimit: resourceInfo(queue.amLimitPerUser),
    // YARN's flag says whether the queue's containers are safe from others.
    preemptionDisabled: !cluster.preempts,
    intraQueuePreemptionDisabled: true,
    defaultPriority: 0,
    isAutoCreatedLeafQueue: false,
    maxApplicationLifetime: lifetime,
    defaultApplicationLifetime: lifetime,
  };
}

function statedAmounts({ cpus, mem }: Quotas): Resources {
  const amount = (quota?: Quotas[string]): number => (quota && "amount" in quota ? quota.amount : 0);
  return { milliCpu: amount(cpus), memoryMiB: amount(mem), counts: {} };
}

function queueAcl(accessType: string, list: readonly string[]) {
  // In Hadoop's ACLs, a lone space is nobody.
  return { accessType, accessControlList: formatAcl(aclOfList(list)).trimEnd() || " " };
}

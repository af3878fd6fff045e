import {
  cores,
  hasOwnPage,
  inSeconds,
  lifetimeOf,
  logsUrl,
  nodeIdOf,
  percent,
  proxyUrl,
  queueOf,
  trackingUrl,
} from "../../../hadoop/yarn/figures.ts";
import { finalStatusOf, logStatusOf, yarnStateOf } from "../../../hadoop/yarn/states.ts";
import { formatLabels } from "../../../hadoop/yarn/submissions.ts";
import { type AppRecord, isFinal } from "../../../model/application.ts";
import { addTo, noResources, scaled } from "../../../model/resources.ts";
import type { AppView } from "../../../model/views.ts";
import { registeredAm } from "../../../model/yarn-attempts.ts";
import { type Members, Repeated, Settled } from "../wire/documents.ts";
import { resourceInfo, usageByPartition } from "./figures.ts";

export const deselectable = [
  "resourceRequests",
  "timeouts",
  "appNodeLabelExpression",
  "amNodeLabelExpression",
  "resourceInfo",
] as const;

export interface ReportOptions {
  origin: string;
  proxyOrigin: string;
  clusterTimestamp: number;
  without: readonly (typeof deselectable)[number][];
}

const settled = new WeakMap<AppView, { optionsKey: string; report: Settled }>();

/** For a list, whose finished applications are mostly the same objects as in the last one. */
export function appReports(apps: readonly AppView[], options: ReportOptions): (Members | Settled)[] {
  const optionsKey = JSON.stringify(options);
  return apps.map((app) => {
    if (!isFinal(app.state)) return appReport(app, options);
    const found = settled.get(app);
    if (found?.optionsKey === optionsKey) return found.report;
    const report = new Settled(() => appReport(app, options));
    settled.set(app, { optionsKey, report });
    return report;
  });
}

export function appReport(app: AppView, { origin, proxyOrigin, clusterTimestamp, without }: ReportOptions): Members {
  const { lead, workload, preempted } = app;
  const state = yarnStateOf(app);
  const isLive = !isFinal(app.state);
  const isTracked = state !== "ACCEPTED" && app.outcome?.reason !== "rejected";
  const [used, lost] = [inSeconds(app.usage), inSeconds(preempted)];
  const workers = app.preemptedWorkers ?? { containers: 0, resources: noResources() };
  const ownPreempted = preempted.containers - workers.containers;
  const preemptedResources = addTo(scaled(app.resources, ownPreempted), workers.resources);
  const am = registeredAm(app);
  const unless = <T>(name: ReportOptions["without"][number], value: () => T) =>
    without.includes(name) ? undefined : value();
  return {
    id: app.id,
    user: app.user,
    name: app.name,
    queue: queueOf(app),
    state,
    finalStatus: finalStatusOf(app.state),
    progress: isLive ? percent(app.done) : 100,
    trackingUI: !isTracked ? "UNASSIGNED" : isLive ? "ApplicationMaster" : "History",
    trackingUrl: !isTracked ? undefined : hasOwnPage(app) ? proxyUrl(proxyOrigin, app.id) : trackingUrl(origin, app.id),
    diagnostics: app.diagnostics,
    clusterId: clusterTimestamp,
    applicationType: app.applicationType,
    applicationTags: app.tags.join(","),
    priority: app.priority,
    startedTime: app.submittedAt,
    launchTime: app.startedAt ?? 0,
    finishedTime: app.finishedAt ?? 0,
    elapsedTime: Math.max(0, (app.finishedAt ?? Date.now()) - app.submittedAt),
    amContainerLogs: lead ? logsUrl(origin, lead.containerId, app.user) : undefined,
    amHostHttpAddress: lead ? nodeIdOf(lead.node) : undefined,
    amRPCAddress: am && `${am.host}:${am.rpcPort}`,
    masterNodeId: lead ? nodeIdOf(lead.node) : "",
    allocatedMB: app.allocated.memoryMiB,
    allocatedVCores: cores(app.allocated),
    reservedMB: app.held.memoryMiB,
    reservedVCores: cores(app.held),
    runningContainers: app.liveContainers,
    memorySeconds: used.memory,
    vcoreSeconds: used.vcores,
    queueUsagePercentage: percent(app.share.queue),
    clusterUsagePercentage: percent(app.share.cluster),
    resourceSecondsMap: app.outcome?.reason === "rejected" ? {} : secondsMap(used),
    preemptedResourceMB: preemptedResources.memoryMiB,
    preemptedResourceVCores: cores(preemptedResources),
    numNonAMContainerPreempted: workload.kind === "yarn" ? workers.containers : preempted.containers,
    numAMContainerPreempted: workload.kind === "yarn" ? ownPreempted : 0,
    preemptedMemorySeconds: lost.memory,
    preemptedVcoreSeconds: lost.vcores,
    preemptedResourceSecondsMap: preempted.containers > 0 ? secondsMap(lost) : {},
    resourceRequests: unless("resourceRequests", () =>
      app.asks.length > 0 ? app.asks.map(resourceRequest) : undefined,
    ),
    logAggregationStatus: logStatusOf(app),
    unmanagedApplication: workload.kind === "yarn" && workload.unmanaged,
    appNodeLabelExpression: unless("appNodeLabelExpression", () =>
      formatLabels((workload.kind === "yarn" && workload.labels) || {}),
    ),
    amNodeLabelExpression: unless("amNodeLabelExpression", () =>
      formatLabels(workload.kind === "yarn" ? app.placement.require : {}),
    ),
    resourceInfo: unless("resourceInfo", () => (isLive ? resourceUsage(app) : undefined)),
    timeouts: unless("timeouts", () => ({ timeout: [lifetime(app)] })),
  };
}

export const lifetime = (app: AppRecord): Members => ({ type: "LIFETIME", ...lifetimeOf(app) });

function secondsMap({ memory, vcores }: ReturnType<typeof inSeconds>): Members {
  return {
    entry: new Repeated([
      { key: "memory-mb", value: String(memory) },
      { key: "vcores", value: String(vcores) },
    ]),
  };
}

function resourceRequest(ask: AppView["asks"][number]): Members {
  return {
    priority: ask.priority,
    allocationRequestId: BigInt(ask.requestId),
    resourceName: "*",
    capability: resourceInfo(ask.resources),
    numContainers: ask.count,
    relaxLocality: !ask.strict,
    nodeLabelExpression: formatLabels(ask.require),
    executionTypeRequest: { executionType: "GUARANTEED", enforceExecutionType: false },
  };
}

function resourceUsage(app: AppView): Members {
  return usageByPartition({
    used: app.allocated,
    reserved: app.held,
    pending: app.wanted,
    amUsed: app.amAllocated,
    // These two belong to queues, and Hadoop leaves them at zero here too.
    amLimit: noResources(),
    userAmLimit: noResources(),
  });
}

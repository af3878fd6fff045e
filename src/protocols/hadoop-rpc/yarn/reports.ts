import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Endpoints, originOf } from "../../../hadoop/files/site-files.ts";
import { wireAppId, wireAttemptId, wireContainerId } from "../../../hadoop/wire/ids.ts";
import type {
  AppReportSchema,
  AttemptReportSchema,
  ContainerReportSchema,
  ContainerStatusSchema,
} from "../../../hadoop/wire/proto/records_pb.ts";
import { type Attempt, attemptStates } from "../../../hadoop/yarn/attempts.ts";
import {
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
import {
  describeExit,
  exitStatusOf,
  finalStatuses,
  finalStatusOf,
  logStatusOf,
  neverRanStatus,
  yarnStateOf,
  yarnStates,
} from "../../../hadoop/yarn/states.ts";
import { formatLabels } from "../../../hadoop/yarn/submissions.ts";
import type { ResourceTime } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import type { NodeAddress } from "../../../model/node.ts";
import { addTo, noResources, scaled } from "../../../model/resources.ts";
import type { AppView } from "../../../model/views.ts";
import { currentAttempt, registeredAm } from "../../../model/yarn-attempts.ts";
import { wireSize } from "./resources.ts";

export const lifetimeType = 1;
const logStatuses = { NOT_START: 2, SUCCEEDED: 4 };
const containerStates = { running: 2, complete: 3 };

export const wireNodeId = ({ host, port }: NodeAddress) => ({ host, port });

export function appReport(app: AppView, server: Endpoints): MessageInitShape<typeof AppReportSchema> {
  const { workload } = app;
  const am = registeredAm(app);
  const { expiryTime, remainingTimeInSeconds } = lifetimeOf(app);
  const isYarn = workload.kind === "yarn";
  return {
    id: wireAppId(app.id),
    user: app.user,
    queue: queueOf(app),
    name: app.name,
    host: am?.host ?? "N/A",
    rpcPort: am?.rpcPort ?? -1,
    state: yarnStates.indexOf(yarnStateOf(app)) + 1,
    trackingUrl: trackingUrlOf(app, server),
    diagnostics: app.diagnostics,
    startedAt: BigInt(app.submittedAt),
    finishedAt: BigInt(app.finishedAt ?? 0),
    finalStatus: finalStatuses.indexOf(finalStatusOf(app.state)),
    usage: usageReport(app),
    ownUrl: am?.trackingUrl || "N/A",
    attempt: wireAttemptId({ appId: app.id, attempt: isYarn ? currentAttempt(app) : 1 }),
    progress: app.done,
    type: app.applicationType,
    tags: app.tags,
    logStatus: logStatuses[logStatusOf(app)],
    unmanaged: isYarn && workload.unmanaged,
    priority: { value: app.priority },
    labels: (isYarn && formatLabels(workload.labels ?? {})) || "<Not set>",
    amLabels: (isYarn && formatLabels(app.placement.require)) || "<DEFAULT_PARTITION>",
    timeouts: [
      {
        type: lifetimeType,
        value: { type: lifetimeType, expiresAt: expiryTime, secondsLeft: BigInt(remainingTimeInSeconds) },
      },
    ],
    launchedAt: BigInt(app.startedAt ?? 0),
    submittedAt: BigInt(app.submittedAt),
  };
}

/** Clients print it once, early on, so it is the proxy's from the start. That leads to Creel's own page until there is another. */
function trackingUrlOf(app: AppView, server: Endpoints): string {
  const { id, workload, finishedAt } = app;
  if (workload.kind === "yarn" && (finishedAt === null || hasOwnPage(app)))
    return proxyUrl(originOf(server, server.proxyPort), id);
  return trackingUrl(originOf(server, server.httpPort), id);
}

function usageReport(app: AppView) {
  const pairs = (usage: ResourceTime) => {
    const { memory, vcores } = inSeconds(usage);
    return [
      { name: "memory-mb", value: BigInt(memory) },
      { name: "vcores", value: BigInt(vcores) },
    ] as const;
  };
  const [used, lost] = [pairs(app.usage), pairs(app.preempted)];
  return {
    containers: app.liveContainers,
    reservedContainers: app.held.memoryMiB > 0 ? 1 : 0,
    used: wireSize(app.allocated),
    reserved: wireSize(app.held),
    needed: wireSize(addTo(scaled(app.allocated), app.held)),
    memorySeconds: used[0].value,
    coreSeconds: used[1].value,
    queuePercent: percent(app.share.queue),
    clusterPercent: percent(app.share.cluster),
    preemptedMemorySeconds: lost[0].value,
    preemptedCoreSeconds: lost[1].value,
    seconds: [...used],
    preemptedSeconds: [...lost],
  };
}

export function attemptReport(
  app: AppView,
  attempt: Attempt,
  server: Endpoints,
): MessageInitShape<typeof AttemptReportSchema> {
  const { registration, lead } = attempt;
  return {
    id: wireAttemptId({ appId: app.id, attempt: attempt.number }),
    host: registration?.host ?? "N/A",
    rpcPort: registration?.rpcPort ?? -1,
    trackingUrl: trackingUrlOf(app, server),
    diagnostics: attempt.diagnostics,
    state: attemptStates.indexOf(attempt.state) + 1,
    amContainer: lead ? wireContainerId(lead.containerId) : undefined,
    ownUrl: registration?.trackingUrl || "N/A",
    startedAt: BigInt(attempt.startedAt),
    finishedAt: BigInt(attempt.finishedAt ?? 0),
  };
}

export function containerReport(
  container: ContainerRecord,
  user: string,
  server: Endpoints,
): MessageInitShape<typeof ContainerReportSchema> {
  const { id, node, exit } = container;
  return {
    id: wireContainerId(id),
    size: wireSize(container.resources),
    node: wireNodeId(node),
    priority: { value: container.allocation?.priority ?? 0 },
    createdAt: BigInt(container.placedAt),
    finishedAt: BigInt(container.finishedAt ?? 0),
    diagnostics: exit ? describeExit(exit) : "",
    logUrl: logsUrl(originOf(server, server.httpPort), id, user),
    exitStatus: exit ? exitStatusOf(exit) : 0,
    state: exit ? containerStates.complete : containerStates.running,
    // With TLS, clients take this address to be https too, which a node's port is not.
    httpAddress: server.secure ? originOf(server, server.httpPort) : `http://${nodeIdOf(node)}`,
  };
}

export function containerStatus(
  id: string,
  exit: Exit | null,
  resources = noResources(),
): MessageInitShape<typeof ContainerStatusSchema> {
  return {
    id: wireContainerId(id),
    state: exit ? containerStates.complete : containerStates.running,
    diagnostics: exit ? describeExit(exit) : "",
    exitStatus: exit ? exitStatusOf(exit) : neverRanStatus,
    size: wireSize(resources),
  };
}

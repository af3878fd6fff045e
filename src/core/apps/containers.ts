import { type PendingInstance, rowOf } from "../../model/application.ts";
import {
  type ContainerEnd,
  type ContainerRecord,
  type ContainerReport,
  containerLifecycle,
  type Exit,
  inSameRun,
  isWorker,
  placedTime,
  type Run,
  type StopCause,
  startedTime,
  stopMessages,
  withFailedOutputs,
} from "../../model/container.ts";
import { listening } from "../../model/health.ts";
import { formatContainerId } from "../../model/ids.ts";
import { type LaunchSpec, usesAppFolder } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { diskNearlyFull, hasUidForEachUser } from "../../model/node.ts";
import { noResources, type Resources, sumOf } from "../../model/resources.ts";
import type { Context } from "../context.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import type { App } from "./app.ts";
import type { InstanceDemand } from "./instance-demand.ts";

/**
 * The steps in one container's life. What they mean for its application is for the application's controller to decide.
 */

export function createInstance(
  context: Context,
  app: App,
  { resources, version }: InstanceDemand,
  { index, attempt, failures, falseStarts }: PendingInstance,
  node: Node,
): ContainerRecord {
  const container = createContainer(context, app, node, resources, { index, attempt, failures, version });
  if (falseStarts) container.falseStarts = falseStarts;
  if (!app.tellsPeers) orderLaunch(context, container);
  else if (app.instances.waitingInstances === 0) launchGang(context, app);
  return container;
}

/** A gang is placed in one commit, and its addresses are known when its last member is. */
function launchGang(context: Context, app: App): void {
  const members = [...app.containers].sort((a, b) => a.index - b.index);
  app.peers.set(members.map(({ node: { host }, ports }) => `${host.includes(":") ? `[${host}]` : host}:${ports[0]}`));
  for (const member of members) orderLaunch(context, member);
}

/** With an `allocation` it only takes its capacity, and runs nothing until `launchWorker`. */
export function createContainer(
  context: Context,
  { record, traits, userShare, workerDemands }: App,
  node: Node,
  resources: Resources,
  {
    index,
    attempt,
    failures,
    version = record.specVersion,
  }: Pick<PendingInstance, "index" | "attempt" | "failures"> & { version?: number },
  origin: Pick<ContainerRecord, "allocation" | "task"> = {},
  ports?: number[],
): ContainerRecord {
  const number = ++record.progress.containersMade;
  const numberInId = number + (record.progress.containerIdOffset ?? 0);
  const { id, name, host, port } = node.record;
  const { isCoordinator } = traits;
  const container: ContainerRecord = {
    // In an id, each coordinator begins a new attempt and is its first container. Any other job is one attempt.
    id: formatContainerId(record.id, isCoordinator ? attempt : 1, isCoordinator && !isWorker(origin) ? 1 : numberInId),
    appId: record.id,
    number,
    specVersion: version,
    index,
    attempt,
    failures,
    node: { id, name, host, port },
    rack: node.rack,
    resources,
    ...node.pickDevices(resources, ports),
    state: origin.allocation ? "granted" : "starting",
    superseded: false,
    stopCause: null,
    placedAt: context.timers.date,
    startedAt: null,
    skewMs: context.timers.skewMs || undefined,
    filesMs: null,
    finishedAt: null,
    exit: null,
    ...origin,
  };
  context.ledger.addContainer(container);
  // The application's other demands no longer wait for a slot.
  if (number === 1 && userShare.limitsApps) for (const demand of workerDemands) context.scheduler.demandChanged(demand);
  context.journal.containers.add(container);
  context.journal.events.push({ kind: "containerPlaced", appId: record.id, containerId: container.id });
  return container;
}

/** Grants more containers like the one that has just been made, and returns all `count` of them. */
export function extendToRun({ ledger, journal }: Context, first: ContainerRecord, count: number): Run {
  const run: Run = [first];
  if (count === 1) return run;
  const { progress } = ledger.appOf(first).record;
  while (run.length < count) {
    const container = inSameRun(first, ++progress.containersMade);
    run.push(container);
    journal.containers.add(container);
    journal.events.push({ kind: "containerPlaced", appId: first.appId, containerId: container.id });
  }
  ledger.addRestOfRun(first, run.slice(1));
  journal.runs.push(run);
  return run;
}

export function launchWorker(context: Context, container: ContainerRecord, launch: LaunchSpec): void {
  container.state = "starting";
  context.ledger.appOf(container).workerLaunches.set(container, launch);
  context.journal.containers.add(container);
  orderLaunch(context, container);
}

/** Returns false for a worker whose command only an earlier server knew. */
export function orderLaunch({ ledger, journal, userIds }: Context, container: ContainerRecord): boolean {
  const { id, appId, index, attempt, rack, resources, ports, gpus } = container;
  const app = ledger.appOf(container);
  const launch = app.launchOf(container);
  if (!launch) return false;
  const { user, submittedAt, progress, workload } = app.record;
  const { rows } = app.spec(container.specVersion);
  const node = ledger.nodeOf(container);
  if (launch.image) {
    container.image ??= {
      name: launch.image.name,
      digest: app.images.digestOf(launch.image, app.generationOf(container)),
    };
    app.record.image = container.image;
  }
  const health = launch.health ?? (workload.kind === "service" && ports.length > 0 ? listening : undefined);
  if (health && !container.isChecked) {
    container.isChecked = true;
    journal.containers.add(container);
  }
  const order = {
    id,
    appId,
    index,
    attempt,
    rack,
    resources,
    ports,
    gpus,
    user,
    uid: hasUidForEachUser(node.record.separation) ? userIds.of(user, ledger.settings.userIds, journal) : undefined,
    instances: progress.instances,
    submittedAt,
    maxLogBytes: ledger.settings.maxLogBytes,
    maxOutputBytes: ledger.settings.maxOutputBytes,
    ...(ledger.settings.hardCpuLimits && { hardCpuLimit: true }),
    ...(rows && { row: rowOf(rows, index) }),
    ...(app.tellsPeers && { peers: app.peers.get() }),
    ...(workload.kind === "batch" && workload.hasLeader && index > 0 && { isFollower: true as const }),
    rotatesLogs: app.traits.isLongRunning,
    stopTimeoutMs: launch.stopTimeoutMs ?? ledger.settings.stopTimeoutMs ?? app.traits.stopTimeoutMs,
    launch,
    ...(health && { health }),
    ...(container.image?.digest && { imageDigest: container.image.digest }),
    isAm: app.traits.isCoordinator && !isWorker(container),
  };
  if (usesAppFolder(launch)) noteFolder(app, node);
  journal.effects.push({ kind: "launch", nodeId: container.node.id, order });
  return true;
}

/** Answers a node that has looked up the tag of a container's image. */
export function pinImage({ ledger, journal }: Context, container: ContainerRecord, found: string): void {
  const { image } = container;
  if (!image) return;
  const app = ledger.appOf(container);
  const digest =
    image.digest ?? app.images.pin(app.launchOf(container)?.image ?? image, app.generationOf(container), found);
  container.image = { ...image, digest };
  app.record.image = container.image;
  journal.containers.add(container);
  journal.effects.push({ kind: "imageDigest", nodeId: container.node.id, containerId: container.id, digest });
}

/** The application's containers on this node share a folder, which stays until the application ends. */
export function noteFolder(app: App, node: Node): void {
  app.folderNodes.add(node.record.id);
  node.appFolders.add(app.record.id);
}

/** Returns whether this is news. */
export function markStarted(
  context: Context,
  container: ContainerRecord,
  { startedAt, filesMs }: ContainerReport,
): boolean {
  if (startedAt === null || container.startedAt !== null) return false;
  const next = containerLifecycle[container.state].started;
  if (next !== "ignore") container.state = next;
  container.startedAt = inClusterTime(startedAt, placedTime(container), context) + (container.skewMs ?? 0);
  container.filesMs = filesMs ?? 0;
  const app = context.ledger.appOf(container);
  app.workerLaunches.delete(container);
  app.images.forgetPull(container);
  app.workerFalseStarts = 0;
  const tookMs = container.startedAt - container.placedAt;
  context.journal.events.push({ kind: "containerStarted", appId: container.appId, containerId: container.id, tookMs });
  context.journal.containers.add(container);
  return true;
}

/** Returns whether this is news. */
export function markChecked(
  { ledger, journal, timers }: Context,
  container: ContainerRecord,
  { check }: ContainerReport,
): boolean {
  if (!check || (check.isReady === (container.readyAt !== undefined) && check.problem === container.checkProblem))
    return false;
  container.checkProblem = check.problem;
  if (!check.isReady && container.readyAt !== undefined) container.wasReadyAt = container.readyAt;
  ledger.amendContainer(container, { readyAt: check.isReady ? (container.readyAt ?? timers.date) : undefined });
  journal.containers.add(container);
  return true;
}

/** Not for a container that was never launched, which has to be ended at once. */
export function stopContainer({ ledger, journal }: Context, container: ContainerRecord, cause: StopCause): void {
  const next = containerLifecycle[container.state].stop;
  // A preempted instance would start again, so any other cause has to take that one's place.
  if (next === "ignore" && container.stopCause !== "preempted") return;
  ledger.amendContainer(container, { stopCause: cause });
  journal.containers.add(container);
  if (next === "ignore") return;
  container.state = next;
  orderStop({ journal }, container);
}

export function orderStop({ journal }: Pick<Context, "journal">, { id, node, stopTimeoutMs }: ContainerRecord): void {
  const timeout = stopTimeoutMs !== undefined && { timeoutMs: stopTimeoutMs };
  journal.effects.push({ kind: "stop", nodeId: node.id, containerId: id, ...timeout });
}

/** An agent that has lost a container's start record stores nothing, and cannot tell whether that matters. */
function withLostOutputs(end: ContainerEnd, keepsOutputs: () => boolean): ContainerEnd {
  const { missingFiles, ...rest } = end;
  if (missingFiles === undefined || end.outputs) return end;
  return keepsOutputs() ? withFailedOutputs(end, missingFiles) : rest;
}

export function endContainer(context: Context, container: ContainerRecord, reported: ContainerEnd): Exit {
  const { ledger, scheduler, journal } = context;
  const app = ledger.appOf(container);
  const end = withLostOutputs(reported, () => app.spec(container.specVersion).launch.outputs !== undefined);
  const { at, cause, outputs: _, meter: __, ...rest } = end;
  const node = ledger.nodeOf(container);
  const stopCause = container.stopCause ?? "killed";
  // A command that finished well just as the stop order arrived keeps its success, and a move does not hide a loss.
  const stands =
    (cause === "exited" && end.code === 0) ||
    (cause === "lost" && stopCause === "replaced") ||
    // It had ended by itself, and was storing its outputs.
    (Boolean(end.outputs?.manifest) && (stopCause === "instanceTimeout" || stopCause === "preempted"));
  const wasStopped = cause === "stopped" || (container.stopCause !== null && !stands);
  const exit: Exit = wasStopped ? { ...rest, cause: stopCause, message: stopMessages[stopCause] } : { ...rest, cause };
  // The disk had space when the container was placed, so its own files may be what filled it.
  if (exit.cause === "nodeFault" && (node.takesWork || node.problem?.startsWith(diskNearlyFull))) {
    container.falseStarts = isWorker(container) ? ++app.workerFalseStarts : (container.falseStarts ?? 0) + 1;
    if (container.falseStarts >= limits.falseStarts) exit.cause = "launchFailed";
  }
  container.state = "ended";
  container.exit = exit;
  const endedAt = inClusterTime(at, startedTime(container) ?? placedTime(container), context);
  container.finishedAt = endedAt + context.timers.skewMs;
  context.usage.containerEnded(container, end, endedAt);
  ledger.removeContainer(container);
  app.workerLaunches.delete(container);
  app.images.forgetPull(container);
  journal.containers.add(container);
  journal.events.push({ kind: "containerEnded", appId: container.appId, containerId: container.id, cause: exit.cause });

  const heldMs = endedAt - placedTime(container);
  for (const usage of exit.cause === "preempted" ? [app.record.usage, app.record.preempted] : [app.record.usage]) {
    usage.milliCpuMs += container.resources.milliCpu * heldMs;
    usage.memoryMiBMs += container.resources.memoryMiB * heldMs;
  }
  if (exit.cause === "preempted") app.record.preempted.containers++;
  if (exit.cause === "preempted" && isWorker(container)) {
    const { containers = 0, resources = noResources() } = app.record.preemptedWorkers ?? {};
    app.record.preemptedWorkers = { containers: containers + 1, resources: sumOf([resources, container.resources]) };
  }
  scheduler.capacityChanged(node);
  scheduler.limitsEased(app.userShare);
  return exit;
}

/** An agent's clock may be off, so its dates are kept within what this server knows to be possible. */
function inClusterTime(date: number, earliest: number, { timers }: Context): number {
  return Math.max(earliest, Math.min(date - timers.skewMs, timers.now));
}

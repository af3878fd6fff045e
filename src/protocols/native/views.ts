import type { z } from "zod";
import { type Endpoints, originOf } from "../../hadoop/files/site-files.ts";
import { hasOwnPage, proxyUrl } from "../../hadoop/yarn/figures.ts";
import { dependenciesOf, isIdle } from "../../model/application.ts";
import type { CacheEntryView } from "../../model/cache.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { noImages } from "../../model/image.ts";
import type { Resources } from "../../model/resources.ts";
import type { AppView, NodeView, QueueView } from "../../model/views.ts";
import type { TokenInfo } from "../../server/services.ts";
import type * as schemas from "./schemas.ts";

export const time = (at: number): string => new Date(at).toISOString();
export const timeOrNull = (at: number | null): string | null => (at === null ? null : time(at));

export function showQuota({ milliCpu, memoryMiB }: Omit<Resources, "counts">): { cpus: number; mem: number } {
  return { cpus: milliCpu / 1000, mem: memoryMiB };
}

function showResources(resources: Resources): z.infer<typeof schemas.resources> {
  const { gpus = 0, ports = 0, ...custom } = resources.counts;
  return { ...showQuota(resources), gpus, ports, custom };
}

export function showLimit(resources: Resources): z.infer<typeof schemas.queue>["max"] {
  const { ports: _, ...limit } = showResources(resources);
  return limit;
}

function ownPageOf(app: AppView, server: Endpoints): string | null {
  if (app.workload.kind === "mesos") return app.finishedAt === null ? app.workload.webUrl : null;
  return hasOwnPage(app) ? proxyUrl(originOf(server, server.proxyPort), app.id) : null;
}

export function showApp(app: AppView, server: Endpoints): z.infer<typeof schemas.app> {
  const { instances, succeeded, failed, containersMade } = app.progress;
  const { rollout } = app;
  return {
    id: app.id,
    name: app.name,
    user: app.user,
    queue: app.queue,
    type: app.workload.kind,
    state: app.state,
    idle: isIdle(app),
    reason: app.outcome?.reason ?? app.waitReason,
    diagnostics: app.diagnostics,
    exitCode: app.outcome?.exitCode ?? null,
    priority: app.priority,
    tags: app.tags,
    resources: showResources(app.resources),
    raisedMem: app.raised ? { from: app.raised.fromMiB, to: app.raised.toMiB } : null,
    instances: {
      total:
        app.am || app.workload.kind === "mesos"
          ? Math.max(instances, app.waitingInstances + app.liveContainers)
          : instances,
      waiting: app.waitingInstances,
      running: app.liveContainers,
      succeeded,
      failed,
    },
    perNode: app.perNode,
    failedInstance: app.failure?.index ?? null,
    ready: app.readyContainers,
    job: app.isOfJob ? app.name : null,
    version: app.specVersion,
    rollout: rollout
      ? { ...rollout, startedAt: time(rollout.startedAt), finishedAt: timeOrNull(rollout.finishedAt) }
      : null,
    reused: app.progress.reused ?? 0,
    containers: containersMade,
    image: app.image ?? null,
    hasOutputs: app.hasOutputs ?? false,
    missingFiles: app.missingFiles ?? null,
    after: dependenciesOf(app),
    pulls: app.pulls,
    usage: { cpuSeconds: Math.round(app.usage.milliCpuMs / 1000) / 1000, memSeconds: app.usage.memoryMiBMs / 1000 },
    submittedAt: time(app.submittedAt),
    startedAt: timeOrNull(app.startedAt),
    finishedAt: timeOrNull(app.finishedAt),
    deadline: timeOrNull(app.deadline),
    url: ownPageOf(app, server),
    revision: app.revision,
  };
}

function healthOf(container: ContainerRecord): z.infer<typeof schemas.container>["health"] {
  const { exit, retiring, stopCause, readyAt, wasReadyAt, checkProblem } = container;
  if (exit) return exit.cause === "unhealthy" ? "unhealthy" : null;
  if (retiring || stopCause) return "leaving";
  if (readyAt === undefined && wasReadyAt !== undefined) return checkProblem === undefined ? "leaving" : "unhealthy";
  if (readyAt === undefined) return "starting";
  return checkProblem === undefined ? "ready" : "unhealthy";
}

export function showContainer(container: ContainerRecord, isOfService: boolean): z.infer<typeof schemas.container> {
  const { id, number, index, attempt, node, rack, ports, gpus, state, exit, task } = container;
  return {
    id,
    number,
    index,
    attempt,
    task: task ? { id: task.id, name: task.name } : null,
    image: container.image ?? null,
    node: node.name,
    host: node.host,
    rack,
    resources: showResources(container.resources),
    ports,
    gpus,
    state,
    version: container.specVersion,
    health: isOfService || container.isChecked ? healthOf(container) : null,
    healthProblem: container.checkProblem ?? null,
    placedAt: time(container.placedAt),
    startedAt: timeOrNull(container.startedAt),
    filesSeconds: container.filesMs === null ? null : container.filesMs / 1000,
    finishedAt: timeOrNull(container.finishedAt),
    exit: exit && {
      cause: exit.cause,
      code: exit.code,
      message: exit.message,
      peakMem: exit.peakMemoryMiB,
      missingOutput: exit.missingOutput ?? null,
      missingFiles: exit.missingFiles ?? null,
    },
  };
}

export function showNode(node: NodeView): z.infer<typeof schemas.node> {
  return {
    name: node.name,
    id: node.id,
    host: node.host,
    state: node.state,
    mode: node.mode,
    lossPaused: node.isLossPaused,
    problem: node.health?.problem ?? null,
    takenPorts: node.takenPorts,
    shuffleApps: node.shuffleApps,
    rack: node.rack,
    attributes: node.attributes,
    capacity: showResources(node.capacity),
    used: showResources(node.used),
    free: showResources(node.free),
    containers: node.containers,
    isolation: node.isolation,
    separation: node.separation ?? "none",
    images: node.images ?? noImages("its agent is of an earlier release"),
    version: node.version,
    lastHeardAt: time(node.lastHeardAt),
    lastHeardIsExact: node.isLastHeardExact,
  };
}

export function showQueuesBelow(parent: QueueView): z.infer<typeof schemas.queue>[] {
  return parent.children.flatMap((queue) => {
    const { path, weight, preempt, submit, admins, maxPerUser, maxRunningApps, maxRunningAppsPerUser } = queue.settings;
    const shown = {
      name: path,
      leaf: queue.children.length === 0,
      weight,
      preempt,
      submit,
      admins,
      guaranteed: showLimit(queue.guaranteed),
      max: showLimit(queue.max),
      used: showResources(queue.used),
      wanted: showResources(queue.wanted),
      share: queue.share,
      runningApps: queue.runningApps,
      waitingApps: queue.waitingApps - queue.idleApps,
      limitsReached: queue.limitsReached,
      maxPerUser: Object.keys(maxPerUser).length > 0 ? showLimit(queue.maxPerUser) : null,
      maxRunningApps,
      maxRunningAppsPerUser,
      maxPriority: queue.maxPriority,
      maxTimeoutSeconds: queue.maxTimeoutMs === null ? null : queue.maxTimeoutMs / 1000,
      users: queue.users
        .toSorted((a, b) => (a.user < b.user ? -1 : 1))
        .map(({ user, used, wanted, recentShare, runningApps, waitingApps, idleApps }) => ({
          user,
          used: showResources(used),
          wanted: showResources(wanted),
          recentShare,
          runningApps,
          waitingApps: waitingApps - idleApps,
        })),
    };
    return [shown, ...showQueuesBelow(queue)];
  });
}

export function showCacheEntry(entry: CacheEntryView): z.infer<typeof schemas.cacheEntry> {
  const { key, path, size, createdAt, lastUsedAt } = entry;
  const references = entry.references.map(({ appId, user }) => ({ app: appId, user }));
  return {
    key,
    path,
    size,
    public: entry.public,
    createdAt: time(createdAt),
    lastUsedAt: time(lastUsedAt),
    references,
  };
}

export function showToken({ id, user, role, createdAt, expiresAt }: TokenInfo): z.infer<typeof schemas.token> {
  return { id, user, role, createdAt: time(createdAt), expiresAt: expiresAt === undefined ? null : time(expiresAt) };
}

import type { Fleet, Pod, PodPool } from "../../model/pods.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import { seniority } from "../scheduling/pending/order.ts";
import type { Scheduler } from "../scheduling/scheduler.ts";
import { Forecast } from "./forecast.ts";
import { hasWork, stalledAfterMs } from "./supply.ts";

/** However short `nodeTimeout` is, an agent has this long to start and join. */
const shortestJoinMs = 30_000;
/** Kubernetes goes on trying by itself, but never on another machine. A large image takes many minutes. */
const longestStartMs = 30 * 60_000;
/**
 * A pod's usual grace period. On a machine that is gone a pod stays Terminating, and must not block its replacement.
 */
const longestExitMs = 60_000;

/** What is to be done now. Pods and their nodes go by one name. */
export interface Resizing {
  /** By pool. */
  create: Map<string, number>;
  drain: string[];
  /** Nothing is on these that could be lost. */
  remove: string[];
  /** Those of `remove` that are given up because their agent has not joined in time. */
  overdue: string[];
  /** Waiting work counts on these, so their `neededAt` is now. */
  needed: string[];
}

interface Member {
  pod: Pod;
  node: Node | undefined;
}

/**
 * Decides how the pools should change, and changes nothing. Work that a paused pass has not reached may well fit on the
 * pods that there are, so with `pausedPass` the pools grow only for blocked demands, and give up no idle pod.
 */
export function resizePools(
  ledger: Ledger,
  fleet: Fleet,
  now: number,
  pausedPass?: Pick<Scheduler, "isBlocked">,
): Resizing {
  const forecast = new Forecast(ledger, fleet, now);
  const waiting = [...ledger.apps.values()].flatMap((app) => app.demands.filter((each) => each.startableInstances > 0));
  for (const demand of waiting.sort(seniority)) if (!pausedPass || pausedPass.isBlocked(demand)) forecast.book(demand);

  const needed = new Set(forecast.supplies.flatMap(({ used }) => [...used].flatMap(({ pod }) => pod?.name ?? [])));
  const result: Resizing = { create: new Map(), drain: [], remove: [], overdue: [], needed: [...needed] };
  const serving: Member[] = [];
  for (const pod of fleet.pods) {
    const node = forecast.nodeNamed.get(pod.name);
    if (!node && isOverdue(pod, ledger, now)) result.overdue.push(pod.name);
    else if (node?.record.lost || (node && isEmptied(node))) result.remove.push(pod.name);
    // A frozen node is the operator's, to look at for as long as that takes.
    else if (!node || node.inService) serving.push({ pod, node });
  }
  result.remove.push(...result.overdue);
  const exiting = [...fleet.leaving.values()].filter(({ deletedAt = now }) => now - deletedAt < longestExitMs);
  const retire = ({ pod, node }: Member): number => (node ? result.drain : result.remove).push(pod.name);

  for (const { pool, pods, additions } of forecast.supplies) {
    const members = serving.filter(({ pod }) => pod.pool === pool.name);
    const leaving = pausedPass ? [] : surplus(ledger, pool, members, needed, now);
    for (const member of leaving) retire(member);
    const free = pool.max - pods.length - exiting.filter((pod) => pod.pool === pool.name).length;
    const count = Math.min(free, Math.max(additions, pool.min - members.length + leaving.length));
    if (count > 0) result.create.set(pool.name, count);
  }
  const configured = new Set(ledger.settings.pools.map(({ name }) => name));
  for (const member of serving) if (!configured.has(member.pod.pool)) retire(member);
  return result;
}

function isOverdue({ placedAt, startedAt }: Pod, { settings }: Ledger, now: number): boolean {
  if (startedAt !== undefined) return now - startedAt >= Math.max(settings.nodeTimeoutMs, shortestJoinMs);
  return placedAt !== undefined && now - placedAt >= longestStartMs;
}

/** Only a connected agent can have said that it has no logs left to ship. */
function isEmptied(node: Node): boolean {
  return node.state === "drained" && node.strays.size + node.unshipped.size + node.appFolders.size === 0;
}

function surplus(ledger: Ledger, pool: PodPool, members: Member[], needed: Set<string>, now: number): Member[] {
  const rated = members.map((member) => {
    const { pod, node } = member;
    const isIdle = !needed.has(pod.name) && !(node && (!node.connected || hasWork(ledger, node)));
    const idleMs = isIdle ? now - Math.max(pod.neededAt, node?.lastEndAt ?? 0) : -1;
    // An unhealthy pod takes no work, and would fill its place in the pool for ever.
    const isUnfit = Boolean(node?.health?.problem) && idleMs >= Math.max(pool.idleTimeoutMs, stalledAfterMs);
    const isUseless = isUnfit || (isIdle && pod.revision !== pool.revision);
    return { member, idleMs, isUseless, load: node?.containers.size ?? -1 };
  });
  // Those that can best be spared go first.
  rated.sort((a, b) => Number(b.isUseless) - Number(a.isUseless) || a.load - b.load || b.idleMs - a.idleMs);
  const leaving: Member[] = [];
  for (const { member, idleMs, isUseless } of rated) {
    const count = members.length - leaving.length;
    if (isUseless || count > pool.max || (count > pool.min && idleMs >= pool.idleTimeoutMs)) leaving.push(member);
  }
  return leaving;
}

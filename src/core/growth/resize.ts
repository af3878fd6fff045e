import { compareRanks } from "../collections/first-fit-tree.ts";
import type { Fleet, Pod, PodPool } from "../model/pods.ts";
import type { Ledger } from "../scheduling/ledger.ts";
import type { Node } from "../scheduling/node.ts";
import { Forecast } from "./forecast.ts";
import { hasWork } from "./supply.ts";

/** What is to be done now. Pods and their nodes go by one name. */
export interface Resizing {
  /** By pool. */
  create: Map<string, number>;
  drain: string[];
  /** Nothing is on these that could be lost. */
  remove: string[];
  /** Waiting work counts on these, so their `neededAt` is now. */
  needed: string[];
}

interface Member {
  pod: Pod;
  node: Node | undefined;
}

/** Decides how the pools should change, and changes nothing. The scheduler must have placed all that it can. */
export function resizePools(ledger: Ledger, fleet: Fleet, now: number): Resizing {
  const forecast = new Forecast(ledger, fleet, now);
  const waiting = [...ledger.apps.values()].flatMap((app) => app.demands.filter((each) => each.waitingInstances > 0));
  for (const demand of waiting.sort(compareRanks)) forecast.book(demand);

  const needed = new Set(forecast.supplies.flatMap(({ used }) => [...used].flatMap(({ pod }) => pod?.name ?? [])));
  const result: Resizing = { create: new Map(), drain: [], remove: [], needed: [...needed] };
  const serving: Member[] = [];
  for (const pod of fleet.pods) {
    const node = forecast.nodeNamed.get(pod.name);
    if (node?.record.lost || (node && isEmptied(node))) result.remove.push(pod.name);
    // A frozen node is the operator's, to look at for as long as that takes.
    else if (!node || node.inService) serving.push({ pod, node });
  }
  const retire = ({ pod, node }: Member): number => (node ? result.drain : result.remove).push(pod.name);

  for (const { pool, pods, additions } of forecast.supplies) {
    const members = serving.filter(({ pod }) => pod.pool === pool.name);
    const leaving = surplus(ledger, pool, members, needed, now);
    for (const member of leaving) retire(member);
    const count = Math.min(pool.max - pods.length, Math.max(additions, pool.min - members.length + leaving.length));
    if (count > 0) result.create.set(pool.name, count);
  }
  const configured = new Set(ledger.settings.pools.map(({ name }) => name));
  for (const member of serving) if (!configured.has(member.pod.pool)) retire(member);
  return result;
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
    return { member, idleMs, isOutdated: isIdle && pod.revision !== pool.revision, load: node?.containers.size ?? -1 };
  });
  // Those that can best be spared go first.
  rated.sort((a, b) => Number(b.isOutdated) - Number(a.isOutdated) || a.load - b.load || b.idleMs - a.idleMs);
  const leaving: Member[] = [];
  for (const { member, idleMs, isOutdated } of rated) {
    const count = members.length - leaving.length;
    if (isOutdated || count > pool.max || (count > pool.min && idleMs >= pool.idleTimeoutMs)) leaving.push(member);
  }
  return leaving;
}

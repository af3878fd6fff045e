import { dominantShare, type Resources } from "../../../model/resources.ts";
import type { Demand } from "../demand.ts";
import { type Kind, plainWork, type Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { compareRanks, type Rank } from "./rank.ts";

/** Whose work goes first: between the users of a queue, and between queues. */

/** For demands of any users, where their shares play no part. A priority that orders only a user's own work is left out. */
export function seniority(a: Demand, b: Demand): number {
  const shared = ({ queue, priority }: Demand): number => (queue.sharesPriority ? priority : 0);
  return shared(b) - shared(a) || a.serial - b.serial || compareRanks(a, b);
}

export const outranks = (a: Demand, b: Demand): boolean =>
  a.priorityScope === b.priorityScope && a.priority > b.priority;

/**
 * A user who has held the whole queue for weeks gets a third as much as one who has held nothing. It multiplies present
 * use and is not added to it, so that nobody is shut out for having used a cluster that would have stood idle.
 */
const weightOfRecentUse = 2;

/** A user's place among those of one leaf queue. The lower of each figure but the priority comes first. */
export interface UserRank {
  priority: number;
  load: number;
  recent: number;
  serial: number;
}

const loadOf = (share: UserShare, total: Resources): number =>
  dominantShare(share.used, total) * (1 + weightOfRecentUse * share.recentUse);

/** `first` is the user's work that would go next. */
export function userRankOf(share: UserShare, first: Rank, total: Resources): UserRank {
  const priority = share.queue.sharesPriority ? first.priority : 0;
  // Small integers are kept in the rank itself, and fractions beside it, which costs a search of many users a tenth more.
  const load = Math.round(Math.min(loadOf(share, total), 3.9) * 2 ** 28) | 0;
  const recent = Math.round(Math.log2(share.recentUse + 2 ** -60) * 2 ** 23) | 0;
  return { priority, load, recent, serial: first.serial };
}

export function compareUserRanks(a: UserRank, b: UserRank): number {
  return b.priority - a.priority || a.load - b.load || a.recent - b.recent || a.serial - b.serial;
}

export function fairOrder(a: Demand, b: Demand, total: Resources): number {
  if (a.queue !== b.queue)
    return queueOrder(a.queue, b.queue, total, a.resources, b.resources) || (a.queue.path < b.queue.path ? -1 : 1);
  if (a.userShare === b.userShare) return compareRanks(a, b);
  return compareUserRanks(userRankOf(a.userShare, a, total), userRankOf(b.userShare, b, total));
}

/** Negative when `a` is further from its due: by guarantee and weighted share between queues, and by use within one. */
export function shareOrder(a: UserShare, b: UserShare, total: Resources): number {
  if (a.queue !== b.queue) return queueOrder(a.queue, b.queue, total, plainWork, plainWork);
  return loadOf(a, total) - loadOf(b, total);
}

function queueOrder(a: Queue, b: Queue, total: Resources, workOfA: Kind, workOfB: Kind): number {
  const [mine, theirs] = rivalQueues(a, b);
  const need = (queue: Queue, work: Kind): number => Math.min(1, queue.guaranteeRatio(work));
  const share = (queue: Queue): number => dominantShare(queue.used, total) / queue.settings.weight;
  return need(mine, workOfA) - need(theirs, workOfB) || share(mine) - share(theirs);
}

/** The two siblings under which two different leaves lie. */
export function rivalQueues(a: Queue, b: Queue): [Queue, Queue] {
  const depth = a.lineage.findIndex((queue, level) => queue !== b.lineage[level]);
  return [a.lineage[depth] as Queue, b.lineage[depth] as Queue];
}

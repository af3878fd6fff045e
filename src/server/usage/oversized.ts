import { setImmediate as nextTurn } from "node:timers/promises";
import { addSizing, savedCost, sizingKey } from "../../model/sizing.ts";
import type { Period, Sizing, SizingEntry } from "../../model/usage.ts";
import type { Database } from "../../storage/state/tables.ts";
import { dayMs, floorTo } from "../../storage/usage/buckets.ts";
import { addStoredSizing, mostWastefulOn } from "../../storage/usage/reads.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

const mostListed = 20;
/** A job that looks wasteful on one day may have needed its size on another, so more are examined than listed. */
const mostExamined = 200;
const worstOfDay = 100;
/** Below this there is no telling what a job needs. */
const leastRanMs = 2000;

/**
 * Looks at the days of UTC that the period touches, and at only the worst of each, so that the cost does not grow with the
 * number of jobs. The peaks of those that it lists are from all of their containers on those days.
 */
export async function findOversized(
  db: Database,
  unrecorded: readonly SizingEntry[],
  period: Period,
  user: string | undefined,
): Promise<Sizing[]> {
  const days = { from: floorTo(period.from, dayMs), to: period.to };
  const live = new Map<string, Sizing>();
  for (const entry of unrecorded)
    if ((user ?? entry.user) === entry.user && entry.date >= period.from && entry.date < period.to)
      addSizing(live, sizingKey(entry), entry);

  const suspects = new Map<string, { sizing: Sizing; waste: number }>();
  const suspect = (sizing: Sizing, waste: number): void => {
    if (waste > 0) getOrAdd(suspects, sizingKey(sizing), () => ({ sizing, waste: 0 })).waste += waste;
  };
  for (const sizing of live.values()) suspect(sizing, savedCost(sizing));
  for (let day = days.from; day < days.to; day += dayMs) {
    for (const { sizing, waste } of await mostWastefulOn(db, day, user, worstOfDay)) suspect(sizing, waste);
    await nextTurn();
  }

  const examined = new Map<string, Sizing>();
  for (const [key, { sizing }] of [...suspects].sort(([, a], [, b]) => b.waste - a.waste).slice(0, mostExamined)) {
    await addStoredSizing(db, examined, key, sizing, days);
    const running = live.get(key);
    if (running) addSizing(examined, key, running);
    await nextTurn();
  }
  return [...examined.values()]
    .filter((sizing) => sizing.ranMs >= leastRanMs && savedCost(sizing) > 0)
    .sort((a, b) => savedCost(b) - savedCost(a))
    .slice(0, mostListed);
}

import { setImmediate as nextTurn } from "node:timers/promises";
import { addSizing, savedCost, sizingKey } from "../../model/sizing.ts";
import type { Period, Sizing, SizingEntry } from "../../model/usage.ts";
import type { Database } from "../../storage/state/tables.ts";
import { dayMs, floorTo } from "../../storage/usage/buckets.ts";
import { mostWastefulOn, storedSizing } from "../../storage/usage/reads.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

const mostListed = 20;
/** A job that looks wasteful on one day may have needed its size on another, so more are examined than listed. */
const mostExamined = 200;
const worstOfDay = 100;
/** Below this there is no telling what a job needs. */
const leastRanMs = 2000;
/** A job's heaviest run may come once a month, or once a year. */
const peaksSinceMs = 366 * dayMs;

/**
 * Looks at the days of UTC that the period touches, and at only the worst of each, so that the cost does not grow with the
 * number of jobs. The peaks of those that it lists are from all of their containers since a year before the period, later ones
 * included, because the size that it names must hold for the next run.
 */
export async function findOversized(
  db: Database,
  unrecorded: readonly SizingEntry[],
  period: Period,
  user: string | undefined,
): Promise<Sizing[]> {
  const days = { from: floorTo(period.from, dayMs), to: period.to };
  const live = new Map<string, Sizing>();
  for (const entry of unrecorded) {
    const isInPeriod = entry.date >= period.from && entry.date < period.to;
    if ((user ?? entry.user) === entry.user)
      addSizing(live, sizingKey(entry), isInPeriod ? entry : { ...entry, ranMs: 0 });
  }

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
    const stored = await storedSizing(db, sizing, days, days.from - peaksSinceMs);
    if (stored) examined.set(key, stored);
    const running = live.get(key);
    if (running) addSizing(examined, key, running);
    await nextTurn();
  }
  return [...examined.values()]
    .filter((sizing) => sizing.ranMs >= leastRanMs && savedCost(sizing) > 0)
    .sort((a, b) => savedCost(b) - savedCost(a))
    .slice(0, mostListed);
}

import { setImmediate as nextTurn } from "node:timers/promises";
import { type Period, type UsageEntries, type UsageEntry, usageWithin } from "../../model/usage.ts";
import type { Database } from "../../storage/state/tables.ts";
import { bucketMs, bucketsOf, floorTo, quarterMs } from "../../storage/usage/buckets.ts";
import { addStoredSums, addToSums, largestTagsIn, type Selection, type Sums } from "../../storage/usage/reads.ts";
import { bump } from "../../util/collections/maps.ts";

/** A bucket with more tags than this makes a report by tag list only the largest. */
const mostTagsInBucket = 500;
export const largestTags = 200;

export const overlap = (a: Period, b: Period): Period => ({ from: Math.max(a.from, b.from), to: Math.min(a.to, b.to) });

/** No later commit adds to a date before this one, so what is stored up to there can be read at leisure. */
export function settledUntil({ usage }: UsageEntries, now: number): number {
  return floorTo(
    usage.reduce((earliest, { from }) => Math.min(earliest, from), now),
    quarterMs,
  );
}

/** For a period that is not settled: the stored usage and the unrecorded together. */
export async function recentSums(db: Database, { usage }: UsageEntries, selection: Selection, period: Period) {
  const sums: Sums = new Map();
  if (period.from >= period.to) return sums;
  for (const buckets of bucketsOf(period)) await addStoredSums(db, sums, selection, buckets);
  for (const entry of usage) {
    if (entry.to <= period.from || entry.from >= period.to) continue;
    for (const key of keysOf(entry, selection)) addToSums(sums, key, usageWithin(entry.usage, entry, period));
  }
  return sums;
}

/** Under which of the selection's keys the entry would be stored. */
function keysOf(entry: UsageEntry, { kind, by, name, queue }: Selection): readonly string[] {
  if (queue && !`${entry.queue}.`.startsWith(`${queue}.`)) return [];
  const all = kind === "tag" ? (entry.tags.length > 0 ? entry.tags : [""]) : [entry[kind]];
  const names = name === undefined ? all : all.filter((each) => each === name);
  return by === "name" ? names : names.map(() => entry.queue);
}

export async function settledSums(db: Database, selection: Selection, period: Period): Promise<Sums> {
  const sums: Sums = new Map();
  if (period.from >= period.to) return sums;
  for (const buckets of bucketsOf(period)) {
    await addStoredSums(db, sums, selection, buckets);
    await nextTurn();
  }
  return sums;
}

/**
 * Livy, Oozie and Airflow give each job a tag of its own, and to sum them all would cost as much as there are jobs. So this
 * looks only at the largest of each bucket. It returns their costs, or nothing if no bucket has too many to sum.
 */
export async function costsOfManyTags(db: Database, period: Period): Promise<Map<string, number> | undefined> {
  const costs = new Map<string, number>();
  let areTooMany = false;
  for (const { span, from, to, part } of period.from < period.to ? bucketsOf(period) : []) {
    const share = part ? (part.to - part.from) / (to - from) : 1;
    for (let at = from; at < to; at += bucketMs[span]) {
      const tags = await largestTagsIn(db, span, at, areTooMany ? largestTags : mostTagsInBucket + 1);
      areTooMany ||= tags.length > mostTagsInBucket;
      for (const { name, cost } of tags) bump(costs, name, cost * share);
    }
    await nextTurn();
  }
  return areTooMany ? costs : undefined;
}

import { sql } from "kysely";
import { addSizing, leastSaving, margin, savedCost, sizingKey } from "../../model/sizing.ts";
import {
  addUsage,
  allocatedCost,
  noUsage,
  type SizingEntry,
  type Usage,
  type UsageEntries,
  type UsageEntry,
  type UsageLabels,
  unitCost,
  usageResources,
  usageWithin,
} from "../../model/usage.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Write } from "../state/batches.ts";
import { forRows } from "../state/prepared.ts";
import { bucketMs, dayMs, floorTo, quarterMs } from "./buckets.ts";
import { figureColumns, type SizingRow, type UsageRow } from "./rows.ts";

/** A commit writes a row for each bucket and name that it adds to, however many containers have ended in it. */
export function usageWrites({ usage, sizings }: UsageEntries): Write[] {
  return [...addUsageRows(usageRows(usage)), ...addSizingRows(sizingRows(sizings))];
}

interface Sum {
  labels: UsageLabels;
  at: number;
  isWholeDay: boolean;
  usage: Usage;
}

/** By labels and by quarter of an hour, or by day where an entry covers all of one. */
function sumsOf(entries: readonly UsageEntry[]): Iterable<Sum> {
  const sums = new Map<string, Sum>();
  for (const entry of entries) {
    const labelKey = JSON.stringify([entry.user, entry.queue, entry.tags]);
    for (let at = floorTo(entry.from, quarterMs); at < entry.to; ) {
      const isWholeDay = at % dayMs === 0 && at >= entry.from && at + dayMs <= entry.to;
      const to = at + (isWholeDay ? dayMs : quarterMs);
      const sum = getOrAdd(sums, `${at} ${to} ${labelKey}`, () => ({
        labels: entry,
        at,
        isWholeDay,
        usage: noUsage(),
      }));
      addUsage(sum.usage, usageWithin(entry.usage, entry, { from: at, to }));
      at = to;
    }
  }
  return sums.values();
}

type RowKey = Pick<UsageRow, "kind" | "name" | "span" | "at" | "queue">;

function usageRows(entries: readonly UsageEntry[]): UsageRow[] {
  const rows = new Map<string, { key: RowKey; usage: Usage }>();
  for (const { labels, isWholeDay, usage, ...sum } of sumsOf(entries)) {
    for (const span of isWholeDay ? (["day", "even"] as const) : (["day", "hour", "quarter"] as const)) {
      const at = floorTo(sum.at, bucketMs[span]);
      const add = (kind: RowKey["kind"], name: string, queue: string): void => {
        const make = () => ({ key: { kind, name, span, at, queue }, usage: noUsage() });
        addUsage(getOrAdd(rows, `${kind} ${span} ${at} ${queue}\n${name}`, make).usage, usage);
      };
      add("user", labels.user, labels.queue);
      add("queue", labels.queue, labels.queue);
      for (const tag of labels.tags.length > 0 ? labels.tags : [""]) add("tag", tag, "");
    }
  }
  return [...rows.values()].map(({ key: { kind, name, span, at, queue }, usage }) => ({
    kind,
    name,
    span,
    at,
    queue,
    cost: allocatedCost(usage),
    cpus_allocated: usage.cpus.allocated,
    cpus_measured: usage.cpus.measured,
    cpus_used: usage.cpus.used,
    mem_allocated: usage.mem.allocated,
    mem_measured: usage.mem.measured,
    mem_used: usage.mem.used,
    gpus_allocated: usage.gpus.allocated,
    gpus_measured: usage.gpus.measured,
    gpus_used: usage.gpus.used,
  }));
}

function sizingRows(entries: readonly SizingEntry[]): SizingRow[] {
  const sums = new Map<string, SizingEntry>();
  for (const entry of entries) addSizing(sums, `${floorTo(entry.date, dayMs)} ${sizingKey(entry)}`, entry);
  return [...sums.values()].map((sum) => ({
    owner: sum.user,
    name: sum.name,
    ...sum.asked,
    day: floorTo(sum.date, dayMs),
    peak_cpus: sum.peaks.cpus ?? -1,
    peak_mem: sum.peaks.mem ?? -1,
    peak_gpus: sum.peaks.gpus ?? -1,
    ran_ms: sum.ranMs,
    waste: savedCost(sum),
    app_id: sum.appId,
  }));
}

type Merge = (stored: string, added: string) => string;
const sum: Merge = (stored, added) => `${stored} + ${added}`;
const greater: Merge = (stored, added) => `case when ${stored} > ${added} then ${stored} else ${added} end`;

const merging = (table: string, columns: readonly string[], merge: Merge) =>
  Object.fromEntries(columns.map((column) => [column, sql.raw(merge(`${table}.${column}`, `excluded.${column}`))]));

const addUsageRows = forRows<UsageRow>((db, rows) =>
  db
    .insertInto("usage_sums")
    .values(rows)
    .onConflict((conflict) =>
      conflict
        .columns(["kind", "name", "span", "at", "queue"])
        .doUpdateSet(merging("usage_sums", ["cost", ...figureColumns], sum)),
    ),
);

const peakColumns = usageResources.map((name) => `peak_${name}`);

/** `savedCost` for the merged row, without its rounding: one run that needed its size clears the whole day. */
const mergedWaste = `cast((${usageResources
  .map((name) => {
    const peak = greater(`usage_sizings.peak_${name}`, `excluded.peak_${name}`);
    const [asked, enough] = [`excluded.${name}`, `${peak} * ${name === "gpus" ? 1 : margin}`];
    const isOversized = `${peak} >= 0 and ${enough} * 2 <= ${asked} and ${asked} - ${enough} >= ${leastSaving[name]}`;
    return `case when ${isOversized} then (${asked} - ${enough}) * ${unitCost[name]} else 0 end`;
  })
  .join(" + ")}) * (usage_sizings.ran_ms + excluded.ran_ms) as bigint)`;

const addSizingRows = forRows<SizingRow>((db, rows) =>
  db
    .insertInto("usage_sizings")
    .values(rows)
    .onConflict((conflict) =>
      conflict.columns(["owner", "name", "cpus", "mem", "gpus", "day"]).doUpdateSet({
        ...merging("usage_sizings", peakColumns, greater),
        ...merging("usage_sizings", ["ran_ms"], sum),
        waste: sql.raw(mergedWaste),
        ...merging("usage_sizings", ["app_id"], (_, added) => added),
      }),
    ),
);

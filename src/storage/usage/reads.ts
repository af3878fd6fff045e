import { sql } from "kysely";
import {
  addUsage,
  noUsage,
  type Period,
  type Sizing,
  type Usage,
  usageResources,
  usageWithin,
} from "../../model/usage.ts";
import type { Grouping } from "../../model/usage-report.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Database } from "../state/tables.ts";
import type { Buckets, Span } from "./buckets.ts";
import { type Figures, figureColumns, sizingIn, usageIn } from "./rows.ts";

/** Which rows to sum, and by which column. */
export interface Selection {
  kind: Grouping;
  by: "name" | "queue";
  /** Only the rows of this user or tag. */
  name?: string;
  /** Only those of this queue and the ones below it. */
  queue?: string;
  /** Only those with one of these in the column `by`. */
  only?: readonly string[];
}

export type Sums = Map<string, Usage>;

export function addToSums(sums: Sums, name: string, usage: Usage): void {
  addUsage(getOrAdd(sums, name, noUsage), usage);
}

/** As floats, because a large cluster's year in MiB-milliseconds does not fit in 64 bits. */
const summed = figureColumns.map((column) => sql.raw<number>(`sum(cast(${column} as double precision))`).as(column));

/** "/" follows ".". */
function isAtOrBelow(column: "queue" | "name", path: string) {
  const own = sql.ref(column);
  return sql<boolean>`(${own} = ${path} or ${own} > ${`${path}.`} and ${own} < ${`${path}/`})`;
}

export async function hasRecordOfQueue(db: Database, path: string): Promise<boolean> {
  const rows = db.selectFrom("usage_sums").select("at").where("kind", "=", "queue").where(isAtOrBelow("name", path));
  return (await rows.limit(1).executeTakeFirst()) !== undefined;
}

export async function addStoredSums(db: Database, sums: Sums, selection: Selection, buckets: Buckets): Promise<void> {
  const { kind, by, name, queue, only } = selection;
  if (only?.length === 0) return;
  let query = db
    .selectFrom("usage_sums")
    .select([`${by} as key`, ...summed])
    .where("kind", "=", kind)
    .where("span", "=", buckets.span)
    .where("at", ">=", buckets.from)
    .where("at", "<", buckets.to)
    // An expression, or the planner might spare itself a sort by reading every date in the order of the names.
    .groupBy([sql`${sql.ref(by)} || ''`, by]);
  if (name !== undefined) query = query.where("name", "=", name);
  if (only) query = query.where(by, "in", only);
  if (queue) query = query.where(isAtOrBelow("queue", queue));
  for (const row of await query.execute())
    addToSums(sums, row.key, usageWithin(usageIn(row as Figures), buckets, buckets.part ?? buckets));
}

export function largestTagsIn(db: Database, span: Span, at: number, limit: number) {
  const bucket = db.selectFrom("usage_sums").where("kind", "=", "tag").where("span", "=", span).where("at", "=", at);
  return bucket.select(["name", "cost"]).orderBy("cost", "desc").limit(limit).execute();
}

/** The date of the earliest usage. */
export async function firstRecorded(db: Database): Promise<number | undefined> {
  const dates: number[] = [];
  for (const span of ["quarter", "even"] as const) {
    const rows = db.selectFrom("usage_sums").select("at").where("kind", "=", "queue").where("span", "=", span);
    for (const { at } of await rows.orderBy("at").limit(1).execute()) dates.push(at);
  }
  return dates.length > 0 ? Math.min(...dates) : undefined;
}

export async function mostWastefulOn(db: Database, day: number, user: string | undefined, limit: number) {
  // With a literal, as in the partial indexes.
  let query = db.selectFrom("usage_sizings").selectAll().where("day", "=", day).where("waste", ">", sql.lit(0));
  if (user !== undefined) query = query.where("owner", "=", user);
  const rows = await query.orderBy("waste", "desc").limit(limit).execute();
  return rows.map((row) => ({ sizing: sizingIn(row), waste: row.waste }));
}

/** One job and size: its time on the days that begin in the period, and its peaks on all days from `peaksFrom`. */
export async function storedSizing(
  db: Database,
  { user, name, asked }: Sizing,
  { from, to }: Period,
  peaksFrom: number,
): Promise<Sizing | undefined> {
  const rows = db.selectFrom("usage_sizings").where((row) => row.and({ owner: user, name, ...asked }));
  const inPeriod = await rows.selectAll().where("day", ">=", from).where("day", "<", to).orderBy("day").execute();
  const peaks = await rows
    .select(({ fn }) => usageResources.map((resource) => fn.max(`peak_${resource}`).as(`peak_${resource}`)))
    .where("day", ">=", peaksFrom)
    .groupBy("owner")
    .executeTakeFirst();
  const [latest, ranMs] = [inPeriod.at(-1), inPeriod.reduce((sum, row) => sum + row.ran_ms, 0)];
  if (!peaks) return undefined;
  const none = { owner: user, name, ...asked, app_id: "" };
  return sizingIn({ ...(latest ?? none), ...peaks, ran_ms: ranMs });
}

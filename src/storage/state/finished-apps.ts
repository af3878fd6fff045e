import { type ExpressionBuilder, type RawBuilder, sql } from "kysely";
import { endings, finalStateOf } from "../../model/application.ts";
import { asTag, wordsOfSearch } from "../../model/search.ts";
import type { AppFilter } from "../../model/views.ts";
import { indexKey } from "./index-keys.ts";
import type { Database, Tables } from "./tables.ts";

// A list must cost what it holds, not what the history does. So each walks one index from its newest entry and stops at
// its limit. Left to itself, a planner would often gather all that one condition matches, and sort that.

type Column = "name" | "owner" | "queue" | "type" | "state" | "submitted_at" | "finished_at";
/** The column whose index is walked. `serial` leaves the choice to the planner, among the indexes that end in it. */
type Walk = Column | "tag" | "serial";
type Conditions = Map<Column | "tag", (value: RawBuilder<unknown>) => RawBuilder<boolean>>;

/** A condition that no more than this many meet is quick to walk to its end. */
const few = 1000;
const recordsPerRead = 200;

/** The newest first. */
export async function findFinishedSerials(db: Database, filter: AppFilter): Promise<number[]> {
  const { users, queues, applicationTypes, tags, limit } = filter;
  const wanted = endingsOf(filter);
  if (filter.idle || [wanted, users, queues, applicationTypes, tags].some((list) => list?.length === 0)) return [];
  const walk = await chooseWalk(db, conditionsOf(filter), limit);
  // An index has the entries of each tag or ending in order, but not those of several together.
  let parts = [filter];
  if (walk === "tag" && tags) parts = [...new Set(tags)].map((tag) => ({ ...filter, tags: [tag] }));
  if (walk === "serial" && wanted.length < endings.length) parts = wanted.map((one) => ({ ...filter, endings: [one] }));
  const serials = new Set<number>();
  for (const part of parts) for (const { serial } of await rowsAlong(db, part, walk)) serials.add(serial);
  return [...serials].sort((a, b) => b - a).slice(0, limit);
}

export async function readRecords(db: Database, serials: number[]): Promise<{ serial: number; record: string }[]> {
  const rows = [];
  for (let from = 0; from < serials.length; from += recordsPerRead) {
    const some = serials.slice(from, from + recordsPerRead);
    rows.push(...(await db.selectFrom("apps").select(["serial", "record"]).where("serial", "in", some).execute()));
  }
  return rows;
}

function endingsOf(filter: AppFilter) {
  return (filter.endings ?? endings).filter((each) => filter.states?.includes(finalStateOf[each]) ?? true);
}

function conditionsOf(filter: AppFilter): Conditions {
  const { users, name, submittedFrom, submittedTo, finishedFrom, finishedTo } = filter;
  const conditions: Conditions = new Map();
  const oneOf = (column: Column | "tag", values: readonly string[] | undefined): void => {
    if (values) conditions.set(column, (value) => sql`${value} in (${sql.join(values.length > 0 ? values : [null])})`);
  };
  const between = (column: Column, from = Number.NEGATIVE_INFINITY, to = Number.POSITIVE_INFINITY): void => {
    if (Number.isFinite(from) || Number.isFinite(to))
      conditions.set(column, (value) => sql`${value} between ${from} and ${to}`);
  };
  const wanted = endingsOf(filter);
  oneOf("name", name === undefined ? undefined : [indexKey(name)]);
  oneOf("owner", users);
  oneOf("tag", filter.tags);
  oneOf("queue", filter.queues?.map(indexKey));
  oneOf("type", filter.applicationTypes?.map(indexKey));
  oneOf("state", wanted.length < endings.length ? wanted : undefined);
  between("finished_at", finishedFrom, finishedTo);
  // Nothing ends before it is submitted.
  between("submitted_at", submittedFrom, Math.min(...[submittedTo ?? [], finishedTo ?? []].flat()));
  return conditions;
}

async function chooseWalk(db: Database, conditions: Conditions, limit: number): Promise<Walk> {
  const needsLook = conditions.size > 1 || conditions.has("finished_at");
  for (const [column, holds] of needsLook ? conditions : []) {
    const entries = sql`select 1 from ${sql.table(column === "tag" ? "app_tags" : "apps")} where ${holds(sql.ref(column))}`;
    const { rows } = await sql`${entries} limit 1 offset ${Math.max(limit, few)}`.execute(db);
    if (rows.length === 0) return column;
  }
  if (conditions.has("name")) return "name";
  if (conditions.has("tag")) return "tag";
  return conditions.has("submitted_at") ? "submitted_at" : "serial";
}

function rowsAlong(db: Database, filter: AppFilter, walk: Walk): Promise<{ serial: number }[]> {
  const { beforeSerial, fromSerial, search, limit } = filter;
  const isTime = (column: Walk): boolean => column === "submitted_at" || column === "finished_at";
  // No index serves an expression, so these keep the planner to the walk.
  const operand = (column: Column) => {
    if (column === walk || (walk === "serial" && !isTime(column))) return sql.ref(column);
    return sql`(${sql.ref(column)} ${sql.raw(isTime(column) ? "+ 0" : "|| ''")})`;
  };
  const serial = sql.raw<number>(walk === "tag" ? "app_tags.serial" : isTime(walk) ? "serial + 0" : "serial");

  let query = db.selectFrom("apps").select("apps.serial").where("finished_at", "is not", null);
  if (walk === "tag") query = query.innerJoin("app_tags", "app_tags.serial", "apps.serial") as typeof query;
  for (const [column, holds] of conditionsOf(filter)) {
    if (column !== "tag") query = query.where(holds(operand(column)));
    else if (walk === "tag") query = query.where(holds(sql.ref("tag")));
    else query = query.where((row) => row.exists(ownTags(row).where(holds(sql.ref("own.tag")))));
  }
  if (beforeSerial !== undefined) query = query.where(serial, "<", beforeSerial);
  if (fromSerial !== undefined) query = query.where(serial, ">=", fromSerial);
  for (const word of wordsOfSearch(search ?? "")) query = query.where(mentioning(word));
  if (walk === "submitted_at") query = query.orderBy("submitted_at", "desc");
  return query.orderBy(serial, "desc").limit(limit).execute();
}

function ownTags({ selectFrom }: ExpressionBuilder<Tables, "apps">) {
  return selectFrom("app_tags as own").select("own.tag").whereRef("own.serial", "=", "apps.serial");
}

/** Both engines lower only the ASCII of a column. PostgreSQL would lower a parameter by its locale, so that is done here. */
function mentioning(word: string) {
  const literal = word.replace(/[!%_]/g, "!$&").replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const like = (column: string, pattern: string) => sql<boolean>`lower(${sql.ref(column)}) like ${pattern} escape '!'`;
  return (row: ExpressionBuilder<Tables, "apps">) =>
    row.or([
      like("id", `%${literal}`),
      like("name", `%${literal}%`),
      like("owner", `%${literal}%`),
      row.exists(ownTags(row).where(like("own.tag", `%${asTag(literal)}%`))),
    ]);
}

import { type ExpressionBuilder, sql } from "kysely";
import { type AppRecord, endings, finalStateOf } from "../../core/model/application.ts";
import type { AppFilter } from "../../core/model/views.ts";
import { indexKey } from "./index-keys.ts";
import type { Database, Tables } from "./tables.ts";

// A list must cost what it holds, not what the history does. So each walks one index from its newest entry and stops at
// its limit. Left to itself, a planner would often gather all that one condition matches, and sort that.

/** The newest first. */
export async function findFinishedApps(db: Database, filter: AppFilter): Promise<AppRecord[]> {
  const { users, queues, applicationTypes, tags, name, limit } = filter;
  if ([endingsOf(filter), users, queues, applicationTypes, tags].some((list) => list?.length === 0)) return [];
  const records = new Map<number, string>();
  const walks: Walk[] =
    tags && name === undefined ? [...new Set(tags)].map((tag) => ({ tag })) : [await chooseWalk(db, filter)];
  for (const walk of walks)
    for (const { serial, record } of await rowsAlong(db, filter, walk)) records.set(serial, record);
  return [...records]
    .sort(([a], [b]) => b - a)
    .slice(0, limit)
    .map(([, record]) => JSON.parse(record));
}

/** `serial` stands for every index that ends in it. */
type Walk = "serial" | "submitted_at" | "finished_at" | { tag: string };

function endingsOf(filter: AppFilter) {
  return (filter.endings ?? endings).filter((each) => filter.states?.includes(finalStateOf[each]) ?? true);
}

async function chooseWalk(db: Database, filter: AppFilter): Promise<Walk> {
  const { user, users, name, submittedFrom, submittedTo, finishedFrom, finishedTo, limit } = filter;
  if (finishedFrom !== undefined) {
    // When fewer have ended in that time than the list may hold, no other walk could stop early.
    let ended = db.selectFrom("apps").select("finished_at").where("finished_at", ">=", finishedFrom);
    if (finishedTo !== undefined) ended = ended.where("finished_at", "<=", finishedTo);
    if (!(await ended.limit(1).offset(Math.max(limit, 1000)).executeTakeFirst())) return "finished_at";
  }
  if ((user ?? users ?? name) !== undefined) return "serial";
  return (submittedFrom ?? submittedTo ?? finishedTo) === undefined ? "serial" : "submitted_at";
}

function rowsAlong(db: Database, filter: AppFilter, walk: Walk): Promise<{ serial: number; record: string }[]> {
  const { user, users, queues, name, applicationTypes, tags, beforeSerial, fromSerial, search, limit } = filter;
  // No index serves an expression, so these keep the planner to the walk.
  const text = (column: string) => sql<string>`${sql.ref(column)}${sql.raw(walk === "serial" ? "" : " || ''")}`;
  const time = (column: string) => sql<number>`${sql.ref(column)}${sql.raw(walk === column ? "" : " + 0")}`;
  const tag = typeof walk === "object" ? walk.tag : undefined;
  const serial = tag === undefined ? time("serial") : sql<number>`app_tags.serial`;

  let query = db.selectFrom("apps").select(["apps.serial", "record"]).where("finished_at", "is not", null);
  if (tag !== undefined)
    query = query.innerJoin("app_tags", "app_tags.serial", "apps.serial").where("tag", "=", tag) as typeof query;
  else if (tags) query = query.where((row) => row.exists(ownTags(row).where("own.tag", "in", tags)));
  const states = endingsOf(filter);
  if (states.length < endings.length) query = query.where(text("state"), "in", states);
  if (user !== undefined) query = query.where(text("owner"), "=", user);
  if (users) query = query.where(text("owner"), "in", users);
  if (name !== undefined) query = query.where(text("name"), "=", indexKey(name));
  if (queues) query = query.where(text("queue"), "in", queues.map(indexKey));
  // Most applications share one type, so the state says more.
  const type = states.length < endings.length || (user ?? users ?? name) !== undefined ? sql`type || ''` : text("type");
  if (applicationTypes) query = query.where(type, "in", applicationTypes.map(indexKey));
  if (beforeSerial !== undefined) query = query.where(serial, "<", beforeSerial);
  if (fromSerial !== undefined) query = query.where(serial, ">=", fromSerial);
  if (search !== undefined) query = query.where(mentioning(search));
  const { submittedFrom, submittedTo, finishedFrom, finishedTo } = filter;
  // Nothing ends before it is submitted.
  const latest = Math.min(submittedTo ?? Number.POSITIVE_INFINITY, finishedTo ?? Number.POSITIVE_INFINITY);
  if (submittedFrom !== undefined) query = query.where(time("submitted_at"), ">=", submittedFrom);
  if (Number.isFinite(latest)) query = query.where(time("submitted_at"), "<=", latest);
  if (finishedFrom !== undefined) query = query.where(time("finished_at"), ">=", finishedFrom);
  if (finishedTo !== undefined) query = query.where(time("finished_at"), "<=", finishedTo);
  if (walk === "submitted_at") query = query.orderBy("submitted_at", "desc");
  return query.orderBy(serial, "desc").limit(limit).execute();
}

function ownTags({ selectFrom }: ExpressionBuilder<Tables, "apps">) {
  return selectFrom("app_tags as own").select("own.tag").whereRef("own.serial", "=", "apps.serial");
}

/** Both engines lower only the ASCII of a column. PostgreSQL would lower a parameter by its locale, so that is done here. */
function mentioning(search: string) {
  const literal = search.replace(/[!%_]/g, "!$&").replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const like = (column: string, pattern: string) => sql<boolean>`lower(${sql.ref(column)}) like ${pattern} escape '!'`;
  return (row: ExpressionBuilder<Tables, "apps">) =>
    row.or([
      like("id", `%${literal}`),
      like("name", `%${literal}%`),
      like("owner", `%${literal}%`),
      row.exists(ownTags(row).where(like("own.tag", `%${literal.toLowerCase()}%`))),
    ]);
}

import type { ShippedLog } from "../../link/agent-messages.ts";
import type { AppRecord, Ending } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { formatContainerId, numberInId, parseContainerId } from "../../model/ids.ts";
import type { ContainerFilter } from "../../model/views.ts";
import { findInRuns, findLastInRuns } from "./granted-runs.ts";
import { indexKey } from "./index-keys.ts";
import { unpackSmallLogs } from "./small-logs.ts";
import type { Database, Tables } from "./tables.ts";

/** Reads of applications and containers through indexes. They see only what is committed. */

export async function findApp(db: Database, id: string): Promise<AppRecord | undefined> {
  const row = await db.selectFrom("apps").select("record").where("id", "=", id).executeTakeFirst();
  return row && JSON.parse(row.record);
}

export async function countFinishedApps(db: Database, lowerCaseType?: string): Promise<Record<Ending, number>> {
  let query = db
    .selectFrom("finished_counts")
    .select(["state", (row) => row.fn.sum<number>("count").as("count")])
    .groupBy("state");
  if (lowerCaseType !== undefined) query = query.where("type", "=", indexKey(lowerCaseType));
  const counts = { succeeded: 0, failed: 0, killed: 0, reportedFailed: 0, reportedKilled: 0 };
  for (const { state, count } of await query.execute()) counts[state as Ending] = Number(count);
  return counts;
}

/** `before` goes with `newestFirst`. */
type ContainerPage = Omit<ContainerFilter, "failed" | "index"> & { before?: number };

export async function findContainers(
  db: Database,
  appId: string,
  { after = 0, before, live, newestFirst, limit }: ContainerPage,
): Promise<ContainerRecord[]> {
  const granted = newestFirst
    ? await findLastInRuns(db, appId, after, before ?? Number.MAX_SAFE_INTEGER, limit)
    : await findInRuns(db, appId, after, limit);
  let query = db.selectFrom("containers").select("record").where("app_id", "=", appId).where("number", ">", after);
  if (live) query = query.where("finished_at", "is", null);
  if (before !== undefined) query = query.where("number", "<", before);
  const rows = await query
    .orderBy("number", newestFirst ? "desc" : "asc")
    .limit(limit)
    .execute();
  // The runs are read first, so a container that leaves its run meanwhile is found twice and is not missed.
  const all: ContainerRecord[] = [...granted, ...rows.map((row) => JSON.parse(row.record))];
  if (granted.length === 0) return all;
  const byNumber = new Map(all.map((container) => [container.number, container]));
  return [...byNumber.values()].sort((a, b) => (a.number - b.number) * (newestFirst ? -1 : 1)).slice(0, limit);
}

/** The first container of each attempt of a YARN submission, of the latest hundreds. */
export async function findAms(db: Database, { id, workload, lead }: AppRecord): Promise<ContainerRecord[]> {
  if (workload.kind !== "yarn" || !lead) return [];
  const ids = Array.from({ length: Math.min(lead.attempt, 500) }, (_, back) =>
    formatContainerId(id, lead.attempt - back, 1),
  );
  const rows = await db.selectFrom("containers").select("record").where("id", "in", ids).orderBy("number").execute();
  return rows.map((row) => JSON.parse(row.record));
}

export interface StoredContainer {
  container: ContainerRecord;
  logs: ShippedLog[] | null;
}

export async function findContainer(db: Database, id: string): Promise<StoredContainer | undefined> {
  // The last look is for one that has left its run between the other two.
  return (await findRow(db, id)) ?? (await findGranted(db, id)) ?? (await findRow(db, id));
}

async function findGranted(db: Database, id: string): Promise<StoredContainer | undefined> {
  const appId = parseContainerId(id)?.appId;
  const [container] = appId ? await findInRuns(db, appId, numberInId(id) - 1, 1) : [];
  return container?.id === id ? { container, logs: null } : undefined;
}

async function findRow(db: Database, id: string): Promise<StoredContainer | undefined> {
  const row = await db
    .selectFrom("containers")
    .select(["record", "logs", "small_logs"])
    .where("id", "=", id)
    .executeTakeFirst();
  return row && storedContainer(row);
}

/** In the order in which they were placed. It may leave out those that have not been launched. */
export async function findWithLogs(
  db: Database,
  appId: string,
  after: number,
  limit: number,
): Promise<StoredContainer[]> {
  const query = db.selectFrom("containers").select(["record", "logs", "small_logs"]).where("app_id", "=", appId);
  return (await query.where("number", ">", after).orderBy("number").limit(limit).execute()).map(storedContainer);
}

function storedContainer(row: Pick<Tables["containers"], "record" | "logs" | "small_logs">): StoredContainer {
  const logs: ShippedLog[] | null = JSON.parse(row.logs ?? "null");
  const bytes = unpackSmallLogs(row.small_logs);
  return {
    container: JSON.parse(row.record),
    logs: logs?.map((log, index) => (bytes[index] ? { ...log, base64: bytes[index] } : log)) ?? null,
  };
}

export async function hasNodes(db: Database): Promise<boolean> {
  return (await db.selectFrom("nodes").select("id").limit(1).execute()).length > 0;
}

export async function userOfContainer(db: Database, id: string): Promise<string | undefined> {
  const joined = db.selectFrom("containers").innerJoin("apps", "apps.id", "containers.app_id");
  return (await joined.select("apps.owner").where("containers.id", "=", id).executeTakeFirst())?.owner;
}

import { hash } from "node:crypto";
import { sql } from "kysely";
import type { Database } from "./tables.ts";

const batch = 500;

/** A migration. The bytes have a column of their own, because they go sooner than the rest of the row. */
export async function addSmallLogs(db: Database): Promise<void> {
  await db.schema.alterTable("containers").addColumn("small_logs", "text").execute();
  await db.schema
    .createIndex("containers_with_small_logs")
    .on("containers")
    .column("finished_at")
    .where(sql.ref("small_logs"), "is not", null)
    .execute();
}

/** The base64 of each of a container's logs, or null for one that has none. */
type SmallLogs = (string | null)[];

const checksumOf = (json: string): string => hash("sha256", json, "base64url").slice(0, 16);

/** With a checksum in front, since SQLite would not notice a byte that has rotted, as a blob's reader does. */
export function packSmallLogs(logs: SmallLogs): string | null {
  const json = JSON.stringify(logs);
  return logs.some(Boolean) ? `${checksumOf(json)} ${json}` : null;
}

/** Empty, if they have been removed or are damaged. */
export function unpackSmallLogs(packed: string | null): SmallLogs {
  const [checksum, json] = packed?.split(" ") ?? [];
  return json !== undefined && checksum === checksumOf(json) ? JSON.parse(json) : [];
}

/** At most one batch. */
export function removeOldSmallLogs(db: Database, endedBefore: number): Promise<unknown[]> {
  const old = db
    .selectFrom("containers")
    .select("id")
    .where("small_logs", "is not", null)
    .where("finished_at", "<", endedBefore)
    .limit(batch);
  return db.updateTable("containers").set({ small_logs: null }).where("id", "in", old).returning("id").execute();
}

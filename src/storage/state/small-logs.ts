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

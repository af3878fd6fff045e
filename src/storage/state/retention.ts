import { removeSpecsOf } from "./job-specs.ts";
import type { Database } from "./tables.ts";
import { countRows } from "./user-space.ts";

/** Each removes at most one batch, so that no commit is held up for long, and returns what it removed. */

const batch = 500;

/** The totals in `finished_counts` stay, as counters should. */
export async function removeOldApps(db: Database, endedBefore: number): Promise<unknown[]> {
  const rows = await db
    .selectFrom("apps")
    .select("serial")
    .where("finished_at", "<", endedBefore)
    .limit(batch)
    .execute();
  const serials = rows.map((row) => row.serial);
  if (serials.length === 0) return [];
  for (const table of ["apps", "app_tags"] as const)
    await db.deleteFrom(table).where("serial", "in", serials).execute();
  await removeSpecsOf(db, serials);
  return serials;
}

/** By their own age, so that a service which never ends does not keep every container that it ever had. */
export function removeOldContainers(db: Database, endedBefore: number): Promise<unknown[]> {
  const old = db.selectFrom("containers").select("id").where("finished_at", "<", endedBefore).limit(batch);
  return db.deleteFrom("containers").where("id", "in", old).returning("id").execute();
}

export async function removeOldLogBlobs(db: Database, shippedBefore: number): Promise<string[]> {
  const old = db.selectFrom("log_blobs").select("sha256").where("shipped_at", "<", shippedBefore).limit(batch);
  const removed = await db.deleteFrom("log_blobs").where("sha256", "in", old).returningAll().execute();
  await countRows(db, "logs", { removed });
  return removed.map((row) => row.sha256);
}

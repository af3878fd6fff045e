import { createHash } from "node:crypto";
import type { RecentUseRecord } from "../../model/recent-use.ts";
import { inBatches, type Write } from "./batches.ts";
import type { Database } from "./tables.ts";

/** A migration. */
export async function addRecentUse(db: Database): Promise<void> {
  await db.schema
    .createTable("recent_use")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("record", "text", (column) => column.notNull())
    .execute();
}

export async function loadRecentUse(db: Database): Promise<RecentUseRecord[]> {
  return (await db.selectFrom("recent_use").select("record").execute()).map(({ record }) => JSON.parse(record));
}

export function recentUseWrites(records: ReadonlyMap<string, RecentUseRecord>): Write[] {
  // A queue's path with a user's name can be too long for PostgreSQL's index.
  const rows = [...records].map(([key, record]) => ({ id: createHash("sha256").update(key).digest("hex"), record }));
  const kept = rows.flatMap(({ id, record }) => (record.average > 0 ? { id, record: JSON.stringify(record) } : []));
  return [
    ...inBatches(
      rows.map(({ id }) => id),
      (db, ids) => db.deleteFrom("recent_use").where("id", "in", ids).execute(),
    ),
    ...inBatches(kept, (db, batch) => db.insertInto("recent_use").values(batch).execute()),
  ];
}

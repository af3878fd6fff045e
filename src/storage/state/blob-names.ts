import { sql } from "kysely";
import type { Write } from "./batches.ts";
import { isPostgres } from "./engine.ts";
import type { Database } from "./tables.ts";
import { countLogIfNew } from "./user-space.ts";

/** Every table whose rows keep a blob. Each has an index on `sha256`. */
const namingTables = ["cache_entries", "log_blobs", "files", "output_blobs"] as const;

type NamingTable = (typeof namingTables)[number];

/** A backup reads an older release's state without migrating it. */
async function namingTablesOf(db: Database): Promise<readonly NamingTable[]> {
  if (isPostgres(db)) return namingTables;
  const { rows } = await sql<{ name: string }>`select name from sqlite_master where type = 'table'`.execute(db);
  return namingTables.filter((table) => rows.some(({ name }) => name === table));
}

/** Those of the blobs that no committed row names. */
export async function findOrphans(
  db: Database,
  checksums: readonly string[],
  only?: readonly NamingTable[],
): Promise<string[]> {
  const tables = only ?? (await namingTablesOf(db));
  const orphans = new Set(checksums);
  for (let from = 0; from < checksums.length; from += 500) {
    for (const table of tables) {
      const named = db
        .selectFrom(table)
        .select("sha256")
        .distinct()
        .where("sha256", "in", checksums.slice(from, from + 500));
      for (const { sha256 } of await named.execute()) if (sha256 !== null) orphans.delete(sha256);
    }
  }
  return [...orphans];
}

/** Equal logs share a blob, which then stays for as long as the latest of them. It counts for the user of the first. */
export function recordLogBlob(sha256: string, now: number, owner: string | null = null, size = 0): Write {
  return async (db) => {
    await countLogIfNew(db, sha256, { owner, size });
    await db
      .insertInto("log_blobs")
      .values({ sha256, shipped_at: now, owner, size })
      .onConflict((conflict) => conflict.column("sha256").doUpdateSet({ shipped_at: now }))
      .execute();
  };
}

/** Every blob that a row names, once. */
export async function* namedBlobs(db: Database): AsyncIterable<string> {
  const tables = await namingTablesOf(db);
  for (const [index, table] of tables.entries()) {
    for (let after: string | undefined = ""; after !== undefined; ) {
      const named = db.selectFrom(table).select("sha256").distinct().where("sha256", ">", after);
      const page: string[] = (await named.orderBy("sha256").limit(500).execute()).flatMap((row) => row.sha256 ?? []);
      yield* await findOrphans(db, page, tables.slice(0, index));
      after = page.at(-1);
    }
  }
}

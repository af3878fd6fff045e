import { sql } from "kysely";
import type { UserSpace } from "../../model/space.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Database, Tables } from "./tables.ts";

/*
 * Each user's totals. They change in the same transaction as the rows that they count, so no request needs a scan, and
 * no crash, takeover or restore can leave them wrong.
 */

export type SpaceKind = Tables["user_space"]["kind"];
export type StoredSpace = Omit<UserSpace, "cache">;

/** A row that has no owner is from before the totals were kept, and is in none of them. */
interface Counted {
  owner: string | null;
  size: number;
}

/** A migration. */
export async function addUserSpace(db: Database): Promise<void> {
  await sql`create table user_space (
    owner text not null, kind text not null, bytes bigint not null, items bigint not null,
    primary key (owner, kind))`.execute(db);
  await sql`insert into user_space select owner, 'files', sum(size), count(*) from files group by owner`.execute(db);
  for (const table of ["log_blobs", "output_blobs", "notifications"])
    await sql`alter table ${sql.table(table)} add column owner text`.execute(db);
  for (const table of ["log_blobs", "output_blobs"])
    await sql`alter table ${sql.table(table)} add column size bigint not null default 0`.execute(db);
}

function insertOrAdd(db: Database) {
  return db.insertInto("user_space").onConflict((conflict) =>
    conflict.columns(["owner", "kind"]).doUpdateSet((row) => ({
      bytes: row("user_space.bytes", "+", row.ref("excluded.bytes")),
      items: row("user_space.items", "+", row.ref("excluded.items")),
    })),
  );
}

export async function countRows(
  db: Database,
  kind: SpaceKind,
  { added = [], removed = [] }: { added?: readonly Counted[]; removed?: readonly Counted[] },
): Promise<void> {
  const changes = new Map<string, Tables["user_space"]>();
  for (const [rows, sign] of [
    [added, 1],
    [removed, -1],
  ] as const) {
    for (const { owner, size } of rows) {
      if (owner === null) continue;
      const change = getOrAdd(changes, owner, () => ({ owner, kind, bytes: 0, items: 0 }));
      change.bytes += sign * size;
      change.items += sign;
    }
  }
  for (const change of changes.values()) await insertOrAdd(db).values(change).execute();
}

/** Call before a log's row is written. Unlike a read, this costs a remote database no round trip. */
export async function countLogIfNew(db: Database, sha256: string, { owner, size }: Counted): Promise<void> {
  if (owner === null) return;
  await insertOrAdd(db)
    .columns(["owner", "kind", "bytes", "items"])
    .expression(
      sql`select cast(${owner} as text), 'logs', cast(${size} as bigint), 1
        where not exists (select 1 from log_blobs where sha256 = ${sha256})`,
    )
    .execute();
}

export const noSpace = (): StoredSpace => ({ files: 0, outputs: 0, logs: 0, items: 0 });

/** Of all users, or of one. */
export async function loadSpace(db: Database, user?: string): Promise<Map<string, StoredSpace>> {
  const all = db.selectFrom("user_space").selectAll().where("items", ">", 0);
  const byUser = new Map<string, StoredSpace>();
  for (const { owner, kind, bytes, items } of await (user === undefined
    ? all
    : all.where("owner", "=", user)
  ).execute()) {
    const space = getOrAdd(byUser, owner, noSpace);
    space[kind] = bytes;
    space.items += items;
  }
  return byUser;
}

export async function spaceOf(db: Database, user: string): Promise<StoredSpace> {
  return (await loadSpace(db, user)).get(user) ?? noSpace();
}

/** Of all users together. */
export async function totalBytes(db: Database): Promise<number> {
  const sum = db.selectFrom("user_space").select(({ fn }) => fn.sum("bytes").as("bytes"));
  return Number((await sum.executeTakeFirstOrThrow()).bytes);
}

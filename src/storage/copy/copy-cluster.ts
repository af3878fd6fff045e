import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { sql } from "kysely";
import { Rejection } from "../../model/errors.ts";
import { claimFolder } from "../../system/data-folder.ts";
import { DamagedState } from "../../system/errors.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { DiskBlobs } from "../blobs/disk.ts";
import { openBucket } from "../blobs/open.ts";
import { BlobOwnership, isBucket, type Label, labelIfNew, readLabel, writeLabel } from "../blobs/ownership.ts";
import { readKeyState } from "../secrets/key-state.ts";
import { namedBlobs } from "../state/blob-names.ts";
import { findDamage, requireLog } from "../state/integrity.ts";
import { formatOf, inTurn, migrate } from "../state/migrations.ts";
import { Postgres } from "../state/postgres/postgres.ts";
import { refuseUnrestoredBackup } from "../state/restores.ts";
import { loadSigningKey } from "../state/secrets.ts";
import { lookAtSqlite, openSqlite } from "../state/sqlite.ts";
import type { Database } from "../state/tables.ts";
import { BlobCopier } from "./blobs.ts";
import { noteCopy } from "./note.ts";
import { copyTables, firstDifference } from "./tables.ts";

export interface CopyOptions {
  data: string;
  database: string;
  blobs: string;
  report(news: string): void;
}

/** Agents that have met the copy then refuse its source, which would not know of their containers and so kill them. */
const epochsAhead = 1000;

interface Ends {
  /** A scratch copy of the state, which may be changed. */
  source: Database;
  folder: string;
  target: Database;
  targetName: string;
  bucket: BlobStore;
}

/** Copies a stopped cluster from SQLite to PostgreSQL, and its blobs to S3. Returns where they are now, with no secret. */
export async function copyCluster({
  data,
  database,
  blobs,
  report,
}: CopyOptions): Promise<{ database: string; blobs: string }> {
  if (!existsSync(join(data, "server", "state.sqlite")))
    throw new Rejection(
      "invalid",
      `${data} holds no cluster's SQLite state; give --data the folder that its server had`,
    );
  const cleanUps: (() => unknown)[] = [];
  let postgres: Postgres | undefined;
  try {
    const { folder, unlock } = claimFolder(data, "server");
    cleanUps.push(unlock);
    await requireWhole(folder);
    postgres = await Postgres.connect(database);
    cleanUps.push(() => postgres?.close());
    const bucket = await openBucket(blobs);
    cleanUps.push(() => bucket.close());
    // The state itself is not migrated, so that the release which wrote it can still run it.
    const scratch = join(folder, "copying");
    cleanUps.push(() => rmSync(scratch, { recursive: true, force: true }));
    const source = openSqlite(snapshot(folder, scratch));
    cleanUps.push(() => source.destroy());
    await migrate(source);
    const target = postgres.open({ connections: 1 });
    await copy({ source, folder, target, targetName: postgres.name, bucket }, report);
    const { epoch } = await source.selectFrom("cluster").select("epoch").executeTakeFirstOrThrow();
    noteCopy(folder, { database: postgres.name, epoch: epoch - epochsAhead });
    const { keyId, needsKey } = await readKeyState(source);
    if (needsKey)
      report(
        `the key to users' secrets, ${keyId}, is not in the copy. Start the first server on this data folder, or with the same --key-file as before`,
      );
    return { database: postgres.name, blobs: bucket.location };
  } catch (error) {
    if (codeOf(error)?.startsWith("SQLITE_"))
      throw new Rejection("invalid", `cannot copy the state in ${data}: ${messageOf(error)}`);
    throw postgres?.explain(error) ?? error;
  } finally {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  }
}

/** Refuses what a server would. The copy gets a label of its own, after which no server could tell that a part is missing. */
async function requireWhole(folder: string): Promise<void> {
  const path = join(folder, "state.sqlite");
  // SQLite would delete the log of an empty state.
  if (statSync(path).size === 0)
    throw new Rejection("invalid", `${path} is empty; put the right state back, or use creel restore`);
  requireLog(path);
  const damage = findDamage(path);
  if (damage) throw new Rejection("invalid", new DamagedState(path, damage).message);
  const db = lookAtSqlite(path);
  try {
    const format = await formatOf(db);
    await refuseUnrestoredBackup(db);
    // The first format has no such table. A bucket's label is checked when the copy takes it.
    const row = format && format > 1 && (await db.selectFrom("blob_store").select("location").executeTakeFirst());
    if (row && isBucket(row.location)) return;
    await new BlobOwnership(db, new DiskBlobs(join(folder, "blobs")), true).check(format);
  } finally {
    await db.destroy();
  }
}

function snapshot(folder: string, scratch: string): string {
  rmSync(scratch, { recursive: true, force: true });
  mkdirSync(scratch);
  const state = new Sqlite(join(folder, "state.sqlite"));
  try {
    state.prepare("vacuum into ?").run(join(scratch, "state.sqlite"));
  } finally {
    state.close();
  }
  return join(scratch, "state.sqlite");
}

/**
 * The label says that a copy is under way, then the blobs go, then all rows in one transaction, and last the label passes
 * to the copy. No server starts on the target before that, and a second run goes on from wherever the first stopped.
 */
async function copy(ends: Ends, report: CopyOptions["report"]): Promise<void> {
  const { source, folder, target, bucket } = ends;
  const own = await source
    .selectFrom(["cluster", "blob_store"])
    .select(["cluster.id as cluster", "blob_store.id as store", "location"])
    .executeTakeFirst();
  if (!own) throw new Rejection("invalid", `no server has run on the state in ${folder}, so there is nothing to copy`);
  const { location, ...label } = own;
  if (isBucket(location) && location !== bucket.location)
    throw new Rejection("invalid", `this cluster's blobs are in S3 already, and stay there; give --blobs ${location}`);

  const earlier = await storeOf(target);
  const store = earlier ?? randomUUID();
  await source.updateTable("blob_store").set({ id: store, location: bucket.location }).execute();
  await source
    .updateTable("cluster")
    .set((row) => ({ epoch: row("epoch", "+", epochsAhead) }))
    .execute();
  if (earlier !== undefined) {
    const found = await readLabel(bucket);
    const isOurs = found?.copying === store || found?.store === store;
    if (!isOurs) throw notEmpty(ends);
    // A state from before there was such a key is given another by each run's migration.
    const value = await loadSigningKey(target);
    await source.updateTable("secrets").set({ value }).where("name", "=", "signing").execute();
    if (await inTurn(target, (turn) => firstDifference(source, turn))) throw notEmpty(ends);
    report("an earlier run has copied everything");
  } else {
    await migrate(target);
    await takeBucket(bucket, { ...label, copying: store }, isBucket(location));
    if (isBucket(location)) report("the blobs stay where they are");
    else await copyFolderOfBlobs(ends, report);
    const rows = await inTurn(target, async (turn) => {
      // This side can be busy with a large table for longer than a server's turn may last.
      await sql`set local idle_in_transaction_session_timeout = 0`.execute(turn);
      if ((await storeOf(turn)) !== undefined) throw notEmpty(ends);
      const count = await copyTables(source, turn);
      const table = await firstDifference(source, turn);
      if (table)
        throw new Rejection("conflict", `the table ${table} did not arrive as it was sent, so no row was kept`);
      return count;
    });
    report(`copied and checked ${rows} rows`);
  }
  await writeLabel(bucket, { cluster: label.cluster, store }, true);
}

/** A blob that the source has lost is reported and left out: the copy then behaves as the source would have. */
async function copyFolderOfBlobs({ source, folder, bucket }: Ends, report: CopyOptions["report"]): Promise<void> {
  const blobs = new DiskBlobs(join(folder, "blobs"));
  const copier = new BlobCopier(blobs, bucket, report);
  for (const [sha256, fault] of await copier.copy(namedBlobs(source)))
    report(`warning: blob ${sha256} is ${fault} in ${blobs.location}, and is left out`);
  report(`copied and checked ${copier.checked} blobs`);
}

/** Nothing, while the database is empty. A server that was refused at its first start leaves it so. */
async function storeOf(db: Database): Promise<string | undefined> {
  const { rows } = await sql`select 1 where to_regclass('blob_store') is not null`.execute(db);
  return rows.length === 0 ? undefined : (await db.selectFrom("blob_store").select("id").executeTakeFirst())?.id;
}

function notEmpty({ targetName }: Ends): Rejection {
  return new Rejection("conflict", `${targetName} already holds a cluster; give --database an empty database`);
}

async function takeBucket(bucket: BlobStore, label: Label, isSourceToo: boolean): Promise<void> {
  const found = isSourceToo ? await readLabel(bucket) : await labelIfNew(bucket, label);
  if (found?.store !== label.store || !(isSourceToo || found.copying)) {
    const problem = isSourceToo
      ? "is no longer this cluster's; has it been copied before, or is AWS_ENDPOINT_URL wrong?"
      : "already belongs to a cluster; give --blobs an empty prefix";
    throw new Rejection("conflict", `${bucket.location} ${problem}`);
  }
  await writeLabel(bucket, label, true);
}

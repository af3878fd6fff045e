import { randomUUID } from "node:crypto";
import {
  chmodSync,
  closeSync,
  copyFileSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { Rejection } from "../../model/errors.ts";
import { restoringName, syncPath, tryLock } from "../../system/data-folder.ts";
import { isDiskFull, unlessMissing } from "../../system/errors.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { plural } from "../../util/wording.ts";
import { DiskBlobs } from "../blobs/disk.ts";
import { isBucket, writeLabel } from "../blobs/ownership.ts";
import { BlobCopier, type Faults } from "../copy/blobs.ts";
import { namedBlobs } from "../state/blob-names.ts";
import { findDamage, isCorruption, requireLog } from "../state/integrity.ts";
import { migrate } from "../state/migrations.ts";
import { openSqlite } from "../state/sqlite.ts";
import type { Database } from "../state/tables.ts";
import { BackupFolder } from "./folder.ts";
import { type NeededKey, restoreKey } from "./key.ts";
import { describeLosses, type Loss } from "./losses.ts";
import { type Position, readPosition } from "./position.ts";
import { type Receipt, takeReceipt } from "./receipt.ts";
import { type Rewound, rewind } from "./rewind.ts";
import { checksumOf, hasBytes, positionIn, withStateFile } from "./state-file.ts";

export interface RestoreOptions {
  data: string;
  folder: string;
  skipDamaged?: boolean;
  report(news: string): void;
}

export interface RestoreResult extends Rewound {
  /** Null for a plain copy of a server's folder. */
  takenAt: number | null;
  /** Where the server's earlier folder is now, if it had one. */
  replaced: string | null;
  lost: Loss[];
  key: NeededKey | null;
  /** For a cluster that kept its blobs in S3: where, and whether the restored one still does. */
  bucket: { location: string; inUse: boolean } | null;
}

/**
 * Builds the whole of a new `DATA/server` beside the present one, and then swaps them. No server starts while the
 * unfinished folder is there, and a second run builds it afresh.
 */
export async function restoreFolder(options: RestoreOptions): Promise<RestoreResult> {
  const { data } = options;
  const backup = new BackupFolder(options.folder);
  const [server, staging] = [join(data, "server"), join(data, restoringName)];
  const locks: number[] = [];
  let abandon = (): void => {};
  try {
    if (!existsSync(backup.path)) throw noBackup(backup);
    backup.requireOutside(server);
    backup.requireOutside(staging);
    locks.push(backup.lock("shared"));
    const source = await findState(backup);
    for (const folder of [server, join(server, "blobs")]) requireMovable(folder);
    const lockFile = join(server, "lock");
    if (existsSync(lockFile)) locks.push(lock(lockFile, `a server is running on ${data}; stop it first`));

    const isNew = mkdirSync(data, { recursive: true }) !== undefined;
    // Containers of another account pass through the data folder on the way to their own.
    if (isNew) chmodSync(data, 0o755);
    locks.push(lock(data, `another creel restore is writing to ${data}; wait for it to end`));
    const wasInterrupted = existsSync(staging);
    abandon = () => {
      if (wasInterrupted) return;
      rmSync(staging, { recursive: true, force: true });
      if (isNew) rmdirSync(data);
    };
    mkdirSync(staging, { recursive: true });
    for (const name of readdirSync(staging)) rmSync(join(staging, name), { recursive: true });
    syncPath(data);

    const built = await build(source, backup, staging, server, options);
    abandon = () => {};
    return { ...built, replaced: swap(staging, server) };
  } catch (error) {
    abandon();
    throw explain(error, backup, data);
  } finally {
    for (const descriptor of locks) closeSync(descriptor);
  }
}

interface Source {
  path: string;
  /** A plain copy of a server's folder has none. */
  sha256?: string;
}

async function findState(backup: BackupFolder): Promise<Source> {
  const isMarked = backup.readOwner() !== undefined;
  const [saved] = backup.states();
  if (saved) {
    if ((await checksumOf(saved.path)) !== saved.sha256) throw damaged(backup, "its state does not match its checksum");
    return saved;
  }
  if (isMarked) throw damaged(backup, "it has no state, as happens when the first creel backup does not finish");
  const path = join(backup.path, "state.sqlite");
  if (!existsSync(path)) throw noBackup(backup);
  if (!hasBytes(path)) throw damaged(backup, "its state is empty");
  requireLog(path);
  const lockFile = join(backup.path, "lock");
  if (existsSync(lockFile)) closeSync(lock(lockFile, `a server is running on ${backup.path}; use creel backup first`));
  return { path };
}

function lock(path: string, refusal: string): number {
  const descriptor = openSync(path, "r");
  if (tryLock(descriptor)) return descriptor;
  throw new Rejection("conflict", refusal);
}

/**
 * The new folder has to be on the same disk as the one that it replaces. Blobs that were restored beside their own disk
 * would be hidden when that is next mounted.
 */
function requireMovable(folder: string): void {
  const found = lstatSync(folder, { throwIfNoEntry: false });
  if (!found || (found.isDirectory() && found.dev === statSync(dirname(folder)).dev)) return;
  throw new Rejection(
    "invalid",
    `${folder} is a link, a file or a mount point, which a restore cannot move aside; restore into another --data, and put the contents of its server folder in place of this one's`,
  );
}

async function build(source: Source, backup: BackupFolder, staging: string, server: string, options: RestoreOptions) {
  const path = join(staging, "state.sqlite");
  // The copy of a crashed server's folder has its last commits in a second file.
  for (const suffix of ["", "-wal", "-journal"]) {
    if (!existsSync(source.path + suffix)) continue;
    copyFileSync(source.path + suffix, path + suffix);
    chmodSync(path + suffix, 0o600);
  }
  if (source.sha256 && (await checksumOf(path)) !== source.sha256)
    throw new Rejection(
      "unavailable",
      `the state did not come back from ${staging} as it was written; check that disk`,
    );
  const damage = source.sha256 ? undefined : findDamage(path, "integrity_check");
  if (damage) throw damaged(backup, damage);
  const { position, receipt } = await withStateFile(path, "write", async ({ sqlite, db }) => {
    const position = await readPosition(db);
    if (!position) throw damaged(backup, "its state holds no cluster");
    return { position, receipt: takeReceipt(sqlite) };
  });

  const replaced = await positionIn(join(server, "state.sqlite"));
  if (replaced && replaced.clusterId !== position.clusterId) {
    throw new Rejection(
      "conflict",
      `${server} holds another cluster, ${replaced.clusterId}; move that folder away, or choose another --data`,
    );
  }
  const db = openSqlite(path);
  try {
    await migrate(db);
    const blobs = await restoreBlobs({ db, position, receipt }, backup, staging, server, options);
    // Clients' Hadoop configurations have these ports in them.
    for (const folder of [backup.path, server])
      unlessMissing(() => copyFileSync(join(folder, "ports.json"), join(staging, "ports.json")));
    const key = await restoreKey(db, [backup.path, server], staging);
    const takenAt = receipt?.takenAt ?? null;
    return { ...(await rewind(db, replaced, takenAt)), ...blobs, takenAt, key };
  } finally {
    await db.destroy();
  }
}

async function restoreBlobs(
  { db, position, receipt }: { db: Database; position: Position; receipt: Receipt | undefined },
  backup: BackupFolder,
  staging: string,
  server: string,
  { skipDamaged, report }: RestoreOptions,
): Promise<Pick<RestoreResult, "lost" | "bucket">> {
  const row = await db.selectFrom("blob_store").select(["id", "location"]).executeTakeFirst();
  // Of a cluster with its blobs in S3, a plain copy has only the state.
  const bucket = row && isBucket(row.location) ? { location: row.location, inUse: !receipt } : null;
  if (bucket?.inUse) return { lost: [], bucket };

  const blobs = new DiskBlobs(join(staging, "blobs"));
  // With an id of its own, the state cannot be started on the bucket, which may lack blobs that it names.
  const store = bucket ? randomUUID() : (row?.id ?? position.clusterId);
  await writeLabel(blobs, { cluster: position.clusterId, store }, true);
  await db
    .updateTable("blob_store")
    .set({ id: store, location: join(server, "blobs") })
    .execute();
  const faults = await new BlobCopier(backup.blobs, blobs, report).copy(namedBlobs(db));
  // A restore over a damaged state still has the blobs of the folder that it replaces.
  const rescuer = new BlobCopier(new DiskBlobs(join(server, "blobs")), blobs, report);
  const unrescued = await rescuer.copy(Readable.from(faults.keys()));
  const left: Faults = new Map([...faults].filter(([sha256]) => unrescued.has(sha256)));
  const lost = await describeLosses(db, left);

  const lostBefore = new Set(receipt?.lost);
  const [first, ...more] = lost.filter(({ sha256 }) => !lostBefore.has(sha256));
  if (!first || skipDamaged) return { lost, bucket };
  const others = more.length > 0 ? `, as well as ${plural(more.length, "other blob")}` : "";
  throw damaged(
    backup,
    `blob ${first.sha256} (${first.path ?? "a job's log or output"}) is ${first.fault}${others}`,
    "; or add --skip-damaged to restore all the rest",
  );
}

/** Returns where the earlier folder is now. */
function swap(staging: string, server: string): string | null {
  const data = dirname(server);
  handOver(staging, existsSync(server) ? server : data);
  syncPath(staging);
  let aside: string | null = null;
  if (existsSync(server)) {
    aside = `${server}.replaced-${new Date().toISOString().replace(/[-:]/g, "")}`;
    renameSync(server, aside);
  }
  renameSync(staging, server);
  syncPath(data);
  syncPath(dirname(data));
  return aside;
}

/** What root restores must belong to the account that the server runs as. */
function handOver(folder: string, model: string): void {
  const { uid, gid } = statSync(model);
  if (process.getuid?.() !== 0 || uid === 0) return;
  // The folder itself goes last, so that the account cannot change what is in it meanwhile.
  for (const name of [...readdirSync(folder, { recursive: true, encoding: "utf8" }), "."])
    lchownSync(join(folder, name), uid, gid);
}

function noBackup({ path }: BackupFolder): Rejection {
  const fix = existsSync(join(path, "state.dump"))
    ? "for a PostgreSQL dump, use pg_restore and then `creel restore --database`"
    : "give the folder that creel backup wrote, or a copy of a data folder's `server` folder";
  return new Rejection("invalid", `there is no backup of a SQLite cluster in ${path}; ${fix}`);
}

function damaged({ path }: BackupFolder, problem: string, more = ""): Rejection {
  return new Rejection(
    "invalid",
    `the backup in ${path} is damaged: ${problem}. Nothing was changed. Use another backup, or mend this one with creel backup if the cluster still exists${more}`,
  );
}

function explain(error: unknown, backup: BackupFolder, data: string): unknown {
  if (isCorruption(error)) return damaged(backup, messageOf(error));
  if (isDiskFull(error))
    return new Rejection("diskFull", `the disk that holds ${data} is full; free some space and run this again`);
  if (error instanceof Rejection || !codeOf(error)) return error;
  return new Rejection("unavailable", `cannot restore into ${data} (${messageOf(error)}); nothing was removed`);
}

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { Blobs } from "../../src/server/blobs/blobs.ts";
import { blobPath } from "../../src/storage/blobs/blob-store.ts";
import { DiskBlobs } from "../../src/storage/blobs/disk.ts";
import { openBucket } from "../../src/storage/blobs/open.ts";
import { BlobOwnership } from "../../src/storage/blobs/ownership.ts";
import { namedBlobs } from "../../src/storage/state/blob-names.ts";
import { migrate, migrations } from "../../src/storage/state/migrations.ts";
import { openSqlite } from "../../src/storage/state/sqlite.ts";
import { Store } from "../../src/storage/state/store.ts";
import { put } from "../support/blob-store-suite.ts";
import { newSandbox } from "../support/processes.ts";

const newFolder = () => new DiskBlobs(newSandbox().dir);

function newDatabase() {
  const db = openSqlite(newSandbox().path("state.sqlite"));
  onTestFinished(() => db.destroy());
  return db;
}

const blobsOf = (folder, db, leadingEpoch) =>
  new Blobs(
    folder,
    { db, write: (queries) => db.transaction().execute(queries), leadingEpoch },
    pino({ level: "silent" }),
  );

async function lead(db, folder, besideState = false) {
  const { leadership } = await Store.open(db, 1000);
  await new BlobOwnership(db, folder, besideState).claim(leadership.clusterId);
  return blobsOf(folder, db, () => leadership.epoch);
}

test("a state that is not beside its folder takes only that folder, and no other state does", async () => {
  const [db, folder] = [newDatabase(), newFolder()];
  for (const _ of [1, 2]) await lead(db, folder);
  await expect(lead(db, newFolder())).rejects.toThrow(/several servers need shared blobs/);
  for (const besideState of [true, false])
    await expect(lead(newDatabase(), folder, besideState)).rejects.toThrow(/belongs to another cluster/);
});

test("a state from before there was a choice has its blobs in its folder", async () => {
  const [db, folder] = [newDatabase(), newFolder()];
  await migrate(db, migrations.slice(0, 1));
  await db
    .insertInto("cluster")
    .values({ id: "old", timestamp: 1, epoch: 1, last_sequence: 0, last_serial: 0 })
    .execute();
  await db
    .insertInto("log_blobs")
    .values({ sha256: await put(folder, Buffer.from("kept")), shipped_at: 1 })
    .execute();
  await expect(lead(newDatabase(), folder)).rejects.toThrow(/holds blobs that are not this cluster's/);
  await new BlobOwnership(db, folder, true).check(1);
  await migrate(db);
  expect(await db.selectFrom("blob_store").selectAll().execute()).toMatchObject([
    { id: "old", location: "server/blobs" },
  ]);
  await lead(db, folder, true);
  await expect(lead(newDatabase(), folder)).rejects.toThrow(/belongs to another cluster, old/);
});

test("a server that has been replaced removes no blob, since its successor may be about to name it", async () => {
  const [db, folder] = [newDatabase(), newFolder()];
  const [replaced, leader] = [await lead(db, folder), await lead(db, folder)];
  const key = await put(folder, Buffer.from("just arrived"));
  await replaced.collect([key]);
  await replaced.collector.sweep(new AbortController().signal);
  expect(await folder.check(key, false)).toBe("intact");
  await leader.collect([key]);
  expect(await folder.check(key, false)).toBe("missing");
});

test("a server that has been replaced leaves a damaged blob to its successor", async () => {
  const [db, folder] = [newDatabase(), newFolder()];
  const [replaced, leader] = [await lead(db, folder), await lead(db, folder)];
  const key = await put(folder, Buffer.from("whole"));
  writeFileSync(join(folder.location, blobPath(key)), "changed");
  expect([await replaced.isIntact(key), await folder.check(key, true)]).toEqual([false, "damaged"]);
  expect([await leader.isIntact(key), await folder.check(key, true)]).toEqual([false, "missing"]);
});

test("rows that were read before a doubtful commit was settled do not condemn a blob", async () => {
  const [db, folder] = [newDatabase(), newFolder()];
  const { leadership } = await Store.open(db, 1000);
  const key = await put(folder, Buffer.from("named by that commit"));
  let isLoaded = false;
  const loadingMeanwhile = db.withPlugin({
    transformQuery: ({ node }) => node,
    async transformResult({ result }) {
      isLoaded ||= result.rows.some((row) => "epoch" in row);
      return result;
    },
  });
  const leadingEpoch = () => (isLoaded ? leadership.epoch : undefined);
  await blobsOf(folder, loadingMeanwhile, leadingEpoch).collect([key]);
  expect(await folder.check(key, false)).toBe("intact");
});

test("each blob that any table names is listed once, past a page", async () => {
  const db = newDatabase();
  await migrate(db);
  const names = Array.from({ length: 1200 }, (_, index) => String(index).padStart(64, "0"));
  await db
    .insertInto("cache_entries")
    .values(names.slice(0, 600).map((sha256) => ({ sha256, record: "" })))
    .execute();
  await db
    .insertInto("log_blobs")
    .values(names.slice(50).map((sha256) => ({ sha256, shipped_at: 0 })))
    .execute();
  const listed: string[] = [];
  for await (const name of namedBlobs(db)) listed.push(name);
  expect(listed).toEqual(names);
});

test.each([
  "",
  "/srv/blobs",
  "https://b.example/x",
  "s3://",
  "s3://bucket//x",
  "s3://bucket/a/../b",
  "s3://bucket/a b",
  "s3://host:9000/b",
])("--blobs %j is refused", (url) => expect(openBucket(url)).rejects.toThrow(/^--blobs must be s3:\/\/BUCKET/));

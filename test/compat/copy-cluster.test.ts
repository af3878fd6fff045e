import { randomBytes, randomUUID } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { GetObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect, test } from "vitest";
import { migrate, migrations } from "../../src/storage/state/migrations.ts";
import { openSqlite } from "../../src/storage/state/sqlite.ts";
import { blobPath, sha256 } from "../support/caches.ts";
import { scheduled } from "../support/jobs.ts";
import { expectRefusal, newSandbox, runningContainers } from "../support/processes.ts";
import { WebHdfs } from "../support/webhdfs.ts";
import { TestPostgres } from "./support/postgres.js";
import { type S3Server, startS3 } from "./support/s3.ts";

let s3: S3Server;
let postgres: TestPostgres;
beforeAll(async () => {
  [s3, postgres] = await Promise.all([startS3(), TestPostgres.start()]);
});
afterAll(() => Promise.all([s3?.close(), postgres?.close()]));

async function newMove() {
  const box = newSandbox();
  const [prefix, database] = [randomUUID(), await postgres.newDatabase()];
  const blobs = `s3://creel/${prefix}`;
  const target = ["--database", database, "--blobs", blobs];
  const options = { env: s3.env };
  const start = (...flags) => box.start(["copy-cluster", "--data", box.path("data"), ...target, ...flags], options);
  const copy = (...flags) => start(...flags).ended;
  const serve = () => box.startServer([...target, "--data", box.path("new")], options);
  const refusedServer = (...flags) =>
    box.creel(["server", "--port", "0", "--data", box.path("data"), ...flags], options);
  return { box, prefix, database, blobs, target, start, copy, serve, refusedServer };
}

const done = { code: 0, stdout: expect.stringMatching(/^The cluster is now in postgres:\/\/creel@/) };

test("[quick] a stopped cluster moves with its history, files and running work", async () => {
  const { box, copy, serve, prefix } = await newMove();
  const server = await box.startServer();
  await box.startAgent();
  const files = new WebHdfs(box, "ana");
  const large = randomBytes(4.5 * 1024 ** 2).toString("hex");
  await files.write("/user/ana/große Datei", large);
  const [source, damaged] = [await box.upload("cached"), await box.upload("damaged")];
  const ended = await box.run({ name: "naïve 🦀", tags: ["old"], command: "cat a", files: [{ source, as: "a" }] });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  const gate = box.gate();
  const running = await box.submit({ command: `${gate.wait}; echo lasted` });
  await runningContainers(box, running);
  const before = await box.app(ended.id);
  const { job } = await box.api("PUT", "/jobs/report", scheduled({ command: "cat a", files: [{ source, as: "a" }] }));
  expectRefusal(await copy(), /locked by another Creel server/);

  await server.kill();
  writeFileSync(blobPath(box, damaged), "changed");
  const copied = await copy();
  expect(copied).toMatchObject(done);
  expect(copied.stderr).toContain(`blob ${sha256("damaged")} is damaged`);
  expect(copied.stdout + copied.stderr).not.toContain(postgres.password);
  expect(await s3.keys(prefix)).toHaveLength(3);

  await serve();
  expect(await box.app(ended.id)).toEqual(before);
  expect(await box.log(ended.id)).toBe("cached");
  expect(sha256(await files.read("/user/ana/große Datei"))).toBe(sha256(large));
  expect(await box.api("GET", "/jobs/report")).toEqual(job);
  expect(await box.finished((await box.api("POST", "/jobs/report/run")).appId)).toMatchObject({ state: "succeeded" });
  gate.open();
  expect(await box.finished(running)).toMatchObject({ state: "succeeded" });
  expect((await box.run({ command: "cat a", files: [{ source, as: "a" }] })).stdout).toBe("cached");
  expectRefusal(await copy(), /already holds a cluster; give --database an empty database/);
});

test("a copy that is cut at any step is refused by servers, and finishes when it is run again", async () => {
  const { box, start, copy, serve, refusedServer, target, database, prefix } = await newMove();
  const server = await box.startServer();
  const sources = await Promise.all(Array.from({ length: 120 }, (_, index) => box.upload(`file ${index}`)));
  await server.kill("SIGTERM");

  const duringBlobs = start();
  await expect.poll(async () => (await s3.keys(prefix)).length, { interval: 5 }).toBeGreaterThan(3);
  await duringBlobs.kill();
  expectRefusal(await refusedServer(...target), /unfinished creel copy-cluster/);

  const blocker = await postgres.connect(database);
  await blocker.query("begin; lock table cache_entries");
  const duringRows = start();
  await expect.poll(() => postgres.query("select 1 from pg_locks where not granted", database)).toHaveLength(1);
  await duringRows.kill();
  await blocker.end();
  expect(await postgres.query("select * from cache_entries", database)).toEqual([]);
  expect(await copy()).toMatchObject(done);

  const label = { Bucket: "creel", Key: `${prefix}/creel-cluster.json` };
  const final = JSON.parse(await (await s3.client.send(new GetObjectCommand(label))).Body.transformToString());
  const beforeLastStep = { ...final, store: final.cluster, copying: final.store };
  await s3.client.send(new PutObjectCommand({ ...label, Body: JSON.stringify(beforeLastStep) }));
  expectRefusal(await refusedServer(...target), /has not finished; run it again/);
  expect(await copy()).toMatchObject(done);
  expect(JSON.parse((await copy("--json")).stdout)).toEqual({
    database: expect.stringMatching(/^postgres:/),
    blobs: expect.stringMatching(/^s3:/),
  });

  expectRefusal(await copy("--database", await postgres.newDatabase()), /already belongs to a cluster/);
  await serve();
  const { entries } = await box.api("GET", "/cache?limit=1000");
  expect(entries.map(({ key }) => `sha256:${key}`)).toEqual(sources.sort());
  expect(await s3.keys(prefix)).toHaveLength(121);
});

test("blobs that are in S3 already pass to the copy, and the source may no longer collect them", async () => {
  const { box, copy, serve, refusedServer, blobs } = await newMove();
  const server = await box.startServer(["--blobs", blobs], { env: s3.env });
  const files = new WebHdfs(box, "ana");
  await files.write("/user/ana/a", "stored");
  await server.kill();
  expectRefusal(await copy("--blobs", `${blobs}-other`), /in S3 already/);
  expect(await copy()).toMatchObject(done);
  expectRefusal(await refusedServer("--blobs", blobs), /handed to a copy/);
  expectRefusal(await copy("--database", await postgres.newDatabase()), /has it been copied before/);
  await serve();
  expect(await files.read("/user/ana/a")).toBe("stored");
});

test("the state of an older release is copied, and left as it was", async () => {
  const { box, copy, database } = await newMove();
  expectRefusal(await copy(), /holds no cluster's SQLite state/);
  const path = box.write("data/server/state.sqlite", "");
  const db = openSqlite(path);
  await migrate(db, migrations.slice(0, 1));
  await db
    .insertInto("cluster")
    .values({ id: "old", timestamp: 1, epoch: 7, last_sequence: 0, last_serial: 0 })
    .execute();
  await db.insertInto("issued_ids").values({ id: "a\0b", issued_at: 1.5 }).execute();
  await db.destroy();
  const before = sha256(readFileSync(path));
  for (const _ of [1, 2]) expect(await copy()).toMatchObject(done);
  expect(sha256(readFileSync(path))).toBe(before);
  expect(readdirSync(box.path("data/server"))).not.toContain("copying");
  expect(await postgres.query("select id, epoch::int from cluster", database)).toEqual([{ id: "old", epoch: 1007 }]);
});

test("blobs alone move to a bucket with any tool, and not back", async () => {
  const { box, refusedServer, blobs, prefix } = await newMove();
  const server = await box.startServer();
  const files = new WebHdfs(box, "ana");
  await files.write("/user/ana/a", "stored");
  await server.kill();
  const put = (path, Body) => s3.client.send(new PutObjectCommand({ Bucket: "creel", Key: `${prefix}/${path}`, Body }));
  await put(`${sha256("stored").slice(0, 2)}/${sha256("stored")}`, "stored");
  await put("creel-cluster.json", /\{.*\}/.exec((await refusedServer("--blobs", blobs)).stderr)[0]);
  const moved = await box.startServer(["--blobs", blobs], { env: s3.env });
  expect(await files.read("/user/ana/a")).toBe("stored");
  await moved.kill();
  expectRefusal(await refusedServer(), /add --blobs/);
});

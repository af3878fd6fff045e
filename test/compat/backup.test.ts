import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, cpSync, readFileSync, statSync } from "node:fs";
import { delimiter } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { backupCommands, expectFiles, logsShipped, storeFiles } from "../support/backups.ts";
import { expectRefusal, newSandbox, runningContainers } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { installFromCondaForge } from "./support/install.js";
import { example } from "./support/manual/examples.ts";
import { TestPostgres } from "./support/postgres.js";
import { type S3Server, startS3 } from "./support/s3.ts";

let s3: S3Server;
let postgres: TestPostgres;
beforeAll(async () => {
  [s3, postgres] = await Promise.all([startS3(), TestPostgres.start()]);
});
afterAll(() => Promise.all([s3?.close(), postgres?.close()]));

/** A new database and prefix, on which `follow` runs one of the manual's examples. */
async function newPlace(box) {
  const [BLOBS, CREEL_DATABASE] = [`creel/${randomUUID()}`, await postgres.newDatabase()];
  const env = { ...s3.env, CREEL_DATABASE };
  chmodSync(box.write("bin/creel", `#!/bin/sh\nexec node '${projectRoot}/bin/creel.js' "$@"`), 0o755);
  const tools = await installFromCondaForge("backup", ["rclone"]);
  const remote = { TYPE: "s3", PROVIDER: "Minio", ENV_AUTH: "true", ENDPOINT: s3.env.AWS_ENDPOINT_URL };
  const shellEnv = {
    ...env,
    ...Object.fromEntries(Object.entries(remote).map(([key, value]) => [`RCLONE_CONFIG_S3_${key}`, value])),
    ...{ BLOBS, BACKUP: box.path("backup"), HOME: box.dir },
    PATH: [box.path("bin"), postgres.bin, tools, process.env.PATH].join(delimiter),
  };
  const flags = ["--blobs", `s3://${BLOBS}`];
  return {
    follow: (script: string) => execFileSync("sh", ["-ec", script], { env: shellEnv, stdio: "pipe" }),
    serve: (...more) => box.startServer([...flags, ...more], { env }),
    creel: (...words) => box.creel(words, { env }),
    refusedServer: () => box.creel(["server", "--port", "0", "--data", box.path("data"), ...flags], { env }),
  };
}

const withoutLastStep = example.restoreS3.replace(/ &&\s+creel restore.*/, "");

test("a dump of PostgreSQL is refused by servers until creel restore has made it safe", async () => {
  const box = newSandbox();
  const [from, to] = [await newPlace(box), await newPlace(box)];
  const adminToken = () => readFileSync(box.path("data/admin.token"), "utf8").trim();
  await (await from.serve("--auth", "token")).kill("SIGTERM");
  const token = adminToken();
  const server = await from.serve();
  await box.startAgent();
  const ended = await box.run({ command: "echo before" });
  await logsShipped(box);
  await storeFiles(box, ["kept"]);
  const waiting = await box.submit({ command: "true", placement: { require: { node: "birch" } } });
  const service = await box.submit({ type: "service", command: box.gate().wait });
  const running = await runningContainers(box, service);
  from.follow(example.backUpS3);
  expect(statSync(box.path("backup")).mode & 0o077).toBe(0);
  const later = await box.submit({ command: "true" });
  expectRefusal(await from.creel("restore", "--database"), /a server is running on postgres:.*stop all/);
  expectRefusal(await from.creel("backup", "--data", box.path("data"), box.path("other")), /use pg_dump/);
  await server.kill("SIGTERM");

  expectRefusal(await to.creel("restore", "--database"), /holds no cluster; load the dump/);
  to.follow(withoutLastStep);
  expectRefusal(await to.refusedServer(), /loaded from a dump of a running cluster.*`creel restore --database`/);
  const restored = await to.creel("restore", "--database", "--json");
  expect(JSON.parse(restored.stdout)).toMatchObject({ ended: [waiting], services: [service] });
  const next = await to.serve();
  expect(await box.log(ended.id)).toBe("before\n");
  await expectFiles(box, ["kept"]);
  expect(await box.app(waiting)).toMatchObject({ state: "failed", reason: "restored" });
  await expect(box.api("PUT", `/apps/${later}`, { command: "true" })).rejects.toThrow(/may have run already/);
  expect(await box.run({ command: "true" })).toMatchObject({ state: "succeeded" });
  expect(await runningContainers(box, service)).toEqual(running);

  // A crash leaves the lease held too, and must not be taken for a restore.
  await next.kill();
  await to.serve("--auth", "token");
  await expect(box.api("GET", "/apps", undefined, token)).rejects.toThrow(/^401/);
  await box.api("GET", "/apps", undefined, adminToken());
});

test("a stopped cluster that is moved by a dump needs no restore, and keeps its waiting jobs", async () => {
  const box = newSandbox();
  const [from, to] = [await newPlace(box), await newPlace(box)];
  const server = await from.serve();
  const waiting = await box.submit({ command: "true" });
  await server.kill("SIGTERM");
  from.follow(example.backUpS3);
  to.follow(withoutLastStep);
  await to.serve();
  expect(await box.app(waiting)).toMatchObject({ state: "waiting" });
});

test("[quick] a cluster on SQLite and S3 is backed up with its blobs, and restored without the bucket", async () => {
  const box = newSandbox();
  const { backUp, startBackup, restore } = backupCommands(box);
  const [prefix, options] = [randomUUID(), { env: s3.env }];
  const flags = ["--blobs", `s3://creel/${prefix}`];
  const server = await box.startServer(flags, options);
  await storeFiles(box, ["one", "two"]);
  expect(await backUp(options)).toMatchObject({ copiedBlobs: 2 });
  expectRefusal(await startBackup({ env: { ...s3.env, AWS_SECRET_ACCESS_KEY: "wrong" } }).ended, /s3:\/\/creel/);
  await server.kill();
  cpSync(box.path("data/server"), box.path("plain"), { recursive: true });

  expect((await restore()).bucket).toEqual({ location: flags[1], inUse: false });
  const onBucket = await box.creel(["server", "--port", "0", "--data", box.path("data"), ...flags], options);
  expectRefusal(onBucket, /leave --blobs out/);
  const restored = await box.startServer();
  await expectFiles(box, ["one", "two"]);
  await restored.kill();

  expect((await restore({ folder: "plain" })).bucket).toEqual({ location: flags[1], inUse: true });
  await box.startServer(flags, options);
  await expectFiles(box, ["one", "two"]);
});

test("the SQLite state that copy-cluster has left behind is not backed up in the cluster's place", async () => {
  const box = newSandbox();
  const { backUp, startBackup } = backupCommands(box);
  await (await box.startServer()).kill("SIGTERM");
  const target = ["--database", await postgres.newDatabase(), "--blobs", `s3://creel/${randomUUID()}`];
  await box.creel(["copy-cluster", "--data", box.path("data"), ...target], { env: s3.env });
  expectRefusal(await startBackup().ended, /has been copied to postgres:.*pg_dump/);
  await box.startServer();
  await backUp();
});

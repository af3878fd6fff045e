import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { installFromCondaForge } from "./support/install.js";
import { TestPostgres } from "./support/postgres.js";
import { startS3 } from "./support/s3.ts";

/** Backs a running cluster up and restores it elsewhere, with the very commands that the manual has under this heading. */
async function moveByBackup(heading: string, places: { flags?: string[]; env?: object }[], programs: string[] = []) {
  const manual = readFileSync(join(projectRoot, "docs/production.md"), "utf8");
  const [backUp, restore] = manual.slice(manual.indexOf(`### ${heading}`)).matchAll(/```sh\n(.*?)```/gs);
  const PATH = [...programs, await installFromCondaForge("backup", ["rclone", "sqlite"]), process.env.PATH].join(
    delimiter,
  );
  const [from, to] = places.map((place) => ({ ...place, box: newSandbox() }));
  const run = ([, script], { box, env }) =>
    execFileSync("sh", ["-ec", script], {
      env: { PATH, HOME: box.dir, DATA: box.path("data"), BACKUP: from.box.path("backup"), ...env },
    });

  const server = await from.box.startServer(from.flags, { env: from.env });
  await from.box.startAgent();
  const files = [{ source: await from.box.upload("from the cache"), as: "note" }];
  const ended = await from.box.run({ command: "echo before", files });
  await from.box.request("PUT", "/webhdfs/v1/tmp/kept?op=CREATE&data=true", { body: "from the store" });
  const waiting = await from.box.submit({ command: "cat note", files, placement: { require: { node: "birch" } } });
  // Only once its log is shipped does the agent let a container go.
  await expect.poll(() => readdirSync(from.box.path("ash/agent/containers"))).toEqual([]);
  run(backUp, from);
  await server.kill("SIGTERM");

  run(restore, to);
  await to.box.startServer(to.flags, { env: to.env });
  await to.box.startAgent("birch");
  expect(await to.box.log(ended.id)).toBe("before\n");
  expect((await to.box.request("GET", "/webhdfs/v1/tmp/kept?op=OPEN&data=true")).text).toBe("from the store");
  expect(await to.box.finished(waiting)).toMatchObject({ state: "succeeded" });
  expect(await to.box.log(waiting)).toBe("from the cache");
}

test("a cluster on SQLite and a folder is backed up and restored", () => moveByBackup("SQLite and a folder", [{}, {}]));

test("a cluster on PostgreSQL and S3 is backed up and restored", async () => {
  const [postgres, s3] = await Promise.all([TestPostgres.start(), startS3()]);
  onTestFinished(() => Promise.all([postgres.close(), s3.close()]));
  const remote = {
    RCLONE_CONFIG_S3_TYPE: "s3",
    RCLONE_CONFIG_S3_PROVIDER: "Minio",
    RCLONE_CONFIG_S3_ENDPOINT: s3.env.AWS_ENDPOINT_URL,
    RCLONE_CONFIG_S3_ACCESS_KEY_ID: s3.env.AWS_ACCESS_KEY_ID,
    RCLONE_CONFIG_S3_SECRET_ACCESS_KEY: s3.env.AWS_SECRET_ACCESS_KEY,
  };
  const place = async (BLOBS: string) => ({
    flags: ["--blobs", `s3://${BLOBS}`],
    env: { ...s3.env, ...remote, BLOBS, CREEL_DATABASE: await postgres.newDatabase() },
  });
  await moveByBackup("PostgreSQL and S3", [await place("creel/first"), await place("creel/restored")], [postgres.bin]);
});

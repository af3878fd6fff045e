import { copyFileSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { WebHdfs } from "../support/webhdfs.ts";
import { installFlink } from "./support/flink.ts";
import { clientPackages } from "./support/fs-shell.ts";
import { installFromMaven, runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import { browse, jvmOptions, startYarnJob } from "./support/yarn-job.ts";

test("a Flink job runs in application mode on other machines, with tokens on, and shows its page", async () => {
  const { box, client } = await startMachines();
  const home = join(client.home, "flink");
  await installFlink(home);
  const hadoop = await installFromMaven("hadoop-client", clientPackages);
  for (const jar of hadoop.split(delimiter).filter((path) => basename(path).startsWith("hadoop-client-")))
    copyFileSync(jar, join(home, "lib", basename(jar)));
  const source = join(import.meta.dirname, "support/Sums.java");
  await runProgram(
    "javac",
    ["-cp", join(home, "lib/flink-dist-1.20.1.jar"), "-proc:none", "-d", ".", source],
    client.home,
  );
  await runProgram("jar", ["--create", "--file", "sums.jar", "--main-class", "Sums", "Sums.class"], client.home);

  const settings = {
    // A node has room for only one of the two.
    "yarn.appmaster.vcores": 2,
    "yarn.containers.vcores": 2,
    ...Object.fromEntries(["jobmanager", "taskmanager", "client"].map((of) => [`env.java.opts.${of}`, jvmOptions])),
  };
  const flags = Object.entries(settings).map((pair) => `-D${pair.join("=")}`);
  const command = [join(home, "bin/flink"), "run-application", "-t", "yarn-application", ...flags];
  const job = startYarnJob(box, client, [...command, "sums.jar", "webhdfs://oak:8088/tmp/sums"], {
    FLINK_HOME: home,
    JVM_ARGS: jvmOptions,
  });
  const id = await job.submitted();
  expect((await job.submit.ended).code).toBe(0);

  const page = await browse(client, `http://oak:8088/proxy/${id}/`);
  expect(page).toMatchObject({ status: 200, text: expect.stringContaining("Apache Flink Web Dashboard") });
  const overview = async () => JSON.parse((await browse(client, `${page.url}overview`)).text);
  await expect
    .poll(overview, { timeout: 480_000, interval: 500 })
    .toMatchObject({ taskmanagers: 1, "jobs-running": 1 });

  const files = new WebHdfs(box, "ana", client.env.CREEL_TOKEN);
  await files.write("/tmp/sums/gate", "");
  expect(await box.finished(id)).toMatchObject({ state: "succeeded", user: "ana" });
  const answer = (await files.read("/tmp/sums/answer")).trim().split("\n").sort();
  expect(answer).toEqual(["(0,16668333)", "(1,16661667)", "(2,16665000)"]);
  expect((await box.containers(id)).map(({ node }) => node).sort()).toEqual(["ash", "birch"]);
  expect(await files.names("/user/ana/.flink")).toEqual([]);
});

import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { expectWorkingPages, installSpark, submitSpark } from "./support/spark.ts";
import { heldWithoutExecutors, withShuffleService } from "./support/spark-shuffle.ts";
import { jvmOptions, startYarnJob } from "./support/yarn-job.ts";

/** Without tokens, as on a laptop. */
async function startOneMachine() {
  const box = newSandbox();
  await box.startServer();
  await box.startAgent("ash", ["--resources", "cpus:3;mem:4096"]);
  return { box, client: { home: box.dir, prefix: [], env: { SPARK_LOCAL_IP: "127.0.0.1" } } };
}

const onLoopback = {
  "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
  "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
};

test("Spark 3.5 runs in cluster mode, shows its pages, and reads the Parquet that it has written", async () => {
  const home = await installSpark("3.5.7");
  const { box, client } = await startOneMachine();
  const job = await submitSpark(box, client, {
    home,
    mode: "cluster",
    phases: ["work:seen", "table"],
    conf: onLoopback,
  });
  await job.shuffled();
  await expectWorkingPages(client, job);
  await job.open("seen");
  await job.expectSuccess();
});

test("Spark's executor gets a GPU, and its master goes to the node with a label", async () => {
  const home = await installSpark();
  const { box, client } = await startOneMachine();
  await box.startAgent("birch", ["--resources", "cpus:2;mem:4096;gpus:1"]);
  await box.startAgent("cedar", ["--resources", "cpus:1;mem:1024", "--attributes", "label:steady"]);
  const script = `#!/bin/sh\necho "{\\"name\\": \\"gpu\\", \\"addresses\\": [\\"$CUDA_VISIBLE_DEVICES\\"]}"\n`;
  const job = await submitSpark(box, client, {
    home,
    mode: "client",
    phases: ["work"],
    conf: {
      ...onLoopback,
      "spark.yarn.am.nodeLabelExpression": "steady",
      "spark.executor.resource.gpu.amount": 1,
      "spark.task.resource.gpu.amount": 0.5,
      "spark.executor.resource.gpu.discoveryScript": box.write("gpus.sh", script, { mode: 0o755 }),
    },
  });
  await job.expectSuccess();
  expect(await job.reports()).toMatchObject([{ gpus: ["0"] }]);
  expect(await box.containers(job.id)).toMatchObject([{ node: "cedar" }, { node: "birch", gpus: [0] }]);
});

test("two agents with one host name each serve their removed executor's shuffle blocks", async () => {
  const home = await installSpark();
  const box = newSandbox();
  await box.startServer();
  // Spark resolves this link in the folders that it registers.
  symlinkSync(dirname(box.write("disk/note", "")), box.path("birch"));
  for (const name of ["ash", "birch"]) await box.startAgent(name, ["--resources", "cpus:4;mem:4096"]);
  const client = { home: box.dir, prefix: [], env: { SPARK_LOCAL_IP: "127.0.0.1" } };
  const conf = { ...onLoopback, ...withShuffleService, "spark.shuffle.service.port": await freePort() };
  const job = await submitSpark(box, client, {
    home,
    mode: "client",
    phases: ["hold", "rest:removed", "reread"],
    conf,
  });
  const { shuffledBy } = await heldWithoutExecutors(box, job);
  await job.open("removed");
  await job.expectSuccess();
  expect((await job.reports()).at(-1)).toMatchObject({ phase: "reread", shuffledBy });
});

test("a Spark job with push-based shuffle fails, and is told what to set", async () => {
  const home = await installSpark();
  const { box, client } = await startOneMachine();
  const conf = {
    ...onLoopback,
    "spark.shuffle.service.enabled": true,
    "spark.shuffle.service.port": await freePort(),
    "spark.shuffle.push.enabled": true,
    "spark.shuffle.registration.maxAttempts": 1,
    "spark.executor.maxNumFailures": 1,
    "spark.yarn.maxAppAttempts": 1,
  };
  const job = await submitSpark(box, client, { home, mode: "client", phases: ["work"], conf });
  const { code, stderr } = await job.submit.ended;
  expect(code).not.toBe(0);
  expect(stderr).toContain("push-based shuffle is not supported; set spark.shuffle.push.enabled=false");
});

test.each([
  ["4.1.2", 3, { "spark.yarn.maxAppAttempts": 3 }],
  ["3.5.7", 2, {}],
])(
  "a job that fails in Spark %s gets %i attempts with %j, and leaves no staging folder",
  async (version, count, more) => {
    const home = await installSpark(version);
    const { box, client } = await startOneMachine();
    const noExecutors = { "spark.dynamicAllocation.enabled": true, "spark.executor.instances": 0 };
    const conf = { ...onLoopback, ...noExecutors, ...more };
    const job = await submitSpark(box, client, { home, mode: "cluster", phases: ["fail"], conf });
    expect((await job.submit.ended).code).toBe(1);
    expect(await box.finished(job.id)).toMatchObject({ state: "failed" });
    expect(await job.masters()).toHaveLength(count);
    await job.expectNoStagingFolder();
  },
);

test("Spark's executor is charged for a custom resource", async () => {
  const home = await installSpark();
  const { box, client } = await startOneMachine();
  await box.startAgent("birch", ["--resources", "cpus:3;mem:4096;licence:1"]);
  const conf = { ...onLoopback, "spark.yarn.executor.resource.licence.amount": 1 };
  const job = await submitSpark(box, client, { home, mode: "cluster", phases: ["work"], conf });
  await job.expectSuccess();
  expect((await box.containers(job.id))[1]).toMatchObject({ node: "birch", resources: { custom: { licence: 1 } } });
});

test.each(["4.1.2", "3.5.7"])(
  "with tokens on, Spark %s still runs with --master local after `creel env`",
  async (version) => {
    const home = await installSpark(version);
    const box = newSandbox();
    await box.startServer(["--auth", "token"]);
    const CREEL_TOKEN = readFileSync(box.path("data/admin.token"), "utf8").trim();
    const client = { home: box.dir, prefix: [], env: { CREEL_TOKEN, SPARK_LOCAL_IP: "127.0.0.1" } };
    const flags = ["--master", "local", "--conf", "spark.ui.port=0"];
    const command = [join(home, "bin/spark-submit"), ...flags, join(home, "examples/src/main/python/pi.py")];
    const { submit } = startYarnJob(box, client, command, { SPARK_HOME: home, SPARK_SUBMIT_OPTS: jvmOptions });
    expect(await submit.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("Pi is roughly 3.1") });
  },
);

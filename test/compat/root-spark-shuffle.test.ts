import { chmodSync, existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { endedExecutor } from "../support/spark-executor.ts";
import { callFrame } from "../support/spark-shuffle.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";
import { runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import { installSpark, submitSpark } from "./support/spark.ts";
import { blockFiles, heldWithoutExecutors, withShuffleService } from "./support/spark-shuffle.ts";

/** Each user has a uid of their own, and a node has room for one executor and two masters. */
async function startSite(version: string, tls: boolean) {
  const spark = await installSpark(version);
  const site = await startMachines({ installed: [spark], tls, agentFlags: ["--resources", "cpus:5;mem:6144"] });
  const nodes = await site.box.api("GET", "/nodes");
  expect(JSON.stringify(nodes)).toMatch(/"separation":"[^"]*sandbox/);
  return { ...site, home: site.installedAt(spark) };
}

const cachedToo = { ...withShuffleService, "spark.shuffle.service.fetch.rdd.enabled": true };

/** The same containers have computed all that every later phase has read, though they had ended. */
async function expectNothingRecomputed(job, { shuffledBy, cachedBy }) {
  const reports = (await job.reports()).filter((report) => report.shuffledBy);
  expect(reports.length).toBeGreaterThan(1);
  for (const report of reports) expect(report).toMatchObject({ shuffledBy, cachedBy });
}

test("over TLS, Spark reads its removed executors' blocks across crashes of the agents, and another application cannot", async () => {
  const { box, client, clientOf, daemons, home } = await startSite("4.1.2", true);
  const job = await submitSpark(box, client, {
    home,
    mode: "cluster",
    phases: ["hold", "rest:removed", "reread:crashed", "inspect", "drop", "rest:dropped", "table"],
    // A busy test machine can take longer to start an agent than the 15 s for which Spark tries by default.
    conf: { ...cachedToo, "spark.shuffle.io.maxRetries": 12 },
  });
  const held = await heldWithoutExecutors(box, job);
  expect(blockFiles(box, job.id)).toHaveLength(8);

  const nodes = JSON.parse((await box.request("GET", "/ws/v1/cluster/nodes")).text).nodes.node.map(({ id }) => id);
  const services = [...nodes, "ash:7337"];
  const intruder = await submitSpark(box, await clientOf("bo"), {
    home,
    mode: "client",
    phases: ["hold", "intrude"],
    conf: {
      ...withShuffleService,
      "spark.test.victim": job.id,
      "spark.test.services": services.join(),
    },
  });
  await intruder.expectSuccess();
  expect((await intruder.reports()).at(-1).outcomes).toEqual(
    services.map(() => ({
      asItself: expect.stringContaining(`a client of ${intruder.id} may not use the blocks of`),
      asVictim: expect.stringContaining("has another secret"),
      asNobody: expect.stringContaining("must authenticate first"),
    })),
  );

  for (const name of ["ash", "birch"]) await daemons[name].process.kill();
  await Promise.all([daemons.ash.start(), daemons.birch.start()]);
  await job.open("removed");
  await job.shuffled();
  // This time a fetch meets the crash. The other node has the driver, whose log stays readable.
  const [master] = await job.masters();
  const victim = master.node === "ash" ? "birch" : "ash";
  await daemons[victim].process.kill();
  await job.until(() => wasRetried(box, job));
  await daemons[victim].start();
  await job.shuffled();
  await job.open("crashed");

  await job.until(async () => (await job.reports()).some(({ phase }) => phase === "drop"));
  expect(blockFiles(box, job.id)).toEqual([]);
  await job.open("dropped");
  await job.expectSuccess();
  await expectNothingRecomputed(job, held);
  expect((await job.reports()).find(({ phase }) => phase === "inspect")).toMatchObject({
    causes: ["NETWORK_ISSUE"],
    dirs: [1, 2].map(() => expect.stringContaining(`/apps/${job.id}/blockmgr-`)),
  });
});

test("Spark 3.5 does so with SASL, from a client, with a site's own port and name for the service", async () => {
  const { box, client, home } = await startSite("3.5.7", false);
  const job = await submitSpark(box, client, {
    home,
    mode: "client",
    phases: ["hold", "rest:removed", "reread", "table"],
    conf: {
      ...cachedToo,
      "spark.shuffle.service.port": 7447,
      "spark.shuffle.service.name": "spark3_shuffle",
      // Every block then goes to the reader's disk as it arrives, which takes another kind of request.
      "spark.network.maxRemoteBlockSizeFetchToMem": 1,
    },
  });
  const held = await heldWithoutExecutors(box, job);
  await job.open("removed");
  await job.expectSuccess();
  await expectNothingRecomputed(job, held);
});

test("[quick] without tokens, an application with no secret is served to the cluster's accounts and to no other", async () => {
  const box = newSandbox();
  chmodSync(box.dir, 0o755);
  const server = await box.startServer();
  await box.startAgent("ash", ["--run-as", "nobody"]);
  const app = await endedExecutor(box, await YarnRpc.of(box), { "spark.shuffle.service.port": 0 }, "");
  const script = `import socket
with socket.create_connection(("127.0.0.1", ${app.port})) as service:
    service.sendall(bytes.fromhex("${callFrame(app.register).toString("hex")}"))
    answer = service.recv(999)
    print("registered" if answer[8] == 4 else answer)`;
  const registerAs = (user: string) =>
    runProgram("setpriv", [`--reuid=${user}`, "/usr/bin/python3", "-c", script], "/");
  expect(await registerAs("daemon")).toContain("must authenticate first");
  await server.kill();
  expect(await registerAs("nobody")).toBe("registered\n");
});

/** Read on the nodes, since one has no agent. */
async function wasRetried(box, job) {
  const logs = (await job.executors()).map(({ id, node }) => box.path(node, "agent/containers", id, "logs/stderr"));
  return logs.some((path) => existsSync(path) && readFileSync(path, "utf8").includes("Retrying fetch"));
}

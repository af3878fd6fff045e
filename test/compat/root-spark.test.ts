import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import {
  expectWorkingPages,
  installSpark,
  killJvm,
  logLinksOverTls,
  type SparkJob,
  submitSpark,
} from "./support/spark.ts";
import { browse } from "./support/yarn-job.ts";

/** A node has room for one executor, and for a master beside it. */
async function submitOnMachines(job: Omit<SparkJob, "home">, options = {}) {
  const spark = await installSpark();
  const site = await startMachines({ installed: [spark], ...options });
  return { ...site, job: await submitSpark(site.box, site.client, { home: site.installedAt(spark), ...job }) };
}

/** Kills an executor, and waits until its replacement has done some work. */
async function replaceExecutor(box, job, victim) {
  const known = (await box.containers(job.id)).map(({ id }) => id);
  killJvm(box, victim);
  await job.shuffled(({ containers }) => containers.some((id) => !known.includes(id)));
  const { exit } = (await box.containers(job.id)).find(({ id }) => id === victim.id);
  expect(exit).toMatchObject({ cause: "exited", code: 137 });
}

test("[quick] Spark takes its jars from the cache, shuffles between two machines, shows its pages, and writes and reads Parquet", async () => {
  const { box, client, daemons, job } = await submitOnMachines({
    mode: "cluster",
    homeOnNodes: null,
    phases: ["work:seen", "table"],
    conf: { "spark.executor.instances": 2 },
  });
  await job.shuffled(({ containers }) => containers.length === 2);
  expect((await job.executors()).map(({ node }) => node).sort()).toEqual(["ash", "birch"]);
  const base = await expectWorkingPages(client, job);

  const [master] = await job.masters();
  const log = await box.api("GET", `/containers/${master.id}/logs/stderr`);
  const [, port] = /service 'SparkUI \(HTTPS\)' on port (\d+)/.exec(log);
  expect(await browse({ ...client, env: {} }, `${base}jobs/`)).toMatchObject({ status: 401 });
  // Spark believes the cookie of whoever has the proxy's address, as a job on the server's machine does.
  const curl = ["curl", "--silent", "--show-error", "--insecure", "--noproxy", "*", "--cookie", "proxy-user=ana"];
  const [program, ...asProxy] = [...daemons.oak.prefix, ...curl, `https://${master.host}:${port}/jobs/`];
  await expect(runProgram(program, asProxy)).rejects.toThrow(/alert (bad certificate|certificate required)/);

  await job.open("seen");
  await job.expectSuccess();
  expect(job.submit.stderr).toMatch(/Not copying webhdfs:\/\/oak:8088\/sharedcache\/\S+\/creel-spark-jars.tar/);
  expect(job.submit.stderr).not.toContain("__spark_libs__");
  expect(await box.app(job.id)).toMatchObject({ user: "ana", containers: 3 });
  expect(await browse(client, `${base}jobs/`)).toMatchObject({ status: 200, url: expect.stringContaining(":8088/") });
});

test("in client mode, executors come and go with the work, and a killed one is replaced", async () => {
  const { box, client, job } = await submitOnMachines({
    mode: "client",
    phases: ["work:grown", "rest:shrunk", "table"],
    conf: {
      "spark.executor.instances": 0,
      "spark.dynamicAllocation.enabled": true,
      "spark.dynamicAllocation.shuffleTracking.enabled": true,
      "spark.dynamicAllocation.shuffleTracking.timeout": "10s",
      "spark.dynamicAllocation.executorIdleTimeout": "10s",
    },
  });
  await job.shuffled(({ containers }) => containers.length === 2);
  await expectWorkingPages(client, job);
  await replaceExecutor(box, job, (await job.executors())[0]);

  await job.open("grown");
  await job.until(async () => (await job.executors()).length === 0);
  expect(await box.app(job.id)).toMatchObject({ state: "running" });
  await job.open("shrunk");
  await job.expectSuccess();
});

test("over TLS, a killed master gets a second attempt, which outlasts a crash of the server and of an agent", async () => {
  const site = await submitOnMachines({ mode: "cluster", phases: ["work:done"], conf: logLinksOverTls }, { tls: true });
  const { box, client, daemons, job } = site;
  await job.shuffled();
  killJvm(box, (await job.masters())[0]);
  await job.until(async () => (await job.masters()).length === 2);
  await job.shuffled();
  const executors = await job.executors();
  expect(executors).toMatchObject([{ attempt: 2 }]);

  await daemons.oak.process.kill();
  await job.until(() => /Retrying connect to server|Retrying after sleeping/.test(job.submit.stderr));
  await daemons.oak.start();
  await job.shuffled();
  const { id, node } = (await job.masters())[1];
  for (const name of ["ash", "birch"]) await daemons[name].process.kill();
  // Without its agent, a log can be read only on the node.
  const reported = () => statSync(box.path(node, "agent/containers", id, "logs/stdout")).size;
  await expect.poll(reported).toBeGreaterThan(reported());
  await Promise.all([daemons.ash.start(), daemons.birch.start()]);
  expect(await job.executors()).toEqual(executors);

  // The master's tokens for the server and the nodes are from before the crashes.
  await replaceExecutor(box, job, executors[0]);
  await expectWorkingPages(client, job);
  await job.open("done");
  await job.expectSuccess();
  expect((await job.masters()).map(({ exit }) => exit.code)).toEqual([137, 0]);
});

test("a job outlasts a change of leader, and gets an executor from the new one and writes its answer there", async () => {
  const site = await submitOnMachines({ mode: "cluster", phases: ["work:done"] }, { standby: true });
  const { box, client, daemons, follow, job } = site;
  await job.shuffled();
  const executors = await job.executors();

  await daemons.oak.process.kill();
  await follow("pine");
  await job.shuffled();
  expect(await job.executors()).toEqual(executors);
  await replaceExecutor(box, job, executors[0]);
  expect((await expectWorkingPages(client, job, `http://pine:8088/proxy/${job.id}/`)).hostname).toBe("pine");
  await job.open("done");
  await job.expectSuccess();
  expect(await job.masters()).toHaveLength(1);
});

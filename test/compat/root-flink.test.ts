import { expect, test } from "vitest";
import { setUpFlink, submitFlink, sumsIn } from "./support/flink.ts";
import { runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import { rightSums } from "./support/spark.ts";
import { browse } from "./support/yarn-job.ts";

test("a Flink job runs in application mode on other machines, with tokens on, and shows its page", async () => {
  const { box, client } = await startMachines();
  // A node has room for only one of the two.
  const job = await submitFlink(box, client, { "yarn.appmaster.vcores": 2, "yarn.containers.vcores": 2 });
  await job.expectSuccess();
  expect((await box.containers(job.id)).map(({ node }) => node).sort()).toEqual(["ash", "birch"]);
});

test("a session takes, lists and cancels its owner's jobs after a restart of the server, and refuses another user's client", async () => {
  const { box, client, clientOf, daemons } = await startMachines();
  const [asAna, asBo] = await Promise.all([client, await clientOf("bo")].map((each) => setUpFlink(box, each)));
  const session = asAna(["yarn-session.sh", "--detached"]);
  const id = await session.submitted();
  expect((await session.submit.ended).code).toBe(0);
  // The client and the TaskManager now get a certificate that is issued anew.
  await daemons.oak.process.kill();
  await daemons.oak.start();
  const flink = (start, words: string[], operands: string[] = []) => {
    const settings = { "yarn.application.id": id, "rest.retry.max-attempts": 0 };
    return start(["flink", ...words, "-t", "yarn-session"], settings, operands).submit.ended;
  };

  const run = await flink(asAna, ["run", "--detached"], sumsIn(box, "/tmp/never"));
  const [, jobId] = /submitted with JobID (\w+)/.exec(run.stdout) ?? expect.fail(run.stdout + run.stderr);
  expect(await flink(asBo, ["cancel"], [jobId])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("SSLHandshakeException"),
  });
  const overview = async () => JSON.parse((await browse(client, `${box.url}/proxy/${id}/overview`)).text);
  await expect.poll(overview).toMatchObject({ taskmanagers: 1, "slots-available": 0 });
  expect((await flink(asAna, ["list"])).stdout).toContain(`${jobId} : sums (RUNNING)`);
  expect((await flink(asAna, ["cancel"], [jobId])).stdout).toContain(`Cancelled job ${jobId}`);
  await box.kill(id);
});

test("a user's own key for the internal ports works beside Creel's for the REST port", async () => {
  const { box, client } = await startMachines();
  const pair = ["-genkeypair", "-alias", "flink", "-dname", "CN=flink", "-keyalg", "RSA"];
  await runProgram("keytool", [...pair, "-keystore", "own.p12", "-storepass", "their own"], client.home);
  const internal = {
    enabled: true,
    keystore: "own.p12",
    truststore: "own.p12",
    ...Object.fromEntries(["keystore", "key", "truststore"].map((of) => [`${of}-password`, "their own"])),
  };
  const job = await submitFlink(box, client, {
    "yarn.ship-files": "own.p12",
    "security.ssl.algorithms": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    ...Object.fromEntries(Object.entries(internal).map(([name, value]) => [`security.ssl.internal.${name}`, value])),
  });
  const [master] = await box.containers(job.id);
  const log = await box.api("GET", `/containers/${master.id}/logs/jobmanager.log`);
  expect(log.match(/-Dsecurity\.ssl\.\w+\.keystore=\S+/g)).toEqual(["-Dsecurity.ssl.rest.keystore=creel-user.jks"]);
  await job.expectSuccess();
});

test("a session of Flink 2 runs a job on a TaskManager that is raised to the minimum allocation", async () => {
  const { box, client } = await startMachines({ settings: "minimumAllocation: { mem: 2G }" });
  const flink = await setUpFlink(box, client, "2.2.0");
  const session = flink(["yarn-session.sh", "--detached"]);
  const id = await session.submitted();
  expect((await session.submit.ended).code).toBe(0);
  const run = await flink(["flink", "run", "-t", "yarn-session"], { "yarn.application.id": id }, ["sums.jar"]).submit
    .ended;
  expect(run.stdout.match(/^\(\d,\d+\)$/gm)?.sort(), run.stderr).toEqual(rightSums.map((pair) => `(${pair})`));
  // A grant that Flink could not match to its ask would be given back, and asked for again.
  expect(await box.containers(id)).toMatchObject([{ resources: { mem: 2048 } }, { resources: { mem: 2048 } }]);
  await box.kill(id);
});

import { copyFileSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { parseCredentials } from "../../src/hadoop/security/credentials.ts";
import { tokenKinds } from "../../src/hadoop/security/token-kinds.ts";
import { liveContainers } from "../support/processes.ts";
import { newValue, setSecret } from "../support/secrets.ts";
import { readableIn, type Secrets, startCapture } from "./support/capture.ts";
import { submitFlink } from "./support/flink.ts";
import { runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import { expectWorkingPages, installSpark, logLinksOverTls, submitSpark } from "./support/spark.ts";
import { jvmOptions } from "./support/yarn-job.ts";

const [marker, stored] = [newValue(), newValue()];

/** Captures all that crosses the network, Spark's and Flink's own ports included, and each node's own use of its port. */
async function startWatchedSite(tls: boolean) {
  const sparks = { cluster: await installSpark(), client: await installSpark("3.5.7") };
  const site = await startMachines({
    installed: Object.values(sparks),
    tls,
    agentFlags: ["--resources", "cpus:8;mem:8192"],
  });
  const { box, hub, daemons } = site;
  const listed = JSON.parse((await box.request("GET", "/ws/v1/cluster/nodes")).text).nodes.node;
  const nodes = listed.map(({ id }) => id.split(":")).map(([name, port]) => ({ name, port: Number(port) }));
  const captures = await Promise.all([
    startCapture(hub.prefix, box.path("hub.pcap"), "hub"),
    ...nodes.map(({ name, port }) =>
      startCapture(daemons[name].prefix, box.path(name, "lo.pcap"), "lo", `tcp port ${port}`),
    ),
  ]);
  const stopCapture = async () => (await Promise.all(captures.map((stop) => stop()))).flat();
  await setSecret(box, "STORED", stored);
  expect(await box.run({ command: "echo -n $STORED | wc -c", secrets: ["STORED"] })).toMatchObject({
    stdout: `${stored.length}\n`,
  });

  /** It has shuffled once, and holds its executor until the gate `done` is opened. */
  async function startSpark(client, mode: "cluster" | "client") {
    const conf = { "spark.yarn.appMasterEnv.MARKER": marker, "spark.executorEnv.MARKER": marker };
    const job = await submitSpark(box, client, {
      home: site.installedAt(sparks[mode]),
      mode,
      phases: ["work", "rest:done"],
      conf: { ...conf, ...(tls && logLinksOverTls) },
    });
    await job.until(async () => (await job.reports()).length > 0);
    return job;
  }
  return { ...site, nodes, stopCapture, startSpark };
}

const markedFlink = { "containerized.master.env.MARKER": marker, "containerized.taskmanager.env.MARKER": marker };

/** Every TCP port on which these JVMs listen, as HOST:PORT. */
async function portsOf({ daemons }, jvms): Promise<string[]> {
  const each = jvms.map(async ({ node, pid }) => {
    const [program, ...args] = [...daemons[node].prefix, "ss", "--listening", "--tcp", "--numeric", "--processes"];
    const lines = (await runProgram(program, args)).split("\n").filter((line) => line.includes(`pid=${pid},`));
    return lines.map((line) => `${node}:${/:(\d+) /.exec(line)[1]}`);
  });
  return (await Promise.all(each)).flat();
}

/** Runs Knock.java as a job of the client's user, with their key. Returns the ways by which each address let it in. */
async function knock(box, client, addresses: string[]) {
  copyFileSync(join(import.meta.dirname, "support/Knock.java"), join(client.home, "Knock.java"));
  const options = { prefix: client.prefix, env: client.env };
  const { CREEL_KEY_STORE } = JSON.parse((await box.start(["env", "--json"], options).ended).stdout);
  const job = ["--mem", "512M", "--upload", "Knock.java", "--upload", CREEL_KEY_STORE];
  const java = ["java", ...jvmOptions.split(" "), "Knock.java", basename(CREEL_KEY_STORE), ...addresses];
  const { code, stdout, stderr } = await box.start(["run", ...job, "--", ...java], options).ended;
  expect(code, stderr).toBe(0);
  const lines = stdout.trim().split("\n");
  return Object.fromEntries(lines.map((line) => line.split(" ")).map(([address, ...ways]) => [address, ways]));
}

/** The JVM in each of these applications' live containers, as root sees it. */
async function jvmsOf(box, ids: string[]) {
  const processes = readdirSync("/proc").flatMap((pid) => {
    try {
      if (readFileSync(`/proc/${pid}/comm`, "utf8") !== "java\n") return [];
      const pairs = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      return [{ pid, folder: `/proc/${pid}`, env: Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s))) }];
    } catch {
      return [];
    }
  });
  const containers = (await Promise.all(ids.map((id) => liveContainers(box, id)))).flat();
  return containers.map(({ id, node }) => {
    const { pid, folder, env } = processes.find(
      (each) => each.env.CONTAINER_ID === id && each.env.PWD?.startsWith(box.dir),
    );
    expect(env.MARKER).toBe(marker);
    return {
      pid,
      node,
      appId: env.CREEL_APP_ID,
      user: env.USER,
      token: env.CREEL_TOKEN,
      uid: statSync(folder).uid,
      pidNamespace: readlinkSync(`${folder}/ns/pid`),
      credentials: readFileSync(join(folder, "root", env.HADOOP_TOKEN_FILE_LOCATION)),
      keyStore: readFileSync(join(folder, "cwd", env.CREEL_KEY_STORE)),
    };
  });
}

/** While the jobs run, since their credentials go with them. */
function secretsOf({ box, tokens }, jvms): Secrets {
  const written = box.path("laptop/creel-env");
  const files = [
    ...readdirSync(written).map((name) => readFileSync(join(written, name, "creel.credentials"))),
    ...jvms.map(({ credentials }) => credentials),
  ].map(parseCredentials);
  const distinct = (what: string, all: Uint8Array[]) =>
    [...new Map(all.map((bytes) => [String([...bytes]), bytes])).values()].map((bytes) => [what, bytes]);
  return [
    ["a job's variable", marker],
    ...tokens.map((token) => ["a Creel token", token]),
    ...jvms.map(({ token }) => ["a container's Creel token", token]),
    ["a stored secret", stored],
    ...distinct(
      "a user's key store",
      jvms.map(({ keyStore }) => keyStore),
    ),
    ...distinct(
      "a Hadoop token's password",
      files.flatMap((file) => [...file.tokens.values()].map(({ password }) => password)),
    ),
    ...distinct(
      "Spark's secret",
      files.flatMap((file) => [...file.secrets.values()]),
    ),
    // These are in no file. Each travels with the name of its kind.
    ...[tokenKinds.node, tokenKinds.container].map((kind) => ["a token for a node", kind]),
  ];
}

test("Spark and Flink run for two users at once, in sandboxes and over TLS, their ports admit only their owners, and no secret is readable on the network", async () => {
  const site = await startWatchedSite(true);
  const { box, client: ana, nodes } = site;
  for (const { name } of nodes) expect(await box.node(name)).toMatchObject({ separation: "uid+sandbox" });
  const bo = await site.clientOf("bo");
  const sparks = await Promise.all([site.startSpark(ana, "cluster"), site.startSpark(bo, "client")]);
  const flinks = await Promise.all([ana, bo].map((client) => submitFlink(box, client, markedFlink)));

  const jvms = await jvmsOf(
    box,
    [...sparks, ...flinks].map(({ id }) => id),
  );
  const uidsOf = (name: string) => [...new Set(jvms.filter(({ user }) => user === name).map(({ uid }) => uid))];
  const uids = [...uidsOf("ana"), ...uidsOf("bo")];
  expect([uids.length, new Set(uids).size, uids.includes(0)]).toEqual([2, 2, false]);
  expect(new Set(jvms.map(({ pidNamespace }) => pidNamespace)).size).toBe(8);
  const secrets = secretsOf(site, jvms);

  for (const [index, client] of [ana, bo].entries()) {
    await expectWorkingPages(client, sparks[index]);
    expect(await flinks[index].list()).toMatchObject({ code: 0, stdout: expect.stringContaining("sums (RUNNING)") });
  }
  const flinkPorts = await portsOf(
    site,
    jvms.filter(({ appId }) => appId === flinks[0].id),
  );
  // The JobManager's RPC, metrics, blob and REST ports, and the TaskManager's RPC, metrics and data ports.
  expect(flinkPorts).toHaveLength(7);
  const [master] = await sparks[0].masters();
  const uiIn = (log: string, host: string) =>
    [...log.matchAll(/service 'SparkUI(?: \(HTTPS\))?' on port (\d+)/g)].map(([, port]) => `${host}:${port}`);
  const [anasUi, anasRedirect] = uiIn(await box.api("GET", `/containers/${master.id}/logs/stderr`), master.node);
  const [bosUi, bosRedirect] = uiIn(sparks[1].submit.stderr, "laptop");
  const addresses = [...flinkPorts, anasUi, anasRedirect, bosUi, bosRedirect];
  const only = (open: string[]) => Object.fromEntries(addresses.map((to) => [to, open.includes(to) ? ["key"] : []]));
  expect(await knock(box, ana, addresses)).toEqual(only([...flinkPorts, anasUi]));
  expect(await knock(box, bo, addresses)).toEqual(only([bosUi]));

  await Promise.all(sparks.map((job) => job.open("done")));
  await Promise.all([...sparks, ...flinks].map((job) => job.expectSuccess()));
  const streams = await site.stopCapture();
  const withRpc = streams.filter(({ bytes }) => bytes.toString("latin1", 0, 4) === "hrpc").map(({ to }) => to);
  expect(new Set(withRpc)).toEqual(new Set([8030, 8032, ...nodes.map(({ port }) => port)]));
  expect(readableIn(streams, secrets)).toEqual([]);
});

test("without TLS, the same search finds every kind of secret", async () => {
  const site = await startWatchedSite(false);
  const job = await site.startSpark(site.client, "cluster");
  const secrets = secretsOf(site, await jvmsOf(site.box, [job.id]));
  await job.open("done");
  await job.expectSuccess();
  expect(readableIn(await site.stopCapture(), secrets)).toEqual([
    "Spark's secret",
    "a Creel token",
    "a Hadoop token's password",
    "a container's Creel token",
    "a job's variable",
    "a stored secret",
    "a token for a node",
    "a user's key store",
  ]);
});

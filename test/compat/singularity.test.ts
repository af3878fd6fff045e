import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { liveContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { startSingularity } from "./support/singularity.ts";

// The tests are the steps of one story, on a cluster with tokens.

const box = new Sandbox();
/** Singularity dials port 5051 of every agent, so each has a loopback address of its own. */
const subnet = `127.${randomInt(1, 255)}.${randomInt(255)}`;
const nodes = [
  ["ash", "rackid:r1;disk:ssd"],
  ["beech", "rackid:r2;disk:ssd"],
  ["cedar", "rackid:r3;disk:ssd"],
  ["elm", "rackid:r1;disk:hdd"],
];
const serverFlags = ["--auth", "token"];
const patience = { timeout: 120_000, interval: 250 };
let server;
let singularity;

beforeAll(async () => {
  server = await box.startServer(serverFlags);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const make = async (user, role) => (await box.api("POST", "/tokens", { user, role })).token;
  const env = { CREEL_TOKEN: await make("node", "agent") };
  const agents = nodes.map(([name, attributes], index) => {
    const resources = `cpus:4;mem:4096;ports:[${27_500 + index * 20}-${27_519 + index * 20}]`;
    const flags = ["--advertise", `${subnet}.${index + 1}`, "--mesos-port", "5051", "--run-as", userInfo().username];
    return box.startAgent(name, [...flags, "--attributes", attributes, "--resources", resources], { env });
  });
  await Promise.all(agents);
  singularity = await startSingularity(box, `${subnet}.100`, {
    master: new URL(box.url).host,
    frameworkName: "Singularity",
    frameworkId: "Singularity",
    frameworkFailoverTimeout: 1_000_000,
    mesosUsername: "paas",
    mesosPassword: await make("paas", "user"),
  });
  await singularity.reconciled(1);
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.log(singularity.log().slice(-20_000))));
afterAll(async () => {
  await singularity?.stop();
  await box.close();
});

const resources = (numPorts: number) => ({ cpus: 0.5, memoryMb: 256, diskMb: 100, numPorts });

async function deploy(requestId: string, id: string, settings: object) {
  await singularity.api("/deploys", { deploy: { requestId, id, ...settings } });
  const result = async () => (await singularity.api(`/history/request/${requestId}/deploy/${id}`)).deployResult;
  const ended = await vi.waitUntil(() => result().catch(() => undefined), patience);
  expect(ended).toMatchObject({ deployState: "SUCCEEDED" });
}

function deployWeb(version: string) {
  const serve = `http.createServer((_, reply) => reply.end("${version}")).listen(process.env.PORT0, process.env.TASK_HOST)`;
  return deploy("web", version, {
    command: `echo serving ${version}; echo made > note.txt; exec '${process.execPath}' -e '${serve}'`,
    resources: resources(1),
    healthcheck: { uri: "/healthz", startupIntervalSeconds: 1, intervalSeconds: 1, startupTimeoutSeconds: 60 },
  });
}

async function framework() {
  const { apps } = await box.api("GET", "/apps");
  expect(apps).toMatchObject([{ name: "Singularity", user: "paas", type: "mesos", state: "running" }]);
  return apps[0];
}

const webTasks = async () =>
  (await liveContainers(box, (await framework()).id)).filter(({ task }) => task.name === "web");
const idsOf = (tasks) => tasks.map(({ task }) => task.id).sort();
const activeIds = async () =>
  (await singularity.api("/history/request/web/tasks/active")).map(({ taskId }) => taskId.id).sort();

/** Waits until both sides agree on three tasks, one in each rack, that answer with this version. */
function expectServing(version: string) {
  return vi.waitFor(async () => {
    const tasks = await webTasks();
    expect(tasks.map(({ node }) => node).sort()).toEqual(["ash", "beech", "cedar"]);
    expect(await activeIds()).toEqual(idsOf(tasks));
    for (const { node, ports } of tasks) {
      const host = `${subnet}.${nodes.findIndex(([name]) => name === node) + 1}`;
      expect(await (await fetch(`http://${host}:${ports[0]}`)).text()).toBe(version);
    }
    return idsOf(tasks);
  }, patience);
}

test("it learns the agents and racks from the master's state", async () => {
  const agents = await singularity.api("/agents");
  expect(agents.map(({ rackId }) => rackId).sort()).toEqual(["r1", "r1", "r2", "r3"]);
  expect(agents[0].resources).toMatchObject({ cpus: 4, mem: 4096 });
  expect((await framework()).diagnostics).toContain("the framework Singularity");
});

test("it spreads a service across three racks, on the agents with the required attribute, and checks its health", async () => {
  const placement = { rackSensitive: true, requiredAgentAttributes: { disk: "ssd" } };
  await singularity.api("/requests", { id: "web", requestType: "SERVICE", instances: 3, ...placement });
  await deployWeb("one");
  for (const id of await expectServing("one")) {
    const { healthcheckResults } = await singularity.api(`/history/task/${id}`);
    expect(healthcheckResults).toContainEqual(expect.objectContaining({ statusCode: 200 }));
  }
});

test("it shows a task's files, output and statistics, and the agents' use", async () => {
  const [id] = await activeIds();
  const { files, fullPathToRoot, slaveHostname } = await vi.waitFor(
    () => singularity.api(`/sandbox/${id}/browse`),
    patience,
  );
  expect(files.map(({ name }) => name)).toEqual(expect.arrayContaining(["note.txt", "stderr", "stdout"]));
  expect(await singularity.api(`/sandbox/${id}/read?path=stdout&offset=0`)).toMatchObject({ data: "serving one\n" });
  const download = new URLSearchParams({ agentHostname: slaveHostname, path: `${fullPathToRoot}/note.txt` });
  expect(await singularity.api(`/tasks/download/?${download}`)).toBe("made\n");
  const statistics = await singularity.api(`/tasks/task/${id}/statistics`);
  expect(statistics).toMatchObject({ memLimitBytes: 256 * 2 ** 20 });
  expect(statistics.memRssBytes).toBeGreaterThan(2 ** 20);
  const taskCounts = async () => (await singularity.api("/usage/agents")).map(({ numTasks }) => numTasks).sort();
  await expect.poll(taskCounts).toEqual([0, 1, 1, 1]);
});

test("a second deploy replaces the first", async () => {
  const before = await activeIds();
  await deployWeb("two");
  await expectServing("two");
  for (const id of before) {
    const { taskUpdates } = await singularity.api(`/history/task/${id}`);
    expect(taskUpdates.map(({ taskState }) => taskState)).toContain("TASK_KILLED");
  }
});

test("it runs a scheduled job, and shows its output after it has ended", async () => {
  const schedule = { scheduleType: "QUARTZ", quartzSchedule: "*/10 * * * * ?" };
  await singularity.api("/requests", { id: "report", requestType: "SCHEDULED", ...schedule });
  await deploy("report", "one", {
    command: "echo ran as $TASK_REQUEST_ID in $MESOS_FRAMEWORK_ID",
    resources: resources(0),
  });
  const finished = async () =>
    (await singularity.api("/history/request/report/tasks")).find((run) => run.lastTaskState === "TASK_FINISHED");
  const { taskId } = await vi.waitUntil(finished, patience);
  const output = await vi.waitFor(() => singularity.api(`/sandbox/${taskId.id}/read?path=stdout&offset=0`), patience);
  expect(output.data).toBe("ran as report in Singularity\n");
  await singularity.api("/requests/request/report/pause", {});
});

test("it finds its tasks again after restarts of Creel's server, and after one of its own", async () => {
  const before = await expectServing("two");
  for (const [index, signal] of ["SIGKILL", "SIGTERM"].entries()) {
    await server.kill(signal);
    server = await box.startServer(serverFlags);
    await singularity.reconciled(2 + index);
    expect(await expectServing("two")).toEqual(before);
  }
  await singularity.restart();
  await singularity.reconciled(4);
  expect(await expectServing("two")).toEqual(before);
  // It still hears of its tasks, and can launch more.
  await deployWeb("three");
  await expectServing("three");
});

// Reads of one cluster that holds an application of every kind and state.
import { once } from "node:events";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { XMLParser, XMLValidator } from "fast-xml-parser";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { attemptId, eventually, job, startCluster } from "../support/yarn-rest.ts";

const sandbox = new Sandbox();
const oddName = 'größe <b>&"\u001b[2J\r😀';
const ids = {};
let rest;

beforeAll(async () => {
  ({ rest } = await startCluster(sandbox, {
    queues: "{ default: { weight: 2 }, etl: {}, team: { guaranteed: 25%, max: 50% }, team.reports: {} }",
    agent: ["--attributes", "rackid:r1;disk:ssd"],
  }));
  const described = (name, type, more) => ({ "application-name": name, "application-type": type, ...more });
  ids.finished = await rest.submit(
    job("seq 2000; echo oops >&2", described(oddName, "Spark", { queue: "etl", "application-tags": ["Batch-7-QxZ"] })),
    "?user.name=ana",
  );
  await rest.ended(ids.finished);
  ids.failed = (
    await rest.run(job("exit 3", described("second", "SPARK", { queue: "root.etl", "application-tags": ["other"] })))
  ).id;
  ids.killed = await rest.launch(job("sleep 300", described("third", "Flink")));
  await rest.kill(ids.killed);
  ids.command = await rest.launch(
    job(
      "echo live; sleep 300",
      described("fourth", "YARN", { queue: "reports", resource: { memory: 1024, vCores: 1 } }),
    ),
    "?user.name=ana",
  );
  ids.service = await sandbox.submit({
    type: "service",
    command: "sleep 300",
    instances: 3,
    resources: { cpus: 0.5, mem: 128 },
  });
  ids.waiting = await sandbox.submit({
    command: "true",
    resources: { mem: 100 },
    placement: { require: { disk: "tape" } },
  });
  await eventually(async () => expect(await rest.log(await rest.app(ids.command))).toBe("live\n"));
});
afterAll(() => sandbox.close());

const listed = async (query) =>
  (await rest.ids(query)).map((id) => Object.keys(ids).find((name) => ids[name] === id)).join(" ");

describe("lists", () => {
  test.each([
    ["", "waiting service command killed failed finished"],
    ["limit=2", "waiting service"],
    [
      "limit=9223372036854775807&user=&finishedTimeEnd=9223372036854775807",
      "waiting service command killed failed finished",
    ],
    ["states=ACCEPTED", "waiting command"],
    ["states=running,Killed", "service killed"],
    ["states=RUNNING&states=FINISHED&state=FAILED", "service failed finished"],
    ["states=RUNNING&limit=1", "service"],
    ["states=NEW", ""],
    ["finalStatus=UNDEFINED", "waiting service command"],
    ["finalStatus=SUCCEEDED", "finished"],
    ["finalStatus=KILLED&states=FAILED", ""],
    ["user=ana", "command finished"],
    ["user=ana&applicationType=NONE", "command finished"],
    ["queue=etl", "failed finished"],
    ["queue=root.etl", "failed finished"],
    ["queue=team", "command"],
    ["queue=reports", "command"],
    ["applicationTypes=spark,FLINK", "killed failed finished"],
    ["applicationTags=batch-7-qxz", "finished"],
    ["applicationTags=Batch-7-QxZ,other", "failed finished"],
    ["name=third", "killed"],
    ["name=thi", ""],
    [`name=${encodeURIComponent(oddName)}`, "finished"],
  ])("?%s", async (query, expected) => {
    expect(await listed(query)).toBe(expected);
  });

  test("time bounds include both ends", async () => {
    const { startedTime, finishedTime } = await rest.app(ids.failed);
    expect(await listed(`startedTimeBegin=${startedTime}&startedTimeEnd=${startedTime}`)).toBe("failed");
    expect(await listed(`finishedTimeBegin=${finishedTime}`)).toBe("killed failed");
    expect(await listed(`finishedTimeBegin=1&finishedTimeEnd=${finishedTime}`)).toBe("failed finished");
  });

  test("deSelects leaves members out", async () => {
    const members = async (query) => Object.keys((await rest.get(`/apps?limit=1${query}`)).apps.app[0]);
    const [all, some] = [await members(""), await members("&deSelects=resourceRequests,TIMEOUTS")];
    expect(all.filter((name) => !some.includes(name))).toEqual(["resourceRequests", "timeouts"]);
  });

  test("a list that is asked for again follows each request's own wishes", async () => {
    const failed = async (query = "") => (await rest.get(`/apps?states=FAILED${query}`)).apps.app;
    const { timeouts, ...without } = await rest.app(ids.failed);
    for (const round of [1, 2]) {
      expect(await failed(), `round ${round}`).toEqual([{ ...without, timeouts }]);
      expect(await failed()).toEqual([{ ...without, timeouts }]);
      expect(await failed("&deSelects=timeouts")).toEqual([without]);
    }
  });

  test("statistics count by state and type", async () => {
    const counts = async (query) => (await rest.get(`/appstatistics${query}`)).appStatInfo.statItem;
    expect((await counts("")).map(({ count }) => count)).toEqual([0, 0, 0, 2, 1, 1, 1, 1]);
    expect(await counts("?states=failed,accepted&applicationTypes=Spark")).toEqual([
      { state: "FAILED", type: "spark", count: 1 },
      { state: "ACCEPTED", type: "spark", count: 0 },
    ]);
  });
});

describe("figures", () => {
  test("metrics add up, in whole numbers", async () => {
    const { clusterMetrics } = await rest.get("/metrics");
    expect(clusterMetrics).toMatchObject({
      ...{ appsSubmitted: 6, appsCompleted: 1, appsFailed: 1, appsKilled: 1, appsRunning: 2, appsPending: 1 },
      ...{
        totalMB: 4096,
        allocatedMB: 1408,
        availableMB: 2688,
        pendingMB: 100,
        containersAllocated: 4,
        containersPending: 1,
      },
      ...{ totalVirtualCores: 4, allocatedVirtualCores: 3, availableVirtualCores: 1, totalNodes: 1, activeNodes: 1 },
    });
    expect(clusterMetrics.utilizedMB).toBeGreaterThan(0);
    expect(
      Object.values(clusterMetrics).filter((value) => typeof value === "number" && !Number.isInteger(value)),
    ).toEqual([]);
  });

  test("the scheduler shows the tree, with guarantees first and the rest by weight", async () => {
    const { schedulerInfo } = (await rest.get("/scheduler")).scheduler;
    const reports = {
      ...{ queuePath: "root.team.reports", capacity: 100, absoluteCapacity: 25, numActiveApplications: 1 },
      ...{
        usedAMResource: { memory: 1024 },
        AMResourceLimit: { memory: 2048 },
        users: { user: [{ username: "ana" }] },
      },
    };
    expect(schedulerInfo).toMatchObject({ type: "capacityScheduler", queueName: "root", usedCapacity: 62.5 });
    expect(schedulerInfo.queues.queue).toMatchObject([
      {
        queueName: "default",
        capacity: 50,
        numApplications: 2,
        resourcesUsed: { memory: 384, vCores: 2 },
        pendingContainers: 1,
      },
      { queueName: "etl", capacity: 25, usedCapacity: 0 },
      { queueName: "team", capacity: 25, maxCapacity: 50, usedCapacity: 100, queues: { queue: [reports] } },
    ]);
  });

  test("a node is found by the address in an application's report", async () => {
    const app = await rest.app(ids.command);
    expect(app).toMatchObject({ queue: "root.team.reports", clusterUsagePercentage: 25, queueUsagePercentage: 50 });
    expect((await rest.get(`/nodes/${app.amHostHttpAddress}`)).node).toMatchObject({
      ...{ rack: "/r1", state: "RUNNING", numContainers: 4, usedMemoryMB: 1408, availMemoryMB: 2688 },
      nodeAttributesInfo: { nodeAttributeInfo: [{ name: "disk", value: "ssd" }] },
    });
  });

  test("one of Creel's own jobs is one attempt with many containers", async () => {
    expect(await rest.app(ids.service)).toMatchObject({
      state: "RUNNING",
      runningContainers: 3,
      allocatedMB: 384,
      allocatedVCores: 2,
    });
    expect(await rest.attempts(ids.service)).toMatchObject([{ id: 1, appAttemptState: "RUNNING" }]);
    const path = `/apps/${ids.service}/appattempts/${attemptId(ids.service)}/containers`;
    const { container } = await rest.get(path);
    expect(container.map(({ containerId }) => containerId)).toEqual(
      (await sandbox.containers(ids.service)).map(({ id }) => id),
    );
    expect(await rest.get(`${path}/${container[2].containerId}`)).toMatchObject({
      allocatedMB: "128",
      containerState: "RUNNING",
    });
  });
});

describe("formats", () => {
  test("JSON is ASCII, and keeps any name", async () => {
    const { text, json } = await rest.send("GET", `/apps/${ids.finished}`);
    expect(text).toMatch(/^[ -~]+$/);
    expect(json.app).toMatchObject({ name: oddName, applicationTags: "batch-7-qxz" });
  });

  test.each(["/info", "/metrics", "/scheduler", "/nodes", "/apps", "/appstatistics", "/apps/nonsense"])(
    "%s is well-formed XML",
    async (path) => {
      const { text, headers } = await rest.send("GET", path, undefined, { accept: "application/xml" });
      expect([headers.get("content-type"), XMLValidator.validate(text)]).toEqual([
        "application/xml; charset=utf-8",
        true,
      ]);
    },
  );

  test("XML keeps a name but for its control characters", async () => {
    const { text } = await rest.send("GET", `/apps/${ids.finished}`, undefined, { accept: "application/xml" });
    expect(new XMLParser({ htmlEntities: true }).parse(text).app.name).toBe(oddName.replace("\u001b", "\ufffd"));
  });
});

describe("links and pages", () => {
  const read = async (url) => (await fetch(url)).text();

  test("amContainerLogs shows the end of each file, and a file can be read in part", async () => {
    const { amContainerLogs } = await rest.app(ids.finished);
    const whole = await read(`${amContainerLogs}/stdout`);
    expect(whole).toMatch(/^1\n2\n.*\n2000\n$/s);
    expect(await read(`${amContainerLogs}/stdout/?start=-4096`)).toBe(whole.slice(-4096));
    expect(await read(`${amContainerLogs}/stdout?start=2&end=6`)).toBe("2\n3\n");
    const summary = await fetch(amContainerLogs);
    expect(summary.headers.get("content-type")).toBe("text/plain; charset=utf-8");
    expect(await summary.text()).toMatch(/stderr \(5 bytes\) <==\noops\n.*stdout \(the last 4096 of.*2000\n$/s);
    for (const name of ["nosuch", "..%2F..%2Fstdout"])
      expect((await fetch(`${amContainerLogs}/${name}`)).status).toBe(404);
  });

  test("a log address built on the node's own port leads to the same text", async () => {
    const { amContainerLogs, amHostHttpAddress } = await rest.app(ids.command);
    expect(await read(`http://${amHostHttpAddress}${new URL(amContainerLogs).pathname}/stdout`)).toBe("live\n");
  });

  test("/ leads to /cluster, which leads to each application's page", async () => {
    const { trackingUrl, amContainerLogs } = await rest.app(ids.finished);
    const home = await fetch(sandbox.url);
    expect([home.url, await home.text()]).toEqual([`${sandbox.url}/cluster`, expect.stringContaining(trackingUrl)]);
    const page = await read(trackingUrl);
    expect(page).toContain(amContainerLogs);
    expect(page).not.toContain("\u001b");
  });

  test("links have the server's port even when Host leaves it out", async () => {
    const [response] = await once(
      get(`${sandbox.url}/ws/v1/cluster/apps/${ids.failed}`, { headers: { host: "localhost" } }),
      "response",
    );
    expect((await json(response)).app.trackingUrl).toBe(
      `http://localhost:${new URL(sandbox.url).port}/cluster/app/${ids.failed}`,
    );
  });

  test("user.name sets a cookie that stands for it afterwards", async () => {
    const name = 'zoë; "x"&u=y';
    const first = await fetch(`${sandbox.url}/cluster?user.name=${encodeURIComponent(name)}`);
    const cookie = `other=1; ${first.headers.get("set-cookie").split(";")[0]}`;
    const user = async (query, headers) =>
      (await rest.send("GET", `/userinfo${query}`, undefined, headers)).json.requestedUser;
    expect([await user("", { cookie }), await user("?user.name=bo", { cookie }), await user("", {})]).toEqual([
      name,
      "bo",
      "dr.who",
    ]);
  });
});

import { afterAll, beforeAll, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { job, startCluster } from "../support/yarn-rest.ts";

const box = new Sandbox();
const prefix = "Hadoop:service=ResourceManager,name=";
beforeAll(async () => {
  const { rest } = await startCluster(box, { queues: "{ default: {}, team.etl: { max: 50% } }" });
  await rest.run(job("true", { queue: "etl" }));
  await rest.run(job("false"));
  await rest.launch(job(box.gate().wait, { queue: "etl" }));
  await rest.submit(job("true", { queue: "etl", resource: { memory: 2048, vCores: 1 } }));
});
afterAll(() => box.close());

const ask = (query) => box.request("GET", `/jmx?${new URLSearchParams(query)}`);
const beans = async (query) => JSON.parse((await ask(query)).text).beans;

test("the beans have the cluster's, the nodes' and each queue's figures", async () => {
  const found = Object.fromEntries((await beans({})).map((bean) => [bean.name.slice(prefix.length), bean]));
  expect(found.ClusterMetrics).toMatchObject({ NumActiveNMs: 1, NumLostNMs: 0, CapabilityMB: 4096 });
  expect(JSON.parse(found.RMNMInfo.LiveNodeManagers)).toMatchObject([
    { State: "RUNNING", NumContainers: 1, UsedMemoryMB: 1024, AvailableMemoryMB: 3072 },
  ]);
  const load = { AppsRunning: 1, AppsPending: 1, AppsCompleted: 1, AllocatedMB: 1024, PendingMB: 2048, ActiveUsers: 1 };
  expect(found["QueueMetrics,q0=root"]).toMatchObject({ ...load, AppsSubmitted: 4, AppsFailed: 1, AvailableMB: 3072 });
  expect(found["QueueMetrics,q0=root,q1=team,q2=etl"]).toMatchObject({
    ...load,
    "tag.Queue": "root.team.etl",
    AppsSubmitted: 3,
    AppsFailed: 0,
    AvailableMB: 1024,
    MaxAbsoluteCapacity: 0.5,
  });
});

test.each([
  [`${prefix}QueueMetrics,q0=root`, 1],
  [`${prefix}QueueMetrics,*`, 4],
  [`${prefix}QueueMetrics`, 0],
  ["Hadoop:q1=t??m,*", 2],
  ["H*:name=*Metrics,service=ResourceManager", 1],
  ["Hadoop:*", 6],
  ["java.lang:type=Memory", 0],
])("qry=%s finds %i", async (qry, count) => {
  expect(await beans({ qry })).toHaveLength(count);
});

test("get picks one attribute, in the layout that scripts grep", async () => {
  const get = `${prefix}ClusterMetrics::NumActiveNMs`;
  expect(await beans({ get })).toEqual([
    { name: `${prefix}ClusterMetrics`, modelerType: "ClusterMetrics", NumActiveNMs: 1 },
  ]);
  expect((await ask({ get })).text).toContain('"NumActiveNMs" : 1\n');
  expect((await ask({ get: `${prefix}ClusterMetrics::constructor` })).status).toBe(404);
  for (const query of [{ get: "Hadoop:*" }, { qry: "Hadoop" }, { qry: "Hadoop:name" }])
    expect((await ask(query)).status).toBe(400);
});

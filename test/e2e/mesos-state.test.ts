import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Framework, ports, scalar, task } from "../support/mesos.js";
import { newSandbox, patience } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
const tokens: Record<string, string> = {};
let agentUrl: string;
let anas;
let sandbox: string;

const subscribe = (user: string, id: string, more = {}) =>
  Framework.subscribe(box, { id: { value: id }, ...more }, { password: tokens[user] });
const refusalOf = async (user: string, id: string) => (await (await subscribe(user, id)).closed()).error.message;
const master = async (path: string, user: string) =>
  JSON.parse((await box.request("GET", path, { token: tokens[user] })).text);
const agent = (path: string, user?: string) =>
  fetch(agentUrl + path, { headers: user ? { authorization: `Basic ${btoa(`${user}:${tokens[user]}`)}` } : {} });
const files = (action: string, path: string, more = {}) =>
  agent(`/files/${action}?${new URLSearchParams({ path, ...more })}`);
const json = async (response: Promise<Response>) => (await response).json();

async function mesosUrlOf(started) {
  return `http://127.0.0.1:${(await started.printed(/agent API on port (\d+)/))[1]}`;
}

beforeAll(async () => {
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  for (const user of ["ana", "bo", "agent"])
    tokens[user] = (await box.api("POST", "/tokens", { user, role: user === "agent" ? "agent" : "user" })).token;
  const flags = ["--resources", "cpus:4;mem:4096;ports:[31000-31009]", "--attributes", "rackid:r1;level:2.5"];
  const more = ["--mesos-port", "0", "--run-as", userInfo().username];
  agentUrl = await mesosUrlOf(await box.startAgent("ash", [...flags, ...more], { env: { CREEL_TOKEN: tokens.agent } }));

  anas = await subscribe("ana", "loom", { failover_timeout: 600 });
  const outside = box.write("outside/secret", "hush");
  const command = `mkdir sub; echo 0123456789 > sub/digits; ln -s ${outside} link; ln -s ${box.path("outside")} way
    mkfifo pipe; echo "in $MESOS_FRAMEWORK_ID"; ${box.gate().wait} # hush`;
  await anas.launch(task("web", command, { resources: [scalar("cpus", 1), scalar("mem", 128), ports(31_003)] }));
  await anas.update("web");
  sandbox = (await json(agent("/slave(1)/state", "ana"))).frameworks[0].executors[0].directory;
  const output = async () => (await files("download", `${sandbox}/stdout`)).text();
  await vi.waitFor(async () => expect(await output()).toBe("in loom\n"), patience);
});
afterAll(() => box.close());

describe("a framework's own id", () => {
  test("is in its offers, and stays through a failover", async () => {
    expect((await anas.offer()).framework_id.value).toBe("loom");
    const second = await subscribe("ana", "loom", { failover_timeout: 600 });
    expect((await anas.closed()).error.message).toBe("Framework failed over");
    anas = second;
    await anas.call("RECONCILE", { tasks: [] });
    expect(await anas.update("web")).toMatchObject({ state: "TASK_RUNNING" });
    expect(await refusalOf("bo", "loom")).toMatch(/belongs to ana/);
  });

  test("begins afresh after a timeout, but only for its owner, and is spent after a TEARDOWN", async () => {
    const newest = async () => (await box.api("GET", "/apps")).apps[0].id;
    (await subscribe("ana", "brief")).close();
    const first = await box.finished(await newest());
    expect(first.reason).toBe("abandoned");
    expect(await refusalOf("bo", "brief")).toMatch(/belongs to ana/);
    const again = await subscribe("ana", "brief");
    expect([again.id, (await newest()) === first.id]).toEqual(["brief", false]);
    await again.call("TEARDOWN");
    expect(await refusalOf("ana", "brief")).toBe("Framework has been removed");
  });

  test("cannot look like an application's, or be a path", async () => {
    expect(await refusalOf("ana", "application_1_0001")).toBe("Framework has been removed");
    await expect(subscribe("ana", "a/b")).rejects.toThrow(/^400 framework_info.id cannot/);
  });
});

test("the master's state has every agent and framework, and only the caller's tasks", async () => {
  const state = await master("/master/state", "ana");
  const slave = {
    pid: `slave(1)@${new URL(agentUrl).host}`,
    active: true,
    attributes: { rackid: "r1", level: 2.5 },
    resources: { cpus: 4, mem: 4096, disk: expect.any(Number), ports: "[31000-31009]" },
    used_resources: { cpus: 1, mem: 128 },
  };
  const tasks = [{ id: "web", framework_id: "loom", state: "TASK_RUNNING", resources: { ports: "[31003-31003]" } }];
  expect(state).toMatchObject({ slaves: [slave], frameworks: [{ id: "loom", user: "ana", active: true, tasks }] });
  expect(JSON.stringify(state)).not.toContain("hush");
  for (const alias of ["/state", "/state.json", "/master/state.json"])
    expect(await master(alias, "ana")).toEqual(state);
  expect(await master("/master/slaves", "bo")).toEqual({ slaves: state.slaves });
  expect((await master("/state", "bo")).frameworks).toMatchObject([{ id: "loom", tasks: [] }]);
  expect(await master("/metrics/snapshot", "bo")).toMatchObject({
    "master/slaves_active": 1,
    "master/frameworks_active": 1,
    "master/tasks_running": 1,
    "master/cpus_percent": 0.25,
  });
});

describe("an agent's Mesos port", () => {
  test("tells of a task only its owner", async () => {
    for (const path of ["/slave(1)/state", "/monitor/statistics", "/metrics/snapshot"])
      expect((await agent(path)).status).toBe(401);
    expect(await json(agent("/state.json", "bo"))).toMatchObject({ hostname: "127.0.0.1", frameworks: [] });
    expect(await json(agent("/monitor/statistics", "bo"))).toEqual([]);
    const [usage] = await json(agent("/monitor/statistics", "ana"));
    expect(usage).toMatchObject({ framework_id: "loom", source: "web", statistics: { mem_limit_bytes: 2 ** 27 } });
    expect(usage.statistics.mem_rss_bytes).toBeGreaterThan(0);
    expect(await json(agent("/metrics/snapshot", "bo"))).toMatchObject({ "slave/mem_used": 128 });
  });

  test("lists and reads a sandbox", async () => {
    const listed = await json(files("browse", sandbox));
    const kinds = Object.fromEntries(listed.map(({ path, mode }) => [path.slice(sandbox.length + 1), mode[0]]));
    expect(kinds).toEqual({ link: "l", pipe: "p", stderr: "-", stdout: "-", sub: "d", tmp: "d", way: "l" });
    const digits = `${sandbox}/sub/digits`;
    expect(await json(files("browse", `${sandbox}/sub/`))).toMatchObject([{ path: digits, size: 11, uid: "ana" }]);
    expect(await json(files("read", digits, { offset: 2, length: 3 }))).toEqual({ offset: 2, data: "234" });
    for (const offset of [-1, 50])
      expect(await json(files("read", digits, { offset }))).toEqual({ offset: 11, data: "" });
    expect(await json(files("read", `${sandbox}/stdout`, { offset: 3 }))).toEqual({ offset: 3, data: "loom\n" });
    expect(await (await files("download", digits)).text()).toBe("0123456789\n");
    expect((await files("read", digits, { offset: "-2" })).status).toBe(400);
  });

  test("gives nothing outside a sandbox, or without its key", async () => {
    const wrongKey = sandbox.replace(/\w+$/, "0".repeat(32));
    const inside = ["link", "way", "way/secret", "pipe", "..", "../start.json", "sub/../../start.json", "a\0b"];
    const paths = [
      ...inside.map((name) => `${sandbox}/${name}`),
      wrongKey,
      `${wrongKey}/stdout`,
      box.path("outside/secret"),
    ];
    for (const path of [...paths, "/sandboxes", sandbox.replace(/\w+$/, "")])
      for (const action of ["browse", "read", "download"])
        expect((await files(action, path, { offset: 0 })).status, `${action} ${path}`).toBe(404);
  });

  test("still has the output of a task that has ended, under a key of its own", async () => {
    await anas.call("REVIVE");
    await anas.run(task("once", "echo done"));
    const [ended] = (await json(agent("/state", "ana"))).frameworks[0].completed_executors;
    expect(ended.completed_tasks).toMatchObject([{ id: "once", state: "TASK_FINISHED" }]);
    expect(await json(files("read", `${ended.directory}/stdout`, { offset: 0 }))).toEqual({
      offset: 0,
      data: "done\n",
    });
    const borrowed = ended.directory.replace(/\w+$/, sandbox.split("/").at(-1));
    expect((await files("browse", borrowed)).status).toBe(404);
  });
});

test("without tokens, a chosen id outlasts the server, and only an agent with the flag has sandboxes", async () => {
  const own = newSandbox();
  const server = await own.startServer();
  const started = await own.startAgent("ash", ["--mesos-port", "0"]);
  const first = await Framework.subscribe(own, { id: { value: "loom" }, failover_timeout: 600 });
  await first.launch(task("t", own.gate().wait));
  const { agent_id } = await first.update("t");
  await server.kill();
  await own.startServer();
  const second = await first.resubscribe();
  await second.call("RECONCILE", { tasks: [] });
  expect([second.id, (await second.update("t")).state]).toEqual(["loom", "TASK_RUNNING"]);

  const port = Object.assign(Object.create(own), { url: await mesosUrlOf(started) });
  expect(JSON.parse((await port.request("GET", "/state")).text).frameworks).toMatchObject([{ id: "loom" }]);
  expect(await port.request("GET", "/state", { headers: { host: "rebound.example" } })).toMatchObject({ status: 403 });
  await started.kill("SIGTERM");
  await own.startAgent("ash");
  expect(await own.request("GET", `/master/agents/${agent_id.value}/state`)).toMatchObject({ status: 404 });
});

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startSimulatedAgents } from "../../bench/simulated-agents.js";
import * as overview from "../../src/protocols/native/overview-schemas.ts";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
let simulated;
beforeAll(async () => {
  await box.startServer(["--config", box.write("creel.yaml", "queues: { default: {}, lab.a: {} }")]);
  await box.startAgent("ash", ["--attributes", "rackid:real"]);
  const nodes = Array.from({ length: 12 }, (_, n) => ({
    name: `sim-${n}`,
    cpus: 8,
    mem: 8192,
    attributes: { rackid: n < 11 ? "r2" : "r10", disk: n % 2 ? "ssd" : "a:b" },
  }));
  simulated = await startSimulatedAgents({ url: box.url, nodes });
});
afterAll(() => {
  simulated?.stop();
  return box.close();
});

const get = (path: string, query = {}) => box.api("GET", `${path}?${new URLSearchParams(query)}`);
const on = (node: string) => ({ placement: { require: { node } } });

describe("the page's files", () => {
  const browser = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
  const tools = ["*/*", "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"];

  test("every view's address gives the page, which needs nothing from elsewhere", async () => {
    for (const path of ["/", "/ui", "/ui/", "/ui/apps/7/logs?at=3"]) {
      const { status, headers, text } = await box.request("GET", path, { headers: { accept: browser } });
      expect([status, headers["content-type"]]).toEqual([200, "text/html; charset=utf-8"]);
      expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
      expect(headers["content-security-policy"]).not.toContain("unsafe");
      const assets = [...text.matchAll(/<(?:script|link)[^>]*(?:src|href)="([^"]+)"/g)].map(([, address]) => address);
      expect(assets).toEqual(Array(3).fill(expect.stringMatching(/^\/ui\/assets\//)));
      for (const asset of assets) {
        const [plain, zipped] = [await box.request("GET", asset), await fetch(box.url + asset)];
        expect(zipped.headers.get("content-encoding")).toBe("gzip");
        expect(await zipped.text()).toBe(plain.text);
        expect(plain.headers["cache-control"]).toContain("immutable");
      }
    }
  });

  test.each(["gone.js", "..%2F..%2Fcli%2Fmain.js", "../../cli/main.js"])("there is no asset %s", async (name) => {
    expect(await box.request("GET", `/ui/assets/${name}`)).toMatchObject({ status: 404 });
  });

  test("a tracking URL sends a browser to the page, and answers tools in plain text", async () => {
    const { id } = await box.run({ command: "true", ...on("ash") });
    const open = (accept: string) => box.request("GET", `/cluster/app/${id}`, { headers: { accept } });
    const ofBrowser = await open(browser);
    expect([ofBrowser.status, ofBrowser.headers.location]).toEqual([302, `/ui/apps/${id}`]);
    for (const accept of tools) expect((await open(accept)).text).toContain("Final status: SUCCEEDED");
  });

  test.each(tools)("the root sends a tool that accepts %s to the summary in plain text", async (accept) => {
    const { status, headers } = await box.request("GET", "/", { headers: { accept } });
    expect([status, headers.location]).toEqual([302, "/cluster"]);
  });
});

test("the map and the usage agree with what is placed", async () => {
  const service = { type: "service", command: "work", resources: { cpus: 2, mem: 1024 } };
  const a = await box.submit({ ...service, name: "a", queue: "lab.a", instances: 5, ...on("sim-10") });
  const b = await box.submit({ ...service, name: "b", ...on("sim-11") });
  await box.api("POST", "/nodes/sim-3/freeze");

  const map = await get("/map");
  expect(overview.map.parse(map)).toEqual(map);
  const holding = { containers: 4, cpus: 8, mem: 4096 };
  expect(map.racks).toMatchObject([
    { name: "r2", nodes: 11, activeNodes: 10, capacity: { cpus: 88 }, queues: [{ name: "lab.a", ...holding }] },
    { name: "r10", nodes: 1, queues: [{ name: "default", containers: 1 }] },
    { name: "real", queues: [] },
  ]);
  expect(map.nodes[10]).toMatchObject({ name: "sim-10", apps: [{ id: a, name: "a", queue: "lab.a", ...holding }] });
  expect(map.attributes).toEqual([
    { name: "rack", values: ["r2", "r10", "real"] },
    { name: "disk", values: ["a:b", "ssd"] },
  ]);
  expect(map.states).toEqual({ active: 12, frozen: 1 });

  const now = { capacity: { cpus: 100 }, used: { cpus: 10, mem: 5120 }, containers: 5, waitingInstances: 1 };
  const usage = await get("/usage");
  expect(overview.usage.parse(usage)).toEqual(usage);
  expect(usage.now).toMatchObject({ ...now, runningApps: 2, waitingApps: 0, nodes: 13, activeNodes: 12 });
  await expect.poll(async () => (await get("/usage")).steps.at(-1)).toMatchObject(now);
  await Promise.all([box.kill(a), box.kill(b), box.api("POST", "/nodes/sim-3/activate")]);
  const day = await get("/usage", { seconds: 86_400 });
  expect(day).toMatchObject({ stepSeconds: 240, now: { containers: 0 } });
  expect(day.steps).toContainEqual(expect.objectContaining({ containers: 5 }));
});

test.each([
  ["offset=9&limit=3", 13, ["sim-9", "sim-10", "sim-11"]],
  ["offset=12", 13, ["ash"]],
  ["offset=13", 13, []],
  ["attribute=disk:a:b&attribute=rack:r2&search=M-1", 1, ["sim-10"]],
  ["attribute=node:ash", 1, ["ash"]],
  ["attribute=constructor:x", 0, []],
  ["state=lost", 0, []],
])("the map for %s counts %i nodes, and lists %j", async (query, matching, names) => {
  const map = await get("/map", query);
  expect([map.matching, map.nodes.map(({ name }) => name)]).toEqual([matching, names]);
});

test("a search finds live and finished applications alike, and takes its text literally", async () => {
  const names = ["Nightly 100% roll_up!", "nightly 1000 rollXup", "Größe"];
  const ids = [];
  for (const ends of [true, false]) {
    for (const [n, name] of names.entries()) {
      const job = { name, command: "work", tags: [`Topic-${n}`], ...on(ends ? "sim-0" : "absent") };
      ids.push(await box.submit({ ...job, env: { PRETEND_RUN_MS: "0" } }));
      if (ends) await box.finished(ids.at(-1));
    }
  }
  for (const [search, wanted] of Object.entries({
    NIGHTLY: [4, 3, 1, 0],
    "100%": [3, 0],
    "roll_up!": [3, 0],
    größe: [5, 2],
    "TOPIC-1": [4, 1],
    "#topic-1": [4, 1],
    "dr.who  nightly #topic-0": [3, 0],
    [ids[2]]: [2],
    [ids[5].slice(-4)]: [5],
    "'; --\\": [],
  })) {
    const found = [];
    for (let cursor; cursor !== null; ) {
      const page = await get("/apps", { search, limit: 3, ...(cursor && { cursor }) });
      found.push(...page.apps.map(({ id }) => ids.indexOf(id)));
      cursor = page.next;
    }
    expect(found, search).toEqual(wanted);
  }
  expect((await get("/apps", { search: "DR.W", state: "waiting" })).apps).toHaveLength(3);
});

test("a log is read in part, and searched in stretches, on its node and in the store", async () => {
  const gate = box.gate();
  const filler = 40_000_000;
  const command = `echo 'an Error: größe'; yes 'all is well here...' | head -c ${filler}; echo 'last error'; ${gate.wait}`;
  const id = await box.submit({ command, ...on("ash") });
  const route = `/containers/${(await box.containers(id))[0].id}/logs/stdout`;
  await expect.poll(() => get(route, { offset: -11 }).catch(String)).toBe("last error\n");
  for (const ends of [false, true]) {
    if (ends) gate.open();
    if (ends) await box.finished(id);
    expect(await get(route, { offset: 3, length: 5 })).toBe("Error");
    const first = await get(`${route}/matches`, { search: "ERROR" });
    expect(first).toMatchObject({ matches: [{ offset: 3, line: "an Error: größe" }], next: expect.any(Number) });
    expect(await get(`${route}/matches`, { search: "ERROR", offset: first.next })).toMatchObject({
      matches: [{ offset: 18 + filler + 5, line: "last error" }],
      next: null,
    });
  }
});

test("a job.yaml is read as the CLI reads it", async () => {
  const parse = (text) => box.api("POST", "/jobs/parse", { text });
  expect(await parse("\ufeffcommand: run\r\nenv: { V: 5.10 }\r\nfiles: [a.py]\r\n")).toMatchObject({
    command: "run",
    env: { V: "5.10" },
    files: ["a.py"],
  });
  await expect(parse("command: run\nretrys: 1")).rejects.toThrow(/^400.*job.yaml line 2: retrys.*retries/);
  await expect(parse("#".repeat(65_537))).rejects.toThrow(/^400.*limit of 65536/);
  await expect(parse("")).rejects.toThrow(/^400.*command/);
});

test("without tokens, the caller is whoever it claims to be", async () => {
  const { text } = await box.request("GET", "/creel/v1/caller", { headers: { "creel-user": "ana" } });
  expect(JSON.parse(text)).toEqual({ user: "ana", role: "anyone", groups: [], adminOf: [], realUser: null });
});

test.each([
  ["/usage?seconds=86401", /seconds.*0 to 86400/],
  ["/map?attribute=ssd", /attribute.*disk:ssd/],
  ["/map?state=up", /state.*active/],
  ["/map?limit=501", /limit/],
  ["/apps?search=a%00", /search.*NUL/],
  ["/containers/container_1_1_1_1/logs/stdout/matches", /search/],
])("GET %s is refused", async (path, message) => {
  const { status, text } = await box.request("GET", `/creel/v1${path}`);
  expect([status, text]).toEqual([400, expect.stringMatching(message)]);
});

import { readFileSync } from "node:fs";
import { afterEach, beforeEach, expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import * as schemas from "../../src/protocols/native/usage-schemas.ts";
import { example } from "../compat/support/manual/examples.ts";
import { runScript } from "../support/commands.ts";
import { nvidiaSmi } from "../support/gpus.js";
import { Sandbox } from "../support/sandbox.js";
import { startWithTokens } from "../support/secrets.ts";

let box;
beforeEach(() => {
  box = new Sandbox();
});
afterEach(() => box.close());

const patiently = { timeout: 30_000 };
const seconds = (hours) => hours * 3600;
/** Also when a month begins during the test. */
const since = () => new Date(Date.now() - 86_400_000);
const usageOf = (user?) => new CreelClient({ url: box.url, ...(box.token ? { token: box.token } : { user }) }).usage;
const report = (query?) => usageOf().report({ since: since(), ...query });
const byName = ({ groups }) => Object.fromEntries(groups.map(({ name, ...hours }) => [name, hours]));
const cli = async (...words) => box.creel(["usage", "--since", "1d", ...words]);

test("it says what jobs had and what they used, and names the one that asks for too much", async () => {
  await box.startServer();
  const env = { PATH: nvidiaSmi(box, "stand-in", { cards: 2, loads: [50] }) };
  await box.startAgent("ash", ["--resources", "cpus:8;mem:16G;gpus:2"], { env });
  const gate = box.gate();
  const burn =
    "const held = Buffer.alloc(200 * 2 ** 20, 1); while (Object.values(process.cpuUsage()).reduce((a, b) => a + b) < 1e6);";
  const ids = [];
  for (const job of [
    { name: "idle", tags: ["seen"], resources: { cpus: 4, mem: "8G", gpus: 1 }, command: gate.wait },
    { name: "busy", tags: ["unseen"], resources: { gpus: 1 }, command: gate.wait },
    { name: "burn", tags: ["burn"], command: [process.execPath, "-e", `${burn} setTimeout(() => held, 1000)`] },
  ])
    ids.push(await box.submit(job));
  await box.finished(ids[2]);

  // They show while they run.
  const live = async () => seconds(byName(await report({ by: "tag" })).seen.gpuHours.used ?? 0);
  await expect.poll(live, patiently).toBeGreaterThan(0.9);
  gate.open();
  const apps = await Promise.all(ids.map((id) => box.finished(id)));

  const found = await report({ by: "tag", steps: true });
  expect(schemas.usageReport.parse(found)).toEqual(found);
  const tags = byName(found);
  const heldSeconds = (Date.parse(apps[0].finishedAt) - Date.parse(apps[0].startedAt)) / 1000;
  expect(seconds(tags.seen.gpuHours.allocated)).toBeGreaterThan(heldSeconds / 2);
  expect(seconds(tags.seen.gpuHours.allocated)).toBeLessThanOrEqual(heldSeconds + 0.001);
  expect(tags.seen.cpuHours.allocated / tags.seen.gpuHours.allocated).toBeCloseTo(4);
  expect(tags.seen.memGiBHours.allocated / tags.seen.gpuHours.allocated).toBeCloseTo(8);
  expect(tags.seen.gpuHours.used / tags.seen.gpuHours.measured).toBeLessThanOrEqual(0.5);
  expect(tags.unseen.gpuHours).toMatchObject({ used: null, measured: 0 });
  expect(seconds(tags.burn.cpuHours.used)).toBeGreaterThan(0.9);
  expect(seconds(tags.burn.cpuHours.used)).toBeLessThan(1.5);
  expect(seconds(tags.burn.memGiBHours.used)).toBeGreaterThan(0.19);
  expect(found.steps.reduce((sum, { total }) => sum + total.cpuHours.allocated, 0)).toBeCloseTo(
    found.total.cpuHours.allocated,
    9,
  );

  const { stdout } = await cli("--by", "tag");
  expect(stdout).toMatch(/^TAG +CPU HOURS +USED +GiB HOURS +USED +GPU HOURS +USED\nseen .*\nunseen .* not measured\n/m);
  expect(stdout).toMatch(/^idle .* 4 CPUs, 8G .* --cpus 0\.\d+ --mem 256M$/m);
  expect(stdout).not.toMatch(/^busy /m);
});

test("the record and the overview's history outlive a crash, and the record outlives the applications", async () => {
  const config = (text) => ["--config", box.write("creel.yaml", `queues: { default: {}, team.etl: {} }\n${text}`)];
  const server = await box.startServer(config(""));
  await box.startAgent();
  const gate = box.gate();
  const id = await box.submit({ queue: "etl", command: gate.wait, tags: ["=1+1", "007", "zoë"] });
  const busySteps = async () => (await box.api("GET", "/usage")).steps.filter(({ containers }) => containers > 0);
  await expect.poll(busySteps, patiently).not.toEqual([]);
  const history = await busySteps();
  gate.open();
  await box.finished(id);
  const before = await report({ by: "queue", queue: "team" });
  expect(before.groups).toMatchObject([{ name: "team.etl" }]);

  await server.kill();
  await box.startServer(config("retention: { apps: 1s }"));
  await expect.poll(async () => (await box.request("GET", `/creel/v1/apps/${id}`)).status, patiently).toBe(404);
  expect((await report({ by: "queue", queue: "etl", until: new Date() })).groups).toEqual(before.groups);
  expect((await busySteps())[0]).toEqual(history[0]);
  expect((await report({ queue: "default" })).groups).toEqual([]);
  await expect(report({ queue: "tema" })).rejects.toThrow(/no queue "tema"/);
  const csv = await usageOf().csv({ since: "2025-02-28T23:00:00Z", zone: "Europe/Berlin" });
  expect(csv).toMatch(/\n2025-03-01T00:00:00\+01:00,/);

  const { stdout } = await cli("--by", "tag", "--csv");
  const rows = stdout.split("\r\n").map((line) => line.split(","));
  expect(rows.map((cells) => cells[2])).toEqual(["tag", "'007", "'=1+1", "zoë", undefined]);
  expect(rows[0].slice(0, 5)).toEqual(["\uFEFFsince", "until", "tag", "cpu_hours_allocated", "cpu_hours_used"]);
  expect(Number(rows[1][3])).toBeCloseTo(before.total.cpuHours.allocated, 5);
  expect(await runScript(box, [example.usage])).toMatch(/^zoë /m);
  expect(readFileSync(box.path("usage.csv"), "utf8")).toMatch(/^since,until,queue,/);
});

test("with tokens on, every user sees all the hours, but only their own oversized jobs", async () => {
  const { admin, tokenOf } = await startWithTokens(box);
  box.token = admin;
  const [ana, bo] = [await tokenOf("ana"), await tokenOf("bo")];
  await box.submit({ name: "idle", command: "sleep 2", resources: { cpus: 1, mem: "4G" } }, ana);
  const oversized = (token, query?) => new CreelClient({ url: box.url, token }).usage.oversized(query);
  const listed = [{ user: "ana", name: "idle", asked: { mem: 4096 }, suggested: { cpus: 1, mem: 256 } }];
  await expect.poll(() => oversized(ana), patiently).toMatchObject(listed);
  expect(await oversized(admin)).toMatchObject(listed);
  expect(await oversized(bo)).toEqual([]);
  await expect(oversized(bo, { user: "ana" })).rejects.toThrow(/bo may not list/);
  box.token = bo;
  expect((await report()).groups).toMatchObject([{ name: "ana" }]);
  expect(await cli("--user", "ana")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ana /m) });
});

test("dates are local, and what is ambiguous or impossible is refused", async () => {
  await box.startServer();
  const usage = (words) => box.creel(["usage", ...words], { env: { TZ: "Asia/Kathmandu" } });
  const refusals = [
    [["--since", "01/02/2025"], /--since: .*ambiguous; write 2025-02-01 or 2025-01-02/],
    [["--until", "soon"], /--until: .*not a duration or a date/],
    [["--since", "2025-03", "--until", "March 2025"], /ends at 2025-03-01 00:00, which is not after its start/],
    [["--by", "tag", "--user", "ana"], /tags are summed over all users/],
    [["--csv", "--json"], /cannot be used with/],
  ];
  for (const [words, message] of refusals) {
    const { code, stderr } = await usage(words);
    expect([code > 0, stderr]).toEqual([true, expect.stringMatching(message)]);
  }
  const { stdout, stderr } = await usage(["--until", "31.03.2025", "--json"]);
  expect(JSON.parse(stdout)).toMatchObject({ since: "2025-02-28T18:15:00.000Z", until: "2025-03-30T18:15:00.000Z" });
  expect(stderr).toMatch(/2025-03-31 is not included; for the whole month, write --until 2025-04-01/);
  for (const [query, message] of [
    ["since=2025-03-01", /since.*with its zone/],
    ["zone=BST", /zone.*not a time zone/],
    ["since=2999-01-01T00:00:00Z", /in the future/],
    ["since=2025-03-01T00:01:00Z&until=2025-03-01T00:02:00Z", /quarter of an hour/],
  ])
    await expect(box.api("GET", `/usage/report?${query}`)).rejects.toThrow(message);
});

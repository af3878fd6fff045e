import { afterEach, beforeEach, expect, test } from "vitest";
import { startSimulatedAgents } from "../../bench/simulated-agents.js";
import { Sandbox } from "../support/sandbox.js";

let box;
let simulated;
beforeEach(() => {
  box = new Sandbox();
});
afterEach(() => {
  simulated?.stop();
  return box.close();
});

test("config import prints queues that a server takes, and nothing at all for a broken file", async () => {
  const allocations = (queue) => box.write("conf/fair-scheduler.xml", `<allocations>\n${queue}\n</allocations>`);
  allocations('<queue name="etl"><weight>2</wieght></queue>');
  expect(await box.creel(["config", "import", "conf"])).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/^creel: conf\/fair-scheduler.xml line 2: not valid XML: .*\n$/),
  });

  allocations('<queue name="etl"><weight>2</weight><schedulingPolicy>fifo</schedulingPolicy></queue>');
  const { stdout, stderr } = await box.creel(["config", "import", "conf"]);
  expect(stdout).toMatch(/^# creel up --config creel.yaml\n/);
  expect(stderr).toMatch(/not carried over: conf\/fair-scheduler.xml line 2: root.etl <schedulingPolicy>/);
  await box.startServer(["--config", box.write("creel.yaml", stdout)]);
  expect((await box.api("GET", "/queues")).queues).toContainEqual(expect.objectContaining({ name: "etl", weight: 2 }));
});

test("attributes and reasons stay text in the tables of nodes and why, which fit a narrow terminal", async () => {
  const hostile = `\x1b[2J\u009b\u202e${"long ".repeat(20)}`.trim();
  await box.startServer();
  const nodes = [{ name: "sim", attributes: { rackid: hostile, disk: hostile } }];
  simulated = await startSimulatedAgents({ url: box.url, nodes });
  await box.submit({ command: "work", placement: { require: { disk: `${hostile}er` } } });
  for (const args of [["nodes"], ["why", "1"]]) {
    const [wide, narrow] = await Promise.all(["", "60"].map((COLUMNS) => box.creel(args, { env: { COLUMNS } })));
    expect(wide.stdout).toContain("\\u{1b}[2J\\u{9b}\\u{202e}");
    expect(wide.stdout + narrow.stdout).not.toMatch(/(?!\n)[\p{Cc}\p{Cf}]/u);
    const rows = narrow.stdout.split("\n\n").at(-1).trimEnd().split("\n");
    expect(rows.map((row) => row.length <= 60)).toEqual([true, true]);
  }
});

test("before any node has joined, the commands say so once", async () => {
  await box.startServer();
  await box.submit({ command: "true" });
  expect((await box.creel(["status", "1"])).stdout).toMatch(/^State +waiting: no node/m);
  expect((await box.creel(["logs", "1"])).stderr).toMatch(/\(waiting: no node/);
  expect((await box.creel(["queues"])).stderr).toMatch(/no node has joined/);
  await box.startAgent();
  expect((await box.creel(["queues"])).stderr).toBe("");
});

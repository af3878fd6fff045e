import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Framework, scalar, task, valuesOf } from "../support/mesos.js";
import { liveContainers, newSandbox, runningContainers } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";

const removed = { type: "ERROR", error: { message: "Framework has been removed" } };
const twoQueues = (box) => ["--config", box.write("creel.yaml", "queues: { default: {}, web: { weight: 3 } }")];

test.each(["SIGKILL", "SIGTERM"])(
  "after a %s of the server, a framework finds its tasks and updates",
  async (signal) => {
    const box = newSandbox();
    const server = await box.startServer();
    await box.startAgent();
    // With the default failover timeout of none.
    const before = await Framework.subscribe(box);
    const [long, short] = [box.gate(), box.gate()];
    await before.launch(task("long", long.wait), task("short", short.wait));
    await before.update("long");
    const unacknowledged = await before.update("short", false);
    const old = await before.offer();
    await server.kill(signal);
    await before.closed();
    short.open();
    await box.startServer();
    await runningContainers(box, before.id, 1);
    expect(await before.send("REVIVE")).toMatchObject({ status: 403 });

    const after = await before.resubscribe();
    expect(after.id).toBe(before.id);
    await after.call("RECONCILE", {});
    expect(await after.update("long")).toMatchObject({ state: "TASK_RUNNING", reason: "REASON_RECONCILIATION" });
    expect(after.statuses).toEqual([unacknowledged]);
    expect(await after.end("short")).toMatchObject({ state: "TASK_FINISHED" });
    await after.accept(old, [task("stale", "true")]);
    expect(await after.end("stale")).toMatchObject({ state: "TASK_LOST" });
    long.open();
    expect(await after.update("long")).toMatchObject({ state: "TASK_FINISHED" });
  },
);

test("a second subscription replaces the first, and a framework that is away or killed ends for good", async () => {
  const box = newSandbox();
  await box.startServer(twoQueues(box));
  await box.startAgent();
  const first = await Framework.subscribe(box, { failover_timeout: 600 });
  await first.launch(task("t", box.gate().wait));
  const second = await first.resubscribe({ role: "web", failover_timeout: 0.2 });
  expect(await first.closed()).toEqual({ type: "ERROR", error: { message: "Framework failed over" } });
  expect(await first.send("REVIVE")).toMatchObject({ status: 400 });
  expect(await second.update("t")).toMatchObject({ state: "TASK_RUNNING" });
  expect(await box.app(first.id)).toMatchObject({ queue: "web", state: "running" });
  second.close();
  expect(await box.finished(first.id)).toMatchObject({ state: "failed", reason: "abandoned" });
  expect(await liveContainers(box, first.id)).toEqual([]);
  expect(await (await first.resubscribe()).closed()).toEqual(removed);

  const other = await Framework.subscribe(box);
  await box.kill(other.id);
  expect(await other.closed()).toEqual(removed);
});

test("a lost agent is a FAILURE, and its tasks are lost", async () => {
  const box = newSandbox();
  await box.startServer(["--config", box.write("creel.yaml", "nodeTimeout: 5s")]);
  const agent = await box.startAgent("ash", ["--resources", "cpus:4;mem:4096;disk:500"]);
  const framework = await Framework.subscribe(box);
  const resources = [scalar("cpus", 1), scalar("mem", 64), scalar("disk", 100)];
  await framework.launch(task("t", box.gate().wait, { resources }));
  const { agent_id } = await framework.update("t");
  expect(valuesOf((await framework.offer()).resources).disk).toBe(400);
  expect((await box.node()).used.custom).toEqual({ disk: 100 });
  await agent.kill();
  expect(await framework.update("t")).toMatchObject({ state: "TASK_LOST", reason: "REASON_AGENT_REMOVED" });
  expect(await framework.until(() => framework.events.find(({ failure }) => failure))).toEqual({
    type: "FAILURE",
    failure: { agent_id },
  });
});

test("a framework and a batch job on a full cluster settle at their queues' shares", async () => {
  const box = newSandbox();
  await box.startServer(twoQueues(box));
  await box.startAgent();
  const [start, stay] = [box.gate(), box.gate()];
  const job = await box.submit({ command: start.wait, instances: 100_000, resources: { cpus: 1, mem: 1024 } });
  await runningContainers(box, job, 4);

  const framework = await Framework.subscribe(box, { role: "web" });
  const resources = [scalar("cpus", 1), scalar("mem", 1024)];
  const accepts = [];
  framework.on("OFFERS", ({ offers }) => {
    for (const offer of offers.offers)
      accepts.push(framework.accept(offer, [task(`t${accepts.length}`, stay.wait, { resources })]));
  });
  start.open();
  await runningContainers(box, framework.id, 3);
  // The last CPU comes free again and again, and each time goes back to the job.
  const succeeded = async () => (await box.app(job)).instances.succeeded;
  await expect.poll(succeeded).toBeGreaterThan((await succeeded()) + 10);
  expect(await liveContainers(box, framework.id)).toHaveLength(3);
  framework.removeAllListeners("OFFERS");
  await Promise.all(accepts);
  await box.kill(job);
});

test("with tokens, a framework is its token's user's alone, for as long as that token lasts", async () => {
  const box = newSandbox();
  const server = await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const make = (user, role = "user") => box.api("POST", "/tokens", { user, role });
  const [cy, spare, bo, agent] = await Promise.all([make("cy"), make("cy"), make("bo"), make("node", "agent")]);
  await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: agent.token } });
  await expect(Framework.subscribe(box)).rejects.toThrow(/^401/);
  await expect(Framework.subscribe(box, { principal: "bo" }, { password: cy.token })).rejects.toThrow(
    /^400.*principal/,
  );

  const framework = await Framework.subscribe(box, { principal: "cy", failover_timeout: 600 }, { password: cy.token });
  expect(await framework.run(task("who", "echo $USER"))).toMatchObject({ stdout: "cy\n" });
  for (const token of [bo.token, box.token]) {
    const headers = { ...framework.headers, authorization: `Bearer ${token}` };
    expect(await framework.send("TEARDOWN", {}, headers)).toMatchObject({ status: 400 });
    const other = await framework.resubscribe({ principal: null }, { password: token });
    expect((await other.closed()).error.message).toMatch(/belongs to cy/);
  }
  await framework.call("REVIVE");

  await box.api("DELETE", `/tokens/${cy.id}`);
  expect((await framework.closed()).error.message).toMatch(/revoked/);
  expect(await framework.send("REVIVE")).toMatchObject({ status: 401 });
  await (await framework.resubscribe({}, { password: spare.token })).call("TEARDOWN");
  for (const action of ["app.submit", "task.launch", "framework.resubscribe", "framework.teardown"])
    await server.printed(new RegExp(`action=${action} outcome=done user=cy .*via=mesos .*app=${framework.id}`));
  expect(server.stderr + server.stdout).not.toContain("echo");
});

test("the example spreads its tasks across racks", async () => {
  const box = newSandbox();
  await box.startServer();
  const racks = Object.entries({ ash: "r1", beech: "r1", cedar: "r2" });
  await Promise.all(racks.map(([name, rack]) => box.startAgent(name, ["--attributes", `rackid:${rack}`])));
  const example = `${projectRoot}examples/mesos-framework/spread.mjs`;
  const { stdout } = await promisify(execFile)(process.execPath, [example, box.url, "6", "true"], { env: {} });
  expect(stdout.match(/TASK_FINISHED/g)).toHaveLength(6);
  const [{ id }] = (await box.api("GET", "/apps")).apps;
  expect(await box.finished(id)).toMatchObject({ name: "spread", state: "succeeded" });
  expect((await box.containers(id)).map(({ rack }) => rack).sort()).toEqual(["r1", "r1", "r1", "r2", "r2", "r2"]);
});

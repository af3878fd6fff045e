import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { backupCommands } from "../support/backups.ts";
import { expectDone, instancesOf, scheduled, service, startDeploy } from "../support/jobs.ts";
import { newSandbox } from "../support/processes.ts";

async function startCluster() {
  const box = newSandbox();
  let server = await box.startServer();
  await box.startAgent();
  const stop = () => server.kill();
  const start = async () => {
    server = await box.startServer();
  };
  return { box, stop, start, client: new CreelClient({ url: box.url }) };
}

const deployed = async (client, job) => client.waitForRollout((await client.jobs.deploy(job)).job.app);

test("a deploy and its command go on across a SIGKILL of the server", async () => {
  const { box, stop, start, client } = await startCluster();
  await deployed(client, service({ instances: 2 }));
  const gate = box.gate();
  const deploy = startDeploy(box, service({ instances: 2, command: `${gate.wait}; touch up; exec sleep 600` }));
  await deploy.printed(/is not ready yet/);
  await stop();
  await deploy.printed(/reconnecting/);
  gate.open();
  await start();
  expect(await expectDone(deploy)).toBe("web runs version 2, with 2 of 2 instances ready\n");
  expect(await instancesOf(box, "web")).toMatchObject(Array(2).fill({ version: 2, health: "ready" }));
  expect(await box.containers("web")).toHaveLength(4);
});

/** Leads to the server, but swallows the first reply to each change, and waits for `meanwhile` before it hangs up. */
async function startLossyRelay(url: string, meanwhile: () => Promise<unknown>) {
  const seen = new Set<string>();
  const relay = createServer((near) => {
    const far = connect(Number(new URL(url).port), "127.0.0.1");
    let isLost = false;
    near.on("data", (bytes) => {
      const [line] = /^(PUT|POST) \S+/.exec(String(bytes)) ?? [];
      isLost ||= line !== undefined && !seen.has(line);
      if (line) seen.add(line);
      far.write(bytes);
    });
    far.on("data", (bytes) => (isLost ? meanwhile().then(() => near.destroy()) : near.write(bytes)));
    far.on("error", () => {}).on("close", () => isLost || near.destroy());
    near.on("error", () => {}).on("close", () => far.destroy());
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void relay.close());
  return `http://127.0.0.1:${relay.address().port}`;
}

test("a request whose reply is lost deploys, rolls back, restarts and runs once, also with a new server", async () => {
  const { box, stop, start, client } = await startCluster();
  for (const WORD of ["1", "2", "3"]) await deployed(client, service({ env: { WORD } }));
  await client.jobs.deploy(scheduled());
  let lost = 0;
  // The repeat comes only when it would no longer be refused as a conflict.
  const url = await startLossyRelay(box.url, async () => {
    await client.waitForRollout(await client.get("web"));
    const { appId } = await client.jobs.get("report");
    if (appId) await client.wait(appId);
    if (++lost === 3) await stop().then(start);
  });
  const unlucky = new CreelClient({ url });

  expect(await unlucky.jobs.rollback("web")).toMatchObject({ version: 2 });
  expect(await unlucky.jobs.deploy(service({ command: "exit 1" }))).toMatchObject({ changed: true });
  expect(await unlucky.restart("web")).toMatchObject({ rollout: { number: 6, kind: "restart", state: "succeeded" } });
  expect(await unlucky.jobs.run("report")).toMatchObject({ runs: [{ state: "succeeded" }] });
  expect(lost).toBe(4);
  expect((await client.jobs.get("web")).versions.map(({ number }) => number)).toEqual([1, 2, 3, 4]);
});

test("jobs come through a backup with their versions and files, and a time from before the restore does not run", async () => {
  const { box, stop, start, client } = await startCluster();
  const { backUp, restore } = backupCommands(box);
  const job = service({ command: "cat page; touch up; exec sleep 600", files: [box.path("page")] });
  for (const text of ["first", "second"]) {
    box.write("page", text);
    await deployed(client, job);
  }
  await client.jobs.deploy(scheduled({ schedule: { cron: "* * * * * *" } }));
  await backUp();
  const [due] = (await client.jobs.get("report")).nextTimes;
  const runs = async () => (await client.jobs.get("report")).runs;
  const covering = async () => (await runs()).filter(({ dueAt, lastDueAt }) => dueAt <= due && due <= lastDueAt);
  await expect.poll(covering).toHaveLength(1);
  await client.jobs.remove("report");
  await stop();
  await restore();
  await start();

  expect(await box.api("POST", "/cache/clean?all=true")).toMatchObject({ entries: 0 });
  expect(await client.jobs.deploy(job)).toMatchObject({ changed: false });
  expect(await client.waitForRollout((await client.jobs.rollback("web")).app)).toMatchObject({ result: "succeeded" });
  expect(await expectDone(box.creel(["logs", "web"]))).toBe("first");
  expect(await covering()).toMatchObject([{ outcome: "missed" }]);
  await expect.poll(async () => (await runs()).findLast(({ state }) => state === "succeeded")?.dueAt > due).toBe(true);
});

test("a long list of jobs comes in pages", async () => {
  const box = newSandbox();
  await box.startServer();
  for (const name of ["b", "parse", "a"]) await box.api("PUT", `/jobs/${name}`, scheduled({ name: undefined }));
  expect(await box.api("GET", "/jobs?limit=2")).toMatchObject({ jobs: [{ name: "a" }, { name: "b" }], next: "b" });
  expect(await box.api("GET", "/jobs?limit=1&cursor=b")).toMatchObject({ jobs: [{ name: "parse" }], next: null });
  expect(await box.api("POST", "/jobs/parse/pause")).toMatchObject({ paused: true });
  await expect(box.api("PUT", "/jobs/a", scheduled())).rejects.toThrow(/400.*must be that in the path/);
  expect(await box.api("POST", "/plans", scheduled())).toMatchObject({ instances: 1 });
});

import { afterEach, beforeEach, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { startCluster } from "../support/yarn-rest.ts";
import { driveReef, reefClient } from "./support/reef.ts";
import { driveYarnApiClient } from "./support/yarn-api-client.ts";

let sandbox;
beforeEach(() => {
  sandbox = new Sandbox();
});
afterEach(() => sandbox.close());

async function startWithTokenFor(user) {
  await startCluster(sandbox, { auth: "token" });
  return (await sandbox.api("POST", "/tokens", { user })).token;
}

function expectWholeRun(seen, user) {
  const { id } = seen.running;
  expect(seen).toMatchObject({
    info: { haState: "ACTIVE" },
    metrics: { activeNodes: 1, totalMB: 4096 },
    nodes: [{ state: "RUNNING" }],
    defaultQueue: { queuePath: "root.default" },
    exited: { user, state: "FINISHED", finalStatus: "SUCCEEDED" },
    unknownId: expect.stringContaining("404"),
    running: { user, state: "ACCEPTED", runningContainers: 1 },
    queue: "root.default",
    attempts: [{ id: 1 }],
    listed: [{ id }],
    killed: { id, finalStatus: "KILLED" },
  });
}

test("[quick] yarn-api-client signs in to Creel with SimpleAuth, submits, watches and kills", async () => {
  await startCluster(sandbox);
  expectWholeRun(await driveYarnApiClient(sandbox.url, { user: "ana" }), "ana");
});

test("yarn-api-client works on Creel without signing in", async () => {
  await startCluster(sandbox);
  expectWholeRun(await driveYarnApiClient(sandbox.url), "dr.who");
});

test("yarn-api-client works with a token as its Basic password, and not with a name alone", async () => {
  const password = await startWithTokenFor("ana");
  expectWholeRun(await driveYarnApiClient(sandbox.url, { user: "anyone", password }), "ana");
  await expect(driveYarnApiClient(sandbox.url, { user: "ana" })).rejects.toThrow(/401|No active RMs/);
});

test("[quick] REEF's requests read Creel's empty list and new id, submit, watch and kill", async () => {
  await startCluster(sandbox);
  expect(await reefClient(sandbox.url).listApplications()).toEqual([]);
  const { id, running, listed, killed } = await driveReef(sandbox.url);
  expect(running).toMatchObject({
    name: "reef-sleeps",
    allocatedMB: 1024,
    amContainerLogs: expect.stringContaining(sandbox.url),
  });
  expect([listed, killed]).toMatchObject([[{ id, state: "ACCEPTED" }], { id, finalStatus: "KILLED" }]);
});

test("REEF's requests answer the Basic challenge with a token", async () => {
  const password = await startWithTokenFor("ana");
  expect((await driveReef(sandbox.url, { password })).killed).toMatchObject({ user: "ana", finalStatus: "KILLED" });
});

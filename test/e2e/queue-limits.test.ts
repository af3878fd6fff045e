import { userInfo } from "node:os";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { wireAppId } from "../../src/hadoop/wire/ids.ts";
import { Framework, scalar, task, valuesOf } from "../support/mesos.js";
import { Sandbox } from "../support/sandbox.js";
import { startTeam } from "../support/team.ts";
import { job } from "../support/yarn-rest.ts";

const box = new Sandbox();
const queues = {
  default: {},
  quarter: { max: "25%" },
  each: { maxPerUser: { cpus: 1, gpus: 0 } },
  few: { maxRunningApps: 2, maxRunningAppsPerUser: 1 },
  lab: { admins: ["di"], maxPriority: 10, maxTimeout: "1h" },
  "lab.etl": { maxPerUser: "50%", maxRunningApps: 5 },
  web: { guaranteed: { cpus: 4, gpus: 1 }, preempt: true },
};
const settings = {
  preemptAfter: "1s",
  groups: { data: ["cy"] },
  queues,
  queueRules: [{ users: ["@data"], queue: "lab.etl" }],
};
let team;
const as = {};

beforeAll(async () => {
  team = await startTeam(box, settings);
  const env = { CREEL_TOKEN: (await box.api("POST", "/tokens", { user: "agent", role: "agent" })).token };
  await box.startAgent("birch", ["--run-as", userInfo().username, "--resources", "cpus:4;mem:4096;gpus:2"], { env });
  for (const user of ["ana", "bo", "cy", "di"]) as[user] = await team.newUser(user);
});
afterEach(async () => {
  const { apps } = await box.api("GET", "/apps");
  await Promise.all(apps.flatMap(({ id, finishedAt }) => (finishedAt ? [] : box.kill(id))));
  await team.reload();
});
afterAll(() => box.close());

const start = (user: string, queue: string, more = {}) =>
  box.submit({ command: "exec sleep 100", queue, ...more }, as[user].token);
const creel = (user: string, words: string) => box.creel(words.split(" "), { env: { CREEL_TOKEN: as[user].token } });
const why = async (id: string) => (await box.api("GET", `/apps/${id}/why`)).waiting;
const placed = async (...ids: string[]) => Promise.all(ids.map(async (id) => (await box.app(id)).containers));
/** Both nodes. */
const fillCluster = (user: string) => start(user, "default", { instances: 2, resources: { cpus: 4 } });

test("a quarter of two GPUs is one", async () => {
  const id = await start("ana", "quarter", { instances: 2, resources: { cpus: 0.1, gpus: 1 } });
  expect(await placed(id)).toEqual([1]);
  expect((await creel("ana", `why ${id}`)).stdout).toContain("queue quarter uses 1 GPU of its maximum of 1 GPU");
});

test("a huge priority gains nothing against another user", async () => {
  const first = await start("di", "default", { resources: { cpus: 4 } });
  await start("di", "default", { resources: { cpus: 4 } });
  const bos = await start("bo", "default", { resources: { cpus: 4 } });
  const { stdout } = await creel("ana", "run -d --priority 2000000000 --cpus 4 -- sleep 100");
  await box.kill(first);
  expect(await placed(bos, stdout.trim())).toEqual([1, 0]);
});

test("each limit has its own reason, in why, plan and run", async () => {
  for (const [user, queue] of [
    ["ana", "each"],
    ["ana", "few"],
    ["bo", "few"],
  ])
    await start(user, queue);
  for (const [user, queue, reason, words] of [
    ["ana", "each", "maxPerUser", "its user has 1 CPU of the 1 CPU that one user in queue each may use"],
    ["ana", "few", "maxRunningAppsPerUser", "whose maxRunningAppsPerUser is 1"],
    ["di", "few", "maxRunningApps", "whose maxRunningApps is 2"],
  ]) {
    const run = box.start(["run", "--queue", queue, "--name", reason, "--", "true"], {
      env: { CREEL_TOKEN: as[user].token },
    });
    await expect.poll(() => run.stderr).toContain(words);
    const [asked, planned] = await Promise.all([
      creel(user, `why --json ${reason}`),
      creel(user, `plan --queue ${queue} -- true`),
    ]);
    expect(JSON.parse(asked.stdout).waiting).toMatchObject({ reason, waitingHelps: true });
    expect(planned.stdout).toContain(words);
  }
});

test.each([
  ["--priority 11", "its priority is 11, and the maxPriority of queue lab is 10"],
  ["--timeout 2h", "its timeout is 2h, and the maxTimeout of queue lab is 1h"],
])("run and plan refuse %s", async (flags, words) => {
  for (const { code, stderr } of await Promise.all(
    ["run", "plan"].map((command) => creel("ana", `${command} --queue etl ${flags} -- true`)),
  ))
    expect([code !== 0, stderr]).toEqual([true, expect.stringContaining(words)]);
});

test("a reload that lowers every limit kills nothing, and says why the rest waits", async () => {
  const running = await fillCluster("ana");
  const [urgent, long] = [
    await start("bo", "lab.etl", { priority: 10 }),
    await start("bo", "lab.etl", { timeout: "1h" }),
  ];
  const lowered = { max: { cpus: 1 }, maxPerUser: { cpus: 1 }, maxRunningApps: 0, maxPriority: 0, maxTimeout: "1s" };
  await team.reload({ queues: { ...queues, default: lowered, lab: { maxPriority: 3, maxTimeout: "10m" } } });
  expect([(await why(urgent)).reason, (await why(long)).reason]).toEqual(["maxPriority", "maxTimeout"]);
  expect(await box.app(running)).toMatchObject({ state: "running", containers: 2, deadline: null });
  expect((await box.containers(running)).map(({ exit }) => exit)).toEqual([null, null]);
});

test("queueRules choose the queue at every front door", async () => {
  const framework = await Framework.subscribe(box, { user: "cy" }, { password: as.cy.token });
  const ids = [
    await box.submit({ command: "true" }, as.cy.token),
    await start("cy", "unknown"),
    await as.cy.rest.submit(job("true")),
    await (await as.cy.rpc()).submit("true"),
    framework.id,
    await start("cy", "quarter"),
    await as.bo.rest.submit(job("true")),
  ];
  const chosen = await Promise.all(ids.map(async (id) => (await box.app(id)).queue));
  expect(chosen).toEqual([...Array(5).fill("lab.etl"), "quarter", "default"]);
  const [ran, planned] = await Promise.all([creel("cy", "run -- true"), creel("cy", "plan -- true")]);
  expect(ran.stderr).toMatch(/submitted \S+ to queue lab.etl\n/);
  expect(planned.stdout).toContain("in queue lab.etl");
});

test("a queue's admin cannot lift an application over maxPriority", async () => {
  const id = await start("ana", "lab.etl");
  const priority = async () => (await box.app(id)).priority;
  await as.di.rest.send("PUT", `/apps/${id}/priority`, { priority: 99 });
  expect(await priority()).toBe(10);
  const rpc = await as.di.rpc();
  for (const [value, expected] of [
    [3, 3],
    [2_000_000_000, 10],
  ]) {
    await rpc.call("updateApplicationPriority", { id: wireAppId(id), priority: { value } });
    expect(await priority()).toBe(expected);
  }
});

test("the limits and the users show in the library, the CLI, the metrics and YARN's reports", async () => {
  await start("ana", "lab.etl", { resources: { gpus: 1, mem: "1G" } });
  const listed = await new CreelClient({ url: box.url, token: as.bo.token }).queues();
  expect(listed.find(({ name }) => name === "lab.etl")).toMatchObject({
    max: { cpus: 8, gpus: 2, custom: {} },
    maxPerUser: { cpus: 4, mem: 4096, gpus: 1 },
    maxRunningApps: 5,
    maxRunningAppsPerUser: null,
    maxPriority: 10,
    maxTimeoutSeconds: 3600,
    users: [{ user: "ana", used: { gpus: 1 }, recentShare: expect.any(Number), runningApps: 1 }],
  });
  const [table, users] = await Promise.all([creel("bo", "queues"), creel("bo", "queues --users")]);
  expect(table.stdout).toMatch(/^quarter +0 +0 +- +2 cpu 2G 1 gpu /m);
  expect(table.stdout).toMatch(/^each +1 cpu 8G 0 gpu +- +- +- +-$/m);
  expect(table.stdout).toMatch(/^lab.etl +4 cpu 4G 1 gpu +5 +- +10 +1h$/m);
  expect(users.stdout).toMatch(/^lab.etl +ana +1 +0 +1 cpu 1G 1 gpu +\d+%/m);

  const { text } = await box.request("GET", "/metrics");
  expect(text).toContain('creel_queue_max_gpus{queue="quarter",leaf="true"} 1');
  expect(text).toContain('creel_queue_guaranteed_gpus{queue="web",leaf="true"} 1');

  const { schedulerInfo } = (await as.bo.rest.get("/scheduler")).scheduler;
  expect(schedulerInfo.queues.queue.find(({ queueName }) => queueName === "lab").queues.queue).toMatchObject([
    {
      maxParallelApps: 5,
      maxApplicationLifetime: 3600,
      defaultApplicationLifetime: 3600,
      users: { user: [{ username: "ana", userResourceLimit: { memory: 4096, vCores: 4 } }] },
    },
  ]);
  const { reports } = await (await as.bo.rpc()).call("getQueueInfo", { name: "lab.etl" });
  expect(reports).toMatchObject([{ maxParallelApps: 5 }]);
  await team.reload({
    queues: { ...queues, ...Object.fromEntries(Object.keys(queues).map((name) => [name, { maxPriority: 7 }])) },
  });
  expect(await as.bo.rest.get("/scheduler-overview")).toMatchObject({ applicationPriority: "7" });
});

test("a framework's REQUEST has room of that size taken back for it, and why names the limit on its offers", async () => {
  await start("ana", "default", { instances: 8 });
  const options = { password: as.bo.token, suppressed_roles: ["web"] };
  const framework = await Framework.subscribe(box, { user: "bo", role: "web" }, options);
  const resources = [scalar("cpus", 3), scalar("mem", 128)];
  await framework.call("REQUEST", { requests: [{ resources }] });
  await framework.call("REVIVE");
  const offer = await framework.offer();
  expect(valuesOf(offer.resources).cpus).toBe(3);
  await framework.accept(offer, [task("serve", "exec sleep 100", { resources })]);
  expect(await framework.update("serve")).toMatchObject({ state: "TASK_RUNNING" });

  await team.reload({ queues: { ...queues, web: { maxPerUser: { cpus: 4 } } } });
  for (const command of ["why", "status"])
    expect((await creel("bo", `${command} ${framework.id}`)).stdout).toContain("too little for a task with 3 CPUs");
});

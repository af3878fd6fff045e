import { expect, test } from "vitest";
import { siblings } from "../support/hadoop-conf.ts";
import { eventually, job, YarnRest } from "../support/yarn-rest.ts";
import { size, TestAm, YarnRpc } from "../support/yarn-rpc.ts";
import { capacitySite, fairSite, startBoth } from "./support/both-clusters.ts";

// Each pair of figures is YARN's and Creel's. Where they differ, "What a user may hold" in docs/reference/moving-from-yarn.md has a row.

/** Unmanaged AMs on either ResourceManager. They hold containers, and launch nothing in them. */
class Side {
  #ids = [];

  constructor(url: string, clientPort: number, schedulerPort = clientPort) {
    Object.assign(this, { rest: new YarnRest(url), clientPort, schedulerPort });
  }

  async submit(user, queue, more = {}) {
    const body = job("true", { queue, "unmanaged-AM": true, ...more });
    const id = await this.rest.submit(body, `?user.name=${user}`);
    this.#ids.push(id);
    await eventually(async () => expect((await this.rest.app(id)).state).toMatch(/ACCEPTED|FAILED/));
    return id;
  }

  /** Starts an application that asks for so many containers. Undefined if it is refused. */
  async ask(user, queue, count, containerSize = size(1024)) {
    const id = await this.submit(user, queue);
    if ((await this.rest.app(id)).state === "FAILED") return undefined;
    const token = await eventually(async () => {
      const { amToken } = await new YarnRpc(this.clientPort, { user }).report(id);
      expect(amToken).toBeDefined();
      return amToken;
    });
    const am = await TestAm.register(new YarnRpc(this.schedulerPort), id, token);
    await am.ask(count, { size: containerSize });
    return id;
  }

  async #gibibytesOf(id) {
    return (await this.rest.app(id)).allocatedMB / 1024;
  }

  /** What each holds once a whole round of the scheduler has passed, which two later applications show. */
  async held(ids) {
    for (let round = 0; round < 2; round++) {
      const later = await this.ask("yarn", "spare", 1);
      await eventually(async () => expect(await this.#gibibytesOf(later)).toBe(1));
      await this.kill(later);
    }
    return Promise.all(ids.map((id) => (id ? this.#gibibytesOf(id) : "refused")));
  }

  async kill(...ids) {
    for (const id of ids) await this.rest.send("PUT", `/apps/${id}/state?user.name=yarn`, { state: "KILLED" });
    for (const id of ids) await this.rest.ended(id);
  }

  async clear() {
    await this.kill(...this.#ids.splice(0));
    await expect.poll(async () => (await this.rest.get("/metrics")).clusterMetrics.allocatedMB).toBe(0);
  }
}

/** Returns a function that runs one scenario on both, from an empty cluster. */
async function onBoth(files) {
  const { box, hadoop } = await startBoth(files, "none");
  const portOf = async (key) => {
    const reply = await fetch(`${hadoop.url}/conf?name=yarn.resourcemanager.${key}`, {
      headers: { accept: "application/json" },
    });
    return Number((await reply.json()).property.value.split(":").at(-1));
  };
  const sides = [
    new Side(hadoop.url, await portOf("address"), await portOf("scheduler.address")),
    new Side(box.url, (await YarnRpc.of(box)).port),
  ];
  return (scenario) => Promise.all(sides.map((side) => scenario(side).finally(() => side.clear())));
}

const alone = (queue, containerSize?) => async (side) =>
  (await side.held([await side.ask("ana", queue, 16, containerSize)]))[0];

/** One application for each pair of user and queue, which asks for 1 GiB. */
const oneEach =
  (...submissions) =>
  async (side) => {
    const ids = [];
    for (const [user, queue] of submissions) ids.push(await side.ask(user, queue, 1));
    return (await side.held(ids)).join();
  };

test("what a user of the CapacityScheduler may hold differs only as the manual says", async () => {
  const run = await onBoth(
    capacitySite(
      {
        ...siblings({ default: 12.5, halved: 25, free: 25, parallel: 12.5, counted: 12.5, spare: 12.5 }),
        "maximum-am-resource-percent": 1,
        "per-node-heartbeat.maximum-offswitch-assignments": 100,
        "user.max-parallel-apps": 3,
        "root.default.maximum-capacity": 75,
        "root.halved.user-limit-factor": 0.5,
        "root.free.user-limit-factor": -1,
        "root.free.maximum-capacity": 50,
        "root.free.maximum-application-lifetime": 3600,
        "root.parallel.max-parallel-apps": 2,
        "root.counted.maximum-applications": 2,
      },
      { "scheduler.maximum-allocation-mb": 4096, "cluster.max-application-priority": 10 },
    ),
  );
  const twice = (queue) => [
    ["ana", queue],
    ["bo", queue],
  ];
  const contest = async (side) => {
    const first = await side.ask("cy", "free", 8);
    await side.held([first]);
    const ids = [await side.ask("ana", "free", 8), await side.ask("bo", "free", 8)];
    await side.kill(first);
    await expect.poll(async () => (await side.held(ids)).reduce((sum, each) => sum + each)).toBe(8);
    return (await side.held(ids)).join();
  };
  const lowered = async (side) => {
    const { priority } = await side.rest.app(await side.submit("ana", "free", { priority: 99 }));
    return priority;
  };
  expect({
    "no user-limit-factor": await run(alone("default")),
    "a factor, with small containers": await run(alone("halved")),
    "a factor, with the largest containers": await run(alone("halved", size(4096))),
    "a factor of -1": await run(alone("free")),
    "containers with many CPUs": await run(alone("free", size(1024, 4))),
    "two users who wait": await run(contest),
    "max-parallel-apps of a queue": await run(oneEach(...twice("parallel"), ["cy", "parallel"])),
    "max-parallel-apps of a user, in one queue": await run(oneEach(...Array(4).fill(["ana", "free"]))),
    "max-parallel-apps of a user, in two": await run(oneEach(...Array(3).fill(["ana", "free"]), ["ana", "halved"])),
    "maximum-applications": await run(oneEach(...twice("counted"), ["cy", "counted"])),
    "a priority above the highest": await run(lowered),
  }).toEqual({
    "no user-limit-factor": [3, 12],
    "a factor, with small containers": [3, 6],
    "a factor, with the largest containers": [4, 4],
    "a factor of -1": [8, 8],
    "containers with many CPUs": [8, 2],
    "two users who wait": ["8,0", "4,4"],
    "max-parallel-apps of a queue": ["1,1,0", "1,1,0"],
    "max-parallel-apps of a user, in one queue": ["1,1,1,0", "1,1,1,0"],
    "max-parallel-apps of a user, in two": ["1,1,1,0", "1,1,1,1"],
    "maximum-applications": ["1,1,refused", "1,1,0"],
    "a priority above the highest": [10, 10],
  });
});

test("so does what a user of the FairScheduler may hold", async () => {
  const run = await onBoth(
    fairSite(
      `<queue name="root"><maxResources>100%</maxResources>
       <queue name="spare"/><queue name="capped"><maxResources>4096 mb, 16 vcores</maxResources></queue>
       <queue name="pair"><maxRunningApps>2</maxRunningApps></queue></queue>
       <userMaxAppsDefault>2</userMaxAppsDefault><user name="bo"><maxRunningApps>1</maxRunningApps></user>
       <queueMaxResourcesDefault>6144 mb, 16 vcores</queueMaxResourcesDefault>`,
      { "scheduler.fair.assignmultiple": true, "scheduler.fair.dynamic.max.assign": false },
    ),
  );
  expect({
    maxResources: await run(alone("capped")),
    "a queue that is made on demand": await run(alone("default")),
    "maxRunningApps of a queue": await run(oneEach(["ana", "pair"], ["bo", "pair"], ["cy", "pair"])),
    userMaxAppsDefault: await run(oneEach(...Array(3).fill(["ana", "capped"]))),
    "a user's own maxRunningApps": await run(oneEach(["bo", "capped"], ["bo", "capped"])),
  }).toEqual({
    maxResources: [4, 4],
    "a queue that is made on demand": [6, 6],
    "maxRunningApps of a queue": ["1,1,0", "1,1,0"],
    userMaxAppsDefault: ["1,1,0", "1,1,0"],
    "a user's own maxRunningApps": ["1,0", "1,1"],
  });
});

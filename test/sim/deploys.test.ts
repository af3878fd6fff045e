import { describe, expect, test } from "vitest";
import { Simulation } from "./support/simulation.ts";

const web = {
  name: "web",
  type: "service",
  instances: 3,
  resources: { ports: 1 },
  health: { tcp: true },
  runs: { readyMs: 8000 },
};
const next = (version: number, more = {}) => ({ ...web, env: { VERSION: `${version}` }, ...more });
const crashing = { runs: { ms: 2000, code: 1, readyMs: null } };

/** With `web` running. `fewest` is the least that were ready at any commit since. */
function running(job = {}, { config = undefined, nodes = ["ash", "birch"], size = "cpus:4;mem:4096" } = {}) {
  const sim = new Simulation(config);
  for (const name of nodes) sim.addNode(name, `${size};ports:[7000-7099]`);
  sim.deploy({ ...web, ...job });
  sim.advance(10_000);
  const id = sim.job("web").appId;
  const live = () => sim.containers(id).filter(({ exit }) => !exit);
  const seen = { fewest: Number.POSITIVE_INFINITY, most: 0 };
  sim.afterCommit = () => {
    const app = sim.core.ledger.apps.get(id);
    Object.assign(seen, {
      fewest: Math.min(seen.fewest, app?.ready.size),
      most: Math.max(seen.most, app?.containers.size),
    });
  };
  const versions = () =>
    live()
      .sort((a, b) => a.index - b.index)
      .map(({ specVersion }) => specVersion);
  return { sim, id, seen, live, versions, rollout: () => sim.app(id).rollout };
}

const results = (sim) => sim.job("web").versions.map(({ result }) => result);

describe("a deploy", () => {
  test("starts each new instance before the old one leaves the rotation, and stops that 15 s later", () => {
    const { sim, id, seen, live, versions, rollout } = running();
    expect(sim.deploy(next(2))).toBe(true);
    sim.advance(7999);
    expect([versions(), live().some(({ retiring }) => retiring)]).toEqual([[1, 2, 1, 1], false]);
    expect(sim.app(id).diagnostics).toBe("deploying version 2: 0 of 3 replaced, 3 of 3 ready");
    sim.advance(15_000);
    expect(live()[0]).toMatchObject({ state: "running", retiring: { cause: "redeployed" } });
    sim.advance(60_000);
    expect([versions(), seen]).toEqual([[2, 2, 2], { fewest: 3, most: 4 }]);
    expect(rollout()).toMatchObject({ state: "succeeded", replaced: 3, toReplace: 3 });
    expect([results(sim), [...sim.store.specs.get(1).keys()]]).toEqual([["deployed", "deployed"], [2]]);
  });

  test("of the same spec changes nothing, and one that changes no container restarts none", () => {
    const { sim, id, versions } = running();
    expect(sim.deploy({ ...web, update: { parallel: 1 } })).toBe(false);
    sim.deploy({ ...web, instances: 4, priority: 3, tags: ["blue"], expose: 8001 });
    sim.advance(9000);
    expect(versions()).toEqual([1, 1, 1, 2]);
    expect(sim.job("web")).toMatchObject({
      expose: 8001,
      app: { priority: 3, tags: ["blue"], rollout: { state: "succeeded" } },
    });
    sim.do((core) => core.scale(id, 1));
    expect(sim.deploy({ ...web, instances: 4, priority: 3, tags: ["blue"], expose: 8001 })).toBe(true);
  });

  test.for([
    ["crashes", crashing, /instance 0 exited with code 1/],
    ["crashes after a long start", { runs: { ms: 70_000, code: 1, readyMs: null } }, /instance 0 exited with code 1/],
    ["crashes soon after a long start", { runs: { ms: 75_000, code: 1, readyMs: 70_000 } }, /instance 0 exited/],
    ["never passes its check", { runs: { readyMs: null } }, /instance 0 was stopped .* not ready in time/],
    ["has no check, and never listens", { health: undefined, runs: { readyMs: null } }, /did not listen/],
    ["fits on no node", { resources: { cpus: 9, ports: 1 } }, /did not start within 10 minutes: .*larger node/],
  ])("that %s is rolled back with no old instance touched", ([, broken, message]) => {
    const notify = { to: "chat" };
    const { sim, id, seen, live, rollout } = running(
      {},
      { config: { notifications: { chat: { url: "http://127.0.0.1:1/" } } } },
    );
    const before = live().map(({ id }) => id);
    sim.deploy(next(2, { ...broken, instances: 2, notify }));
    sim.advance(620_000);
    expect(rollout()).toMatchObject({ state: "rolledBack", message: expect.stringMatching(message) });
    expect([live().map(({ id }) => id), seen.fewest, sim.job("web").version]).toEqual([before, 3, 1]);
    expect(sim.store.notifications).toMatchObject([{ target: "chat", kind: "rolledBack", appId: id }]);
    expect(sim.deploy(web)).toBe(false);
  });

  test("that fails late replaces the instances that it has reached, and brings back one that was only leaving", () => {
    const { sim, id, seen, live, versions } = running();
    const last = live()
      .slice(1)
      .map(({ id }) => id);
    sim.deploy(next(2));
    sim.advance(33_000);
    expect(live().filter(({ retiring }) => retiring)).toHaveLength(1);
    sim.exit(id, { index: 0, code: 1 });
    sim.advance(60_000);
    expect([versions(), seen.fewest, results(sim)]).toEqual([[1, 1, 1], 2, ["deployed", "rolledBack"]]);
    expect(live().map(({ id }) => id)).toEqual(expect.arrayContaining(last));
  });

  test("does not fail for a node that is lost late in a long start", () => {
    const { sim, live, rollout } = running({ instances: 1 }, { size: "cpus:1;mem:4096" });
    const slow = { instances: 1, health: { tcp: true, startWithin: "10m" }, runs: { readyMs: 599_000 } };
    sim.deploy(next(2, slow));
    sim.advance(598_000);
    const { name } = live().find(({ specVersion }) => specVersion === 2).node;
    sim.setMode(name, "frozen");
    sim.reboot(name);
    sim.advance(5000);
    sim.setMode(name, "active");
    sim.advance(630_000);
    expect(rollout()).toMatchObject({ state: "succeeded" });
  });

  test("gives a replacement as long to start as its check gives it to be ready", () => {
    const { sim, rollout } = running();
    sim.deploy(next(2, { health: { tcp: true, startWithin: "12m" }, resources: { cpus: 9, ports: 1 } }));
    sim.advance(710_000);
    expect(rollout().state).toBe("rolling");
    sim.advance(20_000);
    expect(rollout().message).toMatch(/did not start within 12 minutes/);
  });

  test("of a first version that fails ends the service, and the next starts a new one", () => {
    const { sim, id } = running(crashing);
    expect(sim.app(id)).toMatchObject({
      state: "failed",
      outcome: { reason: "deployFailed" },
      rollout: { state: "failed" },
    });
    sim.deploy(next(2));
    sim.advance(9000);
    expect([sim.job("web").app.readyContainers, results(sim)]).toEqual([3, ["failed", "deployed"]]);
  });

  test("supersedes the one before, and never goes back to that one's version", () => {
    const { sim, seen, versions } = running();
    sim.deploy(next(2));
    sim.advance(30_000);
    sim.deploy(next(3, crashing));
    sim.advance(120_000);
    expect([versions(), seen.fewest, results(sim)]).toEqual([[1, 1, 1], 3, ["deployed", "superseded", "rolledBack"]]);
  });

  test("goes on under a new server at every point, and takes no more instances at once", () => {
    const { sim, seen, versions } = running({ instances: 4 });
    sim.deploy(next(2, { instances: 4, update: { parallel: 2 } }));
    for (let second = 0; second < 60; second += 3) {
      sim.restartServer();
      sim.advance(3000);
    }
    expect([versions(), seen, results(sim)]).toEqual([[2, 2, 2, 2], { fewest: 4, most: 6 }, ["deployed", "deployed"]]);
  });

  test("with a canary waits for a promotion, while an old instance that crashes comes back as it was", () => {
    const { sim, id, versions, rollout } = running();
    expect(() => sim.core.jobs.promote("web")).toThrow(/no deploy of web waits/);
    sim.deploy(next(2, { update: { canary: 1 } }));
    sim.advance(300_000);
    sim.restartServer();
    sim.exit(id, { index: 2, code: 1 });
    sim.advance(60_000);
    expect([versions(), rollout().state]).toEqual([[2, 1, 1], "awaitingPromotion"]);
    expect(sim.app(id).diagnostics).toMatch(/runs on 1 of 3 instances; go on with `creel promote web`/);
    sim.do((core) => core.jobs.promote("web"));
    sim.advance(60_000);
    expect([versions(), rollout().state]).toEqual([[2, 2, 2], "succeeded"]);
  });

  test("that supersedes one with a canary has no more canaries than it asks for", () => {
    const { sim, versions, rollout } = running();
    const canary = { update: { canary: 1 } };
    const afterAWhile = (job) => {
      sim.deploy(job);
      sim.advance(90_000);
      return [versions(), rollout().state, rollout().replaced];
    };
    sim.deploy(next(2, canary));
    sim.advance(3000);
    expect(afterAWhile(next(3, canary))).toEqual([[3, 1, 1], "awaitingPromotion", 1]);
    expect(afterAWhile(next(3, { ...canary, priority: 1 }))).toEqual([[3, 1, 1], "awaitingPromotion", 1]);
  });

  test("into another queue is bound by that queue's maximum, and not by the old one's", () => {
    const queues = { default: { max: { cpus: 3 } }, small: { max: { cpus: 2 } }, large: {} };
    const { sim, id, seen, versions } = running({}, { config: { queues }, size: "cpus:9;mem:4096" });
    const afterAWhile = (job) => {
      sim.deploy(job);
      sim.advance(90_000);
      return [versions(), sim.app(id).queue];
    };
    const large = { queue: "large", resources: { cpus: 4, ports: 1 } };
    expect(() => sim.deploy({ ...web, queue: "small" })).toThrow(/take queue small above its maximum/);
    expect(afterAWhile(next(2, { ...large, ...crashing }))).toEqual([[1, 1, 1], "default"]);
    expect(afterAWhile(next(3, large))).toEqual([[3, 3, 3], "large"]);
    expect(afterAWhile(next(4, { queue: "small", resources: { cpus: 0.5, ports: 1 } }))).toEqual([[4, 4, 4], "small"]);
    expect(seen.fewest).toBe(3);
  });

  test("is rolled back if its new queue has filled up by the end", () => {
    const queues = { default: {}, small: { max: { cpus: 2 } } };
    const { sim, id, versions, rollout } = running({}, { config: { queues }, size: "cpus:9;mem:4096" });
    sim.deploy(next(2, { queue: "small", resources: { cpus: 0.5, ports: 1 } }));
    sim.submit({ user: "bo", queue: "small", instances: 2 });
    sim.advance(180_000);
    expect([versions(), sim.app(id).queue, rollout().state]).toEqual([[1, 1, 1], "default", "rolledBack"]);
    expect(rollout().message).toMatch(/take queue small above its maximum/);
  });

  test("that is rolled back does not return to a queue that has filled up", () => {
    const queues = { default: { max: { cpus: 3 } }, large: {} };
    const { sim, id, versions, rollout } = running({}, { config: { queues }, size: "cpus:9;mem:4096" });
    sim.deploy(next(2, { queue: "large", ...crashing }));
    sim.submit({ instances: 3 });
    sim.advance(180_000);
    expect([versions(), sim.app(id).queue, rollout().state]).toEqual([[1, 1, 1], "large", "rolledBack"]);
    expect(rollout().message).toMatch(/stays in queue large, since .* take queue default above its maximum/);
  });

  test.for([
    ["a full cluster", {}, { nodes: ["ash"], size: "cpus:3;mem:4096" }, /CPU/],
    ["a full queue", {}, { config: { queues: { default: { max: { cpus: 3 } } } } }, /queue default/],
    ["maxPerNode", { placement: { maxPerNode: 1 } }, { nodes: ["ash", "birch", "cedar"], size: "cpus:4;mem:999" }, /./],
  ])(
    "on %s stops one old instance at a time first, says so, and keeps its place from other work",
    ([, job, site, why]) => {
      const { sim, id, seen, versions } = running(job, site);
      const rival = sim.submit({ user: "bo", priority: 9, instances: 5 });
      const hadRoom = sim.count(rival);
      sim.deploy(next(2, job));
      sim.advance(12_000);
      expect(sim.app(id).diagnostics).toMatch(/each old instance stops before its replacement starts/);
      expect(sim.app(id).diagnostics).toMatch(why);
      sim.advance(90_000);
      expect([versions(), seen.fewest, sim.count(rival), results(sim)[1]]).toEqual([[2, 2, 2], 2, hadRoom, "deployed"]);
    },
  );

  test("of fewer and larger instances on a full node gives up those that it does without", () => {
    const { sim, versions } = running({ instances: 4 }, { nodes: ["ash"] });
    sim.deploy(next(2, { instances: 1, resources: { cpus: 3, ports: 1 } }));
    sim.advance(180_000);
    expect([versions(), results(sim)[1]]).toEqual([[2], "deployed"]);
  });

  test("that asks for more instances than fit ends, and says what still waits", () => {
    const { sim, rollout } = running({}, { nodes: ["ash"] });
    sim.deploy({ ...web, instances: 6 });
    sim.advance(30_000);
    expect(rollout()).toMatchObject({
      state: "succeeded",
      message: expect.stringMatching(/^2 instances must still wait/),
    });
  });

  test("of a per-node service replaces each on its own node, and follows a new requirement", () => {
    const { sim, id, seen, versions } = running({ instances: "per-node" }, { nodes: ["ash", "birch", "cedar"] });
    sim.deploy(next(2, { instances: "per-node", placement: { require: { node: ["ash", "birch"] } } }));
    sim.advance(90_000);
    expect([versions(), sim.running(id), seen.fewest]).toEqual([[2, 2], { ash: 1, birch: 1 }, 2]);
    expect(() => sim.deploy(next(3))).toThrow(/cannot become a service with a number/);
  });

  test.for([{ placement: { require: { node: "asj" } } }, { resources: { cpus: 9, ports: 1 } }])(
    "of a per-node version that suits no node is rolled back: %j",
    (slip) => {
      const { sim, seen, rollout } = running({ instances: "per-node" });
      sim.deploy(next(2, { instances: "per-node", ...slip }));
      sim.advance(30_000);
      expect([rollout().state, rollout().message, seen.fewest]).toEqual([
        "rolledBack",
        expect.stringMatching(/^no node/),
        2,
      ]);
    },
  );

  test.for([
    ["is frozen", "cpus:4;mem:4096", (sim, isClosed) => sim.setMode("ash", isClosed ? "frozen" : "active")],
    [
      "is full, and has a problem",
      "cpus:1;mem:4096",
      (sim, isClosed) => sim.setProblem("ash", isClosed ? "disk full" : null),
    ],
  ])("of a per-node service goes on without a node that %s, and replaces its instance later", ([, size, close]) => {
    const { sim, versions, rollout } = running({ instances: "per-node" }, { size });
    close(sim, true);
    sim.deploy(next(2, { instances: "per-node", update: { canary: 1 } }));
    sim.advance(60_000);
    sim.do((core) => core.jobs.promote("web"));
    sim.advance(700_000);
    expect([versions(), rollout().state]).toEqual([[1, 2], "succeeded"]);
    sim.restartServer();
    close(sim, false);
    sim.advance(60_000);
    expect(versions()).toEqual([2, 2]);
  });

  test("of a per-node service with a maxPerNode of 1 never runs two on a node", () => {
    const alone = { instances: "per-node", placement: { maxPerNode: 1 } };
    const { sim, seen, versions, rollout } = running(alone);
    sim.deploy(next(2, alone));
    sim.advance(90_000);
    expect([versions(), seen]).toEqual([[2, 2], { fewest: 1, most: 2 }]);
    expect(rollout().message).toMatch(/which had to wait: maxPerNode is 1/);
  });
});

test("a rollback goes to the last version that was deployed, or calls off a deploy, and ten versions are kept", () => {
  const { sim, versions } = running();
  const rollBack = (version?) => sim.do((core) => core.jobs.rollBack("web", version, "ana"));
  const afterAWhile = () => {
    sim.advance(90_000);
    return versions();
  };
  expect(rollBack).toThrow(/no earlier version/);
  sim.deploy(next(2));
  afterAWhile();
  for (let version = 3; version <= 14; version++) {
    sim.deploy(next(version, crashing));
    sim.advance(3000);
  }
  expect(sim.job("web").versions.map(({ number }) => number)).toEqual([1, 2, 7, 8, 9, 10, 11, 12, 13, 14]);
  expect(() => rollBack(3)).toThrow(/no version 3/);
  rollBack();
  expect(afterAWhile()).toEqual([1, 1, 1]);
  rollBack(2);
  expect(afterAWhile()).toEqual([2, 2, 2]);
  rollBack();
  expect(afterAWhile()).toEqual([1, 1, 1]);
  sim.deploy(next(15, { update: { canary: 2 } }));
  expect(afterAWhile()).toEqual([15, 15, 1]);
  rollBack();
  expect([afterAWhile(), sim.job("web").version]).toEqual([[1, 1, 1], 1]);
});

test.for([
  ["a service", next],
  ["a scheduled job", (version) => ({ name: "tick", schedule: { cron: "@daily" }, env: { VERSION: `${version}` } })],
])("a rollback of %s passes over a version that an earlier rollback has left", ([, job]) => {
  const { sim } = running();
  const { name } = job(0);
  const rollBack = () => sim.do((core) => core.jobs.rollBack(name, undefined, "ana"));
  for (const step of [
    () => sim.deploy(job(1)),
    () => sim.deploy(job(2)),
    rollBack,
    () => sim.deploy(job(3)),
    rollBack,
  ]) {
    step();
    sim.advance(90_000);
  }
  expect(sim.core.jobs.named(name).current.spec.launch.env.VERSION).toBe("1");
});

test("a restart replaces one instance or all, and stops at the first that does not come up", () => {
  const { sim, id, seen, live, rollout } = running();
  const numbers = () => live().map(({ number }) => number);
  const restart = (index?) => {
    sim.do((core) => core.services.restart(id, index));
    expect(() => sim.core.services.restart(id)).toThrow(/in the middle of a restart/);
    sim.advance(90_000);
  };
  expect(() => restart(7)).toThrow(/instance 7 .* is not running/);
  restart(1);
  expect(numbers()).toEqual([1, 3, 4]);
  restart();
  expect([numbers(), rollout().state]).toEqual([[5, 6, 7], "succeeded"]);
  sim.script(id, crashing.runs);
  restart();
  expect([numbers(), rollout().state, seen.fewest]).toEqual([[5, 6, 7], "failed", 3]);
});

test("a drain and a scale-down wait for readiness, and take an instance out of the rotation before they stop it", () => {
  const { sim, id, seen, live } = running({ placement: { spread: { by: "node" } } });
  sim.setMode("ash", "draining");
  sim.advance(22_000);
  expect([sim.node("ash").state, seen.fewest]).toEqual(["draining", 3]);
  sim.advance(1000);
  expect(sim.node("ash").state).toBe("drained");
  sim.do((core) => core.scale(id, 2));
  expect([sim.app(id).readyContainers, live().length]).toEqual([2, 3]);
  sim.advance(15_000);
  expect(live()).toHaveLength(2);
});

test("a name and a port belong to one job, and a refusal changes nothing", () => {
  const { sim } = running({ expose: 8000 });
  const before = JSON.stringify(sim.job("web"));
  expect(() => sim.deploy(next(2, { user: "bo" }))).toThrow(/belongs to a job of user ana/);
  expect(() => sim.deploy({ ...web, name: "other", user: "bo", expose: 8000 })).toThrow(/belongs to the job web/);
  expect(() => sim.deploy(next(2, { expose: 9000 }))).toThrow(/outside the cluster's exposePorts/);
  expect(() => sim.deploy(next(2, { notify: { to: "nobody" } }))).toThrow(/no target "nobody"/);
  expect(() => sim.deploy(next(2, { queue: "none" }))).toThrow(/none/);
  expect(() => sim.deploy({ name: "web", schedule: { cron: "@daily" } })).toThrow(/cannot become a scheduled job/);
  expect(JSON.stringify(sim.job("web"))).toBe(before);

  const { appId } = sim.job("web");
  sim.do((core) => core.jobs.remove("web", "ana"));
  expect([sim.app(appId).state, sim.store.jobs.size + sim.store.jobDefinitions.size]).toEqual(["killed", 0]);
  expect(sim.deploy({ ...web, user: "bo", expose: 8000 })).toBe(true);
});

test("one user cannot take the last of the exposed ports", () => {
  const { sim } = running({}, { config: { exposePorts: "8000-8019" } });
  const deploy = (user, expose, name = `at-${expose}`) => sim.deploy({ ...web, name, user, expose });
  for (let port = 8000; port < 8018; port++) deploy("ana", port);
  expect(() => deploy("ana", 8018)).toThrow(/user ana has 18 of the ports/);
  expect([deploy("ana", 8018, "at-8000"), deploy("bo", 8019)]).toEqual([true, true]);
});

test("a crash loop is told once an hour", () => {
  const { sim, id } = running(
    { instances: 1, notify: { to: "chat" } },
    { config: { notifications: { chat: { url: "http://127.0.0.1:1/" } } } },
  );
  sim.script(id, crashing.runs);
  sim.exit(id, { code: 1 });
  sim.advance(90 * 60_000);
  expect(sim.store.notifications.map(({ kind }) => kind)).toEqual(["crashLoop", "crashLoop"]);
});

test.for([{}, { ms: 70_000, code: 1 }])(
  "an instance that is never ready is a crash loop, however long it ran: %o",
  (end) => {
    const config = { notifications: { chat: { url: "http://127.0.0.1:1/" } } };
    const sim = new Simulation(config);
    sim.addNode("ash", "cpus:4;mem:4096;ports:[7000-7099]");
    sim.submit({ ...web, instances: 1, runs: { readyMs: null, ...end }, notify: { to: "chat" } });
    sim.advance(660_000);
    expect(sim.store.notifications).toMatchObject([{ kind: "crashLoop" }]);
  },
);

import { describe, expect, test } from "vitest";
import { greedy, SimulatedFramework } from "./support/framework.ts";
import { Simulation } from "./support/simulation.ts";

function cluster(config?, nodes = ["ash"]) {
  const sim = new Simulation(config);
  for (const name of nodes) sim.addNode(name, "cpus:4;mem:4096;ports:[7000-7003]", "rackid:r1");
  return sim;
}

const open = (framework) => [...framework.offers.values()];
const cpusOffered = (framework) => open(framework).reduce((sum, { resources }) => sum + resources.milliCpu / 1000, 0);
const twoQueues = (a = {}, b = {}) => ({ queues: { a, b } });

describe("offers", () => {
  test("show a node's free room at once, and what comes free after it", () => {
    const sim = cluster();
    const job = sim.submit({ resources: { ports: 1 } });
    const framework = new SimulatedFramework(sim);
    expect(open(framework)).toMatchObject([
      { resources: { milliCpu: 3000, memoryMiB: 3584 }, portRanges: [[7001, 7003]], attributes: { rackid: "r1" } },
    ]);
    sim.exit(job);
    expect(open(framework)[1]).toMatchObject({
      resources: { milliCpu: 1000, memoryMiB: 512 },
      portRanges: [[7000, 7000]],
    });
    const both = open(framework);
    expect(framework.accept(both, [framework.task(both[0], { cpus: 4, ports: [7000, 7003] })])).toEqual([]);
    expect(sim.launched.at(-1).ports).toEqual([7000, 7003]);
  });

  test("are taken back when their room is used, and a late accept starts nothing", () => {
    const sim = cluster();
    const framework = new SimulatedFramework(sim);
    const [offer] = open(framework);
    sim.advance(2000);
    const job = sim.submit({ instances: 3 });
    expect([sim.count(job), cpusOffered(framework)]).toEqual([3, 1]);
    expect(framework.accept([offer], [framework.task(offer)])).toMatchObject([{ cause: "staleOffer" }]);
    expect([sim.count(framework.id), cpusOffered(framework)]).toEqual([0, 1]);
  });

  test("are good once", () => {
    const sim = cluster();
    const framework = new SimulatedFramework(sim);
    const [offer] = open(framework);
    const causes = [1, 2].map(() => framework.accept([offer], [framework.task(offer)])[0]?.cause);
    expect([causes, sim.count(framework.id)]).toEqual([[undefined, "staleOffer"], 1]);
  });

  test("a task that does not keep to them is invalid, and the others of its call start", () => {
    const sim = cluster();
    const framework = new SimulatedFramework(sim);
    const [offer] = open(framework);
    const tasks = [
      { id: "a", ports: [7000] },
      { id: "a" },
      { cpus: 4 },
      { ports: [7000] },
      { counts: { gpus: 1 } },
      {},
    ];
    const refusals = framework.accept(
      [offer],
      [...tasks.map((task) => framework.task(offer, task)), { ...framework.task(offer), nodeId: "other" }],
    );
    expect(refusals.map(({ cause }) => cause)).toEqual(Array(5).fill("invalid"));
    expect(sim.count(framework.id)).toBe(2);
  });

  test("go to the framework with the lowest share first, and to the next when it declines or is slow", () => {
    const sim = cluster(twoQueues());
    const busy = new SimulatedFramework(sim, { queue: "a" });
    busy.fill(open(busy)[0]);
    const idle = new SimulatedFramework(sim, { queue: "b" });
    sim.exit(busy.id, { index: 0 });
    expect([cpusOffered(idle), cpusOffered(busy)]).toEqual([1, 0]);
    sim.advance(1000);
    expect([cpusOffered(idle), cpusOffered(busy)]).toEqual([1, 1]);
    busy.fill(open(busy)[0]);
    expect(cpusOffered(idle)).toBe(0);
  });

  test("a refusal lasts its time, unless more comes free or the framework revives; suppressing stops them", () => {
    const sim = cluster();
    const job = sim.submit();
    const framework = new SimulatedFramework(sim);
    const decline = () => framework.accept(open(framework), [], 5000);
    decline();
    sim.advance(4999);
    expect(cpusOffered(framework)).toBe(0);
    sim.advance(1);
    expect(cpusOffered(framework)).toBe(3);
    decline();
    sim.exit(job);
    expect(cpusOffered(framework)).toBe(4);
    sim.do((core) => core.mesos.suppress(framework.id));
    decline();
    sim.advance(60_000);
    expect(cpusOffered(framework)).toBe(0);
    sim.do((core) => core.mesos.revive(framework.id));
    expect(cpusOffered(framework)).toBe(4);
  });

  test("never add up to more than the queue may take, and move on to another node when one is declined", () => {
    const sim = cluster(twoQueues({ max: { cpus: 3 } }), ["ash", "birch"]);
    const framework = new SimulatedFramework(sim, { queue: "a" });
    const [first] = open(framework);
    expect(cpusOffered(framework)).toBe(3);
    framework.accept([first], [], 5000);
    const [second] = open(framework);
    expect(second.node.name).not.toBe(first.node.name);
    sim.submit({ queue: "a", user: "mo", placement: { require: { node: first.node.name } } });
    expect([framework.offers.has(second.id), cpusOffered(framework)]).toEqual([false, 2]);
    framework.fill(open(framework)[0]);
    expect(sim.count(framework.id)).toBe(2);
  });

  test("leave out reserved, frozen and lost nodes", () => {
    const sim = cluster({ nodeTimeout: "10s", reservedAttributes: { life: ["spot"] } }, ["ash", "birch"]);
    sim.addNode("cedar", "cpus:4;mem:4096", "life:spot");
    sim.addNode("oak", "cpus:4;mem:4096;gpus:2");
    const framework = new SimulatedFramework(sim);
    sim.setMode("ash", "frozen");
    sim.partition("birch");
    sim.advance(11_000);
    expect(open(framework).map(({ node, resources }) => [node.name, resources.counts.gpus])).toEqual([["oak", 2]]);
    expect(framework.lostNodes).toEqual(["id-birch"]);
  });
});

describe("beside batch work", () => {
  test("a framework that sits on its offers delays nobody", () => {
    const sim = cluster(twoQueues(), ["ash", "birch"]);
    new SimulatedFramework(sim, { queue: "a" });
    sim.advance(1000);
    for (let round = 0; round < 30; round++) {
      const job = sim.submit({ queue: "b", instances: 8, runs: { ms: 5000 } });
      expect(sim.count(job)).toBe(8);
      sim.advance(7000 * (1 + (round % 4)));
    }
  });

  test("on a cluster that stays full, such a framework costs a second ever more rarely", () => {
    const sim = cluster(twoQueues());
    const job = sim.submit({ queue: "b", instances: 10_000, runs: ({ index }) => ({ ms: 2000 + (index % 7) * 100 }) });
    new SimulatedFramework(sim, { queue: "a" });
    sim.advance(600_000);
    expect(sim.app(job).usage.milliCpuMs / (4000 * 600_000)).toBeGreaterThan(0.99);
  });

  test.each([
    ["equal weights", 1, "job", 8],
    ["equal weights", 1, "framework", 8],
    ["three times the weight", 3, "job", 12],
    ["a third of the weight", 1 / 3, "framework", 4],
  ])("with %s they settle at their fair shares (weight %d, the %s first)", (_, weight, first, fair) => {
    const sim = cluster(twoQueues({ weight }), ["ash", "birch", "cedar", "oak"]);
    const runs = ({ index }) => ({ ms: 3000 + ((index * 37) % 1000) });
    const start = {
      job: () => sim.submit({ queue: "b", instances: 10_000, runs }),
      framework: () => new SimulatedFramework(sim, { queue: "a", policy: greedy, runs }).id,
    };
    const second = first === "job" ? "framework" : "job";
    const ids = { [first]: start[first](), [second]: start[second]() };
    sim.advance(5000);
    for (let look = 0; look < 20; look++) {
      sim.advance(700);
      expect(Math.abs(sim.count(ids.framework) - fair)).toBeLessThanOrEqual(1);
      expect(sim.count(ids.framework) + sim.count(ids.job)).toBe(16);
    }
  });
});

describe("tasks", () => {
  function withTask(options = {}) {
    const sim = cluster({ nodeTimeout: "10s" });
    const framework = new SimulatedFramework(sim, options);
    const [offer] = open(framework);
    framework.accept([offer], [framework.task(offer, { id: "t" })]);
    return { sim, framework };
  }
  const told = (framework) => framework.updates.splice(0).map(({ exit }) => exit?.cause ?? "started");

  test("an update is sent again until it is acknowledged, and the next waits for that", () => {
    const { sim, framework } = withTask();
    const [started] = framework.updates;
    sim.exit(framework.id);
    sim.advance(30_000);
    expect(told(framework)).toEqual(["started", "started", "started"]);
    for (const _ of [1, 2]) framework.acknowledge(started);
    const [ended] = framework.updates;
    expect([told(framework), sim.core.mesos.tasks(framework.id, ["t"])]).toMatchObject([
      ["exited"],
      [{ state: "ended" }],
    ]);
    framework.acknowledge(ended);
    sim.advance(600_000);
    expect([told(framework), sim.core.mesos.tasks(framework.id, ["t"]), sim.store.taskUpdates.size]).toEqual([
      [],
      [],
      0,
    ]);
  });

  test("a framework finds its tasks and its updates after a restart of the server, whatever its failover timeout", () => {
    const { sim, framework } = withTask();
    told(framework);
    sim.restartServer();
    sim.advance(9000);
    framework.subscribe();
    sim.advance(5000);
    expect([told(framework), sim.core.mesos.tasks(framework.id)]).toMatchObject([
      ["started"],
      [{ taskId: "t", state: "running" }],
    ]);
  });

  test("changes of health do not pile up, and keep their place between a task's start and end through a restart", () => {
    const { sim, framework } = withTask();
    const [agent] = sim.agents.values();
    for (const problem of [undefined, "first", undefined, "last"]) {
      agent.outbox.push({ ...agent.reports[0], check: { isReady: true, problem } });
      sim.advance(10);
    }
    sim.exit(framework.id);
    sim.restartServer();
    told(framework);
    framework.subscribe();
    for (const index of [0, 1, 2]) framework.acknowledge(framework.updates[index]);
    expect(framework.updates.map(({ exit, health }) => exit?.cause ?? health)).toEqual([
      undefined,
      { isHealthy: false, problem: "last" },
      "exited",
    ]);
  });

  test("one that vanishes keeps its tasks for its failover timeout, and no longer", () => {
    const { sim, framework } = withTask({ failoverTimeoutMs: 30_000 });
    framework.disconnect();
    sim.advance(29_000);
    expect([sim.count(framework.id), sim.app(framework.id).diagnostics]).toEqual([
      1,
      "1 task running; its scheduler is not connected",
    ]);
    sim.advance(1000);
    expect([sim.count(framework.id), sim.app(framework.id).outcome.reason, sim.store.taskUpdates.size]).toEqual([
      0,
      "abandoned",
      0,
    ]);
  });

  test("a kill, a teardown and the kill of the application each stop them", () => {
    const stops = {
      running: ({ mesos }, id) => mesos.kill(id, "t"),
      succeeded: ({ mesos }, id) => mesos.tearDown(id),
      killed: (core, id) => core.kill(id, "enough"),
    };
    for (const [state, stop] of Object.entries(stops)) {
      const { sim, framework } = withTask();
      sim.do((core) => stop(core, framework.id));
      expect([sim.count(framework.id), sim.app(framework.id).state]).toEqual([0, state]);
      expect(framework.dismissed?.cause).toBe(state === "running" ? undefined : "ended");
    }
  });
});

import { describe, expect, test } from "vitest";
import { SimulatedMaster } from "./support/master.ts";
import { PoolSimulation } from "./support/pools.ts";
import { Simulation } from "./support/simulation.ts";

const small = { cpus: 1, mem: 16 };
const service = { type: "service", resources: small };

function clusterOf(nodes: number, cpus: number, { config = undefined, budget = undefined } = {}) {
  const sim = new Simulation(config, budget);
  for (let n = 0; n < nodes; n++) sim.addNode(`n${n}`, `cpus:${cpus};mem:4096`);
  return sim;
}

/** The characters that the next commit would store. */
function nextCommitSize(sim) {
  const { apps, containers, appState } = sim.commit();
  return JSON.stringify([...apps, ...containers, ...appState.values()]).length;
}

describe("the budget of a commit", () => {
  test("spreads a large job's placements over commits, which ask to follow at once", () => {
    const sim = clusterOf(5, 10, { budget: 20 });
    sim.eager = false;
    const id = sim.submit({ instances: 50, resources: small });
    const placed = () => sim.commit().containers.size;
    expect([placed(), sim.core.nextTimerAt]).toEqual([20, sim.now]);
    expect([placed(), placed(), sim.core.isBehind]).toEqual([20, 10, false]);
    sim.settle();
    expect(sim.count(id)).toBe(50);
  });

  test("lets another user's job in before a large one has been placed", () => {
    const sim = clusterOf(5, 10, { budget: 20 });
    sim.eager = false;
    sim.submit({ instances: 50, resources: small });
    sim.commit();
    const id = sim.submit({ user: "bo", resources: small });
    expect([...sim.commit().containers][0].appId).toBe(id);
  });

  test("never cuts a gang in two", () => {
    const sim = clusterOf(5, 10, { budget: 20 });
    sim.eager = false;
    sim.submit({ instances: 30, resources: small, placement: { gang: true } });
    expect(sim.commit().containers.size).toBe(30);
  });

  test.each([
    ["a kill", (core, id) => core.kill(id, "killed"), 0],
    ["a scale-down", (core, id) => core.scale(id, 5), 5],
  ])("spreads %s over commits, and a new server goes on with it", (_, change, left) => {
    const sim = clusterOf(5, 10, { budget: 20 });
    const id = sim.submit({ ...service, instances: 50 });
    sim.eager = false;
    change(sim.core, id);
    expect(sim.commit().containers.size).toBe(20);
    sim.restartServer();
    sim.settle();
    expect(sim.indexes(id)).toEqual(Array.from({ length: left }, (_, index) => index));
  });
});

describe("a commit stores what has changed", () => {
  test("however many of a job's instances wait for a retry", () => {
    const sizes = [10, 100].map((instances) => {
      const sim = clusterOf(1, 100);
      const id = sim.submit({ instances, retries: 1, resources: small });
      sim.exit(id, { code: 1 });
      sim.eager = false;
      sim.core.setPriority(id, 1);
      return nextCommitSize(sim);
    });
    expect(sizes[1]).toBeLessThan(sizes[0] * 1.1);
  });

  test("however many asks an AM has", () => {
    const sizes = [10, 100].map((asks) => {
      const sim = clusterOf(1, 1);
      const am = new SimulatedMaster(sim, sim.submit({ master: {}, resources: small }));
      am.register();
      for (let priority = 1; priority <= asks; priority++) am.ask(1, { priority });
      sim.eager = false;
      am.ask(2, { priority: 1 }, { missed: true });
      return nextCommitSize(sim);
    });
    expect(sizes[1]).toBeLessThan(sizes[0] * 1.1);
  });
});

describe("an instance's attempts are numbered on", () => {
  const attemptsOf = (sim, id, index) =>
    sim.containers(id).flatMap((container) => (container.index === index ? container.attempt : []));

  test("when its service is scaled down and up again, even across a restart", () => {
    const sim = clusterOf(1, 4);
    const id = sim.submit({ ...service, instances: 3 });
    sim.exit(id, { index: 2 });
    sim.do((core) => core.scale(id, 1));
    sim.restartServer();
    sim.do((core) => core.scale(id, 4));
    expect([1, 2, 3].map((index) => attemptsOf(sim, id, index))).toEqual([[1, 2], [1, 2, 3], [1]]);
  });

  test("when a move is called off after its replacement has failed", () => {
    const sim = clusterOf(1, 4);
    const id = sim.submit({ ...service, runs: (_, node) => (node === "other" ? { ms: 100, code: 1 } : {}) });
    sim.addNode("other");
    sim.setMode("n0", "draining");
    sim.advance(250);
    sim.setMode("other", "frozen");
    sim.setMode("n0", "active");
    sim.exit(id);
    expect(attemptsOf(sim, id, 0)).toEqual([1, 2, 3, 4]);
  });
});

describe("a drain under a queue that is at its maximum", () => {
  function fullQueue() {
    const sim = clusterOf(1, 4, { config: { queues: { default: { max: { cpus: 2 } } } } });
    const id = sim.submit({ ...service, instances: 2 });
    const waiting = sim.submit({ resources: small });
    return { sim, id, waiting };
  }

  test("finishes, with each replacement started first, and lets no other work past the maximum", () => {
    const { sim, id, waiting } = fullQueue();
    sim.do((core) => core.scale(id, 3));
    sim.addNode("spare");
    sim.setMode("n0", "draining");
    expect(sim.running(id)).toEqual({ n0: 2, spare: 2 });
    sim.advance(5000);
    expect([sim.running(id), sim.node("n0").state, sim.count(waiting)]).toEqual([{ spare: 2 }, "drained", 0]);
  });

  test("goes on after a restart, and says that it waits for a node and not for the queue", () => {
    const { sim, id } = fullQueue();
    sim.setMode("n0", "draining");
    sim.restartServer();
    expect(sim.why(id).reason).toBe("nodesUnavailable");
    sim.addNode("spare");
    sim.advance(5000);
    expect(sim.running(id)).toEqual({ spare: 2 });
  });

  test("gives a replacement no allowance once its predecessor has ended", () => {
    const { sim, id, waiting } = fullQueue();
    sim.setMode("n0", "draining");
    sim.exit(id);
    sim.do((core) => core.setPriority(waiting, 1));
    sim.addNode("spare");
    expect([sim.count(waiting), sim.count(id)]).toEqual([1, 1]);
  });
});

describe("a move that only evens out a spread", () => {
  /** Returns with both instances on n0, and the part of the maximum that the scale-down freed taken by another job. */
  function unevenInFullQueue() {
    const sim = clusterOf(1, 4, { config: { queues: { default: { max: { cpus: 3 } } } } });
    const id = sim.submit({ ...service, instances: 3, placement: { spread: { by: "node" } } });
    sim.addNode("spare");
    const other = sim.submit({ priority: 1, resources: small, placement: { require: { node: "spare" } } });
    sim.do((core) => core.scale(id, 2));
    return { sim, id, other };
  }

  test("waits for its queue", () => {
    const { sim, id, other } = unevenInFullQueue();
    expect([sim.running(id), sim.count(other)]).toEqual([{ n0: 2 }, 1]);
    sim.exit(other);
    sim.advance(5000);
    expect(sim.running(id)).toEqual({ n0: 1, spare: 1 });
  });

  test("may pass the maximum once its node drains", () => {
    const { sim, id } = unevenInFullQueue();
    sim.setMode("n0", "draining");
    sim.advance(5000);
    expect(sim.running(id)).toEqual({ spare: 2 });
  });
});

describe("while short tasks use up the budget of every commit", () => {
  const tasks = { instances: 100_000, resources: small, runs: { ms: 1 } };

  /** As on a saturated server, each commit follows the reports of all the tasks that the last one started. */
  function churn(sim, seconds, beforeCommit = () => {}) {
    sim.eager = false;
    for (let turn = 0; turn < seconds * 4; turn++) {
      sim.advance(250);
      beforeCommit();
      sim.commit();
      expect(sim.core.isBehind).toBe(true);
      for (const agent of sim.agents.values()) while (sim.deliverOrder(agent) || sim.deliverReport(agent));
    }
  }

  function busyCluster(config?) {
    const sim = clusterOf(0, 0, { config, budget: 4 });
    sim.addNode("busy", "cpus:20;mem:4096");
    return sim;
  }

  test("a queue still gets its guarantee", () => {
    const queues = { default: {}, owed: { guaranteed: "50%", preempt: true } };
    const sim = busyCluster({ preemptAfter: "1s", queues });
    sim.addNode("gpu", "cpus:1;mem:4096;gpus:2");
    const resources = { ...small, gpus: 1 };
    sim.submit({ resources, instances: 2 });
    const id = sim.submit({ queue: "owed", resources });
    sim.eager = false;
    sim.submit(tasks);
    churn(sim, 6);
    expect(sim.count(id)).toBe(1);
  });

  test("a job that they pass is still given the capacity that is reserved for it", () => {
    const sim = busyCluster();
    sim.addNode("other", "cpus:20;mem:4096");
    const holder = sim.submit({ resources: { ...small, cpus: 19 }, placement: { require: { node: "other" } } });
    sim.setMode("busy", "frozen");
    const first = sim.submit({ ...tasks, runs: (_, node) => ({ ms: node === "busy" ? 1 : 900 }) });
    const id = sim.submit({ resources: { ...small, cpus: 20 }, placement: { require: { node: "other" } } });
    sim.advance(13_000);
    expect(sim.app(id).held.milliCpu).toBe(20_000);
    sim.eager = false;
    sim.setMode("busy", "active");
    sim.exit(holder);
    churn(sim, 5);
    expect([sim.count(id), sim.app(first).state]).toEqual([1, "running"]);
  });

  test("a pool grows for the job that fits nowhere, and not for the tasks that wait for their turn", () => {
    const sim = new PoolSimulation({ pools: { large: { size: { cpus: 32, mem: 4096 } } } }, 4);
    sim.addNode("busy", "cpus:20;mem:4096");
    sim.submit({ resources: { cpus: 32 } });
    sim.eager = false;
    sim.submit(tasks);
    churn(sim, 1);
    expect(sim.decide().create).toEqual({ large: 1 });
  });

  test("a kill goes on, although reads between the commits place work", () => {
    const sim = busyCluster();
    const id = sim.submit({ ...service, instances: 10 });
    sim.eager = false;
    sim.submit(tasks);
    sim.core.kill(id, "killed");
    churn(sim, 2, () => sim.core.inspect());
    expect(sim.count(id)).toBe(0);
  });
});

describe("while a long change goes on", () => {
  test("a kill does not hold up another job's placement", () => {
    const sim = clusterOf(6, 10, { budget: 10 });
    const large = sim.submit({ ...service, instances: 50 });
    sim.eager = false;
    sim.core.kill(large, "killed");
    const id = sim.submit({ resources: small });
    sim.commit();
    expect(sim.containers(id)).toHaveLength(1);
  });

  test("a scale-down starts no instance that it is about to remove", () => {
    const sim = clusterOf(1, 50, { budget: 10 });
    const id = sim.submit({ ...service, instances: 50 });
    sim.setMode("n0", "frozen");
    sim.exit(id);
    sim.eager = false;
    sim.core.scale(id, 2);
    sim.commit();
    sim.setMode("n0", "active");
    sim.settle();
    expect([sim.indexes(id), sim.containers(id).length]).toEqual([[0, 1], 52]);
  });
});

test("a drain keeps a container whose replacement's start and crash are reported together, and late", () => {
  const sim = clusterOf(1, 4);
  const id = sim.submit({ ...service, runs: (_, node) => (node === "spare" ? { ms: 1000, code: 1 } : {}) });
  sim.addNode("spare");
  sim.eager = false;
  sim.setMode("n0", "draining");
  sim.commit();
  while (sim.deliverOrder(sim.agents.get("spare")));
  sim.partition("spare");
  sim.eager = true;
  sim.advance(8000);
  sim.heal("spare");
  expect(sim.running(id).n0).toBe(1);
});

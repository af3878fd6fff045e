import { describe, expect, test } from "vitest";
import { greedy, SimulatedFramework } from "./support/framework.ts";
import { Simulation } from "./support/simulation.ts";

const [minute, hour] = [60_000, 3_600_000];
const idle = (framework, offer) => framework.accept([offer], [], 5000);

/** Four nodes of 4 CPUs, all taken by a job that has more instances waiting. Queue `web` is guaranteed half. */
function fullCluster(queues = {}, job = {}) {
  const config = {
    preemptAfter: "5s",
    queues: { batch: {}, web: { guaranteed: "50%", preempt: true }, ...queues },
  };
  const sim = new Simulation(config);
  for (const name of ["ash", "birch", "cedar", "elm"]) sim.addNode(name, "cpus:4;mem:16384;gpus:1");
  const batch = sim.submit({ queue: "batch", instances: 20, ...job });
  const killed = () => sim.containers(batch).filter(({ exit }) => exit?.cause === "preempted").length;
  const join = (options) => new SimulatedFramework(sim, { queue: "web", ...options });
  return { sim, batch, killed, join, config };
}

/** Launches one task for each offer that has room for it, until it has so many. */
function wanting(count, size = {}) {
  return (framework, offer) => {
    const task = framework.task(offer, size);
    const fits = offer.resources.milliCpu >= task.resources.milliCpu && count > 0;
    if (framework.accept([offer], fits ? [task] : [], 5000).length === 0 && fits) count--;
  };
}

describe("a framework below its queue's guarantee", () => {
  test.each([
    ["fills its offers", greedy],
    ["launches one task for each offer", wanting(100)],
  ])("gets all of it and no more, after preemptAfter, if it %s", (_, policy) => {
    const { sim, batch, killed, join } = fullCluster();
    const framework = join({ policy });
    sim.advance(4000);
    expect(killed()).toBe(0);
    sim.advance(minute);
    expect([sim.count(framework.id), sim.count(batch)]).toEqual([8, 8]);
    sim.advance(minute);
    expect(killed()).toBe(8);
  });

  test("that wants little wastes no more than it uses, and the rest goes back", () => {
    const { sim, batch, killed, join } = fullCluster();
    const framework = join({ policy: wanting(3) });
    sim.advance(minute);
    expect([sim.count(framework.id), sim.count(batch)]).toEqual([3, 13]);
    expect(killed()).toBeLessThanOrEqual(6);
  });

  test("that suppresses a moment after its last launch costs only what it has used", () => {
    const { sim, killed, join } = fullCluster({}, { resources: { cpus: 2 } });
    const framework = join({ policy: wanting(1, { cpus: 2 }) });
    while (sim.count(framework.id) === 0) sim.advance(500);
    sim.advance(3000);
    sim.do((core) => core.mesos.suppress(framework.id));
    sim.advance(minute);
    expect(killed()).toBe(1);
  });

  test("that is idle is not served again because a reload has cut its claim short", () => {
    const { sim, killed, join, config } = fullCluster({}, { instances: 16 });
    join({});
    for (let round = 0; round < 6; round++) {
      sim.advance(8000);
      sim.reload(config);
    }
    expect(killed()).toBe(2);
  });

  test("has the freed room to itself for 10 s, against waiting work and other frameworks", () => {
    const { sim, batch, join } = fullCluster();
    const [slow, rival] = [join({}), join({ queue: "batch", policy: greedy })];
    sim.advance(12_000);
    expect([sim.count(batch), sim.count(rival.id)]).toEqual([14, 0]);
    expect(sim.app(slow.id).diagnostics).toContain("room is being taken back for it");
    expect(slow.fill([...slow.offers.values()][0])).toEqual([]);
    expect(sim.count(slow.id)).toBe(2);
  });

  test("gets room of the size that its REQUEST names, GPUs included", () => {
    const { sim, join } = fullCluster({}, { resources: { cpus: 1, gpus: 0 } });
    const training = sim.submit({ queue: "batch", instances: 4, resources: { gpus: 1 } });
    const framework = join({ policy: wanting(1, { cpus: 4, counts: { gpus: 1 } }) });
    sim.do((core) => core.mesos.request(framework.id, { milliCpu: 4000, memoryMiB: 512, counts: { gpus: 1 } }));
    sim.advance(7000);
    expect([sim.count(framework.id), sim.count(training)]).toEqual([1, 0]);
  });

  test("whose tasks are larger than the first guess gets a larger one after a REVIVE", () => {
    const { sim, join } = fullCluster();
    const framework = join({ policy: wanting(1, { cpus: 3 }) });
    sim.advance(70_000);
    expect(sim.count(framework.id)).toBe(0);
    sim.do((core) => core.mesos.revive(framework.id));
    sim.advance(10_000);
    expect(sim.count(framework.id)).toBe(1);
  });

  test("gets it from a sibling when the queue above is at its maximum", () => {
    const team = { team: { max: "50%" }, "team.a": {}, "team.b": { guaranteed: { cpus: 4 }, preempt: true } };
    const { sim, batch, join } = fullCluster({ ...team, web: {} }, { queue: "team.a" });
    const framework = join({ queue: "team.b", policy: greedy });
    sim.advance(minute);
    expect([sim.count(framework.id), sim.count(batch)]).toEqual([4, 4]);
  });

  test("leaves nothing reserved when it goes, or when the queues are reloaded", () => {
    for (const interrupt of [
      ({ sim, config }) => sim.reload({ ...config, preemptAfter: "1h" }),
      (_, f) => f.disconnect(),
    ]) {
      const cluster = fullCluster();
      const framework = cluster.join({});
      cluster.sim.advance(7000);
      expect(cluster.sim.count(cluster.batch)).toBe(14);
      interrupt(cluster, framework);
      cluster.sim.advance(2000);
      expect(cluster.sim.count(cluster.batch)).toBe(16);
    }
  });
});

describe("nothing is killed for a framework", () => {
  test.each([
    ["that is suppressed", {}, { suppressed: true }],
    ["whose queue does not preempt", { web: { guaranteed: "50%" } }, {}],
  ])("%s", (_, queues, options) => {
    const { sim, killed, join } = fullCluster(queues);
    join({ policy: greedy, ...options });
    sim.advance(minute);
    expect(killed()).toBe(0);
  });

  test("that has no application slot", () => {
    const { sim, killed, join } = fullCluster({ web: { guaranteed: "50%", preempt: true, maxRunningApps: 1 } });
    sim.submit({ queue: "web" });
    sim.advance(7000);
    join({ policy: greedy });
    sim.advance(minute);
    expect(killed()).toBe(1);
  });

  test("that declined free room before the cluster filled", () => {
    const { sim, batch, join } = fullCluster();
    sim.do((core) => core.kill(batch, ""));
    join({ policy: idle });
    const next = sim.submit({ queue: "batch", instances: 16 });
    sim.advance(minute);
    expect([sim.count(next), sim.containers(next).length]).toEqual([16, 16]);
  });
});

describe("an idle framework that never suppresses", () => {
  test.each([
    ["declines", idle],
    ["sits on", undefined],
  ])("and %s all that it is offered costs one claim", (_, policy) => {
    const { sim, batch, killed, join } = fullCluster({}, { instances: 16 });
    join({ policy });
    sim.advance(hour);
    expect([killed(), sim.count(batch)]).toEqual([2, 16]);
  });

  test.each([
    ["revives", (sim, framework) => sim.do((core) => core.mesos.revive(framework.id))],
    ["subscribes again", (_, framework) => framework.subscribe()],
  ])("and %s all the time is tried ever more rarely", (_, nag) => {
    const { sim, join } = fullCluster({}, { instances: 16 });
    const framework = join({ policy: idle, failoverTimeoutMs: hour });
    for (let round = 0; round < 20; round++) {
      sim.advance(minute / 2);
      nag(sim, framework);
    }
    // At the start, and after pauses of 1 and 4 minutes.
    expect(framework.seen).toHaveLength(3);
  });
});

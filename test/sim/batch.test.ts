import { expect, test } from "vitest";
import { seededRandom } from "../support/random.js";
import { Simulation } from "./support/simulation.ts";

function cluster(resources = "cpus:8;mem:8192;ports:[9000-9009]") {
  const sim = new Simulation();
  for (const name of ["ash", "birch"]) sim.addNode(name, resources);
  return sim;
}

test("maxRunning caps what runs, retries included, and is no reason to hold capacity", () => {
  const sim = cluster();
  const id = sim.submit({ instances: 7, maxRunning: 3, retries: 1 });
  expect([sim.indexes(id), sim.why(id).reason]).toEqual([[0, 1, 2], "maxRunning"]);
  expect(sim.plan({ instances: 7, maxRunning: 3 })).toMatchObject({ placements: [{ instances: 3 }], waiting: null });
  sim.exit(id, { index: 1, code: 1 });
  sim.restartServer();
  sim.advance(120_000);
  expect([sim.indexes(id), sim.app(id).held.milliCpu]).toEqual([[0, 2, 3], 0]);
  sim.exit(id, { index: 0 });
  expect(sim.indexes(id)).toEqual([1, 2, 3]);
});

test("instanceTimeout stops each attempt by its own clock, also under another server", () => {
  const sim = cluster();
  const id = sim.submit({
    instances: 2,
    maxRunning: 1,
    instanceTimeout: "1m",
    runs: ({ index }) => (index ? {} : { ms: 50_000 }),
  });
  sim.advance(100_000);
  sim.restartServer();
  sim.advance(9000);
  expect(sim.indexes(id)).toEqual([1]);
  sim.advance(2000);
  expect(sim.app(id)).toMatchObject({ progress: { succeeded: 1, failed: 1 }, outcome: { exitCode: 124 } });
  expect(sim.app(id).diagnostics).toContain("longer than instanceTimeout");
});

test("a command that has ended keeps its own cause, if its time runs out while its outputs go up", () => {
  const sim = cluster();
  const id = sim.submit({ instanceTimeout: "1s" });
  const [container] = sim.containers(id);
  sim.partition(container.node.name);
  sim.advance(2000);
  const outputs = { manifest: "m", files: 1, bytes: 1 };
  const end = { cause: "exited", code: 3, message: "", peakMemoryMiB: null, at: sim.now, outputs };
  sim.core.reportContainer(container.node.id, { id: container.id, startedAt: container.startedAt, end });
  const [ended] = [...sim.core.takeJournal().containers];
  expect(ended).toMatchObject({ stopCause: "instanceTimeout", exit: { cause: "exited", code: 3 } });
});

test("a gang with ports knows its members, and with a leader ends when instance 0 does", () => {
  const sim = cluster("cpus:2;mem:8192;ports:[9000-9009]");
  const id = sim.submit({ instances: 3, resources: { ports: 1 }, placement: { gang: true, leader: true } });
  const addresses = sim.containers(id).map(({ node, ports }) => `${node.host}:${ports[0]}`);
  expect(sim.launched.map(({ peers }) => peers)).toEqual(Array(3).fill(addresses));
  sim.exit(id, { index: 2 });
  expect(sim.indexes(id)).toEqual([0, 1]);
  sim.exit(id, { index: 0 });
  expect(sim.app(id).state).toBe("succeeded");
  expect(sim.containers(id).map(({ exit }) => exit.cause)).toEqual(["exited", "leaderEnded", "exited"]);
});

test.for([0, 1])("a leader's success stands though a worker's failure is heard of first (retries: %i)", (retries) => {
  const sim = cluster();
  const id = sim.submit({ instances: 2, retries, placement: { gang: true, leader: true, maxPerNode: 1 } });
  const leadersNode = sim.containers(id)[0].node.name;
  sim.partition(leadersNode);
  sim.exit(id, { index: 0 });
  sim.exit(id, { index: 1, code: 1 });
  sim.restartServer();
  sim.heal(leadersNode);
  expect(sim.app(id)).toMatchObject({ state: "succeeded", progress: { succeeded: 2, failed: 0 } });
  expect(sim.launched).toHaveLength(2);
});

test("a worker's failure fails a gang whose leader still runs", () => {
  const sim = cluster();
  const id = sim.submit({ instances: 2, placement: { gang: true, leader: true } });
  sim.exit(id, { index: 1, code: 3 });
  expect(sim.app(id)).toMatchObject({ state: "failed", outcome: { exitCode: 3 } });
});

test("a leader that succeeded in time has not timed out, though the news is late", () => {
  const sim = cluster();
  const id = sim.submit({ instances: 2, timeout: "2s", placement: { gang: true, leader: true, maxPerNode: 1 } });
  const leadersNode = sim.containers(id)[0].node.name;
  sim.partition(leadersNode);
  sim.exit(id, { index: 0 });
  sim.advance(3000);
  sim.heal(leadersNode);
  expect(sim.app(id).state).toBe("succeeded");
});

test("a job waits for those that it comes after, and says so without their ids", () => {
  const sim = cluster();
  const [first, second] = [sim.submit(), sim.submit()];
  const last = sim.submit({ after: [first], files: [{ source: `output:${second}`, as: "in" }] });
  expect(sim.why(last)).toMatchObject({
    reason: "dependency",
    message: "it starts when application 1 and 1 other have succeeded",
  });
  sim.exit(second);
  sim.restartServer();
  expect([sim.count(last), sim.core.unneededAmong([first, second, last])]).toEqual([0, [last]]);
  sim.exit(first);
  expect([sim.count(last), sim.core.unneededAmong([second])]).toEqual([1, []]);
  sim.exit(last);
  expect(sim.core.unneededAmong([second])).toEqual([second]);
});

test("a failure runs down a chain of any length", () => {
  const sim = cluster();
  const ids = [sim.submit()];
  sim.eager = false;
  while (ids.length < 3000) ids.push(sim.submit({ after: [ids.at(-1)] }));
  sim.eager = true;
  sim.do((core) => core.kill(ids[0], "killed"));
  expect(sim.app(ids[1]).diagnostics).toBe("it never ran, because it comes after application 1, which was killed");
  expect(sim.app(ids.at(-1)).outcome).toMatchObject({ state: "failed", reason: "dependencyFailed" });
});

test.for([1, 2, 3, 4, 5, 6])("with seed %i, no instance starts too early, too often or beside too many", (seed) => {
  const [sim, random] = [cluster("cpus:3;mem:8192"), seededRandom(seed)];
  const jobs = new Map();
  const check = () => {
    for (const [id, { after, maxRunning }] of jobs) {
      expect(sim.count(id)).toBeLessThanOrEqual(maxRunning);
      if (sim.launched.some(({ appId }) => appId === id))
        for (const each of after) expect(sim.app(each).state).toBe("succeeded");
      if (!sim.app(id).finishedAt) expect(sim.core.unneededAmong(after)).toEqual([]);
    }
  };
  for (let step = 0; step < 60; step++) {
    if (step < 30 && step % 2 === 0) {
      const after = [...jobs.keys()].filter((id) => !sim.app(id).finishedAt && random.below(4) === 0);
      const done = [
        [0, 0],
        [2, 3],
        [5, 5],
      ].filter(() => random.below(2));
      const job = { after, maxRunning: 1 + random.below(3), done };
      const runs = () => ({ ms: random.below(3000), code: Number(random.below(40) === 0) });
      jobs.set(sim.submit({ ...job, instances: 6, runs }), job);
    }
    if (random.below(8) === 0) sim.restartServer();
    sim.advance(1000);
    check();
  }
  sim.advance(300_000);
  for (const [id, { done }] of jobs) {
    const ran = sim.launched.filter(({ appId }) => appId === id).map(({ index }) => index);
    const wanted = [0, 1, 2, 3, 4, 5].filter((index) => !done.some(([first, last]) => first <= index && index <= last));
    expect(ran.sort()).toEqual(sim.app(id).outcome.reason === "dependencyFailed" ? [] : wanted);
  }
});

import { expect, test, vi } from "vitest";
import { SimulatedFramework } from "./support/framework.ts";
import { Simulation } from "./support/simulation.ts";

function cluster(limits, nodes = ["ash", "birch"]) {
  const sim = new Simulation({ queues: { default: limits } });
  for (const name of nodes) sim.addNode(name, "cpus:4;mem:4096;gpus:2;licence:3");
  return sim;
}

const open = (framework) => [...framework.offers.values()];
const offered = (framework, name = "cpus") =>
  open(framework).reduce(
    (sum, { resources }) => sum + (name === "cpus" ? resources.milliCpu / 1000 : (resources.counts[name] ?? 0)),
    0,
  );

test.each(["max", "maxPerUser"])("offers stay within %s, in GPUs and custom resources too", (key) => {
  const sim = cluster({ [key]: { cpus: 6, gpus: 3, custom: { licence: 1 } } });
  const job = sim.submit({ user: "mo", resources: { gpus: 1 } });
  const framework = new SimulatedFramework(sim);
  const all = () => ["cpus", "gpus", "licence"].map((name) => offered(framework, name));
  expect(all()).toEqual([5, 2, 1]);
  sim.exit(job);
  expect(all()).toEqual([6, 3, 1]);
});

test("another user's framework has its own headroom", () => {
  const sim = cluster({ maxPerUser: { cpus: 2 } });
  sim.submit({ user: "mo", instances: 2 });
  const [mos, bos] = ["mo", "bo"].map((user) => new SimulatedFramework(sim, { user }));
  expect([offered(mos), offered(bos)]).toEqual([0, 2]);
  expect(sim.why(mos.id)).toMatchObject({
    reason: "maxPerUser",
    message:
      "it gets no offers: one user in queue default may use 2 CPUs, and its user has 2 CPUs; wait for work to end, or raise maxPerUser",
  });
  expect(sim.app(mos.id).diagnostics).toMatch(/^0 tasks running; it gets no offers/);
  expect(sim.why(bos.id)).toBeUndefined();
});

test("two frameworks of one user have the headroom in turn, and the one that uses it takes it from the other", () => {
  const sim = cluster({ maxPerUser: { cpus: 2 } });
  const [first, second] = [new SimulatedFramework(sim), new SimulatedFramework(sim)];
  expect([offered(first), offered(second)]).toEqual([2, 0]);
  sim.advance(1000);
  expect([offered(first), offered(second)]).toEqual([2, 2]);
  expect(second.fill(open(second)[0])).toEqual([]);
  expect([offered(first), offered(second)]).toEqual([0, 0]);
});

test("an offer shrinks when a job on another node uses the headroom", () => {
  const sim = cluster({ max: { cpus: 3 } });
  const framework = new SimulatedFramework(sim);
  sim.advance(1000);
  const node = open(framework)[0].node.name === "ash" ? "birch" : "ash";
  sim.submit({ placement: { require: { node } }, resources: { cpus: 2 } });
  expect(offered(framework)).toBe(1);
});

test("offers are withheld while no application slot is free", () => {
  const sim = cluster({ maxRunningApps: 1 });
  const framework = new SimulatedFramework(sim);
  sim.advance(1000);
  const job = sim.submit();
  expect([offered(framework), sim.why(framework.id).reason]).toEqual([0, "maxRunningApps"]);
  sim.exit(job);
  expect([offered(framework), sim.why(framework.id)]).toEqual([8, undefined]);
});

test("why names the limit that leaves too little for another task like the last", () => {
  const sim = cluster({ max: { gpus: 1 } });
  const framework = new SimulatedFramework(sim);
  const offer = open(framework).find(({ resources }) => resources.counts.gpus);
  framework.accept([offer], [framework.task(offer, { counts: { gpus: 1 } })]);
  expect(sim.why(framework.id)).toMatchObject({
    reason: "queueMaximum",
    message: expect.stringContaining("too little for a task with 1 GPU"),
  });
  sim.do((core) => core.mesos.suppress(framework.id));
  expect(sim.why(framework.id)).toBeUndefined();
});

test("a pass in which nothing has changed looks at no node whose GPUs are kept back", () => {
  const sim = cluster({ max: { gpus: 1 } }, ["ash", "birch", "cedar"]);
  const framework = new SimulatedFramework(sim);
  sim.advance(2000);
  const looks = [...sim.core.ledger.nodes.values()].map((node) => vi.spyOn(node, "takesWork", "get"));
  sim.core.takeJournal();
  expect([offered(framework, "gpus"), looks.flatMap(({ mock }) => mock.calls)]).toEqual([1, []]);
});

import { expect, test } from "vitest";
import { SimulatedMaster } from "./support/master.ts";
import { Simulation } from "./support/simulation.ts";

function cluster(config?, size = "cpus:4;mem:4096") {
  const sim = new Simulation(config);
  sim.addNode("ash", size);
  return sim;
}

function unmanaged(sim) {
  const master = new SimulatedMaster(sim, sim.submit({ master: { unmanaged: true } }));
  master.register();
  return Object.assign(master, { id: master.ref.appId });
}

const sizes = ({ granted }) => granted.map(({ resources }) => resources.memoryMiB);

test.each([
  [undefined, "cpus:4;mem:16384", 1024],
  [undefined, "cpus:4;mem:2048", 512],
  [undefined, "cpus:1.5;mem:700", 700],
  ["1G", "cpus:4;mem:2048", 1024],
  ["2G", "cpus:4;mem:1500", 1500],
  [0, "cpus:4;mem:16384", 68],
])("with a minimum of %s on a node of %s, an AM and a worker that ask for 68 MiB get %i", (mem, size, given) => {
  const sim = cluster({ minimumAllocation: { mem } }, size);
  const id = sim.submit({ master: {}, resources: { mem: 68 } });
  const raised = given > 68 ? { fromMiB: 68, toMiB: given } : undefined;
  expect([sim.app(id).allocated.memoryMiB, sim.app(id).raised]).toEqual([given, raised]);
  sim.exit(id);
  const master = unmanaged(sim);
  expect(sim.app(master.id).raised).toBeUndefined();
  expect(sizes(master.ask(1, { mem: 68 }))).toEqual([given]);
  expect(sim.app(master.id).raised).toEqual(raised);
});

test.each([
  [undefined, 256],
  ["1G", 600],
])("with a minimum of %s, a request for 256 MiB in a queue of 600 gets %i", (mem, given) => {
  const sim = cluster({ minimumAllocation: { mem }, queues: { default: { max: { mem: 600 } } } });
  expect(sim.app(sim.submit({ master: {}, resources: { mem: 256 } })).allocated.memoryMiB).toBe(given);
});

test("larger requests, and Creel's own jobs, get what they ask for", () => {
  const sim = cluster();
  expect(sim.app(sim.submit({ resources: { mem: 68 } })).allocated.memoryMiB).toBe(68);
  expect(sizes(unmanaged(sim).ask(1, { mem: 1408 }))).toEqual([1408]);
});

test("asks that are raised to one size keep their own counts and sizes, across a restart and a new minimum", () => {
  const sim = cluster();
  const other = sim.submit({ instances: 4 });
  const master = unmanaged(sim);
  master.ask(1, { mem: 100 });
  master.ask(2, { mem: 200 });
  sim.exit(other);
  sim.commit();
  sim.reload({ minimumAllocation: { mem: 512 } });
  sim.restartServer();
  // The AM has not heard of the three, so this count includes two of them.
  expect(sizes(master.ask(3, { mem: 200 }))).toEqual([1024, 1024, 1024, 1024]);
  expect(sim.app(master.id)).toMatchObject({ liveContainers: 4, waitingInstances: 0 });
});

test("a raised worker that is lost before its AM has heard of it is asked for again", () => {
  const sim = cluster();
  const other = sim.submit({ instances: 4 });
  const master = unmanaged(sim);
  master.ask(1, { mem: 100 });
  sim.exit(other);
  sim.partition("ash");
  sim.do((core) => core.removeNode("ash", "it is gone"));
  sim.addNode("birch");
  expect(master.allocate().granted).toMatchObject([{ node: { name: "birch" } }]);
});

test("a wait names the minimum only to those whom it has raised, and headroom below it is none", () => {
  const sim = cluster();
  sim.submit({ resources: { mem: 3400 } });
  const [small, exact] = [256, 1024].map((mem) => sim.submit({ master: {}, resources: { mem } }));
  const master = unmanaged(sim);
  expect(master.ask(1, { mem: 128 })).toMatchObject({ granted: [], headroom: { memoryMiB: 0 } });
  const inspector = sim.core.inspect();
  expect([small, exact, master.id].map((id) => /minimumAllocation.*/.exec(inspector.why(id).message)?.[0])).toEqual([
    "minimumAllocation in creel.yaml has raised a request for 256 MiB to 1 GiB)",
    undefined,
    "minimumAllocation in creel.yaml has raised a request for 128 MiB to 1 GiB)",
  ]);
});

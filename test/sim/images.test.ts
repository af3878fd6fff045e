import { expect, test } from "vitest";
import { SimulatedMaster, workerLaunch } from "./support/master.ts";
import { Simulation } from "./support/simulation.ts";

const image = "127.0.0.1:5000/team/train:1";
const [first, second] = ["a", "b"].map((digit) => `sha256:${digit.repeat(64)}`);
const able = { problem: null, mounts: [], registries: [], hasGpus: false };

function clusterOf(nodes: Record<string, [resources: string, support?: object, attributes?: string]>) {
  const sim = new Simulation();
  for (const [name, [resources, support, attributes]] of Object.entries(nodes)) {
    sim.addNode(name, `${resources};mem:8192`, attributes);
    sim.restartAgent(name, { images: { ...able, ...support } });
  }
  const has = (name: string, present = [image]) => sim.do((core) => core.reportImages(`id-${name}`, present));
  return { sim, has };
}

test.each([
  [{ problem: "it lacks runc" }, {}, "runs no images (it lacks runc)"],
  [{ registries: ["127.0.0.1:1"] }, {}, "has no --allow-registry for 127.0.0.1:5000"],
  [{}, { resources: { gpus: 1 } }, "has no CDI file for its GPUs"],
  [{ mounts: [{ path: "/data", readOnly: false }] }, { mounts: ["/database"] }, "has no --allow-mount for /database"],
  [{ mounts: [{ path: "/", readOnly: true }] }, { mounts: ["/data/"] }, "allows only read-only mounts of /"],
])("a node with %j gets no job with %j, until its agent changes", (support, job, detail) => {
  const { sim } = clusterOf({ ash: ["cpus:4;gpus:2", support] });
  const ids = [1, "per-node"].map((instances) => sim.submit({ image, instances, ...job }));
  for (const id of ids) {
    expect(sim.why(id)).toMatchObject({ reason: "noMatchingNode", waitingHelps: false });
    expect(sim.why(id).message).toContain(`node ash ${detail};`);
    expect(sim.why(id).filters).toEqual([{ filter: "image", detail, nodes: 1 }]);
  }
  expect(sim.count(sim.submit())).toBe(1);
  sim.restartAgent("ash", { images: { ...able, hasGpus: true, mounts: [{ path: "/", readOnly: false }] } });
  expect(ids.map((id) => sim.count(id))).toEqual([1, 1]);
});

test("nodes that have the image are filled first, for as long as they have it, and nothing waits for them", () => {
  const { sim, has } = clusterOf({ ash: ["cpus:2"], birch: ["cpus:3"], cedar: ["cpus:8"] });
  has("birch");
  const id = sim.submit({ image, instances: 4 });
  expect(sim.running(id)).toEqual({ birch: 3, ash: 1 });
  sim.exit(id);
  has("birch", []);
  has("cedar");
  expect(sim.running(sim.submit({ image }))).toEqual({ cedar: 1 });
  expect(sim.running(sim.submit({ image: `${image}0` }))).toEqual({ ash: 1 });
});

test("an even spread, and the CPUs beside GPUs, matter more than having the image", () => {
  const { sim, has } = clusterOf({
    ash: ["cpus:4", {}, "zone:a"],
    birch: ["cpus:4", {}, "zone:b"],
    gpu: ["cpus:4;gpus:1", {}, "zone:a"],
  });
  has("gpu");
  expect(sim.running(sim.submit({ image })).gpu).toBeUndefined();
  has("ash");
  const spread = sim.submit({ image, instances: 2, placement: { spread: { by: "zone" } } });
  expect(sim.running(spread)).toEqual({ ash: 1, birch: 1 });
});

test("the first digest that a node finds for a tag is the whole application's, also after a restart", () => {
  const { sim } = clusterOf({ ash: ["cpus:4"], birch: ["cpus:4"] });
  const id = sim.submit({ image, instances: 2, retries: 1, placement: { maxPerNode: 1 } });
  expect(sim.launched.map(({ imageDigest }) => imageDigest)).toEqual([undefined, undefined]);
  const [one, other] = sim.containers(id);
  sim.do((core) => core.pinImage(other.node.id, one.id, second));
  sim.do((core) => core.pinImage(one.node.id, one.id, first));
  sim.do((core) => core.pinImage(other.node.id, other.id, second));
  sim.restartServer();
  sim.exit(id, { index: 1, code: 1 });
  sim.advance(2000);
  expect(sim.launched.at(-1)).toMatchObject({ attempt: 2, imageDigest: first });
  expect([sim.app(id), ...sim.containers(id)].map((each) => each.image)).toEqual(
    Array(4).fill({ name: image, digest: first }),
  );

  sim.submit({ image });
  expect(sim.launched.at(-1).imageDigest).toBeUndefined();
  sim.submit({ image: `${image}@${second}` });
  expect(sim.launched.at(-1).imageDigest).toBe(second);
});

test("an application tells of a pull until its container starts", () => {
  const { sim } = clusterOf({ ash: ["cpus:4"] });
  sim.eager = false;
  const id = sim.submit({ image });
  sim.commit();
  const report = (doneBytes: number) =>
    sim.core.reportPull("id-ash", sim.containers(id)[0].id, { doneBytes, totalBytes: 2 ** 22 });
  report(2 ** 20);
  expect(sim.app(id).diagnostics).toBe(`pulling ${image} on node ash: 25% of 4 MiB`);
  report(2 ** 22);
  expect(sim.app(id).diagnostics).toBe(`unpacking ${image} on node ash`);
  sim.settle();
  report(0);
  expect(sim.app(id)).toMatchObject({ diagnostics: "running on node ash", pulls: [] });
});

function masterOn(sim) {
  const id = sim.submit({ master: { unmanaged: true } });
  const master = new SimulatedMaster(sim, id);
  master.register();
  const launch = { ...workerLaunch, image: { name: image, mounts: [] } };
  /** Starts workers in the image, and returns their nodes. */
  const start = (count: number) =>
    master.ask(count).granted.map((worker) => {
      sim.do((core) => core.yarn.launch(master.ref, worker.id, launch));
      return worker.node.name;
    });
  return { id, master, start };
}

test("once a worker is on a node that cannot run its image, the others keep off such nodes, under any server", () => {
  const { sim } = clusterOf({ ash: ["cpus:2", { problem: "it lacks runc" }], birch: ["cpus:3"] });
  const { id, master, start } = masterOn(sim);
  expect([start(1), start(2)]).toEqual([["ash"], ["birch", "birch"]]);
  sim.restartServer();
  sim.settle();
  expect(start(2)).toEqual(["birch"]);
  expect(sim.app(id).waitingInstances).toBe(1);
  sim.restartAgent("ash", { images: able });
  expect(master.allocate().granted).toMatchObject([{ node: { name: "ash" } }]);
});

test.each([
  [false, "failed"],
  [true, "running"],
])("if it is %s that a worker has run, three rounds of failed pulls leave the application %s", (hasRun, state) => {
  const { sim } = clusterOf({ ash: ["cpus:8"] });
  const { id, start } = masterOn(sim);
  if (hasRun) start(1);
  sim.breakNode("ash", { fault: { afterMs: 10 } });
  for (let round = 0; round < 3; round++) {
    expect(sim.app(id).state).toBe("running");
    expect(start(5)).toHaveLength(5);
    for (const container of sim.agents.get("ash").running)
      if (container.cause === "nodeFault") container.cause = "launchFailed";
    sim.advance(20);
  }
  expect(sim.app(id).state).toBe(state);
});

import { describe, expect, test, vi } from "vitest";
import { Ask } from "../../src/core/workloads/yarn/ask.ts";
import { limits } from "../../src/model/limits.ts";
import { seededRandom } from "../support/random.js";
import { SimulatedMaster } from "./support/master.ts";
import { Simulation } from "./support/simulation.ts";

function cluster(config?, nodes = { ash: "rackid:r1", birch: "rackid:r1", cedar: "rackid:r2;disk:ssd" }) {
  const sim = new Simulation(config);
  for (const [name, attributes] of Object.entries(nodes)) sim.addNode(name, "cpus:4;mem:4096", attributes);
  return sim;
}

function register(sim, id) {
  const master = new SimulatedMaster(sim, id);
  return Object.assign(master, { id, inherited: master.register() });
}

const launchMaster = (sim, { master = {}, ...job } = {}) => register(sim, sim.submit({ master, ...job }));
const unmanaged = (sim, job = {}) => launchMaster(sim, { master: { unmanaged: true }, ...job });
const nodesOf = ({ granted }) => granted.map(({ node }) => node.name).sort();
const causes = ({ ended }) => ended.map(({ exit }) => exit.cause);
const refusal = (kind) => expect.objectContaining({ kind });

describe("asks", () => {
  test("are granted in the same answer, and run nothing until the master starts them", () => {
    const sim = cluster();
    const master = launchMaster(sim);
    const { granted, headroom } = master.ask(3, { cpus: 2, mem: 1000 });
    expect(granted.map(({ id }) => id.slice(-9))).toEqual(["01_000002", "01_000003", "01_000004"]);
    expect([sim.count(master.id), sim.app(master.id).allocated.milliCpu, headroom.milliCpu]).toEqual([1, 7000, 5000]);
    master.start([...granted, ...granted]);
    expect([sim.count(master.id), master.allocate().granted]).toEqual([4, []]);
  });

  test("a count replaces the last one, and allows for grants that the master has not heard of", () => {
    const sim = cluster(undefined, { ash: "" });
    const other = sim.submit({ instances: 4 });
    const master = unmanaged(sim);
    master.ask(5);
    master.ask(2);
    sim.exit(other);
    expect(master.ask(3).granted).toHaveLength(3);
    expect(sim.app(master.id)).toMatchObject({ liveContainers: 3, waitingInstances: 0 });
  });

  test("the lower priority number is served first, and the rest says why it waits", () => {
    const sim = cluster(undefined, { ash: "" });
    const other = sim.submit({ instances: 4 });
    const master = unmanaged(sim);
    master.ask(4, { priority: 20 });
    master.ask(3, { priority: 10 });
    sim.exit(other);
    expect(master.allocate().granted.map(({ priority }) => priority)).toEqual([10, 10, 10, 20]);
    expect(sim.app(master.id)).toMatchObject({ waitReason: "nodesFull", waitingInstances: 3 });
    expect(sim.app(master.id).diagnostics).toMatch(/has 4 containers, and waits for 3 more: needs 1 GiB and 1 CPU/);
  });

  test("a wanted host comes first, then its rack, then anywhere", () => {
    const master = unmanaged(cluster());
    const order = master.ask(3, { cpus: 4, places: ["host:birch"] }).granted.map(({ node }) => node.name);
    expect(order).toEqual(["birch", "ash", "cedar"]);
  });

  test("a strict ask waits for its host or rack, and says so", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    expect(nodesOf(master.ask(2, { cpus: 4, places: ["rack:r2"], strict: true }))).toEqual(["cedar"]);
    expect(sim.why(master.id).message).toMatch(/one node that its master allows/);
    master.ask(0, { cpus: 4 });
    expect(nodesOf(master.ask(1, { places: ["host:oak"], strict: true }))).toEqual([]);
    expect(sim.why(master.id)).toMatchObject({ reason: "locality", waitingHelps: false });
    sim.addNode("oak");
    expect(nodesOf(master.allocate())).toEqual(["oak"]);
  });

  test("a blacklist keeps hosts and racks out until they are taken off it", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    const blacklist = { add: ["host:cedar", "rack:r1"], remove: [] };
    expect(nodesOf(master.ask(2, { cpus: 4 }, { blacklist }))).toEqual([]);
    expect(sim.why(master.id).message).toMatch(/blacklisted every node/);
    expect(sim.count(sim.submit({ user: "ana", resources: { cpus: 4 } }))).toBe(1);
    sim.restartServer();
    expect(nodesOf(master.allocate({ blacklist: { add: [], remove: ["host:cedar", "rack:r1"] } }))).toHaveLength(2);
  });

  test("labels and GPUs narrow the nodes, and the application's labels are the default", () => {
    const sim = cluster();
    sim.addNode("oak", "cpus:4;mem:4096;gpus:1");
    const master = launchMaster(sim, { master: { unmanaged: true, labels: { disk: ["ssd"] } } });
    expect(nodesOf(master.ask(1))).toEqual(["cedar"]);
    expect(nodesOf(master.ask(2, { counts: { gpus: 1 }, require: { node: ["oak"] } }))).toEqual(["oak"]);
  });

  test("they share a cluster fairly with batch work, and keep within their queue's maximum", () => {
    const sim = cluster({ queues: { a: { max: { cpus: 8 } }, b: {} } });
    const master = unmanaged(sim, { queue: "a" });
    const first = master.ask(20);
    expect([first.granted.length, first.headroom.milliCpu, sim.why(master.id).reason]).toEqual([8, 0, "queueMaximum"]);
    const batch = sim.submit({ queue: "b", instances: 20 });
    master.allocate({ releases: first.granted.map(({ id }) => id) });
    expect([sim.app(master.id).liveContainers, sim.count(batch)]).toEqual([6, 6]);
  });

  test.each([
    ["tooLarge", undefined, /the one node that is large enough for it has 4 CPUs/],
    ["queueMaximum", { queues: { default: { max: { cpus: 4 } } } }, /queue default may use at most 4 CPUs/],
  ])(
    "one that only its own master's room would let in is told that waiting will not help: %s",
    (reason, config, message) => {
      const sim = cluster(config, { ash: "" });
      const master = launchMaster(sim);
      sim.addNode("birch", "cpus:2;mem:4096");
      master.ask(1, { cpus: 4 });
      expect(sim.why(master.id)).toMatchObject({
        reason,
        waitingHelps: false,
        message: expect.stringMatching(message),
      });
    },
  );

  test("too many are refused, and nothing of that call is taken", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    const places = Array.from({ length: limits.askedPlaces + 1 }, (_, index) => `host:h${index}`);
    expect(() => master.ask(1, { places })).toThrow(/at most 50000 hosts and racks/);
    expect(sim.app(master.id)).toMatchObject({ liveContainers: 0, waitingInstances: 0 });
  });
});

describe("a run of equal grants", () => {
  function history(seed: number) {
    const { below, pick } = seededRandom(seed);
    const queues = { a: { max: { cpus: 9 } }, b: { maxPerUser: { mem: 5000 } }, c: { maxRunningApps: 2 } };
    const sim = cluster({ queues });
    const masters = [0, 1, 2].map(() => unmanaged(sim, { queue: pick(["a", "b", "c"]), user: pick(["ana", "bo"]) }));
    for (let step = 0; step < 25; step++) {
      const master = pick(masters);
      const releases = [...master.granted.keys()].filter((id) => !master.ended.has(id) && below(3) > 0);
      const places = pick([[], [], ["host:birch"], ["host:cedar", "rack:r1"]]);
      const size = { cpus: pick([0.25, 0.5, 1]), mem: pick([256, 700]), priority: below(2), places };
      master.ask(below(20), size, { releases });
      if (below(8) === 0) sim.restartServer();
    }
    return masters.map(({ granted }) => [...granted.values()]);
  }

  test("goes where its containers would have gone one at a time", () => {
    const seeds = [1, 2, 3, 4, 5, 6, 7, 8];
    const longestRunOn = vi.spyOn(Ask.prototype, "longestRunOn");
    const inRuns = seeds.map(history);
    expect(longestRunOn.mock.results.some(({ value }) => value > 1)).toBe(true);
    longestRunOn.mockReturnValue(1);
    const singly = seeds.map(history);
    longestRunOn.mockRestore();
    expect(inRuns).toEqual(singly);
  });

  test("loses only the members that end before their master hears of them, and asks for those again", () => {
    const sim = cluster(undefined, {});
    const master = unmanaged(sim);
    master.ask(4);
    sim.addNode("ash");
    const ids = [...sim.core.ledger.containers.keys()];
    for (const id of [ids[0], ids[2]]) sim.do((core) => core.yarn.stopContainer(master.ref, id));
    sim.restartServer();
    const { granted, ended } = master.allocate();
    expect(granted.map(({ id }) => Number(id.slice(-6))).sort()).toEqual([2, 4, 5, 6]);
    expect(ended).toEqual([]);
  });

  test("expires but for the members that were launched", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    const [first, ...others] = master.ask(3).granted;
    master.start([first]);
    for (const _ of [1, 2]) {
      sim.advance(301_000);
      master.allocate();
    }
    expect([...master.ended].map(([id, { cause }]) => [id, cause])).toEqual(others.map(({ id }) => [id, "expired"]));
  });
});

describe("answers", () => {
  test("a call whose answer was lost gets the same answer, from a new server too, and asks for nothing twice", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    const lost = master.ask(2, {}, { missed: true });
    sim.restartServer();
    expect(master.allocate().granted).toEqual(lost.granted);
    expect([master.allocate().granted, sim.app(master.id).liveContainers]).toEqual([[], 2]);
  });

  test("a stale call, one before registering and one from an ended attempt are each refused by kind", () => {
    const sim = cluster();
    const id = sim.submit({ master: {} });
    expect(() => new SimulatedMaster(sim, id).allocate()).toThrow(refusal("notRegistered"));
    const master = register(sim, id);
    for (const count of [1, 1]) master.ask(count);
    expect(() => new SimulatedMaster(sim, id).allocate()).toThrow(refusal("staleCall"));
    sim.exit(id, { code: 1 });
    expect(() => master.allocate()).toThrow(refusal("attemptOver"));
  });

  test("a call that changes nothing writes nothing", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    const { revision } = sim.app(master.id);
    master.allocate({ progress: 0.5 });
    expect(sim.app(master.id)).toMatchObject({ revision, done: 0.5 });
  });

  test("an answer that has arrived leaves the record, and its ends are not told to the next attempt", () => {
    const sim = cluster();
    const master = launchMaster(sim, { master: { keepContainers: true } });
    const [{ id }] = master.ask(2).granted;
    expect(causes(master.allocate({ releases: [id] }))).toEqual(["released"]);
    master.allocate();
    expect(sim.store.apps.get(master.id)).not.toContain(id);
    sim.exit(master.id, { code: 1 });
    expect(register(sim, master.id).allocate().ended).toEqual([]);
  });

  test("a late copy of a call that changed nothing takes no grant from the next", () => {
    const sim = cluster(undefined, {});
    const master = unmanaged(sim);
    master.ask(1);
    master.allocate();
    sim.addNode("ash");
    new SimulatedMaster(sim, master.id).allocate({ call: 1 });
    expect(nodesOf(master.allocate())).toEqual(["ash"]);
  });

  test("each container's end is told once, with its cause", () => {
    const sim = cluster({ nodeTimeout: "10s" });
    const master = unmanaged(sim);
    const [exits, released, stopped] = master.start(master.ask(3, { places: ["host:ash"] }).granted);
    master.start(master.ask(1, { places: ["host:cedar"] }).granted);
    const [unused] = master.ask(1, { places: ["host:ash"] }).granted;
    sim.exit(master.id, { index: 1, code: 7 });
    sim.do((core) => core.yarn.stopContainer(master.ref, stopped.id));
    master.allocate({ releases: [released.id] });
    sim.partition("cedar");
    for (let minutes = 0; minutes < 11; minutes++) {
      sim.advance(60_000);
      master.allocate();
    }
    expect(master.ended.get(exits.id).code).toBe(7);
    expect([...master.ended.values()].map(({ cause }) => cause)).toEqual([
      "exited",
      "stoppedByMaster",
      "released",
      "lost",
      "expired",
    ]);
    expect(() => master.start([unused])).toThrow(refusal("noSuchContainer"));
  });

  test("a grant that is lost before the master hears of it is made again elsewhere", () => {
    const sim = cluster({ nodeTimeout: "10s" }, {});
    const master = unmanaged(sim);
    master.ask(1);
    sim.addNode("ash");
    sim.partition("ash");
    sim.addNode("birch");
    sim.advance(11_000);
    const answer = master.allocate();
    expect([nodesOf(answer), answer.ended]).toEqual([["birch"], []]);
  });

  test("a master has notice of a preemption before the container is stopped", () => {
    const sim = cluster(
      { preemptAfter: "5s", queues: { dev: {}, prod: { guaranteed: "25%", preempt: true } } },
      { ash: "" },
    );
    const master = unmanaged(sim, { queue: "dev" });
    master.start(master.ask(4).granted);
    const prod = sim.submit({ queue: "prod" });
    sim.advance(6000);
    expect([master.allocate().preempted.length, sim.count(master.id), sim.count(prod)]).toEqual([1, 4, 0]);
    sim.advance(5000);
    expect([causes(master.allocate()), sim.count(master.id), sim.count(prod)]).toEqual([["preempted"], 3, 1]);
  });
});

describe("attempts", () => {
  test("a master that exits without unregistering gets one more, and its containers stop", () => {
    const sim = cluster();
    const master = launchMaster(sim);
    master.start(master.ask(2).granted);
    sim.exit(master.id, { index: 0 });
    expect([sim.count(master.id), sim.app(master.id).lead.attempt]).toEqual([1, 2]);
    const second = register(sim, master.id);
    expect([second.inherited, second.allocate().ended]).toEqual([[], []]);
    sim.exit(master.id, { code: 9 });
    expect(sim.app(master.id)).toMatchObject({ state: "failed", outcome: { exitCode: 9 } });
    expect(sim.app(master.id).diagnostics).toMatch(/2 attempts failed; in the last, its master exited with code 9/);
  });

  test("with keepContainers the next attempt inherits the running ones, and hears of those that ended meanwhile", () => {
    const sim = cluster();
    const master = launchMaster(sim, { master: { keepContainers: true } });
    const [kept, ends] = master.start(master.ask(3).granted.slice(0, 2));
    sim.exit(master.id, { index: 0, code: 1 });
    sim.exit(master.id, { index: 3 });
    const second = register(sim, master.id);
    expect(second.inherited.map(({ id }) => id)).toEqual([kept.id]);
    expect(second.allocate().ended.map(({ id }) => id)).toEqual([ends.id]);
    expect(sim.app(master.id).liveContainers).toBe(2);
  });

  test("a lost node costs a registered master no attempt", () => {
    const sim = cluster({ nodeTimeout: "10s" });
    const master = launchMaster(sim, { master: { maxAttempts: 1 } });
    sim.partition(sim.app(master.id).lead.node.name);
    sim.advance(11_000);
    expect(sim.app(master.id)).toMatchObject({ state: "running", lead: { attempt: 2 } });
  });

  test("a failure is forgotten after the application's window", () => {
    const sim = cluster();
    const { id } = launchMaster(sim, { master: { failureWindowMs: 10_000 } });
    for (const pauseMs of [11_000, 11_000, 1000]) {
      sim.exit(id, { code: 1 });
      sim.advance(pauseMs);
    }
    expect(sim.app(id).lead.attempt).toBe(4);
    sim.exit(id, { code: 1 });
    expect(sim.app(id).state).toBe("failed");
  });

  test("one that unregisters runs on until it exits, and its verdict stands", () => {
    const sim = cluster();
    const master = launchMaster(sim);
    master.start(master.ask(1).granted);
    master.unregister("failed", "no input");
    master.unregister();
    sim.advance(30_000);
    expect([sim.count(master.id), master.ask(1).granted]).toEqual([2, []]);
    expect(
      sim.agents.get("ash").appFolders.size +
        sim.agents.get("birch").appFolders.size +
        sim.agents.get("cedar").appFolders.size,
    ).toBe(1);
    sim.exit(master.id, { index: 0 });
    expect(sim.app(master.id)).toMatchObject({
      state: "failed",
      diagnostics: "no input",
      outcome: { reason: "reportedByMaster" },
    });
    expect([sim.count(master.id), [...sim.agents.values()].flatMap((agent) => [...agent.appFolders])]).toEqual([0, []]);
  });

  test("one that lingers after unregistering is stopped, across a restart too", () => {
    const sim = cluster();
    const master = launchMaster(sim);
    master.unregister();
    sim.restartServer();
    sim.advance(61_000);
    expect([sim.app(master.id).state, sim.count(master.id)]).toEqual(["succeeded", 0]);
  });

  test("ten minutes of silence end an attempt, and an unmanaged master's application", () => {
    const sim = cluster();
    const [managed, outside] = [launchMaster(sim), unmanaged(sim)];
    const never = sim.submit({ master: { unmanaged: true } });
    outside.start(outside.ask(1).granted);
    expect([sim.app(outside.id).state, sim.why(never).reason]).toEqual(["running", "unmanagedMaster"]);
    sim.advance(601_000);
    expect(sim.app(managed.id).lead.attempt).toBe(2);
    expect([outside.id, never].map((id) => sim.app(id).outcome.reason)).toEqual(["abandoned", "abandoned"]);
    expect(sim.count(outside.id)).toBe(0);
  });
});

describe("masters never fill a queue", () => {
  test("those of Spark leave half of it for their containers, and plain commands need not", () => {
    const sim = cluster(undefined, { ash: "" });
    const ids = [1, 2, 3].map(() => sim.submit({ master: {}, applicationType: "SPARK" }));
    expect([ids.map((id) => sim.count(id)), sim.why(ids[2]).reason]).toEqual([[1, 1, 0], "masterShare"]);
    expect([1, 2].map(() => sim.count(sim.submit({ master: {} })))).toEqual([1, 1]);
  });

  test.each([
    ["the cluster", { queues: { default: {} } }, { ash: "" }],
    ["their queue", { queues: { default: { max: { cpus: 4 } } } }, undefined],
  ])("where others have filled %s, the latest make way for the first, at no cost in attempts", (_, config, nodes) => {
    const sim = cluster(config, nodes);
    const masters = [1, 2, 3, 4].map(() => launchMaster(sim, { master: { maxAttempts: 1 } }));
    for (const master of masters) master.ask(1, { cpus: 2 });
    sim.advance(17_000);
    expect(masters[0].allocate().granted).toHaveLength(1);
    expect(masters.map(({ id }) => sim.app(id).state)).toEqual(["running", "running", "waiting", "waiting"]);
    sim.advance(120_000);
    expect(sim.count(masters[1].id)).toBe(1);
  });

  test("asks that nothing can help cost no search of every node for every pair of masters", () => {
    const nodes = Object.fromEntries(Array.from({ length: 5 }, (_, index) => [`n${index}`, ""]));
    const sim = cluster({ queues: { default: { max: { mem: 2048 } } } }, nodes);
    const masters = Array.from({ length: 8 }, () => launchMaster(sim, { resources: { mem: 64 } }));
    for (const master of masters) master.ask(1, { mem: 4096 });
    sim.advance(20_000);
    const checks = vi.spyOn(sim.core.ledger.queues.atPath("default"), "overMax");
    sim.advance(1000);
    expect(checks.mock.calls.length).toBeLessThan(masters.length);
  });

  test("nobody makes way while batch work that will end is in the way", () => {
    const sim = cluster(undefined, { ash: "" });
    sim.submit({ instances: 2 });
    const masters = [launchMaster(sim), launchMaster(sim)];
    for (const master of masters) master.ask(1, { cpus: 2 });
    sim.advance(120_000);
    expect(masters.map(({ id }) => sim.app(id).lead.attempt)).toEqual([1, 1]);
    expect(masters.map(({ id }) => sim.count(id))).toEqual([1, 1]);
  });
});

describe("a node on which an AM has had a worker", () => {
  const notices = ({ changedNodes = [] }) => changedNodes.map(({ node, state }) => `${node.name} ${state}`);

  /** The worker has ended, and its AM has heard so. */
  function afterWorkOn(sim, master, name, launch = {}) {
    const [worker] = master.start(master.ask(1, { places: [`host:${name}`], strict: true }).granted, launch);
    sim.do((core) => core.yarn.stopContainer(master.ref, worker.id));
    sim.advance(5000);
    expect(master.allocate().ended).toHaveLength(1);
  }

  test("is reported once when it is lost and once when it is back, also by a new server and after a lost answer", () => {
    const sim = cluster();
    const [master, other] = [unmanaged(sim), unmanaged(sim)];
    afterWorkOn(sim, master, "birch");
    sim.partition("birch");
    sim.restartServer();
    sim.advance(121_000);
    expect(notices(master.allocate({ missed: true }))).toEqual(["birch lost"]);
    sim.restartServer();
    expect([master.allocate(), master.allocate(), other.allocate()].map(notices)).toEqual([["birch lost"], [], []]);
    sim.heal("birch");
    expect(notices(master.allocate())).toEqual(["birch active"]);
  });

  test("is reported lost at its old address when it comes back at another", () => {
    const sim = cluster();
    const master = unmanaged(sim);
    afterWorkOn(sim, master, "birch");
    sim.restartAgent("birch", { port: 2 });
    expect(master.allocate().changedNodes.map(({ node, state }) => [node.port, state])).toEqual([
      [1, "lost"],
      [2, "active"],
    ]);
  });

  test("is reported again to the application's next AM", () => {
    const sim = cluster();
    const first = launchMaster(sim, { master: { maxAttempts: 2 }, placement: { require: { node: "ash" } } });
    const [worker] = first.ask(1, { require: { node: ["birch"] } }).granted;
    sim.partition(worker.node.name);
    sim.advance(121_000);
    expect(notices(first.allocate())).toEqual(["birch lost"]);
    sim.exit(first.id, { code: 1 });
    sim.advance(5000);
    expect(notices(register(sim, first.id).allocate())).toEqual(["birch lost"]);
  });

  test("drains only when the applications with shuffle data there have ended", () => {
    const sim = cluster();
    const [shuffling, plain] = [unmanaged(sim), unmanaged(sim)];
    afterWorkOn(sim, shuffling, "birch", { serviceData: { mapreduce_shuffle: "" } });
    afterWorkOn(sim, plain, "birch");
    sim.setMode("birch", "draining");
    expect(notices(plain.allocate())).toEqual(["birch draining"]);
    sim.restartServer();
    expect(sim.node("birch")).toMatchObject({ state: "draining", containers: 0, shuffleApps: [shuffling.id] });
    shuffling.unregister();
    expect(sim.node("birch")).toMatchObject({ state: "drained", shuffleApps: [] });
  });
});

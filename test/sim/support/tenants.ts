import assert from "node:assert/strict";
import { AmRefusal } from "../../../src/model/yarn.ts";
import { greedy, SimulatedFramework } from "./framework.ts";
import { SimulatedMaster } from "./master.ts";

const queues = ["default", "team.a", "team.b"];

/** The YARN masters and Mesos frameworks of a chaos run, with all their bad habits. */
export class Tenants {
  #sim;
  #random;
  #masters = new Map();
  #frameworks = [];

  constructor(sim, random) {
    this.#sim = sim;
    this.#random = random;
  }

  get actions() {
    return [
      [3, () => this.#submitMaster()],
      [30, () => this.#moveMaster()],
      [1, () => this.#addFramework()],
      [20, () => this.#moveFramework()],
    ];
  }

  /** Every master that is left has heard of each of its containers once, of each one's end, and of what became of their nodes. */
  finish() {
    const sim = this.#sim;
    for (const master of this.#masters.values()) {
      this.#unlessOver(() => {
        if (sim.core.ledger.apps.get(master.ref.appId)?.record.outcome) return;
        for (let calls = 0; calls < 2; calls++) master.allocate();
        for (const { id, grant, attempt, exit } of sim.containers(master.ref.appId)) {
          if (!grant || attempt !== master.ref.attempt) continue;
          assert.ok(master.granted.has(id) || exit, `its master never heard of ${id}`);
          assert.equal(master.ended.has(id), master.granted.has(id) && exit !== null, `the end of ${id} was mislaid`);
        }
        for (const { node } of master.granted.values()) {
          const { lost = true, mode } = sim.core.ledger.nodes.get(node.id)?.record ?? {};
          const state = lost ? "lost" : mode === "draining" ? mode : "active";
          assert.equal(master.nodeStates.get(node.name) ?? "active", state, `its master is wrong about ${node.name}`);
        }
      });
    }
    for (const { record } of [...sim.core.ledger.apps.values()])
      if (record.applicationType === "SPARK" || record.workload.kind === "mesos")
        sim.do((core) => core.kill(record.id, "killed"));
  }

  #runs() {
    const { pick } = this.#random;
    return ({ isAm }) => ({
      ms: pick(isAm ? [20_000, undefined, undefined] : [0, 2000, 40_000]),
      code: pick([0, 0, 3]),
      stopMs: pick([0, 4000]),
    });
  }

  #submitMaster() {
    const { pick } = this.#random;
    const master = {
      maxAttempts: pick([null, 3]),
      keepContainers: pick([true, false]),
      unmanaged: pick([true, false, false, false]),
    };
    this.#sim.submit({ applicationType: "SPARK", queue: pick(queues), master, runs: this.#runs() });
  }

  #moveMaster() {
    const [sim, random] = [this.#sim, this.#random];
    const app = random.pick(
      [...sim.core.ledger.apps.values()].filter(({ record }) => record.applicationType === "SPARK"),
    );
    if (!app || app.instances.waitingInstances > 0) return;
    // A master exists only once its launch, or its submission, has been committed.
    sim.commit();
    if (!sim.core.ledger.apps.has(app.record.id)) return;
    const fresh = new SimulatedMaster(sim, app.record.id);
    const key = JSON.stringify(fresh.ref);
    const master = this.#masters.get(key);
    const host = () => `host:${random.pick([...sim.agents.keys()])}`;
    const some = () => [...master.granted.values()].filter(({ id }) => !master.ended.has(id) && random.below(2) === 0);
    const wish = () => ({
      ...random.pick([{}, { cpus: 2, mem: 1024 }, { counts: { gpus: 1 } }, { priority: 0 }]),
      ...random.pick([
        {},
        {},
        { places: [host()] },
        { places: [host(), "rack:r1"], strict: true },
        { require: { disk: ["ssd"] } },
      ]),
    });
    const missed = random.below(4) === 0;
    this.#unlessOver(() => {
      if (!master) {
        fresh.register();
        sim.commit();
        return this.#masters.set(key, fresh);
      }
      random.weighted([
        [8, () => master.ask(random.below(4), wish(), { missed })],
        [5, () => master.allocate({ missed })],
        [8, () => master.start(some(), random.pick([{}, { serviceData: { spark_shuffle: "" } }]))],
        [2, () => master.allocate({ releases: some().map(({ id }) => id), missed })],
        [2, () => master.allocate({ blacklist: { add: [host()], remove: [host()] }, missed })],
        [1, () => some().map(({ id }) => sim.core.yarn.stopContainer(master.ref, id))],
        [0.5, () => master.unregister(random.pick(["succeeded", "failed"]))],
      ])();
    });
  }

  #addFramework() {
    const { pick } = this.#random;
    // One with no policy hoards, and answers only when it is picked below.
    const options = { queue: pick(queues), failoverTimeoutMs: pick([0, 30_000]) };
    this.#frameworks.push(
      new SimulatedFramework(this.#sim, {
        ...options,
        policy: pick([greedy, undefined, undefined]),
        runs: this.#taskRuns(),
      }),
    );
    this.#sim.commit();
  }

  /** No task ends at once, or a greedy framework would launch for ever in one instant. */
  #taskRuns() {
    const runs = this.#runs();
    return (order) => ({ ...runs(order), ms: this.#random.pick([2000, 9000, 40_000]) });
  }

  #moveFramework() {
    const [sim, random] = [this.#sim, this.#random];
    const framework = random.pick(this.#frameworks.filter(({ id }) => sim.core.mesos.sessionOf(id) !== undefined));
    if (!framework) return;
    if (!framework.isConnected) return random.below(2) === 0 && framework.subscribe();
    const tasksFor = (offer) => {
      const ports = offer.portRanges.slice(0, random.below(2)).map(([first]) => first);
      const size = () =>
        random.pick([{}, { cpus: 2 }, { mem: 3000 }, { counts: { gpus: 1 } }, { ports }, { id: "again" }]);
      return Array.from({ length: 1 + random.below(3) }, () => framework.task(offer, size()));
    };
    const withOffer = (offers, use) => () => offers.length > 0 && use(random.pick(offers));
    const open = [...framework.offers.values()];
    const frameworks = sim.core.mesos;
    random.weighted([
      [6, withOffer(open, (offer) => framework.accept([offer], tasksFor(offer), random.pick([0, 5000])))],
      [2, withOffer(open, (offer) => framework.accept(open, tasksFor(offer)))],
      [2, withOffer(open, (offer) => framework.accept([offer], [], 5000))],
      // Late, or twice: most of these have been answered or taken back.
      [4, withOffer(framework.seen, (offer) => framework.accept([offer], tasksFor(offer)))],
      [1, withOffer(open, (offer) => framework.accept([offer, offer], tasksFor(offer)))],
      [3, () => framework.updates.splice(0).map((update) => framework.acknowledge(update))],
      [
        1,
        () =>
          frameworks
            .tasks(framework.id)
            .slice(0, 1)
            .map(({ taskId }) => frameworks.kill(framework.id, taskId)),
      ],
      [1, () => frameworks.revive(framework.id)],
      [0.5, () => frameworks.suppress(framework.id)],
      [0.7, () => framework.disconnect()],
      [0.5, () => framework.subscribe()],
      [0.2, () => frameworks.tearDown(framework.id)],
    ])();
  }

  #unlessOver(step) {
    try {
      step();
    } catch (error) {
      if (!(error instanceof AmRefusal) || !["attemptOver", "noSuchContainer"].includes(error.kind)) throw error;
    }
  }
}

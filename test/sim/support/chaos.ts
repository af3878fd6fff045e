import assert from "node:assert/strict";
import { Rejection } from "../../../src/model/errors.ts";
import { seededRandom } from "../../support/random.js";
import { mayUse } from "./audit.ts";
import { isWithinLimits } from "./audit-limits.ts";
import { NamedJobs } from "./named-jobs.ts";
import { Simulation } from "./simulation.ts";
import { Tenants } from "./tenants.ts";

const common = { nodeTimeout: "20s", preemptAfter: "2s" };
const plainConfigs = [
  { ...common, queues: { default: {}, "team.a": {}, "team.b": {} } },
  {
    ...common,
    reservedAttributes: { life: ["spot"] },
    queues: {
      default: { masterShare: "30%", guaranteed: "30%", preempt: true },
      team: { max: "70%", guaranteed: "60%" },
      "team.a": { guaranteed: "50%", preempt: true, weight: 2 },
      "team.b": { guaranteed: { cpus: "50%" }, preempt: true },
    },
  },
  {
    ...common,
    rackAttribute: "life",
    queues: { default: { max: { cpus: 5 } }, "team.a": { guaranteed: "70%", preempt: true }, "team.b": { max: "50%" } },
  },
];

/** The same queues, with limits for users and applications. A reload lowers some and raises others. */
const limitedConfigs = [
  {
    ...common,
    hasTokens: true,
    queues: {
      default: { max: "60%", maxPerUser: "50%", maxRunningApps: 3, maxTimeout: "50s" },
      team: { guaranteed: "50%", maxPerUser: { cpus: 4, gpus: 1 }, maxRunningAppsPerUser: 2 },
      "team.a": { guaranteed: { gpus: "100%" }, preempt: true, maxPriority: 1 },
      "team.b": { max: { custom: { licence: 1 } }, maxRunningApps: 2 },
    },
  },
  {
    ...common,
    hasTokens: true,
    queues: {
      default: { guaranteed: "50%", preempt: true, maxRunningAppsPerUser: 1, maxPriority: 0 },
      team: { max: { gpus: 1 }, maxRunningApps: 4, maxTimeout: "25s" },
      "team.a": { maxPerUser: "40%", masterShare: "50%" },
      "team.b": { maxPerUser: { mem: "4G" }, guaranteed: "30%", preempt: true },
    },
  },
  { ...common, queues: { default: { maxPerUser: "70%" }, team: { maxRunningApps: 3 }, "team.a": {}, "team.b": {} } },
];

const troubles = [
  { fault: { isFound: true } },
  { fault: { isFound: false, afterMs: 2000 } },
  { busyPorts: [80, 7001] },
];

/** One seeded run: faults at random with safety checked at every commit, then healing, and all placeable work must run. */
export function runChaos(seed, { steps = 250, isLimited = false } = {}) {
  const configs = isLimited ? limitedConfigs : plainConfigs;
  const random = seededRandom(seed);
  // In a quarter of the seeds nearly every pass and every stop is cut short, and goes on after other changes.
  const sim = new Simulation(random.pick(configs), seed % 4 === 1 ? 3 : undefined);
  sim.eager = false;
  const attributes = () =>
    `rackid:r${random.below(3)};disk:${random.pick(["ssd", "hdd"])};life:${random.pick(["spot", "fixed", "fixed"])}`;
  const addNode = () => {
    const extra = random.pick(["", ";gpus:2", ";ports:[7000-7003]", ";licence:1;ports:[80-81]"]);
    sim.addNode(
      `n${sim.agents.size}`,
      `cpus:${random.pick([2, 4, 8])};mem:${random.pick([2048, 4096, 8192])}${extra}`,
      attributes(),
    );
  };
  const name = () => random.pick([...sim.agents.keys()]);
  const withApp = (change) => () => {
    const id = random.pick([...sim.core.ledger.apps.keys()]);
    try {
      if (id) change(id);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
  };
  const tenants = new Tenants(sim, random);
  const named = seed % 5 === 0 ? new NamedJobs(sim, random) : undefined;
  const actions = [
    ...(named?.actions ?? []),
    // A third of the seeds have only Creel's own jobs, so that those meet each other often enough.
    ...(seed % 3 === 0 ? [] : tenants.actions),
    [14, () => sim.submit(randomJob(random))],
    [22, () => sim.advance(random.pick([10, 500, 3000, 12_000]))],
    [25, () => settleAndCheckReasons(sim)],
    [10, () => sim.commit()],
    [8, () => sim.deliverOrder(sim.agents.get(name()))],
    [8, () => sim.deliverReport(sim.agents.get(name()))],
    [3, () => sim.connect(sim.agents.get(name()))],
    [1, addNode],
    [2, () => sim.partition(name())],
    [4, () => sim.heal(name())],
    [1, () => sim.restartAgent(name(), random.pick([{}, { attributes: attributes() }]))],
    [0.5, () => sim.reboot(name())],
    [2, () => sim.restartServer()],
    [1, () => sim.reload(random.pick(configs))],
    [1, () => sim.setProblem(name(), random.pick([null, null, "its disk is nearly full"]))],
    [1, () => sim.breakNode(name(), random.pick(troubles))],
    [1.5, () => sim.mendNode(name())],
    [3, () => withApp(() => sim.setMode(name(), random.pick(["active", "active", "frozen", "draining"])))()],
    [3, withApp((id) => sim.core.kill(id, "killed"))],
    [4, withApp((id) => sim.core.scale(id, random.below(7)))],
    [1, withApp((id) => sim.core.move(id, random.pick(["default", "a", "b"])))],
    [1, withApp((id) => sim.core.setPriority(id, random.below(3)))],
    [1, () => sim.plan(withoutScript(randomJob(random)))],
  ];
  for (let count = 2 + random.below(4); count > 0; count--) addNode();
  for (let step = 0; step < steps; step++) {
    try {
      random.weighted(actions)();
    } catch (error) {
      if (!(isLimited && error instanceof Rejection && /max(Priority|Timeout|RunningApps|PerUser)/.test(error.message)))
        throw error;
    }
  }
  tenants.finish();
  healAndFinish(sim, named);
  checkHistory(sim);
  return sim;
}

const withoutScript = ({ user: _user, master: _master, runs: _runs, ...job }) => job;

function randomJob(random) {
  const type = random.pick(["batch", "batch", "batch", "service", "master"]);
  const badNode = random.pick([undefined, undefined, "n0"]);
  const job = {
    user: random.pick(["ana", "bo"]),
    queue: random.pick(["default", "team.a", "team.b"]),
    priority: random.pick([0, 0, 0, 1]),
    resources: {
      cpus: random.pick([0.5, 1, 1, 2, 4]),
      mem: random.pick([256, 1024, 1024, 3000]),
      ...random.pick([{}, {}, {}, {}, { gpus: 1 }, { ports: 2 }, { custom: { licence: 1 } }]),
    },
    runs: (_, node) => ({
      ms: random.pick(type === "service" ? [200, undefined, undefined, undefined] : [0, 2000, 9000, 40_000]),
      code: node === badNode ? 1 : random.pick([0, 0, 0, 0, 0, 3]),
      stopMs: random.pick([0, 4000]),
    }),
  };
  if (type === "master") return { ...job, master: { maxAttempts: random.pick([null, 2]) } };
  const sometimes = (value) => (random.below(4) === 0 ? value : {});
  const where = {
    ...sometimes({ require: random.pick([{ disk: "ssd" }, { rack: ["r0", "r1"] }, { node: "n1" }]) }),
    ...sometimes({ allow: { life: "spot" } }),
  };
  const batchOnly =
    type === "batch" ? { retries: random.pick([0, 0, 2]), ...random.pick([{}, {}, {}, { timeout: "30s" }]) } : {};
  if (random.below(8) === 0) return { ...job, ...batchOnly, type, instances: "per-node", placement: where };
  const placement = {
    ...where,
    ...sometimes({ spread: { by: random.pick(["rack", "node", "disk"]), strict: random.below(2) === 0 } }),
    ...sometimes({ maxPerNode: 1 + random.below(2) }),
    ...sometimes({ minimums: { life: { fixed: random.pick([30, 70]) } } }),
    ...(type === "batch" && sometimes({ gang: true })),
  };
  return { ...job, ...batchOnly, type, instances: 1 + random.below(5), placement };
}

/** Nothing that fits is left waiting, and whatever waits says why without naming another application. */
function settleAndCheckReasons(sim) {
  sim.settle();
  const inspector = sim.core.inspect();
  for (const [id, app] of sim.core.ledger.apps) {
    const { diagnostics, waitingInstances, waitReason } = inspector.app(id);
    assert.doesNotMatch(diagnostics, /application_|container_|undefined|NaN/);
    assert.ok(waitingInstances === 0 || waitReason !== null);
    // A second can pass before one that its own rules keep refusing is tried again, or held room is opened to it.
    const isHeld = [...sim.core.ledger.nodes.values()].some((node) => node.reserved.memoryMiB > 0);
    if (
      !app.demands.some((demand) => demand.hasOwnRules) &&
      !(isHeld && (app.queue.promisedFor(app.record.resources) || inspector.app(id).held.memoryMiB > 0))
    )
      assert.doesNotMatch(diagnostics, /just come free/, `${id} fits, and waits`);
  }
}

function healAndFinish(sim, named) {
  sim.eager = true;
  for (const name of sim.agents.keys()) {
    sim.heal(name);
    sim.mendNode(name);
    sim.setMode(name, "active");
  }
  named?.finish();
  const live = () => [...sim.core.ledger.apps.values()];
  sim.advance(15_000);
  for (const { record } of live())
    assert.doesNotMatch(sim.app(record.id).diagnostics, /just come free/, `${record.id} fits, and waits`);
  for (const { record } of live().filter((app) => app.traits.isLongRunning))
    sim.do((core) => core.kill(record.id, "killed"));
  const isPausing = ({ instances }) => instances.avoidsNodes || instances.pending.paused.length > 0;
  for (let minutes = 0; sim.core.ledger.containers.size > 0 || live().some(isPausing); minutes++) {
    assert.ok(minutes < 120, "the work never ends");
    sim.advance(60_000);
  }
  sim.advance(2000);
  for (const app of live()) {
    const { waitingHelps, message } = sim.why(app.record.id);
    // The application that has the slot is judged by itself.
    if (/none has a container now/.test(message)) continue;
    assert.equal(waitingHelps, false, `${app.record.id} waits on an idle cluster: ${message}`);
    assert.ok(!isPlainlyPlaceable(sim, app), `${app.record.id} could run, but: ${message}`);
  }
  for (const agent of sim.agents.values())
    assert.deepEqual(
      [agent.containers.size, [...agent.appFolders].filter((id) => !sim.core.ledger.apps.has(id))],
      [0, []],
      `${agent.name} was never told to forget`,
    );
  assert.equal(sim.store.taskUpdates.size, 0, "updates are kept for nobody");
  for (const node of sim.core.ledger.nodes.values())
    assert.equal(node.reserved.memoryMiB, 0, "room is held for nobody");
  for (const { reserved, reservedSlots } of sim.core.ledger.queues.leaves.flatMap((leaf) => leaf.lineage))
    assert.deepEqual([reserved.memoryMiB, reservedSlots], [0, 0], "a limit is held for nobody");
}

/** On an idle cluster, judged without the scheduler. Gangs and minimums are left to `waitingHelps`. */
function isPlainlyPlaceable(sim, { record, instances: { hasMinimums } }) {
  return (
    !record.placement.gang &&
    !hasMinimums &&
    !(record.perNode && record.startedAt !== null) &&
    isWithinLimits(sim.core.ledger, record) &&
    [...sim.core.ledger.nodes.values()].some((node) => mayUse(record, node.record, sim.settings))
  );
}

function checkHistory(sim) {
  for (const text of sim.store.apps.values()) {
    const app = JSON.parse(text);
    const containers = sim.containers(app.id);
    assert.equal(containers.length, app.progress.containersMade);
    const used = containers.reduce(
      (sum, each) => sum + (each.finishedAt - each.placedAt) * each.resources.memoryMiB,
      0,
    );
    assert.equal(app.usage.memoryMiBMs, used, "usage does not add up");
    const names = containers.map(({ index, attempt, allocation }) => `${index} ${attempt} ${Boolean(allocation)}`);
    assert.equal(new Set(names).size, names.length, `${app.id} has used an attempt's number twice`);
    const published = (kind) => sim.events.filter((event) => event.kind === kind && event.appId === app.id).length;
    const started = containers.filter(({ startedAt }) => startedAt !== null);
    assert.deepEqual(
      ["appSubmitted", "appStarted", "appFinished", "containerPlaced", "containerStarted", "containerEnded"].map(
        published,
      ),
      [
        1,
        Number(app.startedAt !== null),
        Number(app.finishedAt !== null),
        containers.length,
        started.length,
        containers.length,
      ],
      "the events differ from what is stored",
    );
    if (["service", "mesos"].includes(app.workload.kind) || app.placement.gang || app.am) continue;
    const attempts = app.workload.kind === "yarn" ? (app.workload.maxAttempts ?? 1) : app.workload.retries + 1;
    for (const index of new Set(containers.map((container) => container.index))) {
      const counted = containers.filter(
        (container) => container.index === index && !["preempted", "nodeFault"].includes(container.exit.cause),
      );
      assert.ok(counted.length <= attempts, `instance ${index} of ${app.id} ran more often than it may`);
      if (app.state === "succeeded" && !app.perNode)
        assert.equal(counted.filter(({ exit }) => exit.cause === "exited" && exit.code === 0).length, 1);
    }
  }
}

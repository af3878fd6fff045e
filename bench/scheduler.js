import { parseJob, toSubmission } from "../dist/config/job/job.js";
import { Cluster } from "../dist/core/cluster.js";
import { noCacheUse } from "../dist/model/cache.js";
import { defaultSettings, plainQueue } from "../dist/model/settings.js";
import { seededRandom } from "../test/support/random.js";
import { comparison, median } from "./figures.js";
import { counted, sized } from "./sizes.js";

// The real core on simulated nodes, with no store or network. A placement's time includes its job's submission, the
// scheduling passes, and its container's start and end.

const [placementsPerRound, rounds, backlogInstances] = sized([5000, 9, 100_000], [100, 1, 5000]);
const [fewNodes, manyNodes, nodesPerRack] = sized([500, 50_000, 25], [50, 200, 5]);
const [fewQueued, manyQueued] = sized([1000, 100_000], [20, 200]);
const [fewUsers, manyUsers, queuedByUsers] = sized([10, 1000, 10_000], [2, 20, 100]);
const appsPerNode = 8;
/** The part of all CPUs that is kept busy. */
const fullness = 0.7;
const health = { problem: null };
const queues = ["a", "b", "c"];
const settings = {
  ...defaultSettings,
  reservedAttributes: { life: ["spot"] },
  queues: [
    ...queues.map((path, n) => ({ ...plainQueue(path), weight: n + 1 })),
    { ...plainQueue("capped"), max: { cpus: { amount: 1000 } } },
  ],
};

/** Each user may have half as much again as an even part. That holds back many of 1,000 users, and seldom one of ten. */
function limitedFor(users, nodes) {
  const part = { percent: 150 / users };
  const team = {
    ...plainQueue("team"),
    maxPerUser: { cpus: part, mem: part, "*": part },
    maxRunningAppsPerUser: Math.ceil((appsPerNode * nodes * 1.5) / users),
    maxRunningApps: 2 * appsPerNode * nodes,
    maxTimeoutMs: 86_400_000,
  };
  return { ...settings, hasTokens: true, queues: [team, ...queues.map((name) => plainQueue(`team.${name}`))] };
}

const template = (job) => toSubmission(parseJob({ command: "work", ...job }), "", "");

const placements = [
  {},
  {},
  { require: { disk: "ssd" } },
  { require: { zone: ["z0", "z1"], disk: "hdd" } },
  { allow: { life: "spot" } },
  { spread: { by: "rack" } },
  { spread: { by: "zone" }, require: { disk: "ssd" } },
  { maxPerNode: 1 },
  { gang: true },
  { allow: { life: "spot" }, minimums: { life: { fixed: 50 } } },
];
const sizes = [
  { cpus: 0.5, mem: 512 },
  { cpus: 1, mem: 4096 },
  { cpus: 2, mem: 2048, ports: 1 },
  { cpus: 4, mem: 8192 },
  { cpus: 8, mem: 12_288 },
];
const jobs = placements.flatMap((placement) =>
  sizes.map((resources) => template({ instances: 4, resources, placement })),
);

const singles = sizes.map((resources) => template({ resources }));

/** A fifth of the instances for each way of being stuck. */
function backlog() {
  const share = backlogInstances / 5;
  const each = (count, job) => Array.from({ length: count }, (_, n) => template(job(n)));
  return [
    ...each(share, (n) => ({ queue: "a", resources: { cpus: 200, mem: 1024 + n } })),
    ...each(share, (n) => ({ queue: "b", placement: { require: { disk: `tape-${n % 1000}` } } })),
    ...each(share, () => ({ queue: "capped" })),
    ...each(share / 1000, () => ({ queue: "c", instances: 1000, placement: { gang: true, maxPerNode: 1 } })),
    ...each(share / 100, (n) => ({ queue: "a", instances: 100, resources: { cpus: 0.5, custom: { licence: 1 + n } } })),
  ];
}

/** One instance, of a size that hardly any other job has, so that waiting jobs cannot be treated as one. */
function oddlySized({ pick, below }) {
  const job = pick(singles);
  return { ...job, resources: { ...job.resources, memoryMiB: job.resources.memoryMiB + below(2000) } };
}

class Load {
  #random = seededRandom(1);
  #now = 0;
  #running = [];
  #usedMilliCpu = 0;
  #placed = 0;
  #queued;
  #users;
  #nextJob;

  constructor(nodes, { stuck = [], queued = 0, users } = {}) {
    this.#queued = queued;
    this.#users = users ?? 20;
    this.#nextJob = queued > 0 && !users ? oddlySized : ({ pick }) => pick(users ? singles : jobs);
    const counters = { clusterTimestamp: 1, lastSequence: 0, lastSerial: 0 };
    const cache = { entries: [], references: [], counters: noCacheUse };
    this.core = new Cluster(
      users ? limitedFor(users, nodes) : settings,
      { counters, nodes: [], apps: [], containers: [], jobs: [], issuedIds: [], userIds: [], recentUse: [], cache },
      0,
    );
    for (let n = 0; n < nodes; n++) this.core.connectNode(this.#node(n), [], health, n);
    for (const submission of stuck) this.core.submit({ ...submission, id: this.core.issueId(), user: "stuck" });
    this.core.takeJournal();
    while (this.#needsJob) this.#step();
    this.measure();
  }

  /** Microseconds for each placement. */
  measure(placements = placementsPerRound) {
    const [from, before] = [this.#placed, performance.now()];
    while (this.#placed - from < placements) this.#step();
    return ((performance.now() - before) * 1000) / (this.#placed - from);
  }

  get waitingInstances() {
    return this.core.inspect().queues().waitingInstances;
  }

  /** With `queued`, the cluster is kept full and so many jobs wait for it. */
  get #needsJob() {
    if (this.#queued > 0) return this.core.ledger.apps.size - this.#running.length < this.#queued;
    return this.#usedMilliCpu < this.core.ledger.total.milliCpu * fullness;
  }

  #node(n) {
    const { pick } = this.#random;
    const cpus = pick([8, 16, 16, 32, 64]);
    const rack = Math.floor(n / nodesPerRack);
    return {
      id: `n${n}`,
      name: `n${n}`,
      host: `n${n}`,
      port: 1,
      capacity: {
        milliCpu: cpus * 1000,
        memoryMiB: cpus * pick([3072, 4096, 8192]) - pick([0, 512, 1024]),
        counts: { ports: 1000, ...pick([{}, {}, {}, { gpus: 4 }]) },
      },
      portRanges: [[31_000, 31_999]],
      attributes: {
        rackid: `r${rack}`,
        zone: `z${rack % 3}`,
        disk: pick(["ssd", "hdd"]),
        life: pick(["fixed", "fixed", "fixed", "fixed", "spot"]),
      },
      bootId: "boot",
      version: "0",
      isolation: "polling",
    };
  }

  /** One event and one scheduling pass: a job arrives, or a container ends. */
  #step() {
    const { core } = this;
    const { pick, below } = this.#random;
    core.advanceTo(++this.#now);
    if (this.#needsJob) {
      core.submit({
        ...this.#nextJob(this.#random),
        id: core.issueId(),
        user: `user${below(this.#users)}`,
        queue: pick(queues),
      });
    } else {
      const position = below(this.#running.length);
      const { nodeId, order } = this.#running[position];
      this.#running[position] = this.#running.at(-1);
      this.#running.pop();
      this.#usedMilliCpu -= order.resources.milliCpu;
      const end = { cause: "exited", code: 0, message: "", peakMemoryMiB: null, at: this.#now };
      core.reportContainer(nodeId, { id: order.id, startedAt: this.#now, end });
    }
    for (const effect of core.takeJournal().effects) {
      if (effect.kind !== "launch") continue;
      this.#running.push(effect);
      this.#usedMilliCpu += effect.order.resources.milliCpu;
      this.#placed++;
    }
  }
}

/** Each cluster is measured by itself, so that none pays for another's heap. */
function timePerPlacement(nodes, waiting) {
  const load = new Load(nodes, waiting);
  const time = median(Array.from({ length: rounds }, () => load.measure()));
  console.error(
    `${nodes} nodes: ${load.core.ledger.containers.size} containers running, ${load.waitingInstances} instances waiting`,
  );
  return time;
}

export function benchUsers() {
  const loads = [fewUsers, manyUsers].map((users) => new Load(fewNodes, { queued: queuedByUsers, users }));
  // The machine's speed drifts within seconds, so the turns are short. The mean leaves no garbage collection out.
  const times = Array.from({ length: rounds * 10 }, () => loads.map((load) => load.measure(placementsPerRound / 5)));
  const [few, many] = loads.map((_, side) => times.reduce((sum, pair) => sum + pair[side], 0) / times.length);
  return [
    comparison(`a placement on full nodes with ${counted(manyUsers)} users under limits, against ${fewUsers}`, {
      value: many,
      base: few,
      unit: "µs",
      atMost: 1.5,
    }),
  ];
}

export function benchScheduler() {
  const small = timePerPlacement(fewNodes);
  const behindBacklog = timePerPlacement(fewNodes, { stuck: backlog() });
  const [shortQueue, longQueue] = [fewQueued, manyQueued].map((queued) => timePerPlacement(fewNodes, { queued }));
  const large = timePerPlacement(manyNodes);
  return [
    comparison(`a placement on ${counted(manyNodes)} simulated nodes, against ${fewNodes}`, {
      value: large,
      base: small,
      unit: "µs",
      atMost: 3,
    }),
    comparison(`the same on ${fewNodes}, behind ${counted(backlogInstances)} stuck instances, against none`, {
      value: behindBacklog,
      base: small,
      unit: "µs",
      atMost: 1.5,
    }),
    comparison(
      `the same on ${fewNodes} full nodes, with ${counted(manyQueued)} jobs queued, against ${counted(fewQueued)}`,
      {
        value: longQueue,
        base: shortQueue,
        unit: "µs",
        atMost: 3,
      },
    ),
  ];
}

import { describe, expect, test } from "vitest";
import { seededRandom } from "../support/random.js";
import { Simulation } from "./support/simulation.ts";

const dayMs = 86_400_000;

function clusterWith(config, resources = "cpus:1;mem:4096") {
  const sim = new Simulation(config);
  sim.addNode("n0", resources);
  return sim;
}

/** Ends each job as it runs, and returns them in the order in which they ran. */
function runInTurn(sim, ids) {
  const order = [];
  for (const _ of ids) {
    order.push(ids.find((id) => sim.count(id) > 0));
    sim.exit(order.at(-1));
  }
  return order;
}

describe("with tokens, priority", () => {
  const submitAll = (sim) =>
    [
      ["cy", 0],
      ["bo", 0],
      ["ana", 1],
      ["ana", 100],
    ].map(([user, priority]) => sim.submit({ user, priority }));

  test("orders only a user's own jobs", () => {
    const sim = clusterWith({ hasTokens: true });
    const [first, bo, low, high] = submitAll(sim);
    expect(sim.why(bo).message).not.toMatch(/higher priority/);
    expect(sim.why(low).message).toMatch(/higher priority/);
    expect(runInTurn(sim, [first, bo, low, high])).toEqual([first, bo, high, low]);
  });

  test("counts between users in a queue that has a maxPriority", () => {
    const sim = clusterWith({ hasTokens: true, queues: { default: { maxPriority: 100 } } });
    const [first, bo, low, high] = submitAll(sim);
    expect(runInTurn(sim, [first, bo, low, high])).toEqual([first, high, low, bo]);
  });

  test("does not take what is reserved for another user's large job", () => {
    const sim = clusterWith({ hasTokens: true }, "cpus:4;mem:16384");
    sim.submit({ priority: 2_000_000_000, instances: 1000, runs: ({ index }) => ({ ms: 3000 + (index % 4) * 700 }) });
    const large = sim.submit({ user: "bo", resources: { cpus: 4 } });
    sim.advance(20_000);
    expect(sim.count(large)).toBe(1);
  });

  test("does not turn a preemption onto another user", () => {
    const queues = { default: {}, owed: { guaranteed: "50%", preempt: true } };
    const sim = clusterWith({ hasTokens: true, preemptAfter: "1s", queues }, "cpus:2;mem:4096");
    const older = sim.submit({ user: "bo" });
    sim.advance(1000);
    const younger = sim.submit({ priority: 2_000_000_000 });
    sim.submit({ queue: "owed" });
    sim.advance(5000);
    expect([sim.count(older), sim.count(younger)]).toEqual([1, 0]);
  });
});

describe("recent use", () => {
  function afterAWeekOfAna(resources?) {
    const sim = clusterWith({}, resources);
    sim.submit({ resources: { cpus: sim.node("n0").capacity.milliCpu / 1000 }, runs: { ms: 7 * dayMs } });
    sim.advance(7 * dayMs + 600_000);
    return sim;
  }

  function firstOf(sim, users) {
    const blocker = sim.submit({ user: "cy" });
    const ids = users.map((user) => sim.submit({ user }));
    return users[ids.indexOf(runInTurn(sim, [blocker, ...ids])[1])];
  }

  test("puts a user who ran all week behind one who ran nothing, after a restart and a reload too", () => {
    const sim = afterAWeekOfAna();
    sim.restartServer();
    sim.reload({ nodeTimeout: "1m" });
    expect(firstOf(sim, ["ana", "bo"])).toBe("bo");
  });

  test("leaves that user a part of a busy queue", () => {
    const sim = afterAWeekOfAna("cpus:36;mem:65536");
    sim.eager = false;
    const ids = ["ana", "bo"].map((user) => sim.submit({ user, instances: 100 }));
    sim.settle();
    // Ana's average is 1 - 2^(-7/3) = 0.8, so each of her CPUs weighs 1 + 2 × 0.8 = 2.6 of Bo's.
    expect(ids.map((id) => sim.count(id))).toEqual([10, 26]);
  });

  test("counts tasks that are over in a moment", () => {
    const sim = clusterWith({});
    sim.submit({ instances: 20, runs: { ms: 50 } });
    sim.advance(1000);
    expect(firstOf(sim, ["ana", "bo"])).toBe("bo");
  });

  test("is forgotten in the end", () => {
    const sim = afterAWeekOfAna();
    sim.advance(90 * dayMs);
    sim.submit({ user: "cy", runs: { ms: 1000 } });
    sim.advance(600_000);
    expect([...sim.store.recentUse.keys()]).toEqual(["default cy"]);
    expect(firstOf(sim, ["ana", "bo"])).toBe("ana");
  });
});

test.each([1, 2, 3, 4, 5, 6])(
  "each container goes to the user and job that a full search would choose, seed %i",
  (seed) => {
    const random = seededRandom(seed);
    const hasTokens = seed % 2 === 0;
    const sim = new Simulation({
      hasTokens,
      queues: { default: { maxPerUser: { cpus: 5 }, maxRunningAppsPerUser: 3 } },
    });
    sim.addNode("n0", "cpus:12;mem:65536;gpus:2", "disk:ssd");
    const { ledger } = sim.core;
    const usedBy = (user) =>
      [...ledger.containers.values()].filter(({ appId }) => ledger.apps.get(appId).record.user === user);
    const cpusOf = (containers) => containers.reduce((sum, { resources }) => sum + resources.milliCpu, 0);
    const gpusOf = (containers) => containers.flatMap(({ gpus }) => gpus).length;
    const addContainer = ledger.addContainer;
    let checked = 0;
    ledger.addContainer = (container) => {
      const all = [...ledger.containers.values()];
      const records = [...ledger.apps.values()].map(({ record }) => record);
      const canStart = ({ id, user, resources, progress }) =>
        id === container.appId ||
        (progress.nextIndex < progress.instances &&
          cpusOf([...all, { resources }]) <= 12_000 &&
          gpusOf(all) + (resources.counts.gpus ?? 0) <= 2 &&
          cpusOf([...usedBy(user), { resources }]) <= 5000 &&
          (progress.nextIndex > 0 ||
            records.filter(
              (other) => other.user === user && other.progress.nextIndex > Number(other.id === container.appId),
            ).length < 3));
      const standing = ({ id, user, priority }) => {
        const average = ledger.apps.get(id).userShare.recentUse;
        const share = Math.max(cpusOf(usedBy(user)) / ledger.total.milliCpu, gpusOf(usedBy(user)) / 2);
        return [hasTokens ? 0 : -priority, share * (1 + 2 * average), average];
      };
      const chosen = ledger.apps.get(container.appId).record;
      for (const rival of records.filter(canStart)) {
        const gaps = standing(rival).map((figure, index) => figure - standing(chosen)[index]);
        const own = rival.user === chosen.user ? [chosen.priority - rival.priority, rival.serial - chosen.serial] : [];
        expect([...gaps, ...own].find((gap) => gap !== 0) ?? 0).toBeGreaterThanOrEqual(0);
      }
      checked++;
      addContainer(container);
    };
    // All within ten seconds, after which reservations would bend the order.
    for (let step = 0; step < 90; step++) {
      sim.submit({
        user: `user${random.below(8)}`,
        priority: random.below(3),
        instances: 1 + random.below(3),
        resources: { cpus: 1 + random.below(3), mem: 16, gpus: Number(random.below(6) === 0) },
        placement: random.pick([{}, { require: { disk: "ssd" } }]),
        runs: () => ({ ms: 200 + random.below(600) }),
      });
      // Too small for any job, it only changes every share.
      if (step === 45) sim.addNode("n1", "cpus:0.5;mem:16");
      sim.advance(100);
    }
    expect(checked).toBeGreaterThan(80);
  },
);

test("a large job is not starved behind a backlog that is too long to review at once", () => {
  const sim = clusterWith({}, "cpus:4;mem:16384");
  sim.eager = false;
  for (let n = 0; n < 1500; n++) sim.submit({ user: "stuck", resources: { cpus: 64, mem: 16 + n } });
  sim.submit({ instances: 1000, runs: ({ index }) => ({ ms: 3000 + (index % 4) * 700 }) });
  sim.settle();
  sim.eager = true;
  const large = sim.submit({ user: "bo", resources: { cpus: 4 } });
  sim.advance(16_000);
  expect(sim.count(large)).toBe(1);
});

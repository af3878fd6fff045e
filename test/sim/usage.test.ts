import { describe, expect, test } from "vitest";
import { Simulation } from "./support/simulation.ts";

// The usage audit checks every commit of every simulation. These scenarios reach what short runs do not.

const minutes = (count) => count * 60_000;

function simulate(config = { queues: { default: {}, other: {} } }) {
  const sim = new Simulation(config);
  const entries = [];
  sim.afterCommit = (journal) => entries.push(...journal.usage.usage);
  sim.addNode("ash");
  /** CPU minutes, with the live containers' unless `isStored`. */
  const cpu = (wanted = () => true, { part = "allocated", isStored = false } = {}) =>
    [...entries, ...(isStored ? [] : sim.core.usage.unrecorded().usage)]
      .filter(wanted)
      .reduce((sum, { usage }) => sum + usage.cpus[part], 0) /
    1000 /
    minutes(1);
  const pass = (count) => {
    for (let minute = 0; minute < count; minute++) sim.advance(minutes(1));
  };
  return { sim, cpu, pass };
}

test("a service is recorded while it runs, and restarts of the server neither lose nor repeat any of it", () => {
  const { sim, cpu, pass } = simulate();
  sim.submit({ type: "service", instances: 2 });
  for (const count of [3, 9, 1, 20]) {
    pass(count);
    sim.restartServer();
  }
  pass(1);
  expect([cpu(), cpu(undefined, { part: "used" })]).toEqual([68, 17]);
  expect(cpu(undefined, { isStored: true })).toBe(60);
});

test("time before a move stays with the old queue, even when the container's end is heard of after it", () => {
  const { sim, cpu, pass } = simulate({ nodeTimeout: "10m", queues: { default: {}, other: {} } });
  const id = sim.submit({ instances: 2, runs: ({ index }) => ({ ms: minutes(index === 0 ? 8 : 20) }) });
  pass(7);
  sim.partition("ash");
  pass(3);
  sim.do((core) => core.move(id, "other"));
  sim.restartServer();
  sim.heal("ash");
  pass(15);
  expect([cpu(({ queue }) => queue === "default"), cpu(({ queue }) => queue === "other")]).toEqual([18, 10]);
});

test("a deploy's tags count from the deploy on", () => {
  const { sim, cpu, pass } = simulate();
  sim.deploy({ name: "web", type: "service", tags: ["old"] });
  pass(12);
  sim.deploy({ name: "web", type: "service", tags: ["new", "web"] });
  pass(4);
  expect(["old", "new"].map((tag) => cpu(({ tags }) => tags.includes(tag)))).toEqual([12, 4]);
});

test("a week in which both the server and the machine were off is not charged", () => {
  const { sim, cpu, pass } = simulate();
  sim.submit({});
  pass(10);
  sim.eager = false;
  sim.now += minutes(7 * 24 * 60);
  sim.restartServer();
  sim.reboot("ash");
  sim.settle();
  expect(cpu()).toBe(25);
});

test("a jump of the date, on the server or on the node, adds nothing and takes nothing away", () => {
  for (const [serverMs, nodeMs] of [
    [minutes(600), minutes(600)],
    [-minutes(10), -minutes(10)],
    [minutes(600), 0],
    [0, minutes(600)],
  ]) {
    const { sim } = simulate();
    sim.submit({});
    const { core, now } = sim;
    const [{ id, node }] = core.ledger.containers.values();
    core.advanceTo(now + minutes(3), { skewMs: serverMs, earlier: [], pausedMs: 0 });
    const end = { cause: "exited", code: 0, message: "", peakMemoryMiB: null, meter: { ageMs: minutes(3) } };
    core.reportContainer(node.id, { id, startedAt: now, end: { ...end, at: now + minutes(3) + nodeMs } });
    expect(core.takeJournal().usage.usage).toMatchObject([
      { from: now + serverMs, usage: { cpus: { allocated: 1000 * minutes(3), measured: 0, used: 0 } } },
    ]);
  }
});

test("after a restart of the agent, what each meter has seen counts, and the gap is not measured", () => {
  const { sim } = simulate();
  sim.submit({});
  const { core, now } = sim;
  const [{ id, node }] = core.ledger.containers.values();
  const read = (minute, age, adoption?) => {
    core.advanceTo(now + minutes(minute));
    const cpus = { used: 500 * minutes(age), missedMs: 0 };
    core.usage.noteReading(node.id, id, { ageMs: minutes(age), adoption, cpus }, now + minutes(minute));
  };
  read(2, 2);
  read(4, 1, "second");
  read(5, 2, "second");
  const entries = [...core.takeJournal().usage.usage, ...core.usage.unrecorded().usage];
  const sum = (part) => entries.reduce((total, { usage }) => total + usage.cpus[part], 0) / 1000 / minutes(1);
  expect(["allocated", "measured", "used"].map(sum)).toEqual([5, 4, 2]);
});

describe("a size is advised only from a run that has shown its whole need", () => {
  /** The minutes that count toward advice. */
  function advised(act) {
    const { sim, pass } = simulate();
    const stored = [];
    sim.afterCommit = (journal) => stored.push(...journal.usage.sizings);
    act(sim, pass);
    const all = [...stored, ...sim.core.usage.unrecorded().sizings];
    expect(all[0].peaks.mem).toBeGreaterThan(0);
    return all.reduce((sum, { ranMs }) => sum + ranMs, 0) / minutes(1);
  }

  test.each([
    ["still runs", {}, 0],
    ["has failed", { runs: () => ({ ms: minutes(12), code: 1 }), retries: 0 }, 0],
    ["has run out of time", { timeout: "12m" }, 0],
    ["has succeeded", { runs: () => ({ ms: minutes(12) }) }, 12],
  ])("a job that %s", (_, job, expected) => {
    const act = (sim, pass) => {
      sim.submit(job);
      pass(14);
    };
    expect(advised(act)).toBe(expected);
  });

  test("a service that has run for a day", () => {
    const act = (sim) => {
      sim.submit({ type: "service" });
      for (let hour = 0; hour < 26; hour++) sim.advance(minutes(60));
      sim.advance(0);
    };
    expect(advised(act)).toBeCloseTo(25.5 * 60, -2);
  });
});

import { expect, test } from "vitest";
import { settleRestoredWork } from "../../src/core/apps/restore.ts";
import { Simulation } from "./support/simulation.ts";

const minute = 60_000;
const config = { notifications: { chat: { url: "http://127.0.0.1:1/" } }, queues: { default: {}, night: {} } };

/** The time is 1,000 s, so the first run is due at minute 17. */
function scheduled(job = {}, schedule = {}, budget?) {
  const sim = new Simulation(config, budget);
  sim.addNode("ash");
  const deploy = (more = {}) =>
    sim.deploy({
      name: "tick",
      schedule: { cron: "* * * * *", ...schedule },
      runs: { ms: 1000 },
      notify: { to: "chat" },
      ...job,
      ...more,
    });
  deploy();
  const runs = () =>
    sim
      .job("tick")
      .runs.map(
        ({ outcome, state, dueAt, lastDueAt = dueAt }) =>
          `${state ?? outcome} ${dueAt / minute}${lastDueAt === dueAt ? "" : `-${lastDueAt / minute}`}`,
      );
  const until = (minutes: number) => sim.advance(minutes * minute - sim.now);
  return { sim, deploy, runs, until };
}

test("each due time starts one run, however often the server restarts and whatever it had not stored", () => {
  const { sim, runs, until } = scheduled();
  expect(sim.job("tick").nextTimes).toEqual([17, 18, 19].map((each) => each * minute));
  until(17);
  sim.restartServer();
  until(17.9);
  sim.now = 18 * minute;
  sim.core.advanceTo(sim.now);
  sim.restartServer();
  until(19.5);
  expect([runs(), sim.launched.length]).toEqual([["succeeded 17", "succeeded 18", "succeeded 19"], 3]);
});

test.for([
  [21.5, "missed 17-20", 4],
  [5_000_000.5, "missed 17-4999999", null],
])(
  "after an outage until minute %d the latest time runs, and the others are listed and told",
  ([end, missed, count]) => {
    const { sim, runs } = scheduled();
    sim.now = end * minute;
    sim.restartServer();
    sim.advance(2000);
    expect([runs(), sim.job("tick").runs[0].count]).toEqual([[missed, `succeeded ${end - 0.5}`], count]);
    expect(sim.store.notifications).toMatchObject([{ kind: "missed", name: "tick" }]);
  },
);

test.for([
  ["skip", ["succeeded 17", "skipped 18-19", "started 20"]],
  ["queue", ["succeeded 17", "started 18", "queued 19", "queued 20"]],
  ["replace", ["killed 17", "killed 18", "killed 19", "started 20"]],
])("with overlap: %s, no two runs are ever live together", ([overlap, expected]) => {
  const { sim, runs, until } = scheduled({ runs: { ms: 2.5 * minute, stopMs: 4000 } }, { overlap });
  sim.afterCommit = () => expect(sim.core.ledger.apps.size).toBeLessThan(2);
  until(18.02);
  sim.restartServer();
  until(20.5);
  expect(runs()).toEqual(expected);
  expect(() => sim.core.jobs.run("tick")).toThrow(/has a run that has not ended/);
});

test("a run that hangs is told of once, when it has held the schedule up for an hour", () => {
  const { sim, until } = scheduled({ runs: { ms: 500 * minute } }, { cron: "*/20 * * * *" });
  until(70);
  expect(sim.store.notifications).toEqual([]);
  until(130);
  expect(sim.store.notifications).toMatchObject([{ kind: "missed", message: expect.stringMatching(/skips its runs/) }]);
});

test("a date that is set back repeats no time, and one that jumps ahead is noticed", () => {
  const { sim, runs, until } = scheduled();
  const setSkew = (skewMs: number) => sim.core.advanceTo(sim.now, { skewMs, earlier: [], pausedMs: 0 });
  until(18.5);
  setSkew(-2 * minute);
  until(20.5);
  expect(runs()).toEqual(["succeeded 17", "succeeded 18"]);
  setSkew(minute);
  until(20.95);
  until(21.2);
  expect(runs().slice(2).join()).toMatch(/^missed 19-2[01],.*succeeded 22$/);
});

test.for([true, false])("a date that was far ahead does not hold the schedule up (new server: %s)", (isNew) => {
  const { sim, runs, until } = scheduled();
  const setSkew = (skewMs: number) => sim.do((core) => core.advanceTo(sim.now, { skewMs, earlier: [], pausedMs: 0 }));
  setSkew(1_000_000 * minute);
  until(17.5);
  if (isNew) sim.restartServer();
  else setSkew(0);
  until(19.5);
  expect(runs().at(-1)).toBe("succeeded 19");
});

test("a paused schedule has no due times, can be run by hand, and stays paused through a deploy", () => {
  const { sim, deploy, runs, until } = scheduled();
  sim.do((core) => core.jobs.pause("tick"));
  deploy({ command: "other" });
  until(19.5);
  const id = sim.do((core) => core.jobs.run("tick"));
  expect([sim.job("tick").isPaused, sim.app(id).specVersion, sim.launched[0].launch.command.text]).toEqual([
    true,
    2,
    "other",
  ]);
  sim.do((core) => core.jobs.resume("tick"));
  until(20.5);
  expect(runs()).toEqual(["succeeded 0", "succeeded 20"]);
});

test("a run that is refused or fails is listed and told, and the schedule goes on", () => {
  const { sim, runs, until } = scheduled({ queue: "night", runs: { ms: 0, code: 3 } });
  sim.reload({ ...config, queues: { default: {} } });
  until(17.5);
  sim.reload(config);
  until(18.5);
  expect(runs()).toEqual(["refused 17", "failed 18"]);
  expect(sim.store.notifications.map(({ kind, message }) => `${kind}: ${message}`)).toEqual([
    expect.stringMatching(/^missed: could not start its run .*night/),
    expect.stringMatching(/^failed: has failed: .*code 3/),
  ]);
});

test("after a restore, no time runs that may have had its run since the backup", () => {
  const { sim, runs, until } = scheduled();
  sim.now = 19.5 * minute;
  sim.store.prepare(settleRestoredWork(sim.store.snapshot(), 1000, sim.now, 0))();
  sim.restartServer();
  until(20.5);
  expect(runs()).toEqual(["missed 17-19", "succeeded 20"]);
});

test("many jobs that fall due together start over several commits, and only the latest runs are kept", () => {
  const { sim, deploy, runs, until } = scheduled({}, {}, 3);
  for (let count = 0; count < 9; count++) deploy({ name: `other-${count}`, schedule: { cron: "17 0 * * *" } });
  sim.afterCommit = ({ newApps }) => expect(newApps.size).toBeLessThanOrEqual(3);
  until(17.5);
  expect(sim.launched).toHaveLength(10);
  until(80.5);
  expect([runs().length, runs().at(-1)]).toEqual([50, "succeeded 80"]);
});

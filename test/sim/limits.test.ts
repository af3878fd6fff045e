import { describe, expect, test } from "vitest";
import { settingsFrom } from "./support/settings.ts";
import { Simulation } from "./support/simulation.ts";

function clusterWith(queues, resources = "cpus:8;mem:16384", more = {}) {
  const sim = new Simulation({ preemptAfter: "1s", queues, ...more });
  sim.addNode("n0", resources);
  return sim;
}

const gpu = { cpus: 0.5, gpus: 1 };
const counts = (sim, ...ids) => ids.map((id) => sim.count(id));

describe("max", () => {
  test("as a percent covers GPUs and custom resources, and never rounds down to none", () => {
    const sim = clusterWith({ default: { max: "25%" } }, "cpus:8;mem:16384;gpus:2;licence:9;ports:[1-4]");
    const gpus = sim.submit({ instances: 2, resources: { cpus: 0.1, gpus: 1 } });
    const licences = sim.submit({ instances: 9, resources: { cpus: 0.1, custom: { licence: 1 } } });
    const ports = sim.submit({ instances: 4, resources: { cpus: 0.1, ports: 1 } });
    expect(counts(sim, gpus, licences, ports)).toEqual([1, 2, 4]);
    expect(sim.why(gpus)).toMatchObject({
      reason: "queueMaximum",
      message: expect.stringContaining("uses 1 GPU of its maximum of 1 GPU"),
    });
  });

  test("of no GPUs gives none", () => {
    const sim = clusterWith({ default: { max: { gpus: 0 } } }, "cpus:8;mem:16384;gpus:2");
    expect(sim.why(sim.submit({ resources: gpu }))).toMatchObject({ reason: "queueMaximum", waitingHelps: false });
  });

  test("lowered for GPUs kills nothing, and holds up no work without GPUs", () => {
    const sim = clusterWith({ default: {} }, "cpus:8;mem:16384;gpus:4");
    const training = sim.submit({ instances: 5, resources: gpu });
    sim.reload({ queues: { default: { max: { gpus: 1 } } } });
    expect(counts(sim, training, sim.submit())).toEqual([4, 1]);
    for (const index of [0, 1, 2]) sim.exit(training, { index });
    expect(sim.indexes(training)).toEqual([3]);
    sim.exit(training);
    expect(sim.indexes(training)).toEqual([4]);
  });
});

describe("a guarantee of GPUs", () => {
  const queues = { default: {}, ml: { guaranteed: { gpus: 2 }, preempt: true } };

  test("takes back that many, and only from work with GPUs", () => {
    const sim = clusterWith(queues, "cpus:8;mem:16384;gpus:4");
    const [plain, borrower] = [sim.submit({ instances: 2 }), sim.submit({ instances: 4, resources: gpu })];
    const owed = sim.submit({ queue: "ml", instances: 4, resources: gpu });
    sim.advance(10_000);
    expect(counts(sim, plain, borrower, owed)).toEqual([2, 2, 2]);
  });

  test("gives work without GPUs no claim, and no shelter", () => {
    const sim = clusterWith(
      { ...queues, default: { guaranteed: { cpus: 2 }, preempt: true } },
      "cpus:8;mem:16384;gpus:4",
    );
    const first = sim.submit({ queue: "ml", instances: 8 });
    const owed = sim.submit({ instances: 8 });
    sim.advance(10_000);
    expect(counts(sim, first, owed)).toEqual([6, 2]);
    sim.exit(first);
    sim.advance(10_000);
    expect(sim.app(owed).preempted.containers).toBe(0);
  });

  test("that is passed does not cost the queue its guaranteed CPUs", () => {
    const halves = { guaranteed: "50%", preempt: true };
    const sim = clusterWith({ default: halves, ml: halves }, "cpus:8;mem:16384;gpus:2");
    sim.submit({ queue: "ml", instances: 2, resources: gpu });
    sim.submit({ instances: 7 });
    const owed = sim.submit({ queue: "ml", instances: 8 });
    sim.advance(10_000);
    expect(sim.count(owed)).toBe(3);
  });
});

describe("maxPerUser", () => {
  test("holds each user to a part of the queue's maximum, though capacity is idle", () => {
    const sim = clusterWith({ default: { max: { cpus: 6 }, maxPerUser: "50%" } });
    const [first, second] = [sim.submit({ instances: 2 }), sim.submit({ instances: 5 })];
    const other = sim.submit({ user: "bo" });
    expect(counts(sim, first, second, other)).toEqual([2, 1, 1]);
    expect(sim.why(second)).toMatchObject({ reason: "maxPerUser", waitingHelps: true });
    expect(sim.why(second).message).toBe(
      "needs 1 CPU, but its user has 3 CPUs of the 3 CPUs that one user in queue default may use; wait for that user's work to end, or raise maxPerUser",
    );
    sim.exit(first);
    expect(sim.count(second)).toBe(3);
  });

  test("of a parent covers a user's work in all the queues below", () => {
    const sim = clusterWith({ team: { maxPerUser: { cpus: 3 } }, "team.a": {}, "team.b": {} });
    const [inA, inB] = ["a", "b"].map((queue) => sim.submit({ queue, instances: 2 }));
    expect(counts(sim, inA, inB)).toEqual([2, 1]);
    sim.exit(inA, { index: 0 });
    expect(sim.count(inB)).toBe(2);
  });

  test("explains each user's wait by that user's own use", () => {
    const sim = clusterWith({ default: { maxPerUser: "50%" } });
    const ids = ["ana", "bo", "cy"].map((user) => sim.submit({ user, instances: 5 }));
    const inspector = sim.core.inspect();
    expect(ids.map((id) => inspector.why(id).reason)).toEqual(["maxPerUser", "maxPerUser", "nodesFull"]);
  });

  test("says when waiting cannot help", () => {
    const sim = clusterWith({ default: { maxPerUser: { cpus: 2 } } });
    const gang = sim.submit({ instances: 3, placement: { gang: true } });
    expect(sim.why(gang)).toMatchObject({ reason: "maxPerUser", waitingHelps: false });
    sim.submit({ type: "service", instances: 2 });
    expect(sim.why(sim.submit()).message).toMatch(/scale down that user's services/);
  });

  test("does not let a user's small work starve their large job", () => {
    const sim = clusterWith({ default: { maxPerUser: { cpus: 4 } } });
    sim.submit({ instances: 1000, runs: ({ index }) => ({ ms: 3000 + (index % 4) * 700 }) });
    const large = sim.submit({ priority: 1, resources: { cpus: 4 } });
    sim.advance(20_000);
    expect(sim.count(large)).toBe(1);
  });

  test.for([
    ["a user", { default: { maxPerUser: { cpus: 4 } } }, {}],
    ["a queue", { default: { max: { cpus: 4 } }, other: {} }, { queue: "other" }],
  ])("keeps no nodes idle for the large job of %s at their limit", ([, queues, elsewhere]) => {
    const sim = clusterWith(queues);
    const long = sim.submit({ instances: 3 });
    sim.submit({ instances: 1000, runs: { ms: 3000 } });
    const large = sim.submit({ priority: 1, resources: { cpus: 4 } });
    sim.advance(20_000);
    expect(sim.why(large).message).toMatch(/room is being kept for it/);
    expect(sim.count(sim.submit({ user: "bo", instances: 4, ...elsewhere }))).toBe(4);
    for (const index of [0, 1, 2]) sim.exit(long, { index });
    expect(sim.count(large)).toBe(1);
  });

  test("gets a large job its nodes too, once it is within the limit", () => {
    const sim = clusterWith({ default: { maxPerUser: { cpus: 4 } } });
    for (const user of ["ana", "bo", "cy"])
      sim.submit({ user, instances: 1000, runs: ({ index }) => ({ ms: 3000 + (index % 4) * 700 }) });
    const large = sim.submit({ priority: 1, resources: { cpus: 4 } });
    sim.advance(30_000);
    expect(sim.count(large)).toBe(1);
  });

  test("bounds what preemption takes back", () => {
    const sim = clusterWith({ default: {}, owed: { guaranteed: "75%", preempt: true, maxPerUser: { cpus: 2 } } });
    const borrower = sim.submit({ instances: 8 });
    const owed = sim.submit({ queue: "owed", instances: 8 });
    sim.advance(10_000);
    expect([...counts(sim, borrower, owed), sim.app(borrower).preempted.containers]).toEqual([6, 2, 2]);
  });

  test("leaves a user's AMs capacity for their containers", () => {
    const sim = clusterWith({ default: { maxPerUser: { cpus: 4 } } });
    const spark = { master: {}, applicationType: "SPARK", resources: { mem: 1024 } };
    const ids = Array.from({ length: 4 }, () => sim.submit(spark));
    expect(counts(sim, ...ids, sim.submit({ ...spark, user: "bo" }))).toEqual([1, 1, 0, 0, 1]);
    expect(sim.why(ids[2]).message).toMatch(/its user's YARN masters .* half of maxPerUser/);
  });

  test("refuses a move that would pass it", () => {
    const sim = clusterWith({ default: {}, small: { maxPerUser: { cpus: 2 } } });
    const id = sim.submit({ instances: 3 });
    expect(() => sim.core.move(id, "small")).toThrow(/above the maxPerUser of queue small/);
  });
});

describe("maxRunningApps", () => {
  test("lets those that run grow and retry, and starts the next when one ends", () => {
    const sim = clusterWith({ default: { maxRunningApps: 2 } }, "cpus:4;mem:16384");
    const [first, second] = [sim.submit({ retries: 1 }), sim.submit({ instances: 4 })];
    const third = sim.submit({ priority: 5 });
    expect(sim.why(third)).toMatchObject({ reason: "maxRunningApps", waitingHelps: true });
    sim.exit(first, { code: 1 });
    sim.restartServer();
    expect(counts(sim, first, second, third)).toEqual([0, 4, 0]);
    sim.exit(second, { index: 0 });
    sim.advance(2000);
    expect(counts(sim, first, third)).toEqual([1, 0]);
    sim.exit(first);
    expect(sim.count(third)).toBe(1);
  });

  test("frees the slot of one that is killed between two attempts", () => {
    const sim = clusterWith({ default: { maxRunningApps: 1 } });
    const [first, second] = [sim.submit({ retries: 1 }), sim.submit()];
    sim.exit(first, { code: 1 });
    sim.do((core) => core.kill(first, "killed"));
    expect(sim.count(second)).toBe(1);
  });

  test("gives a free slot to the user who is furthest from their share", () => {
    const sim = clusterWith({ default: { maxRunningApps: 2 } });
    const ids = ["ana", "ana", "ana", "bo"].map((user) => sim.submit({ user }));
    sim.exit(ids[0]);
    expect(counts(sim, ...ids)).toEqual([0, 1, 0, 1]);
  });

  test.for(["maxRunningApps", "maxRunningAppsPerUser"])(
    "as %s, lets no stream of small jobs starve a large one",
    (key) => {
      const sim = clusterWith({ default: { [key]: 2 } }, "cpus:4;mem:16384");
      const small = Array.from({ length: 60 }, (_, index) => sim.submit({ runs: { ms: index === 0 ? 5000 : 10_000 } }));
      const large = sim.submit({ priority: 1, resources: { cpus: 4 }, runs: { ms: 600_000 } });
      sim.advance(40_000);
      expect(sim.count(large)).toBe(1);
      sim.exit(large);
      expect(small.filter((id) => sim.count(id) > 0)).toHaveLength(2);
    },
  );

  test("for each user, starts a starving job as soon behind a long backlog as behind none", () => {
    const secondsToStart = (backlog) => {
      const sim = clusterWith({ default: { maxRunningAppsPerUser: 2 }, other: {} }, "cpus:5;mem:16384");
      sim.eager = false;
      for (let n = 0; n < backlog; n++) sim.submit({ queue: "other", resources: { cpus: 64, mem: 16 + n } });
      for (let n = 0; n < 20; n++) sim.submit({ runs: { ms: n === 0 ? 5000 : 10_000 } });
      sim.submit({ user: "bo", queue: "other", instances: 100, maxRunning: 1, runs: { ms: 2600 } });
      sim.settle();
      const large = sim.submit({ priority: 1, resources: { cpus: 4 } });
      sim.settle();
      sim.eager = true;
      let seconds = 0;
      for (; seconds < 60 && sim.count(large) === 0; seconds++) sim.advance(1000);
      return seconds;
    };
    const alone = secondsToStart(0);
    expect(alone).toBeLessThan(30);
    expect(secondsToStart(2000)).toBe(alone);
  });

  test("keeps the last slot for the job for which work is being preempted", () => {
    const sim = clusterWith({ default: {}, owed: { guaranteed: "50%", preempt: true, maxRunningApps: 1 } });
    sim.submit({ instances: 7, runs: { stopMs: 5000 } });
    const large = sim.submit({ queue: "owed", resources: { cpus: 3 } });
    sim.advance(3000);
    sim.addNode("n1", "cpus:1;mem:4096");
    const small = sim.submit({ queue: "owed" });
    expect(sim.why(small).message).toMatch(/the next slot is kept for work that has waited longer/);
    sim.advance(10_000);
    expect(counts(sim, large, small)).toEqual([1, 0]);
  });

  test("gives preempted capacity back when a higher priority takes that slot", () => {
    const sim = clusterWith({ default: {}, owed: { guaranteed: "50%", preempt: true, maxRunningApps: 1 } });
    const borrower = sim.submit({ instances: 7, runs: { stopMs: 5000 } });
    sim.submit({ queue: "owed", resources: { cpus: 3 } });
    sim.advance(3000);
    const urgent = sim.submit({ queue: "owed", priority: 1 });
    sim.advance(10_000);
    expect(counts(sim, urgent, borrower)).toEqual([1, 7]);
  });

  test("has a form for each user", () => {
    const sim = clusterWith({ default: { maxRunningAppsPerUser: 1 } });
    const ids = ["ana", "ana", "bo"].map((user) => sim.submit({ user, type: "service" }));
    expect(counts(sim, ...ids)).toEqual([1, 0, 1]);
    expect(sim.why(ids[1])).toMatchObject({ reason: "maxRunningAppsPerUser", waitingHelps: false });
  });

  test("for each user, starts work that was waiting for capacity once both that and a slot are free", () => {
    const sim = clusterWith({ team: { maxRunningAppsPerUser: 1 }, "team.a": {}, "team.b": {} }, "cpus:3;mem:16384");
    const filler = sim.submit({ user: "bo", queue: "a", resources: { cpus: 2 } });
    const large = sim.submit({ queue: "a", resources: { cpus: 2 } });
    const small = sim.submit({ queue: "b", retries: 1 });
    sim.exit(filler);
    expect(sim.why(large).reason).toBe("maxRunningAppsPerUser");
    // Between two attempts it has a slot and no capacity, so nothing but the slot comes free.
    sim.exit(small, { code: 1 });
    sim.do((core) => core.kill(small, "killed"));
    expect(sim.count(large)).toBe(1);
  });

  test("of 0 closes the queue, kills nothing, and keeps what waits", () => {
    const sim = clusterWith({ default: { maxRunningApps: 1 } });
    const [running, waiting] = [sim.submit(), sim.submit()];
    sim.reload({ queues: { default: { maxRunningApps: 0 } } });
    expect(() => sim.submit()).toThrow("queue default is closed, since its maxRunningApps is 0");
    expect([sim.count(running), sim.why(waiting).waitingHelps]).toEqual([1, false]);
    sim.reload({});
    expect(sim.count(waiting)).toBe(1);
  });

  test("preempts nothing for an application that could not start", () => {
    const sim = clusterWith({ default: {}, owed: { guaranteed: "50%", preempt: true, maxRunningApps: 1 } });
    sim.submit({ queue: "owed" });
    const borrower = sim.submit({ instances: 7 });
    sim.submit({ queue: "owed" });
    sim.advance(30_000);
    expect(sim.app(borrower).preempted.containers).toBe(0);
  });

  test("is not passed by a move", () => {
    const sim = clusterWith({ default: {}, one: { maxRunningApps: 1 } });
    const [inside, waiting, outside] = [sim.submit({ queue: "one" }), sim.submit({ queue: "one" }), sim.submit()];
    expect(() => sim.core.move(outside, "one")).toThrow(/as many applications as its maxRunningApps allows/);
    sim.do((core) => core.move(inside, "default"));
    expect(sim.count(waiting)).toBe(1);
  });
});

describe("maxPriority", () => {
  const queues = { team: { maxPriority: 10 }, "team.a": { maxPriority: 50 } };

  test("refuses a job above it, and lowers YARN's as YARN does", () => {
    const sim = clusterWith(queues);
    const job = { queue: "a", priority: 2_000_000_000 };
    for (const attempt of [
      () => sim.submit(job),
      () => sim.plan(job),
      () => sim.deploy({ ...job, name: "web", type: "service" }),
    ])
      expect(attempt).toThrow("its priority is 2000000000, and the maxPriority of queue team is 10");
    const id = sim.submit({ ...job, master: {} });
    expect(sim.app(id).priority).toBe(10);
    sim.do((core) => core.setPriority(id, 11));
    expect(sim.app(id).priority).toBe(10);
  });

  test("lowered, caps the jobs that wait, which say so", () => {
    const sim = clusterWith({ default: {} }, "cpus:1;mem:4096");
    const [running, early, urgent] = [0, 5, 99].map((priority) => sim.submit({ priority }));
    sim.reload({ queues: { default: { maxPriority: 5 } } });
    expect(sim.why(urgent).reason).toBe("maxPriority");
    expect(sim.why(urgent).message).toMatch(
      /^its priority of 99 counts as 5, the maxPriority of queue default; needs 1 CPU/,
    );
    sim.exit(running);
    expect(counts(sim, early, urgent)).toEqual([1, 0]);
  });
});

describe("maxTimeout", () => {
  const queues = { default: { maxTimeout: "1h" }, long: {} };

  test("is the timeout of a job that gives none, from its start and across a restart", () => {
    const sim = clusterWith(queues, "cpus:1;mem:4096");
    const [first, second] = [sim.submit({ timeout: "30m" }), sim.submit()];
    sim.advance(45 * 60_000);
    sim.restartServer();
    expect(sim.app(second).deadline).toBe(sim.now + 45 * 60_000);
    sim.advance(45 * 60_000);
    expect([first, second].map((id) => sim.app(id).outcome)).toMatchObject([
      { reason: "timeout", message: "stopped at its timeout" },
      { reason: "timeout", message: "stopped after 1h, which is the maxTimeout of its queue", exitCode: 124 },
    ]);
  });

  test("refuses a longer timeout, and a service with none", () => {
    const sim = clusterWith(queues);
    expect(() => sim.submit({ timeout: "2h" })).toThrow("its timeout is 2h, and the maxTimeout of queue default is 1h");
    expect(() => sim.submit({ type: "service" })).toThrow("it is a service with no timeout");
    expect(() => sim.deploy({ name: "web", type: "service" })).toThrow("it is a service with no timeout");
  });

  test("is not escaped by a later deadline", () => {
    const sim = clusterWith(queues);
    const id = sim.submit({ master: {} });
    sim.do((core) => core.setDeadline(id, sim.now + 86_400_000));
    expect(sim.app(id).deadline).toBe(sim.now + 3_600_000);
  });

  test("lowered, cuts no running job short, and holds one that asked for more", () => {
    const sim = clusterWith(queues, "cpus:1;mem:4096");
    const [running, asksMore, plain] = [sim.submit(), sim.submit({ timeout: "50m" }), sim.submit()];
    sim.reload({ queues: { ...queues, default: { maxTimeout: "1m" } } });
    sim.advance(30 * 60_000);
    expect(sim.count(running)).toBe(1);
    sim.exit(running);
    expect([sim.count(plain), sim.why(asksMore).reason, sim.why(asksMore).waitingHelps]).toEqual([
      1,
      "maxTimeout",
      false,
    ]);
    sim.do((core) => core.move(asksMore, "long"));
    sim.advance(60_000);
    expect(counts(sim, plain, asksMore)).toEqual([0, 1]);
  });

  test("raised while no server runs, gives a running job more time", () => {
    const sim = clusterWith(queues);
    const id = sim.submit();
    sim.settings = settingsFrom({ queues: { default: { maxTimeout: "2h" } } });
    sim.restartServer();
    sim.advance(90 * 60_000);
    expect(sim.count(id)).toBe(1);
  });

  test("raised, or left by a move, gives a running job more time", () => {
    const sim = clusterWith(queues);
    const [stays, moves] = [sim.submit(), sim.submit()];
    sim.do((core) => core.move(moves, "long"));
    sim.reload({ queues: { ...queues, default: { maxTimeout: "2h" } } });
    sim.advance(90 * 60_000);
    expect(counts(sim, stays, moves)).toEqual([1, 1]);
    sim.advance(60 * 60_000);
    expect(counts(sim, stays, moves)).toEqual([0, 1]);
    expect(() => sim.core.move(moves, "default")).toThrow("it has run for longer than the maxTimeout of queue default");
  });
});

describe("queueRules", () => {
  const groups = { data: ["ana"], interns: ["cy"] };
  const queues = { default: {}, "team.etl": { submit: ["@data"] }, sandbox: {} };
  const queueOf = (sim, job) => sim.app(sim.submit(job)).queue;

  test("place work that names no queue or an unknown one, by the first rule that matches", () => {
    const queueRules = [{ users: ["@data"], queue: "team.etl" }, { queue: "sandbox" }];
    const sim = clusterWith(queues, undefined, { groups, queueRules });
    const jobs = [{}, { queue: "typo" }, { queue: "team" }, { queue: "default" }, { user: "bo" }, { user: "@data" }];
    expect(jobs.map((job) => queueOf(sim, job))).toEqual([
      "team.etl",
      "team.etl",
      "team.etl",
      "default",
      "sandbox",
      "sandbox",
    ]);
    expect(sim.plan({}).queue).toBe("team.etl");
    expect(() => sim.submit({ user: "bo", queue: "etl" })).toThrow(
      "user bo is not on the submit list of queue team.etl",
    );
  });

  test("say so when they are why work is refused", () => {
    const closed = { ...queues, refused: { maxRunningApps: 0 } };
    const sim = clusterWith(closed, undefined, { groups, queueRules: [{ queue: "refused" }] });
    expect(() => sim.submit()).toThrow(
      "queueRules send work of user ana that names no queue to refused, and queue refused is closed, since its maxRunningApps is 0; name a queue",
    );
  });

  test("can leave an unknown queue refused, or override a named one", () => {
    const queueRules = [
      { users: ["@interns"], queue: "sandbox", when: ["unnamed", "unknown", "named"] },
      { users: ["ana"], queue: "team.etl", when: ["unnamed"] },
    ];
    const sim = clusterWith(queues, undefined, { groups, queueRules });
    expect([queueOf(sim, { user: "cy", queue: "default" }), queueOf(sim, { user: "bo" })]).toEqual([
      "sandbox",
      "default",
    ]);
    expect(() => sim.submit({ queue: "typo" })).toThrow('there is no queue "typo"');
  });
});

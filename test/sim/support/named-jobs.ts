import assert from "node:assert/strict";
import { isReady } from "../../../src/model/container.ts";
import { Rejection } from "../../../src/model/errors.ts";
import { isActive } from "../../../src/model/rollout.ts";

const periodMs = 20_000;
const services = { web: 3, api: 2, each: "per-node" };
const overlaps = ["skip", "queue", "replace"];
/** The stops that are Creel's own choice. Any other end of a ready instance is a fault, or what its owner has asked for. */
const ownCauses = ["redeployed", "replaced"];

/** The deploys and schedules of a chaos run, and what has to hold of them at every commit. */
export class NamedJobs {
  #sim;
  #random;
  #deploys = 0;
  /** By application: its ready containers' ids and indexes, and the indexes that a rollout has left without one. */
  #seen = new Map();

  constructor(sim, random) {
    this.#sim = sim;
    this.#random = random;
    sim.afterCommit = () => this.#checkServices();
  }

  get actions() {
    const { pick } = this.#random;
    const service = () => pick(Object.keys(services));
    const core = () => this.#sim.core;
    const restart = ({ record }) =>
      core().ledger.apps.has(record.appId) && core().services.restart(record.appId, pick([undefined, 0]));
    const refusable = (action) => () => {
      try {
        action();
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
      }
    };
    return [
      [6, () => this.#deploy(service())],
      [2, () => core().jobs.promote(service())],
      [1, () => core().jobs.rollBack(service(), undefined, "ana")],
      [1, () => restart(core().jobs.named(service()))],
      [0.2, () => core().jobs.remove(service(), "ana")],
      [2, () => this.#schedule(pick(overlaps))],
      [0.5, () => core().jobs.run(pick(overlaps))],
      [0.5, () => this.#outage()],
    ].map(([weight, action]) => [weight, refusable(action)]);
  }

  /** The faults have healed. Every rollout must come to an end, and every due time must be accounted for once. */
  finish() {
    const sim = this.#sim;
    const jobs = () => [...sim.core.jobs.all].map(({ record }) => record);
    sim.advance(1);
    for (const { name, type, createdAt, runs, nextAt } of jobs()) {
      if (type !== "scheduled") continue;
      const listed = runs
        .filter(({ dueAt }) => dueAt !== null)
        .flatMap(({ dueAt, lastDueAt = dueAt }) => timesFrom(dueAt, lastDueAt));
      assert.deepEqual(
        listed,
        timesFrom(Math.floor(createdAt / periodMs + 1) * periodMs, sim.now),
        `the due times of ${name}`,
      );
      assert.ok(nextAt > sim.now);
      const apps = [...sim.store.apps.values()].map((text) => JSON.parse(text)).filter((app) => app.name === name);
      assert.deepEqual(
        apps.map(({ id }) => id),
        runs.flatMap(({ appId }) => appId ?? []),
        `the runs of ${name}`,
      );
      assert.ok(
        apps.every((app, at) => at === 0 || apps[at - 1].finishedAt <= app.submittedAt),
        `runs of ${name} overlap`,
      );
      sim.do((core) => core.jobs.remove(name, "ana"));
    }
    // A rollback may have nowhere to put the old version, and then rightly goes on waiting.
    const isRolling = ({ name }) =>
      ["rolling", "awaitingPromotion"].includes(sim.job(name).app?.rollout.state) &&
      sim.job(name).app.readyContainers > 0;
    for (let minutes = 0; jobs().some(isRolling); minutes++) {
      assert.ok(
        minutes < 40,
        `a rollout never ends: ${jobs()
          .filter(isRolling)
          .map(({ name }) => sim.job(name).app.diagnostics)}`,
      );
      for (const { name } of jobs())
        if (sim.job(name).app?.rollout.state === "awaitingPromotion") sim.do((core) => core.jobs.promote(name));
      sim.advance(60_000);
    }
    for (const job of sim.core.jobs.all) {
      const { app, current } = job;
      if (!app || app.record.outcome || isActive(app.record.rollout)) continue;
      assert.equal(app.record.specVersion, job.record.version);
      for (const container of app.containers)
        assert.ok(
          container.superseded || container.stopCause || app.generationOf(container) === current.spec.generation,
          `${container.id} was left behind`,
        );
    }
  }

  #deploy(name) {
    const { pick, below } = this.#random;
    const isPerNode = services[name] === "per-node";
    this.#sim.deploy({
      name,
      type: "service",
      queue: pick(["default", "default", "team.a"]),
      instances: isPerNode ? "per-node" : services[name] + pick([0, 0, 0, -1, 2]),
      env: { BUILD: `${pick([this.#deploys, ++this.#deploys])}` },
      resources: { cpus: pick([0.5, 0.5, 1]), mem: 256 },
      placement: isPerNode
        ? pick([{}, { maxPerNode: 1 }, { require: { disk: "ssd" } }])
        : pick([{}, {}, { maxPerNode: 1 }, { spread: { by: "rack", strict: true } }]),
      health: pick([undefined, { command: "check", startWithin: "20s" }, { command: "check", startWithin: "20s" }]),
      update: { parallel: name === "web" ? 2 : 1, canary: pick([0, 0, 0, 1]), drain: pick(["0s", "3s"]) },
      runs: {
        stopMs: pick([0, 2000]),
        ...(below(5) === 0
          ? pick([{ ms: 1000, code: 1 }, { ms: 9000, code: 1 }, { readyMs: null }])
          : { readyMs: pick([0, 3000]) }),
      },
    });
  }

  #schedule(overlap) {
    const runs = { ms: this.#random.pick([0, 5000, 50_000]), stopMs: 2000 };
    this.#sim.deploy({
      name: overlap,
      schedule: { cron: "*/20 * * * * *", overlap },
      resources: { cpus: 0.5, mem: 256 },
      runs,
    });
  }

  #outage() {
    this.#sim.now += this.#random.pick([15_000, 70_000]);
    this.#sim.restartServer();
    for (const agent of this.#sim.agents.values()) agent.endDue(this.#sim.now);
  }

  /** Creel never takes the last ready container from more of a service's instances than `parallel`, and in a drain from none. */
  #checkServices() {
    const sim = this.#sim;
    for (const { record, containers, ready } of sim.core.ledger.apps.values()) {
      assert.deepEqual(new Set(ready), new Set([...containers].filter(isReady)));
      if (!record.isOfJob || record.workload.kind !== "service" || record.outcome) continue;
      const { before = [], emptied = new Set() } = this.#seen.get(record.id) ?? {};
      const served = new Set([...ready].map(({ index }) => index));
      for (const { id, index } of before) {
        const { number, retiring, stopCause, exit } = JSON.parse(sim.store.containers.get(id));
        const cause = retiring?.cause ?? stopCause;
        if (served.has(index) || !ownCauses.includes(cause) || (exit && exit.cause !== cause)) continue;
        // Its replacement may have been ready for a moment, and have met a fault within this commit.
        const wasReplaced = sim
          .containers(record.id)
          .some((each) => each.index === index && each.number > number && each.readyAt);
        if (wasReplaced || (record.perNode && cause === "replaced")) continue;
        assert.equal(cause, "redeployed", `${id} was moved before its replacement was ready`);
        emptied.add(index);
      }
      const steps = sim.store.stateOf(record.serial).flatMap(({ map, value }) => (map === "steps" ? value.index : []));
      for (const index of emptied)
        if (
          served.has(index) ||
          !isActive(record.rollout) ||
          (!steps.includes(index) && (record.perNode || index >= record.progress.instances))
        )
          emptied.delete(index);
      assert.ok(emptied.size <= (record.name === "web" ? 2 : 1), `${record.id} has too few ready instances`);
      this.#seen.set(record.id, { before: [...ready].map(({ id, index }) => ({ id, index })), emptied });
    }
  }
}

function timesFrom(first, last) {
  return Array.from(
    { length: Math.max(0, Math.floor((last - first) / periodMs) + 1) },
    (_, at) => first + at * periodMs,
  );
}

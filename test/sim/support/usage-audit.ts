import assert from "node:assert/strict";

// This does its own arithmetic from the stored containers, and from the queues and tags that it sees applications have.

const unseenMs = 15 * 60_000;
const readingEveryMs = 45_000;

/** What every imaginary process uses: a quarter of a CPU, 100 MiB, and half of each of its GPUs. */
export function meterOf({ order, report }, now) {
  const ageMs = now - report.startedAt;
  const metered = (rate, peak = rate) => ({ used: rate * ageMs, missedMs: 0, peak });
  return { ageMs, cpus: metered(250), mem: metered(100), gpus: metered(order.gpus.length / 2, order.gpus.length) };
}

const add = (sums, key, amounts) =>
  sums.set(
    key,
    amounts.map((amount, n) => amount + (sums.get(key)?.[n] ?? 0)),
  );
const keyOf = ({ user, queue, tags }) => `${user} ${queue} ${tags}`;
const withoutZeros = (sums) => Object.fromEntries([...sums].filter(([, amounts]) => amounts.some(Boolean)));

/** Checks after every commit that the usage record has all that is accounted for, once, under the labels of the time. */
export class UsageAudit {
  /** By application: each change of its labels, with when it was made. */
  #stored = new Map();
  #uncommitted = new Map();
  #recorded = new Map();
  #ofEnded = new Map();
  #usedCpu = { recorded: 0, ofEnded: 0 };
  #ended = new Set();
  /** By container: the latest reading that the present server knows. */
  #heard = new Map();
  #readAt = 0;
  #sim;

  constructor(sim) {
    this.#sim = sim;
  }

  serverRestarted() {
    this.#uncommitted.clear();
    for (const id of this.#heard.keys()) this.#heard.set(id, JSON.parse(this.#sim.store.containers.get(id)).accounted);
  }

  /** Just before time moves on. */
  noteLabels() {
    for (const { record } of this.#sim.core.ledger.apps.values()) {
      const changes = this.#uncommitted.get(record.id) ?? this.#stored.get(record.id) ?? [];
      const key = keyOf(record);
      if (changes.at(-1)?.key !== key) this.#uncommitted.set(record.id, [...changes, { at: this.#sim.now, key }]);
    }
  }

  /** As agents do after a heartbeat. */
  sendReadings() {
    const { now, agents, core } = this.#sim;
    if (now - this.#readAt < readingEveryMs) return;
    this.#readAt = now;
    for (const agent of [...agents.values()].filter(({ connected }) => connected)) {
      for (const container of agent.running.filter(({ report }) => report.startedAt !== null)) {
        const [{ id }, reading] = [container.order, meterOf(container, now)];
        core.usage.noteReading(agent.id, id, reading, now);
        if (core.ledger.containers.has(id)) this.#heard.set(id, { until: now, reading });
      }
    }
  }

  committed(journal) {
    this.noteLabels();
    for (const [id, changes] of this.#uncommitted) this.#stored.set(id, changes);
    this.#uncommitted.clear();
    for (const { usage, from, to, ...labels } of journal.usage.usage) {
      assert.ok(from < to);
      add(this.#recorded, keyOf(labels), [usage.cpus.allocated, usage.mem.allocated, usage.gpus.allocated]);
      for (const { measured, allocated } of Object.values(usage)) assert.ok(measured <= allocated);
      this.#usedCpu.recorded += usage.cpus.used;
    }
    const { containers } = this.#sim.store;
    for (const { id } of journal.containers) {
      const container = JSON.parse(containers.get(id));
      if (container.finishedAt === null || this.#ended.has(id)) continue;
      this.#ended.add(id);
      this.#addEnded(container);
    }
    const expected = new Map(this.#ofEnded);
    let usedCpu = this.#usedCpu.ofEnded;
    for (const id of this.#sim.core.ledger.containers.keys()) {
      const container = JSON.parse(containers.get(id));
      if (container.accounted) this.#addTo(expected, container, container.accounted.until);
      usedCpu += container.accounted?.reading.cpus.used ?? 0;
    }
    assert.deepEqual(withoutZeros(this.#recorded), withoutZeros(expected), "the usage record does not add up");
    assert.equal(this.#usedCpu.recorded, usedCpu, "the real use does not add up");
  }

  #addEnded(container) {
    const { id, placedAt, exit } = container;
    // The agent knows the real times, whatever the server's date has done. Only a reboot makes it forget them this soon.
    const report = this.#sim.agents.get(container.node.name)?.containers.get(id)?.report;
    const [startedAt, finishedAt] =
      exit.code !== null && report?.end
        ? [report.startedAt, report.end.at]
        : [container.startedAt, container.finishedAt];
    const heard = this.#heard.get(id);
    this.#heard.delete(id);
    if (exit.code !== null) {
      this.#addTo(this.#ofEnded, container, finishedAt);
      this.#usedCpu.ofEnded += 250 * (finishedAt - startedAt);
      return;
    }
    this.#addTo(this.#ofEnded, container, Math.min(finishedAt, (heard?.until ?? placedAt) + unseenMs));
    this.#usedCpu.ofEnded += heard?.reading.cpus.used ?? 0;
  }

  #addTo(sums, { appId, placedAt, skewMs = 0, resources }, until) {
    const changes = this.#stored.get(appId) ?? [];
    for (const [n, { at, key }] of changes.entries()) {
      const ms = Math.min(until, changes[n + 1]?.at ?? until) - Math.max(placedAt - skewMs, at);
      const size = [resources.milliCpu, resources.memoryMiB, resources.counts.gpus ?? 0];
      if (ms > 0)
        add(
          sums,
          key,
          size.map((amount) => amount * ms),
        );
    }
  }
}

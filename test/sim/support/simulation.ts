import assert from "node:assert/strict";
import { parseJob, toSubmission } from "../../../src/config/job/job.ts";
import { toDefinition } from "../../../src/config/job/job-definition.ts";
import { Budget } from "../../../src/core/budget.ts";
import { Cluster } from "../../../src/core/cluster.ts";
import { finishedView } from "../../../src/core/explain/inspector.ts";
import { viewOfJob } from "../../../src/core/jobs/view.ts";
import { defaultSettings } from "../../../src/model/settings.ts";
import { SimulatedAgent } from "./agent.ts";
import { auditPlacement, auditTotals } from "./audit.ts";
import { auditConsumers, auditLimits } from "./audit-limits.ts";
import { MemoryStore } from "./memory-store.ts";
import { settingsFrom } from "./settings.ts";
import { UsageAudit } from "./usage-audit.ts";

const never = Number.POSITIVE_INFINITY;

/**
 * The real core, with simulated time, store, network and agents. It is audited after every commit. The verbs settle
 * the cluster before they return, unless `eager` is off, and then the caller delivers each message.
 */
export class Simulation {
  now = 1_000_000;
  eager = true;
  agents = new Map();
  store = new MemoryStore();
  /** Every launch that an agent has carried out. */
  launched = [];
  /** All that the commits have published. */
  events = [];
  /** A further check. */
  afterCommit = undefined;
  #usage = new UsageAudit(this);
  #scripts = new Map();
  #sessions = 0;
  #frameworks = new Set();
  #settling = false;

  /** `budget` is the work that one commit may hold. */
  constructor(config?, budget?) {
    this.budget = budget;
    this.settings = config ? settingsFrom(config) : defaultSettings;
    this.restartServer();
  }

  /** Whatever was not committed is lost. */
  restartServer() {
    for (const agent of this.agents.values()) agent.hangUp();
    for (const id of this.#scripts.keys()) if (!this.store.apps.has(id)) this.#scripts.delete(id);
    this.core = new Cluster(this.settings, this.store.snapshot(), this.now, undefined, new Budget(this.budget));
    this.#usage.serverRestarted();
    const { ledger } = this.core;
    const addContainer = ledger.addContainer.bind(ledger);
    ledger.addContainer = (container) => {
      auditPlacement(ledger, container, this.agents.get(container.node.name));
      auditLimits(ledger, container);
      addContainer(container);
    };
    const addRestOfRun = ledger.addRestOfRun.bind(ledger);
    ledger.addRestOfRun = (first, rest) => {
      // Each has to pass the audits as if it had been placed alone.
      for (const container of rest) ledger.addContainer(container);
      for (const container of rest) ledger.removeContainer(container);
      addRestOfRun(first, rest);
    };
    this.#then();
  }

  addNode(name, resources = "cpus:4;mem:4096", attributes = "") {
    this.agents.set(name, new SimulatedAgent(`id-${name}`, name, resources, attributes));
    this.#then();
  }

  /** Besides a job's keys: `id`, `user`, `applicationType`, `master` for a YARN submission's workload, `done` for reused instances, and `runs` for what the command does. */
  submit({ id = this.core.issueId(), user = "ana", master, applicationType, runs, done, ...job } = {}) {
    const submission = toSubmission(parseJob({ command: "work", ...job }), id, user);
    if (master)
      submission.workload = { kind: "yarn", maxAttempts: null, unmanaged: false, keepContainers: false, ...master };
    if (done) submission.done = done;
    if (applicationType) submission.applicationType = applicationType;
    this.script(id, runs);
    this.do((core) => core.submit(submission));
    return id;
  }

  /** `runs` is as for `submit`, but plain data, and part of the version. A `readyMs` of null never passes its check. */
  deploy({ user = "ana", runs = {}, ...job }) {
    const { name, definition } = toDefinition(
      parseJob({ command: "work", ...job, env: { RUNS: JSON.stringify(runs), ...job.env } }),
    );
    return this.do((core) => core.jobs.deploy(user, name, definition));
  }

  job(name) {
    return viewOfJob(this.core.jobs.named(name), this.core.inspect(), 3);
  }

  plan(job) {
    return this.core.inspect().plan(toSubmission(parseJob({ command: "work", ...job }), "application_1_0000", "ana"));
  }

  do(step) {
    const result = step(this.core);
    this.#then();
    return result;
  }

  /** Says what the application's commands do. */
  script(id, runs) {
    this.#scripts.set(id, runs);
  }

  /** Returns a new session for the framework. */
  listen(framework) {
    this.#frameworks.add(framework);
    return `session-${++this.#sessions}`;
  }

  reload(config) {
    const settings = settingsFrom(config);
    this.core.reconfigure(settings);
    this.settings = settings;
    this.#then();
  }

  setMode(name, mode) {
    this.do((core) => core.setNodeMode(name, mode));
  }

  /** The agent reconnects as soon as it can. */
  disconnect(name) {
    const agent = this.agents.get(name);
    if (agent.connected) this.core.disconnectNode(agent.id, 0);
    agent.hangUp();
    this.#then();
  }

  partition(name) {
    this.agents.get(name).reachable = false;
    this.disconnect(name);
  }

  heal(name) {
    this.agents.get(name).reachable = true;
    this.#then();
  }

  restartAgent(name, change = {}) {
    Object.assign(this.agents.get(name), change);
    this.disconnect(name);
  }

  /** The machine's unsynced records go too. */
  reboot(name) {
    this.restartAgent(name, { containers: new Map(), boots: this.agents.get(name).boots + 1 });
  }

  setProblem(name, problem) {
    const agent = this.agents.get(name);
    agent.health = { ...agent.health, problem };
    this.do((core) => agent.connected && core.heartbeat(agent.id, agent.health));
  }

  /** `trouble` has the agent's `fault` or `busyPorts`. */
  breakNode(name, trouble) {
    Object.assign(this.agents.get(name), trouble);
  }

  mendNode(name) {
    this.agents.get(name).mend();
    this.#then();
  }

  /** Ends the command of one instance, or of all that run now. */
  exit(id, { index, code = 0 } = {}) {
    const chosen = this.#processesOf(id).filter(({ order }) => (index ?? order.index) === order.index);
    assert.notEqual(chosen.length, 0, "nothing runs that could exit");
    for (const container of chosen) Object.assign(container, { endsAt: this.now, code });
    this.#then();
  }

  advance(ms) {
    const until = this.now + ms;
    while (this.now < until) {
      const running = [...this.agents.values()].flatMap((agent) => agent.running);
      const ends = running.flatMap(({ endsAt, readyAt = never }) => [endsAt, readyAt]);
      this.#usage.noteLabels();
      this.now = Math.max(this.now + 1, Math.min(until, this.core.nextTimerAt ?? never, ...ends));
      this.core.advanceTo(this.now);
      for (const agent of this.agents.values()) agent.endDue(this.now);
      this.#usage.sendReadings();
      this.#then();
    }
  }

  app(id) {
    return this.core.inspect().app(id) ?? finishedView(JSON.parse(this.store.apps.get(id)));
  }

  why(id) {
    return this.core.inspect().why(id);
  }

  node(name) {
    return this.core
      .inspect()
      .nodes()
      .find((node) => node.name === name);
  }

  /** How many of the application's processes really run, by node or by rack, whatever the server believes. */
  running(id, by = "node") {
    const counts = {};
    for (const agent of this.agents.values()) {
      for (const { order } of agent.running.filter((container) => container.order.appId === id)) {
        const key = by === "rack" ? order.rack : agent.name;
        counts[key] = (counts[key] ?? 0) + 1;
      }
    }
    return counts;
  }

  count(id) {
    return this.#processesOf(id).length;
  }

  indexes(id) {
    return this.#processesOf(id)
      .map(({ order }) => order.index)
      .sort((a, b) => a - b);
  }

  containers(id) {
    return [...this.store.containers.values()]
      .map((text) => JSON.parse(text))
      .filter((container) => container.appId === id);
  }

  connect(agent) {
    if (agent.connected || !agent.reachable) return false;
    Object.assign(agent, { connected: true, session: ++this.#sessions });
    const { reports } = agent;
    this.core.connectNode(agent.description, reports, agent.health, agent.session, [...agent.appFolders]);
    agent.outbox = reports.filter((report) => report.end);
    return true;
  }

  deliverOrder(agent) {
    const order = agent.inbox.shift();
    if (order) agent.receive(order, this.now, (launch) => this.#start(launch, agent));
    agent.endDue(this.now);
    return order !== undefined;
  }

  deliverReport(agent) {
    const report = agent.outbox.shift();
    if (report?.health) this.core.heartbeat(agent.id, report.health);
    else if (report) this.core.reportContainer(agent.id, report);
    if (report?.end) this.core.releaseContainer(agent.id, report.id);
    return report !== undefined;
  }

  commit() {
    const journal = this.core.takeJournal();
    const { store } = this;
    store.prepare(journal)?.();
    for (const effect of journal.effects) {
      const agent = [...this.agents.values()].find(({ id }) => id === effect.nodeId);
      if (effect.kind === "welcome") agent.welcomed ||= agent.connected && agent.session === effect.session;
      else if (agent?.welcomed) agent.inbox.push(structuredClone(effect));
    }
    for (const notice of journal.notices)
      for (const framework of this.#frameworks) framework.hear(structuredClone(notice));
    this.events.push(...journal.events);
    auditTotals(this.core.ledger, store, this.agents.values());
    this.#usage.committed(journal);
    auditConsumers(this.core, this.now);
    this.afterCommit?.(journal);
    return journal;
  }

  settle() {
    this.#settling = true;
    for (let moved = true; moved; ) {
      this.commit();
      moved = this.core.isBehind;
      for (const agent of this.agents.values()) {
        moved = this.connect(agent) || moved;
        while (this.deliverOrder(agent) || this.deliverReport(agent)) moved = true;
      }
      // A framework answers only what has been committed.
      if (!moved) for (const framework of this.#frameworks) moved = framework.act() || moved;
    }
    this.#settling = false;
  }

  #then() {
    if (this.eager && !this.#settling) this.settle();
  }

  #processesOf(id) {
    return [...this.agents.values()].flatMap((agent) => agent.running).filter(({ order }) => order.appId === id);
  }

  #start(order, agent) {
    assert.ok(!this.launched.some(({ id }) => id === order.id), `${order.id} was started twice`);
    this.launched.push(order);
    const script = this.#scripts.get(order.appId) ?? JSON.parse(order.launch.env.RUNS ?? "{}");
    const {
      ms = never,
      code = 0,
      stopMs = 0,
      readyMs = 0,
    } = (typeof script === "function" ? script(order, agent.name) : script) ?? {};
    const { health } = order;
    const isLate = health?.failures && (readyMs ?? never) > health.startWithinMs && ms > health.startWithinMs;
    if (isLate)
      return {
        endsAt: this.now + health.startWithinMs,
        code: 143,
        stopMs,
        cause: "unhealthy",
        message: "it was not ready in time",
      };
    return {
      endsAt: this.now + ms,
      code,
      stopMs,
      readyAt: health && readyMs !== null ? this.now + readyMs : undefined,
    };
  }
}

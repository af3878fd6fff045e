import type { ContainerRecord, ContainerReport } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { NodeDescription, NodeHealth, NodeMode, NodeRecord } from "../../model/node.ts";
import type { Applications } from "../apps/applications.ts";
import { noteFolder, orderLaunch, orderStop } from "../apps/containers.ts";
import type { Context } from "../context.ts";
import { Node } from "../scheduling/ledger/node.ts";
import type { Timer } from "../timers.ts";
import { mayBeExcused } from "../workloads/retries.ts";

/** Nodes that join, fall silent, are lost and return, and what becomes of their containers. */
export class Membership {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #byName = new Map<string, Node>();
  /** Nodes that are neither connected nor lost. One without a timer is overdue, and waits for a pause to end. */
  readonly #silent = new Map<Node, Timer | undefined>();
  /** What a leaving agent has said of containers that it stopped. These ends wait for the reason why it leaves. */
  readonly #unexplained = new WeakMap<ContainerRecord, ContainerReport["end"]>();
  #connected = 0;
  #paused = false;

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
  }

  /** A new server gives every node a whole timeout to come back. */
  restore(record: NodeRecord): void {
    const node = new Node(record, this.#context.ledger.settings);
    node.lastHeardAt = this.#context.timers.now;
    this.#byName.set(record.name, node);
    this.#context.ledger.addNode(node);
    if (!record.lost) this.#startClock(node, node.lastHeardAt);
  }

  named(name: string): Node {
    const node = this.#byName.get(name);
    if (!node) throw new Rejection("notFound", `there is no node named "${name}"; \`creel nodes\` lists them`);
    return node;
  }

  connect(
    description: NodeDescription,
    reports: readonly ContainerReport[],
    health: NodeHealth,
    session: number,
    appFolders: readonly string[],
  ): void {
    const { ledger, journal, timers } = this.#context;
    const namesake = this.#byName.get(description.name);
    if (namesake && namesake.record.id !== description.id) this.#replace(namesake);
    journal.effects.push({ kind: "welcome", nodeId: description.id, session });

    const known = ledger.nodes.get(description.id);
    const node = known ?? new Node({ ...description, mode: "active", lost: false }, ledger.settings);
    const rebooted = node.record.bootId !== description.bootId;
    if (!node.connected) this.#connected++;
    this.#stopClock(node);
    node.connected = node.hasBeenHeard = true;
    node.health = health;
    node.lastHeardAt = timers.now;
    node.strays.clear();
    node.unshipped.clear();
    const update = { ...description, lost: false, lastHeard: undefined };
    if (!known || JSON.stringify({ ...node.record, ...update }) !== JSON.stringify(node.record))
      this.#amend(node, update);
    if (health.isLeaving) this.setMode(node, "draining");

    const reported = new Set(reports.map((report) => report.id));
    for (const container of [...node.containers]) {
      if (container.state === "granted" || container.exit || this.#unexplained.has(container)) continue;
      if (!reported.has(container.id)) this.#missing(container, rebooted);
      else if (container.state === "stopping") orderStop(this.#context, container);
    }
    for (const report of reports) this.report(node, report);
    for (const appId of appFolders) {
      const app = ledger.apps.get(appId);
      if (app) noteFolder(app, node);
      else journal.effects.push({ kind: "forgetApp", nodeId: description.id, appId });
    }
    ledger.excludeTakenPorts(node);
    this.#readinessChanged(node);
    this.#reviewPause();
  }

  disconnect(node: Node, silentMs: number): void {
    if (!node.connected) return;
    node.connected = false;
    node.lastHeardAt = this.#context.timers.now - silentMs;
    this.#connected--;
    this.#startClock(node, node.lastHeardAt);
    this.#readinessChanged(node);
  }

  report(node: Node, report: ContainerReport): void {
    if (report.end) {
      node.unshipped.add(report.id);
      node.lastEndAt = this.#context.timers.now;
    }
    const container = this.#context.ledger.containers.get(report.id);
    if (container?.node.id === node.record.id) {
      this.#applications.applyReport(container, { ...report, end: this.#explain(node, container, report.end) });
    } else if (report.end) {
      if (node.strays.delete(report.id)) this.#readinessChanged(node);
    } else if (!node.strays.has(report.id)) {
      node.strays.add(report.id);
      this.#context.journal.effects.push({ kind: "stop", nodeId: node.record.id, containerId: report.id });
      this.#readinessChanged(node);
    }
  }

  heartbeat(node: Node, health: NodeHealth): void {
    const changed = Boolean(node.health?.problem) !== Boolean(health.problem);
    node.health = health;
    node.lastHeardAt = this.#context.timers.now;
    if (this.#context.ledger.excludeTakenPorts(node) || changed) this.#readinessChanged(node);
    if (health.isLeaving) this.setMode(node, "draining");
  }

  /** Its machine is about to go, for this reason. Services start elsewhere while its agent stops what it has. */
  giveNotice(name: string, notice: string): void {
    const node = this.#byName.get(name);
    if (!node || node.notice) return;
    node.notice = notice;
    this.setMode(node, "draining");
    for (const container of [...node.containers]) if (this.#unexplained.has(container)) this.#giveUp(container, notice);
  }

  setMode(node: Node, mode: NodeMode): void {
    if (node.record.mode === mode) return;
    this.#amend(node, { mode });
    if (this.#silent.has(node) && !this.#silent.get(node)) this.#overdue(node);
  }

  remove(node: Node, message: string, wasOverrun = false): void {
    const { name, id, lost } = node.record;
    if (node.connected) throw new Rejection("conflict", `node ${name} is connected, and so cannot be removed`);
    if (!lost) this.#lose(node, node.notice ?? message, wasOverrun);
    const { ledger, journal } = this.#context;
    ledger.removeNode(node);
    this.#byName.delete(name);
    journal.nodes.delete(node.record);
    journal.removedNodeIds.add(id);
    this.#reviewPause();
  }

  /** Call when `nodeTimeout` has changed. */
  resetClocks(): void {
    for (const [node, timer] of [...this.#silent]) if (timer) this.#startClock(node, node.lastHeardAt);
  }

  #amend(node: Node, change: Partial<NodeRecord>): void {
    const { ledger, scheduler, journal } = this.#context;
    const modeChanged = change.mode !== undefined;
    if (ledger.nodes.has(node.record.id)) {
      for (const controller of this.#context.controllers.values()) controller.beforeNodeChange?.(node);
      scheduler.membershipChanged(node);
      ledger.removeNode(node);
      this.#byName.delete(node.record.name);
    }
    Object.assign(node.record, change);
    this.#byName.set(node.record.name, node);
    ledger.addNode(node);
    scheduler.membershipChanged(node);
    journal.nodes.add(node.record);
    journal.removedNodeIds.delete(node.record.id);
    for (const controller of this.#context.controllers.values()) controller.nodeChanged?.(node);
    if (modeChanged) this.#applications.nodeModeChanged(node);
    this.#applications.nodesChanged([node]);
  }

  /** A machine that comes back with an empty data folder may have its name back, unless that could orphan work. */
  #replace(node: Node): void {
    const { name } = node.record;
    if (node.connected)
      throw new Rejection("conflict", `another agent is connected as "${name}"; give this one its own --name`);
    if (node.containers.size > 0) {
      const problem = `the name "${name}" belongs to a disconnected agent with another data folder, which has containers`;
      throw new Rejection("conflict", `${problem}; use that folder or another --name, or wait until that node is lost`);
    }
    this.remove(node, "the node was replaced");
  }

  /** An agent is not told why its pod stops, and of a kubelet's own reasons Kubernetes tells only afterwards. */
  #explain(node: Node, container: ContainerRecord, end: ContainerReport["end"]): ContainerReport["end"] {
    if (!end || (end.cause !== "lost" && container.stopCause !== "replaced")) return end;
    if (node.notice) return { ...end, cause: "lost", message: node.notice };
    if (!node.health?.isLeaving) return end;
    this.#unexplained.set(container, end);
    return null;
  }

  /** The agent has no trace of a container that the ledger has there. */
  #missing(container: ContainerRecord, rebooted: boolean): void {
    // An agent writes a container down before it starts it, but a crash of the machine can undo that write.
    if (container.state === "starting" && !rebooted && orderLaunch(this.#context, container)) return;
    this.#giveUp(container, rebooted ? "the machine restarted" : "the agent no longer has it");
  }

  #giveUp(container: ContainerRecord, message: string, excused = false): void {
    // A coordinator's end takes the containers that it never launched with it.
    if (container.exit) return;
    const facts = this.#unexplained.get(container) ?? {
      code: null,
      peakMemoryMiB: null,
      at: this.#context.timers.date,
    };
    const end = { ...facts, cause: "lost", message } as const;
    this.#applications.applyReport(container, {
      id: container.id,
      startedAt: null,
      end: excused ? { ...end, excused } : end,
    });
  }

  #readinessChanged(node: Node): void {
    this.#context.ledger.nodeSets.refresh(node);
    this.#context.scheduler.capacityChanged(node);
  }

  #startClock(node: Node, from: number): void {
    const { timers, ledger } = this.#context;
    timers.cancel(this.#silent.get(node));
    node.isLossPaused = false;
    this.#silent.set(
      node,
      timers.giveUpAt(from + ledger.settings.nodeTimeoutMs, () => this.#overdue(node)),
    );
  }

  #stopClock(node: Node): void {
    this.#context.timers.cancel(this.#silent.get(node));
    this.#silent.delete(node);
    node.isLossPaused = false;
  }

  /** When most nodes vanish together, the fault is more likely the server's network than theirs. */
  get #mostAreSilent(): boolean {
    return this.#silent.size >= 3 && this.#silent.size > this.#connected;
  }

  #overdue(node: Node): void {
    this.#silent.set(node, undefined);
    // Draining a silent node is the operator's word that it is really gone.
    if (this.#mostAreSilent && node.record.mode !== "draining") this.#paused = node.isLossPaused = true;
    else this.#lose(node);
    this.#reviewPause();
  }

  #reviewPause(): void {
    if (!this.#paused || this.#mostAreSilent) return;
    this.#paused = false;
    for (const node of [...this.#silent.keys()]) this.#startClock(node, this.#context.timers.now);
  }

  #lose(node: Node, message?: string, wasOverrun = false): void {
    this.#stopClock(node);
    const lastHeard = { date: node.lastHeardAt + this.#context.timers.skewMs, isExact: node.hasBeenHeard };
    this.#amend(node, { lost: true, lastHeard });
    const seconds = Math.round((this.#context.timers.now - node.lastHeardAt) / 1000);
    const isCulpritUnknown = wasOverrun && node.containers.size > 1;
    for (const container of [...node.containers]) {
      const isExcused = isCulpritUnknown && mayBeExcused(this.#context.ledger.appOf(container).traits, container);
      this.#giveUp(container, message ?? `the node was silent for ${seconds} s`, isExcused);
    }
    for (const controller of this.#context.controllers.values()) controller.nodeLost?.(node);
  }
}

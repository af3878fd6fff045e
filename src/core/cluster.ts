import { type AppRecord, dependenciesOf, type Outcome, type Submission } from "../model/application.ts";
import type { IssuedId } from "../model/cache.ts";
import type { ContainerRecord, ContainerReport } from "../model/container.ts";
import { Rejection } from "../model/errors.ts";
import type { ImagePull } from "../model/image.ts";
import type { NodeDescription, NodeHealth, NodeMode } from "../model/node.ts";
import type { Fleet } from "../model/pods.ts";
import type { Settings } from "../model/settings.ts";
import type { Drift } from "../model/time.ts";
import type { NodeView } from "../model/views.ts";
import { present } from "../util/errors.ts";
import { plural } from "../util/wording.ts";
import type { App } from "./apps/app.ts";
import { Applications } from "./apps/applications.ts";
import { pinImage } from "./apps/containers.ts";
import { InstanceDemand } from "./apps/instance-demand.ts";
import { followRaisedTimeout, requireMovable } from "./apps/queue-limits.ts";
import type { Resizing } from "./autoscale/autoscaler.ts";
import { Budget } from "./budget.ts";
import type { Cache } from "./cache/cache.ts";
import { Context } from "./context.ts";
import { Inspector } from "./explain/inspector.ts";
import { Intake } from "./intake.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Journal, type ShippedLogs, type Snapshot } from "./journal.ts";
import { Membership } from "./nodes/membership.ts";
import type { Ledger } from "./scheduling/ledger/ledger.ts";
import type { Node } from "./scheduling/ledger/node.ts";
import { QueueTree } from "./scheduling/ledger/queue-tree.ts";
import { Scheduler, type SchedulerHooks } from "./scheduling/scheduler.ts";
import { Timers } from "./timers.ts";
import type { Accounting } from "./usage/accounting.ts";
import type { WorkloadController } from "./workloads/controller.ts";
import { type Controllers, createControllers } from "./workloads/registry.ts";

/**
 * The whole core. Tell it the time with `advanceTo`, then what happened; `takeJournal` places what can be placed and
 * hands over the records to store and the orders to send. It never waits, and a Rejection leaves it unchanged.
 */
export class Cluster {
  readonly yarn: Controllers["yarn"];
  readonly mesos: Controllers["mesos"];
  readonly services: Controllers["service"];
  readonly jobs: Jobs;
  readonly #controllers: WorkloadController[];
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #membership: Membership;
  readonly #intake: Intake;
  readonly #hooks: SchedulerHooks = {
    place: (demand, instance, node, count) => {
      const app = this.#app(demand.record.id);
      if (demand instanceof InstanceDemand) this.#applications.place(app, demand, instance, node);
      else this.#context.controllerOf(app.record).placeWorker?.(demand, node, count);
    },
    preempt: (container) => this.#applications.preempt(container),
    goesFirstOn: (node, rival) => this.#controllers.some((controller) => controller.goesFirstOn?.(node, rival)),
    mayGoFirst: () => this.#controllers.some((controller) => controller.mayGoFirst?.()),
    reviewWaiting: (review) => {
      for (const controller of this.#controllers) controller.reviewWaiting?.(review);
    },
    beforePass: () => {
      for (const controller of this.#controllers) controller.beforePass?.();
    },
    afterPass: () => {
      for (const controller of this.#controllers) controller.afterPass?.();
    },
  };
  #isBehind = false;

  constructor(settings: Settings, snapshot: Snapshot, now: number, drift?: Drift, budget = new Budget()) {
    requireQueuesOf(
      snapshot.apps.map((app) => app.record),
      settings,
    );
    this.#context = new Context(settings, snapshot, new Timers(now, drift), budget, this.#hooks);
    const { ledger } = this.#context;
    this.#applications = new Applications(this.#context);
    this.#intake = new Intake(this.#context, this.#applications, snapshot);
    this.#membership = new Membership(this.#context, this.#applications);
    const controllers = createControllers(this.#context, this.#applications);
    this.#controllers = Object.values(controllers);
    this.yarn = controllers.yarn;
    this.mesos = controllers.mesos;
    this.services = controllers.service;
    this.jobs = new Jobs(this.#context, snapshot.jobs, {
      services: this.services,
      submit: (submission) => {
        const id = this.#intake.newId();
        this.submit({ ...submission, id });
        return id;
      },
      kill: (id, message) => this.kill(id, message),
    });

    for (const record of snapshot.nodes) this.#membership.restore(record);
    for (const stored of snapshot.apps) this.#intake.enter(stored);
    for (const container of snapshot.containers) ledger.addContainer(container);
    for (const app of ledger.apps.values()) {
      if (followRaisedTimeout(app, this.#context.timers)) this.#applications.record(app);
      this.#applications.adopt(app);
    }
    this.#applications.nodesChanged([...ledger.nodes.values()]);
  }

  /** To be read, never changed. Answers for users come from `inspect`. */
  get ledger(): Ledger {
    return this.#context.ledger;
  }

  get cache(): Cache {
    return this.#context.cache;
  }

  get usage(): Accounting {
    return this.#context.usage;
  }

  /** Whether the last commit's budget ran out, so that the next should follow at once. */
  get isBehind(): boolean {
    return this.#isBehind;
  }

  get nextTimerAt(): number | undefined {
    const { timers } = this.#context;
    return this.#isBehind ? timers.now : timers.nextAt;
  }

  advanceTo(now: number, drift?: Drift): void {
    this.#context.timers.advanceTo(now, drift);
  }

  takeJournal(): Journal {
    const { journal, budget, scheduler } = this.#context;
    budget.resume();
    scheduler.run();
    this.#isBehind = budget.refill();
    this.#context.journal = new Journal();
    return journal;
  }

  inspect(): Inspector {
    this.#context.scheduler.run();
    return new Inspector(this.#context);
  }

  issueId(user: string | null = null, asker = user): string {
    return this.#intake.issueId(user, asker);
  }

  issued(id: string): IssuedId | undefined {
    return this.#intake.issued(id);
  }

  submit(submission: Submission): void {
    this.#intake.submit(submission);
  }

  submitRejected(submission: Submission, message: string, reason: Outcome["reason"] = "rejected"): void {
    this.#intake.submitRejected(submission, message, reason);
  }

  /** Those of these applications whose outputs no live one may yet ask for. */
  unneededAmong(ids: readonly string[]): string[] {
    const unneeded = new Set(ids);
    for (const { record } of this.ledger.apps.values()) for (const id of dependenciesOf(record)) unneeded.delete(id);
    return [...unneeded];
  }

  /** A live application that may yet ask for this one's outputs. */
  dependentOf(id: string): string | undefined {
    for (const { record } of this.ledger.apps.values()) if (dependenciesOf(record).includes(id)) return record.id;
    return undefined;
  }

  kill(id: string, message: string): void {
    this.#applications.conclude(
      this.#app(id),
      { state: "killed", reason: "killed", message, exitCode: null },
      "killed",
    );
  }

  scale(id: string, instances: number): void {
    const app = this.#changeable(id);
    const controller = this.#context.controllerOf(app.record);
    if (!controller.scale) throw new Rejection("invalid", "only a service can be scaled");
    controller.scale(app, instances);
    this.#applications.changed(app);
  }

  /** It is shown with the application's diagnostics. */
  setWarning(id: string, warning: string | undefined): void {
    const app = this.ledger.apps.get(id);
    if (!app || app.warning === warning) return;
    app.warning = warning;
    this.#applications.record(app);
  }

  setPriority(id: string, priority: number): void {
    const app = this.#changeable(id);
    // Several demands of one application can be in one heap, which has to be in order whenever one of them moves.
    for (const demand of app.workerDemands) this.#context.scheduler.withdraw(demand);
    // As in YARN, whose clients are told the priority that they got.
    app.record.priority = app.queue.cappedPriority(priority);
    this.#applications.changed(app);
    for (const demand of app.workerDemands) this.#context.scheduler.demandChanged(demand);
  }

  setDeadline(id: string, date: number): void {
    const { timers } = this.#context;
    const app = this.#changeable(id);
    if (date <= timers.date) throw new Rejection("invalid", "the expiry time must be in the future");
    app.record.deadline = date - timers.skewMs;
    this.#applications.changed(app);
  }

  move(id: string, queueName: string): void {
    const { ledger } = this.#context;
    const app = this.#changeable(id);
    const to = ledger.queues.admit(queueName, app.record.user);
    if (to === app.queue) return;
    requireMovable(this.#context, app, to);
    this.#context.controllerOf(app.record).beforeQueueChange?.();
    this.#applications.move(app, to);
    this.#applications.changed(app);
  }

  connectNode(
    description: NodeDescription,
    reports: readonly ContainerReport[],
    health: NodeHealth,
    session: number,
    appFolders: readonly string[] = [],
  ): void {
    if (!this.ledger.nodes.get(description.id)?.notice) this.#requireStaying(description.name);
    for (const { id } of reports) this.#intake.requireIssued(id);
    this.#membership.connect(description, reports, health, session, appFolders);
  }

  disconnectNode(nodeId: string, silentMs: number): void {
    this.#membership.disconnect(this.#node(nodeId), silentMs);
  }

  reportContainer(nodeId: string, report: ContainerReport): void {
    this.#membership.report(this.#node(nodeId), report);
  }

  reportImages(nodeId: string, present: readonly string[]): void {
    this.ledger.nodeSets.setImages(this.#node(nodeId), present);
  }

  /** For a container that has been given up there is no answer, and the node is told to stop it. */
  pinImage(nodeId: string, containerId: string, digest: string): void {
    const container = this.#containerOn(nodeId, containerId);
    if (!container) return;
    pinImage(this.#context, container, digest);
    this.#applications.record(this.ledger.appOf(container));
  }

  reportPull(nodeId: string, containerId: string, { doneBytes, totalBytes, problem }: Omit<ImagePull, "image">): void {
    const container = this.#containerOn(nodeId, containerId);
    if (!container?.image || container.state !== "starting") return;
    const app = this.ledger.appOf(container);
    app.images.notePull(container, { image: container.image.name, doneBytes, totalBytes, problem });
    this.#applications.record(app);
  }

  /** Lets the agent drop its record of an ended container, once its logs and all before this are stored. */
  releaseContainer(nodeId: string, containerId: string, logs: ShippedLogs["logs"] = []): void {
    this.#context.journal.logs.push({ containerId, nodeId, logs });
    this.ledger.nodes.get(nodeId)?.unshipped.delete(containerId);
    this.#context.journal.effects.push({ kind: "forget", nodeId, containerId });
  }

  heartbeat(nodeId: string, health: NodeHealth): void {
    this.#membership.heartbeat(this.#node(nodeId), health);
  }

  setNodeMode(name: string, mode: NodeMode): NodeView {
    const node = this.#membership.named(name);
    if (mode !== "draining") this.#requireStaying(name);
    this.#membership.setMode(node, mode);
    return this.inspect().node(node);
  }

  /**
   * For a machine that is known to be gone: its containers are lost at once, with this message, and it is forgotten.
   * `wasOverrun` says that it ended because one of them, and nobody knows which, used too much memory or disk.
   */
  removeNode(name: string, message: string, wasOverrun = false): void {
    this.#membership.remove(this.#membership.named(name), message, wasOverrun);
  }

  /** An operator's word that a machine is gone for good. Returns the node as it was. */
  retireNode(name: string, givesUpContainers: boolean): NodeView {
    const node = this.#membership.named(name);
    const view = this.inspect().node(node);
    if (node.connected)
      throw new Rejection("conflict", `node ${name} is connected; drain it and stop its agent, and then remove it`);
    if (node.containers.size > 0 && !givesUpContainers) {
      const problem = `node ${name} has ${plural(node.containers.size, "container")}, which may still be running`;
      throw new Rejection("conflict", `${problem}; wait until it is lost, or use force if the machine is really gone`);
    }
    this.#membership.remove(node, "the node was removed");
    return view;
  }

  reportFleet(fleet: Fleet): void {
    this.#context.fleet = fleet;
    for (const [name, { notice }] of fleet.leaving) if (notice) this.#membership.giveNotice(name, notice);
  }

  /** Decides how the pools change. From this moment no work can reach the pods that are to go. */
  resizePools(): Resizing {
    const resizing = this.inspect().resizing();
    for (const name of resizing.drain) this.#membership.setMode(this.#membership.named(name), "draining");
    const { pods, leaving, problems } = this.#context.fleet;
    const removed = new Set(resizing.remove);
    this.reportFleet({
      pods: pods.filter(({ name }) => !removed.has(name)),
      leaving: new Map([
        ...leaving,
        ...pods.flatMap(({ name, pool }) => (removed.has(name) ? [[name, { pool }] as const] : [])),
      ]),
      problems,
    });
    return resizing;
  }

  reconfigure(settings: Settings): void {
    const { ledger, timers } = this.#context;
    const apps = [...ledger.apps.values()];
    requireQueuesOf(
      apps.map((app) => app.record),
      settings,
    );
    const demands = apps.flatMap((app) => app.demands);
    for (const controller of this.#controllers) controller.beforeQueueChange?.();
    for (const demand of demands) this.#context.scheduler.withdraw(demand);
    ledger.reconfigure(settings);
    this.#context.scheduler = new Scheduler(ledger, timers, this.#context.budget, this.#hooks);
    for (const demand of demands) this.#context.scheduler.demandChanged(demand);
    for (const app of apps) if (followRaisedTimeout(app, timers)) this.#applications.changed(app);
    this.#applications.nodesChanged([...ledger.nodes.values()]);
    this.#membership.resetClocks();
  }

  #requireStaying(name: string): void {
    if (this.#context.fleet.leaving.has(name)) throw new Rejection("conflict", `pod ${name} is being deleted`);
  }

  #app(id: string): App {
    return present(this.#context.ledger.apps.get(id), `application ${id}`);
  }

  #changeable(id: string): App {
    const app = this.#app(id);
    app.requireChangeable();
    return app;
  }

  #containerOn(nodeId: string, containerId: string): ContainerRecord | undefined {
    const container = this.ledger.containers.get(containerId);
    return container?.node.id === nodeId ? container : undefined;
  }

  #node(id: string): Node {
    return present(this.#context.ledger.nodes.get(id), `node ${id}`);
  }
}

function requireQueuesOf(apps: readonly AppRecord[], settings: Settings): void {
  const tree = new QueueTree(settings);
  const orphan = apps.find((app) => tree.atPath(app.queue)?.children.length !== 0);
  if (!orphan) return;
  const problem = `queue ${orphan.queue} still has applications, so the configuration must keep it as a leaf`;
  throw new Rejection("invalid", `${problem}; let them end, or move or kill them, before it goes`);
}

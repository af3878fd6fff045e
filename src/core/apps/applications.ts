import { advanceApp, endingOf, type Outcome, type PendingInstance } from "../../model/application.ts";
import {
  type ContainerEnd,
  type ContainerRecord,
  type ContainerReport,
  containerLifecycle,
  isWorker,
  type StopCause,
} from "../../model/container.ts";
import { present } from "../../util/errors.ts";
import type { Context } from "../context.ts";
import { notifyEnd } from "../notifications.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import type { Timer } from "../timers.ts";
import { keepLabels } from "../usage/labels.ts";
import type { App } from "./app.ts";
import { createInstance, endContainer, markChecked, markStarted, stopContainer } from "./containers.ts";
import { FailingNodes } from "./failing-nodes.ts";
import type { InstanceDemand } from "./instance-demand.ts";
import { followNodes } from "./per-node.ts";
import { deadlineOf, outcomeAtDeadline, queueTimeoutIn } from "./queue-limits.ts";

/**
 * Carries live applications of every kind from admission to their outcome, and asks their controllers wherever the kind
 * matters. Every change ends in `changed`, whose cost does not depend on the application's size.
 */
export class Applications {
  readonly #context: Context;
  readonly #failingNodes: FailingNodes;
  readonly #alarms = new Map<App, Timer>();
  readonly #perNode = new Set<App>();

  constructor(context: Context) {
    this.#context = context;
    this.#failingNodes = new FailingNodes(context);
  }

  /** Takes on an application that is in the ledger, with any containers that it has. */
  adopt(app: App): void {
    const { record } = app;
    if (record.perNode) this.#perNode.add(app);
    this.#countSpec(app, 1);
    this.#context.scheduler.demandChanged(app.instances);
    this.#setAlarm(app);
    this.#context.controllerOf(record).adopt?.(app);
    if (record.stopCause) this.#context.budget.run(this.#stopAll(app, record.stopCause));
  }

  place(app: App, demand: InstanceDemand, instance: PendingInstance, node: Node): void {
    demand.take(instance);
    const container = createInstance(this.#context, app, demand, instance, node);
    if (instance.index === 0 || !app.record.lead)
      app.record.lead = { containerId: container.id, attempt: instance.attempt, node: container.node };
    this.#context.controllerOf(app.record).instancePlaced?.(app, container);
    this.markRunning(app);
  }

  /** The application has been given a container, or has begun to ask for them. */
  markRunning(app: App): void {
    const { record } = app;
    const { timers, journal } = this.#context;
    advanceApp(record, "active");
    if (record.startedAt === null) {
      record.startedAt = timers.date;
      if (record.timeoutMs !== null) record.deadline ??= timers.now + record.timeoutMs;
      if (app.queue.maxTimeout) record.queueTimeout = queueTimeoutIn(app.queue, record, timers);
      this.#setAlarm(app);
      const waitedMs = Math.max(0, record.startedAt - record.submittedAt);
      journal.events.push({ kind: "appStarted", appId: record.id, queue: record.queue, waitedMs });
    }
    this.record(app);
  }

  /** The caller goes on to `changed`. */
  stop(container: ContainerRecord, cause: StopCause): void {
    if (container.exit) return;
    if (containerLifecycle[container.state].stop === "ended") this.#endUnlaunched(container, cause);
    else stopContainer(this.#context, container, cause);
  }

  preempt(container: ContainerRecord): void {
    if (container.exit) return;
    const app = this.#context.ledger.appOf(container);
    if (!this.#context.controllerOf(app.record).preempt?.(app, container)) this.stop(container, "preempted");
    this.changed(app);
  }

  applyReport(container: ContainerRecord, report: ContainerReport): void {
    const { end } = report;
    const app = this.#context.ledger.appOf(container);
    const started = markStarted(this.#context, container, report);
    if (started) this.#context.controllerOf(app.record).containerStarted?.(app, container, Boolean(end));
    const isChecked = markChecked(this.#context, container, report);
    if (end) {
      this.#ended(app, container, end);
      this.changed(app);
    } else if (isChecked) {
      this.#context.controllerOf(app.record).readinessChanged?.(app, container);
      this.changed(app);
    } else if (started) {
      this.record(app);
    }
  }

  /** The first outcome stands. The application stays `stopping` until its last container is gone. */
  conclude(app: App, outcome: Outcome, cause: StopCause): void {
    const { record } = app;
    record.outcome ??= outcome;
    if (record.stopCause) return;
    record.stopCause = cause;
    // The controller has to know before the first container ends.
    this.changed(app);
    this.#context.budget.run(this.#stopAll(app, cause));
  }

  nodeModeChanged(node: Node): void {
    const changed = new Set<App>();
    for (const container of node.containers) {
      const app = this.#context.ledger.appOf(container);
      if (this.#context.controllerOf(app.record).nodeModeChanged?.(app, container, node)) changed.add(app);
    }
    for (const app of changed) this.changed(app);
  }

  nodesChanged(nodes: readonly Node[], apps: Iterable<App> = this.#perNode): void {
    for (const app of [...apps]) {
      if (app.record.perNode && !app.record.outcome && followNodes(this.#context.ledger, app, nodes)) this.changed(app);
    }
  }

  /** Draws every consequence of a change to the application's record or containers. */
  changed(app: App): void {
    const { record, containers } = app;
    if (record.finishedAt !== null) return;
    const controller = this.#context.controllerOf(record);
    controller.reconcile?.(app);
    this.record(app);
    this.#context.scheduler.demandChanged(app.instances);
    this.#setAlarm(app);
    if (!record.outcome) advanceApp(record, containers.size > 0 || controller.runsElsewhere?.(app) ? "active" : "idle");
    else if (containers.size > 0) advanceApp(record, "concluded");
    else this.#finish(app);
  }

  /** The caller has checked that the queue can take it, and goes on to `changed`. */
  move(app: App, to: Queue): void {
    const { ledger, scheduler, timers } = this.#context;
    const from = app.userShare;
    for (const demand of app.demands) scheduler.withdraw(demand);
    keepLabels(app, timers.now);
    ledger.moveApp(app, to);
    app.record.queueTimeout = queueTimeoutIn(to, app.record, timers);
    scheduler.limitsEased(from);
    for (const demand of app.workerDemands) scheduler.demandChanged(demand);
  }

  /** For a change that has no other consequence than that it must be stored. */
  record({ record }: App): void {
    record.revision++;
    this.#context.journal.apps.add(record);
  }

  *#stopAll(app: App, cause: StopCause): Generator<void> {
    for (const container of app.containers) {
      // A preempted instance would start again, so this cause takes that one's place.
      if (container.stopCause !== null && container.stopCause !== "preempted") continue;
      this.stop(container, cause);
      if (container.exit) this.changed(app);
      yield;
    }
  }

  #endUnlaunched(container: ContainerRecord, cause: StopCause): void {
    const { ledger, timers } = this.#context;
    ledger.amendContainer(container, { stopCause: cause });
    const end = { cause: "stopped", code: null, message: "", peakMemoryMiB: null, at: timers.date } as const;
    this.#ended(ledger.appOf(container), container, end);
  }

  #ended(app: App, container: ContainerRecord, end: ContainerEnd): void {
    const { record } = app;
    const { ledger } = this.#context;
    const exit = endContainer(this.#context, container, end);
    if (!record.outcome && !isWorker(container)) this.#failingNodes.containerEnded(app, container, exit);
    const controller = this.#context.controllerOf(record);
    if (end.outputs) controller.outputsStored?.(app, container, end.outputs);
    controller.containerEnded(app, container, exit);
    if (record.perNode && !record.outcome) followNodes(ledger, app, [ledger.nodeOf(container)]);
  }

  #finish(app: App): void {
    const { record } = app;
    const { ledger, timers, journal, cache } = this.#context;
    advanceApp(record, "emptied");
    record.finishedAt = timers.date;
    record.deadline = deadlineOf(record);
    record.deadline &&= record.deadline + timers.skewMs;
    ledger.removeApp(app);
    this.#countSpec(app, -1);
    if (app.userShare.limitsApps) this.#context.scheduler.limitsEased(app.userShare);
    cache.releaseAll(record.id);
    this.#perNode.delete(app);
    this.#context.controllerOf(record).finished?.(app);
    app.stored.drop();
    const ending = present(endingOf(record), "an ending");
    journal.events.push({ kind: "appFinished", appId: record.id, queue: record.queue, ending });
    for (const nodeId of app.folderNodes) {
      ledger.nodes.get(nodeId)?.appFolders.delete(record.id);
      journal.effects.push({ kind: "forgetApp", nodeId, appId: record.id });
    }
    for (const controller of this.#context.controllers.values()) controller.anyFinished?.(app);
    notifyEnd(this.#context, app.spec(record.specVersion).notify, record);
    this.#context.observer?.appFinished(record);
  }

  /** A named job's specs count as that job's. */
  #countSpec(app: App, change: 1 | -1): void {
    const { user, isOfJob, specVersion } = app.record;
    if (!isOfJob) this.#context.specMemory.count(user, app.spec(specVersion), change);
  }

  /** One timer for each application, set for its deadline or for the end of its first back-off. */
  #setAlarm(app: App): void {
    const { timers } = this.#context;
    const [deadline, { outcome }] = [deadlineOf(app.record), app.record];
    timers.cancel(this.#alarms.get(app));
    this.#alarms.delete(app);
    const at = Math.min(deadline ?? Infinity, app.instances.pending.paused[0]?.notBefore ?? Infinity);
    if (outcome || at === Infinity) return;
    const alarm = timers.at(at, () => {
      if (deadline !== null && deadline <= timers.now) this.conclude(app, outcomeAtDeadline(app), "timeout");
      else this.changed(app);
    });
    this.#alarms.set(app, alarm);
  }
}

import type { Outcome } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import type { LaunchSpec } from "../../../model/launch.ts";
import { leastMemoryMiB } from "../../../model/minimum-allocation.ts";
import {
  type AllocateRequest,
  type AllocateResponse,
  type Allocation,
  type AmRecord,
  AmRefusal,
  type ContainerUpdates,
  type Registration,
} from "../../../model/yarn.ts";
import { awaitsUnmanagedAm, currentAttempt, registeredAm } from "../../../model/yarn-attempts.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { StoredValue } from "../../stored-maps.ts";
import type { Timer } from "../../timers.ts";
import type { Ask } from "./ask.ts";
import { Asks } from "./asks.ts";
import { afterAttempt, reportedOutcome } from "./attempts.ts";
import { Outbox } from "./outbox.ts";
import type { YarnWorkload } from "./traits.ts";
import { UsedNodes } from "./used-nodes.ts";
import { WorkerImages } from "./worker-images.ts";
import { allocationOf, Workers } from "./workers.ts";

/** YARN's default. */
const silenceAllowedMs = 600_000;
/** An AM goes on after it has unregistered: Spark removes its staging folder, and Flink stops its workers. */
const exitGraceMs = 60_000;
const noUpdates: ContainerUpdates = { granted: [], ended: [] };

/** One live YARN application: its AMs, one attempt after another, and what each says and is told. */
export class YarnApp {
  readonly asks: Asks;
  readonly workers: Workers;
  readonly nodes: UsedNodes;
  /** What its AM last reported, from 0 to 1. */
  reportedProgress = 0;
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  readonly #outbox: Outbox;
  readonly #images: WorkerImages;
  /** When the attempts that still count failed, in cluster time. */
  readonly #failedAt: StoredValue<number[]>;
  /** What happens to the AM unless it does something first. */
  #deadline: Timer | undefined;

  constructor(context: Context, applications: Applications, app: App) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    this.asks = new Asks(context, app);
    this.workers = new Workers(context, applications, app);
    this.#images = new WorkerImages(context.ledger, app, this.asks);
    this.#outbox = new Outbox(app.stored);
    this.nodes = new UsedNodes(context.ledger, app, this.#outbox);
    this.#failedAt = app.stored.openValue("failedAt");
    const { record } = app;
    if (record.outcome) this.#awaitExit(record.outcome);
    else if (registeredAm(record) || awaitsUnmanagedAm(record)) this.#heardFromAm();
  }

  register(registration: Registration): Allocation[] {
    const { record, containers } = this.#app;
    const attempt = currentAttempt(record);
    if (record.outcome) throw new AmRefusal("attemptOver", `${record.id} is stopping`);
    if (!registeredAm(record)) {
      record.am = { ...registration, attempt };
      this.#applications.markRunning(this.#app);
    }
    this.#heardFromAm();
    const inherited = [...containers].filter((container) => container.allocation && container.attempt < attempt);
    return inherited.filter((container) => container.stopCause === null).map(allocationOf);
  }

  allocate(request: AllocateRequest): AllocateResponse {
    const am = this.#requireRegistered();
    const outbox = this.#outbox;
    const call = outbox.lastCall;
    if (request.call < call)
      throw new AmRefusal("staleCall", `response id ${request.call} is stale; the next one is at least ${call + 1}`);
    // An AM that is on its way out is told nothing more, but its last calls must not fail.
    if (this.#app.record.outcome) return this.#response(noUpdates);
    this.#heardFromAm();
    if (request.call === call) return this.#response(outbox.answered);
    const { asks, releases, blacklist, trackingUrl = am.trackingUrl } = request;
    const saysNothing = asks.length + releases.length + blacklist.add.length + blacklist.remove.length === 0;
    // A late copy, from a connection that the AM has given up: updates in its answer would be lost.
    if (saysNothing && request.call <= outbox.lastIdleCall) return this.#response(noUpdates);

    this.asks.requireWithinLimits(request);
    this.reportedProgress = request.progress;
    this.asks.changeBlacklist(blacklist);
    this.asks.change(asks, outbox.untoldRuns);
    for (const id of releases) this.workers.stop(id, "released");
    this.#context.scheduler.run();
    // Most calls change nothing, and then cost no write.
    if (saysNothing && outbox.isEmpty && trackingUrl === am.trackingUrl) {
      outbox.lastIdleCall = request.call;
      return this.#response(noUpdates);
    }
    am.trackingUrl = trackingUrl;
    const updates = outbox.answer(request.call);
    this.asks.dropSpent();
    this.#applications.changed(this.#app);
    return this.#response(updates);
  }

  unregister(state: Outcome["state"], diagnostics: string, trackingUrl: string): void {
    const { record, containers } = this.#app;
    const am = this.#requireRegistered();
    if (record.outcome) return;
    am.trackingUrl = trackingUrl;
    record.progress[state === "succeeded" ? "succeeded" : "failed"] = record.progress.instances;
    record.outcome = reportedOutcome(state, diagnostics);
    this.#awaitExit(record.outcome);
    // The exit of an unmanaged AM cannot be seen.
    for (const container of containers)
      if (container.state === "granted" || !record.lead) this.#applications.stop(container, "masterEnded");
    this.#applications.changed(this.#app);
  }

  launch(containerId: string, launch: LaunchSpec): void {
    const worker = this.workers.launch(containerId, launch);
    if (worker && launch.serviceData) this.nodes.noteShuffle(worker);
    const problem = worker && launch.image && this.#images.launching(worker, launch.image);
    if (problem) this.abandon(`its containers cannot start: ${problem}`);
  }

  abandon(message: string): void {
    const outcome = { state: "failed", reason: "abandoned", message, exitCode: null } as const;
    this.#applications.conclude(this.#app, outcome, "masterEnded");
  }

  allocateOn(ask: Ask, node: Node, count: number): void {
    const served = this.asks.take(ask, node, count);
    const [first, ...later] = this.workers.allocate(ask, node, count);
    this.nodes.add(first);
    const asked = ask.wanted.raised && ask.wanted.resources;
    this.#outbox.addRun({ laterIds: later.map(({ id }) => id), served, asked, ...allocationOf(first) });
    this.#applications.record(this.#app);
  }

  containerEnded(container: ContainerRecord, exit: Exit): void {
    if (container.allocation) this.#workerEnded(container, exit);
    else this.#attemptEnded(container, exit);
  }

  finished(): void {
    this.nodes.release();
    this.#context.timers.cancel(this.#deadline);
  }

  #workerEnded(container: ContainerRecord, exit: Exit): void {
    const { record } = this.#app;
    const { id } = container;
    this.workers.ended(container);
    if (record.outcome || exit.cause === "masterEnded") return;
    const problem = this.#images.ended(container, exit);
    const untold = problem ? undefined : this.#outbox.withdraw(id);
    if (problem) this.abandon(`its containers cannot start: ${problem}`);
    else if (untold) this.asks.giveBack(untold);
    else if (container.attempt === currentAttempt(record) || (record.workload as YarnWorkload).keepContainers) {
      this.#outbox.completions.set(id, { id, exit });
    }
  }

  #attemptEnded(container: ContainerRecord, exit: Exit): void {
    const { record, containers } = this.#app;
    const { timers } = this.#context;
    timers.cancel(this.#deadline);
    this.asks.clear();
    if (!record.outcome) afterAttempt(this.#app, this.#failedAt, container, exit, timers.now);
    const keeps = !record.outcome && (record.workload as YarnWorkload).keepContainers;
    for (const worker of containers) {
      const isKept = keeps
        ? worker.state !== "granted"
        : worker.state === "stopping" && worker.stopCause !== "preempted";
      if (!isKept) this.#applications.stop(worker, "masterEnded");
    }
    this.#outbox.endAttempt(keeps);
    if (!record.outcome) this.nodes.tellAgain();
  }

  #response({ granted, ended, changedNodes }: ContainerUpdates): AllocateResponse {
    const { ledger } = this.#context;
    const { record, queue, userShare } = this.#app;
    const headroom = userShare.headroomIn(ledger.free);
    // MapReduce divides this by the size that it asks for, and would keep its reducers while its maps starve.
    if (headroom.memoryMiB < leastMemoryMiB(ledger, queue.userLimits.max)) headroom.memoryMiB = 0;
    return {
      granted: [...granted],
      ended: [...ended],
      changedNodes,
      preempted: this.workers.preempted,
      headroom,
      nodes: ledger.nodesNotLost,
      priority: record.priority,
      user: record.user,
    };
  }

  #requireRegistered(): AmRecord {
    const { record } = this.#app;
    const am = registeredAm(record);
    if (!am) throw new AmRefusal("notRegistered", `the master of ${record.id} has to register first`);
    return am;
  }

  #heardFromAm(): void {
    this.#setDeadline(silenceAllowedMs, () => {
      const { lead, am } = this.#app.record;
      const own = this.#context.ledger.containers.get(lead?.containerId ?? "");
      if (!own)
        return this.abandon(`its unmanaged master ${am ? "was silent for" : "did not register within"} 10 minutes`);
      this.#applications.stop(own, "masterSilent");
      this.#applications.changed(this.#app);
    });
  }

  #awaitExit(outcome: Outcome): void {
    this.#setDeadline(exitGraceMs, () => this.#applications.conclude(this.#app, outcome, "masterEnded"));
  }

  #setDeadline(afterMs: number, run: () => void): void {
    const { timers } = this.#context;
    timers.cancel(this.#deadline);
    this.#deadline = timers.giveUpAt(timers.now + afterMs, run);
  }
}

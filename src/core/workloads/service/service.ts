import type { AppDescription } from "../../../model/application.ts";
import { type ContainerRecord, type Exit, isReady, startedTime } from "../../../model/container.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { countInstance, followNodes, suitsNode } from "../../apps/per-node.ts";
import { problemWithMove } from "../../apps/queue-limits.ts";
import type { Context } from "../../context.ts";
import { aboutApp, notify } from "../../notifications.ts";
import type { StoredValue } from "../../stored-maps.ts";
import { keepLabels } from "../../usage/labels.ts";
import { describeFailure } from "../failures.ts";
import { comesBack, Instances } from "./instances.ts";
import { misplacedInstance } from "./rebalance.ts";
import { restartOf } from "./restarts.ts";
import { RollingUpdate } from "./rolling-update.ts";
import type { Target } from "./rollout-plan.ts";

/** An instance without a check is ready when it has run this long. One that replaces a moved instance has to run this long too. */
const settledAfterMs = 5000;
const crashLoop = { failures: 5, toldEveryMs: 3_600_000 };

/** One live service: it restarts its instances, scales them, and moves them. */
export class Service {
  readonly instances: Instances;
  readonly update: RollingUpdate;
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  /** Set while a scale-down may have left the spread or the minimums uneven. */
  readonly #mayBeUneven: StoredValue<true>;
  readonly #crashLoopToldAt: StoredValue<number>;

  constructor(context: Context, applications: Applications, app: App) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    this.#mayBeUneven = app.stored.openValue("mayBeUneven");
    this.#crashLoopToldAt = app.stored.openValue("crashLoopToldAt");
    this.instances = new Instances(context, applications, app);
    this.update = new RollingUpdate(context, applications, app, this.instances, {
      settleOn: (target) => this.#settleOn(target),
      moveIfFits: (queue) => this.#moveIfFits(queue),
      resize: (instances) => this.#resize(instances),
      handOver: (index) => this.#handOver(index),
    });
  }

  /** Takes up what an earlier server has left unfinished. */
  resume(): void {
    this.update.resume();
    for (const container of this.#app.containers) this.#awaitSettling(container);
    this.#context.budget.run(this.#removeSurplus());
  }

  started(container: ContainerRecord): void {
    this.#awaitSettling(container);
    this.update.started(container);
    if (this.#mayBeUneven.get()) this.#applications.changed(this.#app);
  }

  readinessChanged({ index }: ContainerRecord): void {
    this.#handOver(index);
    this.update.review(index);
  }

  ended(container: ContainerRecord, exit: Exit): void {
    const { instances } = this;
    const { index } = container;
    const { record } = this.#app;
    instances.remove(container);
    if (record.outcome) return;
    if (comesBack(container)) {
      const next = restartOf(this.#app, container, exit, this.#context.timers.now);
      instances.want(next, instances.demandLike(container));
      if (next.failures >= crashLoop.failures && next.failures > container.failures)
        this.#tellOfCrashLoop(next.failures);
    } else {
      const pending = instances.pendingAt(index);
      if (pending) instances.want(pending, instances.demandAt(index));
    }
    this.update.ended(container, exit);
  }

  scale(instances: number): void {
    this.#resize(instances);
    this.update.scaled(instances);
  }

  /** Starts a replacement first, and stops the container once that is ready. */
  moveAway(container: ContainerRecord): void {
    const { instances } = this;
    const { index, attempt, superseded } = container;
    if (this.#app.record.perNode) {
      this.#giveUpNode(container, "replaced");
      return;
    }
    const replacement = superseded
      ? instances.pendingAt(index)
      : { index, attempt: attempt + 1, failures: 0, notBefore: 0 };
    const demand = superseded ? instances.demandAt(index) : instances.demandLike(container);
    instances.supersede(container);
    if (replacement) instances.want(replacement, demand);
  }

  /** Calls a move off, unless its replacement has been placed. */
  keep(container: ContainerRecord): void {
    const { index, superseded, retiring } = container;
    // Only a rollout supersedes a per-node instance.
    const isMoving = superseded && !retiring && !this.#app.record.perNode && !this.update.isReplacing(index);
    if (!isMoving || !this.instances.pendingAt(index)) return;
    this.instances.reinstate(container);
    this.#handOver(index);
  }

  reconcile(): void {
    this.update.advance();
    this.#rebalance();
  }

  /** One move at a time, and only when all else is still, so that each is judged on the true picture. */
  #rebalance(): void {
    const { record, instances, containers } = this.#app;
    const isStill = instances.waitingInstances === 0 && containers.size === record.progress.instances;
    if (record.outcome || !this.#mayBeUneven.get() || !isStill || this.update.isActive) return;
    const misplaced = misplacedInstance(this.#context.ledger, instances, this.instances.fromHighestIndex());
    if (misplaced) this.moveAway(misplaced);
    else this.#mayBeUneven.set(undefined);
  }

  #settleOn({ version, instances, ...settings }: Target): void {
    const { ledger } = this.#context;
    const app = this.#app;
    this.instances.settleOn(version);
    this.#applySettings(settings);
    if (instances !== "per-node") {
      this.#resize(instances);
      return;
    }
    for (const container of [...app.containers])
      if (comesBack(container) && !suitsNode(ledger, app.instances, ledger.nodeOf(container)))
        this.#giveUpNode(container, "scaledDown");
    followNodes(ledger, app, ledger.nodes.values());
  }

  #applySettings({ queue, priority, tags }: Pick<AppDescription, "queue" | "priority" | "tags">): void {
    keepLabels(this.#app, this.#context.timers.now);
    Object.assign(this.#app.record, { priority, tags });
    this.#context.journal.retagged.add(this.#app.record);
    this.#moveTo(queue);
  }

  /** A new version may need more than the queue that it leaves would give it. */
  #moveIfFits(queue: string): void {
    const to = this.#context.ledger.queues.atPath(queue);
    if (to && !problemWithMove(this.#context.ledger, this.#app, to)) this.#moveTo(queue);
  }

  #moveTo(queue: string): void {
    const to = this.#context.ledger.queues.atPath(queue);
    // A reload may have removed the queue since the deploy began.
    if (to !== this.#app.queue && to?.children.length === 0) this.#applications.move(this.#app, to);
  }

  #resize(instances: number): void {
    const { progress } = this.#app.record;
    const { hasMinimums, placement } = this.#app.instances;
    if (instances < progress.instances && (hasMinimums || placement.spread)) this.#mayBeUneven.set(true);
    progress.instances = instances;
    this.#context.budget.run(this.#removeSurplus());
  }

  /** The highest indexes go first. */
  *#removeSurplus(): Generator<void> {
    const { record } = this.#app;
    while (!record.outcome && record.progress.nextIndex > record.progress.instances) {
      const index = --record.progress.nextIndex;
      this.instances.withdraw(index);
      for (const container of this.instances.at(index)) this.instances.retire(container, "scaledDown");
      this.update.review(index);
      this.#applications.changed(this.#app);
      yield;
    }
  }

  #giveUpNode(container: ContainerRecord, cause: "replaced" | "scaledDown"): void {
    if (comesBack(container)) countInstance(this.#app.record.progress, -1);
    this.instances.retire(container, cause);
    this.update.review(container.index);
  }

  #awaitSettling(container: ContainerRecord): void {
    const { ledger, timers } = this.#context;
    const startedAt = startedTime(container);
    const needsTimer =
      (!container.isChecked && container.readyAt === undefined) || this.instances.at(container.index).length > 1;
    if (startedAt === null || !needsTimer) return;
    timers.at(startedAt + settledAfterMs, () => {
      if (container.exit || container.stopCause) return;
      if (!container.isChecked && container.readyAt === undefined) {
        ledger.amendContainer(container, { readyAt: timers.date });
        this.#context.journal.containers.add(container);
      }
      this.readinessChanged(container);
      this.#applications.changed(this.#app);
    });
  }

  /** One that is not ready itself serves nobody, so it waits only until its replacement has settled. */
  #handOver(index: number): void {
    const replacement = this.instances.staying(index);
    const startedAt = replacement && startedTime(replacement);
    if (!replacement || typeof startedAt !== "number" || replacement.stopCause) return;
    const isStep = this.update.isReplacing(index);
    const hasSettled = this.#context.timers.now >= startedAt + settledAfterMs;
    for (const old of this.instances.outgoing(index)) {
      const isDue = isReady(replacement) ? isStep || hasSettled : hasSettled && !isReady(old);
      if (isDue) this.instances.retire(old, isStep ? "redeployed" : "replaced");
    }
  }

  #tellOfCrashLoop(failures: number): void {
    const { now } = this.#context.timers;
    const { record } = this.#app;
    const rule = this.#app.spec(record.specVersion).notify;
    if (!rule || now - (this.#crashLoopToldAt.get() ?? -Infinity) < crashLoop.toldEveryMs) return;
    this.#crashLoopToldAt.set(now);
    const message = `has failed ${failures} times in a row; the last time, ${describeFailure(record)}`;
    notify(this.#context, rule, { ...aboutApp(record), kind: "crashLoop", message });
  }
}

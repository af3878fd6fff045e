import { type ContainerRecord, type Exit, isReady, startedTime } from "../../../model/container.ts";
import { listening } from "../../../model/health.ts";
import type { Rollout, RolloutState } from "../../../model/rollout.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { suitsNode } from "../../apps/per-node.ts";
import { problemWithNewVersion } from "../../apps/queue-limits.ts";
import type { Context } from "../../context.ts";
import { aboutApp, notify } from "../../notifications.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { Timer } from "../../timers.ts";
import { describeFailure } from "../failures.ts";
import { isBlameless } from "../retries.ts";
import { comesBack, type Instances, isOutgoing } from "./instances.ts";
import { LateReplacements } from "./late-replacements.ts";
import { hasServed } from "./restarts.ts";
import { type Plan, RolloutPlan, type Target } from "./rollout-plan.ts";
import { Stalls } from "./stalls.ts";
import { Steps } from "./steps.ts";

interface ServiceActions {
  settleOn(target: Target): void;
  moveIfFits(queue: string): void;
  resize(instances: number): void;
  handOver(index: number): void;
}

const tickMs = 1000;
/** However high `parallel` is, so that a turn of the event loop stays short. */
const stepsAtOnce = 1000;

/**
 * A service's deploys and restarts. A deploy first replaces the instances that run, while the old version stays the one that a
 * crashed instance comes back as. It then makes the new version the stable one, with its settings and its number of instances.
 */
export class RollingUpdate {
  /** Replacements whose old containers have just made way for them. The controller places them ahead of all other work. */
  readonly entitled: Demand[] = [];
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  readonly #instances: Instances;
  readonly #service: ServiceActions;
  readonly #steps: Steps;
  readonly #late: LateReplacements;
  readonly #plan: RolloutPlan;
  readonly #stalls: Stalls;
  /** The indexes that may need a step, the next last. */
  #ahead: number[] = [];
  /** Set once every old instance is gone, and the deploy waits only for further ones to be ready. */
  #fillingSince: number | undefined;
  #isAdvancing = false;
  #tick: Timer | undefined;
  /** A new server gives each step its whole time again, since its nodes have yet to come back. */
  readonly #resumedAt: number;

  constructor(context: Context, applications: Applications, app: App, instances: Instances, service: ServiceActions) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    this.#instances = instances;
    this.#service = service;
    this.#steps = new Steps(context, app, instances);
    this.#late = new LateReplacements(context, applications, app, instances, this.#steps);
    this.#plan = new RolloutPlan(app, this.#steps);
    this.#stalls = new Stalls(context, app, instances, this.#steps, this.#late, this.#plan, {
      review: (index) => this.review(index),
      resize: (count) => service.resize(count),
    });
    this.#resumedAt = context.timers.now;
  }

  get isActive(): boolean {
    return this.#plan.isActive;
  }

  isReplacing(index: number): boolean {
    return this.#steps.has(index);
  }

  resume(): void {
    const plan = this.#plan.stored;
    if (!plan || !this.isActive) {
      this.#late.watch();
      return;
    }
    if (plan.target.version !== this.#app.record.specVersion) this.#instances.tryVersion(plan.target.version);
    if (this.#instances.candidate) this.#context.scheduler.demandChanged(this.#instances.candidate);
    for (const container of this.#app.containers) this.started(container);
    this.#tickSoon();
  }

  /** A deploy that is under way is superseded. Its version has not proved itself, so it is never what this one goes back to. */
  deploy(target: Target, { isFirst, hasCanaries }: { isFirst: boolean; hasCanaries: boolean }): void {
    const { record } = this.#app;
    const isUnproven = this.isActive && record.rollout?.kind === "deploy" && record.rollout.state !== "rollingBack";
    const fallback = isUnproven ? this.#plan.stored?.fallback : isFirst ? undefined : this.#plan.stable;
    const isSame = this.#app.generationOf({ specVersion: target.version }) === this.#app.generationOf(record);
    const plan: Plan = { target, fallback, after: record.progress.containersMade };
    this.#open("deploy", plan);
    this.#changing(() => {
      this.#instances.tryVersion(undefined);
      this.#service.moveIfFits(target.queue);
      if (isSame) this.#service.settleOn(target);
      else this.#instances.tryVersion(target.version);
      this.#aim();
      const { canary } = this.#instances.policy;
      if (hasCanaries && !isSame && canary > 0) this.#limitTo(canary);
    });
  }

  restart(index: number | undefined): void {
    this.#open("restart", { target: this.#plan.stable, after: this.#app.record.progress.containersMade, index });
    this.#changing(() => this.#aim());
  }

  promote(): void {
    this.#plan.amend({ canaries: undefined });
    this.#enter("rolling");
  }

  /** Goes back to the version before, if there is one. */
  fail(message: string, container?: ContainerRecord): void {
    const { record } = this.#app;
    const [rollout, { fallback, target }] = [this.#plan.rollout, this.#plan.current];
    Object.assign(rollout, { message, failedContainerId: container?.id ?? null });
    if (rollout.kind === "restart") {
      this.#changing(() => this.#callOffRestart());
      this.#enter("failed");
    } else if (!fallback) {
      this.#enter("failed");
      const outcome = { state: "failed", reason: "deployFailed", exitCode: null } as const;
      const why = `version ${target.version} did not become ready: ${message}`;
      this.#applications.conclude(this.#app, { ...outcome, message: why }, "killed");
    } else {
      const news = `is being rolled back from version ${target.version} to ${fallback.version}: ${message}`;
      const rule = this.#app.spec(target.version).notify ?? this.#app.spec(fallback.version).notify;
      notify(this.#context, rule, { ...aboutApp(record), kind: "rolledBack", message: news });
      const problem = this.#problemWithQueueOf(fallback);
      if (problem) rollout.message += `; the service stays in queue ${record.queue}, since ${problem}`;
      const back = problem ? { ...fallback, queue: record.queue } : fallback;
      this.#plan.set({ target: back, after: record.progress.containersMade });
      this.#enter("rollingBack");
      this.#changing(() => {
        this.#service.settleOn(back);
        this.#aim();
      });
    }
  }

  scaled(instances: number): void {
    if (!this.isActive) return;
    const { target, fallback } = this.#plan.current;
    this.#plan.amend({ target: { ...target, instances }, fallback: fallback && { ...fallback, instances } });
  }

  /** The agent stops a container that is late for a check of the job's own, but not one that merely does not listen. */
  started(container: ContainerRecord): void {
    const { timers } = this.#context;
    const startedAt = startedTime(container);
    if (startedAt === null || !container.isChecked || !this.#plan.isOnTrial(container)) return;
    if (this.#app.spec(container.specVersion).launch.health) return;
    timers.giveUpAt(Math.max(startedAt, this.#resumedAt) + listening.startWithinMs, () => {
      if (container.readyAt !== undefined || container.exit || !this.#plan.isOnTrial(container)) return;
      this.fail(`instance ${container.index} did not listen on its first port within 2 minutes`, container);
      this.#applications.changed(this.#app);
    });
  }

  ended(container: ContainerRecord, exit: Exit): void {
    const { index, node, stopCause } = container;
    const isOwnFault = !isBlameless(exit) && exit.cause !== "lost";
    const isOnTrial = this.#plan.isOnTrial(container);
    // It may have been starting for longer than a replacement may wait.
    if (isOnTrial && container.startedAt !== null) this.#steps.restartClock(index);
    if (isOnTrial && isOwnFault && (exit.cause === "unhealthy" || !hasServed(container, this.#context.timers.now)))
      this.fail(describeFailure({ ...this.#app.record, failure: { index, nodeName: node.name, exit } }), container);
    else if (stopCause === "redeployed" && this.#instances.pendingAt(index))
      this.entitled.push(this.#instances.demandAt(index));
    this.review(index);
  }

  /** Call when something has become of that index. */
  review(index: number): void {
    if (this.#steps.endIfOver(index)) this.#plan.rollout.replaced++;
  }

  /** Follows every change of the service. */
  advance(): void {
    const { record } = this.#app;
    if (this.#isAdvancing) return;
    if (record.outcome) this.#giveUp(record.outcome.message);
    else if (this.isActive) this.#changing(() => this.#advance());
    if (this.#instances.candidate) this.#context.scheduler.demandChanged(this.#instances.candidate);
  }

  /** A scale-down reports each index that it removes, and the rollout must not act on a change that is half made. */
  #changing(change: () => void): void {
    const wasAdvancing = this.#isAdvancing;
    this.#isAdvancing = true;
    change();
    this.#isAdvancing = wasAdvancing;
  }

  #open(kind: Rollout["kind"], plan: Plan): void {
    const { record } = this.#app;
    this.#plan.set(plan);
    record.rollout = {
      number: (record.rollout?.number ?? 0) + 1,
      kind,
      version: plan.target.version,
      fallback: plan.fallback?.version ?? null,
      state: "rolling",
      replaced: 0,
      toReplace: 0,
      message: "",
      failedContainerId: null,
      startedAt: this.#context.timers.date,
      finishedAt: null,
    };
    this.#context.observer?.rolloutChanged(record);
  }

  #enter(state: RolloutState): void {
    this.#plan.rollout.state = state;
    if (!this.isActive) {
      this.#plan.rollout.finishedAt = this.#context.timers.date;
      this.#steps.clear();
      this.#plan.set(undefined);
      this.#ahead = [];
      this.#instances.tryVersion(undefined);
      this.#app.dropUnusedSpecs();
      this.#late.watch();
    }
    this.#context.observer?.rolloutChanged(this.#app.record);
  }

  /** What the new version has no use for keeps serving until the end. */
  #isOutdated(container: ContainerRecord): boolean {
    const { ledger } = this.#context;
    const { instances } = this.#plan.current.target;
    const demand = this.#instances.candidate ?? this.#app.instances;
    const isKept =
      instances === "per-node" ? suitsNode(ledger, demand, ledger.nodeOf(container)) : container.index < instances;
    const isLive = comesBack(container) || (isOutgoing(container) && !this.#late.isHeldUp(container));
    return isKept && isLive && !this.#plan.isCurrent(container);
  }

  /** Turns the steps that are under way toward the present target, and finds the rest. */
  #aim(): void {
    this.#fillingSince = undefined;
    for (const { index } of this.#steps.all) this.#begin(index);
    this.#plan.rollout.replaced = 0;
    this.#survey();
    this.#tickSoon();
  }

  /** What a superseded deploy has begun, or has given the same containers, counts among the canaries. */
  #limitTo(canary: number): void {
    const done = [...this.#app.containers].filter(
      (each) => comesBack(each) && this.#plan.isCurrent(each) && !this.#steps.has(each.index),
    ).length;
    this.#plan.rollout.replaced += done;
    this.#plan.rollout.toReplace += done;
    this.#plan.amend({ canaries: Math.max(0, canary - done - this.#steps.size) });
  }

  #survey(): void {
    const outdated = [...this.#app.containers].filter((each) => this.#isOutdated(each) && !this.#steps.has(each.index));
    // Those that serve nobody go first, and then those of a version that was given up.
    const stable = this.#app.generationOf(this.#app.record);
    const worth = (each: ContainerRecord): number =>
      !isReady(each) ? 0 : this.#app.generationOf(each) === stable ? 2 : 1;
    this.#ahead = outdated.sort((a, b) => worth(b) - worth(a) || b.index - a.index).map(({ index }) => index);
    this.#plan.rollout.toReplace = this.#plan.rollout.replaced + this.#steps.size + this.#ahead.length;
  }

  #begin(index: number): void {
    const { ledger } = this.#context;
    const app = this.#app;
    const { candidate } = this.#instances;
    const node = ledger.nodes.get(
      this.#instances.pendingAt(index)?.nodeId ?? this.#instances.staying(index)?.node.id ?? "",
    );
    // An earlier deploy has begun on a node that this version will leave, so until then that node gets the stable one.
    if (candidate && app.record.perNode && node && !suitsNode(ledger, candidate, node))
      this.#steps.begin(index, app.instances, (each) => app.generationOf(each) === app.generationOf(app.record));
    else this.#steps.begin(index, candidate ?? app.instances, (each) => this.#plan.isCurrent(each));
    this.#service.handOver(index);
    this.review(index);
  }

  #advance(): void {
    const { parallel } = this.#instances.policy;
    // An instance may have come back as the old version, or a new server may not have looked yet.
    if (this.#steps.size + this.#ahead.length === 0 && this.#fillingSince === undefined) this.#survey();
    while (
      this.#steps.size < Math.min(parallel, stepsAtOnce) &&
      this.#ahead.length > 0 &&
      this.#plan.current.canaries !== 0
    ) {
      const index = present(this.#ahead.pop(), "an index");
      if (this.#steps.has(index) || !this.#instances.at(index).some((each) => this.#isOutdated(each))) continue;
      const { canaries } = this.#plan.current;
      if (canaries !== undefined) this.#plan.amend({ canaries: canaries - 1 });
      this.#begin(index);
    }
    this.#tickSoon();
    if (this.#steps.size > 0) return;
    if (this.#plan.current.canaries !== undefined && this.#plan.rollout.replaced > 0) {
      if (this.#plan.rollout.state === "rolling") this.#enter("awaitingPromotion");
    } else if (this.#ahead.length === 0) {
      this.#complete();
    }
  }

  #complete(): void {
    const { record, ready } = this.#app;
    const { kind, state } = this.#plan.rollout;
    if (this.#fillingSince === undefined) {
      this.#survey();
      if (this.#ahead.length > 0) return;
    }
    const { candidate } = this.#instances;
    if (candidate && this.#leavesEveryNode(candidate)) {
      this.fail("no node matches its placement and is large enough for it");
      return;
    }
    const problem = candidate && this.#problemWithQueueOf(this.#plan.current.target);
    if (problem) {
      this.fail(`it can no longer move to its new queue, since ${problem}`);
      return;
    }
    if (candidate) {
      this.#plan.amend({ canaries: undefined });
      this.#service.settleOn(this.#plan.current.target);
    }
    if (kind === "deploy" && state !== "rollingBack" && ready.size < record.progress.instances)
      this.#fillingSince ??= this.#context.timers.now;
    else this.#enter(state === "rollingBack" ? "rolledBack" : "succeeded");
  }

  /** Since the deploy was checked, the queue may have filled up, or the service may have been scaled. */
  #problemWithQueueOf({ queue, version, instances }: Target): string | undefined {
    const { ledger } = this.#context;
    const to = ledger.queues.atPath(queue);
    return to && problemWithNewVersion(ledger, this.#app, to, this.#app.spec(version).resources, instances);
  }

  /** A per-node version that suits no node would have nothing to fail, and would stop every instance. */
  #leavesEveryNode(candidate: Demand): boolean {
    const { ledger } = this.#context;
    const { record, ready } = this.#app;
    return (
      record.perNode && ready.size > 0 && ![...ledger.nodes.values()].some((node) => suitsNode(ledger, candidate, node))
    );
  }

  #tickSoon(): void {
    const { timers } = this.#context;
    const isIdle = this.#plan.rollout.state === "awaitingPromotion" && !this.#instances.candidate?.pending.size;
    if (this.#tick || isIdle) return;
    this.#tick = timers.at(timers.now + tickMs, () => {
      this.#tick = undefined;
      if (!this.isActive || this.#app.record.outcome) return;
      const before = JSON.stringify([this.#app.record, this.#steps.size, this.#app.ready.size]);
      this.#changing(() => this.#reviewWaiting());
      this.advance();
      // Most ticks change nothing, and then cost no write.
      if (JSON.stringify([this.#app.record, this.#steps.size, this.#app.ready.size]) === before)
        this.#context.scheduler.demandChanged(this.#app.instances);
      else this.#applications.changed(this.#app);
    });
  }

  #reviewWaiting(): void {
    const failure = this.#stalls.reviewSteps(this.#resumedAt);
    if (failure) this.fail(failure);
    const rest = failure ? undefined : this.#stalls.whyTheRestWait(this.#fillingSince);
    if (!rest) return;
    this.#plan.rollout.message = rest;
    this.#enter("succeeded");
  }

  /** What it was about to replace goes on, and an instance that has lost its old container starts again as usual. */
  #callOffRestart(): void {
    const { after } = this.#plan.current;
    for (const { index } of this.#steps.all) {
      const hasOld = this.#instances.at(index).some(({ number, stopCause }) => number <= after && !stopCause);
      if (hasOld) this.#steps.begin(index, this.#app.instances, ({ number }) => number <= after);
      this.#service.handOver(index);
    }
  }

  #giveUp(why: string): void {
    if (!this.isActive) return;
    this.#plan.rollout.message = `the service has stopped: ${why}`;
    this.#enter("failed");
  }
}

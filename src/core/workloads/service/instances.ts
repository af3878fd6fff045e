import type { PendingInstance } from "../../../model/application.ts";
import { type ContainerRecord, isLeaving, isReady, type StopCause } from "../../../model/container.ts";
import { defaultDrainMs, type UpdatePolicy } from "../../../model/rollout.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { stopContainer } from "../../apps/containers.ts";
import { InstanceDemand } from "../../apps/instance-demand.ts";
import { followNodes } from "../../apps/per-node.ts";
import type { Context } from "../../context.ts";
import { PendingInstances } from "../../scheduling/pending/pending-instances.ts";
import { CandidateDemand } from "./candidate-demand.ts";

/**
 * One service's instances by index, so that a change to one looks at no other. An index that is wanted has exactly one
 * container that stays or one pending instance, and any number of containers that are on their way out.
 */
export class Instances {
  /** Set while a deploy tries a version beside the stable one. */
  candidate: CandidateDemand | undefined;
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  readonly #byIndex = new Map<number, Set<ContainerRecord>>();
  readonly #candidates: PendingInstances;

  constructor(context: Context, applications: Applications, app: App) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    this.#candidates = new PendingInstances(app.stored, context.timers, "candidate.");
    for (const container of app.containers) {
      this.add(container);
      this.#awaitRetirement(container);
    }
  }

  /** That of the version which is being deployed, so that a deploy can mend it. */
  get policy(): Required<UpdatePolicy> {
    const { record } = this.#app;
    const { workload } = this.#app.spec(this.candidate?.version ?? record.specVersion);
    // Only a named service is in the lists from which load balancers take their addresses.
    const drainMs = record.isOfJob && record.resources.counts.ports ? defaultDrainMs : 0;
    return { parallel: 1, canary: 0, drainMs, ...(workload.kind === "service" && workload.update) };
  }

  add(container: ContainerRecord): void {
    getOrAdd(this.#byIndex, container.index, () => new Set()).add(container);
  }

  remove(container: ContainerRecord): void {
    const siblings = this.#byIndex.get(container.index);
    if (siblings?.delete(container) && siblings.size === 0) this.#byIndex.delete(container.index);
  }

  at(index: number): ContainerRecord[] {
    return [...(this.#byIndex.get(index) ?? [])];
  }

  /** A preempted container counts, since its instance starts again. */
  staying(index: number): ContainerRecord | undefined {
    return this.at(index).find(comesBack);
  }

  outgoing(index: number): ContainerRecord[] {
    return this.at(index).filter(isOutgoing);
  }

  pendingAt(index: number): PendingInstance | undefined {
    return this.#candidates.at(index) ?? this.#app.instances.pending.at(index);
  }

  /** The demand in which that index waits. */
  demandAt(index: number): InstanceDemand {
    return this.candidate?.pending.at(index) ? this.candidate : this.#app.instances;
  }

  /** The demand for another container like this one. A version that has been given up comes back as the stable one. */
  demandLike(container: ContainerRecord): InstanceDemand {
    const { candidate } = this;
    const isCandidate =
      candidate && this.#app.generationOf(container) === this.#app.generationOf({ specVersion: candidate.version });
    return isCandidate ? candidate : this.#app.instances;
  }

  /** Only a drain is worth passing the queue's maximum for. */
  want(instance: PendingInstance, demand: InstanceDemand): void {
    const { ledger } = this.#context;
    const { index } = instance;
    const containers = this.at(index);
    const isDrained = (old: ContainerRecord): boolean =>
      old.superseded && ledger.nodeOf(old).record.mode === "draining" && this.demandLike(old) === demand;
    const stable = this.#app.instances.pending;
    const attempt = Math.max(
      instance.attempt,
      stable.firstAttemptOf(index),
      ...containers.map((each) => each.attempt + 1),
    );
    (demand === this.candidate ? stable : this.#candidates).take(index);
    demand.pending.add({ ...instance, attempt, replaces: containers.some(isDrained) || undefined });
  }

  /** The index has a container again, or is no longer wanted. */
  withdraw(index: number): void {
    const last = Math.max(
      0,
      (this.#candidates.at(index)?.attempt ?? 0) - 1,
      ...this.at(index).map(({ attempt }) => attempt),
    );
    this.#candidates.take(index);
    this.#app.instances.pending.withdraw(index, last);
  }

  /** It goes on serving until its replacement is ready. */
  supersede(container: ContainerRecord): void {
    this.#amend(container, { superseded: true });
  }

  reinstate(container: ContainerRecord): void {
    this.withdraw(container.index);
    this.#amend(container, { superseded: false, retiring: undefined });
  }

  /** Takes it out of the rotation now, and stops it when load balancers have had time to notice. */
  retire(container: ContainerRecord, cause: StopCause): void {
    if (container.retiring) return;
    const drainMs = isReady(container) ? this.policy.drainMs : 0;
    if (drainMs === 0) stopContainer(this.#context, container, cause);
    else this.#amend(container, { superseded: true, retiring: { at: this.#context.timers.now + drainMs, cause } });
    this.#awaitRetirement(container);
  }

  /** With no version, what waits for the candidate goes back to the stable one. */
  tryVersion(version: number | undefined): void {
    const { ledger, scheduler } = this.#context;
    const app = this.#app;
    if (this.candidate) {
      scheduler.withdraw(this.candidate);
      app.workerDemands.delete(this.candidate);
    }
    this.candidate =
      version === undefined
        ? undefined
        : new CandidateDemand(app, version, app.spec(version), this.#candidates, app.instances.footprint);
    if (this.candidate) app.workerDemands.add(this.candidate);
    if (this.candidate || this.#candidates.size === 0) return;
    for (const instance of this.#candidates.all) this.want(instance, app.instances);
    if (app.record.perNode && !app.record.outcome) followNodes(ledger, app, ledger.nodes.values());
  }

  /** From now on, every new container runs this version. */
  settleOn(version: number): void {
    const app = this.#app;
    const spec = app.spec(version);
    const { workload, resources, placement, timeoutMs, launch } = spec;
    const { pending, footprint } = app.instances;
    const isNew = app.generationOf({ specVersion: version }) !== app.generationOf(app.record);
    this.#context.scheduler.withdraw(app.instances);
    Object.assign(app.record, { specVersion: version, workload, resources, placement, timeoutMs });
    if (!launch.image) app.record.image = undefined;
    app.instances = new InstanceDemand(app, version, spec, pending, footprint);
    this.tryVersion(undefined);
    // The pauses were earned by another version.
    if (isNew)
      for (const instance of pending.all) pending.add({ ...instance, failures: 0, notBefore: 0, failedOn: undefined });
  }

  *fromHighestIndex(): Generator<ContainerRecord> {
    for (let index = this.#app.record.progress.instances - 1; index >= 0; index--)
      yield* this.at(index).filter((container) => !isLeaving(container));
  }

  #awaitRetirement(container: ContainerRecord): void {
    const { retiring } = container;
    if (!retiring) return;
    this.#context.timers.at(retiring.at, () => {
      // It may have been reinstated, or have ended, meanwhile.
      if (container.retiring !== retiring || container.exit) return;
      stopContainer(this.#context, container, retiring.cause);
      this.#applications.changed(this.#app);
    });
  }

  #amend(container: ContainerRecord, change: Partial<Pick<ContainerRecord, "superseded" | "retiring">>): void {
    this.#context.ledger.amendContainer(container, change);
    this.#context.journal.containers.add(container);
  }
}

/** Whether it waits for its replacement. */
export function isOutgoing({ superseded, retiring, stopCause }: ContainerRecord): boolean {
  return superseded && !retiring && !stopCause;
}

/** Whether its instance starts again when it ends. */
export function comesBack({ superseded, stopCause }: ContainerRecord): boolean {
  return !superseded && stopCause !== "scaledDown" && stopCause !== "replaced";
}

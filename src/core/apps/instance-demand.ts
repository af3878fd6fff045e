import { type JobSpec, type PendingInstance, sizeOfRanges } from "../../model/application.ts";
import type { Range } from "../../model/resources.ts";
import { Demand, type DemandOwner } from "../scheduling/demand.ts";
import type { Footprint } from "../scheduling/ledger/footprint.ts";
import type { PendingInstances } from "../scheduling/pending/pending-instances.ts";

/** While this many instances pause before a retry, no fresh one starts: it would most likely fail too. */
const mostPaused = 1000;

/** The demand for an application's own instances, in one version of its spec. */
export class InstanceDemand extends Demand {
  readonly version: number;
  override readonly pending: PendingInstances;
  /** The ids of the applications that have yet to succeed before any instance may start. */
  awaited: readonly string[] = [];
  /** The instances above `nextIndex` that need not run, the nearest last. */
  readonly #doneAhead: Range[];
  #countAhead: number;

  constructor(
    owner: DemandOwner,
    version: number,
    { resources, placement, launch, done = [] }: JobSpec,
    pending: PendingInstances,
    footprint?: Footprint,
  ) {
    super(owner, resources, placement, owner.traits, launch.image, footprint);
    this.version = version;
    this.pending = pending;
    this.#doneAhead = done.filter(([, last]) => last >= this.record.progress.nextIndex).reverse();
    this.#countAhead = sizeOfRanges(this.#doneAhead);
    this.#skipDone();
  }

  get waitingInstances(): number {
    const { progress, outcome } = this.record;
    return outcome ? 0 : this.pending.size + Math.max(0, progress.instances - progress.nextIndex - this.#countAhead);
  }

  override get startableInstances(): number {
    return Math.min(this.waitingInstances, this.#allowance);
  }

  get #allowance(): number {
    return this.awaited.length > 0 ? 0 : Math.max(0, this.owner.traits.maxRunning - this.containers.size);
  }

  /** Those that have run before go first. */
  nextInstance(accept?: (instance: PendingInstance) => boolean): PendingInstance | undefined {
    if (this.#allowance === 0) return undefined;
    const { nextIndex: index, instances } = this.record.progress;
    const again = this.pending.next(accept);
    // A long scale-down has yet to remove this one.
    if (again && index > instances && again.index >= instances) return undefined;
    if (again || index >= instances || this.pending.size >= mostPaused) return again;
    return { index, attempt: this.pending.firstAttemptOf(index), failures: 0, notBefore: 0 };
  }

  /** The instance has been given a container. */
  take({ index }: PendingInstance): void {
    if (!this.pending.take(index)) this.record.progress.nextIndex++;
    this.#skipDone();
  }

  #skipDone(): void {
    const { progress } = this.record;
    const [first, last] = this.#doneAhead.at(-1) ?? [];
    if (first !== progress.nextIndex || last === undefined) return;
    this.#doneAhead.pop();
    this.#countAhead -= last - first + 1;
    progress.nextIndex = last + 1;
  }
}

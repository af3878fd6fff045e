import type { JobSpec, PendingInstance } from "../../model/application.ts";
import { Demand, type DemandOwner } from "../scheduling/demand.ts";
import type { PendingInstances } from "../scheduling/pending/pending-instances.ts";

/** While this many instances pause before a retry, no fresh one starts: it would most likely fail too. */
const mostPaused = 1000;

/** The demand for an application's own instances, in one version of its spec. */
export class InstanceDemand extends Demand {
  override readonly pending: PendingInstances;

  constructor(owner: DemandOwner, { resources, placement, launch }: JobSpec, pending: PendingInstances) {
    super(owner, resources, placement, owner.traits, launch.image);
    this.pending = pending;
  }

  get waitingInstances(): number {
    const { progress, outcome } = this.record;
    return outcome ? 0 : this.pending.size + Math.max(0, progress.instances - progress.nextIndex);
  }

  /** Those that have run before go first. */
  nextInstance(accept?: (instance: PendingInstance) => boolean): PendingInstance | undefined {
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
  }
}

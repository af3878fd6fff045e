import type { PendingInstance } from "../../../model/application.ts";
import { InstanceDemand } from "../../apps/instance-demand.ts";

/** For the version that a deploy is trying. It has only replacements: an index that was never placed is the stable version's. */
export class CandidateDemand extends InstanceDemand {
  /** Tells it from the stable version's demand. */
  override readonly ownSerial = 1;

  override get waitingInstances(): number {
    return this.record.outcome ? 0 : this.pending.size;
  }

  override nextInstance(accept?: (instance: PendingInstance) => boolean): PendingInstance | undefined {
    return this.pending.next(accept);
  }
}

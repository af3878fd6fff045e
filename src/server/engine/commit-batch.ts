import type { Cluster } from "../../core/cluster.ts";
import type { Rejection } from "../../model/errors.ts";
import type { Drift } from "../../model/time.ts";
import type { Write } from "../../storage/state/batches.ts";
import type { MachineTime } from "./time/machine-time.ts";

/** Changes that will be committed together, and the callers who wait for that. */
export class Batch {
  readonly writes: Write[] = [];
  /** The steps that have yet to run, each with the time at which it came. */
  readonly deferred: { step: (cluster: Cluster) => void; now: number; drift: Drift }[] = [];
  readonly openedAt: number;
  readonly #machine: MachineTime;
  resolve: () => void = () => {};
  reject: (error: Rejection) => void = () => {};
  readonly done = new Promise<void>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  hurry: () => void = () => {};
  readonly #hurried = new Promise<void>((resolve) => {
    this.hurry = resolve;
  });

  constructor(machine: MachineTime) {
    this.#machine = machine;
    this.openedAt = machine.monotonic();
    // Agents' reports wait for nothing, so a failed batch may have no listener.
    this.done.catch(() => {});
  }

  /** Nobody is left to hear of a step's refusal, so that counts as a fault. */
  runDeferred(cluster: Cluster): void {
    if (this.deferred.length === 0) return;
    try {
      for (const { step, now, drift } of this.deferred.splice(0)) {
        cluster.advanceTo(now, drift);
        step(cluster);
      }
    } catch (cause) {
      throw new Error("a deferred step failed", { cause });
    }
  }

  async untilDue(at: number): Promise<void> {
    const waitMs = at - this.#machine.monotonic();
    if (waitMs < 1) return;
    const cancel = this.#machine.after(waitMs, this.hurry);
    await this.#hurried;
    cancel();
  }
}

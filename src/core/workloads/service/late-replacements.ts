import type { ContainerRecord } from "../../../model/container.ts";
import { isActive } from "../../../model/rollout.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";
import type { Timer } from "../../timers.ts";
import { type Instances, isOutgoing } from "./instances.ts";
import type { Steps } from "./steps.ts";

const tickMs = 10_000;

/**
 * A per-node instance cannot be replaced while its node is frozen or has a problem, and some node of a large cluster always is.
 * A rollout goes on without it. The old container serves on, and its replacement waits for the node.
 */
export class LateReplacements {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  readonly #instances: Instances;
  readonly #steps: Steps;
  #tick: Timer | undefined;

  constructor(context: Context, applications: Applications, app: App, instances: Instances, steps: Steps) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    this.#instances = instances;
    this.#steps = steps;
  }

  /** Whether a rollout has asked for its replacement, and its node cannot start that. */
  isHeldUp(container: ContainerRecord): boolean {
    if (!this.#app.record.perNode || !isOutgoing(container) || !this.#instances.pendingAt(container.index))
      return false;
    const { record, problem } = this.#context.ledger.nodeOf(container);
    return record.mode === "frozen" || Boolean(problem);
  }

  /** Call when no rollout is under way. A replacement that does not fit beside the old container needs that to make way. */
  watch(): void {
    const { timers } = this.#context;
    if (this.#tick || !this.#app.record.perNode || this.#waiting().length === 0) return;
    this.#tick = timers.at(timers.now + tickMs, () => {
      this.#tick = undefined;
      if (isActive(this.#app.record.rollout) || this.#app.record.outcome) return;
      // One that has failed beside the old container is no reason to stop that.
      const madeWay = this.#waiting().filter(({ index, failures }) => failures === 0 && this.#steps.makeWay(index));
      if (madeWay.length > 0) this.#applications.changed(this.#app);
      this.watch();
    });
  }

  #waiting() {
    return this.#app.instances.pending.all.filter(({ index }) => this.#instances.outgoing(index).length > 0);
  }
}

import { type ContainerRecord, type Exit, succeeded } from "../../model/container.ts";
import type { Context } from "../context.ts";
import { Avoidance } from "../scheduling/placement/avoidance.ts";
import type { Timer } from "../timers.ts";
import { wasHealthy } from "../workloads/retries.ts";
import type { App } from "./app.ts";
import type { InstanceDemand } from "./instance-demand.ts";

const reviewEveryMs = 1000;

/** Keeps each application away from the nodes that fail it, and lets it back. */
export class FailingNodes {
  readonly #context: Context;
  /** A new version of a service starts afresh. */
  readonly #byDemand = new WeakMap<InstanceDemand, Avoidance>();
  readonly #reviews = new WeakMap<App, Timer>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** For an application's own instance, before its progress counts the end. The caller then tells the scheduler. */
  containerEnded(app: App, container: ContainerRecord, exit: Exit): void {
    const { ledger, timers, scheduler } = this.#context;
    const { perNode, progress, placement } = app.record;
    // Of a gang, only the first to fail says anything about its node.
    if (perNode || (placement.gang && app.instances.pending.size > 0)) return;
    if (app.generationOf(container) !== app.generationOf(app.record)) return;
    const node = ledger.nodeOf(container);
    if (app.traits.isLongRunning ? wasHealthy(container, timers.now) : succeeded(exit)) {
      this.#byDemand.get(app.instances)?.noteSuccess(node);
    } else if (Avoidance.isFailure(exit) && node.takesWork) {
      const avoidance = this.#byDemand.get(app.instances) ?? new Avoidance(app.instances, progress.succeeded);
      this.#byDemand.set(app.instances, avoidance);
      app.instances.avoidance = avoidance;
      if (!avoidance.noteFailure(ledger, container)) return;
      // It leaves the scheduling class of its like, which may still use the node.
      scheduler.withdraw(app.instances);
      avoidance.avoid(node, timers.now);
      this.#reviewSoon(app);
    }
  }

  #review(app: App): void {
    const { ledger, timers, scheduler } = this.#context;
    const avoidance = this.#byDemand.get(app.instances);
    this.#reviews.delete(app);
    if (!avoidance || app.record.outcome) return;
    const pardoned = avoidance.pardonable(ledger, timers.now);
    if (pardoned.length > 0) {
      scheduler.withdraw(app.instances);
      for (const node of pardoned) avoidance.nodes.delete(node);
      scheduler.demandChanged(app.instances);
    }
    this.#reviewSoon(app);
  }

  #reviewSoon(app: App): void {
    const { timers } = this.#context;
    if (!app.instances.avoidsNodes || this.#reviews.has(app)) return;
    this.#reviews.set(
      app,
      timers.at(timers.now + reviewEveryMs, () => this.#review(app)),
    );
  }
}

import { type AppRecord, dependenciesOf, describeFailedDependency } from "../../../model/application.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";

/**
 * Holds jobs back until those that they come after have succeeded. Nothing is stored: a job fails in the same commit as
 * its dependency, so one that is live waits for exactly those that are live too.
 */
export class Dependencies {
  readonly #context: Context;
  readonly #applications: Applications;
  /** By the id of the application that they wait for. */
  readonly #waiting = new Map<string, Set<App>>();
  /** A failure can run down a chain that is longer than the stack is deep. */
  readonly #ended: AppRecord[] = [];

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
  }

  adopt(app: App): void {
    const live = dependenciesOf(app.record).filter((id) => this.#context.ledger.apps.has(id));
    if (live.length === 0) return;
    for (const id of live) getOrAdd(this.#waiting, id, () => new Set()).add(app);
    app.instances.awaited = live;
    this.#context.scheduler.demandChanged(app.instances);
  }

  /** For an application of any kind. */
  finished(app: App): void {
    for (const id of app.instances.awaited) this.#waiting.get(id)?.delete(app);
    if (!this.#waiting.has(app.record.id) || this.#ended.push(app.record) > 1) return;
    for (const record of this.#ended) this.#release(record);
    this.#ended.length = 0;
  }

  #release(ended: AppRecord): void {
    const waiting = [...(this.#waiting.get(ended.id) ?? [])];
    this.#waiting.delete(ended.id);
    for (const app of waiting) {
      if (ended.state === "succeeded") app.instances.awaited = app.instances.awaited.filter((id) => id !== ended.id);
      else {
        const message = `it never ran, because ${describeFailedDependency(ended)}`;
        app.record.outcome ??= { state: "failed", reason: "dependencyFailed", message, exitCode: null };
      }
      this.#applications.changed(app);
    }
  }
}

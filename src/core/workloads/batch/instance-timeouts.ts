import { type ContainerRecord, startedTime } from "../../../model/container.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";
import type { Timer } from "../../timers.ts";

/** Stops each attempt that runs for longer than its job allows. The time for its files and its image does not count. */
export class InstanceTimeouts {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #timers = new Map<ContainerRecord, Timer>();

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
  }

  start(app: App, container: ContainerRecord, timeoutMs: number | undefined): void {
    const startedAt = startedTime(container);
    if (timeoutMs === undefined || startedAt === null) return;
    const timer = this.#context.timers.at(startedAt + timeoutMs, () => {
      if (container.stopCause) return;
      this.#applications.stop(container, "instanceTimeout");
      this.#applications.changed(app);
    });
    this.#timers.set(container, timer);
  }

  cancel(container: ContainerRecord): void {
    this.#context.timers.cancel(this.#timers.get(container));
    this.#timers.delete(container);
  }
}

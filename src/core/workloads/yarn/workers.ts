import { type ContainerRecord, placedTime, type Run, type StopCause } from "../../../model/container.ts";
import type { LaunchSpec } from "../../../model/launch.ts";
import { type Allocation, AmRefusal, allocationExpiryMs } from "../../../model/yarn.ts";
import { currentAttempt } from "../../../model/yarn-attempts.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { createContainer, extendToRun, launchWorker } from "../../apps/containers.ts";
import type { Context } from "../../context.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { Timer } from "../../timers.ts";
import type { Ask } from "./ask.ts";

const longestNoticeMs = 15_000;

/** A run shares one. `left` counts the containers to which it still applies. */
interface Deadline {
  timer: Timer;
  left: number;
}

/** The containers that one application's AMs have asked for, from their allocation to their end. */
export class Workers {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #app: App;
  /** When each is stopped, unless its AM launches or releases it first. */
  readonly #deadlines = new Map<ContainerRecord, Deadline>();
  readonly #preempted = new Set<ContainerRecord>();

  constructor(context: Context, applications: Applications, app: App) {
    this.#context = context;
    this.#applications = applications;
    this.#app = app;
    for (const container of app.containers) {
      if (container.state === "granted") this.#awaitLaunch([container]);
      if (!container.allocation || container.stopCause !== "preempted") continue;
      this.#preempted.add(container);
      this.#stopAt([container], context.timers.now, "preempted");
    }
  }

  /** The ids of those that are about to be stopped for another queue's guarantee. */
  get preempted(): string[] {
    return [...this.#preempted].flatMap(({ id, stopCause }) => (stopCause === "preempted" ? id : []));
  }

  allocate({ resources, wanted: { priority, requestId } }: Ask, node: Node, count: number): Run {
    const { record } = this.#app;
    const instance = { index: record.progress.containersMade + 1, attempt: currentAttempt(record), failures: 0 };
    const allocation = { priority, requestId, launched: false };
    const container = createContainer(this.#context, this.#app, node, resources, instance, { allocation });
    const run = extendToRun(this.#context, container, count);
    this.#awaitLaunch(run);
    return run;
  }

  /** Nothing, when it has been launched before. */
  launch(containerId: string, launch: LaunchSpec): ContainerRecord | undefined {
    const container = this.#find(containerId);
    if (!container?.allocation)
      throw new AmRefusal("noSuchContainer", `${containerId} has ended, or was never granted`);
    if (container.state !== "granted") return undefined;
    this.#clearDeadline(container);
    container.allocation.launched = true;
    launchWorker(this.#context, container, launch);
    this.#applications.record(this.#app);
    return container;
  }

  /** Returns whether there was such a worker. The caller goes on to `changed`. */
  stop(containerId: string, cause: StopCause): boolean {
    const container = this.#find(containerId);
    if (container) this.#applications.stop(container, cause);
    return container !== undefined;
  }

  /**
   * The AM is told first, so that it can save the worker's results or release it. False for what has no work to save.
   */
  giveNotice(container: ContainerRecord): boolean {
    const { ledger, journal, timers } = this.#context;
    if (!container.allocation?.launched) return false;
    if (container.stopCause) return true;
    ledger.amendContainer(container, { stopCause: "preempted" });
    journal.containers.add(container);
    this.#preempted.add(container);
    this.#stopAt([container], timers.now + Math.min(longestNoticeMs, ledger.settings.preemptAfterMs), "preempted");
    return true;
  }

  ended(container: ContainerRecord): void {
    this.#clearDeadline(container);
    this.#preempted.delete(container);
  }

  #find(containerId: string): ContainerRecord | undefined {
    const container = this.#context.ledger.containers.get(containerId);
    return container?.allocation && container.appId === this.#app.record.id ? container : undefined;
  }

  #awaitLaunch(run: Run): void {
    this.#stopAt(run, placedTime(run[0]) + allocationExpiryMs, "expired");
  }

  #stopAt(containers: readonly ContainerRecord[], at: number, cause: "expired" | "preempted"): void {
    const timer = this.#context.timers.giveUpAt(at, () => {
      for (const container of containers) {
        if (this.#deadlines.get(container) !== deadline || container.state === "stopping") continue;
        this.#applications.stop(container, cause);
        this.#applications.changed(this.#app);
      }
    });
    const deadline: Deadline = { timer, left: containers.length };
    for (const container of containers) {
      this.#clearDeadline(container);
      this.#deadlines.set(container, deadline);
    }
  }

  #clearDeadline(container: ContainerRecord): void {
    const deadline = this.#deadlines.get(container);
    if (!deadline) return;
    this.#deadlines.delete(container);
    if (--deadline.left === 0) this.#context.timers.cancel(deadline.timer);
  }
}

export function allocationOf({ id, node, resources, placedAt, allocation }: ContainerRecord): Allocation {
  const { priority, requestId } = present(allocation, "an allocation");
  return { id, node, resources, placedAt, priority, requestId };
}

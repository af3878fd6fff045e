import type { AppDescription } from "../../../model/application.ts";
import type { ContainerRecord } from "../../../model/container.ts";
import { isActive, type Rollout } from "../../../model/rollout.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { StoredValue } from "../../stored-maps.ts";
import { comesBack } from "./instances.ts";
import type { Steps } from "./steps.ts";

/** A version, with the settings that take effect once every instance runs it. */
export interface Target extends Pick<AppDescription, "queue" | "priority" | "tags"> {
  version: number;
  instances: number | "per-node";
}

/** What a rollout needs beside the part that users see. */
export interface Plan {
  target: Target;
  fallback?: Target;
  /** The number of the last container that was placed before it began. */
  after: number;
  /** For the restart of one instance. */
  index?: number;
  /** How many more instances it may begin on before it needs a promotion. */
  canaries?: number;
  /** It has had to stop an old instance first, and so no longer waits for capacity before it does. */
  isCramped?: true;
}

/** Where a service's rollout is going, and which containers are there already. It is stored, so that a new server goes on with it. */
export class RolloutPlan {
  readonly #app: App;
  readonly #steps: Steps;
  readonly #stored: StoredValue<Plan>;

  constructor(app: App, steps: Steps) {
    this.#app = app;
    this.#steps = steps;
    this.#stored = app.stored.openValue("rollout");
  }

  get isActive(): boolean {
    return isActive(this.#app.record.rollout);
  }

  /** Nothing, between two rollouts. */
  get stored(): Plan | undefined {
    return this.#stored.get();
  }

  get rollout(): Rollout {
    return present(this.#app.record.rollout, "a rollout");
  }

  get current(): Plan {
    return present(this.#stored.get(), "a rollout's plan");
  }

  get stable(): Target {
    const { specVersion: version, queue, priority, tags, perNode, progress } = this.#app.record;
    return { version, queue, priority, tags, instances: perNode ? "per-node" : progress.instances };
  }

  set(plan: Plan | undefined): void {
    this.#stored.set(plan);
  }

  amend(change: Partial<Plan>): void {
    this.#stored.set({ ...this.current, ...change });
  }

  isCurrent(container: ContainerRecord): boolean {
    const { target, after, index = container.index } = this.current;
    if (this.rollout.kind === "restart") return container.number > after || container.index !== index;
    return this.#app.generationOf(container) === this.#app.generationOf({ specVersion: target.version });
  }

  /** Whether its failure is the rollout's. A rollback has nothing to go back to, and just goes on trying. */
  isOnTrial(container: ContainerRecord): boolean {
    if (!this.isActive || this.rollout.state === "rollingBack" || !comesBack(container)) return false;
    if (this.rollout.kind === "restart") return this.#steps.has(container.index) && this.isCurrent(container);
    return this.isCurrent(container) && (container.number > this.current.after || container.readyAt === undefined);
  }
}

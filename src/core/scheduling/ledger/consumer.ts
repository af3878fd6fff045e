import { addTo, amountOf, noResources, type ResourceName, type Resources, scaled } from "../../../model/resources.ts";
import { type Quotas, quotaOf } from "../../../model/settings.ts";

/** The limits of one queue, or those that each of its users has. */
export class Limits {
  readonly quotas: Quotas;
  readonly hasQuotas: boolean;
  readonly maxRunningApps: number | null;
  readonly amSharePercent: number | null;
  /** These two follow the cluster's size. */
  max = noResources();
  coordinators = noResources();

  constructor(quotas: Quotas, maxRunningApps: number | null, amSharePercent: number | null) {
    this.quotas = quotas;
    this.hasQuotas = Object.keys(quotas).length > 0;
    this.maxRunningApps = maxRunningApps;
    this.amSharePercent = amSharePercent;
  }
}

/** What holds capacity under limits: a queue with all below it, or one user's part of that. */
export abstract class Consumer {
  /** Of the queue. */
  abstract readonly path: string;
  abstract readonly user: string | undefined;
  readonly limits: Limits;
  readonly used = noResources();
  /** The part of `used` that does not end by itself. */
  readonly lasting = noResources();
  readonly reserved = noResources();
  readonly coordinatorsUsed = noResources();
  /** The part of `coordinatorsUsed` that belongs to coordinators which are sure to ask for more containers. */
  readonly expectingUsed = noResources();
  /** The live applications that have had a container, and those of them that do not end by themselves. */
  runningApps = 0;
  lastingApps = 0;
  /** The slots that are kept for applications which have yet to start. */
  reservedSlots = 0;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  get max(): Resources {
    return this.limits.max;
  }

  /** How many more applications may start. */
  get appSlots(): number {
    return (this.limits.maxRunningApps ?? Number.POSITIVE_INFINITY) - this.runningApps;
  }

  /**
   * The resource in which `wanted` would pass this consumer's own maximum, beside all that is `held`. Work without GPUs
   * does not wait because a lowered limit on GPUs is passed.
   */
  overMax(wanted: Resources, ...held: Resources[]): ResourceName | undefined {
    if (!this.limits.hasQuotas) return undefined;
    if (this.#passes("cpus", wanted, held)) return "cpus";
    if (this.#passes("mem", wanted, held)) return "mem";
    for (const name in wanted.counts) if (this.#passes(name, wanted, held)) return name;
    return undefined;
  }

  /** How much more of a resource it may take, beside what is `held`. */
  left(name: ResourceName, ...held: Resources[]): number {
    if (!quotaOf(this.limits.quotas, name)) return Number.POSITIVE_INFINITY;
    return held.reduce((left, each) => left - amountOf(each, name), amountOf(this.max, name));
  }

  /** How many instances of this size it may take, beside what is `held`. */
  timesLeft(size: Resources, ...held: Resources[]): number {
    const times = ["cpus", "mem", ...Object.keys(size.counts)].flatMap((name) =>
      amountOf(size, name) > 0 ? this.left(name, ...held) / amountOf(size, name) : [],
    );
    return Math.max(0, Math.floor(Math.min(...times)));
  }

  /**
   * One coordinator is always admitted, or a small share would shut the queue. With no share stated, those that will
   * ask for containers leave half of the maximum for them. `promised` is for coordinators that are taken to have started.
   */
  admitsCoordinator(resources: Resources, expectsWorkers: boolean, promised?: Resources): boolean {
    const { amSharePercent, coordinators } = this.limits;
    const isStated = amSharePercent !== null;
    const own = isStated ? this.coordinatorsUsed : this.expectingUsed;
    const used = promised ? addTo(scaled(own), promised) : own;
    if ((!isStated && !expectsWorkers) || used.memoryMiB === 0) return true;
    return (["milliCpu", "memoryMiB"] as const).every(
      (key) => used[key] + resources[key] <= (isStated ? coordinators[key] : this.max[key] / 2),
    );
  }

  #passes(name: ResourceName, wanted: Resources, held: Resources[]): boolean {
    return amountOf(wanted, name) > this.left(name, ...held);
  }
}

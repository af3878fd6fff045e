import { addTo, amountOf, noResources, type ResourceName, type Resources } from "../../../model/resources.ts";
import { type QueueSettings, quotaOf } from "../../../model/settings.ts";
import { Consumer, Limits } from "./consumer.ts";
import { resolveGuarantee, resolveMaximum } from "./quotas.ts";

/** A limit that holds for a queue, and the queue that sets it, which is that one or one above it. */
export interface Ceiling {
  value: number;
  path: string;
}

/** The kinds of resource that some work takes: always CPU and memory, and these. */
export type Kind = Pick<Resources, "counts">;
export const plainWork: Kind = { counts: {} };

export class Queue extends Consumer {
  readonly settings: QueueSettings;
  readonly path: string;
  readonly user = undefined;
  /** From the top level down to this queue. The root is in no lineage, since it has no limits. */
  readonly lineage: readonly Queue[];
  readonly children: Queue[] = [];
  readonly userLimits: Limits;
  readonly maxPriority: Ceiling | undefined;
  readonly maxTimeout: Ceiling | undefined;
  /** Whether a priority counts against other users' work too. Any user could give the highest, so that needs a limit. */
  readonly sharesPriority: boolean;
  guaranteed = noResources();

  constructor(settings: QueueSettings, hasTokens: boolean, parent?: Queue) {
    super(new Limits(settings.max, settings.maxRunningApps, settings.amSharePercent));
    const { path } = settings;
    const lower = (value: number | null, above: Ceiling | undefined): Ceiling | undefined =>
      value === null || (above && above.value < value) ? above : { value, path };
    this.settings = settings;
    this.path = path;
    this.lineage = parent ? [...parent.lineage, this] : [];
    this.userLimits = new Limits(settings.maxPerUser, settings.maxRunningAppsPerUser, settings.amSharePercent);
    this.maxPriority = lower(settings.maxPriority, parent?.maxPriority);
    this.maxTimeout = lower(settings.maxTimeoutMs, parent?.maxTimeout);
    this.sharesPriority = !hasTokens || this.maxPriority !== undefined;
    parent?.children.push(this);
  }

  get mayPreempt(): boolean {
    return this.lineage.some((queue) => queue.settings.preempt);
  }

  get limitsUsers(): boolean {
    return this.userLimits.hasQuotas || this.userLimits.maxRunningApps !== null;
  }

  cappedPriority(priority: number): number {
    return Math.min(priority, this.maxPriority?.value ?? priority);
  }

  /** Work that gives no timeout gets the queue's, unless it is not meant to end. */
  allowsTimeout(timeoutMs: number | null, isLongRunning: boolean): boolean {
    return !this.maxTimeout || (timeoutMs === null ? !isLongRunning : timeoutMs <= this.maxTimeout.value);
  }

  /** The nearest queue, from this one up, that states a guarantee for such work. */
  promisedFor({ counts }: Kind): Queue | undefined {
    const names = ["cpus", "mem", ...Object.keys(counts)];
    return this.lineage.findLast(({ settings }) => names.some((name) => quotaOf(settings.guaranteed, name)));
  }

  /** Whether such work is owed capacity, because the queue that guarantees it is below that guarantee. */
  isOwed(kind: Kind): boolean {
    return (this.promisedFor(kind)?.guaranteeRatio(kind) ?? 1) < 1;
  }

  /**
   * Below 1 while this use is under the guarantee in every guaranteed resource that such work takes. So idle GPUs do
   * not put work without GPUs first, and borrowed GPUs do not count against it.
   */
  guaranteeRatio({ counts }: Kind, use: Resources = this.used): number {
    const { milliCpu, memoryMiB } = this.guaranteed;
    let ratio = Math.max(milliCpu ? use.milliCpu / milliCpu : -1, memoryMiB ? use.memoryMiB / memoryMiB : -1);
    for (const name in counts) {
      const guaranteed = amountOf(this.guaranteed, name);
      if (guaranteed > 0) ratio = Math.max(ratio, amountOf(use, name) / guaranteed);
      else if (quotaOf(this.settings.guaranteed, name)) return Number.POSITIVE_INFINITY;
    }
    return ratio < 0 ? Number.POSITIVE_INFINITY : ratio;
  }

  /** Turns percents into amounts, here and below. */
  resize(guaranteeBase: Resources, parentMax: Resources): void {
    const { guaranteed, amSharePercent } = this.settings;
    const share = { percent: amSharePercent ?? 100 };
    this.limits.max = resolveMaximum(this.limits.quotas, parentMax);
    this.userLimits.max = resolveMaximum(this.userLimits.quotas, this.max);
    for (const limits of [this.limits, this.userLimits])
      limits.coordinators = resolveGuarantee({ cpus: share, mem: share }, { ...limits.max, counts: {} });
    const base = resolveGuarantee(guaranteed, guaranteeBase);
    const below = noResources();
    for (const child of this.children) {
      child.resize(base, this.max);
      addTo(below, child.guaranteed);
    }
    // Where a parent promises nothing itself, it promises what its children do.
    const amount = (name: ResourceName): number => amountOf(quotaOf(guaranteed, name) ? base : below, name);
    const counts = Object.keys({ ...base.counts, ...below.counts }).map((name) => [name, amount(name)] as const);
    this.guaranteed = {
      milliCpu: amount("cpus"),
      memoryMiB: amount("mem"),
      counts: Object.fromEntries(counts.filter(([, count]) => count > 0)),
    };
  }
}

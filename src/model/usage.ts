import { amountOf, type Resources } from "./resources.ts";

export const usageResources = ["cpus", "mem", "gpus"] as const;
export type UsageResource = (typeof usageResources)[number];
export type ByResource<Value> = Record<UsageResource, Value>;

export function byResource<Value>(of: (resource: UsageResource) => Value): ByResource<Value> {
  return { cpus: of("cpus"), mem: of("mem"), gpus: of("gpus") };
}

/** In milli-CPUs, MiB and GPUs. */
export type Size = ByResource<number>;

export const sizeOf = (resources: Resources): Size => byResource((name) => amountOf(resources, name));

export const usageParts = ["allocated", "measured", "used"] as const;

/**
 * In the units of `Size`, times milliseconds. `measured` is the part of `allocated` whose real use is known, and `used`
 * is that use.
 */
export type Usage = ByResource<Record<(typeof usageParts)[number], number>>;

export const noUsage = (): Usage => byResource(() => ({ allocated: 0, measured: 0, used: 0 }));

/** Adds in place. */
export function addUsage(total: Usage, more: Usage): Usage {
  for (const name of usageResources) {
    const [sum, part] = [total[name], more[name]];
    sum.allocated += part.allocated;
    sum.measured += part.measured;
    sum.used += part.used;
  }
  return total;
}

/** From the first moment up to, but without, the second. */
export interface Period {
  from: number;
  to: number;
}

/** The share of usage that is spread evenly over `whole`. The shares of adjoining periods add up exactly. */
export function usageWithin(usage: Usage, whole: Period, { from, to }: Period): Usage {
  if (from <= whole.from && to >= whole.to) return usage;
  const lengthMs = whole.to - whole.from;
  const upTo = (amount: number, at: number): number =>
    Math.round((amount / lengthMs) * Math.min(lengthMs, Math.max(0, at - whole.from)));
  const share = (amount: number): number => upTo(amount, to) - upTo(amount, from);
  return byResource((name) => {
    const { allocated, measured, used } = usage[name];
    return { allocated: share(allocated), measured: share(measured), used: share(used) };
  });
}

/** In milli-CPUs. 4 GiB count as a CPU and a GPU as 16, which is about how clouds price them. */
export const unitCost: Size = { cpus: 1, mem: 1000 / 4096, gpus: 16_000 };

/** One figure to rank by. */
export function costOf({ cpus, mem, gpus }: Size): number {
  return Math.round(cpus * unitCost.cpus + mem * unitCost.mem + gpus * unitCost.gpus);
}

export const allocatedCost = (usage: Usage): number => costOf(byResource((name) => usage[name].allocated));

/** Whom usage is counted for. */
export interface UsageLabels {
  user: string;
  queue: string;
  tags: readonly string[];
}

/** What one container had between two dates. */
export interface UsageEntry extends UsageLabels, Period {
  usage: Usage;
}

/** The containers of one size that a user has run under one name. */
export interface Sizing {
  user: string;
  name: string;
  asked: Size;
  /** Null where it was not measured. */
  peaks: ByResource<number | null>;
  /** How long they ran, without those that may not have come to their peak. */
  ranMs: number;
  /** The latest application that had one. */
  appId: string;
}

export interface SizingEntry extends Sizing {
  date: number;
}

/** What has to be added to the usage record. */
export class UsageEntries {
  readonly usage: UsageEntry[] = [];
  readonly sizings: SizingEntry[] = [];
}

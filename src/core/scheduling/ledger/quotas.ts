import { amountOf, type ResourceName, type Resources } from "../../../model/resources.ts";
import { otherCounts, type Quotas, quotaOf } from "../../../model/settings.ts";

/** Turns quotas into amounts. A resource that has no quota gets all of `base`. */
function resolve(quotas: Quotas, base: Resources, adjust: (amount: number, name: ResourceName) => number): Resources {
  const resolved = (name: ResourceName): number => {
    const [quota, whole] = [quotaOf(quotas, name), amountOf(base, name)];
    if (!quota) return whole;
    return adjust("amount" in quota ? quota.amount : (whole * quota.percent) / 100, name);
  };
  const names = Object.keys({ ...base.counts, ...quotas }).filter(
    (name) => !["cpus", "mem", "ports", otherCounts].includes(name),
  );
  const counts = names.map((name) => [name, resolved(name)] as const).filter(([, count]) => count > 0);
  return { milliCpu: resolved("cpus"), memoryMiB: resolved("mem"), counts: Object.fromEntries(counts) };
}

/** A percent that is whole on paper can fall just short in floating point. */
const roundDown = (amount: number): number => Math.floor(amount + 1e-6);

/** Rounded down, so that the guarantees never add up to more than there is. */
export const resolveGuarantee = (quotas: Quotas, base: Resources): Resources => resolve(quotas, base, roundDown);

/** A quarter of two GPUs is one: only a quota of zero gives none. */
export function resolveMaximum(quotas: Quotas, base: Resources): Resources {
  return resolve(quotas, base, (amount, name) =>
    Math.min(amountOf(base, name), amount > 0 ? Math.max(1, roundDown(amount)) : 0),
  );
}

import { byResource, costOf, type Size, type Sizing, type UsageResource, usageResources } from "./usage.ts";

export const margin = 1.25;
/** To give back less than this is not worth a user's trouble. */
export const leastSaving: Size = { cpus: 1000, mem: 1024, gpus: 1 };

const roundUp = (amount: number, step: number): number => Math.max(1, Math.ceil(amount / step)) * step;

const sizeFor = {
  cpus: (peak: number) => roundUp(peak * margin, peak * margin > 2000 ? 1000 : 250),
  mem: (peak: number) => roundUp(peak * margin, peak * margin > 4096 ? 1024 : 256),
  // The peak counts the GPUs that were ever busy.
  gpus: (peak: number) => peak,
};

/** The size to ask for. It differs from the present one only where half of that, or less, would do. */
export function suggestedSize({ asked, peaks }: Pick<Sizing, "asked" | "peaks">): Size {
  return byResource((name) => {
    const peak = peaks[name];
    const enough = peak === null ? asked[name] : sizeFor[name](peak);
    return enough * 2 <= asked[name] && asked[name] - enough >= leastSaving[name] ? enough : asked[name];
  });
}

export function tooLargeIn({ asked, suggested }: { asked: Size; suggested: Size }): UsageResource[] {
  return usageResources.filter((name) => suggested[name] < asked[name]);
}

/** What the suggested size would have left to others, in the units of `Usage`. */
export function savingOf(sizing: Sizing): Size {
  const suggested = suggestedSize(sizing);
  return byResource((name) => (sizing.asked[name] - suggested[name]) * sizing.ranMs);
}

export const savedCost = (sizing: Sizing): number => costOf(savingOf(sizing));

/** Equal for those that are to be merged. A user's name has no control character. */
export const sizingKey = ({ user, name, asked }: Pick<Sizing, "user" | "name" | "asked">): string =>
  `${asked.cpus} ${asked.mem} ${asked.gpus} ${user}\n${name}`;

/** Merges into the map. `later` is left as it is. */
export function addSizing<Each extends Sizing>(sizings: Map<string, Each>, key: string, later: Each): void {
  const sum = sizings.get(key);
  if (!sum) return void sizings.set(key, { ...later, peaks: { ...later.peaks } });
  sum.ranMs += later.ranMs;
  sum.appId = later.appId;
  for (const name of usageResources) {
    const peak = later.peaks[name];
    if (peak !== null) sum.peaks[name] = Math.max(sum.peaks[name] ?? 0, peak);
  }
}

import { lesserOf, type Resources } from "./resources.ts";
import type { Settings } from "./settings.ts";

/** A request for less memory than `minimumAllocation`, and what it got. */
export interface RaisedMemory {
  fromMiB: number;
  toMiB: number;
}

/** Programs for YARN rely on it: REEF's example asks for 64 MiB, in which no JVM can run. */
export const yarnMinimumMiB = 1024;

/**
 * The least memory that a YARN container gets, which is never more than the largest node or its queue could give. Each
 * container takes a whole CPU or more, so a default that stops at the memory for one CPU lets a small node or queue
 * hold as many small containers as it would with no minimum.
 */
export function leastMemoryMiB(
  { settings, largestNode }: { settings: Settings; largestNode: Resources | undefined },
  queueMax?: Resources,
): number {
  if (!largestNode) return settings.minimumAllocationMiB ?? yarnMinimumMiB;
  const { memoryMiB, milliCpu } = lesserOf(largestNode, queueMax ?? largestNode);
  const forOneCpu = Math.floor(memoryMiB / Math.max(1, Math.floor(milliCpu / 1000)));
  return Math.min(settings.minimumAllocationMiB ?? Math.min(yarnMinimumMiB, forOneCpu), memoryMiB);
}

export function raiseOf({ memoryMiB }: Resources, leastMiB: number): RaisedMemory | undefined {
  return memoryMiB < leastMiB ? { fromMiB: memoryMiB, toMiB: leastMiB } : undefined;
}

export function withRaise(resources: Resources, raised: RaisedMemory | undefined): Resources {
  return raised ? { ...resources, memoryMiB: raised.toMiB } : resources;
}

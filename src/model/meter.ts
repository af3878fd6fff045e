import type { ByResource } from "./usage.ts";

/** One resource's use since the meter began, in that resource's unit of `Usage`. */
export interface Metered {
  used: number;
  /** The part of the meter's age in which this resource was not measured. */
  missedMs: number;
  /** The most at once, in milli-CPUs, MiB or GPUs. It is left out until there are enough samples to tell. */
  peak?: number;
}

/**
 * What an agent has measured of one container. The figures only grow, so a reading that is lost or repeated does no harm.
 * A resource that was never measured is left out.
 */
export interface MeterReading extends Partial<ByResource<Metered>> {
  /** By the node's monotonic clock. */
  ageMs: number;
  /** An agent that takes a container back begins a new meter, and gives it this id. */
  adoption?: string;
}

/** How far the usage record has come for a live container. */
export interface Accounted {
  /** In cluster time. */
  until: number;
  reading?: MeterReading;
}

import { setFlagsFromString } from "node:v8";

/**
 * A daemon's time is spread thinly over thousands of functions, and Node 20 spends a quarter as much again on optimising
 * them. This keeps the optimiser for the hot ones. Later versions have a cheap middle tier, and no such flag.
 */
export function spareTheOptimiser(): void {
  if (process.versions.v8.startsWith("11.")) setFlagsFromString("--interrupt-budget=1000000");
}

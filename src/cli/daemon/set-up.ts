import { setFlagsFromString } from "node:v8";
import type { Logger } from "pino";
import { createLog } from "../../system/log.ts";

/** Makes this process ready to be a server or an agent, and gives it its log. */
export function setUpDaemon(...log: Parameters<typeof createLog>): Logger {
  // V8 refuses all cached code once a flag has changed, Node's own included, so this waits until the start is over.
  setTimeout(spareTheOptimiser, 1000).unref();
  return createLog(...log);
}

/**
 * A daemon's time is spread thinly over thousands of functions, and Node 20 spends a quarter as much again on optimising
 * them. This keeps the optimiser for the hot ones. Later versions have a cheap middle tier, and no such flag.
 */
function spareTheOptimiser(): void {
  if (process.versions.v8.startsWith("11.")) setFlagsFromString("--interrupt-budget=1000000");
}

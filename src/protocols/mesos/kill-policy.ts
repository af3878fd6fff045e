import { invalid } from "../../model/errors.ts";
import type { KillPolicy } from "./scheduler_pb.ts";

/** From SIGTERM to SIGKILL, if the policy says. */
export function readGraceMs(policy: KillPolicy | undefined, field: string): number | undefined {
  const nanoseconds = policy?.gracePeriod?.nanoseconds;
  if (nanoseconds === undefined) return undefined;
  if (nanoseconds < 0n) throw invalid(`${field}.grace_period cannot be negative`);
  return Math.ceil(Number(nanoseconds) / 1e6);
}

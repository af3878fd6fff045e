import { limits } from "../../model/limits.ts";
import { keptForOthers } from "../../model/shared-limits.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";

/** Why the user may have no further live application, if that is so. */
export function whyBacklogIsFull({ liveApps }: Ledger, user: string): string | undefined {
  if (liveApps.allows(limits.liveApps, user)) return undefined;
  return (
    `the cluster has its limit of ${limits.liveApps} applications that wait or run, and user ${user} has ${liveApps.of(user)}; ` +
    `${keptForOthers}. Try again when some have ended, or end some with \`creel kill\``
  );
}

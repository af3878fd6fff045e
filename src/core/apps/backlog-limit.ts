import { limits } from "../../model/limits.ts";
import { keptForOthers, mayTake, withReserve } from "../../model/shared-limits.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";

/** Why the user may have no further live application, if that is so. */
export function whyBacklogIsFull(ledger: Ledger, user: string): string | undefined {
  const own = ledger.liveAppsOf(user);
  if (mayTake(withReserve(limits.liveApps), ledger.apps.size, own)) return undefined;
  return (
    `the cluster has its limit of ${limits.liveApps} applications that wait or run, and user ${user} has ${own}; ` +
    `${keptForOthers}. Try again when some have ended, or end some with \`creel kill\``
  );
}

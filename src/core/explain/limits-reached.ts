import type { QueueLimit } from "../../model/views.ts";
import { bump, getOrAdd } from "../../util/collections/maps.ts";
import type { App } from "../apps/app.ts";
import { type LimitRefusal, limitRefusal } from "../scheduling/limits.ts";

const keys: Record<LimitRefusal["kind"], [ofQueue: QueueLimit, ofUser: QueueLimit]> = {
  maximum: ["max", "maxPerUser"],
  runningApps: ["maxRunningApps", "maxRunningAppsPerUser"],
  masterShare: ["masterShare", "masterShare"],
  timeout: ["maxTimeout", "maxTimeout"],
};

/** By a queue's path: how many of these applications each of its own limits holds back. */
export function limitsReached(apps: Iterable<App>): Map<string, Map<QueueLimit, number>> {
  const reached = new Map<string, Map<QueueLimit, number>>();
  for (const app of apps) {
    for (const demand of app.demands) {
      const refusal = demand.waitingInstances > 0 && demand.isPending && limitRefusal(demand, demand.batchSize);
      if (!refusal) continue;
      const counts = getOrAdd(reached, refusal.at.path, () => new Map<QueueLimit, number>());
      bump(counts, keys[refusal.kind][refusal.at.user === undefined ? 0 : 1], 1);
      break;
    }
  }
  return reached;
}

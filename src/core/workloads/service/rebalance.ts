import type { ContainerRecord } from "../../../model/container.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import { limitRefusal } from "../../scheduling/limits.ts";
import { NextInstance } from "../../scheduling/placement/placement.ts";

/** After a scale-down: the first of these containers whose move would mend the service's minimums or its spread. */
export function misplacedInstance(
  ledger: Ledger,
  demand: Demand,
  containers: Iterable<ContainerRecord>,
): ContainerRecord | undefined {
  // Unlike a drain, a better spread is not worth passing the queue's maximum for.
  if (limitRefusal(demand, 1)) return undefined;
  const lookedAt = new Set<string>();
  for (const container of containers) {
    if (lookedAt.has(container.node.id)) continue;
    lookedAt.add(container.node.id);
    const node = ledger.nodeOf(container);
    demand.footprint.countStaying(node, -1);
    const next = new NextInstance(ledger, demand);
    const target = next.choose();
    const helps =
      target !== undefined &&
      (next.unmetMinimum(node) !== undefined || (next.spread?.beside(target) ?? 0) < (next.spread?.beside(node) ?? 0));
    demand.footprint.countStaying(node, 1);
    if (helps) return container;
  }
  return undefined;
}

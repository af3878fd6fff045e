import type { Progress } from "../../model/application.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import { attributeRefusal, sizeRefusal } from "../scheduling/placement/selector.ts";
import type { App } from "./app.ts";

/**
 * Gives a per-node application one instance for each node that it matches and fits on. A long-running one follows the
 * nodes as they come and go, and any other takes on no more once it has started. Returns whether anything changed.
 */
export function followNodes(
  ledger: Ledger,
  { record, instances, demands, traits }: App,
  changed: Iterable<Node>,
): boolean {
  const { progress } = record;
  const { footprint } = instances;
  let differs = false;
  for (const node of changed) {
    const { id } = node.record;
    const demand = demands.find((each) => each.pending?.forNode(id)) ?? instances;
    const pending = demand.pending ?? instances.pending;
    const suits = suitsNode(ledger, demand, node);
    const instance = pending.forNode(id);
    if (instance && !suits) {
      // The index is never used again, so its attempts need not be remembered.
      pending.take(instance.index);
      // A failure stands when its retry has nowhere to run.
      if (instance.failure) progress.failed++;
      else countInstance(progress, -1);
      record.failure ??= instance.failure ?? null;
    } else if (!instance && suits && footprint.on(node) === 0 && (traits.isLongRunning || record.startedAt === null)) {
      pending.add({ index: progress.nodesJoined++, attempt: 1, failures: 0, notBefore: 0, nodeId: id });
      countInstance(progress, 1);
    } else {
      continue;
    }
    differs = true;
  }
  return differs;
}

export function suitsNode({ settings }: Ledger, { selector, resources }: Demand, node: Node): boolean {
  const { lost, mode } = node.record;
  return (
    !lost &&
    mode !== "draining" &&
    !attributeRefusal(selector, node, settings.reservedAttributes) &&
    !sizeRefusal(resources, node)
  );
}

/** Every instance of a per-node application is pending or has a container, so none counts as never placed. */
export function countInstance(progress: Progress, change: 1 | -1): void {
  progress.instances += change;
  progress.nextIndex = progress.instances;
}

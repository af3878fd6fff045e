import { amountOf } from "../../../model/resources.ts";
import type { Demand } from "../demand.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Node } from "../ledger/node.ts";
import type { NodeSet } from "../placement/node-set.ts";
import type { Need } from "./first-fit-tree.ts";

/** The limits that ease when work ends. `timeout` eases only with a reload or a move, which start the wait afresh. */
export const easingLimits = ["maximum", "masterShare", "runningApps"] as const;

/** What a scheduling class waits for: capacity in a node set, a larger node in it, or a queue's or a user's limit. */
export type BlockingReason =
  { kind: "capacity" | "node"; at: NodeSet } | { kind: (typeof easingLimits)[number] | "timeout"; at: Consumer };

/** Whether capacity that was reserved or taken back for the work could end its wait. */
export const isShortOfCapacity = ({ kind }: BlockingReason): boolean =>
  kind === "capacity" || kind === "maximum" || kind === "masterShare";

export function needOf({ resources, batchSize }: Demand): Need {
  const { milliCpu, memoryMiB } = resources;
  const gpus = amountOf(resources, "gpus");
  return { milliCpu, memoryMiB, gpus, totalMilliCpu: milliCpu * batchSize, totalMemoryMiB: memoryMiB * batchSize };
}

/**
 * A quick test that never refuses a need whose blocking reason may have gone. `reservedNodes` is given for work that
 * may use reserved capacity, and lists the nodes on which some has come free.
 */
export function mightPass(reason: BlockingReason, need: Need, reservedNodes: readonly Node[] | undefined): boolean {
  const counts: Record<string, number> = need.gpus > 0 ? { gpus: need.gpus } : {};
  const one = { milliCpu: need.milliCpu, memoryMiB: need.memoryMiB, counts };
  const all = { milliCpu: need.totalMilliCpu, memoryMiB: need.totalMemoryMiB, counts };
  switch (reason.kind) {
    case "node":
      return reason.at.couldEverFit(one);
    case "capacity": {
      const { freeIndex, totalFree } = reason.at;
      if (reservedNodes?.some((node) => node.hasFree(one))) return true;
      const isEnough =
        reservedNodes !== undefined || (all.milliCpu <= totalFree.milliCpu && all.memoryMiB <= totalFree.memoryMiB);
      return isEnough && freeIndex.find(one, () => true) !== undefined;
    }
    case "maximum":
      return !reason.at.overMax(all, reason.at.used, ...(reservedNodes ? [] : [reason.at.reserved]));
    case "masterShare":
      return reason.at.admitsCoordinator(one, true);
    case "runningApps":
      return reason.at.appSlots > (reservedNodes ? 0 : reason.at.reservedSlots);
    case "timeout":
      return false;
  }
}

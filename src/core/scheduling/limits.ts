import { type ResourceName, type Resources, scaled } from "../../model/resources.ts";
import type { Demand } from "./demand.ts";
import type { Consumer } from "./ledger/consumer.ts";
import type { UserShare } from "./ledger/user-share.ts";

/** The limits of queues and users, as placement, `why`, preemption and the autoscaler all ask about them. */

export type LimitRefusal =
  | { kind: "maximum"; at: Consumer; resource: ResourceName }
  | { kind: "masterShare" | "runningApps" | "timeout"; at: Consumer };

export function limitRefusal(demand: Demand, instances: number): LimitRefusal | undefined {
  // A replacement only takes over what its predecessor is about to free, so a full queue does not hold up a drain.
  if (instances === 1 && demand.pending?.next()?.replaces) return undefined;
  const resources = instances === 1 ? demand.resources : scaled(demand.resources, instances);
  return admissionRefusal(demand) ?? maximumRefusal(demand.userShare, resources) ?? coordinatorRefusal(demand);
}

export function admissionRefusal({ admission, userShare }: Demand): LimitRefusal | undefined {
  if (admission === "granted") return undefined;
  if (admission === "timeoutTooLong") return { kind: "timeout", at: userShare.queue };
  // The user's own limit is named first, or each slot that came free in the queue would wake all of their waiting work.
  const at = userShare.consumers.findLast(({ appSlots, reservedSlots }) => appSlots <= reservedSlots);
  return at && { kind: "runningApps", at };
}

export function maximumRefusal({ consumers }: UserShare, wanted: Resources): LimitRefusal | undefined {
  for (let level = consumers.length - 1; level >= 0; level--) {
    const at = consumers[level] as Consumer;
    const resource = at.limits.hasQuotas ? at.overMax(wanted, at.used, at.reserved) : undefined;
    if (resource) return { kind: "maximum", at, resource };
  }
  return undefined;
}

export function coordinatorRefusal({ traits, userShare, resources }: Demand): LimitRefusal | undefined {
  if (!traits.isCoordinator) return undefined;
  const at = userShare.coordinatorBounds.find((each) => !each.admitsCoordinator(resources, traits.expectsWorkers));
  return at && { kind: "masterShare", at };
}

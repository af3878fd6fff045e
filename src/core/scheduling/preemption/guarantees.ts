import type { ContainerRecord } from "../../../model/container.ts";
import type { Demand } from "../demand.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import { plainWork } from "../ledger/queues.ts";
import type { Backlog } from "../pending/backlog.ts";
import { isShortOfCapacity } from "../pending/blocking-reason.ts";
import { fairOrder } from "../pending/order.ts";
import type { SchedulingClass } from "../pending/scheduling-classes.ts";
import type { Reservation, Reservations } from "../reservations/reservations.ts";
import { entitlement, type Preemption, planPreemption } from "./victims.ts";

const reservationMs = 60_000;
/**
 * Each plan looks at every container, so a review makes only so many, and a scheduling class whose plan failed sits
 * some out.
 */
const plansPerReview = 32;
const failuresPerReview = 4;
const pauseAfterFailureMs = 5000;

/** Takes capacity back for queues that have `preempt` and are below their guarantee. */
export class GuaranteeEnforcer {
  readonly #ledger: Ledger;
  readonly #backlog: Backlog;
  readonly #reservations: Reservations;
  readonly #preempt: (container: ContainerRecord) => void;
  readonly #nextPlanAt = new WeakMap<SchedulingClass, number>();

  constructor(
    ledger: Ledger,
    backlog: Backlog,
    reservations: Reservations,
    preempt: (container: ContainerRecord) => void,
  ) {
    this.#ledger = ledger;
    this.#backlog = backlog;
    this.#reservations = reservations;
    this.#preempt = preempt;
  }

  review(now: number): void {
    let failures = 0;
    for (const { demand, group } of this.#claims(now)) {
      if (failures === failuresPerReview) return;
      if ((this.#nextPlanAt.get(group) ?? 0) > now) continue;
      const plan = planForGuarantee(this.#ledger, this.#reservations, demand);
      if (!plan) {
        failures++;
        this.#nextPlanAt.set(group, now + pauseAfterFailureMs);
        continue;
      }
      this.#reservations.add(demand, "preempting", plan.nodes, now + reservationMs);
      for (const victim of plan.victims) this.#preempt(victim);
    }
  }

  #claims(now: number): { demand: Demand; group: SchedulingClass }[] {
    const { settings, total, queues } = this.#ledger;
    const aboveGuarantee = queues.leaves.filter(
      (leaf) => leaf.used.memoryMiB > 0 && (leaf.guaranteeRatio(plainWork) > 1 || leaf.guaranteeRatio(leaf.used) > 1),
    );
    if (aboveGuarantee.length === 0 || !settings.queues.some((queue) => queue.preempt)) return [];
    const claims: { demand: Demand; group: SchedulingClass }[] = [];
    for (const [group, { reason }] of this.#backlog.parked) {
      const { queue } = group.userShare;
      if (!isShortOfCapacity(reason) || !queue.mayPreempt || (this.#nextPlanAt.get(group) ?? 0) > now) continue;
      if (aboveGuarantee.every((leaf) => leaf === queue) || !queue.isOwed(group.head.resources)) continue;
      for (const demand of group.demands.items) {
        const isDue = demand.wantingSince + settings.preemptAfterMs <= now;
        if (isDue && this.#reservations.of(demand)?.purpose !== "preempting") claims.push({ demand, group });
      }
    }
    // A scheduling class that has never failed goes before those that have, so that a few hopeless ones can't use up
    // every review.
    const failedAt = (group: SchedulingClass): number => this.#nextPlanAt.get(group) ?? 0;
    return claims
      .sort((a, b) => failedAt(a.group) - failedAt(b.group) || fairOrder(a.demand, b.demand, total))
      .slice(0, plansPerReview);
  }
}

/** A guarantee outranks a long wait, so this lets go of such reservations as are in the plan's way. */
export function planForGuarantee(ledger: Ledger, reservations: Reservations, demand: Demand): Preemption | undefined {
  const outranked = reservations.all.filter((reservation) => reservation.purpose === "starving");
  const plan = reservations.without(outranked, () => {
    const count = entitlement(demand);
    return count > 0 ? planPreemption(ledger, demand, count) : undefined;
  });
  for (const reservation of outranked)
    if (plan && isInTheWay(reservation, demand, plan.nodes)) reservations.release(reservation.demand);
  return plan;
}

export function isInTheWay({ demand: holder, nodes }: Reservation, claimant: Demand, wanted: readonly Node[]): boolean {
  const sharesLimit = holder.userShare.consumers.some(
    (each) =>
      (each.limits.hasQuotas || each.limits.maxRunningApps !== null) && claimant.userShare.consumers.includes(each),
  );
  return holder.queue === claimant.queue || sharesLimit || wanted.some((node) => nodes.has(node));
}

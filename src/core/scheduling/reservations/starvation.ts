import { addTo, dominantShare, fits, lesserOf, type Resources, scaled } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Demand } from "../demand.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { coordinatorRefusal, type LimitRefusal, limitRefusal } from "../limits.ts";
import type { Backlog } from "../pending/backlog.ts";
import { type BlockingReason, isShortOfCapacity } from "../pending/blocking-reason.ts";
import { fairOrder, outranks, shareOrder } from "../pending/order.ts";
import type { NodeSet } from "../placement/node-set.ts";
import { BacklogSample } from "./backlog-sample.ts";
import { planReservation } from "./plan.ts";
import type { Reservation, Reservations } from "./reservations.ts";

const starvingAfterMs = 10_000;
const queuedAfterMs = 1000;
const firstLifetimeMs = 60_000;
const plansPerQueue = 8;

/** What was placed in one node set or queue since the last review. */
interface Traffic {
  least: Resources;
  /** Those whose work had to queue for it, and so would take more capacity if there were any. */
  hungry: Set<UserShare>;
  /** The lowest priority of the work of each queue, or of each user where priorities are their own. */
  priorities: Map<Consumer, number>;
}

/** The reservations of one spell of waiting. */
interface History {
  since: number;
  turns: number;
  reservations: number;
  tried: Set<Node>;
  /** Until then, the nodes of an expired reservation are left to others. */
  restsUntil: number;
  nextTurnAt: number;
}

/** Where a request would go, and the limit that it has to get past first. */
interface Plan {
  nodes: Node[];
  limit: LimitRefusal | undefined;
}

/** Reserves capacity for a large request or a gang that smaller work keeps passing: one at a time in each queue. */
export class StarvationGuard {
  readonly #ledger: Ledger;
  readonly #backlog: Backlog;
  readonly #sample: BacklogSample;
  readonly #reservations: Reservations;
  readonly #traffic = new Map<NodeSet | Consumer, Traffic>();
  readonly #history = new WeakMap<Demand, History>();

  constructor(ledger: Ledger, backlog: Backlog, reservations: Reservations) {
    this.#ledger = ledger;
    this.#backlog = backlog;
    this.#sample = new BacklogSample(backlog);
    this.#reservations = reservations;
  }

  notePlacement(demand: Demand, node: Node, now: number): void {
    // The application's own scheduling class is one of them.
    if (this.#backlog.classes < 2) return;
    const note = (place: NodeSet | Consumer): void => {
      const traffic = getOrAdd(this.#traffic, place, () => ({
        least: demand.resources,
        hungry: new Set<UserShare>(),
        priorities: new Map<Consumer, number>(),
      }));
      const { priorityScope, priority } = demand;
      traffic.priorities.set(priorityScope, Math.min(priority, traffic.priorities.get(priorityScope) ?? priority));
      if (!fits(traffic.least, demand.resources)) traffic.least = lesserOf(traffic.least, demand.resources);
      if (now - demand.wantingSince >= queuedAfterMs) traffic.hungry.add(demand.userShare);
    };
    for (const { nodeSet } of this.#ledger.nodeSets.membershipsOf(node)) note(nodeSet);
    for (const consumer of demand.userShare.consumers) if (!consumer.user || consumer.limits.hasQuotas) note(consumer);
  }

  review(now: number): void {
    for (const reservation of this.#reservations.all)
      if (reservation.purpose === "starving") this.#followLimits(reservation, now);
    if (this.#traffic.size === 0) return;
    const existing = new Map<Queue, Reservation[]>();
    for (const reservation of this.#reservations.all)
      getOrAdd(existing, reservation.demand.queue, () => []).push(reservation);
    // A queue's one reservation passes to a request of a higher priority.
    const mayReserve = (rival: Demand): boolean =>
      existing.get(rival.queue)?.every(({ purpose, demand }) => purpose === "starving" && outranks(rival, demand)) ??
      true;
    const starving: Demand[] = [];
    for (const [group, { reason }] of this.#sample.take(this.#traffic.keys())) {
      if (!isShortOfCapacity(reason) || !mayReserve(group.head)) continue;
      if (now - group.head.unservedSince >= starvingAfterMs && this.#wasPassedUnfairly(group.head, reason))
        starving.push(group.head);
    }
    this.#traffic.clear();
    // Those whose turn came to nothing go to the back, so that one hopeless request can't use up every turn.
    const turns = (demand: Demand): number => this.#history.get(demand)?.turns ?? 0;
    starving.sort((a, b) => turns(a) - turns(b) || fairOrder(a, b, this.#ledger.total));
    const byQueue = new Map<Queue, Demand[]>();
    for (const demand of starving) getOrAdd(byQueue, demand.queue, () => []).push(demand);
    for (const [queue, demands] of byQueue) {
      const outranked = existing.get(queue) ?? [];
      const candidates = demands.slice(0, plansPerQueue);
      if (queue.sharesPriority) candidates.sort((a, b) => b.priority - a.priority);
      candidates.some((demand) => this.#reserveFor(demand, outranked, now));
    }
  }

  /**
   * It is no starvation when the capacity went to a higher priority, or to somebody who is further from their share.
   */
  #wasPassedUnfairly(demand: Demand, reason: BlockingReason): boolean {
    const traffic = this.#traffic.get(reason.at);
    if (!traffic || (demand.batchSize === 1 && fits(demand.resources, traffic.least))) return false;
    if (coordinatorRefusal(demand)) return false;
    if (
      traffic.priorities.size === 1 &&
      (traffic.priorities.get(demand.priorityScope) ?? demand.priority) > demand.priority
    )
      return false;
    for (const rival of traffic.hungry) if (shareOrder(rival, demand.userShare, this.#ledger.total) < 0) return false;
    return true;
  }

  #reserveFor(demand: Demand, outranked: readonly Reservation[], now: number): boolean {
    let history = this.#history.get(demand);
    if (history?.since !== demand.unservedSince) {
      history = {
        since: demand.unservedSince,
        turns: 0,
        reservations: 0,
        tried: new Set(),
        restsUntil: 0,
        nextTurnAt: 0,
      };
      this.#history.set(demand, history);
    }
    history.turns++;
    if (now < history.nextTurnAt) return false;
    history.nextTurnAt = now + starvingAfterMs;

    const plan = this.#reservations.without(outranked, () => this.#plan(demand, history, now));
    if (!plan) return false;
    // Each reservation lasts twice as long as the last, so that one outlasts any work that does end.
    const lifetimeMs = firstLifetimeMs * 2 ** Math.min(history.reservations++, 10);
    history.restsUntil = now + 2 * lifetimeMs;
    for (const reservation of outranked) this.#reservations.release(reservation.demand);
    this.#keep(demand, plan, history, now + lifetimeMs);
    return true;
  }

  /** A request waits for a slot, then for room under each maximum, and only then for nodes. Its reservation moves on with it. */
  #followLimits(reservation: Reservation, now: number): void {
    const { demand, limit, expiresAt } = reservation;
    const present = this.#reservations.without([reservation], () => limitRefusal(demand, demand.batchSize));
    if (present?.kind === limit?.kind && present?.at === limit?.at) return;
    this.#reservations.release(demand);
    const history = this.#history.get(demand);
    // It is still the same reservation, so its own nodes are not out of bounds.
    const plan = history && this.#plan(demand, { ...history, tried: new Set() }, now);
    if (plan) this.#keep(demand, plan, history, expiresAt);
  }

  #keep(demand: Demand, { nodes, limit }: Plan, { tried }: History, expiresAt: number): void {
    if (nodes.every((node) => tried.has(node))) tried.clear();
    // These count as tried even behind a limit, so that the work there gets its turn between two reservations.
    for (const node of nodes) tried.add(node);
    if (limit) this.#reservations.addAtLimit(demand, limit, expiresAt);
    else this.#reservations.add(demand, "starving", nodes, expiresAt);
  }

  /** Nothing, if no end of work would let the request in. */
  #plan(demand: Demand, { tried, restsUntil }: History, now: number): Plan | undefined {
    const whole = scaled(demand.resources, demand.batchSize);
    const isShut = (each: Consumer): boolean =>
      each.overMax(whole, each.lasting, each.reserved) !== undefined ||
      (demand.admission === "needsSlot" &&
        each.lastingApps + each.reservedSlots >= (each.limits.maxRunningApps ?? Number.POSITIVE_INFINITY));
    if (demand.userShare.consumers.some(isShut) || coordinatorRefusal(demand)) return undefined;
    const isResting = now < restsUntil;
    const nodes = planReservation(this.#ledger, demand, demand.batchSize, (node) => {
      if (!node.takesWork || (isResting && tried.has(node))) return undefined;
      if (!fits(demand.resources, addTo(node.capacityBesideServices, node.reserved, -1))) return undefined;
      const missing = Math.max(
        0,
        dominantShare(addTo(scaled(demand.resources), node.available, -1), node.record.capacity),
      );
      // The last reservation may have been waiting for work that never ends.
      return { cost: missing + (missing > 0 && tried.has(node) ? 2 : 0) };
    });
    return nodes.length < demand.batchSize ? undefined : { nodes, limit: limitRefusal(demand, demand.batchSize) };
  }
}

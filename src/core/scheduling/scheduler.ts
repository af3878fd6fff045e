import type { PendingInstance } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { timesFitting } from "../../model/resources.ts";
import { present } from "../../util/errors.ts";
import type { Budget } from "../budget.ts";
import type { Timer, Timers } from "../timers.ts";
import type { Demand } from "./demand.ts";
import type { Ledger } from "./ledger/ledger.ts";
import type { Node } from "./ledger/node.ts";
import type { UserShare } from "./ledger/user-share.ts";
import { admissionRefusal, limitRefusal } from "./limits.ts";
import { Backlog } from "./pending/backlog.ts";
import type { BlockingReason } from "./pending/blocking-reason.ts";
import { chooseNext, NextInstance, placeGang } from "./placement/placement.ts";
import { GuaranteeEnforcer } from "./preemption/guarantees.ts";
import { type Reservation, Reservations } from "./reservations/reservations.ts";
import { StarvationGuard } from "./reservations/starvation.ts";

const reviewEveryMs = 1000;

/** What a review of waiting work may look at and do. */
export interface Review {
  backlog: Backlog;
  reservations: Reservations;
  preempt(container: ContainerRecord): void;
}

/** What the scheduler's decisions lead to, and the points at which workload controllers have a say. */
export interface SchedulerHooks {
  /** `count` is at most the demand's `longestRunOn`. */
  place(demand: Demand, instance: PendingInstance, node: Node, count: number): void;
  preempt(container: ContainerRecord): void;
  /** True means that capacity on the node has been reserved for somebody else, and the search starts again. */
  goesFirstOn(node: Node, rival: UserShare): boolean;
  /** False means that `goesFirstOn` is false for every node and rival. */
  mayGoFirst(): boolean;
  reviewWaiting(review: Review): void;
  beforePass(): void;
  afterPass(): void;
}

type Found = { node: Node; instance?: PendingInstance }[] | BlockingReason;

/**
 * Decides who gets capacity next, and where. It is told of every change, and looks only at what a change can affect.
 */
export class Scheduler {
  readonly reservations: Reservations;
  readonly #ledger: Ledger;
  readonly #timers: Timers;
  readonly #hooks: SchedulerHooks;
  readonly #budget: Budget;
  readonly #backlog: Backlog;
  readonly #starvation: StarvationGuard;
  readonly #guarantees: GuaranteeEnforcer;
  #review: Timer | undefined;
  /** How many reviews have fallen due since the last one was held. */
  #reviewsDue = 0;

  constructor(ledger: Ledger, timers: Timers, budget: Budget, hooks: SchedulerHooks) {
    this.#ledger = ledger;
    this.#timers = timers;
    this.#budget = budget;
    this.#hooks = hooks;
    this.#backlog = new Backlog(ledger, timers, {
      holders: () => this.reservations.holders,
      isOpenTo: (demand) => this.reservations.openTo(demand).some((reservation) => reservation.demand !== demand),
    });
    this.reservations = new Reservations(ledger, this.#backlog);
    this.#starvation = new StarvationGuard(ledger, this.#backlog, this.reservations);
    this.#guarantees = new GuaranteeEnforcer(ledger, this.#backlog, this.reservations, hooks.preempt);
  }

  demandChanged(demand: Demand): void {
    if (demand.isPending) {
      this.reservations.release(demand, demand.startableInstances);
      this.#backlog.put(demand);
    } else {
      this.withdraw(demand);
    }
  }

  /** Call before a demand changes its queue or its node set. */
  withdraw(demand: Demand): void {
    this.#backlog.remove(demand);
    this.reservations.release(demand);
  }

  /** Call when a user's use of a queue has fallen, or one of their applications has left it. */
  limitsEased({ queue, consumers }: UserShare): void {
    this.#backlog.limitsEased(consumers);
    this.reservations.wake(({ demand }) => demand.queue.lineage[0] === queue.lineage[0]);
  }

  /** Call when a container has gone, or a node has become able or unable to take work. */
  capacityChanged(node: Node): void {
    if (!node.takesWork) this.reservations.releaseOn(node);
    this.#backlog.capacityFreed(node);
    this.reservations.wake(({ nodes, limit }) => limit !== undefined || nodes.has(node));
  }

  /** Call before a node's record changes, and again afterwards. */
  membershipChanged(node: Node): void {
    this.reservations.releaseOn(node);
    this.#backlog.membersChanged(node);
    this.#backlog.limitsEased();
  }

  /** Tells whether a demand waits behind work of a higher priority in its queue. Good until the next change. */
  outranked(): (demand: Demand) => boolean {
    return this.#backlog.outranked();
  }

  /** Out of turn, for an instance that takes over what its own application has just freed. */
  placeNow(demand: Demand): void {
    if (demand.isPending) this.#attempt(demand);
  }

  /** Whether the demand has been tried, and would certainly be refused again. It holds while a pass is paused, too. */
  isBlocked(demand: Demand): boolean {
    return this.#backlog.isBlocked(demand);
  }

  /**
   * One pass. It places all that can be placed, or stops where the budget ends, and the next pass goes on from there.
   */
  run(): void {
    this.#hooks.beforePass();
    this.#serve();
    // A review follows a whole pass, so that whatever is reviewed really has nowhere to go. But a saturated server never
    // ends a pass, so a review is put off only once, and then each reservation gets one try beyond the budget.
    if (this.#reviewsDue > (this.#budget.isSpent ? 1 : 0)) {
      this.#reviewsDue = 0;
      this.#reviewWaiting();
      this.#serve();
      if (this.#budget.isSpent) for (const reservation of this.reservations.all) this.#serveReserved(reservation);
    }
    this.#hooks.afterPass();
    this.#ledger.nodeSets.trim((nodeSet) => this.#backlog.isAwaited(nodeSet));
    if (this.#backlog.classes === 0 || this.#review) return;
    this.#review = this.#timers.at(this.#timers.now + reviewEveryMs, () => {
      this.#review = undefined;
      this.#reviewsDue++;
    });
  }

  /**
   * Demands with a reservation come second, since reserved capacity is open to work of a higher priority, and to nobody
   * who should follow them.
   */
  #serve(): void {
    this.#serveBacklog();
    for (const reservation of this.reservations.all.filter(({ isWorthTrying }) => isWorthTrying)) {
      do {
        if (this.#budget.isSpent) return;
      } while (this.#serveReserved(reservation));
      reservation.isWorthTrying = false;
      this.#serveBacklog();
    }
  }

  /** Returns whether an instance was placed. */
  #serveReserved(reservation: Reservation): boolean {
    const { demand } = reservation;
    if (!this.reservations.of(demand) || !this.reservations.hasEnoughFree(reservation)) return false;
    return this.#attempt(demand) === undefined;
  }

  #serveBacklog(): void {
    while (!this.#budget.isSpent) {
      const group = this.#backlog.nextToTry();
      if (!group) return;
      const reason = this.#attempt(group.head, this.#backlog.isUncontested);
      if (reason) this.#backlog.park(group, reason);
    }
  }

  /** Places one instance, a run of them or a whole gang; or says what is in the way. */
  #attempt(demand: Demand, isUncontested = false): BlockingReason | undefined {
    const { now } = this.#timers;
    let found = this.#findWithReservations(demand);
    while (!("kind" in found) && found.some(({ node }) => this.#hooks.goesFirstOn(node, demand.userShare)))
      found = this.#findWithReservations(demand);
    if ("kind" in found) {
      this.#budget.spend(1);
      return found;
    }
    const count = isUncontested && found[0] ? this.#lengthOfRun(demand, found[0].node) : 1;
    this.#budget.spend(count * found.length);
    this.reservations.release(
      demand,
      Math.max(0, (this.reservations.of(demand)?.instances ?? 0) - found.length),
      found[0]?.node,
    );
    for (const { node, instance } of found) {
      this.#hooks.place(demand, instance ?? present(demand.nextInstance(), "a gang's instance"), node, count);
      this.#starvation.notePlacement(demand, node, now);
    }
    demand.unservedSince = now;
    this.demandChanged(demand);
    return undefined;
  }

  /** As many as would go to the node one at a time. A node that is the tightest fit stays so until it is full. */
  #lengthOfRun(demand: Demand, node: Node): number {
    const wanted = demand.longestRunOn(node, this.#ledger.settings.defaultRack);
    if (wanted === 1 || this.reservations.all.length > 0 || this.#hooks.mayGoFirst()) return 1;
    const { resources, userShare, admission } = demand;
    // Its first container may wake other demands of its application.
    if (admission !== "granted") return 1;
    const allowed = userShare.consumers.map((each) => each.timesLeft(resources, each.used, each.reserved));
    return Math.min(wanted, this.#budget.triesLeft, timesFitting(resources, node.available), ...allowed);
  }

  /** Unreserved capacity comes first. A large reservation is opened one node at a time, since opening it has a cost. */
  #findWithReservations(demand: Demand): Found {
    const open = this.reservations.openTo(demand);
    if (open.length === 0) return this.#find(demand);
    const findOn = (nodes?: Node[]): Found => this.reservations.without(open, () => this.#find(demand), nodes);
    const elsewhere = findOn([]);
    if (!("kind" in elsewhere) || elsewhere.kind !== "capacity") return elsewhere;
    if (demand.batchSize > 1) return findOn();
    for (const node of this.reservations.usableNodes(open, demand)) {
      const found = findOn([node]);
      if (!("kind" in found)) return found;
    }
    return elsewhere;
  }

  #find(demand: Demand): Found {
    const full = limitRefusal(demand, demand.batchSize);
    if (full) return full;
    if (demand.placement.gang) {
      const nodes = placeGang(this.#ledger, demand);
      if (nodes) return nodes.map((node) => ({ node }));
    } else {
      const choice = chooseNext(this.#ledger, demand);
      if (choice) return [choice];
    }
    // Any of a gang's nodes can be the one that was missing, not only those that its first instance may use.
    const nodeSet =
      demand.batchSize > 1
        ? this.#ledger.nodeSets.get(demand.selector)
        : new NextInstance(this.#ledger, demand).nodeSet;
    return { kind: nodeSet.couldEverFit(demand.resources) ? "capacity" : "node", at: nodeSet };
  }

  #reviewWaiting(): void {
    const { now } = this.#timers;
    for (const reservation of this.reservations.all) {
      const { demand, purpose, expiresAt } = reservation;
      // A higher priority or a move may have taken the slot, and then what was taken back would only stand idle.
      const hasLostSlot =
        purpose === "preempting" && this.reservations.without([reservation], () => admissionRefusal(demand), []);
      if (expiresAt <= now || hasLostSlot) this.reservations.release(demand);
    }
    this.#guarantees.review(now);
    this.#hooks.reviewWaiting({
      backlog: this.#backlog,
      reservations: this.reservations,
      preempt: this.#hooks.preempt,
    });
    this.#starvation.review(now);
    // A demand with a reservation may fit partly on its own capacity, and a queue that has fallen below its guarantee
    // may use others'.
    for (const { demand, nodes } of this.reservations.all) {
      for (const node of nodes.keys()) this.#backlog.capacityFreed(node);
      this.#backlog.limitsEased(demand.userShare.consumers);
      this.#backlog.wakeDemand(demand);
    }
  }
}

import { amountOf, namesIn } from "../../../model/resources.ts";
import { bump } from "../../../util/collections/maps.ts";
import type { Demand } from "../demand.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import type { LimitRefusal } from "../limits.ts";
import type { Backlog } from "../pending/backlog.ts";
import { outranks } from "../pending/order.ts";

/** Capacity that others may not take as it comes free. Reservations are not stored: a new server makes them again. */
export interface Reservation {
  readonly demand: Demand;
  readonly purpose: "starving" | "preempting";
  /** The limit that the demand waits at, if any. It then has no nodes, which it could only keep idle. */
  readonly limit: LimitRefusal | undefined;
  /** How many instances' capacity is reserved on each. */
  readonly nodes: Map<Node, number>;
  instances: number;
  /** Those whose maximum has room kept for these instances. */
  readonly roomIn: readonly Consumer[];
  /** Those who keep a slot for the application, until it has started. */
  slotsIn: readonly Consumer[];
  readonly expiresAt: number;
  /** Capacity has come free on one of its nodes or in its queue since it was last tried. */
  isWorthTrying: boolean;
}

export class Reservations {
  readonly #byDemand = new Map<Demand, Reservation>();
  readonly #ledger: Ledger;
  readonly #backlog: Backlog;

  constructor(ledger: Ledger, backlog: Backlog) {
    this.#ledger = ledger;
    this.#backlog = backlog;
  }

  get all(): Reservation[] {
    return [...this.#byDemand.values()];
  }

  get holders(): Demand[] {
    return [...this.#byDemand.keys()];
  }

  of(demand: Demand): Reservation | undefined {
    return this.#byDemand.get(demand);
  }

  /**
   * The reservations whose capacity the demand may use: its own, that of less urgent work in its queue, and, while its
   * queue is below a guarantee, that of work which has only waited long.
   */
  openTo(demand: Demand): Reservation[] {
    if (this.#byDemand.size === 0) return [];
    const isOwed = demand.queue.isOwed(demand.resources);
    return this.all.filter(({ demand: holder, purpose }) => {
      if (holder.queue === demand.queue) return holder === demand || outranks(demand, holder);
      return isOwed && purpose === "starving" && !holder.queue.isOwed(holder.resources);
    });
  }

  add(demand: Demand, purpose: Reservation["purpose"], nodes: readonly Node[], expiresAt: number): void {
    const counts = new Map<Node, number>();
    for (const node of nodes) bump(counts, node, 1);
    const { consumers } = demand.userShare;
    const kept = { nodes: counts, instances: nodes.length, roomIn: consumers, slotsIn: consumers };
    this.#insert({ demand, purpose, limit: undefined, expiresAt, ...kept });
  }

  /** Holds back only the work under the same limit, so that nobody keeps more from others than that limit allows. */
  addAtLimit(demand: Demand, limit: LimitRefusal, expiresAt: number): void {
    const { consumers } = demand.userShare;
    const inside = consumers.slice(consumers.indexOf(limit.at));
    const under =
      limit.kind === "runningApps" ? { roomIn: [], slotsIn: inside } : { roomIn: inside, slotsIn: consumers };
    const kept = { nodes: new Map(), instances: demand.batchSize, ...under };
    this.#insert({ demand, purpose: "starving", limit, expiresAt, ...kept });
  }

  #insert(kept: Omit<Reservation, "isWorthTrying">): void {
    const { demand } = kept;
    const reservation = { ...kept, slotsIn: demand.admission === "needsSlot" ? kept.slotsIn : [], isWorthTrying: true };
    this.#byDemand.set(demand, reservation);
    this.#apply(reservation, 1);
  }

  #apply({ demand, nodes, instances, roomIn, slotsIn }: Reservation, sign: 1 | -1, onlyOn?: readonly Node[]): void {
    this.#ledger.reserveSlots(slotsIn, sign);
    this.#ledger.reserveInQueue(demand, sign * instances, roomIn);
    for (const node of onlyOn ?? nodes.keys()) this.#ledger.reserveOnNode(demand, node, sign * (nodes.get(node) ?? 0));
  }

  /** Lets go of all but `keep` instances' capacity, starting with that on `first`, and of a slot that is no longer needed. */
  release(demand: Demand, keep = 0, first?: Node): void {
    const reservation = this.#byDemand.get(demand);
    if (!reservation) return;
    if (reservation.slotsIn.length > 0 && (keep === 0 || demand.admission !== "needsSlot")) {
      this.#ledger.reserveSlots(reservation.slotsIn, -1);
      this.#backlog.limitsEased(reservation.slotsIn);
      reservation.slotsIn = [];
    }
    if (reservation.instances <= keep) return;
    this.#ledger.reserveInQueue(demand, keep - reservation.instances, reservation.roomIn);
    const letGo = (node: Node): void => {
      const count = Math.min(reservation.nodes.get(node) ?? 0, reservation.instances - keep);
      reservation.instances -= count;
      bump(reservation.nodes, node, -count);
      this.#ledger.reserveOnNode(demand, node, -count);
      this.#backlog.capacityFreed(node);
    };
    if (first) letGo(first);
    if (reservation.instances > keep) for (const node of [...reservation.nodes.keys()]) letGo(node);
    reservation.instances = keep;
    if (keep === 0) this.#byDemand.delete(demand);
    this.#backlog.limitsEased(demand.userShare.consumers);
    this.#backlog.wakeDemand(demand);
  }

  releaseOn(node: Node): void {
    for (const reservation of this.#byDemand.values())
      if (reservation.nodes.has(node)) this.release(reservation.demand);
  }

  wake(concerns: (reservation: Reservation) => boolean): void {
    for (const reservation of this.#byDemand.values()) reservation.isWorthTrying ||= concerns(reservation);
  }

  /**
   * Runs `look` on the ledger as it would be without these reservations: in their queues, and on all their nodes or
   * only some.
   */
  without<T>(reservations: readonly Reservation[], look: () => T, onlyOn?: readonly Node[]): T {
    const apply = (sign: 1 | -1): void => {
      for (const reservation of reservations) this.#apply(reservation, sign, onlyOn);
    };
    apply(-1);
    try {
      return look();
    } finally {
      apply(1);
    }
  }

  /** The nodes of these reservations on which one of the application's instances would fit. */
  *usableNodes(reservations: readonly Reservation[], demand: Demand): Generator<Node> {
    for (const { nodes } of reservations)
      for (const node of nodes.keys()) if (node.hasFree(demand.resources)) yield node;
  }

  /** Whether enough of the reserved capacity has come free to be worth a try. */
  hasEnoughFree(reservation: Reservation): boolean {
    const { demand, nodes, limit } = reservation;
    if (limit) return true;
    if (!demand.placement.gang) return !this.usableNodes([reservation], demand).next().done;
    const names = namesIn(demand.resources);
    for (const { available } of nodes.keys()) if (names.some((name) => amountOf(available, name) < 0)) return false;
    return true;
  }
}

import { type ContainerRecord, isWorker, placedTime } from "../../../model/container.ts";
import {
  addTo,
  amountOf,
  dominantShare,
  fits,
  namesIn,
  noResources,
  type Resources,
  scaled,
} from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Demand } from "../demand.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { admissionRefusal, coordinatorRefusal } from "../limits.ts";
import { rivalQueues } from "../pending/order.ts";
import { planReservation, type Quote } from "../reservations/plan.ts";

export interface Preemption {
  nodes: Node[];
  victims: ContainerRecord[];
  loss: number;
}

/** How many more instances the application's queue is guaranteed. */
export function entitlement(demand: Demand): number {
  const { queue, resources, userShare } = demand;
  const promised = queue.promisedFor(resources);
  if (!queue.mayPreempt || !promised || !queue.isOwed(resources)) return 0;
  if (admissionRefusal(demand) || coordinatorRefusal(demand)) return 0;
  const guaranteed = namesIn(resources).flatMap((name) => {
    const [amount, size] = [amountOf(promised.guaranteed, name), amountOf(resources, name)];
    const left = amount - amountOf(promised.used, name) - amountOf(promised.reserved, name);
    return amount > 0 && size > 0 ? Math.floor(left / size) : [];
  });
  // Only the maximum of a queue above can be met by taking capacity from a sibling.
  const allowed = [queue, ...userShare.above, userShare].map((each) =>
    each.timesLeft(resources, each.used, each.reserved),
  );
  const count = Math.min(demand.startableInstances, ...guaranteed, ...allowed);
  return count >= demand.batchSize ? count : 0;
}

/** Finds the least work whose end would let `count` instances in. It changes nothing. */
export function planPreemption(ledger: Ledger, demand: Demand, count: number): Preemption | undefined {
  const first = new Search(ledger, demand, []).run(count);
  if (!first) return undefined;
  // Instances are priced one at a time, so a large victim that came last may free enough for those that came before it.
  const larger = first.victims.filter((victim) => !fits(victim.resources, demand.resources));
  const second =
    larger.length > 0 && larger.length < first.victims.length
      ? new Search(ledger, demand, larger).run(count)
      : undefined;
  return second && second.nodes.length >= first.nodes.length && second.loss < first.loss ? second : first;
}

class Search {
  readonly #ledger: Ledger;
  readonly #claimant: Demand;
  readonly #victims = new Set<ContainerRecord>();
  /** The victims, the rest of their gangs, and whatever was stopping already. */
  readonly #going = new Set<ContainerRecord>();
  readonly #goingFrom = new Map<Queue, Resources>();
  /** Where priorities are each user's own, they count from the user's highest, so that a huge one spares nobody. */
  readonly #highest = new Map<UserShare, number>();

  constructor(ledger: Ledger, claimant: Demand, chosen: readonly ContainerRecord[]) {
    this.#ledger = ledger;
    this.#claimant = claimant;
    for (const container of ledger.containers.values()) {
      const { userShare, instances } = ledger.appOf(container);
      if (container.stopCause) this.#markGoing(container);
      if (userShare.queue.sharesPriority) continue;
      this.#highest.set(userShare, Math.max(instances.priority, this.#highest.get(userShare) ?? instances.priority));
    }
    this.#take(chosen);
  }

  run(count: number): Preemption | undefined {
    const demand = this.#claimant;
    const nodes = planReservation(this.#ledger, demand, count, (node) => this.#quote(node));
    if (nodes.length < demand.batchSize) return undefined;
    const claim = scaled(demand.resources, nodes.length);
    if (!demand.queue.lineage.toReversed().every((queue) => this.#freeCapacityUnder(queue, claim))) return undefined;
    const victims = [...this.#victims];
    return {
      nodes,
      victims,
      loss: victims.reduce((sum, victim) => sum + dominantShare(victim.resources, this.#ledger.total), 0),
    };
  }

  #quote(node: Node): Quote | undefined {
    if (!node.takesWork) return undefined;
    const free = scaled(node.available);
    const candidates: ContainerRecord[] = [];
    for (const container of node.containers) {
      if (this.#going.has(container)) addTo(free, container.resources);
      else if (this.#mayTake(container, [])) candidates.push(container);
    }
    candidates.sort((a, b) => this.#cheapestFirst(a, b));
    // Many small victims or one large one: either can be the lesser loss.
    const options = [candidates, ...candidates.map((container) => [container])].flatMap((order) => {
      const freed = scaled(free);
      const victims = this.#fewestUntil(
        order,
        (container, sign) => addTo(freed, container.resources, sign),
        () => fits(this.#claimant.resources, freed),
      );
      return victims ? [{ victims, cost: victims.reduce((sum, victim) => sum + this.#loss(victim), 0) }] : [];
    });
    const [best] = options.sort((a, b) => a.cost - b.cost);
    return best && { cost: best.cost, accept: () => this.#take(best.victims) };
  }

  /** Takes containers in order until there is enough, and then spares those that turn out not to be needed. */
  #fewestUntil(
    order: readonly ContainerRecord[],
    count: (container: ContainerRecord, sign: 1 | -1) => void,
    isEnough: () => boolean,
  ): ContainerRecord[] | undefined {
    const victims: ContainerRecord[] = [];
    for (const container of order) {
      if (isEnough()) break;
      if (!this.#mayTake(container, victims)) continue;
      victims.push(container);
      count(container, 1);
    }
    if (!isEnough()) return undefined;
    return victims.toReversed().filter((victim) => {
      count(victim, -1);
      const needed = !isEnough();
      if (needed) count(victim, 1);
      return needed;
    });
  }

  /** A parent at its maximum has no free capacity even on an empty node, until a sibling gives some back. */
  #freeCapacityUnder(queue: Queue, claim: Resources): boolean {
    const left = this.#staying(queue, []);
    const isOver = (): boolean => queue.overMax(claim, left, queue.reserved) !== undefined;
    if (!isOver()) return true;
    const inside = [...this.#ledger.containers.values()].filter(
      (container) => !this.#going.has(container) && this.#ledger.appOf(container).queue.lineage.includes(queue),
    );
    const victims = this.#fewestUntil(
      inside.sort((a, b) => this.#cheapestFirst(a, b)),
      (container, sign) => addTo(left, container.resources, -sign),
      () => !isOver(),
    );
    if (victims) this.#take(victims);
    return victims !== undefined;
  }

  /** Only from a queue above its guarantee, and only for one that stays within its own: so nothing is taken back. */
  #mayTake(container: ContainerRecord, alsoGoing: readonly ContainerRecord[]): boolean {
    const leaf = this.#ledger.appOf(container).queue;
    if (leaf === this.#claimant.queue) return false;
    const [ours, theirs] = rivalQueues(this.#claimant.queue, leaf);
    const wanted = addTo(addTo(this.#staying(ours, []), ours.reserved), this.#claimant.resources);
    if (ours.guaranteeRatio(this.#claimant.resources, wanted) > 1) return false;
    const theirSide = leaf.lineage.slice(leaf.lineage.indexOf(theirs));
    return theirSide.every((queue) => queue.guaranteeRatio(container.resources, this.#staying(queue, alsoGoing)) > 1);
  }

  #staying(queue: Queue, alsoGoing: readonly ContainerRecord[]): Resources {
    const staying = addTo(scaled(queue.used), this.#goingFrom.get(queue) ?? noResources(), -1);
    for (const container of alsoGoing) {
      if (this.#ledger.appOf(container).queue.lineage.includes(queue)) addTo(staying, container.resources, -1);
    }
    return staying;
  }

  #loss(container: ContainerRecord): number {
    const app = this.#ledger.appOf(container);
    const size = dominantShare(container.resources, this.#ledger.total) * this.#fallsWith(container).length;
    // A coordinator takes its whole application down. Between equal sizes, the lower priority goes.
    return (
      size *
      (app.traits.isCoordinator && !isWorker(container) ? 1 + app.containers.size : 1) *
      (1 + Math.atan(app.instances.priority - (this.#highest.get(app.userShare) ?? 0)) * 1e-3)
    );
  }

  #cheapestFirst(a: ContainerRecord, b: ContainerRecord): number {
    return this.#loss(a) - this.#loss(b) || placedTime(b) - placedTime(a) || b.number - a.number;
  }

  #fallsWith(container: ContainerRecord): ContainerRecord[] {
    const app = this.#ledger.appOf(container);
    return app.record.placement.gang ? [...app.containers] : [container];
  }

  #take(victims: readonly ContainerRecord[]): void {
    for (const container of victims.flatMap((victim) => this.#fallsWith(victim))) {
      if (this.#going.has(container)) continue;
      this.#victims.add(container);
      this.#markGoing(container);
    }
  }

  #markGoing(container: ContainerRecord): void {
    this.#going.add(container);
    for (const queue of this.#ledger.appOf(container).queue.lineage) {
      addTo(getOrAdd(this.#goingFrom, queue, noResources), container.resources);
    }
  }
}

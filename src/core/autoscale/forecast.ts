import type { Fleet } from "../../model/pods.ts";
import { addTo, fits, noResources, type Resources, timesFitting } from "../../model/resources.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Demand, DemandOwner } from "../scheduling/demand.ts";
import type { Consumer } from "../scheduling/ledger/consumer.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import { NextInstance } from "../scheduling/placement/placement.ts";
import { attributeRefusal } from "../scheduling/placement/selector.ts";
import { Supply, type Target } from "./supply.ts";

/** After a change of leader every node is away for a moment, and its capacity must not be bought a second time. */
const backSoonMs = 15_000;

/** What has been booked under one consumer's limits. */
interface Promised {
  all: Resources;
  coordinators: Resources;
  /** Those that would start. */
  apps: Set<DemandOwner>;
}

/** Where a demand's instances would go. */
export type Booking = Map<Target, number>;

/**
 * Places waiting work on paper: on the capacity that there is, then on pods that are on their way, then on new ones.
 */
export class Forecast {
  /** In the order of the file, which is the order of preference. */
  readonly supplies: Supply[];
  readonly nodeNamed: ReadonlyMap<string, Node>;
  readonly #ledger: Ledger;
  /** Of every node that takes work or soon will, except the pods that are some supply's. */
  readonly #present: Target[];
  readonly #returning: Target[];
  readonly #promised = new Map<Consumer, Promised>();

  constructor(ledger: Ledger, fleet: Fleet, now: number) {
    const nodes = [...ledger.nodes.values()];
    this.#ledger = ledger;
    this.nodeNamed = new Map(nodes.map((node) => [node.record.name, node]));
    this.supplies = ledger.settings.pools.map((pool) => new Supply(pool, ledger, fleet, this.nodeNamed, now));
    const supplied = new Set(this.supplies.flatMap(({ targets }) => targets.map(({ node }) => node)));
    const isBackSoon = (node: Node): boolean =>
      node.inService && !node.connected && now - node.lastHeardAt < backSoonMs;
    this.#present = nodes
      .filter((node) => (node.takesWork || isBackSoon(node)) && !supplied.has(node))
      .map((node) => ({ node, free: node.free }));
    this.#returning = this.#present.filter(({ node }) => !node?.connected);
  }

  /** How many of its instances wait for nothing but a node. */
  wanted(demand: Demand): number {
    if (demand.record.perNode || !demand.isPending) return 0;
    const { paused = [], replacements = 0 } = demand.pending ?? {};
    const count = Math.min(
      demand.waitingInstances - paused.length,
      demand.startableInstances,
      this.#allowedByLimits(demand) + replacements,
    );
    return count < demand.batchSize ? 0 : count;
  }

  suppliesFor(demand: Demand): Supply[] {
    const next = demand.hasMinimums ? new NextInstance(this.#ledger, demand) : undefined;
    return this.supplies.filter((supply) => supply.suits(demand) && !next?.unmetMinimum(supply.sample));
  }

  /** Takes the capacity for as many instances as it can, and for a gang all or none. */
  book(demand: Demand): Booking {
    const supplies = this.suppliesFor(demand);
    const count = supplies.length > 0 ? this.wanted(demand) : 0;
    if (count === 0) return new Map();
    // The scheduler has just found no free capacity for the others on any connected node.
    const present = demand.hasOwnRules ? this.#present : this.#returning;
    let booking = this.#find(demand, count, present, supplies);
    if (demand.batchSize > 1 && instancesIn(booking) < count) {
      // The pools cannot make up for busy nodes, but may have what the gang will lack once those are free.
      const emptied = present.map(({ node }) => ({ node, free: node?.capacityBesideServices ?? noResources() }));
      booking = this.#find(demand, count, emptied, supplies);
      if (instancesIn(booking) < count) return new Map();
    }
    for (const [target, instances] of booking) {
      addTo(target.free, demand.resources, -instances);
      target.supply?.use(target);
    }
    const instances = instancesIn(booking);
    for (const consumer of demand.userShare.consumers) {
      const { all, coordinators, apps } = this.#promisedIn(consumer);
      addTo(all, demand.resources, instances);
      if (demand.traits.isCoordinator) addTo(coordinators, demand.resources, instances);
      if (instances > 0 && demand.admission === "needsSlot") apps.add(demand.owner);
    }
    return booking;
  }

  #find(demand: Demand, count: number, present: readonly Target[], supplies: readonly Supply[]): Booking {
    const booking: Booking = new Map();
    let left = count;
    for (const target of this.#candidates(demand, present, supplies)) {
      const already = target.node ? demand.footprint.on(target.node) : 0;
      const most = (demand.placement.maxPerNode ?? Number.POSITIVE_INFINITY) - already;
      const instances = Math.min(left, most, timesFitting(demand.resources, target.free));
      if (instances <= 0) continue;
      booking.set(target, instances);
      left -= instances;
      if (left === 0) break;
    }
    return booking;
  }

  *#candidates(demand: Demand, present: readonly Target[], supplies: readonly Supply[]): Generator<Target> {
    const { reservedAttributes, defaultRack } = this.#ledger.settings;
    let next: NextInstance | undefined;
    for (const target of present) {
      const { node } = target;
      if (!node || !fits(demand.resources, target.free) || attributeRefusal(demand.selector, node, reservedAttributes))
        continue;
      next ??= new NextInstance(this.#ledger, demand);
      // A gang's own reservation is not in its way, and its spread is not settled by where its first instance may go.
      if (demand.batchSize > 1 || (fits(demand.resources, node.available) && !next.ruleRefusal(node))) yield target;
    }
    for (const isStalled of [false, true]) {
      const tier = supplies.filter((supply) => supply.isStalled === isStalled);
      for (const supply of tier) {
        for (const target of supply.targetsFitting(demand.resources))
          if (!(target.node && demand.locality?.refusal(target.node, defaultRack))) yield target;
      }
      for (const supply of tier) yield* supply.newTargets();
    }
  }

  /** Reservations are left out, since each is for work that waits, and is counted as that. */
  #allowedByLimits({ resources, userShare, traits, admission, owner }: Demand): number {
    if (admission === "timeoutTooLong") return 0;
    const admits = (each: Consumer): boolean =>
      each.admitsCoordinator(resources, traits.expectsWorkers, this.#promisedIn(each).coordinators);
    if (traits.isCoordinator && !userShare.coordinatorBounds.every(admits)) return 0;
    const allowed = userShare.consumers.map((each) => {
      const { all, apps } = this.#promisedIn(each);
      const lacksSlot = admission === "needsSlot" && !apps.has(owner) && apps.size >= each.appSlots;
      return lacksSlot ? 0 : each.timesLeft(resources, each.used, all);
    });
    return Math.min(...allowed);
  }

  #promisedIn(consumer: Consumer): Promised {
    return getOrAdd(this.#promised, consumer, () => ({
      all: noResources(),
      coordinators: noResources(),
      apps: new Set(),
    }));
  }
}

function instancesIn(booking: Booking): number {
  return [...booking.values()].reduce((sum, instances) => sum + instances, 0);
}

import type { PendingInstance } from "../../../model/application.ts";
import { firstShortage, fits } from "../../../model/resources.ts";
import type { Demand } from "../demand.ts";
import type { Owed, SpreadTally } from "../ledger/footprint.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import { limitRefusal } from "../limits.ts";
import type { NodeSet } from "./node-set.ts";
import { type Refusal, selectorFor, unmetRequirement, withImage } from "./selector.ts";

/** A spread looks at this many fitting nodes before it turns to asking each domain. */
const nodesSampled = 16;
const nothingOwed: Owed = { all: [], oneOf: [] };

export function capacityRefusal(demand: Demand, node: Node): Refusal | undefined {
  if (fits(demand.resources, node.available)) return undefined;
  const short = firstShortage(demand.resources, node.free);
  return short === undefined ? { filter: "held", detail: "" } : { filter: "busy", detail: short };
}

/** Where one application's next instance may go, given where its others are. Good until the ledger next changes. */
export class NextInstance {
  readonly nodeSet: NodeSet;
  readonly #owed: Owed;
  readonly spread: SpreadTally | undefined;
  readonly #ledger: Ledger;
  readonly #demand: Demand;

  constructor(ledger: Ledger, demand: Demand) {
    const { placement } = demand;
    const { progress } = demand.record;
    const { nodeSets } = ledger;
    this.#ledger = ledger;
    this.#demand = demand;
    this.#owed = demand.hasMinimums
      ? demand.footprint.minimums(placement.minimums, nodeSets.version).owed(progress, !placement.gang)
      : nothingOwed;
    this.nodeSet = nodeSets.get(
      this.#owed.all.length > 0
        ? selectorFor(placement, demand.resources, demand.selector.image, this.#owed.all)
        : demand.selector,
    );
    this.spread = placement.spread ? demand.footprint.spread(this.nodeSet, nodeSets.version) : undefined;
  }

  unmetMinimum(node: Node): string | undefined {
    const { all, oneOf } = this.#owed;
    const unmet = oneOf.map((requirement) => unmetRequirement([requirement], node));
    return unmetRequirement(all, node) ?? (unmet.length > 0 && unmet.every(Boolean) ? unmet.join(" or ") : undefined);
  }

  /** The rules that apply to a node whatever capacity it has. */
  ruleRefusal(node: Node): Refusal | undefined {
    if (this.#demand.avoidance?.nodes.has(node)) return { filter: "avoided", detail: node.record.name };
    const unmet = this.#owed !== nothingOwed && this.unmetMinimum(node);
    if (unmet) return { filter: "minimums", detail: unmet };
    const { maxPerNode, spread } = this.#demand.placement;
    if (maxPerNode !== null && this.#demand.footprint.on(node) >= maxPerNode)
      return { filter: "maxPerNode", detail: "" };
    if (spread?.strict && this.spread && this.spread.beside(node) > this.spread.lowest)
      return { filter: "spread", detail: spread.by };
    return this.#demand.locality?.refusal(node, this.#ledger.settings.defaultRack);
  }

  choose(avoidNodeId?: string): Node | undefined {
    const { locality } = this.#demand;
    const wished = locality?.choose(
      this.#ledger.nodeSets,
      this.#ledger.settings.defaultRack,
      this.#demand.selector,
      this.#demand.resources,
    );
    if (wished || locality?.isStrict) return wished;
    if (avoidNodeId === undefined) return this.#search();
    const [elsewhere, best] = [this.#search((node) => node.record.id !== avoidNodeId), this.#search()];
    // An even spread matters more than a change of scene.
    return elsewhere && best && this.#crowding(elsewhere) <= this.#crowding(best) ? elsewhere : best;
  }

  #crowding(node: Node): number {
    return this.spread?.beside(node) ?? 0;
  }

  /** A node that has the image goes first, unless that costs an even spread or the CPUs beside GPUs. */
  #search(wanted?: (node: Node) => boolean): Node | undefined {
    const { resources, image } = this.#demand;
    const best = this.#bestFit(wanted);
    if (!best || image === undefined || best.images.has(image)) return best;
    const { freeIndex } = this.#ledger.nodeSets.get(withImage(this.nodeSet.selector, image));
    const isAsGood = (node: Node): boolean =>
      (wanted?.(node) ?? true) &&
      !this.ruleRefusal(node) &&
      this.#crowding(node) <= this.#crowding(best) &&
      this.nodeSet.members.get(node)?.tier === this.nodeSet.members.get(best)?.tier;
    let seen = 0;
    const found = freeIndex.find(resources, (node) => ++seen > nodesSampled || isAsGood(node));
    return found && seen <= nodesSampled ? found : best;
  }

  #bestFit(wanted?: (node: Node) => boolean): Node | undefined {
    const { resources } = this.#demand;
    const allowed = (node: Node): boolean => (wanted?.(node) ?? true) && !this.ruleRefusal(node);
    if (this.nodeSet.selector.groupBy === null) return this.nodeSet.freeIndex.find(resources, allowed);

    const lowest = this.spread?.lowestWithCapacity ?? 0;
    let best: Node | undefined;
    // With a strict spread only the emptiest domains are worth a look.
    let bestCrowding = this.#demand.placement.spread?.strict
      ? (this.spread?.lowest ?? 0) + 1
      : Number.POSITIVE_INFINITY;
    const consider = (node: Node | undefined): boolean => {
      if (node && this.#crowding(node) < bestCrowding) [best, bestCrowding] = [node, this.#crowding(node)];
      return best !== undefined && bestCrowding <= lowest;
    };
    // On a nearly full cluster the sample is every node that fits; on an emptier one most domains have capacity.
    let seen = 0;
    this.nodeSet.freeIndex.find(resources, (node) => ++seen > nodesSampled || (allowed(node) && consider(node)));
    if (seen > nodesSampled) {
      this.nodeSet.findDomain(
        ({ value, freeIndex }) =>
          (this.spread?.in(value) ?? 0) < bestCrowding && consider(freeIndex.find(resources, allowed)),
      );
    }
    const isNarrowed = wanted || this.#demand.hasMinimums || this.#demand.avoidsNodes;
    if (best && this.spread && !isNarrowed) this.spread.lowestWithCapacity = bestCrowding;
    return best;
  }
}

export interface Choice {
  instance: PendingInstance;
  node: Node;
}

/** The next instance that has somewhere to go now, queue limits aside. */
export function chooseNext(ledger: Ledger, demand: Demand, skip?: ReadonlySet<PendingInstance>): Choice | undefined {
  if (demand.record.perNode) {
    const nodeOf = ({ nodeId = "" }: PendingInstance): Node | undefined => ledger.nodes.get(nodeId);
    const instance = demand.nextInstance((candidate) => {
      const node = nodeOf(candidate);
      if (skip?.has(candidate) || !node?.takesWork || capacityRefusal(demand, node)) return false;
      return demand.placement.maxPerNode === null || demand.footprint.on(node) < demand.placement.maxPerNode;
    });
    const node = instance && nodeOf(instance);
    return instance && node && { instance, node };
  }
  const instance = demand.nextInstance();
  const node = instance && new NextInstance(ledger, demand).choose(instance.failedOn);
  if (!instance || !node) return undefined;
  // A doubtful node is tried by an instance that has all its retries left. Only the replacement may pass a full queue.
  const fresh = demand.avoidance?.isOnTrial(node) && !instance.replaces ? demand.nextInstance(() => false) : undefined;
  return { instance: fresh ?? instance, node };
}

/** Places up to `limit` instances on paper, lets `inspect` see the ledger in that state, and takes them back. */
export function placeOnPaper<T>(ledger: Ledger, demand: Demand, limit: number, inspect: (nodes: Node[]) => T): T {
  const nodes: Node[] = [];
  const placed = new Set<PendingInstance>();
  try {
    while (nodes.length < limit && !limitRefusal(demand, 1)) {
      const choice = chooseNext(ledger, demand, placed);
      if (!choice) break;
      ledger.charge(demand, choice.node, 1);
      nodes.push(choice.node);
      placed.add(choice.instance);
    }
    return inspect(nodes);
  } finally {
    for (const node of nodes.toReversed()) ledger.charge(demand, node, -1);
  }
}

/** A node for every instance of the gang, or nothing. */
export function placeGang(ledger: Ledger, demand: Demand): Node[] | undefined {
  const size = demand.batchSize;
  const { totalFree, members } = ledger.nodeSets.get(demand.selector);
  const tooLittle =
    totalFree.milliCpu < demand.resources.milliCpu * size ||
    totalFree.memoryMiB < demand.resources.memoryMiB * size ||
    members.size * (demand.placement.maxPerNode ?? size) < size;
  return tooLittle
    ? undefined
    : placeOnPaper(ledger, demand, size, (nodes) => (nodes.length === size ? nodes : undefined));
}

import type { ImageSupport } from "../../model/image.ts";
import { type Fleet, type Pod, type PodPool, podPorts } from "../../model/pods.ts";
import { addTo, fits, type Resources, scaled } from "../../model/resources.ts";
import type { Settings } from "../../model/settings.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import { Node } from "../scheduling/ledger/node.ts";
import { attributeRefusal } from "../scheduling/placement/selector.ts";

/** Time for a cluster autoscaler to answer a Pending pod, before another pool is tried. */
export const stalledAfterMs = 60_000;

/** Capacity on paper: a node's, or that of a pod which has none yet, or that of a pod which is still to be made. */
export interface Target {
  free: Resources;
  node?: Node | undefined;
  pod?: Pod;
  supply?: Supply;
}

/** Services that run on every node do not count, or no pod would ever be idle. */
export function hasWork(ledger: Ledger, node: Node): boolean {
  const isWork = [...node.containers].some((container) => {
    const app = ledger.appOf(container);
    return !(app.traits.isLongRunning && app.record.perNode);
  });
  return isWork || node.appFolders.size > 0;
}

/** What one pool has to offer to waiting work. */
export class Supply {
  readonly pool: PodPool;
  readonly pods: Pod[];
  /** The node that a new pod would be. */
  readonly sample: Node;
  /** What is left of that beside the per-node services. */
  readonly free: Resources;
  readonly problem: string | undefined;
  readonly isStalled: boolean;
  /**
   * The pods that are on their way or idle, and then the new ones. An idle pod counts as any other of its pool would:
   * where work does not take it after all, one more of the same would not help.
   */
  readonly targets: Target[] = [];
  readonly used = new Set<Target>();
  readonly #settings: Settings;
  /** For each size, how many targets from the front have no free capacity for it. Capacity only shrinks. */
  readonly #full = new Map<string, number>();
  #additions = 0;

  constructor(pool: PodPool, ledger: Ledger, fleet: Fleet, nodeNamed: ReadonlyMap<string, Node>, now: number) {
    this.pool = pool;
    this.#settings = ledger.settings;
    this.pods = fleet.pods.filter((pod) => pod.pool === pool.name);
    const joined = this.pods.flatMap(({ name, revision }) => (revision === pool.revision && nodeNamed.get(name)) || []);
    this.sample = sampleOf(pool, ledger.settings, joined[0]?.record.images);
    this.free = scaled(pool.size);
    for (const app of ledger.apps.values())
      if (app.record.perNode && app.traits.isLongRunning && !app.record.outcome && this.suits(app.instances))
        addTo(this.free, app.instances.resources, -1);
    for (const pod of this.pods.filter(({ revision }) => revision === pool.revision)) {
      const node = nodeNamed.get(pod.name);
      if (!node) this.targets.push({ pod, supply: this, free: scaled(this.free) });
      else if (node.takesWork && !hasWork(ledger, node))
        this.targets.push({ pod, node, supply: this, free: node.free });
    }
    this.problem = fleet.problems.get(pool.name);
    this.isStalled =
      this.problem !== undefined ||
      this.targets.some(({ pod, node }) => !node && pod?.problem && now - pod.seenAt >= stalledAfterMs);
  }

  /** The pods that have to be made for all that is booked. */
  get additions(): number {
    return this.#additions;
  }

  matches(demand: Demand): boolean {
    const { reservedAttributes, defaultRack } = this.#settings;
    return (
      !attributeRefusal(demand.selector, this.sample, reservedAttributes) &&
      !demand.locality?.refusal(this.sample, defaultRack)
    );
  }

  suits(demand: Demand): boolean {
    return fits(demand.resources, this.free) && this.matches(demand);
  }

  *targetsFitting(resources: Resources): Generator<Target> {
    const size = JSON.stringify(resources);
    for (let index = this.#full.get(size) ?? 0; index < this.targets.length; index++) {
      const target = this.targets[index] as Target;
      if (fits(resources, target.free)) yield target;
      else if (index === (this.#full.get(size) ?? 0)) this.#full.set(size, index + 1);
    }
  }

  /** They count only once they are used. */
  *newTargets(): Generator<Target> {
    for (let count = this.pods.length + this.#additions; count < this.pool.max; count++)
      yield { supply: this, free: scaled(this.free) };
  }

  use(target: Target): void {
    if (!target.pod && !this.used.has(target)) {
      this.targets.push(target);
      this.#additions++;
    }
    this.used.add(target);
  }
}

/**
 * Its name is not known beforehand, nor as a rule its rack, and no job can require the empty text. Whether the pool's pods
 * run images is known only from one that has joined.
 */
function sampleOf({ size, attributes }: PodPool, settings: Settings, images: ImageSupport | undefined): Node {
  const address = { id: "", name: "", host: "", port: 0 };
  const machine = {
    capacity: size,
    portRanges: [podPorts],
    attributes: { [settings.rackAttribute]: "", ...attributes },
  };
  const agent = { bootId: "", version: "", isolation: "polling", images } as const;
  return new Node({ ...address, ...machine, ...agent, mode: "active", lost: false }, settings);
}

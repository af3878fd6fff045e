import type { Placement, Progress } from "../../../model/application.ts";
import { valueMatches } from "../../../model/attributes.ts";
import { bump } from "../../../util/collections/maps.ts";
import type { NodeSet } from "../placement/node-set.ts";
import type { Requirement } from "../placement/selector.ts";
import type { Node } from "./node.ts";

interface Tally {
  count(node: Node, change: number): void;
}

/** An application's instances in each domain of one node set. */
export class SpreadTally implements Tally {
  readonly nodeSet: NodeSet;
  readonly #byDomain = new Map<string, number>();
  /** How many domains hold each number of instances, so that the lowest is found without a look at every domain. */
  readonly #domainsWith = new Map<number, number>();

  /**
   * The fewest instances that any domain with free capacity had at the last search. It holds until capacity comes free.
   */
  #floor = { instances: 0, gains: -1 };

  constructor(nodeSet: NodeSet) {
    this.nodeSet = nodeSet;
  }

  get lowest(): number {
    return this.#byDomain.size < this.nodeSet.domains.size ? 0 : Math.min(...this.#domainsWith.keys());
  }

  /**
   * No domain with free capacity has fewer. Without it, one full domain would send every search through all the others.
   */
  get lowestWithCapacity(): number {
    return Math.max(this.lowest, this.#floor.gains === this.nodeSet.gains ? this.#floor.instances : 0);
  }

  set lowestWithCapacity(instances: number) {
    this.#floor = { instances, gains: this.nodeSet.gains };
  }

  in(domainValue: string): number {
    return this.#byDomain.get(domainValue) ?? 0;
  }

  beside(node: Node): number {
    return this.in(this.nodeSet.domainValueOf(node));
  }

  count(node: Node, change: number): void {
    const value = this.nodeSet.domainValueOf(node);
    if (!this.nodeSet.domains.has(value)) return;
    if (change < 0) this.lowestWithCapacity = 0;
    const after = bump(this.#byDomain, value, change);
    if (after !== change) bump(this.#domainsWith, after - change, -1);
    if (after !== 0) bump(this.#domainsWith, after, 1);
  }
}

/** What the next instance's node must have, because every instance that is left is owed to a minimum. */
export interface Owed {
  all: Requirement[];
  oneOf: Requirement[];
}

/** An application's instances on nodes with each value for which it has a minimum. */
export class MinimumsTally implements Tally {
  readonly #rules: { name: string; values: { value: string; percent: number; count: number }[] }[];
  readonly minimums: Placement["minimums"];
  #total = 0;

  constructor(minimums: Placement["minimums"]) {
    this.minimums = minimums;
    this.#rules = Object.entries(minimums).map(([name, percents]) => ({
      name,
      values: Object.entries(percents).map(([value, percent]) => ({ value, percent, count: 0 })),
    }));
  }

  count(node: Node, change: number): void {
    this.#total += change;
    for (const { name, values } of this.#rules) {
      for (const entry of values) if (valueMatches(node.attribute(name), entry.value)) entry.count += change;
    }
  }

  /**
   * Counts an instance that has ended for good: a batch job's minimums are of all its instances, not only the live
   * ones.
   */
  recordDone(node: Node, progress: Progress): void {
    for (const { name, values } of this.#rules) {
      for (const { value } of values.filter((entry) => valueMatches(node.attribute(name), entry.value))) {
        progress.doneOn[`${name}=${value}`] = (progress.doneOn[`${name}=${value}`] ?? 0) + 1;
      }
    }
  }

  owed({ instances, succeeded, failed, doneOn }: Progress, countsDone: boolean): Owed {
    const left = instances - this.#total - (countsDone ? succeeded + failed : 0);
    const unmet = this.#rules.flatMap(({ name, values }) => {
      let [unpromised, owed] = [instances, 0];
      const anyOf: string[] = [];
      for (const { value, percent, count } of values) {
        // Rounding up can promise more instances than there are; the values that are listed first win.
        const need = Math.min(unpromised, Math.ceil((instances * percent) / 100 - 1e-9));
        const short = need - count - (doneOn[`${name}=${value}`] ?? 0);
        unpromised -= need;
        owed += Math.max(0, short);
        if (short > 0) anyOf.push(value);
      }
      return owed > 0 ? [{ requirement: [name, anyOf] as Requirement, owed }] : [];
    });
    const all = unmet.filter(({ owed }) => owed >= left).map(({ requirement }) => requirement);
    // No node need meet the minimums of two attributes at once, so together they can claim all that is left.
    const together = all.length === 0 && unmet.reduce((sum, { owed }) => sum + owed, 0) >= left;
    return { all, oneOf: together ? unmet.map(({ requirement }) => requirement) : [] };
  }
}

/** Where one application's containers are. The tallies are rebuilt only after the set of nodes changed. */
export class Footprint {
  readonly #all = new Map<Node, number>();
  readonly #staying = new Map<Node, number>();
  #version = -1;
  #spread: SpreadTally | undefined;
  #minimums: MinimumsTally | undefined;

  /** Those on their way out included. */
  on(node: Node): number {
    return this.#all.get(node) ?? 0;
  }

  count(node: Node, change: number): void {
    bump(this.#all, node, change);
    this.countStaying(node, change);
  }

  countStaying(node: Node, change: number): void {
    bump(this.#staying, node, change);
    this.#spread?.count(node, change);
    this.#minimums?.count(node, change);
  }

  spread(nodeSet: NodeSet, nodeSetsVersion: number): SpreadTally {
    this.#expire(nodeSetsVersion);
    if (this.#spread?.nodeSet !== nodeSet) this.#spread = this.#filled(new SpreadTally(nodeSet));
    return this.#spread;
  }

  minimums(minimums: Placement["minimums"], nodeSetsVersion: number): MinimumsTally {
    this.#expire(nodeSetsVersion);
    if (this.#minimums?.minimums !== minimums) this.#minimums = this.#filled(new MinimumsTally(minimums));
    return this.#minimums;
  }

  #expire(version: number): void {
    if (version !== this.#version) this.#spread = this.#minimums = undefined;
    this.#version = version;
  }

  #filled<T extends Tally>(tally: T): T {
    for (const [node, count] of this.#staying) tally.count(node, count);
    return tally;
  }
}

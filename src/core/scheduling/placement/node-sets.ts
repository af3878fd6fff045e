import { type AttributeChoices, spellingsOf } from "../../../model/attributes.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Node } from "../ledger/node.ts";
import { type Member, NodeSet } from "./node-set.ts";
import { type Selector, selects } from "./selector.ts";

/** Every node set costs a little at each placement on its nodes, so only this many unused ones are kept. */
const idleNodeSetsKept = 32;

/** The node sets in use, each built on first use and then kept in step with the nodes. */
export class NodeSets {
  /** Rises whenever a node may have joined or left a node set, or changed its domain. */
  version = 0;
  /** Nodes whose capacity or readiness may have changed, for the controller that makes offers. It empties the set. */
  readonly touched = new Set<Node>();
  readonly #reserved: AttributeChoices;
  readonly #byKey = new Map<string, NodeSet>();
  readonly #lastUse = new Map<NodeSet, number>();
  readonly #nodes = new Map<Node, { members: Member[]; labels: string[] }>();
  /** `name=value` to its nodes, so that a narrow node set is built without a look at every node. */
  readonly #byLabel = new Map<string, Set<Node>>();
  #uses = 0;
  #trimAbove = idleNodeSetsKept;

  constructor(reserved: AttributeChoices) {
    this.#reserved = reserved;
  }

  get(selector: Selector): NodeSet {
    const nodeSet = getOrAdd(this.#byKey, selector.key, () => this.#build(selector));
    this.#lastUse.set(nodeSet, ++this.#uses);
    return nodeSet;
  }

  membershipsOf(node: Node): readonly Member[] {
    return this.#nodes.get(node)?.members ?? [];
  }

  /** Several nodes can share a host, and a node's name counts as one of its host's. */
  nodesAt(host: string): Iterable<Node> {
    return this.#byLabel.get(hostLabel(host)) ?? [];
  }

  /** Call after the node's capacity, or its readiness for work, changed. */
  refresh(node: Node): void {
    this.touched.add(node);
    for (const member of this.membershipsOf(node)) member.nodeSet.refresh(member);
  }

  add(node: Node): void {
    this.touched.add(node);
    const labels = labelsOf(node);
    for (const label of labels) getOrAdd(this.#byLabel, label, () => new Set()).add(node);
    const matching = [...this.#byKey.values()].filter((nodeSet) => selects(nodeSet.selector, node, this.#reserved));
    this.#nodes.set(node, { labels, members: matching.map((nodeSet) => nodeSet.add(node)) });
    this.version++;
  }

  remove(node: Node): void {
    for (const member of this.membershipsOf(node)) member.nodeSet.remove(member);
    for (const label of this.#nodes.get(node)?.labels ?? []) {
      const nodes = this.#byLabel.get(label);
      if (nodes?.delete(node) && nodes.size === 0) this.#byLabel.delete(label);
    }
    this.#nodes.delete(node);
    this.version++;
  }

  setImages(node: Node, images: readonly string[]): void {
    node.images = new Set(images);
    const members = this.#nodes.get(node)?.members ?? [];
    for (const nodeSet of this.#byKey.values()) {
      if (nodeSet.selector.hasImage === undefined) continue;
      const member = nodeSet.members.get(node);
      if (selects(nodeSet.selector, node, this.#reserved) === (member !== undefined)) continue;
      if (member) nodeSet.remove(members.splice(members.indexOf(member), 1)[0] as Member);
      else members.push(nodeSet.add(node));
    }
  }

  /** Drops the least recently used of the node sets that no waiting work depends on. */
  trim(isAwaited: (nodeSet: NodeSet) => boolean): void {
    if (this.#byKey.size <= this.#trimAbove) return;
    const idle = [...this.#lastUse].filter(([nodeSet]) => !isAwaited(nodeSet)).sort((a, b) => b[1] - a[1]);
    for (const [nodeSet] of idle.slice(idleNodeSetsKept)) {
      for (const [node, member] of nodeSet.members) {
        const members = this.#nodes.get(node)?.members;
        members?.splice(members.indexOf(member), 1);
      }
      this.#byKey.delete(nodeSet.selector.key);
      this.#lastUse.delete(nodeSet);
    }
    this.#trimAbove = Math.ceil(this.#byKey.size * 1.25) + idleNodeSetsKept;
  }

  #build(selector: Selector): NodeSet {
    const nodeSet = new NodeSet(selector);
    for (const node of this.#candidates(selector)) {
      if (selects(selector, node, this.#reserved)) this.#nodes.get(node)?.members.push(nodeSet.add(node));
    }
    return nodeSet;
  }

  #candidates({ require }: Selector): Iterable<Node> {
    const sizeOf = (sets: Set<Node>[]): number => sets.reduce((sum, set) => sum + set.size, 0);
    const [narrowest] = require
      .map(([name, anyOf]) => [...anyOf, anyRange].flatMap((value) => this.#byLabel.get(`${name}=${value}`) ?? []))
      .sort((a, b) => sizeOf(a) - sizeOf(b));
    return narrowest ? new Set(narrowest.flatMap((set) => [...set])) : this.#nodes.keys();
  }
}

/** Stands for every range value, which has to be matched by looking. */
const anyRange = "[";

/** No attribute's name is empty. */
const hostLabel = (host: string): string => `=${host}`;

function labelsOf(node: Node): string[] {
  const attributes = node.attributeNames.flatMap((name) => {
    const value = node.attribute(name) ?? "";
    return (value.startsWith("[") ? [anyRange] : spellingsOf(value)).map((text) => `${name}=${text}`);
  });
  return [...attributes, ...node.hostNames.map(hostLabel)];
}

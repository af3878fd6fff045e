import type { Placement } from "../../../model/application.ts";
import { type AttributeChoices, formatChoices, matchesAny } from "../../../model/attributes.ts";
import { type ImageNeeds, imageRefusal } from "../../../model/image.ts";
import { amountOf, firstShortage, type Resources } from "../../../model/resources.ts";
import type { FilterName } from "../../../model/views.ts";
import type { Node } from "../ledger/node.ts";

/** Why a node was turned down. Placement, `why` and `plan` all read this one answer. */
export interface Refusal {
  filter: FilterName;
  detail: string;
}

export type Requirement = readonly [name: string, anyOf: string[]];

/** The part of a job's demand that depends on what a node is, not on what runs there. Equal ones share a node set. */
export interface Selector {
  key: string;
  require: Requirement[];
  /** The reserved values that it may use: those in the job's own `require` and `allow`. */
  allow: Requirement[];
  /** Counted resources of which a node must have some. */
  needs: string[];
  /** The attribute by which the node set's nodes are grouped. */
  groupBy: string | null;
  /** Set where a node that is too small must not count as a place to spread to. */
  minCapacity: Resources | null;
  image: ImageNeeds | null;
  /** Only the nodes that have this image. No demand waits for such a node set, which only says where it would rather go. */
  hasImage?: string;
}

export function selectorFor(
  placement: Placement,
  resources: Resources,
  image: ImageNeeds | null = null,
  alsoRequire: Requirement[] = [],
): Selector {
  const sorted = (choices: AttributeChoices): Requirement[] =>
    Object.entries(choices).sort(([a], [b]) => (a < b ? -1 : 1));
  const parts = {
    require: [...sorted(placement.require), ...alsoRequire],
    allow: [...sorted(placement.require), ...sorted(placement.allow)],
    needs: Object.keys(resources.counts).sort(),
    groupBy: placement.spread?.by ?? (placement.maxPerNode === null ? null : "node"),
    minCapacity: placement.spread?.strict ? resources : null,
    image,
  };
  return { key: JSON.stringify(parts), ...parts };
}

export function unmetRequirement(require: readonly Requirement[], node: Node): string | undefined {
  const unmet = require.find(([name, anyOf]) => !matchesAny(node.attribute(name), anyOf));
  return unmet && formatChoices({ [unmet[0]]: unmet[1] });
}

export function attributeRefusal(selector: Selector, node: Node, reserved: AttributeChoices): Refusal | undefined {
  const unmet = unmetRequirement(selector.require, node);
  if (unmet) return { filter: "require", detail: unmet };
  for (const name in reserved) {
    const value = node.attribute(name);
    if (!matchesAny(value, reserved[name])) continue;
    const opens = ([key, anyOf]: Requirement): boolean => key === name && matchesAny(value, anyOf);
    if (!selector.allow.some(opens)) return { filter: "reserved", detail: `${name}=${value}` };
  }
  const unable = selector.image && imageRefusal(selector.image, node.record.images);
  return unable ? { filter: "image", detail: unable } : undefined;
}

export function sizeRefusal(resources: Resources, node: Node): Refusal | undefined {
  const short = firstShortage(resources, node.record.capacity);
  return short === undefined ? undefined : { filter: "tooSmall", detail: short };
}

export function selects(selector: Selector, node: Node, reserved: AttributeChoices): boolean {
  return (
    node.inService &&
    (selector.hasImage === undefined || node.images.has(selector.hasImage)) &&
    !attributeRefusal(selector, node, reserved) &&
    selector.needs.every((name) => amountOf(node.record.capacity, name) > 0) &&
    !(selector.minCapacity && sizeRefusal(selector.minCapacity, node))
  );
}

export function withImage(selector: Selector, image: string): Selector {
  return { ...selector, groupBy: null, hasImage: image, key: `${selector.key} with ${image}` };
}

/** The same nodes, grouped by their rack. */
export function byRack(selector: Selector): Selector {
  return { ...selector, groupBy: "rack", key: `${selector.key} by rack` };
}

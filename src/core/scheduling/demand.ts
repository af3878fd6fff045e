import type { AppRecord, PendingInstance, Placement } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { type ImageSpec, imageKeyOf, imageNeedsOf } from "../../model/image.ts";
import { amountOf, type Resources } from "../../model/resources.ts";
import type { AppView } from "../../model/views.ts";
import type { ContainerTraits, Traits } from "../workloads/traits.ts";
import type { Consumer } from "./ledger/consumer.ts";
import { Footprint } from "./ledger/footprint.ts";
import type { Node } from "./ledger/node.ts";
import type { Queue } from "./ledger/queues.ts";
import type { UserShare } from "./ledger/user-share.ts";
import type { PendingInstances } from "./pending/pending-instances.ts";
import type { Rank } from "./pending/rank.ts";
import type { NodeSets } from "./placement/node-sets.ts";
import { type Refusal, type Selector, selectorFor } from "./placement/selector.ts";

/** What the ledger has to know of one container, or of the capacity for one. */
export interface LedgerEntry {
  readonly resources: Resources;
  readonly userShare: UserShare;
  readonly footprint?: Footprint;
  readonly traits?: ContainerTraits;
}

export interface AvoidedNodes {
  readonly nodes: ReadonlyMap<Node, unknown>;
  /** The node has been avoided, and nothing has succeeded there since. */
  isOnTrial(node: Node): boolean;
  /** For messages. Empty when no node is avoided. */
  describe(): string;
}

/** The particular nodes that a demand wants or refuses, apart from what their attributes say. */
export interface Locality {
  /** Only a wanted node will do. */
  readonly isStrict: boolean;
  readonly refusesSome: boolean;
  refusal(node: Node, defaultRack: string): Refusal | undefined;
  /** A wanted node that has the capacity now. */
  choose(nodeSets: NodeSets, defaultRack: string, selector: Selector, resources: Resources): Node | undefined;
  /** For messages: a clause that narrows "the nodes", and the reason why no node at all is left. */
  describe(): { allowed: string; noneLeft: string };
}

/** What a demand needs of the application that has it. */
export interface DemandOwner {
  readonly record: AppRecord;
  readonly traits: Traits;
  readonly userShare: UserShare;
  readonly containers: ReadonlySet<ContainerRecord>;
}

/** A request for containers of one size: an application's own instances, or workers of one kind. */
export abstract class Demand implements LedgerEntry, Rank {
  readonly owner: DemandOwner;
  /** Of the application. */
  readonly record: AppRecord;
  readonly resources: Resources;
  readonly placement: Placement;
  readonly traits: ContainerTraits;
  readonly selector: Selector;
  /** Nodes that have it are preferred. */
  readonly image: string | undefined;
  readonly hasMinimums: boolean;
  /** The versions of one service share it. */
  readonly footprint: Footprint;
  /** Workers are all alike and have no past, so their demands have none. */
  readonly pending: PendingInstances | undefined = undefined;
  readonly locality: Locality | undefined = undefined;
  /** From its first failure on. */
  avoidance: AvoidedNodes | undefined;
  readonly ownPriority: number = 0;
  readonly ownSerial: number = 0;
  /** Since when it has had instances waiting, and since when it has also been given none. */
  wantingSince = 0;
  unservedSince = 0;

  constructor(
    owner: DemandOwner,
    resources: Resources,
    placement: Placement,
    traits: ContainerTraits,
    image?: ImageSpec,
    footprint = new Footprint(),
  ) {
    this.footprint = footprint;
    this.owner = owner;
    this.record = owner.record;
    this.resources = resources;
    this.placement = placement;
    this.traits = traits;
    this.selector = selectorFor(placement, resources, image && imageNeedsOf(image, amountOf(resources, "gpus")));
    this.image = image && imageKeyOf(image);
    this.hasMinimums = Object.keys(placement.minimums).length > 0;
  }

  abstract get waitingInstances(): number;

  /** Those of them that only the want of a node holds back. */
  get startableInstances(): number {
    return this.waitingInstances;
  }

  /** The instance to place next. `accept` chooses among the pending ones. */
  abstract nextInstance(accept?: (instance: PendingInstance) => boolean): PendingInstance | undefined;

  get userShare(): UserShare {
    return this.owner.userShare;
  }

  /** All the application's. */
  get containers(): ReadonlySet<ContainerRecord> {
    return this.owner.containers;
  }

  get queue(): Queue {
    return this.userShare.queue;
  }

  get priority(): number {
    return this.queue.cappedPriority(this.record.priority);
  }

  /** Priorities are compared only within one of these. */
  get priorityScope(): Consumer {
    return this.queue.sharesPriority ? this.queue : this.userShare;
  }

  /** What its queue asks of an application before the first container, and never again. */
  get admission(): "granted" | "needsSlot" | "timeoutTooLong" {
    const { record, traits, userShare } = this.owner;
    if (record.progress.containersMade > 0) return "granted";
    if (!userShare.queue.allowsTimeout(record.timeoutMs, traits.isLongRunning)) return "timeoutTooLong";
    return userShare.limitsApps ? "needsSlot" : "granted";
  }

  get serial(): number {
    return this.record.serial;
  }

  get avoidsNodes(): boolean {
    return (this.avoidance?.nodes.size ?? 0) > 0;
  }

  /**
   * True when more than its size and its node set decide where it may go, so that its like can be placed while it
   * cannot.
   */
  get hasOwnRules(): boolean {
    const { gang, spread, maxPerNode } = this.placement;
    const isNarrowed = this.avoidsNodes || (this.locality?.refusesSome ?? false);
    const isSpecial = this.record.perNode || (this.pending?.replacements ?? 0) > 0;
    return isSpecial || this.hasMinimums || gang || spread !== null || maxPerNode !== null || isNarrowed;
  }

  /** How many instances have to be placed in one go. */
  get batchSize(): number {
    return this.placement.gang ? this.waitingInstances : 1;
  }

  /** How many instances in a row would choose this node, if it had the room, and could be placed there as one run. */
  longestRunOn(_node: Node, _defaultRack: string): number {
    return 1;
  }

  /** Whether it has an instance to place now. A gang starts again only when all of its last attempt is gone. */
  get isPending(): boolean {
    if (this.record.outcome || (this.placement.gang && this.containers.size > 0)) return false;
    return this.nextInstance() !== undefined;
  }

  view(): AppView["asks"][number] {
    const { resources, placement, waitingInstances: count } = this;
    return { priority: 0, requestId: "-1", strict: false, resources, require: placement.require, count };
  }
}

import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Timers } from "../../timers.ts";
import type { Demand } from "../demand.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Node } from "../ledger/node.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import type { NodeSet } from "../placement/node-set.ts";
import { BlockedQueue, type BlockedUser, type Watchers } from "./blocked-queue.ts";
import { type BlockingReason, easingLimits, isShortOfCapacity, mightPass, needOf } from "./blocking-reason.ts";
import type { Branch } from "./first-fit-tree.ts";
import { compareUserRanks, type UserRank } from "./order.ts";
import type { Rank } from "./rank.ts";
import { ReadyClasses } from "./ready-classes.ts";
import { demandKey, SchedulingClass } from "./scheduling-classes.ts";

/**
 * A scheduling class that its own rules hold up can be woken in vain by every release; after this many tries it rests.
 */
const triesBeforeRest = 4;
const restMs = 1000;

export interface ReservedCapacity {
  holders(): Demand[];
  /** Whether the demand may use any that is not its own. */
  isOpenTo(demand: Demand): boolean;
}

/** By what they wait at, and then by leaf queue. */
type BlockedQueues = Map<NodeSet | Consumer, Map<Queue, BlockedQueue>>;

/** Walks one user's blocked classes, and wakes the next that might fit only once the one before it has been tried. */
interface Cursor {
  user: BlockedUser;
  /**
   * Dropped at the first scheduling class that may not use reserved capacity: those after it have no higher priority.
   */
  reservedNodes: Node[] | undefined;
  at?: Branch<SchedulingClass, Rank>;
}

/**
 * All work that waits, in scheduling classes. A class that cannot be placed is parked in the blocked queue for its
 * blocking reason. When that reason eases, only as many classes are woken as can use the capacity, so a long backlog
 * costs little to the work that passes it or is served from it.
 */
export class Backlog {
  readonly #ledger: Ledger;
  readonly #timers: Timers;
  readonly #reserved: ReservedCapacity;
  readonly #ready: ReadyClasses;
  readonly #classes = new Map<string, SchedulingClass>();
  readonly #classOf = new Map<Demand, SchedulingClass>();
  readonly #parked = new Map<SchedulingClass, { reason: BlockingReason; leave: () => void }>();
  readonly #blockedQueues: Record<BlockingReason["kind"], BlockedQueues> = {
    capacity: new Map(),
    node: new Map(),
    maximum: new Map(),
    masterShare: new Map(),
    runningApps: new Map(),
    timeout: new Map(),
  };
  readonly #watchers: Watchers = { use: new Map(), slots: new Map() };
  /** Those that may still have a user who can use what has come free. */
  readonly #eased = new Set<BlockedQueue>();
  #totalVersion = 0;
  readonly #cursors = new Map<SchedulingClass, Cursor>();
  #lastTried: SchedulingClass | undefined;
  readonly #tries = new WeakMap<SchedulingClass, { since: number; count: number; containersMade: number }>();

  constructor(ledger: Ledger, timers: Timers, reserved: ReservedCapacity) {
    this.#ledger = ledger;
    this.#timers = timers;
    this.#reserved = reserved;
    this.#ready = new ReadyClasses(ledger.total);
  }

  get classes(): number {
    return this.#classes.size;
  }

  /** Whether the class that is being tried would stay first, however much its user were given. */
  get isUncontested(): boolean {
    return this.#ready.users === 1 && this.#eased.size === 0;
  }

  get parked(): ReadonlyMap<SchedulingClass, { reason: BlockingReason }> {
    return this.#parked;
  }

  blockedAt(kind: BlockingReason["kind"], at: NodeSet | Consumer): Iterable<BlockedQueue> {
    return this.#blockedQueues[kind].get(at)?.values() ?? [];
  }

  /** Whether the demand has been tried, and some node could hold it. */
  isShortOfCapacity(demand: Demand): boolean {
    const parked = this.#parked.get(this.#classOf.get(demand) as SchedulingClass);
    return parked !== undefined && isShortOfCapacity(parked.reason);
  }

  isBlocked(demand: Demand): boolean {
    const parked = this.#parked.get(this.#classOf.get(demand) as SchedulingClass);
    return parked !== undefined && !mightPass(parked.reason, needOf(demand), undefined);
  }

  /** The caller must try the class's head, and park the class if that fails, before it asks again. */
  nextToTry(): SchedulingClass | undefined {
    this.#followShares();
    for (const [group, cursor] of this.#cursors.size > 0 ? [...this.#cursors] : []) {
      // A later cursor has reached the same scheduling class, and goes on for both.
      if (this.#cursors.get(group) !== cursor) continue;
      // Most of those that were put forward lose the capacity to another user's, and then stay parked where they are.
      const hasLost =
        this.#parked.has(group) &&
        cursor.at &&
        !mightPass(cursor.user.blocked.reason, cursor.at.need, cursor.reservedNodes);
      // A class can empty while a pass is paused.
      if (group !== this.#lastTried && !hasLost && group.demands.size > 0) continue;
      if (group !== this.#lastTried) this.#ready.remove(group);
      this.#cursors.delete(group);
      this.#advance(cursor);
    }
    for (let hasWoken = this.#eased.size > 0; hasWoken; ) {
      hasWoken = false;
      for (const blocked of this.#eased) while (this.#giveTurn(blocked)) hasWoken = true;
    }
    this.#lastTried = this.#ready.first();
    if (this.#lastTried) this.#unpark(this.#lastTried);
    return this.#lastTried;
  }

  /** Tells whether a higher priority in a demand's queue waits for the same reason. Good until the next change. */
  outranked(): (demand: Demand) => boolean {
    const highest = new Map<NodeSet | Consumer, Map<Consumer, number>>();
    for (const [{ head }, { reason }] of this.#parked) {
      if (reason.kind === "node") continue;
      const byScope = getOrAdd(highest, reason.at, () => new Map<Consumer, number>());
      byScope.set(head.priorityScope, Math.max(head.priority, byScope.get(head.priorityScope) ?? head.priority));
    }
    return (demand) => {
      const reason = this.#parked.get(this.#classOf.get(demand) as SchedulingClass)?.reason;
      if (!reason || reason.kind === "node") return false;
      return (highest.get(reason.at)?.get(demand.priorityScope) ?? demand.priority) > demand.priority;
    };
  }

  isAwaited(nodeSet: NodeSet): boolean {
    return this.#blockedQueues.capacity.has(nodeSet) || this.#blockedQueues.node.has(nodeSet);
  }

  /** Adds the demand, or takes note that its priority, its own rules or its admission changed. */
  put(demand: Demand): void {
    const earlier = this.#classOf.get(demand);
    if (earlier && (earlier.hasOwnRules !== demand.hasOwnRules || earlier.admission !== demand.admission))
      this.remove(demand);
    let group = this.#classOf.get(demand);
    if (!group) {
      const key = JSON.stringify(demand.record.user) + demandKey(demand);
      group = getOrAdd(this.#classes, key, () => new SchedulingClass(key, demand));
      this.#classOf.set(demand, group);
      demand.wantingSince = demand.unservedSince = this.#timers.now;
    }
    const head = group.demands.peek();
    group.demands.put(demand);
    // A scheduling class is parked under the rank of its head.
    if (head === demand || group.head === demand || !this.#parked.has(group)) this.#wake(group);
  }

  remove(demand: Demand): void {
    const group = this.#classOf.get(demand);
    if (!group) return;
    this.#classOf.delete(demand);
    if (group.head !== demand) return void group.demands.remove(demand);
    this.#unpark(group);
    // Out of the ready heap first: it compares scheduling classes by their heads.
    this.#ready.remove(group);
    group.demands.remove(demand);
    if (group.demands.size === 0) this.#classes.delete(group.key);
    else this.#ready.put(group);
  }

  park(group: SchedulingClass, reason: BlockingReason): void {
    this.#ready.remove(group);
    this.#parked.set(group, { reason, leave: this.#rest(group) ?? this.#enlist(group, reason) });
  }

  wakeDemand(demand: Demand): void {
    const group = this.#classOf.get(demand);
    if (group) this.#wake(group);
  }

  capacityFreed(node: Node): void {
    if (!node.takesWork || this.#blockedQueues.capacity.size === 0) return;
    for (const { nodeSet } of this.#ledger.nodeSets.membershipsOf(node))
      this.#ease("capacity", nodeSet, node.reserved.memoryMiB > 0 ? node : undefined);
  }

  /**
   * The node has just joined its node sets, or is about to leave them: which may be the domain that a strict spread
   * awaits.
   */
  membersChanged(node: Node): void {
    for (const { nodeSet } of this.#ledger.nodeSets.membershipsOf(node))
      for (const kind of ["node", "capacity"] as const) this.#ease(kind, nodeSet);
  }

  /** Without a list, those of all queues and users. */
  limitsEased(consumers?: readonly Consumer[]): void {
    for (const consumer of consumers ?? []) {
      if (consumer.user === undefined || consumer.appSlots <= 0) continue;
      for (const user of this.#watchers.slots.get(consumer) ?? []) {
        user.blocked.misplace(user);
        this.#easeOne(user.blocked);
      }
      this.#watchers.slots.delete(consumer);
    }
    for (const kind of easingLimits) {
      if (this.#blockedQueues[kind].size === 0) continue;
      for (const consumer of consumers ?? this.#blockedQueues[kind].keys()) this.#ease(kind, consumer);
    }
  }

  *#blockedQueuesOf(kind: BlockingReason["kind"]): Generator<BlockedQueue> {
    for (const byLeaf of this.#blockedQueues[kind].values()) yield* byLeaf.values();
  }

  #ease(kind: BlockingReason["kind"], at: NodeSet | Consumer, reservedNode?: Node): void {
    for (const blocked of this.blockedAt(kind, at)) this.#easeOne(blocked, reservedNode);
  }

  #easeOne(blocked: BlockedQueue, reservedNode?: Node): void {
    if (!this.#eased.has(blocked)) blocked.reservedNodes = [];
    if (reservedNode && !blocked.reservedNodes.includes(reservedNode)) blocked.reservedNodes.push(reservedNode);
    blocked.restart();
    this.#eased.add(blocked);
  }

  /** Moves the users whose use has changed to their new places, or all of them when the cluster's size has. */
  #followShares(): void {
    const { shares, totalVersion } = this.#ledger;
    if (totalVersion !== this.#totalVersion) {
      this.#totalVersion = totalVersion;
      for (const share of this.#ready.shares) shares.changed.add(share);
      for (const kind of ["capacity", "node", ...easingLimits] as const)
        for (const blocked of this.#blockedQueuesOf(kind)) blocked.misplaceAll();
    }
    if (shares.changed.size === 0) return;
    for (const share of shares.changed) {
      this.#ready.refresh(share);
      const placed = this.#watchers.use.get(share);
      for (const user of placed ?? []) {
        user.blocked.misplace(user);
        placed?.delete(user);
      }
    }
    shares.changed.clear();
  }

  /** Wakes one user's classes, if they might go before all that is ready in their leaf queue. Returns whether it did. */
  #giveTurn(blocked: BlockedQueue): boolean {
    const goesFirst = (rank: UserRank | undefined): UserShare | undefined => {
      const ready = this.#ready.firstIn(blocked.leaf);
      return rank && ready && compareUserRanks(ready.rank, rank) < 0 ? ready.share : undefined;
    };
    // The ready user's own blocked work may have a higher priority, which ranks between users do not always show.
    const ready = goesFirst(blocked.bound);
    if (ready) return this.#wakeUser(blocked, ready);
    const due = this.#nextDue(blocked);
    blocked.bound = due && { ...due.rank };
    if (!due) this.#eased.delete(blocked);
    return due !== undefined && this.#wakeUser(blocked, goesFirst(due.rank) ?? due.item.share);
  }

  #nextDue(blocked: BlockedQueue): Branch<BlockedUser, UserRank> | undefined {
    const holders = this.#reserved.holders();
    if (holders.length === 0) return blocked.nextDue(false);
    // Wherever such a user stands in the order, their work of a higher priority may use what is reserved for them.
    for (const { userShare } of holders)
      if (userShare.queue === blocked.leaf && !blocked.leaf.sharesPriority) this.#wakeUser(blocked, userShare);
    if (!blocked.leaf.sharesPriority && !blocked.leaf.promisedFor(this.#ledger.total)) return blocked.nextDue(false);
    // Of the other users, those after one who may not use reserved capacity have no higher priority.
    const first = blocked.nextDue(true);
    const work = first?.item.classes.head?.item.head;
    return !work || this.#reserved.isOpenTo(work) ? first : blocked.nextDue(false);
  }

  /** Returns whether the user was due a turn. */
  #wakeUser(blocked: BlockedQueue, share: UserShare): boolean {
    const user = blocked.takeTurn(share);
    if (user) this.#advance({ user, reservedNodes: blocked.reservedNodes });
    return user !== undefined;
  }

  #advance(cursor: Cursor): void {
    const { classes: tree, blocked } = cursor.user;
    const { reason } = blocked;
    if (blocked.lacksSlot(cursor.user)) {
      blocked.awaitSlot(cursor.user);
      return;
    }
    const following = cursor.reservedNodes && tree.first(() => true, cursor.at?.rank);
    if (following && !this.#reserved.isOpenTo(following.item.head)) cursor.reservedNodes = undefined;
    cursor.at = tree.first((need) => mightPass(reason, need, cursor.reservedNodes), cursor.at?.rank);
    if (!cursor.at) return;
    this.#cursors.set(cursor.at.item, cursor);
    this.#ready.put(cursor.at.item);
  }

  #wake(group: SchedulingClass): void {
    this.#unpark(group);
    this.#ready.put(group);
  }

  #unpark(group: SchedulingClass): void {
    this.#parked.get(group)?.leave();
    this.#parked.delete(group);
  }

  #rest(group: SchedulingClass): (() => void) | undefined {
    if (!group.head.hasOwnRules) return undefined;
    const { now } = this.#timers;
    const { containersMade } = group.head.record.progress;
    let tries = this.#tries.get(group);
    if (tries?.containersMade !== containersMade || now >= tries.since + restMs)
      tries = { since: now, count: 0, containersMade };
    this.#tries.set(group, tries);
    if (++tries.count <= triesBeforeRest) return undefined;
    const timer = this.#timers.at(tries.since + restMs, () => this.#wake(group));
    return () => this.#timers.cancel(timer);
  }

  #enlist(group: SchedulingClass, reason: BlockingReason): () => void {
    const blockedQueues = this.#blockedQueues[reason.kind];
    const { queue } = group.userShare;
    const byLeaf = getOrAdd(blockedQueues, reason.at, () => new Map<Queue, BlockedQueue>());
    const blocked = getOrAdd(byLeaf, queue, () => new BlockedQueue(reason, queue, this.#ledger.total, this.#watchers));
    const leave = blocked.add(group);
    return () => {
      leave();
      if (blocked.isEmpty) byLeaf.delete(queue);
      if (byLeaf.size === 0) blockedQueues.delete(reason.at);
    };
  }
}

import type { Resources } from "../../../model/resources.ts";
import { Carousel } from "../../../util/collections/carousel.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Node } from "../ledger/node.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { type BlockingReason, mightPass, needOf } from "./blocking-reason.ts";
import { type Branch, FirstFitTree, isWithin } from "./first-fit-tree.ts";
import { compareUserRanks, type UserRank, userRankOf } from "./order.ts";
import { compareRanks, type Rank, rankOf } from "./rank.ts";
import type { SchedulingClass } from "./scheduling-classes.ts";

/** Stepping over a few users who have had their turn is cheaper than taking them out of the order and putting them back. */
const turnsSteppedOver = 4;

/** One user's scheduling classes in a blocked queue, in their order. */
export interface BlockedUser {
  readonly share: UserShare;
  readonly blocked: BlockedQueue;
  readonly classes: FirstFitTree<SchedulingClass, Rank>;
  /** Its place among the users, which is out of date while it is misplaced. */
  branch: Branch<BlockedUser, UserRank> | undefined;
  /** How many of its classes could be placed with no free slot for an application. */
  started: number;
  /** Where it is listed until its user's use changes or, if it has no place, until its user has a free slot. */
  watches: Consumer | undefined;
}

/** For all blocked queues together: the entries to look at again when something changes for a user. */
export interface Watchers {
  use: Map<Consumer, Set<BlockedUser>>;
  slots: Map<Consumer, Set<BlockedUser>>;
}

/**
 * The scheduling classes of one leaf queue that have one blocking reason. Its users are kept in fair order, so that
 * freed capacity is shown to the first who might use it, and not to all. That order is mended only when it is needed.
 */
export class BlockedQueue {
  readonly reason: BlockingReason;
  readonly leaf: Queue;
  /** Those on which reserved capacity has come free since the reason eased. */
  reservedNodes: Node[] = [];
  /** If it is known, no user who is due a turn and might use it ranks before this. */
  bound: UserRank | undefined;
  readonly #total: Resources;
  readonly #users = new Map<UserShare, BlockedUser>();
  readonly #order = new FirstFitTree<BlockedUser, UserRank>(compareUserRanks);
  readonly #inRotation = new Carousel(this.#users);
  readonly #misplaced = new Set<BlockedUser>();
  /** By share, since a user's entry goes and comes again when its one class is tried. */
  readonly #hadTurn = new Set<UserShare>();
  readonly #hasHadTurn = ({ share }: BlockedUser): boolean => this.#hadTurn.has(share);
  readonly #watchers: Watchers;

  constructor(reason: BlockingReason, leaf: Queue, total: Resources, watchers: Watchers) {
    this.reason = reason;
    this.leaf = leaf;
    this.#total = total;
    this.#watchers = watchers;
  }

  get isEmpty(): boolean {
    return this.#users.size === 0;
  }

  /** Returns what takes the scheduling class out again. */
  add(group: SchedulingClass): () => void {
    const share = group.userShare;
    const user = getOrAdd(this.#users, share, () => ({
      share,
      blocked: this,
      classes: new FirstFitTree<SchedulingClass, Rank>(compareRanks),
      branch: undefined,
      started: 0,
      watches: undefined,
    }));
    const branch = user.classes.add(group, rankOf(group.head), needOf(group.head));
    const started = Number(group.admission !== "needsSlot");
    user.started += started;
    this.misplace(user);
    return () => {
      user.started -= started;
      user.classes.remove(branch);
      this.misplace(user);
      if (user.classes.least) return;
      this.#takeOut(user);
      this.#users.delete(share);
      this.#misplaced.delete(user);
    };
  }

  /**
   * The first classes of the first users, by the order as it was when the reason last eased. As many other users are added in
   * rotation, because one who lacks a slot or has just had a turn has no place in that order.
   */
  front(users: number, classesOfEach: number): SchedulingClass[] {
    const chosen = new Set([...this.#order.firstItems(users), ...this.#inRotation.next(users).map(([, user]) => user)]);
    return [...chosen].flatMap(({ classes }) => classes.firstItems(classesOfEach));
  }

  /** Its classes or its use have changed. */
  misplace(user: BlockedUser): void {
    this.#misplaced.add(user);
    if (!this.#hadTurn.has(user.share)) this.bound = undefined;
  }

  misplaceAll(): void {
    for (const user of this.#users.values()) this.misplace(user);
  }

  /** The reason has eased, so every user is due a turn. */
  restart(): void {
    if (this.#hadTurn.size > 0) this.#hadTurn.clear();
    this.bound = undefined;
  }

  /**
   * The first user who is due a turn and might use it, with reserved capacity or without. Its rank is that of its first
   * class, which may not fit.
   */
  nextDue(withReserved: boolean): Branch<BlockedUser, UserRank> | undefined {
    if (this.#misplaced.size > 0)
      for (const user of this.#misplaced) if (!this.#hadTurn.has(user.share)) this.#place(user);
    const reservedNodes = withReserved ? this.reservedNodes : undefined;
    for (;;) {
      const due = this.#order.first((need) => mightPass(this.reason, need, reservedNodes), undefined, this.#hasHadTurn);
      if (!due || !this.lacksSlot(due.item)) return due;
      // The last slot has gone to the user's work in another leaf.
      this.awaitSlot(due.item);
    }
  }

  /**
   * The user's own limit on running applications that holds all these classes up, if one does. They stay here and are
   * passed over, or they would be woken in vain, be parked for the slot, and come back when that is free.
   */
  lacksSlot({ started, share }: BlockedUser): UserShare | undefined {
    return this.reason.kind === "capacity" && started === 0 ? share.atOwnAppLimit : undefined;
  }

  /** For a user who `lacksSlot`. */
  awaitSlot(user: BlockedUser): void {
    this.#place(user);
  }

  /** Nothing, if the user has no classes here or has had its turn. */
  takeTurn(share: UserShare): BlockedUser | undefined {
    const user = this.#hadTurn.has(share) ? undefined : this.#users.get(share);
    if (!user) return undefined;
    if (this.#hadTurn.add(share).size > turnsSteppedOver) {
      this.#takeOut(user);
      this.#misplaced.add(user);
    }
    return user;
  }

  #place(user: BlockedUser): void {
    const { share } = user;
    const { head, least } = user.classes;
    this.#misplaced.delete(user);
    if (!head || !least) return;
    const full = this.lacksSlot(user);
    if (full || !user.branch) this.#takeOut(user);
    user.watches = full ?? share;
    getOrAdd(this.#watchers[full ? "slots" : "use"], user.watches, () => new Set()).add(user);
    if (full) return;
    const [{ branch }, rank] = [user, userRankOf(share, head.rank, this.#total)];
    if (
      branch &&
      compareUserRanks(rank, branch.rank) === 0 &&
      isWithin(least, branch.need) &&
      isWithin(branch.need, least)
    )
      return;
    if (branch) this.#order.move(branch, rank, least);
    else user.branch = this.#order.add(user, rank, { ...least });
  }

  #takeOut(user: BlockedUser): void {
    const { branch, watches } = user;
    user.branch = user.watches = undefined;
    if (branch) this.#order.remove(branch);
    if (!watches) return;
    const lists = this.#watchers[branch ? "use" : "slots"];
    const list = lists.get(watches);
    list?.delete(user);
    if (list?.size === 0) lists.delete(watches);
  }
}

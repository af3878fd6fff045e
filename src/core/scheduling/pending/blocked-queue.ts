import type { Resources } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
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
  readonly #misplaced = new Set<BlockedUser>();
  /** By share, since a user's entry goes and comes again when its one class is tried. */
  readonly #hadTurn = new Set<UserShare>();
  readonly #hasHadTurn = ({ share }: BlockedUser): boolean => this.#hadTurn.has(share);
  /** For all blocked queues together: each user's entries that would be misplaced if the user's use changed. */
  readonly #placed: Map<UserShare, Set<BlockedUser>>;

  constructor(reason: BlockingReason, leaf: Queue, total: Resources, placed: Map<UserShare, Set<BlockedUser>>) {
    this.reason = reason;
    this.leaf = leaf;
    this.#total = total;
    this.#placed = placed;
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
    }));
    const branch = user.classes.add(group, rankOf(group.head), needOf(group.head));
    this.misplace(user);
    return () => {
      user.classes.remove(branch);
      this.misplace(user);
      if (user.classes.least) return;
      this.#takeOut(user);
      this.#users.delete(share);
      this.#misplaced.delete(user);
    };
  }

  /** The first classes of the first users, by the order as it was when the reason last eased. */
  front(users: number, classesOfEach: number): SchedulingClass[] {
    return this.#order.firstItems(users).flatMap(({ classes }) => classes.firstItems(classesOfEach));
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
    return this.#order.first((need) => mightPass(this.reason, need, reservedNodes), undefined, this.#hasHadTurn);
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
    const { share, branch } = user;
    const { head, least } = user.classes;
    this.#misplaced.delete(user);
    if (!head || !least) return;
    const rank = userRankOf(share, head.rank, this.#total);
    getOrAdd(this.#placed, share, () => new Set()).add(user);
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
    if (user.branch) this.#order.remove(user.branch);
    user.branch = undefined;
    const placed = this.#placed.get(user.share);
    placed?.delete(user);
    if (placed?.size === 0) this.#placed.delete(user.share);
  }
}

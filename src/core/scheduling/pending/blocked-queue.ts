import type { Resources } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Node } from "../ledger/node.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { type BlockingReason, mightPass, needOf } from "./blocking-reason.ts";
import { type Branch, FirstFitTree } from "./first-fit-tree.ts";
import { compareUserRanks, type UserRank, userRankOf } from "./order.ts";
import { compareRanks, type Rank, rankOf } from "./rank.ts";
import type { SchedulingClass } from "./scheduling-classes.ts";

/** One user's scheduling classes in a blocked queue, in their order. */
export interface BlockedUser {
  readonly share: UserShare;
  readonly blocked: BlockedQueue;
  readonly classes: FirstFitTree<SchedulingClass, Rank>;
  /** Its place among the users. It has none while it has no classes, nor after its turn until the reason eases again. */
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
  readonly #total: Resources;
  readonly #users = new Map<UserShare, BlockedUser>();
  readonly #order = new FirstFitTree<BlockedUser, UserRank>(compareUserRanks);
  readonly #misplaced = new Set<BlockedUser>();
  /** By share, since a user's entry goes and comes again when its one class is tried. */
  readonly #hadTurn = new Set<UserShare>();
  /** For all blocked queues together: each user's entries that would be misplaced if the user's use changed. */
  readonly #placed: WeakMap<UserShare, Set<BlockedUser>>;

  constructor(reason: BlockingReason, leaf: Queue, total: Resources, placed: WeakMap<UserShare, Set<BlockedUser>>) {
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
      this.#users.delete(share);
      this.#misplaced.delete(user);
    };
  }

  misplace(user: BlockedUser): void {
    if (user.branch) {
      this.#order.remove(user.branch);
      this.#placed.get(user.share)?.delete(user);
      user.branch = undefined;
    }
    this.#misplaced.add(user);
  }

  misplaceAll(): void {
    for (const user of this.#users.values()) this.misplace(user);
  }

  /** The reason has eased, so every user is due a turn. */
  restart(): void {
    this.#hadTurn.clear();
  }

  /** The first user who is due a turn and might use it. Its rank is that of its first class, which may not fit. */
  nextDue(): Branch<BlockedUser, UserRank> | undefined {
    for (const user of this.#misplaced) if (!this.#hadTurn.has(user.share)) this.#place(user);
    return this.#order.first((need) => mightPass(this.reason, need, this.reservedNodes));
  }

  /** Nothing, if the user has no classes here or has had its turn. */
  takeTurn(share: UserShare): BlockedUser | undefined {
    const user = this.#users.get(share);
    if (!user || this.#hadTurn.has(share)) return undefined;
    this.#hadTurn.add(share);
    this.misplace(user);
    return user;
  }

  #place(user: BlockedUser): void {
    const { head, least } = user.classes;
    this.#misplaced.delete(user);
    if (!head || !least) return;
    user.branch = this.#order.add(user, userRankOf(user.share, head.rank, this.#total), { ...least });
    const placed = this.#placed.get(user.share) ?? new Set();
    this.#placed.set(user.share, placed.add(user));
  }
}

import type { Resources } from "../../../model/resources.ts";
import { Heap } from "../../../util/collections/heap.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Queue } from "../ledger/queues.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { compareUserRanks, fairOrder, type UserRank, userRankOf } from "./order.ts";
import { compareRanks } from "./rank.ts";
import type { SchedulingClass } from "./scheduling-classes.ts";

export interface ReadyUser {
  readonly share: UserShare;
  readonly classes: Heap<SchedulingClass>;
  rank: UserRank;
}

const byHeads = (a: SchedulingClass, b: SchedulingClass): number => compareRanks(a.head, b.head);
const byRanks = (a: ReadyUser, b: ReadyUser): number => compareUserRanks(a.rank, b.rank);

/** The scheduling classes that are worth a try, served by weighted Dominant Resource Fairness down the queue tree. */
export class ReadyClasses {
  readonly #users = new Map<UserShare, ReadyUser>();
  readonly #byLeaf = new Map<Queue, Heap<ReadyUser>>();
  readonly #total: Resources;

  constructor(total: Resources) {
    this.#total = total;
  }

  get users(): number {
    return this.#users.size;
  }

  get shares(): Iterable<UserShare> {
    return this.#users.keys();
  }

  /** Adds the scheduling class, or moves it after its head changed. */
  put(group: SchedulingClass): void {
    const share = group.userShare;
    const user = getOrAdd(this.#users, share, () => ({
      share,
      classes: new Heap(byHeads),
      rank: userRankOf(share, group.head, this.#total),
    }));
    user.classes.put(group);
    this.#settle(user);
  }

  remove(group: SchedulingClass): void {
    const user = this.#users.get(group.userShare);
    if (user?.classes.remove(group)) this.#settle(user);
  }

  /** Call when the user's use has changed. */
  refresh(share: UserShare): void {
    const user = this.#users.get(share);
    if (user) this.#settle(user);
  }

  firstIn(leaf: Queue): ReadyUser | undefined {
    return this.#byLeaf.get(leaf)?.peek();
  }

  first(): SchedulingClass | undefined {
    let first: SchedulingClass | undefined;
    for (const users of this.#byLeaf.values()) {
      const group = users.peek()?.classes.peek() as SchedulingClass;
      if (!first || fairOrder(group.head, first.head, this.#total) < 0) first = group;
    }
    return first;
  }

  #settle(user: ReadyUser): void {
    const { share } = user;
    const users = getOrAdd(this.#byLeaf, share.queue, () => new Heap(byRanks));
    const first = user.classes.peek();
    if (first) {
      user.rank = userRankOf(share, first.head, this.#total);
      users.put(user);
      return;
    }
    users.remove(user);
    this.#users.delete(share);
    if (users.size === 0) this.#byLeaf.delete(share.queue);
  }
}

import type { RecentUseRecord } from "../../../model/recent-use.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Journal } from "../../journal.ts";
import type { Timers } from "../../timers.ts";
import type { Queue } from "./queues.ts";
import { RecentUse } from "./recent-use.ts";
import { UserShare } from "./user-share.ts";

/** Every user's part of every queue in which they have live applications. */
export class UserShares {
  /** Those whose place in the fair order may have changed since the scheduler last looked. */
  readonly changed = new Set<UserShare>();
  readonly #byQueue = new Map<Queue, Map<string, UserShare>>();
  readonly #recentUse: RecentUse;

  constructor(recentUse: readonly RecentUseRecord[], context: { timers: Timers; journal: Journal }) {
    this.#recentUse = new RecentUse(recentUse, context, (share) => this.changed.add(share));
  }

  get(queue: Queue, user: string): UserShare | undefined {
    return this.#byQueue.get(queue)?.get(user);
  }

  /** For one more application of the user's in the leaf. */
  open(leaf: Queue, user: string): UserShare {
    const above: UserShare[] = [];
    for (const queue of leaf.lineage) {
      if (queue !== leaf && !queue.limitsUsers) continue;
      const byUser = getOrAdd(this.#byQueue, queue, () => new Map<string, UserShare>());
      const share = getOrAdd(byUser, user, () => new UserShare(queue, user, [...above]));
      if (share.liveApps++ === 0 && queue === leaf) this.#recentUse.open(share);
      above.push(share);
    }
    return above.at(-1) as UserShare;
  }

  close(inLeaf: UserShare): void {
    for (const share of [...inLeaf.above, inLeaf]) {
      if (--share.liveApps > 0) continue;
      const byUser = this.#byQueue.get(share.queue);
      byUser?.delete(share.user);
      if (byUser?.size === 0) this.#byQueue.delete(share.queue);
      this.#recentUse.close(share);
    }
  }

  /** Call when what the user really holds has changed, which a placement on paper does not. */
  noteUse(share: UserShare): void {
    this.#recentUse.note(share);
  }
}

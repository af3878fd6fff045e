import type { RecentUseRecord } from "../../../model/recent-use.ts";
import { dominantShare } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Journal } from "../../journal.ts";
import type { Timer, Timers } from "../../timers.ts";
import type { UserShare } from "./user-share.ts";

/** Long enough that a week's use still counts after the weekend. */
const halfLifeMs = 3 * 86_400_000;
/** A crash forgets the use since the last of these. */
const storeEveryMs = 300_000;
/** About a third of a second of the whole queue. Less than this is forgotten once the user has no work there. */
const negligible = 1e-6;

interface Entry extends RecentUseRecord {
  /** The fraction that the user has held since `at`. */
  level: number;
  isStored: boolean;
  /** While the user has live applications in the queue. */
  share: UserShare | undefined;
}

const keyOf = (queue: string, user: string): string => `${queue} ${user}`;

/** For each user of each leaf queue, a moving average of the fraction of the queue's maximum that they have held. */
export class RecentUse {
  readonly #entries = new Map<string, Entry>();
  readonly #open = new Map<UserShare, Entry>();
  readonly #context: { timers: Timers; journal: Journal };
  readonly #changed: (share: UserShare) => void;
  #timer: Timer | undefined;

  constructor(
    stored: readonly RecentUseRecord[],
    context: { timers: Timers; journal: Journal },
    changed: (share: UserShare) => void,
  ) {
    this.#context = context;
    this.#changed = changed;
    for (const record of stored)
      this.#entries.set(keyOf(record.queue, record.user), { ...record, level: 0, isStored: true, share: undefined });
  }

  open(share: UserShare): void {
    const { path: queue, user } = share;
    const entry = getOrAdd(this.#entries, keyOf(queue, user), () => ({
      queue,
      user,
      average: 0,
      at: this.#context.timers.now,
      level: 0,
      isStored: true,
      share,
    }));
    entry.share = share;
    this.#open.set(share, entry);
    this.#catchUp(entry);
  }

  close(share: UserShare): void {
    const recent = this.#open.get(share);
    if (!recent) return;
    this.#open.delete(share);
    recent.share = undefined;
    if (recent.average === 0 && recent.isStored) this.#entries.delete(keyOf(recent.queue, recent.user));
  }

  /** Call when what the user holds has changed. */
  note(share: UserShare): void {
    const recent = this.#open.get(share);
    if (!recent) return;
    this.#catchUp(recent);
    recent.isStored = false;
    this.#storeLater();
  }

  #catchUp(entry: Entry): void {
    const { now } = this.#context.timers;
    const { share } = entry;
    const kept = 2 ** (-Math.max(0, now - entry.at) / halfLifeMs);
    entry.average = entry.average * kept + entry.level * (1 - kept);
    entry.at = now;
    entry.level = share ? Math.min(1, dominantShare(share.used, share.queue.max)) : 0;
    if (!share) return;
    share.recentUse = entry.average;
    this.#changed(share);
  }

  #storeLater(): void {
    const { timers } = this.#context;
    this.#timer ??= timers.at(timers.now + storeEveryMs, () => this.#store());
  }

  /** An idle user's row needs no change, since its age says how far it has decayed. */
  #store(): void {
    const { recentUse } = this.#context.journal;
    this.#timer = undefined;
    for (const [key, entry] of this.#entries) {
      this.#catchUp(entry);
      const { queue, user, average, at, level, isStored, share } = entry;
      const isForgotten = !share && average < negligible;
      if (isForgotten) this.#entries.delete(key);
      if (isForgotten || !isStored) recentUse.set(key, { queue, user, at, average: isForgotten ? 0 : average });
      entry.isStored = level === 0;
      if (level > 0) this.#storeLater();
    }
  }
}

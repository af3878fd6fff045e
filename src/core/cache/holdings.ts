import type { CacheEntry } from "../../model/cache.ts";
import { Heap } from "../../util/collections/heap.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

type Entry = Readonly<CacheEntry>;

/** The cache has a limit on each. */
export const measures = ["bytes", "entries"] as const;
export type Amount = Record<(typeof measures)[number], number>;

/** A set of entries, in two parts: those that something holds, and the idle ones. */
export class Holding {
  readonly held: Amount = { bytes: 0, entries: 0 };
  readonly all: Amount = { bytes: 0, entries: 0 };
  /** The least recently used first. */
  readonly idle = new Heap<Entry>((a, b) => a.lastUsedAt - b.lastUsedAt || (a.key < b.key ? -1 : 1));

  count(entry: Entry, isHeld: boolean, sign: 1 | -1): void {
    for (const amount of isHeld ? [this.all, this.held] : [this.all]) {
      amount.bytes += sign * entry.size;
      amount.entries += sign;
    }
    if (isHeld) return;
    if (sign > 0) this.idle.put(entry);
    else this.idle.remove(entry);
  }
}

const nothing = new Holding();

/** Who has what in the cache. A held entry counts for each user who holds it, and an idle one for its first uploader. */
export class Holdings {
  readonly total = new Holding();
  readonly #byUser = new Map<string, Holding>();
  readonly #counted = new Map<Entry, { users: readonly string[]; isHeld: boolean }>();

  get byUser(): ReadonlyMap<string, Holding> {
    return this.#byUser;
  }

  of(user: string): Holding {
    return this.#byUser.get(user) ?? nothing;
  }

  add(entry: Entry, holders: readonly string[]): void {
    const isHeld = holders.length > 0;
    const users = isHeld ? holders : entry.owners.slice(0, 1);
    this.#counted.set(entry, { users, isHeld });
    this.total.count(entry, isHeld, 1);
    for (const user of users) getOrAdd(this.#byUser, user, () => new Holding()).count(entry, isHeld, 1);
  }

  /** Call before the entry's time of use changes. */
  remove(entry: Entry): void {
    const counted = this.#counted.get(entry);
    if (!counted) return;
    this.#counted.delete(entry);
    this.total.count(entry, counted.isHeld, -1);
    for (const user of counted.users) {
      const holding = this.of(user);
      holding.count(entry, counted.isHeld, -1);
      if (holding.all.entries === 0) this.#byUser.delete(user);
    }
  }
}

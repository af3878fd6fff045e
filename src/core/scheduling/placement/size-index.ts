interface Size {
  milliCpu: number;
  memoryMiB: number;
}

interface Rung<T> {
  amount: number;
  items: T[];
}

/** It must not be used once it has been removed. */
export interface Entry<T> {
  item: T;
  level: Rung<Rung<Entry<T>>>;
  bucket: Rung<Entry<T>>;
  position: number;
}

/**
 * Items ordered by CPU and then memory. A search costs one step for each distinct CPU amount, and those are few
 * however many items there are.
 */
export class SizeIndex<T> {
  readonly #levels: Rung<Rung<Entry<T>>>[] = [];
  // Every placement moves its node in several indexes, so what a removal frees is used again. Beside a large backlog V8 would
  // put each new entry straight into its old generation, which is slow to fill and to collect.
  readonly #spareLevels: Rung<Rung<Entry<T>>>[] = [];
  readonly #spareBuckets: Rung<Entry<T>>[] = [];
  #spareEntry: Entry<T> | undefined;

  add(item: T, size: Size): Entry<T> {
    const level = rungFor(this.#levels, size.milliCpu, this.#spareLevels);
    const bucket = rungFor(level.items, size.memoryMiB, this.#spareBuckets);
    const entry = this.#spareEntry ?? { item, level, bucket, position: 0 };
    this.#spareEntry = undefined;
    entry.item = item;
    entry.level = level;
    entry.bucket = bucket;
    entry.position = bucket.items.push(entry) - 1;
    return entry;
  }

  remove(entry: Entry<T>): void {
    const { level, bucket, position } = entry;
    const last = bucket.items.pop() as Entry<T>;
    if (position < bucket.items.length) {
      bucket.items[position] = last;
      last.position = position;
    }
    if (bucket.items.length === 0) dropRung(level.items, bucket, this.#spareBuckets);
    if (level.items.length === 0) dropRung(this.#levels, level, this.#spareLevels);
    this.#spareEntry = entry;
  }

  /**
   * The smallest accepted item that is at least this size. Of equals, the latest added: so taking one and putting it
   * back changes nothing.
   */
  findAtLeast(size: Size, accept: (item: T) => boolean): T | undefined {
    const levels = this.#levels;
    for (let l = lowerBound(levels, size.milliCpu); l < levels.length; l++) {
      const buckets = (levels[l] as Rung<Rung<Entry<T>>>).items;
      for (let b = lowerBound(buckets, size.memoryMiB); b < buckets.length; b++) {
        const found = (buckets[b] as Rung<Entry<T>>).items.findLast(({ item }) => accept(item));
        if (found) return found.item;
      }
    }
    return undefined;
  }
}

function lowerBound(rungs: readonly Rung<unknown>[], amount: number): number {
  let [low, high] = [0, rungs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((rungs[middle] as Rung<unknown>).amount < amount) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** These two shift the rungs themselves, because `splice` makes an array at each call. */
function rungFor<T>(rungs: Rung<T>[], amount: number, spares: Rung<T>[]): Rung<T> {
  const position = lowerBound(rungs, amount);
  const found = rungs[position];
  if (found?.amount === amount) return found;
  const rung = spares.pop() ?? { amount, items: [] };
  rung.amount = amount;
  for (let at = rungs.push(rung) - 1; at > position; at--) rungs[at] = rungs[at - 1] as Rung<T>;
  rungs[position] = rung;
  return rung;
}

function dropRung<T>(rungs: Rung<T>[], empty: Rung<T>, spares: Rung<T>[]): void {
  for (let at = lowerBound(rungs, empty.amount) + 1; at < rungs.length; at++) rungs[at - 1] = rungs[at] as Rung<T>;
  rungs.pop();
  spares.push(empty);
}

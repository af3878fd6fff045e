import { UserCounts } from "../../../../model/shared-limits.ts";
import { getOrAdd } from "../../../../util/collections/maps.ts";

/** Bounds a node's transfers by the rule for shared limits, so that one user's slow readers hold up only that user. */
export class TransferSlots {
  readonly #limit: number;
  readonly #running = new UserCounts();
  /** None is empty. */
  readonly #waiting = new Map<string, (() => void)[]>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  async run<T>(user: string, transfer: () => Promise<T>): Promise<T> {
    await new Promise<void>((begin) => {
      getOrAdd(this.#waiting, user, () => []).push(begin);
      this.#beginNext();
    });
    return transfer().finally(() => {
      this.#running.add(user, -1);
      this.#beginNext();
    });
  }

  /** The user who has the fewest goes first. If that one may have no more, nobody may. */
  #beginNext(): void {
    for (;;) {
      const [next] = [...this.#waiting].sort(([a], [b]) => this.#running.of(a) - this.#running.of(b));
      if (!next || !this.#running.allows(this.#limit, next[0])) return;
      const [user, queue] = next;
      this.#running.add(user, 1);
      queue.shift()?.();
      if (queue.length === 0) this.#waiting.delete(user);
    }
  }
}

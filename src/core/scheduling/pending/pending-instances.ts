import type { PendingInstance } from "../../../model/application.ts";
import { Heap } from "../../../util/collections/heap.ts";
import type { StoredMap, StoredMaps } from "../../stored-maps.ts";
import type { Timers } from "../../timers.ts";

/**
 * An application's instances that wait for a container and have a past or a node of their own: retries, replacements
 * and per-node instances. There is at most one for each index. Every operation costs a logarithm of their number, or
 * less.
 */
export class PendingInstances {
  readonly #timers: Timers;
  readonly #byIndex: StoredMap<PendingInstance>;
  /** The last attempt of each index that has neither an entry here nor a container of that attempt. */
  readonly #lastAttempts: StoredMap<number>;
  /** Made on first use, since most applications never have a pending instance. */
  #order: Order | undefined;

  /** An application that has several gives each further one a `prefix` for the names of its stored maps. */
  constructor(stored: StoredMaps, timers: Timers, prefix = "") {
    this.#timers = timers;
    this.#byIndex = stored.open(`${prefix}pending`);
    this.#lastAttempts = stored.open(`${prefix}lastAttempts`);
    for (const instance of this.#byIndex.values().sort((a, b) => b.index - a.index)) this.#enter(instance);
  }

  get size(): number {
    return this.#byIndex.size;
  }

  get all(): PendingInstance[] {
    return this.#byIndex.values();
  }

  get replacements(): number {
    return this.#order?.replacements ?? 0;
  }

  /** Those whose back-off has not ended. The one that resumes first is first, and the rest are in no order. */
  get paused(): readonly PendingInstance[] {
    return this.#order?.at(this.#timers.now).paused.items ?? [];
  }

  /** The ids of the nodes for which a per-node instance waits. */
  get nodeIds(): Iterable<string> {
    return this.#order?.byNode.keys() ?? [];
  }

  at(index: number): PendingInstance | undefined {
    return this.#byIndex.get(index);
  }

  forNode(nodeId: string): PendingInstance | undefined {
    return this.#order?.byNode.get(nodeId);
  }

  next(accept?: (instance: PendingInstance) => boolean): PendingInstance | undefined {
    const due = this.#order?.at(this.#timers.now).due;
    return accept ? due?.items.find(accept) : due?.peek();
  }

  /** The attempt with which an index starts when it is taken into use. */
  firstAttemptOf(index: number): number {
    return (this.#lastAttempts.get(index) ?? 0) + 1;
  }

  add(given: PendingInstance): void {
    const instance = { ...given, attempt: Math.max(given.attempt, this.firstAttemptOf(given.index)) };
    this.take(instance.index);
    this.#byIndex.set(instance.index, instance);
    this.#enter(instance);
  }

  /** For an index that has been given a container. Returns whether it had an entry. */
  take(index: number): boolean {
    this.#lastAttempts.delete(index);
    const instance = this.at(index);
    if (!instance) return false;
    this.#byIndex.delete(index);
    this.#order?.remove(instance);
    return true;
  }

  /** For an index that is no longer wanted, but may be again. Its attempts will then go on from the last one. */
  withdraw(index: number, lastAttempt = 0): void {
    const last = Math.max(lastAttempt, (this.at(index)?.attempt ?? this.firstAttemptOf(index)) - 1);
    this.take(index);
    if (last > 0) this.#lastAttempts.set(index, last);
  }

  #enter(instance: PendingInstance): void {
    this.#order ??= new Order();
    this.#order.add(instance, this.#timers.now);
  }
}

class Order {
  readonly byNode = new Map<string, PendingInstance>();
  /** Replacements come first, since only they can pass a full queue. Then the latest does. */
  readonly due = new Heap<PendingInstance>(
    (a, b) => Number(b.replaces ?? false) - Number(a.replaces ?? false) || this.#arrivalOf(b) - this.#arrivalOf(a),
  );
  readonly paused = new Heap<PendingInstance>((a, b) => a.notBefore - b.notBefore);
  replacements = 0;
  readonly #arrivals = new Map<PendingInstance, number>();
  #arrived = 0;

  add(instance: PendingInstance, now: number): void {
    this.#arrivals.set(instance, ++this.#arrived);
    (instance.notBefore > now ? this.paused : this.due).put(instance);
    if (instance.nodeId !== undefined) this.byNode.set(instance.nodeId, instance);
    if (instance.replaces) this.replacements++;
  }

  remove(instance: PendingInstance): void {
    if (!this.due.remove(instance)) this.paused.remove(instance);
    this.#arrivals.delete(instance);
    this.byNode.delete(instance.nodeId ?? "");
    if (instance.replaces) this.replacements--;
  }

  /** Ends the pauses that are over. */
  at(now: number): this {
    for (let first = this.paused.peek(); first && first.notBefore <= now; first = this.paused.peek()) {
      this.paused.remove(first);
      this.due.put(first);
    }
    return this;
  }

  #arrivalOf(instance: PendingInstance): number {
    return this.#arrivals.get(instance) ?? 0;
  }
}

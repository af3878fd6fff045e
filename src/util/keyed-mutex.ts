/** Runs the tasks that share a key one after another, and others side by side. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();
  /** By the end of a run of tasks that hold a lock together: what they wait for. */
  readonly #together = new WeakMap<Promise<unknown>, { after: Promise<unknown> | undefined }>();

  isLocked(key: string): boolean {
    return this.#last.has(key);
  }

  take<T>(key: string, task: () => Promise<T>): Promise<T> {
    const earlier = this.#last.get(key);
    const result = (earlier ? earlier.then(task, task) : task()).finally(() => {
      if (this.#last.get(key) === result) this.#last.delete(key);
    });
    this.#last.set(key, result);
    return result;
  }

  /** The task runs beside others that `join` this key, and never beside one that `take`s it. It overtakes none of those. */
  join<T>(key: string, task: () => Promise<T>): Promise<T> {
    const earlier = this.#last.get(key);
    const run = (earlier && this.#together.get(earlier)) ?? { after: earlier };
    const result = run.after ? run.after.then(task, task) : task();
    const allEnded: Promise<void> = Promise.allSettled([earlier, result]).then(() => {
      if (this.#last.get(key) === allEnded) this.#last.delete(key);
    });
    this.#together.set(allEnded, run);
    this.#last.set(key, allEnded);
    return result;
  }
}

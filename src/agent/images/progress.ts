import type { PullProgress } from "./images.ts";

const reportEveryMs = 100;

type Listener = (progress: PullProgress) => void;

/** Tells all who wait for a pull how far it is: at once when they join, a few times a second, and at its last byte. */
export class ProgressBoard {
  readonly #pulls = new Map<string, { listeners: Set<Listener>; latest?: PullProgress; reportedAt: number }>();

  async during<T>(key: string, onProgress: Listener, wait: () => Promise<T>): Promise<T> {
    const pull = this.#pulls.get(key) ?? { listeners: new Set(), reportedAt: Number.NEGATIVE_INFINITY };
    this.#pulls.set(key, pull);
    // Two callers may pass the same function.
    const listener: Listener = (progress) => onProgress(progress);
    pull.listeners.add(listener);
    try {
      if (pull.latest) listener(pull.latest);
      return await wait();
    } finally {
      pull.listeners.delete(listener);
      if (pull.listeners.size === 0) this.#pulls.delete(key);
    }
  }

  report(key: string, progress: PullProgress): void {
    const pull = this.#pulls.get(key);
    if (!pull) return;
    pull.latest = progress;
    if (progress.doneBytes < progress.totalBytes && performance.now() - pull.reportedAt < reportEveryMs) return;
    pull.reportedAt = performance.now();
    for (const listener of pull.listeners) listener(progress);
  }
}

import { messageOf } from "../core/model/errors.ts";
import { ApiError } from "./api.ts";

const firstPauseMs = 1000;

/** What has failed lately, by key, and when it may be tried again. */
export class BackOffs {
  readonly #longestMs: number;
  readonly #failures = new Map<string, { problem: string; pauseMs: number; until: number }>();

  constructor(longestMs: number) {
    this.#longestMs = longestMs;
  }

  problemOf(key: string): string | undefined {
    return this.#failures.get(key)?.problem;
  }

  remainingMs(key: string): number {
    return Math.max(0, (this.#failures.get(key)?.until ?? 0) - performance.now());
  }

  /** Those that fail within one pause count as one. */
  failed(key: string, error: unknown): void {
    const last = this.#failures.get(key)?.pauseMs;
    const pauseMs = last ? Math.min(this.remainingMs(key) > 0 ? last : last * 2, this.#longestMs) : firstPauseMs;
    const until = performance.now() + Math.max(pauseMs, error instanceof ApiError ? error.retryAfterMs : 0);
    this.#failures.set(key, { problem: messageOf(error), pauseMs, until });
  }

  clear(key: string): void {
    this.#failures.delete(key);
  }
}

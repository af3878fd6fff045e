import { type Resources, scaled } from "../../../model/resources.ts";

const firstPauseMs = 60_000;
const longestPauseMs = 6 * 3_600_000;
const largestBatch = 32;
/** A framework may take a moment to see that it has enough, and to suppress its offers. */
const pauseAfterUseMs = 5000;
/** A claim that was used says nothing of how much the framework wants much later. */
const streakLastsMs = 60_000;
const firstGuess: Resources = { milliCpu: 2000, memoryMiB: 4096, counts: {} };

/**
 * A framework states no demand, so this is what its behaviour suggests. It outlasts a connection, or subscribing again
 * would end the back-off.
 */
export class Appetite {
  /** Since when it has seemed to want capacity. */
  since: number | undefined;
  /** Of its latest task, or of its latest REQUEST. */
  taskSize: Resources | undefined;
  /** No capacity is taken back for it before this time. */
  pausedUntil = 0;
  #misses = 0;
  /** The tasks launched on claims that have followed one another closely. */
  #streak = 0;
  #streakUntil = 0;

  show(now: number, size?: Resources): void {
    this.since ??= now;
    if (!size) return;
    this.taskSize = scaled(size);
    delete this.taskSize.counts.ports;
  }

  /** It has turned down enough for a task, so nothing is claimed until its next sign of wanting more. */
  sate(): void {
    this.since = undefined;
    this.#streak = 0;
  }

  /** For one that has never launched a task. It may have turned the last claim down because that was too small. */
  get guess(): Resources {
    return scaled(firstGuess, 2 ** Math.min(this.#misses, 8));
  }

  /** For how many tasks to claim. As many as the last claims gave, so that no more is wasted than was used. */
  batchAt(now: number): number {
    if (now >= this.#streakUntil) this.#streak = 0;
    return Math.min(largestBatch, this.#streak || 1);
  }

  usedClaim(tasks: number, now: number): void {
    this.#misses = Math.max(0, this.#misses - 1);
    this.#streak += tasks;
    this.#streakUntil = now + streakLastsMs;
    this.pausedUntil = now + pauseAfterUseMs;
  }

  /** Work has been killed for it in vain. */
  backOff(now: number): void {
    this.pausedUntil = now + Math.min(longestPauseMs, firstPauseMs * 4 ** this.#misses++);
  }
}

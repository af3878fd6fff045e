/** A commit of this many containers takes some tens of milliseconds, and is large enough to hide the cost of a sync. */
const defaultBudget = 1000;

/**
 * Bounds the work that the core begins for one commit, so that a turn of the event loop stays short however large a job
 * is. Tries to place a container and the steps of long changes, such as a kill, are counted apart, so that neither can
 * starve the other. A budget is a count and not a time, so that a seed replays.
 */
export class Budget {
  readonly #size: number;
  #triesLeft: number;
  #stepsLeft: number;
  readonly #unfinished = new Set<Iterator<unknown>>();

  constructor(size = defaultBudget) {
    this.#size = this.#triesLeft = this.#stepsLeft = size;
  }

  /** Whether the scheduler has used up its tries. */
  get isSpent(): boolean {
    return this.#triesLeft <= 0;
  }

  get triesLeft(): number {
    return this.#triesLeft;
  }

  spend(tries: number): void {
    this.#triesLeft -= tries;
  }

  /** Takes the steps of a long change now as far as the budget lasts, and the rest before later commits. */
  run(steps: Iterator<unknown>): void {
    for (; this.#stepsLeft > 0; this.#stepsLeft--) if (steps.next().done) return;
    this.#unfinished.add(steps);
  }

  resume(): void {
    for (const steps of [...this.#unfinished]) {
      this.#unfinished.delete(steps);
      this.run(steps);
    }
  }

  /** Call after each commit. Returns whether the last one may have left work undone. */
  refill(): boolean {
    const isBehind = this.isSpent || this.#unfinished.size > 0;
    this.#triesLeft = this.#stepsLeft = this.#size;
    return isBehind;
  }
}

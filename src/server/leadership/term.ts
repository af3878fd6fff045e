import { leaseMs } from "../../storage/state/lease.ts";

/** A leader stops this long before its lease ends, so that no other starts while it still serves. */
const marginMs = 2000;

/** The monotonic clock stands still while the machine sleeps, and the wall clock can be set back. */
export interface Moment {
  monotonic: number;
  wall: number;
}

export const thisMoment = (): Moment => ({ monotonic: performance.now(), wall: Date.now() });

/** The time for which this server is sure, without asking, that it leads. Once over, it stays over. */
export class LeasedTerm {
  readonly epoch: number;
  #since: Moment;
  #isOver = false;

  /** `askedAt` is from before the request for the lease was sent, so the database counts from later. */
  constructor(epoch: number, askedAt: Moment) {
    this.epoch = epoch;
    this.#since = askedAt;
  }

  /** Read from the clocks, because after a freeze a request can be handled before any timer. */
  get isOver(): boolean {
    const { monotonic, wall } = thisMoment();
    this.#isOver ||= Math.max(monotonic - this.#since.monotonic, wall - this.#since.wall) >= leaseMs - marginMs;
    return this.#isOver;
  }

  extend(askedAt: Moment): void {
    if (!this.isOver) this.#since = askedAt;
  }

  end(): void {
    this.#isOver = true;
  }
}

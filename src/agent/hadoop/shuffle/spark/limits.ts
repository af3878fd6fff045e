import { Overloaded } from "../../../../model/errors.ts";
import { UserCounts } from "../../../../model/shared-limits.ts";
import { bump } from "../../../../util/collections/maps.ts";

const mebibyte = 1024 * 1024;

export const defaultLimits = {
  /** Every executor of an application keeps one to every node. */
  connections: { perApp: 4096, total: 6144 },
  /** Connections that do not yet speak for an application. The oldest makes way for a new one. */
  strangers: 1024,
  loginMs: 30_000,
  /** Spark's clients close their own after two minutes. */
  idleMs: 600_000,
  strangerFrameBytes: 2048,
  frameBytes: 2 * mebibyte,
  /** For frames that are being read, and for the requests of streams that are open. */
  requestBytes: { perApp: 64 * mebibyte, total: 256 * mebibyte },
  /** Of one application, in all its life on this node. */
  executors: 100_000,
};

export type Limits = typeof defaultLimits;

/** An amount that the applications share, and of which no application or user can take all. */
export class Quota {
  readonly #what: string;
  readonly #most: { perApp: number; total: number };
  readonly #byApp = new Map<string, number>();
  readonly #byUser = new UserCounts();
  readonly #userOf: (appId: string) => string;

  constructor(what: string, most: { perApp: number; total: number }, userOf: (appId: string) => string) {
    this.#userOf = userOf;
    this.#what = what;
    this.#most = most;
  }

  /** Returns the function that gives it back, which must be called once. */
  take(appId: string, amount: number): () => void {
    const user = this.#userOf(appId);
    if (
      (this.#byApp.get(appId) ?? 0) + amount > this.#most.perApp ||
      !this.#byUser.allows(this.#most.total, user, amount)
    )
      throw new Overloaded(`it has too many ${this.#what}`);
    const add = (change: number): void => {
      bump(this.#byApp, appId, change);
      this.#byUser.add(user, change);
    };
    add(amount);
    return () => add(-amount);
  }
}

import { bump } from "../util/collections/maps.ts";

/*
 * The one rule for every limit that users share: a user may have all that the others have left except for a reserve,
 * and always half of what they have left. So the reserve is open only to users who hold little, and however many heavy
 * users there are, each leaves some of it for the next. docs/reference/limits.md explains it to users.
 */

export interface SharedLimit {
  /** What all users together may hold, the reserve included. */
  capacity: number;
  reserve: number;
}

/** For a limit that Creel sets itself. One user can reach it, and the reserve comes on top. */
export function withReserve(limit: number): SharedLimit {
  const reserve = Math.floor(limit / 10);
  return { capacity: limit + reserve, reserve };
}

/** For something that cannot stretch, such as a disk. The reserve is its last part. */
export function includingReserve(capacity: number): SharedLimit {
  return { capacity, reserve: Math.floor(capacity / 10) };
}

export function mostForUser({ capacity, reserve }: SharedLimit, heldByOthers: number): number {
  const left = capacity - heldByOthers;
  return Math.max(0, left - reserve, Math.ceil(left / 2));
}

/** Whether a user who has `own` of the `total` may have `more`. */
export function mayTake(limit: SharedLimit, total: number, own: number, more = 1): boolean {
  return own + more <= mostForUser(limit, total - own);
}

/** Every refusal under the rule ends its account of the cause with this. */
export const keptForOthers = "what is left is kept for users who have less";

/** How much each user has of something that is counted only in memory. */
export class UserCounts {
  readonly #byUser = new Map<string, number>();
  #total = 0;

  get total(): number {
    return this.#total;
  }

  of(user: string): number {
    return this.#byUser.get(user) ?? 0;
  }

  /** `limit` is one that Creel sets itself. */
  allows(limit: number, user: string, more = 1): boolean {
    return mayTake(withReserve(limit), this.#total, this.of(user), more);
  }

  add(user: string, change: number): void {
    bump(this.#byUser, user, change);
    this.#total += change;
  }
}

import { Store } from "./store.ts";

/** HTTP's Date has whole seconds, and a reply takes time, so a smaller difference says nothing. */
const toleranceMs = 5000;

let serverAheadMs = 0;
let lastServedAt = Date.now();

/** While the server is not serving: when it last did. That may be long before it was missed, as in a hidden tab. */
export const awaySince = new Store<number | undefined>(undefined);

export function noteServing(isServing: boolean): void {
  if (isServing) lastServedAt = Date.now();
  awaySince.set(isServing ? undefined : lastServedAt);
}

export function noteServerTime(date: string | null): void {
  const ahead = Date.parse(date ?? "") - Date.now();
  if (Math.abs(ahead - serverAheadMs) > toleranceMs) serverAheadMs = Math.abs(ahead) > toleranceMs ? ahead : 0;
}

/**
 * By the server's clock, so that ages and run times are right on a machine whose own is wrong. It stands still while
 * the server is away, since nobody knows what is still running.
 */
export const serverNow = (): number => (awaySince.value ?? Date.now()) + serverAheadMs;

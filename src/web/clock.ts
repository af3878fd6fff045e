/** HTTP's Date has whole seconds, and a reply takes time, so a smaller difference says nothing. */
const toleranceMs = 5000;

let serverAheadMs = 0;

export function noteServerTime(date: string | null): void {
  const ahead = Date.parse(date ?? "") - Date.now();
  if (Math.abs(ahead - serverAheadMs) > toleranceMs) serverAheadMs = Math.abs(ahead) > toleranceMs ? ahead : 0;
}

/** By the server's clock, so that ages and run times are right on a machine whose own is wrong. */
export const serverNow = (): number => Date.now() + serverAheadMs;

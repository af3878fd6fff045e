import { invalid } from "../../model/errors.ts";
import { nextDue } from "../../model/schedule.ts";
import type { Period } from "../../model/usage.ts";
import type { PeriodQuery, StepUnit } from "../../model/usage-report.ts";
import { ceilTo, dayMs, floorTo, quarterMs } from "../../storage/usage/buckets.ts";

const starts: Record<StepUnit, string> = { hour: "0 * * * *", day: "0 0 * * *", month: "0 0 1 * *", year: "0 0 1 1 *" };
const longestInDays: [StepUnit, number][] = [
  ["hour", 3],
  ["day", 100],
  ["month", 1500],
];

/**
 * Both ends are rounded down to the record's quarters of an hour, so that adjoining periods share nothing and miss nothing.
 * An end in the present quarter means now, which has always just passed when a caller's request arrives.
 */
export function periodOf({ since, until, zone }: PeriodQuery, now: number): Period {
  if (since !== undefined && since > now) throw invalid("since: is in the future; give a moment that has passed");
  if (since !== undefined && until !== undefined && until <= since) throw invalid("until: must be later than since");
  const to =
    until === undefined || until > floorTo(now, quarterMs) ? ceilTo(now + 1, quarterMs) : floorTo(until, quarterMs);
  const from = floorTo(since ?? monthStartBefore(to, zone), quarterMs);
  if (from >= to) throw invalid("usage is recorded by the quarter of an hour; give a longer period");
  return { from, to };
}

function monthStartBefore(date: number, zone: string): number {
  const next = (after: number): number => nextDue({ cron: starts.month, zone }, after);
  let start = next(date - 33 * dayMs);
  while (next(start) < date) start = next(start);
  return start;
}

/** Cuts a period where the zone's hours, days, months or years begin, whichever suits a chart. */
export function stepsOf({ from, to }: Period, zone: string): { unit: StepUnit; steps: Period[] } {
  const [unit] = longestInDays.find(([, days]) => to - from <= days * dayMs) ?? ["year"];
  const steps: Period[] = [];
  for (let at = from; at < to; ) {
    const end = Math.min(to, ceilTo(nextDue({ cron: starts[unit], zone }, at), quarterMs));
    steps.push({ from: at, to: end });
    at = end;
  }
  return { unit, steps };
}

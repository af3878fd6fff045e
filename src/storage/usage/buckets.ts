import type { Period } from "../../model/usage.ts";

/** Every time zone's midnight falls on a whole quarter of an hour. */
export const quarterMs = 900_000;
export const hourMs = 3_600_000;
export const dayMs = 86_400_000;

/**
 * Usage is summed by the quarter of an hour, by the hour and by the day of UTC, so a period takes a row for each day and a few
 * at its ends. What was spread evenly over a whole day is in the `day` row and in an `even` row, and not in 120 finer ones.
 */
export const bucketMs = { day: dayMs, hour: hourMs, quarter: quarterMs, even: dayMs };
export type Span = keyof typeof bucketMs;

export const floorTo = (date: number, stepMs: number): number => Math.floor(date / stepMs) * stepMs;
export const ceilTo = (date: number, stepMs: number): number => Math.ceil(date / stepMs) * stepMs;

/** The buckets of one span that begin within the period. Of an `even` one, only that part of its day counts. */
export interface Buckets extends Period {
  span: Span;
  part?: Period;
}

/** One query takes no more, so that none holds the server up for long. */
const daysAtOnce = 8;

/** The fewest buckets that make up a period of whole quarters, the longest first. */
export function bucketsOf(period: Period): Buckets[] {
  const [days, partDays] = cut(period, dayMs);
  const found: Buckets[] = [];
  for (let from = days.from; from < days.to; from += daysAtOnce * dayMs)
    found.push({ span: "day", from, to: Math.min(days.to, from + daysAtOnce * dayMs) });
  for (const part of partDays) {
    const [hours, partHours] = cut(part, hourMs);
    const day = floorTo(part.from, dayMs);
    found.push({ span: "even", from: day, to: day + dayMs, part }, { span: "hour", ...hours });
    for (const quarters of partHours) found.push({ span: "quarter", ...quarters });
  }
  return found.filter(({ from, to }) => from < to);
}

/** The whole steps in a period, and what is left at its ends, each of which lies within one step. */
function cut({ from, to }: Period, stepMs: number): [whole: Period, ends: Period[]] {
  const first = Math.min(to, ceilTo(from, stepMs));
  const last = Math.max(first, floorTo(to, stepMs));
  const ends = [
    { from, to: first },
    { from: last, to },
  ];
  return [{ from: first, to: last }, ends.filter((end) => end.from < end.to)];
}

import { Cron } from "croner";
import { getOrAdd } from "../util/collections/maps.ts";
import { messageOf } from "../util/errors.ts";
import { printable } from "../util/wording.ts";

export const overlapRules = ["skip", "queue", "replace"] as const;

export interface Schedule {
  cron: string;
  /** An IANA time zone. */
  zone: string;
  /** What happens when a time falls due while the last run is still live. */
  overlap: (typeof overlapRules)[number];
}

const [secondMs, hourMs, dayMs] = [1000, 3_600_000, 86_400_000];
const mostCached = 1000;
const patterns = new Map<string, Cron>();
const clocks = new Map<string, Intl.DateTimeFormat>();

function cached<Value>(cache: Map<string, Value>, key: string, make: () => Value): Value {
  if (cache.size >= mostCached && !cache.has(key)) cache.clear();
  return getOrAdd(cache, key, make);
}

/** The library reads the expression and finds times on a clock that never changes. Time zones are handled below. */
const patternOf = (cron: string): Cron =>
  cached(patterns, cron, () => new Cron(cron, { utcOffset: 0, mode: "5-or-6-parts", sloppyRanges: true }));

const clockOf = (timeZone: string): Intl.DateTimeFormat =>
  cached(clocks, timeZone, () => new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }));

export function problemWithCron(cron: string): string | undefined {
  const form = 'write minute, hour, day, month and weekday, as in "30 2 * * *"';
  // The library would take a date for a schedule that fires once.
  if (cron.includes(":")) return `is not a cron expression; ${form}`;
  const fields = cron.trim().split(/\s+/);
  if (fields.length === 6 && cron.includes("?")) {
    // AWS has the year last and no second. Quartz calls Sunday 1.
    if (fields.some((field, at) => field === "?" && at !== 3 && at !== 5))
      return `seems to end with a year, which it may not have; ${form}`;
    if (/(^|[,-])\d/.test(fields[5] ?? ""))
      return "has a weekday's number, and Quartz counts those from another day than cron does; write its name, such as MON";
  }
  try {
    return patternOf(cron).nextRun(new Date(0)) ? undefined : "never fires, because no such date exists";
  } catch (error) {
    return `is not a cron expression (${printable(messageOf(error).replace(/^CronPattern: /, ""))}); ${form}`;
  }
}

export function problemWithZone(zone: string): string | undefined {
  try {
    // Node also takes abbreviations such as BST, which mean another place to it than to most people.
    if (!/\/|^(UTC|GMT)$/i.test(zone)) throw new Error();
    clockOf(zone);
    return undefined;
  } catch {
    return "is not a time zone; write a name such as Europe/Berlin or UTC";
  }
}

export function offsetAt(zone: string, date: number): number {
  const [, sign = "+", hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(clockOf(zone).format(date)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/** The zone's offset before and after any change that is near. */
const offsetsAround = (zone: string, date: number): number[] => [
  ...new Set([offsetAt(zone, date - dayMs), offsetAt(zone, date + dayMs)]),
];

/**
 * The first due time after that date. As in cron, a time that the clocks skip falls due when it would have without the change.
 * One that comes twice falls due only the first time, unless the schedule runs in every hour of the day.
 */
export function nextDue({ cron, zone }: Pick<Schedule, "cron" | "zone">, after: number): number {
  const pattern = patternOf(cron);
  const nextOnClock = (time: number): number => pattern.nextRun(new Date(time))?.getTime() ?? Number.MAX_SAFE_INTEGER;
  const isHourly = (time: number): boolean => {
    const first = (time % hourMs) + Math.floor(time / dayMs) * dayMs;
    return Array.from({ length: 24 }, (_, hour) => first + hour * hourMs).every(
      (each) => nextOnClock(each - secondMs) === each,
    );
  };
  const datesOf = (time: number): number[] => {
    const offsets = offsetsAround(zone, time);
    const dates = offsets.map((offset) => time - offset);
    const real = offsets.length === 1 ? dates : dates.filter((date) => date + offsetAt(zone, date) === time);
    return real.length === 0 ? dates.slice(0, 1) : real.length > 1 && !isHourly(time) ? real.slice(0, 1) : real;
  };
  const firstFrom = (offset: number): number => {
    for (let time = nextOnClock(after + offset); time !== Number.MAX_SAFE_INTEGER; time = nextOnClock(time)) {
      const date = datesOf(time).find((each) => each > after);
      if (date !== undefined) return date;
    }
    return Number.MAX_SAFE_INTEGER;
  };
  return Math.min(...offsetsAround(zone, after).map(firstFrom));
}

/** The last due time that is not after `date`, where `first` is known to be one. It costs the same however far apart they are. */
export function lastDue(schedule: Pick<Schedule, "cron" | "zone">, first: number, date: number): number {
  let [due, tooLate] = [first, date];
  while (nextDue(schedule, due) <= date) {
    const middle = Math.floor((due + tooLate) / 2);
    const next = nextDue(schedule, middle);
    if (next <= date) due = next;
    else tooLate = middle;
  }
  return due;
}

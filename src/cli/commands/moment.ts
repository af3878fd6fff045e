import { parseDurationMs } from "../../config/reader/units.ts";
import { invalid } from "../../model/errors.ts";
import { quote, writeOffset } from "../../util/wording.ts";

type Day = [year: number, month: number, day: number];
/** Gives the year of a day that was typed without one. The month counts from 0. */
type YearOf = (month: number, date: number) => number;

interface Reading {
  /** For the end of a period. */
  mayBeAhead?: boolean;
  /** The start of that period. */
  since?: Date;
}

const months = "january february march april may june july august september october november december".split(" ");
const dayWords = new Map(Object.entries({ yesterday: -1, "": 0, today: 0, tomorrow: 1 }));
const unitWords = { s: "sec(ond)?s?", m: "min(ute)?s?", h: "h(ou)?rs?", d: "days?", w: "weeks?" };
const clockPattern = /(?:^|,? |t)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(z|utc|[+-]\d\d(?::?[0-5]\d)?)?$/;

/**
 * A moment in the past, typed as a duration, a month, a date, a time of today, or a date and a time. Without a zone it is
 * local. Date parsers guess at what is ambiguous, and this refuses it.
 */
export function parseMoment(typed: string, now = new Date(), reading: Reading = {}): Date {
  const text = typed.trim().replace(/\s+/g, " ").toLowerCase();
  if (/^\d+$/.test(text))
    throw invalid(`${quote(typed)} is ambiguous; write a duration such as 2h or 7d, or a date such as 2025-03-14`);
  if (/\d ?M\b/.test(typed) || /^[\d.]+ ?(mo|months?|y|years?)( ago)?$/.test(text))
    throw invalid(`${quote(typed)} is ambiguous; write minutes as 30m, and months or years in days, as 30d`);
  const agoMs = text === "now" ? 0 : durationIn(text);
  if (agoMs !== undefined) return new Date(now.getTime() - agoMs);
  const moment = dateIn(text, now, yearsFor(now, reading));
  if (!moment)
    throw invalid(
      `${quote(typed)} is not a duration or a date; write one such as 2h, 7d, yesterday, 2025-03-14 or "2025-03-14 09:30"`,
    );
  if (moment > now && !reading.mayBeAhead)
    throw invalid(`${quote(typed)} is in the future; give a moment that has passed`);
  return moment;
}

/** The latest such day. But a period ends on the first such day after its start, or else may end with the present month. */
function yearsFor(now: Date, { mayBeAhead, since }: Reading): YearOf {
  const monthsAhead = since ? 6 : 1;
  const latest = mayBeAhead ? new Date(now.getFullYear(), now.getMonth() + monthsAhead) : now;
  return (month, date) => {
    const last = latest.getFullYear() - (new Date(latest.getFullYear(), month, date) > latest ? 1 : 0);
    if (!since) return last;
    return Math.min(last, since.getFullYear() + (new Date(since.getFullYear(), month, date + 1) > since ? 0 : 1));
  };
}

function durationIn(text: string): number | undefined {
  const short = Object.entries(unitWords)
    .reduce((rest, [unit, words]) => rest.replace(new RegExp(`(?<=\\d) ?(${words}|${unit})(?![a-z])`, "g"), unit), text)
    .replace(/ ago$/, "");
  if (!/^(\d+(\.\d+)?(ms|[smhdw]) ?)+$/.test(short)) return undefined;
  const parts = [...short.matchAll(/([\d.]+)([a-z]+)/g)];
  return parts.reduce(
    (sum, [part, count, unit]) => sum + parseDurationMs(unit === "w" ? `${Number(count) * 7}d` : part),
    0,
  );
}

function dateIn(text: string, now: Date, yearOf: YearOf): Date | undefined {
  const [clock = "", hours = "0", minutes = "0", seconds = "0", half, zone] = clockPattern.exec(text) ?? [];
  const day = text === "" ? undefined : dayIn(text.slice(0, text.length - clock.length), now, yearOf);
  if (!day || Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) >= 60) return undefined;
  const [year, month, date] = day;
  const hour = half ? (Number(hours) % 12) + (half === "pm" ? 12 : 0) : Number(hours);
  const fields = [year, month - 1, date, hour, Number(minutes), 0, Math.round(Number(seconds) * 1000)] as const;
  // A `Date` would take 30 February for a day in March.
  if (new Date(year, month - 1, date).getMonth() !== month - 1) return undefined;
  if (zone === undefined)
    return clock ? onlyMomentAt(text, new Date(...fields), Date.UTC(...fields)) : new Date(...fields);
  const [, sign = "+", zoneHours = "0", zoneMinutes = "0"] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  return new Date(Date.UTC(...fields) - Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes)) * 60_000);
}

/** When the clocks change, a time of day is skipped or comes twice. `wallClock` is that time, as if it were in UTC. */
function onlyMomentAt(text: string, moment: Date, wallClock: number): Date {
  const offsetAt = (date: number): number => -new Date(date).getTimezoneOffset();
  const nearby = new Set([-1, 1].map((days) => offsetAt(moment.getTime() + days * 86_400_000)));
  const offsets = [...nearby].filter((minutes) => offsetAt(wallClock - minutes * 60_000) === minutes);
  if (offsets.length === 0) throw invalid(`${quote(text)} did not exist here, since the clocks went forward then`);
  if (offsets.length === 1) return moment;
  const zones = offsets.map((minutes) => writeOffset(minutes * 60_000));
  throw invalid(`${quote(text)} is ambiguous, since the clocks went back then; add ${zones.join(" or ")}`);
}

function dayIn(text: string, now: Date, yearOf: YearOf): Day | undefined {
  const daysAhead = dayWords.get(text);
  if (daysAhead !== undefined) {
    const day = new Date(now.getFullYear(), now.getMonth(), now.getDate() + daysAhead);
    return [day.getFullYear(), day.getMonth() + 1, day.getDate()];
  }
  if (/^(this|last) year$/.test(text)) return [now.getFullYear() - (text === "last year" ? 1 : 0), 1, 1];
  if (/^(this|last) month$/.test(text)) {
    const first = new Date(now.getFullYear(), now.getMonth() - (text === "last month" ? 1 : 0));
    return [first.getFullYear(), first.getMonth() + 1, 1];
  }
  if (/^\d{4}[-/.]\d\d?$/.test(text)) return [...text.split(/\D/).map(Number), 1] as Day;
  if (/^\d{4}([-/.]\d\d?){2}$/.test(text)) return text.split(/\D/).map(Number) as Day;
  if (/^(\d\d?[-/.]){2}\d{4}$/.test(text)) {
    const [first, second, year] = text.split(/\D/).map(Number) as Day;
    if (first > 12 || first === second) return [year, second, first];
    if (second > 12) return [year, first, second];
    const iso = (...parts: number[]) => [year, ...parts.map((part) => String(part).padStart(2, "0"))].join("-");
    throw invalid(`${quote(text)} is ambiguous; write ${iso(second, first)} or ${iso(first, second)}`);
  }
  return namedDayIn(text, yearOf);
}

/** As in `14 March 2025`, `Mar 14`, or `March` for its first day. */
function namedDayIn(text: string, yearOf: YearOf): Day | undefined {
  const monthFirst = text.replace(/(?<=\d)(st|nd|rd|th)\b/, "").replace(/^(\d\d?)\.?[ -]([a-z]+)/, "$2 $1");
  const [, name, date = "1", year] = /^([a-z]{3,})\.?(?: (\d\d?))?(?:,?[ -](\d{4}))?$/.exec(monthFirst) ?? [];
  const month = name === undefined ? -1 : months.findIndex((each) => each.startsWith(name));
  if (month < 0) return undefined;
  return [year === undefined ? yearOf(month, Number(date)) : Number(year), month + 1, Number(date)];
}

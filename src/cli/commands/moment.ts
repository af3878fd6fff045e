import { parseDurationMs } from "../../config/reader/units.ts";
import { invalid } from "../../model/errors.ts";
import { quote } from "../../util/wording.ts";

type Day = [year: number, month: number, day: number];

const months = "january february march april may june july august september october november december".split(" ");
const unitWords = { s: "sec(ond)?s?", m: "min(ute)?s?", h: "h(ou)?rs?", d: "days?", w: "weeks?" };
const clockPattern = /(?:^|,? |t)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(z|utc|[+-]\d\d(?::?[0-5]\d)?)?$/;

/**
 * A moment in the past, typed as a duration, a month, a date, a time of today, or a date and a time. Without a zone it is
 * local. Date parsers guess at what is ambiguous, and this refuses it.
 */
export function parseMoment(typed: string, now = new Date(), { mayBeAhead = false } = {}): Date {
  const text = typed.trim().replace(/\s+/g, " ").toLowerCase();
  if (/^\d+$/.test(text))
    throw invalid(`${quote(typed)} is ambiguous; write a duration such as 2h or 7d, or a date such as 2025-03-14`);
  if (/\d ?M\b/.test(typed) || /^[\d.]+ ?(mo|months?|y|years?)( ago)?$/.test(text))
    throw invalid(`${quote(typed)} is ambiguous; write minutes as 30m, and months or years in days, as 30d`);
  const agoMs = text === "now" ? 0 : durationIn(text);
  if (agoMs !== undefined) return new Date(now.getTime() - agoMs);
  const moment = dateIn(text, now);
  if (!moment)
    throw invalid(
      `${quote(typed)} is not a duration or a date; write one such as 2h, 7d, yesterday, 2025-03-14 or "2025-03-14 09:30"`,
    );
  if (moment > now && !mayBeAhead) throw invalid(`${quote(typed)} is in the future; give a moment that has passed`);
  return moment;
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

function dateIn(text: string, now: Date): Date | undefined {
  const [clock = "", hours = "0", minutes = "0", seconds = "0", half, zone] = clockPattern.exec(text) ?? [];
  const day = text === "" ? undefined : dayIn(text.slice(0, text.length - clock.length), now);
  if (!day || Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) >= 60) return undefined;
  const [year, month, date] = day;
  const hour = half ? (Number(hours) % 12) + (half === "pm" ? 12 : 0) : Number(hours);
  const fields = [year, month - 1, date, hour, Number(minutes), 0, Math.round(Number(seconds) * 1000)] as const;
  // A `Date` would take 30 February for a day in March.
  if (new Date(year, month - 1, date).getMonth() !== month - 1) return undefined;
  if (zone === undefined) return new Date(...fields);
  const [, sign = "+", zoneHours = "0", zoneMinutes = "0"] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  return new Date(Date.UTC(...fields) - Number(`${sign}1`) * (Number(zoneHours) * 60 + Number(zoneMinutes)) * 60_000);
}

function dayIn(text: string, now: Date): Day | undefined {
  if (["", "today", "yesterday"].includes(text)) {
    const day = new Date(now.getFullYear(), now.getMonth(), now.getDate() - (text === "yesterday" ? 1 : 0));
    return [day.getFullYear(), day.getMonth() + 1, day.getDate()];
  }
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
  return namedDayIn(text, now);
}

/** As in `14 March 2025`, `Mar 14`, or `March` for its first day. With no year, it is the latest such day. */
function namedDayIn(text: string, now: Date): Day | undefined {
  const monthFirst = text.replace(/(?<=\d)(st|nd|rd|th)\b/, "").replace(/^(\d\d?)\.?[ -]([a-z]+)/, "$2 $1");
  const [, name, date = "1", year] = /^([a-z]{3,})\.?(?: (\d\d?))?(?:,?[ -](\d{4}))?$/.exec(monthFirst) ?? [];
  const month = name === undefined ? -1 : months.findIndex((each) => each.startsWith(name));
  if (month < 0) return undefined;
  const isToCome = new Date(now.getFullYear(), month, Number(date)) > now;
  return [year === undefined ? now.getFullYear() - (isToCome ? 1 : 0) : Number(year), month + 1, Number(date)];
}

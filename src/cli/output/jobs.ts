import type { Container, JobVersion, NamedJob } from "../../client/creel-types.ts";
import { isSameJson } from "../../util/collections/same-json.ts";
import { printable } from "../../util/wording.ts";
import { formatDuration } from "./figures.ts";

const problemsShown = 5;

/** Such as `Fri 2027-03-26 02:30 +01:00`. The offset tells apart the two of a time that comes twice. */
export function formatInZone(time: string, timeZone: string): string {
  const style = { timeZone, weekday: "short", hourCycle: "h23", timeZoneName: "longOffset" } as const;
  const digits = { month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" } as const;
  const parts = new Intl.DateTimeFormat("en-US", { ...style, year: "numeric", ...digits }).formatToParts(
    new Date(time),
  );
  const { weekday, year, month, day, hour, minute, second, timeZoneName } = Object.fromEntries(
    parts.map(({ type, value }) => [type, value]),
  );
  const offset = timeZoneName?.slice("GMT".length) || "+00:00";
  return `${weekday} ${year}-${month}-${day} ${hour}:${minute}${second === "00" ? "" : `:${second}`} ${offset}`;
}

export function timeUntil(time: string): string {
  return `in ${formatDuration(Date.parse(time) - Date.now())}`;
}

export function describeNextTimes(times: NamedJob["nextTimes"], zone: string): string[] {
  return [
    `Next times (${printable(zone)}):`,
    ...times.map((time) => `  ${formatInZone(time, zone)}, ${timeUntil(time)}`),
  ];
}

/** As a diff. Of a list of maps, such as `files`, only the entries that differ are shown. */
export function describeChanges(changes: JobVersion["changes"]): string[] {
  const side = (sign: string, key: string, own: unknown, other: unknown): string[] => {
    const isOfMaps = Array.isArray(own) && own.some((item) => typeof item === "object");
    const items = isOfMaps ? own.filter((item) => ![other].flat().some((each) => isSameJson(each, item))) : [own];
    return items.flatMap((item) =>
      item === undefined ? [] : printable(`${sign} ${key}: ${describeValue(key, item)}`),
    );
  };
  return changes.flatMap(({ key, before, after }) => {
    const lines = [...side("-", key, before, after), ...side("+", key, after, before)];
    return lines.length > 0 ? lines : [printable(`  ${key}: the same entries in another order`)];
  });
}

/** An uploaded file is known by its name, and a few digits show that its content differs. */
function describeValue(key: string, value: unknown): string {
  const { source, as, ...rest } = (key === "files" && value ? value : {}) as Record<string, unknown>;
  const digits = /^sha256:(\w{8})/.exec(String(source))?.[1];
  return digits ? `${as} (content ${digits}${rest.unpack ? ", unpacked" : ""})` : JSON.stringify(value);
}

export function describeFailingChecks(containers: readonly Container[]): string[] {
  const failing = containers.filter(({ exit, healthProblem }) => !exit && healthProblem);
  if (failing.length === 0) return [];
  const shown = failing.slice(0, problemsShown);
  return [
    "",
    "Failing checks:",
    ...shown.map(({ index, node, healthProblem }) => printable(`  instance ${index} on ${node}: ${healthProblem}`)),
    ...(failing.length > shown.length ? [`  and ${failing.length - shown.length} more`] : []),
  ];
}

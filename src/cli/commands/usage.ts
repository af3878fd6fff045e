import { CreelError } from "../../client/errors.ts";
import type { OversizedJob, UsageQuery, UsageReport } from "../../client/usage-client.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { tooLargeIn } from "../../model/sizing.ts";
import type { UsageResource } from "../../model/usage.ts";
import { isPartlyMeasured } from "../../model/usage-report.ts";
import { printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { formatMem } from "../output/figures.ts";
import { note, print, report, stdout } from "../output/streams.ts";
import { type Column, table } from "../output/table.ts";
import { parseMoment } from "./moment.ts";

type UsageFlags = ReadFlags &
  Pick<UsageQuery, "by" | "user" | "queue" | "tag"> & { since?: string; until?: string; csv?: boolean };

type Group = UsageReport["groups"][number];
type Hours = Group["cpuHours"];

const oversizedShown = 10;

export async function usage(flags: UsageFlags): Promise<void> {
  const { by, user, queue, tag } = flags;
  const period = periodIn(flags);
  const query = { ...period, by, user, queue, tag };
  const client = connect(flags).usage;
  if (flags.csv) {
    const text = await client.csv(query);
    await (stdout.isTerminal ? print(...text.trim().split("\r\n").map(printable)) : stdout.write(text));
    return;
  }
  // That list cannot be narrowed to a queue or a tag.
  const isNarrowed = queue !== undefined || tag !== undefined;
  const [found, oversized] = await Promise.all([
    client.report(query),
    isNarrowed ? undefined : client.oversized({ ...period, user }).catch(unlessForbidden),
  ]);
  await report(flags, { ...found, oversized }, () => [...describeReport(found), ...describeOversized(oversized)]);
}

/** Another user's hours are open to all, and their oversized jobs are not. */
function unlessForbidden(error: unknown): undefined {
  if (!(error instanceof CreelError && error.code === "forbidden")) throw error;
  note(printable(error.message));
}

function periodIn(flags: UsageFlags): { since: Date; until: Date | undefined } {
  const now = new Date();
  const read = (flag: "since" | "until", since?: Date): Date | undefined => {
    const typed = flags[flag];
    try {
      return typed === undefined ? undefined : parseMoment(typed, now, { mayBeAhead: flag === "until", since });
    } catch (error) {
      throw error instanceof Rejection ? invalid(`--${flag}: ${error.message}`) : error;
    }
  };
  const given = read("since");
  const until = read("until", given);
  const last = new Date(Math.min(now.getTime(), (until?.getTime() ?? Number.POSITIVE_INFINITY) - 1));
  const since = given ?? new Date(last.getFullYear(), last.getMonth());
  if (until && until <= since)
    throw invalid(`the period ends at ${local(until)}, which is not after its start; --until is not included in it`);
  const dayAfter = until && new Date(until.getFullYear(), until.getMonth(), until.getDate() + 1);
  if (until && dayAfter?.getDate() === 1 && local(until).endsWith(" 00:00"))
    note(`${day(until)} is not included; for the whole month, write --until ${day(dayAfter)}`);
  return { since, until };
}

const twoDigits = (value: number): string => String(value).padStart(2, "0");
const day = (date: Date): string =>
  `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;

function local(moment: Date | string): string {
  const date = new Date(moment);
  return `${day(date)} ${twoDigits(date.getHours())}:${twoDigits(date.getMinutes())}`;
}

/** A little is never shown as none. */
function formatHours(hours: number): string {
  if (hours === 0) return "0";
  if (hours < 0.0005) return "<0.001";
  return hours.toFixed(hours >= 100 ? 0 : hours >= 1 ? 1 : 3);
}

const formatUsed = (hours: Hours): string =>
  hours.used === null ? "not measured" : `${formatHours(hours.used)}${isPartlyMeasured(hours) ? "*" : ""}`;

function describeReport({ since, until, by, recordedSince, total, groups, complete }: UsageReport): string[] {
  const period = `from ${local(since)} to ${Date.parse(until) > Date.now() ? "now" : local(until)}`;
  const beginning = recordedSince && recordedSince > since ? [`The record begins at ${local(recordedSince)}.`] : [];
  if (groups.length === 0) return [`Nothing ran ${period}.`, ...beginning];
  const resources = (
    [
      ["cpuHours", "CPU HOURS"],
      ["memGiBHours", "GiB HOURS"],
      ["gpuHours", "GPU HOURS"],
    ] as const
  ).filter(([name]) => name !== "gpuHours" || total.gpuHours.allocated > 0);
  const columns: Column<Group>[] = [
    { title: by.toUpperCase(), cell: ({ name }) => name || "(no tag)", narrow: "cut" },
    ...resources.flatMap(([name, title]): Column<Group>[] => [
      { title, cell: (group) => formatHours(group[name].allocated) },
      { title: "USED", cell: (group) => formatUsed(group[name]), narrow: "drop" },
    ]),
  ];
  const rows = [...groups, { name: "(total)", ...total }];
  const hasPartial = rows.some((row) => resources.some(([name]) => isPartlyMeasured(row[name])));
  const notes = [
    ...beginning,
    ...(hasPartial ? ["* Only a part of the time was measured, so the real use may be higher."] : []),
    ...(complete ? [] : [`These are the ${groups.length} largest of many tags; --tag shows any other.`]),
  ];
  return [`Allocated and used ${period}`, "", ...table(rows, columns), ...(notes.length > 0 ? ["", ...notes] : [])];
}

function formatAmount(name: UsageResource, amount: number): string {
  if (name === "mem") return formatMem(amount);
  return `${Number(amount.toFixed(2))} ${name === "cpus" ? "CPU" : "GPU"}${amount === 1 ? "" : "s"}`;
}

const amounts = (job: OversizedJob, size: OversizedJob["peak"]): string =>
  tooLargeIn(job)
    .map((name) => formatAmount(name, size[name] ?? 0))
    .join(", ");

/** Not rounded, since it is to be pasted. */
const asFlag = (name: UsageResource, amount: number): string =>
  `--${name} ${name !== "mem" ? amount : amount % 1024 === 0 ? `${amount / 1024}G` : `${amount}M`}`;

const oversizedColumns: Column<OversizedJob>[] = [
  { title: "JOB", cell: ({ name }) => name, narrow: "cut" },
  { title: "USER", cell: ({ user }) => user, narrow: "cut" },
  { title: "ASKS FOR", cell: (job) => amounts(job, job.asked) },
  { title: "PEAK", cell: (job) => amounts(job, job.peak), narrow: "drop" },
  { title: "HOURS", cell: ({ hours }) => formatHours(hours), narrow: "drop" },
  {
    title: "ASK FOR",
    cell: (job) =>
      tooLargeIn(job)
        .map((name) => asFlag(name, job.suggested[name]))
        .join(" "),
  },
];

function describeOversized(jobs: readonly OversizedJob[] = []): string[] {
  if (jobs.length === 0) return [];
  return [
    "",
    "Jobs that ask for far more than they use",
    "",
    ...table(jobs.slice(0, oversizedShown), oversizedColumns),
  ];
}

import { z } from "zod";
import type { Caller } from "../../model/caller.ts";
import { problemWithZone } from "../../model/schedule.ts";
import { savingOf, suggestedSize } from "../../model/sizing.ts";
import type { ByResource, Period, Size, Sizing, Usage, UsageResource } from "../../model/usage.ts";
import { groupings, type UsageGroup } from "../../model/usage-report.ts";
import type { Api } from "./api.ts";
import { flagParameter, searchParameter } from "./parameters.ts";
import type { Services } from "./services.ts";
import { usageCsv } from "./usage-csv.ts";
import * as schemas from "./usage-schemas.ts";

const moment = () =>
  z.iso
    .datetime({ offset: true, error: "must be a date and a time with its zone, such as 2025-03-01T00:00:00Z" })
    .refine((text) => !(Date.parse(text) < 0), "must not be before 1970")
    .optional();

const periodParameters = {
  since: moment().describe("Default: the start of the month in which the period ends."),
  until: moment().describe("The first moment that is left out. Default: now."),
  zone: z
    .string({ error: "must be given only once" })
    .superRefine((zone, context) => {
      const message = problemWithZone(zone);
      if (message) context.addIssue({ code: "custom", message });
    })
    .optional()
    .describe("The time zone whose days and months are meant. Default: UTC."),
  user: searchParameter().optional().describe("Only this user's."),
};

const reportParameters = z.strictObject({
  ...periodParameters,
  by: z
    .enum(groupings, { error: "must be user, queue or tag" })
    .optional()
    .describe("Default: user, or with `tag`, tag."),
  queue: searchParameter().optional().describe("Only this queue's, and that of the queues below it."),
  tag: searchParameter().optional().describe("Only this tag's."),
});

function periodIn({ since, until, zone = "UTC" }: { since?: string; until?: string; zone?: string }) {
  const dateOf = (text?: string) => (text === undefined ? undefined : Date.parse(text));
  return { since: dateOf(since), until: dateOf(until), zone };
}

export function addUsageRoutes(api: Api, { usage }: Services): void {
  async function report(
    caller: Caller,
    { user, queue, tag, by = tag === undefined ? "user" : "tag", ...period }: z.infer<typeof reportParameters>,
    withSteps: boolean,
  ): Promise<z.infer<typeof schemas.usageReport>> {
    const query = { ...periodIn(period), user, queue, tag: tag?.toLowerCase(), by, withSteps };
    const { recordedSince, total, groups, isComplete, course, ...found } = await usage.report(caller, query);
    return {
      ...showPeriod(found),
      by,
      recordedSince: recordedSince === null ? null : new Date(recordedSince).toISOString(),
      total: showUsage(total),
      groups: groups.map(showGroup),
      complete: isComplete,
      step: course?.unit,
      steps: course?.steps.map((step) => ({
        ...showPeriod(step),
        total: showUsage(step.total),
        groups: step.groups.map(showGroup),
      })),
    };
  }

  api.get(
    "/usage/report",
    {
      schema: {
        operationId: "getUsageReport",
        summary: "Say who had, and who used, how much CPU, memory and GPU in a period.",
        querystring: reportParameters.extend({ steps: flagParameter().describe("Also give the course over time.") }),
        response: { 200: schemas.usageReport },
      },
    },
    ({ caller, query }) => report(caller, query, query.steps === "true"),
  );

  api.get(
    "/usage/report.csv",
    {
      schema: {
        operationId: "getUsageCsv",
        summary: "Give the same report as CSV, with a row for each group.",
        querystring: reportParameters,
        produces: ["text/csv"],
      },
    },
    async ({ caller, query }, reply) => {
      const found = await report(caller, query, false);
      return reply
        .type("text/csv; charset=utf-8")
        .header("content-disposition", `attachment; filename="usage-by-${found.by}.csv"`)
        .send(Buffer.from(usageCsv(found, query.zone)));
    },
  );

  api.get(
    "/usage/oversized",
    {
      schema: {
        operationId: "listOversizedJobs",
        summary: "List your jobs, or for an admin everyone's, that ask for far more than they use.",
        querystring: z.strictObject(periodParameters),
        response: { 200: schemas.oversizedJobs },
      },
    },
    async ({ caller, query }) => {
      const found = await usage.oversized(caller, { ...periodIn(query), user: query.user });
      return { ...showPeriod(found), jobs: found.jobs.map(showSizing) };
    },
  );
}

const hourMs = 3_600_000;
const perUnit: Size = { cpus: 1000, mem: 1024, gpus: 1 };
const inHours = (name: UsageResource, amount: number): number => amount / (perUnit[name] * hourMs);

function named<Value>(of: (name: UsageResource) => Value) {
  return { cpuHours: of("cpus"), memGiBHours: of("mem"), gpuHours: of("gpus") };
}

const showPeriod = ({ from, to }: Period) => ({
  since: new Date(from).toISOString(),
  until: new Date(to).toISOString(),
});

function showUsage(usage: Usage): z.infer<typeof schemas.usageHours> {
  return named((name) => {
    const { allocated, measured, used } = usage[name];
    return {
      allocated: inHours(name, allocated),
      used: allocated > 0 && measured === 0 ? null : inHours(name, used),
      measured: inHours(name, measured),
    };
  });
}

const showGroup = ({ name, usage }: UsageGroup) => ({ name, ...showUsage(usage) });

function showSize<Amount extends number | null>(size: ByResource<Amount>): ByResource<Amount> {
  return { ...size, cpus: (size.cpus && size.cpus / 1000) as Amount };
}

function showSizing(sizing: Sizing): z.infer<typeof schemas.oversizedJobs>["jobs"][number] {
  const { user, name, appId, ranMs, asked, peaks } = sizing;
  const saving = savingOf(sizing);
  return {
    user,
    name,
    appId,
    hours: ranMs / hourMs,
    asked: showSize(asked),
    peak: showSize(peaks),
    suggested: showSize(suggestedSize(sizing)),
    saving: named((resource) => inHours(resource, saving[resource])),
  };
}

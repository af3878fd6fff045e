import { z } from "zod";
import { groupings, stepUnits } from "../../model/usage-report.ts";

const hours = z.object({
  allocated: z.number(),
  used: z.number().nullable().describe("Null when none of it was measured."),
  measured: z.number().describe("The part of `allocated` that `used` is for."),
});

const figures = {
  cpuHours: hours,
  memGiBHours: hours,
  gpuHours: hours,
};

export const usageHours = z.object(figures);

const group = z.object({ name: z.string().describe("Work without tags is under the empty tag."), ...figures });

const period = {
  since: z.iso.datetime().describe("As it was rounded down to a quarter of an hour."),
  until: z.iso.datetime().describe("The first moment that is not included."),
};

export const usageReport = z.object({
  ...period,
  by: z.enum(groupings),
  recordedSince: z.iso.datetime().nullable().describe("Nothing is known of the time before this."),
  total: usageHours.describe("A job counts once here, however many tags it has."),
  groups: z.array(group).describe("The largest first."),
  complete: z.boolean().describe("False when there are so many tags that only the largest are listed."),
  step: z.enum(stepUnits).optional(),
  steps: z
    .array(z.object({ ...period, total: usageHours, groups: z.array(group) }))
    .optional()
    .describe("With `steps=true`: each hour, day, month or year, for the total and the first eight groups."),
});

const size = z.object({ cpus: z.number(), mem: z.number().describe("In MiB."), gpus: z.number() });

export const oversizedJobs = z.object({
  ...period,
  jobs: z.array(
    z.object({
      user: z.string(),
      name: z.string(),
      appId: z.string().describe("Its latest application, which `retention.apps` may have removed."),
      hours: z.number().describe("How long its containers of this size ran, in all."),
      asked: size,
      peak: z
        .object({ cpus: z.number().nullable(), mem: z.number().nullable(), gpus: z.number().nullable() })
        .describe("The most that any of them used. Null where that was not measured."),
      suggested: size,
      saving: z
        .object({ cpuHours: z.number(), memGiBHours: z.number(), gpuHours: z.number() })
        .describe("What the suggested size would have left to others."),
    }),
  ),
});

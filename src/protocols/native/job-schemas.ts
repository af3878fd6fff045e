import { z } from "zod";
import { jobSchema } from "../../config/job/job.ts";
import { finalStates } from "../../model/application.ts";
import { versionResults } from "../../model/job.ts";
import { overlapRules } from "../../model/schedule.ts";
import { app, plan } from "./schemas.ts";

const time = z.iso.datetime();
const count = z.int().nonnegative();

export const run = z.object({
  outcome: z
    .enum(["started", "queued", "skipped", "missed", "refused"])
    .describe("`queued` and `skipped` are for a time at which the last run was live, and `missed` for an outage."),
  dueAt: time.nullable().describe("Null for a run that somebody has asked for."),
  lastDueAt: time.nullable().describe("Skipped or missed times in a row are one entry, which ends with this one."),
  count: count.nullable().describe("How many times it stands for. Null when there were too many to count."),
  startedAt: time.nullable(),
  appId: z.string().nullable(),
  version: count.nullable(),
  state: z.enum(finalStates).nullable().describe("Null until a run that has started has ended."),
  message: z.string().describe("Why it was refused."),
});

export const namedJob = z.object({
  name: z.string(),
  user: z.string(),
  type: z.enum(["service", "scheduled"]),
  createdAt: time,
  version: count.describe("The one that runs, or is being deployed."),
  versions: z
    .array(
      z.object({
        number: count,
        createdAt: time,
        result: z.enum(versionResults).describe("Of its latest deploy."),
        message: z.string(),
      }),
    )
    .describe("Those that are kept, the oldest first."),
  appId: z.string().nullable().describe("A service's application, or a schedule's latest run. It may have ended."),
  app: app.nullable().describe("The same, until it has ended."),
  expose: count.nullable(),
  schedule: z.object({ cron: z.string(), zone: z.string(), overlap: z.enum(overlapRules) }).nullable(),
  paused: z.boolean(),
  nextTimes: z.array(time).describe("The next five due times. A list of jobs has only the first."),
  runs: z.array(run).describe("What became of the latest due times, the oldest first."),
});

export const jobPage = z.object({
  jobs: z.array(namedJob).describe("By name."),
  next: z.string().nullable().describe("Pass as `cursor` for the next page."),
});

export const deployment = z.object({
  job: namedJob,
  changed: z.boolean().describe("False when this very job was deployed already."),
});

const changes = z
  .array(z.object({ key: z.string(), before: z.unknown().optional(), after: z.unknown().optional() }))
  .describe("By key of job.yaml, such as `env.MODE`. A side that leaves the key out has no value.");

export const jobVersion = z.object({
  version: count,
  job: jobSchema,
  yaml: z.string().describe("The same as the text of a job.yaml."),
  against: count.nullable().describe("The version from which `changes` lead here. Null when no earlier one is kept."),
  changes,
});

export const deployPlan = z.object({
  version: count.nullable().describe("The current one. Null when there is no such job yet."),
  changed: z.boolean().describe("Whether a deploy would do anything."),
  changes,
  replaces: count.describe("How many running instances would be replaced."),
  placement: plan.nullable().describe("Where a new service or a run would land now. Null for a service that runs."),
  nextTimes: z.array(time).describe("The next five due times of its schedule."),
});

import { z } from "zod";
import { type Job, jobSchema, toAnySubmission } from "../../config/job/job.ts";
import { toDefinition } from "../../config/job/job-definition.ts";
import { toJobYaml } from "../../config/job/job-yaml.ts";
import { refusal } from "../../config/reader/check.ts";
import { section, wholeNumber } from "../../config/reader/fields.ts";
import { formatAppId } from "../../model/ids.ts";
import { limits } from "../../model/limits.ts";
import { nextDue, type Schedule } from "../../model/schedule.ts";
import type { JobView } from "../../model/views.ts";
import { quote } from "../../util/wording.ts";
import type { Api } from "./api.ts";
import { serviceIdIn } from "./app-ids.ts";
import * as schemas from "./job-schemas.ts";
import { showJob } from "./job-views.ts";
import { appInPath, numberParameter, requestIdInQuery, searchParameter, textParameter } from "./parameters.ts";
import { app } from "./schemas.ts";
import type { Services } from "./services.ts";
import { showApp, time } from "./views.ts";

const nameInPath = z.object({ name: z.string() });
const lastVersion = 2 ** 31;

export function addJobRoutes(api: Api, services: Services): void {
  const { addresses, commands, info, jobs } = services;
  const show = (job: JobView) => showJob(job, addresses.own());
  const aboutJob = (operationId: string, summary: string) => ({
    operationId,
    summary,
    params: nameInPath,
    response: { 200: schemas.namedJob },
  });

  api.get(
    "/jobs",
    {
      schema: {
        operationId: "listJobs",
        summary: "List the named jobs.",
        querystring: z.strictObject({
          user: textParameter(),
          type: z.enum(["service", "scheduled"], { error: "must be service or scheduled" }).optional(),
          search: searchParameter().optional().describe("A part of the name or the user, in any case."),
          limit: numberParameter(1, 1000).describe("Default: 100."),
          cursor: textParameter(),
        }),
        response: { 200: schemas.jobPage },
      },
    },
    async ({ query: { limit = 100, cursor, ...filter } }) => {
      const found = await jobs.list({ ...filter, after: cursor, limit: limit + 1 });
      return { jobs: found.slice(0, limit).map(show), next: (found[limit] && found[limit - 1]?.name) ?? null };
    },
  );

  api.get("/jobs/:name", { schema: aboutJob("getJob", "Read a named job.") }, async ({ params }) =>
    show(await jobs.get(params.name)),
  );

  api.put(
    "/jobs/:name",
    {
      schema: {
        operationId: "deploy",
        summary: "Create or update a named job. It answers at once, and a service's `app.rollout` says how it goes on.",
        params: nameInPath,
        querystring: requestIdInQuery,
        body: jobSchema,
        response: { 200: schemas.deployment },
      },
    },
    async ({ caller, params, query, body }) => {
      const { name, definition } = toDefinition(named(body, params.name));
      const { job, isChanged } = await jobs.deploy(caller, name, definition, query.requestId);
      return { job: show(job), changed: isChanged };
    },
  );

  api.delete(
    "/jobs/:name",
    { schema: aboutJob("removeJob", "Remove a named job with its versions. A service is killed, and a run goes on.") },
    async ({ caller, params }) => show(await jobs.remove(caller, params.name)),
  );

  api.post(
    "/jobs/:name/plan",
    {
      schema: {
        operationId: "planDeploy",
        summary: "Say what a deploy would change. Its files are given by checksum, and need not have been uploaded.",
        params: nameInPath,
        body: jobSchema,
        response: { 200: schemas.deployPlan },
      },
    },
    async ({ caller, params, body }) => {
      const job = named(body, params.name);
      const { name, definition } = toDefinition(job);
      const { version, isUnchanged, changes, replaces, isRunning } = await jobs.plan(caller, name, definition);
      const submission = toAnySubmission({ ...job, files: [] }, formatAppId(info.clusterTimestamp, 0), caller.user);
      return {
        version,
        changed: !isUnchanged,
        changes,
        replaces,
        placement: isRunning ? null : await commands.plan(caller, submission),
        nextTimes: definition.schedule ? nextTimesOf(definition.schedule) : [],
      };
    },
  );

  api.get(
    "/jobs/:name/versions/:version",
    {
      schema: {
        operationId: "getJobVersion",
        summary: "Read a version, and how it differs from another. Only the job's owner and admins may.",
        params: nameInPath.extend({ version: numberParameter(1, lastVersion).unwrap() }),
        querystring: z.strictObject({
          against: numberParameter(1, lastVersion).describe("Default: the version before it."),
        }),
        response: { 200: schemas.jobVersion },
      },
    },
    async ({ caller, params: { name, version }, query }) => {
      const { job, against, changes } = await jobs.version(caller, name, version, query.against);
      return { version, job, yaml: toJobYaml(job), against, changes };
    },
  );

  api.post(
    "/jobs/:name/rollback",
    {
      schema: {
        ...aboutJob("rollback", "Call off the deploy that is under way, or go back to an earlier version."),
        querystring: requestIdInQuery,
        body: section(
          {
            version: wholeNumber(1, lastVersion).optional().describe("Default: the last one that was deployed before."),
          },
          '{ "version": 3 }',
        ),
      },
    },
    async ({ caller, params, query, body }) =>
      show(await jobs.rollBack(caller, params.name, body.version, query.requestId)),
  );

  for (const [action, operationId, summary] of [
    ["promote", "promote", "Let a deploy go on from its canaries."],
    ["run", "runJob", "Start a run of a scheduled job now. It is the job's `appId`."],
    ["pause", "pauseJob", "Stop a schedule. A run that is live goes on."],
    ["resume", "resumeJob", "Start a schedule again. The times that have passed meanwhile do not run."],
  ] as const)
    api.post(
      `/jobs/:name/${action}`,
      { schema: { ...aboutJob(operationId, summary), querystring: requestIdInQuery } },
      async ({ caller, params, query }) => show(await jobs[action](caller, params.name, query.requestId)),
    );

  api.post(
    "/apps/:id/restart",
    {
      schema: {
        operationId: "restart",
        summary: "Replace a service's instances, or one, as a deploy would. Its `rollout` says how that goes on.",
        params: appInPath,
        querystring: requestIdInQuery,
        body: section({ index: wholeNumber(0, limits.instances).optional() }, '{ "index": 0 }'),
        response: { 200: app },
      },
    },
    async ({ caller, params, query, body }) => {
      const id = await serviceIdIn(params.id, caller, services);
      return showApp(await commands.restart(caller, id, body.index, query.requestId), addresses.own());
    },
  );
}

function named(job: Job, name: string): Job {
  if ((job.name ?? name) === name) return { ...job, name };
  throw refusal({ path: ["name"], message: `must be that in the path, ${quote(name)}, or be left out` });
}

function nextTimesOf(schedule: Schedule): string[] {
  let due = Date.now();
  return Array.from({ length: 5 }, () => {
    due = nextDue(schedule, due);
    return time(due);
  });
}

import { z } from "zod";
import { jobSchema, toAnySubmission, toSubmission } from "../../config/job/job.ts";
import { outputsNamedBy } from "../../config/job/job-files.ts";
import { section, wholeNumber } from "../../config/reader/fields.ts";
import { type AppState, appStates } from "../../model/application.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { formatAppId } from "../../model/ids.ts";
import { limits } from "../../model/limits.ts";
import type { AppView } from "../../model/views.ts";
import { untilClosed } from "../../server/http-toolkit/bodies.ts";
import type { Api } from "./api.ts";
import { appIdIn, exactAppIdIn, serviceIdIn } from "./app-ids.ts";
import { withDependencyIds } from "./batch-routes.ts";
import { appInPath, flagParameter, idInPath, numberParameter, searchParameter, textParameter } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showApp, showContainer } from "./views.ts";

const anyCount = () => numberParameter(0, Number.MAX_SAFE_INTEGER);

export function addAppRoutes(api: Api, services: Services): void {
  const { addresses, apps, commands, cluster, info } = services;
  const appId = (text: string, caller: Principal) => appIdIn(text, caller, services);
  const show = (app: AppView) => showApp(app, addresses.own());

  api.post(
    "/app-ids",
    {
      schema: {
        operationId: "newAppId",
        summary: "Issue an id to submit a job under.",
        response: { 200: z.object({ id: z.string() }) },
      },
    },
    async ({ caller }) => ({ id: await commands.issueId(caller) }),
  );

  api.put(
    "/apps/:id",
    {
      schema: {
        operationId: "submit",
        summary: "Submit a job. Repeating the request starts nothing twice.",
        params: idInPath,
        body: jobSchema,
        response: { 200: schemas.app },
      },
    },
    async ({ caller, params, body }) => {
      const id = exactAppIdIn(params.id, info);
      const { owner } = await commands.submit(
        caller,
        toSubmission(await withDependencyIds(body, caller, services), id, caller.user),
      );
      if (owner !== caller.user) throw new Rejection("conflict", `${id} is taken by another user; ask for a new id`);
      return show(await apps.get(id));
    },
  );

  api.post(
    "/plans",
    {
      schema: {
        operationId: "plan",
        summary: "Say where a job would land now, without running it.",
        body: jobSchema,
        response: { 200: schemas.plan },
      },
    },
    async ({ caller, body }) => {
      // Files play no part in placement, so they need not have been uploaded. Only `reuse` needs their checksums, and `output:` makes the job wait.
      const files = body.files?.filter(
        (file) => body.reuse || (typeof file !== "string" && outputsNamedBy(file.source) !== undefined),
      );
      const job = await withDependencyIds({ ...body, files }, caller, services);
      return commands.plan(caller, toAnySubmission(job, formatAppId(info.clusterTimestamp, 0), caller.user));
    },
  );

  api.get(
    "/apps",
    {
      schema: {
        operationId: "listApps",
        summary: "List applications.",
        querystring: z.strictObject({
          state: textParameter().describe("One state, or several with commas."),
          idle: flagParameter().describe("Only those that are `idle`, or only the others."),
          user: textParameter(),
          queue: textParameter().describe("A parent stands for all the queues below it."),
          name: textParameter(),
          tag: textParameter(),
          since: z.iso
            .datetime({ offset: true, error: "must be a time with its zone, such as 2025-03-14T09:30:00Z" })
            .optional()
            .describe("Only those submitted at this time or later."),
          search: searchParameter()
            .optional()
            .describe(
              "Words, each a part of the name, the user or a tag, or the end of the id. A page may then be short or empty.",
            ),
          limit: numberParameter(1, limits.listedApps).describe("Default: 100."),
          cursor: anyCount(),
        }),
        response: { 200: schemas.appPage },
      },
    },
    async ({ query: { state, idle, user, queue, name, tag, since, search, limit = 100, cursor } }) => {
      const page = await apps.page({
        states: state?.split(",").map(parseState),
        idle: idle === undefined ? undefined : idle === "true",
        users: user === undefined ? undefined : [user],
        name,
        queues: queue === undefined ? undefined : await cluster.queuePaths(queue),
        tags: tag === undefined ? undefined : [tag.toLowerCase()],
        submittedFrom: since === undefined ? undefined : Date.parse(since),
        beforeSerial: cursor,
        search,
        limit,
      });
      return { apps: page.apps.map(show), next: page.next === undefined ? null : String(page.next) };
    },
  );

  api.get(
    "/apps/:id",
    {
      schema: {
        operationId: "getApp",
        summary: "Read an application, now or after its next change.",
        params: appInPath,
        querystring: z.strictObject({
          afterRevision: anyCount().describe("Wait until it has passed this revision, or has ended."),
          waitSeconds: numberParameter(0, 60).describe("How long to wait for that. Default: 10."),
        }),
        response: { 200: schemas.app },
      },
    },
    async ({ caller, params, query: { afterRevision, waitSeconds = 10 } }, reply) => {
      const id = await appId(params.id, caller);
      return show(
        await (afterRevision === undefined
          ? apps.get(id)
          : apps.getAfter(id, afterRevision, untilClosed(reply, waitSeconds * 1000))),
      );
    },
  );

  api.get(
    "/apps/:id/why",
    {
      schema: {
        operationId: "why",
        summary: "Say why an application waits.",
        params: appInPath,
        response: { 200: schemas.why },
      },
    },
    async ({ caller, params }) => {
      const { app, waiting } = await apps.why(await appId(params.id, caller));
      return { app: show(app), waiting: waiting ?? null };
    },
  );

  api.get(
    "/apps/:id/containers",
    {
      schema: {
        operationId: "listContainers",
        summary: "List an application's containers, in the order in which they were placed.",
        params: appInPath,
        querystring: z.strictObject({
          after: anyCount().describe("Only those with a higher `number`."),
          live: flagParameter().describe("Only those that have not ended."),
          failed: flagParameter().describe("Only those that have failed."),
          index: anyCount().describe("Only the attempts of this instance."),
          newest: flagParameter().describe("The newest first."),
          limit: numberParameter(1, 10_000).describe("Default: 1000."),
        }),
        response: { 200: z.object({ containers: z.array(schemas.container) }) },
      },
    },
    async ({ caller, params, query: { after, live, failed, index, newest, limit = 1000 } }) => {
      const { id, workload } = await apps.get(await appId(params.id, caller));
      const flags = { live: live === "true", failed: failed === "true", newestFirst: newest === "true" };
      const containers = await apps.containers(id, { after, index, ...flags, limit });
      return { containers: containers.map((each) => showContainer(each, workload.kind === "service")) };
    },
  );

  api.post(
    "/apps/:id/kill",
    {
      schema: {
        operationId: "kill",
        summary: "Kill an application. One that has ended stays as it is.",
        params: appInPath,
        response: { 200: schemas.app },
      },
    },
    async ({ caller, params }) => show((await commands.kill(caller, await appId(params.id, caller))).app),
  );

  api.post(
    "/apps/:id/scale",
    {
      schema: {
        operationId: "scale",
        summary: "Set a service's number of instances.",
        params: appInPath,
        body: section({ instances: wholeNumber(0, limits.instances) }, '{ "instances": 3 }'),
        response: { 200: schemas.app },
      },
    },
    async ({ caller, params, body }) =>
      show(await commands.scale(caller, await serviceIdIn(params.id, caller, services), body.instances)),
  );
}

function parseState(text: string): AppState {
  const state = appStates.find((each) => each === text);
  if (!state) throw new Rejection("invalid", `state: ${JSON.stringify(text)} is not one of ${appStates.join(", ")}`);
  return state;
}

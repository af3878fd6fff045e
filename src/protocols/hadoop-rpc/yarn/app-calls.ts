import { isFieldSet } from "@bufbuild/protobuf";
import { appIdOf, attemptOf, containerIdOf, wireAppId } from "../../../hadoop/wire/ids.ts";
import * as calls from "../../../hadoop/wire/proto/calls_pb.ts";
import { lifetimeOf, queueOf } from "../../../hadoop/yarn/figures.ts";
import { stateFilter, yarnStates } from "../../../hadoop/yarn/states.ts";
import { parseExpiry } from "../../../hadoop/yarn/submissions.ts";
import type { AppRecord } from "../../../model/application.ts";
import { authorize } from "../../../model/authorize.ts";
import { invalid, named, Rejection } from "../../../model/errors.ts";
import { formatAttemptId } from "../../../model/ids.ts";
import { limits } from "../../../model/limits.ts";
import type { AppView } from "../../../model/views.ts";
import type { AttemptRef } from "../../../model/yarn.ts";
import type { Services } from "../services.ts";
import { type Methods, method } from "../transport/dispatcher.ts";
import type { AppClients } from "./cache-calls.ts";
import type { Client } from "./callers.ts";
import { YarnRefusal } from "./errors.ts";
import { appReport, attemptReport, containerReport, lifetimeType } from "./reports.ts";
import { wireMaximum } from "./resources.ts";
import { readSubmission } from "./submission.ts";
import { checkedText } from "./texts.ts";

const scopes = { viewable: 1, own: 2 };

/** The client protocol's calls that change an application. */
export function appChanges({ info, apps, commands, cluster }: Services, appClients: AppClients): Methods<Client> {
  return {
    getNewApplication: method(calls.NothingSchema, calls.NewAppSchema, async (_, client) => {
      const id = await commands.issueId(client.caller);
      appClients.note(id, client.caller);
      return { id: wireAppId(id), maximum: wireMaximum(cluster.largestNode()) };
    }),

    submitApplication: method(calls.SubmitSchema, calls.NothingSchema, async (request, client) => {
      const { user } = client.caller;
      const enforcesAcls = info.auth === "token";
      const submitter = { user, enforcesAcls, groups: cluster.settings.groups, largestNode: cluster.largestNode() };
      const submission = readSubmission(request.submission, submitter);
      const { owner } = await commands.submit(client.caller, submission, { failOnWrongQueue: true });
      if (!authorize(client.caller, "app.actAs", { user: owner }))
        throw new Rejection("forbidden", `${submission.id} is taken by another user; ask for a new id`);
      appClients.note(submission.id, client.caller);
      return {};
    }),

    forceKillApplication: method(calls.AboutAppSchema, calls.ConfirmedSchema, async ({ id, text }, { caller }) => {
      const { app } = await commands.kill(
        caller,
        appIdOf(id),
        checkedText("the diagnostics", text, limits.diagnosticsBytes),
      );
      return { done: app.finishedAt !== null };
    }),

    moveApplicationAcrossQueues: method(calls.AboutAppSchema, calls.NothingSchema, async ({ id, text }, { caller }) => {
      const app = await apps.get(appIdOf(id));
      if (text !== queueOf(app)) await commands.move(caller, app.id, checkedText("the queue's name", text));
      return {};
    }),

    updateApplicationPriority: method(
      calls.SetPrioritySchema,
      calls.PrioritySetSchema,
      async ({ id, priority }, { caller }) => {
        const app = await commands.setPriority(caller, appIdOf(id), priority?.value ?? 0);
        return { priority: { value: app.priority } };
      },
    ),

    updateApplicationTimeouts: method(
      calls.SetExpiriesSchema,
      calls.ExpiriesSetSchema,
      async ({ id, expiries }, { caller }) => {
        const deadline = named("the expiry time", () => parseExpiry(expiries[0]?.at ?? ""));
        const app = await commands.setDeadline(caller, appIdOf(id), deadline);
        return { expiries: [{ type: lifetimeType, at: lifetimeOf(app).expiryTime }] };
      },
    ),
  };
}

/** The client protocol's calls that read applications, their attempts and their containers. */
export function appReads(services: Services): Methods<Client> {
  const { apps, hadoopTokens } = services;
  const find = async (ref: AttemptRef) => {
    const app = await apps.get(ref.appId);
    const attempt = (await apps.attempts(app)).find(({ number }) => number === ref.attempt);
    if (attempt) return { app, attempt };
    throw new YarnRefusal(
      "ApplicationAttemptNotFoundException",
      `there is no attempt ${formatAttemptId(ref.appId, ref.attempt)}`,
    );
  };
  return {
    getApplicationReport: method(calls.AboutAppSchema, calls.AppReportsSchema, async ({ id }, { caller, server }) => {
      const app = await apps.get(appIdOf(id));
      const isUnmanaged = app.workload.kind === "yarn" && app.workload.unmanaged && !app.outcome;
      const isOwner = authorize(caller, "app.actAs", app);
      const amToken = isUnmanaged && isOwner ? hadoopTokens.forAm({ appId: app.id, attempt: 1 }) : undefined;
      return { reports: [Object.assign(appReport(app, server), { amToken })] };
    }),

    getApplications: method(calls.FindAppsSchema, calls.AppReportsSchema, async (request, client) => ({
      reports: (await findApps(services, request, client)).map((app) => appReport(app, client.server)),
    })),

    getApplicationAttempts: method(calls.AboutAppSchema, calls.AttemptReportsSchema, async ({ id }, { server }) => {
      const app = await apps.get(appIdOf(id));
      return { reports: (await apps.attempts(app)).map((attempt) => attemptReport(app, attempt, server)) };
    }),

    getApplicationAttemptReport: method(
      calls.AboutAttemptSchema,
      calls.AttemptReportsSchema,
      async ({ id }, { server }) => {
        const { app, attempt } = await find(attemptOf(id));
        return { reports: [attemptReport(app, attempt, server)] };
      },
    ),

    getContainers: method(calls.AboutAttemptSchema, calls.ContainerReportsSchema, async ({ id }, { server }) => {
      const { app, attempt } = await find(attemptOf(id));
      const own = await apps.liveContainersOf({ appId: app.id, attempt: attempt.number }, limits.listedApps);
      return { reports: own.map((container) => containerReport(container, app.user, server)) };
    }),

    getContainerReport: method(calls.AboutContainerSchema, calls.ContainerReportsSchema, async ({ id }, { server }) => {
      const { app } = await find(attemptOf(id?.attempt));
      const container = await apps.container(containerIdOf(id));
      if (!container) throw new YarnRefusal("ContainerNotFoundException", `there is no container ${containerIdOf(id)}`);
      return { reports: [containerReport(container, app.user, server)] };
    }),
  };
}

async function findApps({ apps, cluster }: Services, request: calls.FindApps, { caller }: Client): Promise<AppView[]> {
  const given = (name: "limit" | "startedFrom" | "startedTo" | "finishedFrom" | "finishedTo"): number | undefined =>
    isFieldSet(request, calls.FindAppsSchema.field[name])
      ? Math.min(Number(request[name]), Number.MAX_SAFE_INTEGER)
      : undefined;
  const anyOf = (texts: readonly string[]): string[] | undefined => {
    if (texts.length > limits.tags) throw invalid(`a filter may list at most ${limits.tags} values`);
    return texts.length > 0 ? texts.map((text) => checkedText("a filter", text)) : undefined;
  };
  const inLowerCase = (texts: readonly string[]) => anyOf(texts.map((text) => text.trim().toLowerCase()));
  const { alsoLive, endings } = stateFilter(
    yarnStates.filter((_, index) => request.states.length === 0 || request.states.includes(index + 1)),
  );
  // An unknown queue has no applications.
  const pathsOf = (name: string) =>
    cluster.queuePaths(name).catch((error) => (error?.code === "unknownQueue" ? [] : Promise.reject(error)));
  const queues = anyOf(request.queues);
  const users = anyOf(request.users);
  const filter = {
    endings,
    users: request.scope === scopes.own ? [caller.user].filter((user) => users?.includes(user) ?? true) : users,
    name: checkedText("the name", request.name) || undefined,
    queues: queues && (await Promise.all(queues.map(pathsOf))).flat(),
    applicationTypes: inLowerCase(request.types),
    tags: inLowerCase(request.tags),
    submittedFrom: given("startedFrom"),
    submittedTo: given("startedTo"),
    finishedFrom: given("finishedFrom") || undefined,
    finishedTo: given("finishedTo"),
    limit: Math.max(0, Math.min(given("limit") ?? limits.listedApps, limits.listedApps)),
  };
  const isViewable = (app: AppRecord): boolean => authorize(caller, "app.view", app);
  return apps.list(filter, { live: alsoLive, all: request.scope === scopes.viewable ? isViewable : undefined });
}

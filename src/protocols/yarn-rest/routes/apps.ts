import {
  finalStatuses,
  stateFilter,
  type YarnState,
  yarnEndings,
  yarnStateOf,
  yarnStates,
} from "../../../hadoop/yarn/states.ts";
import { maximumCapability } from "../../../hadoop/yarn/submissions.ts";
import { endings } from "../../../model/application.ts";
import { authorize } from "../../../model/authorize.ts";
import { invalid, Rejection } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import type { AppView } from "../../../model/views.ts";
import { quote } from "../../../util/wording.ts";
import { appReport, appReports, deselectable, type ReportOptions } from "../reports/app.ts";
import type { Services } from "../services.ts";
import { readSubmission } from "../submission/submission.ts";
import { bare, wrapped } from "../wire/documents.ts";
import type { Query } from "../wire/query.ts";
import { proxyOriginOf, type RestRequest, type Router, readAppId } from "../wire/router.ts";

export function addAppRoutes(router: Router, services: Services): void {
  const { info, addresses, apps, commands, cluster } = services;
  const reportOptions = ({ origin, query }: RestRequest): ReportOptions => ({
    origin,
    proxyOrigin: proxyOriginOf(origin, addresses),
    clusterTimestamp: info.clusterTimestamp,
    without: query.choices("deSelects", deselectable) ?? [],
  });

  router.add("/apps/new-application", {
    POST: async ({ caller }) =>
      bare("NewApplication", {
        "application-id": await commands.issueId(caller),
        "maximum-resource-capability": { ...maximumCapability(cluster.largestNode()) },
      }),
  });

  router.add("/apps", {
    async GET(call) {
      const options = reportOptions(call);
      const found = await findApps(services, call);
      // No one shape of the empty list suits every client: REEF sends no query, and those that need null send one.
      if (found.length === 0 && !call.query.isEmpty) return wrapped("apps", null);
      return wrapped("apps", { app: appReports(found, options) });
    },

    async POST({ caller, body, warnings, accepted }) {
      const { submission, failure } = readSubmission(body("application-submission-context"), {
        user: caller.user,
        enforcesAcls: info.auth === "token",
        groups: cluster.settings.groups,
        maximum: maximumCapability(cluster.largestNode()),
      });
      const { id } = submission;
      const { created, owner } = await commands.submit(caller, submission, {
        failOnWrongQueue: true,
        failWith: failure,
      });
      if (!authorize(caller, "app.actAs", { user: owner }))
        throw new Rejection("forbidden", `${id} is taken by another user; ask for a new id`);
      if (!created) warnings.unshift(`${id} was submitted before, so nothing new was started`);
      else if (failure) warnings.unshift(failure);
      accepted(`/apps/${id}`);
      return undefined;
    },
  });

  router.add("/apps/:app", {
    GET: async (call) => wrapped("app", appReport(await apps.get(readAppId(call.params.app)), reportOptions(call))),
  });

  router.add("/appstatistics", {
    async GET({ query }) {
      const states = query.choices("states", yarnStates) ?? yarnStates;
      const [type, ...others] = new Set(inLowerCase(query.list("applicationTypes")));
      if (others.length > 0) throw invalid("applicationTypes takes one type here; ask for each by itself");
      const { live, finished } = await apps.count(yarnStateOf, type === "*" ? undefined : type);
      const counts: Partial<Record<YarnState, number>> = { ...live };
      for (const ending of endings) counts[yarnEndings[ending]] = (counts[yarnEndings[ending]] ?? 0) + finished[ending];
      return wrapped("appStatInfo", {
        statItem: states.map((state) => ({ state, type: type ?? "*", count: counts[state] ?? 0 })),
      });
    },
  });
}

async function findApps({ apps, cluster }: Services, { query, warnings }: RestRequest): Promise<AppView[]> {
  const named = ["states", "state"].flatMap((name) => query.choices(name, yarnStates) ?? []);
  const wanted: readonly YarnState[] = named.length > 0 ? named : yarnStates;
  const status = query.text("finalStatus");
  // Unlike states, Hadoop takes this one only in capitals.
  const statuses = finalStatuses.filter((each) => each === (status ?? each));
  if (statuses.length === 0)
    throw invalid(`finalStatus cannot be ${quote(status ?? "")}; use one of ${finalStatuses.join(", ")}`);
  const { alsoLive, ...byState } = stateFilter(wanted, statuses);
  const [submittedFrom, submittedTo] = timeRange(query, "startedTime");
  const [finishedFrom, finishedTo] = timeRange(query, "finishedTime");
  const limit = query.integer("limit", 1) ?? Number.POSITIVE_INFINITY;
  const [user, queue] = [query.text("user"), query.text("queue")];
  const filter = {
    ...byState,
    users: user === undefined ? undefined : [user],
    name: query.text("name"),
    queues: queue === undefined ? undefined : await cluster.queuePaths(queue),
    applicationTypes: inLowerCase(query.list("applicationTypes")),
    tags: inLowerCase(query.list("applicationTags")),
    submittedFrom,
    submittedTo,
    finishedFrom,
    finishedTo,
    limit: Math.min(limit, limits.listedApps + 1),
  };
  const found = await apps.list(filter, { live: alsoLive });
  if (found.length > limits.listedApps)
    warnings.push(`only the newest ${limits.listedApps} are listed; use startedTimeEnd for older ones`);
  return found.slice(0, limits.listedApps);
}

function timeRange(query: Query, name: string): [from?: number, to?: number] {
  const [from, to] = [query.integer(`${name}Begin`, 0), query.integer(`${name}End`, 0)];
  if (from !== undefined && to !== undefined && from > to) throw invalid(`${name}End must not be before ${name}Begin`);
  return [from, to];
}

const inLowerCase = (list: string[] | undefined): string[] | undefined => list?.map((item) => item.toLowerCase());

import * as calls from "../../../hadoop/wire/proto/calls_pb.ts";
import { childrenOf, type QueueCapacities, rootCapacities } from "../../../hadoop/yarn/capacities.ts";
import { fullQueuePath } from "../../../hadoop/yarn/figures.ts";
import { type YarnNodeState, yarnNodeStateOf } from "../../../hadoop/yarn/states.ts";
import { labelAttribute } from "../../../hadoop/yarn/submissions.ts";
import { matchesAny } from "../../../model/attributes.ts";
import { authorize } from "../../../model/authorize.ts";
import { invalid, Rejection } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import type { Services } from "../services.ts";
import { type Methods, method } from "../transport/dispatcher.ts";
import type { Client } from "./callers.ts";
import { labelsOf, nodeReport, nodeStateNumber, poolReports, queueReport, runningNode } from "./cluster-reports.ts";
import { appReport } from "./reports.ts";
import { wireResourceTypes } from "./resources.ts";

const rights = { submit: 1, administer: 2 };

const withAllBelow = (queueCapacities: QueueCapacities): QueueCapacities[] => [
  queueCapacities,
  ...childrenOf(queueCapacities).flatMap(withAllBelow),
];

/** The client protocol's calls that read nodes and queues. */
export function clusterReads({ apps, cluster }: Services): Methods<Client> {
  const allQueues = async (): Promise<QueueCapacities[]> =>
    withAllBelow(rootCapacities(await cluster.queues(), cluster.largestNode()));
  return {
    getClusterNodes: method(calls.FindNodesSchema, calls.NodeReportsSchema, async ({ states }) => {
      const isWanted = (state: number): boolean => states.length === 0 || states.includes(state);
      const nodes = (await cluster.nodes()).filter((node) => isWanted(nodeStateNumber(node)));
      const pools = isWanted(runningNode) ? poolReports(cluster.settings.pools, nodes) : [];
      return { reports: [...nodes.map(nodeReport), ...pools] };
    }),

    getClusterMetrics: method(calls.NothingSchema, calls.NodeCountsSchema, async () => {
      const states = (await cluster.nodes()).map(yarnNodeStateOf);
      const count = (...wanted: YarnNodeState[]): number => states.filter((state) => wanted.includes(state)).length;
      const counts = {
        usable: count("RUNNING", "UNHEALTHY", "DECOMMISSIONING"),
        decommissioned: count("DECOMMISSIONED"),
        active: count("RUNNING"),
        lost: count("LOST"),
        unhealthy: count("UNHEALTHY"),
        decommissioning: count("DECOMMISSIONING"),
      };
      return { counts };
    }),

    getQueueInfo: method(calls.FindQueueSchema, calls.QueueReportsSchema, async (request, { server }) => {
      if (request.name.length > limits.nameLength) throw invalid("the queue's name is too long");
      const paths = await cluster.queuePaths(request.name).catch((error) => {
        // YARN answers an unknown queue with no report, and its CLI says so.
        if (error instanceof Rejection && error.code === "unknownQueue") return [];
        throw error;
      });
      const queueCapacities = (await allQueues()).find(({ queue }) => queue.settings.path === paths[0]);
      if (!queueCapacities) return {};
      const live = request.withApps ? await apps.list({ queues: paths, endings: [], limit: limits.listedApps }) : [];
      const report = queueReport(
        queueCapacities,
        !request.withChildren ? 0 : request.recursive ? Number.POSITIVE_INFINITY : 1,
      );
      return { reports: [Object.assign(report, { apps: live.map((app) => appReport(app, server)) })] };
    }),

    getQueueUserAcls: method(calls.NothingSchema, calls.QueueRightsSchema, async (_, { caller }) => {
      const maySubmit = (queueCapacities: QueueCapacities | undefined): boolean =>
        !queueCapacities ||
        (authorize(caller, "queue.submit", queueCapacities.queue.settings) && maySubmit(queueCapacities.parent));
      const queues = (await allQueues()).map((queueCapacities) => ({
        name: fullQueuePath(queueCapacities.queue.settings.path),
        rights: [
          ...(maySubmit(queueCapacities) ? [rights.submit] : []),
          ...(authorize(caller, "queue.administer", queueCapacities.queue.settings) ? [rights.administer] : []),
        ],
      }));
      return { queues };
    }),

    getClusterNodeLabels: method(calls.NothingSchema, calls.LabelsSchema, async () => {
      const names = new Set((await cluster.nodes()).flatMap(labelsOf));
      const reserved = cluster.settings.reservedAttributes[labelAttribute];
      return { labels: [...names].map((name) => ({ name, exclusive: matchesAny(name, reserved) })) };
    }),

    getResourceTypeInfo: method(calls.NothingSchema, calls.ResourceTypesSchema, async () => ({
      types: wireResourceTypes(cluster.customResources()),
    })),
  };
}

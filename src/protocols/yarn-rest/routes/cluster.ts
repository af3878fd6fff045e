import { nodeIdOf } from "../../../hadoop/yarn/figures.ts";
import { yarnNodeStateOf, yarnNodeStates, yarnStateOf } from "../../../hadoop/yarn/states.ts";
import { invalid, Rejection } from "../../../model/errors.ts";
import { version } from "../../../system/version.ts";
import { quote } from "../../../util/wording.ts";
import { metricsReport } from "../reports/metrics.ts";
import { nodeReport } from "../reports/nodes.ts";
import { schedulerOverview, schedulerReport } from "../reports/scheduler.ts";
import type { Services } from "../services.ts";
import { bare, unlessEmpty, untyped, wrapped } from "../wire/documents.ts";
import type { Router } from "../wire/router.ts";

/** The release whose API this is. Clients choose their requests by it. */
const hadoopVersion = "3.4.2";

export function addClusterRoutes(router: Router, { info, apps, cluster, servers }: Services): void {
  const clusterInfo = async () =>
    wrapped("clusterInfo", {
      id: info.clusterTimestamp,
      startedOn: info.startedAt,
      state: "STARTED",
      haState: servers.isLeader ? "ACTIVE" : "STANDBY",
      rmStateStoreName: "Creel",
      resourceManagerVersion: version,
      resourceManagerBuildVersion: `Creel ${version}`,
      resourceManagerVersionBuiltOn: "",
      hadoopVersion,
      hadoopBuildVersion: `${hadoopVersion} API of Creel ${version}`,
      hadoopVersionBuiltOn: "",
      haZooKeeperConnectionState: "Creel uses no ZooKeeper",
    });
  for (const path of ["/", "/info"]) router.add(path, { GET: clusterInfo }, { onStandby: "serve" });

  router.add("/userinfo", {
    GET: async ({ caller }) =>
      bare("clusterUserInfo", { rmLoginUser: process.env.USER ?? "", requestedUser: caller.user }),
  });

  router.add("/metrics", {
    async GET() {
      const [root, nodes, { finished }] = await Promise.all([
        cluster.queues(),
        cluster.nodes(),
        apps.count(yarnStateOf),
      ]);
      return wrapped("clusterMetrics", metricsReport({ root, nodes, finished, activity: cluster.activity }));
    },
  });

  router.add("/scheduler", {
    GET: async () => wrapped("scheduler", schedulerReport(await cluster.queues(), cluster.largestNode())),
  });

  router.add("/scheduler-overview", {
    GET: async () =>
      untyped("scheduler", schedulerOverview(cluster.settings, cluster.largestNode(), cluster.activity.busy)),
  });

  router.add("/nodes", {
    async GET({ query }) {
      const states = query.choices("states", yarnNodeStates) ?? yarnNodeStates;
      const nodes = (await cluster.nodes()).filter((node) => states.includes(yarnNodeStateOf(node)));
      return wrapped("nodes", { node: unlessEmpty(nodes.map(nodeReport)) });
    },
  });

  router.add("/nodes/:node", {
    async GET({ params: { node: id = "" } }) {
      if (!/.:\d+$/.test(id)) throw invalid(`${quote(id)} is not a node id; use the host:port that /nodes lists`);
      const found = (await cluster.nodes()).filter((node) => nodeIdOf(node) === id);
      // A lost node's address may have passed to a new one.
      const node = found.find(({ lost }) => !lost) ?? found[0];
      if (!node) throw new Rejection("notFound", `there is no node ${quote(id)}`);
      return wrapped("node", nodeReport(node));
    },
  });
}

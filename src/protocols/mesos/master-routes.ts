import type { FastifyRequest } from "fastify";
import { resourceMetrics } from "../../link/mesos-agent.ts";
import { type AppRecord, appStates, isFinal } from "../../model/application.ts";
import { authorize } from "../../model/authorize.ts";
import { sumOf } from "../../model/resources.ts";
import type { AppView, NodeView } from "../../model/views.ts";
import type { AllServices, Protocol } from "../../server/services.ts";
import { hostAndPort } from "../../system/hosts.ts";
import { apiVersion, showAgent, showFramework, showResources, showTask } from "./state.ts";

type Services = Pick<AllServices, "info" | "addresses" | "apps" | "cluster" | "frameworks">;

const tasksPerRead = 1000;

/** What a Mesos master says of its cluster. */
export const masterRoutes: Protocol<Services> = (http, services) => {
  for (const prefix of ["", "/master"]) {
    for (const name of ["state", "state.json"]) http.get(`${prefix}/${name}`, (request) => state(request, services));
    http.get(`${prefix}/slaves`, async () => ({ slaves: showAgents(await nodesOf(services), services) }));
  }
  http.get("/metrics/snapshot", () => metrics(services));
};

async function nodesOf({ cluster }: Services): Promise<NodeView[]> {
  return (await cluster.nodes()).filter(({ lost }) => !lost);
}

function showAgents(nodes: readonly NodeView[], { cluster }: Services) {
  return nodes.map((node) => showAgent(node, cluster.settings.rackAttribute));
}

function frameworksOf({ apps }: Services): Promise<AppView[]> {
  const filter = { states: appStates.filter((each) => !isFinal(each)), limit: Number.MAX_SAFE_INTEGER };
  return apps.list(filter, { live: ({ workload }) => workload.kind === "mesos" });
}

async function tasksOf(app: AppRecord, { apps }: Services) {
  const tasks: ReturnType<typeof showTask>[] = [];
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page = await apps.containers(app.id, { live: true, after, limit: tasksPerRead });
    tasks.push(...page.map((container) => showTask(container, app)));
    after = page[tasksPerRead - 1]?.number;
  }
  return tasks;
}

async function state({ caller, hostname }: FastifyRequest, services: Services) {
  const { host, httpPort } = services.addresses.own(hostname);
  const pid = `master@${hostAndPort(host, httpPort)}`;
  const frameworks = [];
  for (const app of await frameworksOf(services)) {
    const isConnected = services.frameworks.isConnected(app.id);
    frameworks.push({
      ...showFramework(app),
      active: isConnected,
      connected: isConnected,
      resources: showResources(app.allocated),
      used_resources: showResources(app.allocated),
      tasks: authorize(caller, "app.view", app) ? await tasksOf(app, services) : [],
    });
  }
  const slaves = showAgents(await nodesOf(services), services);
  const active = slaves.filter((agent) => agent.active).length;
  return {
    version: apiVersion,
    id: services.info.clusterId,
    pid,
    leader: pid,
    hostname: host,
    start_time: services.info.startedAt / 1000,
    activated_slaves: active,
    deactivated_slaves: slaves.length - active,
    flags: {},
    slaves,
    frameworks,
  };
}

async function metrics(services: Services): Promise<Record<string, number>> {
  const [nodes, frameworks] = await Promise.all([nodesOf(services), frameworksOf(services)]);
  const diskMiB = nodes.reduce((sum, node) => sum + (node.diskMiB ?? 0), 0);
  const total = showResources(sumOf(nodes.map(({ capacity }) => capacity)), diskMiB);
  const absentNodes = nodes.filter(({ state }) => state === "disconnected").length;
  const connected = frameworks.filter(({ id }) => services.frameworks.isConnected(id)).length;
  return {
    "master/elected": 1,
    "master/uptime_secs": (Date.now() - services.info.startedAt) / 1000,
    "master/slaves_active": nodes.length - absentNodes,
    "master/slaves_connected": nodes.length - absentNodes,
    "master/slaves_inactive": absentNodes,
    "master/slaves_disconnected": absentNodes,
    "master/frameworks_active": connected,
    "master/frameworks_connected": connected,
    "master/frameworks_inactive": frameworks.length - connected,
    "master/frameworks_disconnected": frameworks.length - connected,
    "master/tasks_running": frameworks.reduce((sum, { liveContainers }) => sum + liveContainers, 0),
    ...resourceMetrics("master", total, showResources(sumOf(nodes.map(({ used }) => used)))),
  };
}

import type { Amounts } from "../../link/mesos-agent.ts";
import type { AppRecord } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { frameworkIdOf } from "../../model/mesos.ts";
import { amountOf, type Range, type Resources } from "../../model/resources.ts";
import type { NodeView } from "../../model/views.ts";
import { hostAndPort } from "../../system/hosts.ts";
import { isScalar } from "./offers.ts";
import { stateNameOf } from "./statuses.ts";

/** The JSON of Mesos' older endpoints, which is not that of its v1 API. None of it says what a task runs. */

/** The release of Mesos whose API this is. */
export const apiVersion = "1.11.0";

/** `diskMiB` is of the node's detected disk, which is not among the `resources`. */
export function showResources(resources: Resources, diskMiB = 0, portRanges: readonly Range[] = []): Amounts {
  const { ports: _, ...counts } = resources.counts;
  return {
    ...counts,
    cpus: resources.milliCpu / 1000,
    mem: resources.memoryMiB,
    disk: amountOf(resources, "disk") + diskMiB,
    gpus: amountOf(resources, "gpus"),
    ...(portRanges.length > 0 && { ports: `[${portRanges.map((range) => range.join("-")).join(", ")}]` }),
  };
}

export function showAgent(node: NodeView, rackAttribute: string, diskUsedMiB = 0) {
  const resources = showResources(node.capacity, node.diskMiB, node.portRanges);
  const attributes = Object.entries({ ...node.attributes, [rackAttribute]: node.rack });
  const port = node.mesosPort ?? node.port;
  return {
    id: node.id,
    pid: `slave(1)@${hostAndPort(node.host, port)}`,
    hostname: node.host,
    port,
    version: apiVersion,
    active: node.state !== "disconnected",
    attributes: Object.fromEntries(attributes.map(([name, text]) => [name, isScalar(text) ? Number(text) : text])),
    resources,
    unreserved_resources: resources,
    reserved_resources: {},
    used_resources: showResources(node.used, diskUsedMiB),
  };
}

export function showFramework(app: AppRecord) {
  const workload = app.workload.kind === "mesos" ? app.workload : undefined;
  return {
    id: frameworkIdOf(app),
    name: app.name,
    user: app.user,
    role: workload?.role ?? "*",
    webui_url: workload?.webUrl ?? "",
    failover_timeout: (workload?.failoverTimeoutMs ?? 0) / 1000,
    registered_time: app.submittedAt / 1000,
    checkpoint: true,
  };
}

export function showTask(container: ContainerRecord, app: AppRecord) {
  const { task, ports } = container;
  return {
    id: task?.id ?? "",
    name: task?.name ?? "",
    framework_id: frameworkIdOf(app),
    executor_id: "",
    slave_id: container.node.id,
    state: stateNameOf(container),
    resources: showResources(
      container.resources,
      task?.diskMiB,
      ports.map((port) => [port, port]),
    ),
  };
}

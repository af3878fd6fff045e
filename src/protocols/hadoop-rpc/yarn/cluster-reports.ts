import type { MessageInitShape } from "@bufbuild/protobuf";
import type { NodeReportSchema, QueueReportSchema } from "../../../hadoop/wire/proto/records_pb.ts";
import { childrenOf, parallelAppsOf, type QueueCapacities } from "../../../hadoop/yarn/capacities.ts";
import { cores, fullQueuePath, nodeIdOf, rackName, roundedDown } from "../../../hadoop/yarn/figures.ts";
import { healthReportOf, yarnNodeStateOf, yarnNodeStates } from "../../../hadoop/yarn/states.ts";
import { labelAttribute } from "../../../hadoop/yarn/submissions.ts";
import { ownValue } from "../../../model/attributes.ts";
import type { PodPool } from "../../../model/pods.ts";
import { addTo, atLeastZero, fits, noResources, scaled } from "../../../model/resources.ts";
import type { NodeView } from "../../../model/views.ts";
import type { NodeNotice } from "../../../model/yarn.ts";
import { wireNodeId } from "./reports.ts";
import { wireSize } from "./resources.ts";

const runningQueue = 2;
const textAttribute = 1;

export const runningNode = yarnNodeStates.indexOf("RUNNING") + 1;

export const nodeStateNumber = (node: NodeView): number => yarnNodeStates.indexOf(yarnNodeStateOf(node)) + 1;

export const labelsOf = (node: NodeView): string[] => [ownValue(node.attributes, labelAttribute) ?? []].flat();

export function nodeReport(node: NodeView): MessageInitShape<typeof NodeReportSchema> {
  const { health } = node;
  // Virtual memory is not measured.
  const use = (memory = 0, milliCpu = 0) => ({ memory, virtualMemory: memory, cores: milliCpu / 1000 });
  return {
    id: wireNodeId(node),
    httpAddress: nodeIdOf(node),
    rack: rackName(node.rack),
    used: wireSize(node.used),
    size: wireSize(roundedDown(node.capacity)),
    containers: node.containers,
    state: nodeStateNumber(node),
    health: healthReportOf(node),
    heardAt: BigInt(node.lastHeardAt),
    labels: labelsOf(node),
    useByContainers: use(health?.containersMemoryMiB, health?.containersMilliCpu),
    use: use(health?.usedMemoryMiB, health?.usedMilliCpu),
    attributes: Object.entries(node.attributes).map(([name, value]) => ({
      key: { prefix: "nm.yarn.io", name },
      type: textAttribute,
      value,
    })),
  };
}

/** YARN's NodeState and NodeUpdateType for each. */
const notices = { active: ["RUNNING", 0], lost: ["LOST", 1], draining: ["DECOMMISSIONING", 2] } as const;

export function noticeReport({ node, rack, state }: NodeNotice): MessageInitShape<typeof NodeReportSchema> {
  const [name, update] = notices[state];
  const figures = { used: wireSize(noResources()), size: wireSize(noResources()), health: "" };
  return {
    id: wireNodeId(node),
    httpAddress: nodeIdOf(node),
    rack: rackName(rack),
    state: yarnNodeStates.indexOf(name) + 1,
    update,
    ...figures,
  };
}

/**
 * Flink refuses to start unless a RUNNING node is large enough for it, and so would never make a pool grow. A pool
 * whose pods are larger than every such node is therefore listed as one, under a name that no host can have.
 */
export function poolReports(
  pools: readonly PodPool[],
  nodes: readonly NodeView[],
): MessageInitShape<typeof NodeReportSchema>[] {
  const running = nodes.filter((node) => nodeStateNumber(node) === runningNode);
  const unseen = pools.filter(
    ({ max, size }) => max > 0 && !running.some(({ capacity }) => fits({ ...size, counts: {} }, capacity)),
  );
  return unseen.map(({ name, size }) => ({
    id: { host: `${name}.pool.invalid`, port: 0 },
    httpAddress: `${name}.pool.invalid:0`,
    rack: "/pools",
    used: wireSize(noResources()),
    size: wireSize(roundedDown(size)),
    state: runningNode,
    health: `stands for the pods that pool ${name} can add`,
  }));
}

/** With children down to that depth. */
export function queueReport(
  queueCapacities: QueueCapacities,
  depth: number,
): MessageInitShape<typeof QueueReportSchema> {
  const { queue, parent, capacity, maximum, cluster } = queueCapacities;
  const { path, weight } = queue.settings;
  const free = roundedDown(atLeastZero(addTo(scaled(queue.max), queue.used, -1)));
  const figures = {
    runningApps: queue.runningApps,
    waitingApps: queue.waitingApps,
    users: queue.users.length,
    freeMemory: free.memoryMiB,
    usedMemory: queue.used.memoryMiB,
    wantedMemory: queue.wanted.memoryMiB,
    heldMemory: queue.held.memoryMiB,
    freeCores: cores(free),
    usedCores: cores(queue.used),
    wantedCores: cores(queue.wanted),
    heldCores: cores(queue.held),
    containers: queue.containers,
    wantedContainers: queue.waitingInstances,
    heldContainers: queue.heldContainers,
  };
  return {
    name: fullQueuePath(path).split(".").at(-1),
    path: fullQueuePath(path),
    capacity: capacity / (parent?.capacity || 1),
    maximum: maximum / (parent?.maximum || 1),
    used: queue.share / (capacity || maximum || 1),
    state: runningQueue,
    children: depth > 0 ? childrenOf(queueCapacities).map((child) => queueReport(child, depth - 1)) : [],
    labels: ["*"],
    figures: Object.fromEntries(Object.entries(figures).map(([name, figure]) => [name, BigInt(figure)])),
    neverPreempted: !cluster.preempts,
    neverPreemptedWithin: true,
    weight,
    maxParallelApps: parallelAppsOf(queueCapacities),
    scheduler: "CapacityScheduler",
  };
}

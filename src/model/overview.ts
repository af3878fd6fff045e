import type { NodeState } from "./node.ts";
import type { NodeView } from "./views.ts";

/** How far back the server keeps its samples. */
export const historySeconds = 86_400;

/** The whole cluster's capacity, use and waiting work at one date. */
export interface UtilizationSample {
  at: number;
  cpus: number;
  mem: number;
  usedCpus: number;
  usedMem: number;
  containers: number;
  runningApps: number;
  waitingApps: number;
  waitingInstances: number;
  nodes: number;
  activeNodes: number;
}

export interface MapFilter {
  /** All must match, as in a job's `require`. */
  attributes: readonly (readonly [name: string, value: string])[];
  state?: NodeState;
  /** A part of the node's name, in any case. */
  search?: string;
  offset: number;
  limit: number;
}

export class Holding {
  containers = 0;
  milliCpu = 0;
  memoryMiB = 0;
}

export interface RackSummary {
  name: string;
  nodes: number;
  activeNodes: number;
  capacity: { milliCpu: number; memoryMiB: number };
  queues: ({ name: string } & Holding)[];
}

export interface MapView {
  matching: number;
  states: Partial<Record<NodeState, number>>;
  lossPaused: number;
  racks: RackSummary[];
  nodes: { node: NodeView; apps: ({ id: string; name: string; queue: string; moving: number } & Holding)[] }[];
  attributes: { name: string; values: string[] }[];
}

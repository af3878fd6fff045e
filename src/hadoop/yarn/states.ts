import {
  type AppRecord,
  type AppState,
  type Ending,
  endingOf,
  endings,
  finalStateOf,
  isFinal,
} from "../../model/application.ts";
import type { Exit } from "../../model/container.ts";
import type { NodeState } from "../../model/node.ts";
import type { NodeView } from "../../model/views.ts";
import { registeredAm } from "../../model/yarn-attempts.ts";

/** Creel's states in YARN's words. Each list is in the order of the numbers that RPC uses. */

/** It is also the order in which an application passes through them. The last three are its possible ends. */
export const yarnStates = [
  "NEW",
  "NEW_SAVING",
  "SUBMITTED",
  "ACCEPTED",
  "RUNNING",
  "FINISHED",
  "FAILED",
  "KILLED",
] as const;
export const finalStatuses = ["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"] as const;
export const yarnNodeStates = [
  "NEW",
  "RUNNING",
  "UNHEALTHY",
  "DECOMMISSIONED",
  "LOST",
  "REBOOTED",
  "DECOMMISSIONING",
  "SHUTDOWN",
] as const;
export type YarnState = (typeof yarnStates)[number];
export type FinalStatus = (typeof finalStatuses)[number];
export type YarnNodeState = (typeof yarnNodeStates)[number];

export const yarnEndings = {
  succeeded: "FINISHED",
  failed: "FAILED",
  killed: "KILLED",
  reportedFailed: "FINISHED",
  reportedKilled: "FINISHED",
} as const satisfies Record<Ending, YarnState>;

/** In YARN, RUNNING means that an AM has registered, and clients wait for that before they dial it. */
export function yarnStateOf(app: Readonly<AppRecord>): YarnState {
  const ending = endingOf(app);
  if (ending) return yarnEndings[ending];
  const isRunning = app.workload.kind === "yarn" ? registeredAm(app) !== undefined : app.startedAt !== null;
  return isRunning ? "RUNNING" : "ACCEPTED";
}

export function finalStatusOf(state: AppState): FinalStatus {
  return isFinal(state)
    ? ({ succeeded: "SUCCEEDED", failed: "FAILED", killed: "KILLED" } as const)[state]
    : "UNDEFINED";
}

/** The two arguments of a listing that narrow it to these of YARN's states. */
export function stateFilter(wanted: readonly YarnState[], statuses: readonly FinalStatus[] = finalStatuses) {
  return {
    endings: endings.filter(
      (each) => wanted.includes(yarnEndings[each]) && statuses.includes(finalStatusOf(finalStateOf[each])),
    ),
    alsoLive: (app: Readonly<AppRecord>): boolean =>
      statuses.includes("UNDEFINED") && wanted.includes(yarnStateOf(app)),
  };
}

/** Logs need no gathering here: `yarn logs` can read them as soon as the application has ended. */
export const logStatusOf = ({ state }: AppRecord): "NOT_START" | "SUCCEEDED" =>
  isFinal(state) ? "SUCCEEDED" : "NOT_START";

const nodeStates: Record<NodeState, { state: YarnNodeState; report: string }> = {
  active: { state: "RUNNING", report: "" },
  frozen: { state: "RUNNING", report: "frozen: it takes no new work" },
  unhealthy: { state: "UNHEALTHY", report: "" },
  disconnected: { state: "UNHEALTHY", report: "its agent is disconnected" },
  draining: { state: "DECOMMISSIONING", report: "" },
  drained: { state: "DECOMMISSIONED", report: "" },
  lost: { state: "LOST", report: "its agent was silent for longer than nodeTimeout" },
};

export const yarnNodeStateOf = (node: NodeView): YarnNodeState => nodeStates[node.state].state;

export const healthReportOf = (node: NodeView): string => nodeStates[node.state].report || (node.health?.problem ?? "");

export const neverRanStatus = -1000;

/** AMs decide by these whether a container's end is the application's fault. */
const exitStatuses: Record<Exclude<Exit["cause"], "exited">, number> = {
  launchFailed: neverRanStatus,
  nodeFault: -100,
  lost: -100,
  released: -100,
  expired: -100,
  scaledDown: -100,
  replaced: -100,
  redeployed: -100,
  unhealthy: -105,
  preempted: -102,
  outOfMemory: -104,
  // YARN has no status for these, and shows only the kill. For -104, Spark would drop the message and advise more memory.
  nodeOutOfMemory: 137,
  processLimit: 137,
  diskLimit: 137,
  outputsFailed: 1,
  stoppedByMaster: -105,
  taskKilled: -105,
  killed: -106,
  timeout: -106,
  instanceTimeout: -106,
  gangFailed: -106,
  leaderEnded: -106,
  masterSilent: -106,
  masterEnded: -107,
  logLimit: -109,
};

export function exitStatusOf({ cause, code }: Exit): number {
  return cause === "exited" ? (code ?? neverRanStatus) : exitStatuses[cause];
}

export function describeExit({ cause, code, message }: Exit): string {
  if (cause !== "exited") return message;
  return code === 0 ? "" : `the command exited with code ${code}`;
}

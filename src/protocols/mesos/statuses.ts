import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Exit } from "../../model/container.ts";
import { invalid } from "../../model/errors.ts";
import { parseAppId } from "../../model/ids.ts";
import type { TaskQuestion, TaskRefusal, TaskUpdate, TaskView, UnknownTask } from "../../model/mesos.ts";
import {
  TaskStatus_Reason as Reason,
  TaskStatus_Source as Source,
  TaskStatus_State as State,
  type TaskStatusSchema,
} from "./scheduler_pb.ts";
import type { FrameworkProfile } from "./subscription.ts";

export type Status = MessageInitShape<typeof TaskStatusSchema>;
type Verdict = [state: State, source: Source, reason?: Reason];

/** A lost task is GONE and never UNREACHABLE, since a node that returns kills what was given up. */
const verdicts: Partial<Record<Exit["cause"], Verdict>> = {
  outOfMemory: [State.TASK_FAILED, Source.AGENT, Reason.CONTAINER_LIMITATION_MEMORY],
  nodeOutOfMemory: [State.TASK_FAILED, Source.AGENT],
  processLimit: [State.TASK_FAILED, Source.AGENT],
  logLimit: [State.TASK_FAILED, Source.AGENT, Reason.CONTAINER_LIMITATION_DISK],
  launchFailed: [State.TASK_FAILED, Source.AGENT, Reason.CONTAINER_LAUNCH_FAILED],
  nodeFault: [State.TASK_DROPPED, Source.AGENT, Reason.CONTAINER_LAUNCH_FAILED],
  lost: [State.TASK_GONE, Source.MASTER, Reason.AGENT_REMOVED],
  preempted: [State.TASK_GONE, Source.AGENT, Reason.CONTAINER_PREEMPTED],
};

const partitionStates = [State.TASK_DROPPED, State.TASK_GONE, State.TASK_UNKNOWN];

function verdictOn(exit: Exit | null): Verdict {
  if (!exit) return [State.TASK_RUNNING, Source.EXECUTOR];
  if (exit.cause === "exited") return [exit.code === 0 ? State.TASK_FINISHED : State.TASK_FAILED, Source.EXECUTOR];
  return verdicts[exit.cause] ?? [State.TASK_KILLED, Source.EXECUTOR];
}

/** Frameworks read the exit code out of exactly this wording. */
function describe(exit: Exit | null): string | undefined {
  return exit?.cause === "exited" ? `Command exited with status ${exit.code}` : exit?.message;
}

function statusOf(
  { taskId, nodeId }: TaskQuestion,
  [state, source, reason]: Verdict,
  message: string | undefined,
  { isPartitionAware }: FrameworkProfile,
) {
  return {
    taskId: { value: taskId },
    agentId: nodeId ? { value: nodeId } : undefined,
    state: !isPartitionAware && partitionStates.includes(state) ? State.TASK_LOST : state,
    source,
    reason,
    message,
    timestamp: Date.now() / 1000,
  };
}

export function showUpdate(update: TaskUpdate, profile: FrameworkProfile): Status {
  const { exit, health } = update;
  const verdict: Verdict = health
    ? [State.TASK_RUNNING, Source.EXECUTOR, Reason.TASK_HEALTH_CHECK_STATUS_UPDATED]
    : verdictOn(exit);
  return {
    ...statusOf(update, verdict, health?.problem ?? describe(exit), profile),
    healthy: exit?.cause === "unhealthy" ? false : health?.isHealthy,
    timestamp: update.at / 1000,
    executorId: { value: update.taskId },
    uuid: uuidOf(update),
    containerStatus: { containerId: { value: update.containerId } },
  };
}

export function showRefusal(refusal: TaskRefusal, profile: FrameworkProfile): Status {
  const verdict: Verdict =
    refusal.cause === "invalid"
      ? [State.TASK_ERROR, Source.MASTER, Reason.TASK_INVALID]
      : [State.TASK_DROPPED, Source.MASTER, Reason.INVALID_OFFERS];
  return statusOf(refusal, verdict, refusal.message, profile);
}

function stateOf(state: (TaskView | UnknownTask)["state"], exit: Exit | null, knowsKilling: boolean): State {
  return {
    granted: State.TASK_STAGING,
    starting: State.TASK_STAGING,
    running: State.TASK_RUNNING,
    stopping: knowsKilling ? State.TASK_KILLING : State.TASK_RUNNING,
    ended: verdictOn(exit)[0],
    gone: State.TASK_GONE,
    unknown: State.TASK_UNKNOWN,
  }[state];
}

export function showReconciled(task: TaskView | UnknownTask, profile: FrameworkProfile): Status {
  const exit = "exit" in task ? task.exit : null;
  const state = stateOf(task.state, exit, profile.knowsKilling);
  const message = "exit" in task ? describe(exit) : "the framework has no such task";
  const healthy = "exit" in task ? task.isHealthy : undefined;
  return { ...statusOf(task, [state, Source.MASTER, Reason.RECONCILIATION], message, profile), healthy };
}

/** A well-formed UUID of version 4: the application's sequence number, and in its last six bytes the update's number. */
function uuidOf({ appId, number }: TaskUpdate): Uint8Array {
  const uuid = Buffer.from("00000000000040008000000000000000", "hex");
  uuid.writeUInt32BE(parseAppId(appId)?.sequence ?? 0);
  uuid.writeUIntBE(number, 10, 6);
  return uuid;
}

export function numberIn(uuid: Uint8Array): number {
  if (uuid.length !== 16) throw invalid("acknowledge.uuid must be the 16 bytes of the update's uuid");
  return Buffer.from(uuid).readUIntBE(10, 6);
}

/** For the master's and the agents' state. */
export function stateNameOf({ state, exit }: Pick<TaskView, "state" | "exit">): string {
  return State[stateOf(state, exit, true)];
}

import { invalid, Rejection } from "../../model/errors.ts";
import type { Validated } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import type { Task, TaskQuestion, TaskRefusal } from "../../model/mesos.ts";
import type { FrameworkRef, FrameworkService } from "../../server/services.ts";
import { readGraceMs } from "./kill-policy.ts";
import {
  type Call,
  type Call_Accept,
  type Call_Filters,
  type Call_Task,
  Call_Type,
  type Operation,
  Operation_Type,
  type TaskInfo,
} from "./scheduler_pb.ts";
import { numberIn } from "./statuses.ts";
import type { Subscriber } from "./subscriber.ts";
import { requireOwnRole } from "./subscription.ts";
import { portCountOf, readTask, sizeRequested } from "./tasks.ts";
import { idIn, required } from "./wire.ts";

/** What is left of a call once it is known to be well formed. */
type Action = (frameworks: FrameworkService, ref: FrameworkRef, subscriber: Subscriber) => unknown;

/** Mesos' figures. */
const [usualRefusalSeconds, longestRefusalSeconds] = [5, 365 * 86_400];

const unsupportedCalls: Partial<Record<Call_Type, string>> = {
  [Call_Type.SHUTDOWN]: "there are no custom executors, so KILL the task",
  [Call_Type.MESSAGE]: "there are no custom executors",
  [Call_Type.ACCEPT_INVERSE_OFFERS]: "there are no inverse offers",
  [Call_Type.DECLINE_INVERSE_OFFERS]: "there are no inverse offers",
  [Call_Type.UPDATE_FRAMEWORK]: "SUBSCRIBE again with the new framework_info",
};

/** For any call but SUBSCRIBE. */
export function readAction(call: Call): Action {
  switch (call.type) {
    case Call_Type.ACCEPT:
      return readAccept(required(call.accept, "accept"));
    case Call_Type.DECLINE:
      return readAccept({ ...required(call.decline, "decline"), operations: [] });
    case Call_Type.REVIVE:
      return (frameworks, ref, { profile }) => {
        requireOwnRole(call.revive?.roles ?? [], profile.role, "revive.roles");
        return frameworks.revive(ref);
      };
    case Call_Type.SUPPRESS:
      return (frameworks, ref, { profile }) => {
        requireOwnRole(call.suppress?.roles ?? [], profile.role, "suppress.roles");
        return frameworks.suppress(ref);
      };
    case Call_Type.KILL: {
      const task = readQuestion(required(call.kill, "kill"));
      const graceMs = readGraceMs(call.kill?.killPolicy, "kill.kill_policy");
      return (frameworks, ref) => frameworks.kill(ref, task, graceMs);
    }
    case Call_Type.ACKNOWLEDGE: {
      const { taskId, uuid } = required(call.acknowledge, "acknowledge");
      const [id, number] = [idIn(taskId, "acknowledge.task_id"), numberIn(uuid)];
      return (frameworks, ref) => frameworks.acknowledge(ref, id, number);
    }
    case Call_Type.RECONCILE: {
      const tasks = withinLimit(required(call.reconcile, "reconcile").tasks).map(readQuestion);
      return (frameworks, ref) => frameworks.reconcile(ref, tasks);
    }
    case Call_Type.REQUEST: {
      const [wish] = call.request?.requests ?? [];
      return (frameworks, ref) => wish && frameworks.request(ref, sizeRequested(wish.resources));
    }
    case Call_Type.TEARDOWN:
      return (frameworks, ref) => frameworks.tearDown(ref);
    default: {
      // The answer about all operations is empty.
      const asksNothing = call.type === Call_Type.RECONCILE_OPERATIONS && !call.reconcileOperations?.operations.length;
      if (asksNothing) return () => {};
      const why = unsupportedCalls[call.type] ?? "there is no operation feedback";
      throw invalid(`${Call_Type[call.type]} is not supported: ${why}`);
    }
  }
}

function withinLimit<T>(tasks: T[]): T[] {
  if (tasks.length > limits.tasks) throw invalid(`a call may name at most ${limits.tasks} tasks; split it`);
  return tasks;
}

function readQuestion({ taskId, agentId }: Call_Task): TaskQuestion {
  return { taskId: idIn(taskId, "task_id"), nodeId: agentId && idIn(agentId, "agent_id") };
}

function readAccept({
  offerIds,
  operations,
  filters,
}: Pick<Call_Accept, "offerIds" | "operations" | "filters">): Action {
  const offers = offerIds.map(({ value }) => value);
  const wanted = withinLimit(operations.flatMap(tasksOf)).map((info) => ({
    info,
    taskId: idIn(info.taskId, "task_id"),
    nodeId: idIn(info.agentId, "agent_id"),
  }));
  // Each port will be listed, those of invalid tasks too, so a few bytes could otherwise keep the server busy for long.
  if (wanted.reduce((sum, { info }) => sum + portCountOf(info), 0) > 65_535)
    throw invalid("the tasks together ask for more ports than any agent has");
  return async (frameworks, ref, subscriber) => {
    const tasks: Validated<Task>[] = [];
    const refusals: TaskRefusal[] = [];
    for (const { info, taskId, nodeId } of wanted) {
      try {
        tasks.push(readTask(info, taskId, nodeId, subscriber.frameworkId, subscriber.profile));
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        refusals.push({ taskId, nodeId, cause: "invalid", message: error.message });
      }
    }
    subscriber.refuse([...refusals, ...(await frameworks.accept(ref, offers, tasks, refusalMs(filters)))]);
  };
}

function tasksOf({ type, launch, id }: Operation): TaskInfo[] {
  if (id) throw invalid("operation feedback (an operation's id) is not supported; leave that out");
  if (type === Operation_Type.LAUNCH) return required(launch, "launch").taskInfos;
  if (type === Operation_Type.UNKNOWN) throw invalid("an operation's type is missing, or is not one of Mesos'");
  const name = Operation_Type[type];
  const feature = name.includes("GROUP") ? "task groups" : name.includes("RESERVE") ? "reservations" : "volumes";
  throw invalid(`${feature} (the operation ${name}) are not supported; only LAUNCH is`);
}

function refusalMs(filters: Call_Filters | undefined): number {
  const seconds = filters && filters.refuseSeconds >= 0 ? filters.refuseSeconds : usualRefusalSeconds;
  return Math.round(Math.min(seconds, longestRefusalSeconds) * 1000);
}

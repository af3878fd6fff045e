import { amountOf, formatResources, type Resources, scaled } from "../../model/resources.ts";
import { plural, writeDuration } from "../../util/wording.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Consumer } from "../scheduling/ledger/consumer.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import { limitRefusal } from "../scheduling/limits.ts";
import { entitlement } from "../scheduling/preemption/victims.ts";
import { figure, type Verdict } from "./verdict.ts";

/** The words for a wait that a limit of a queue or of a user causes. */

export const nameOf = ({ user, path }: Consumer): string =>
  user === undefined ? `queue ${path}` : `one user in queue ${path}`;

const maxKeyOf = ({ user }: Consumer): string => (user === undefined ? "its max" : "its maxPerUser");
const maxReasonOf = ({ user }: Consumer): Verdict["reason"] => (user === undefined ? "queueMaximum" : "maxPerUser");

/** For work that is too large for a maximum even when nothing else runs. `needs` words its need of one resource. */
export function neverWithinMaximum(
  { userShare }: Demand,
  wanted: Resources,
  needs: (name: string) => string,
): Verdict | undefined {
  for (const consumer of userShare.consumers) {
    const name = consumer.overMax(wanted);
    if (!name) continue;
    const problem = `${needs(name)}, but ${nameOf(consumer)} may use at most ${figure(consumer.max, name)}`;
    const message = `${problem}; ask for less, or raise ${maxKeyOf(consumer)}`;
    return { reason: maxReasonOf(consumer), message, waitingHelps: false };
  }
  return undefined;
}

export function overLimit(demand: Demand): Verdict | undefined {
  const whole = scaled(demand.resources, demand.batchSize);
  const never = neverWithinMaximum(demand, whole, (name) => `needs ${figure(whole, name)}`);
  const refusal = limitRefusal(demand, demand.batchSize);
  if (never || !refusal) return never;
  switch (refusal.kind) {
    case "maximum":
      return atMaximum(demand, refusal.at, refusal.resource, whole);
    case "masterShare":
      return atMasterShare(refusal.at);
    case "runningApps":
      return atAppLimit(refusal.at);
    case "timeout":
      return {
        reason: "maxTimeout",
        message: describeLongTimeout(demand.queue, demand.record.timeoutMs),
        waitingHelps: false,
      };
  }
}

export function describeLongTimeout({ maxTimeout }: Queue, timeoutMs: number | null): string {
  const limit = `the maxTimeout of queue ${maxTimeout?.path} is ${writeDuration(maxTimeout?.value ?? 0)}`;
  return timeoutMs === null
    ? `it is a service with no timeout, and ${limit}; give it a timeout, or use another queue`
    : `its timeout is ${writeDuration(timeoutMs)}, and ${limit}; give it a shorter one, or use another queue`;
}

/** For work that was admitted before the limit was lowered, and now waits for its turn with a lower priority. */
export function withLoweredPriority<V extends Verdict>({ record, priority, queue }: Demand, given: V): V {
  if (record.priority === priority || !given.waitingHelps || !["nodesFull", "queueMaximum"].includes(given.reason))
    return given;
  const lowered = `its priority of ${record.priority} counts as ${priority}, the maxPriority of queue ${queue.maxPriority?.path}`;
  return { ...given, reason: "maxPriority", message: `${lowered}; ${given.message}` };
}

function atMaximum(demand: Demand, at: Consumer, name: string, whole: Resources): Verdict {
  const kept =
    amountOf(at.reserved, name) > 0 ? ` and keeps ${figure(at.reserved, name)} for work that has waited longer,` : "";
  const [used, max] = [figure(at.used, name), figure(at.max, name)];
  const state =
    at.user === undefined
      ? `queue ${at.path} uses ${used}${kept} of its maximum of ${max}`
      : `its user has ${used}${kept} of the ${max} that ${nameOf(at)} may use`;
  const waitingHelps =
    entitlement(demand) > 0 || !demand.userShare.consumers.some((each) => each.overMax(whole, each.lasting));
  const whose = at.user === undefined ? "its" : "that user's";
  const fix = waitingHelps ? `wait for ${whose} work to end` : `scale down ${whose} services`;
  const key = at.user === undefined ? "its max" : "maxPerUser";
  return {
    reason: maxReasonOf(at),
    message: `needs ${figure(whole, name)}, but ${state}; ${fix}, or raise ${key}`,
    waitingHelps,
  };
}

function atMasterShare({ user, path, limits, expectingUsed, coordinatorsUsed }: Consumer): Verdict {
  const masters = `${user === undefined ? "" : "its user's "}YARN masters in queue ${path}`;
  const half = user === undefined ? "it" : "maxPerUser";
  const message =
    limits.amSharePercent === null
      ? `${masters} hold ${formatResources(expectingUsed)}, and must leave half of ${half} for the containers that they ask for; wait for one to end, or set masterShare`
      : `${masters} hold ${formatResources(coordinatorsUsed)} of the ${formatResources(limits.coordinators)} that they may; wait for one to end, or raise masterShare`;
  return { reason: "masterShare", message, waitingHelps: true };
}

function atAppLimit({ user, path, limits, runningApps, lastingApps, reservedSlots, used }: Consumer): Verdict {
  const reason = user === undefined ? "maxRunningApps" : "maxRunningAppsPerUser";
  const most = limits.maxRunningApps ?? 0;
  if (most === 0)
    return {
      reason,
      message: `queue ${path} is closed, since its ${reason} is 0; raise that, or use another queue`,
      waitingHelps: false,
    };
  const waitingHelps = lastingApps < most;
  const problem = `${user === undefined ? "there are" : "its user has"} ${plural(runningApps, "running application")} in queue ${path}, whose ${reason} is ${most}`;
  const kept = reservedSlots > 0 ? ", and the next slot is kept for work that has waited longer" : "";
  // One that has started keeps its slot between two attempts, and may itself wait for something that will not come.
  const isIdle = runningApps > 0 && used.memoryMiB === 0;
  const otherwise = isIdle ? "none has a container now, so find out why, or kill one" : "wait for one to end";
  const fix = waitingHelps ? otherwise : "they are services, so kill one";
  return {
    reason,
    message: `${problem.replace("there are 1 ", "there is 1 ")}${kept}; ${fix}, or raise ${reason}`,
    waitingHelps,
  };
}

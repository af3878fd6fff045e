import type { AppDescription, AppRecord, Outcome } from "../../model/application.ts";
import { invalid } from "../../model/errors.ts";
import { type Resources, scaled } from "../../model/resources.ts";
import { writeDuration } from "../../util/wording.ts";
import { describeLongTimeout } from "../explain/limits.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import { UserShare } from "../scheduling/ledger/user-share.ts";
import type { Timers } from "../timers.ts";
import type { Traits } from "../workloads/traits.ts";
import type { App } from "./app.ts";

/** What a queue's limits mean for a whole application, when it is submitted, starts or moves. */

export function requireWithinLimits(
  queue: Queue,
  { priority, timeoutMs }: Pick<AppDescription, "priority" | "timeoutMs">,
  traits: Pick<Traits, "isLongRunning">,
): void {
  const { maxPriority } = queue;
  if (maxPriority && priority > maxPriority.value) {
    const limit = `the maxPriority of queue ${maxPriority.path} is ${maxPriority.value}`;
    throw invalid(`its priority is ${priority}, and ${limit}; give it a lower one, or use another queue`);
  }
  if (!queue.allowsTimeout(timeoutMs, traits.isLongRunning)) throw invalid(describeLongTimeout(queue, timeoutMs));
}

/** The limit that a running application would pass if it moved into the queue holding so much, in words. */
export function problemWithMove(
  { shares }: Ledger,
  app: App,
  to: Queue,
  held: Resources = app.used,
): string | undefined {
  const { user } = app.record;
  for (const queue of to.lineage.filter((each) => !app.queue.lineage.includes(each))) {
    const { path, userLimits } = queue;
    const share = shares.get(queue, user) ?? new UserShare(queue, user, []);
    if (app.containers.size > 0 && queue.overMax(held, queue.used))
      return `its running containers would take queue ${path} above its maximum`;
    if (app.containers.size > 0 && share.overMax(held, share.used))
      return `its running containers would take its user above the maxPerUser of queue ${path}`;
    if (app.holdsSlot && queue.appSlots <= 0)
      return `queue ${path} runs as many applications as its maxRunningApps allows`;
    if (app.holdsSlot && share.appSlots <= 0)
      return `its user runs ${userLimits.maxRunningApps} in queue ${path} already, which is its maxRunningAppsPerUser`;
  }
  return undefined;
}

/** A service whose present containers do not fit in its new queue moves there at the end, with as many of the new version. */
export function problemWithNewVersion(
  ledger: Ledger,
  app: App,
  to: Queue,
  size: Resources,
  instances: number | "per-node",
): string | undefined {
  const kept = Math.min(app.record.progress.instances, instances === "per-node" ? Infinity : instances);
  return problemWithMove(ledger, app, to) && problemWithMove(ledger, app, to, scaled(size, kept));
}

/** In cluster time: the earlier of its own deadline and its queue's. */
export function deadlineOf({ deadline, queueTimeout }: AppRecord): number | null {
  return queueTimeout ? Math.min(queueTimeout.since + queueTimeout.ms, deadline ?? Number.POSITIVE_INFINITY) : deadline;
}

export function outcomeAtDeadline({ record, traits }: App): Outcome {
  if (!record.queueTimeout || deadlineOf(record) === record.deadline) return { ...traits.atTimeout };
  const limit = writeDuration(record.queueTimeout.ms);
  return { ...traits.atTimeout, message: `stopped after ${limit}, which is the maxTimeout of its queue` };
}

/** What the queue's `maxTimeout` would be for an application that has started. */
export function queueTimeoutIn(
  { maxTimeout }: Queue,
  record: AppRecord,
  { now, date }: Timers,
): AppRecord["queueTimeout"] {
  if (!maxTimeout || record.startedAt === null) return undefined;
  return { since: record.queueTimeout?.since ?? now - Math.max(0, date - record.startedAt), ms: maxTimeout.value };
}

/** New settings can only give a running application more time, since lowering a limit kills nothing. Returns whether it has. */
export function followRaisedTimeout({ record, queue }: App, timers: Timers): boolean {
  const next = queueTimeoutIn(queue, record, timers);
  if (!record.queueTimeout || (next && next.ms <= record.queueTimeout.ms)) return false;
  record.queueTimeout = next;
  return true;
}

/** A move must not be the end of an application. */
export function requireTimeLeftIn(to: Queue, { record, queue }: App, timers: Timers): void {
  const timeout = queueTimeoutIn(to, record, timers);
  if (to !== queue && timeout && timeout.since + timeout.ms <= timers.now)
    throw invalid(`it has run for longer than the maxTimeout of queue ${to.maxTimeout?.path}`);
}

export function requireMovable({ ledger, timers }: { ledger: Ledger; timers: Timers }, app: App, to: Queue): void {
  const { record, traits } = app;
  if (!to.allowsTimeout(record.timeoutMs, traits.isLongRunning))
    throw invalid(describeLongTimeout(to, record.timeoutMs));
  requireTimeLeftIn(to, app, timers);
  const problem = problemWithMove(ledger, app, to);
  if (problem) throw invalid(problem);
}

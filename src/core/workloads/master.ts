import type { AppRecord, Outcome, Workload } from "../model/application.ts";
import { type ContainerRecord, type Exit, succeeded } from "../model/container.ts";
import { describeFailure } from "./batch.ts";

export type YarnWorkload = Extract<Workload, { kind: "yarn" }>;

/** YARN's default. */
const attemptsOfAMaster = 2;

/**
 * The first container of a YARN submission has ended without a verdict from its master: gives the application another
 * attempt, or its outcome. One that has never registered is a plain command, which runs once unless it asked for more.
 */
export function afterAttempt(app: AppRecord, container: ContainerRecord, exit: Exit, now: number): void {
  const { progress, master } = app;
  const { maxAttempts, failureWindowMs = Number.POSITIVE_INFINITY } = app.workload as YarnWorkload;
  if (!master && succeeded(exit)) {
    progress.succeeded++;
    app.outcome = { state: "succeeded", reason: "completed", message: "", exitCode: 0 };
    return;
  }
  const isBlameless = exit.cause === "preempted" || (exit.cause === "lost" && master !== undefined);
  const earlier = progress.failedAt ?? Array.from({ length: container.failures }, () => now);
  progress.failedAt = [...earlier.filter((at) => at > now - failureWindowMs), ...(isBlameless ? [] : [now])];
  const failures = progress.failedAt.length;
  if (isBlameless || failures < (maxAttempts ?? (master ? attemptsOfAMaster : 1))) {
    const again = { index: 0, attempt: container.attempt + 1, failures, notBefore: 0 };
    progress.slots.push(exit.cause === "preempted" ? again : { ...again, failedOn: container.node.id });
    return;
  }
  progress.failed++;
  app.failure = { index: 0, nodeName: container.node.name, exit };
  app.outcome = {
    state: "failed",
    reason: "instanceFailed",
    message: describeLastAttempt(app, failures),
    exitCode: exit.code || null,
  };
}

function describeLastAttempt(app: AppRecord, failures: number): string {
  if (!app.master) return describeFailure(app);
  const how = describeFailure(app).replace(/^the command/, "its master");
  const last = app.failure?.exit.cause === "exited" ? `${how} without unregistering` : how;
  return failures > 1 ? `${failures} attempts failed; in the last, ${last}` : last;
}

/** What a master says of its work as it unregisters. */
export function reportedOutcome(state: Outcome["state"], diagnostics: string): Outcome {
  if (state === "succeeded") return { state, reason: "completed", message: diagnostics, exitCode: 0 };
  const message = diagnostics || `its master reported that it ${state === "failed" ? "failed" : "was killed"}`;
  return { state, reason: "reportedByMaster", message, exitCode: null };
}

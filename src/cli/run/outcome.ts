import type { App } from "../../client/creel-types.ts";
import { timedOutCode } from "../../model/application.ts";
import { printable } from "../../util/wording.ts";
import { ownFailureCode } from "../failure.ts";
import { timeBetween } from "../output/figures.ts";

const killedCode = 143;

export function exitCodeOf({ state, reason, exitCode }: Pick<App, "state" | "reason" | "exitCode">): number {
  if (state === "succeeded") return 0;
  if (reason === "timeout") return timedOutCode;
  if (state === "killed") return killedCode;
  // With no code it never ran, or its node was lost. With 0 it was stopped at a limit and hid that.
  return exitCode === null ? ownFailureCode : exitCode || 1;
}

/** One line about an application that has ended. */
export function describeOutcome({ id, state, diagnostics, submittedAt, finishedAt }: App): string {
  if (state === "succeeded") return `${id} succeeded in ${timeBetween(submittedAt, finishedAt)}`;
  return `${id} ${state === "killed" ? "was" : "failed:"} ${printable(diagnostics || state)}`;
}

import type { Cluster } from "../../core/cluster.ts";
import { dependenciesOf, describeFailedDependency, isFinal, type Submission } from "../../model/application.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { AppQueries } from "./app-queries.ts";

export interface Dependencies {
  /** Why the submission fails at birth. */
  failure: string | undefined;
  /** False when one has ended since it was looked at, so that the core can no longer tell how. */
  isCurrent(cluster: Cluster): boolean;
}

/** Throws unless each application that the submission comes after exists, and it may have the outputs that it names. */
export async function checkDependencies(
  caller: Caller,
  submission: Submission,
  apps: AppQueries,
  outputs: Outputs,
): Promise<Dependencies> {
  const found = await Promise.all(dependenciesOf(submission).map((id) => apps.get(id)));
  // A job has the rights of its user's name, and never an admin's.
  const asJob = { ...caller, role: caller.role === "anyone" ? caller.role : ("user" as const) };
  for (const app of found) {
    if (!submission.launch.files.some(({ source }) => source.kind === "output" && source.appId === app.id)) continue;
    if (app.workload.kind !== "batch")
      throw new Rejection("invalid", `${app.id} is no batch job, and so has no outputs`);
    await outputs.totals(asJob, app);
  }
  const failed = found.find(({ state }) => isFinal(state) && state !== "succeeded");
  return {
    failure: failed && describeFailedDependency(failed),
    isCurrent: ({ ledger }) => found.every(({ id, state }) => isFinal(state) || ledger.apps.has(id)),
  };
}

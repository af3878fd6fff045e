import { isFailing } from "../containers/find.ts";
import { counted, number } from "../format.ts";
import type { NamedJob } from "../types.ts";
import { describeRollout } from "./rollout.tsx";

/** Why somebody should look at the job, in a few words. */
export function problemOf({ type, app, runs, versions, version }: NamedJob): string | undefined {
  if (type === "scheduled")
    return runs.findLast(({ state }) => state)?.state === "failed" ? "Its last run failed" : undefined;
  if (!app)
    return versions.find(({ number }) => number === version)?.result === "failed"
      ? `Version ${version} did not become ready`
      : undefined;
  if (app.rollout?.failedContainerId || app.rollout?.state === "awaitingPromotion") return describeRollout(app.rollout);
  return isFailing(app)
    ? `It keeps failing, and has ${number(app.ready)} of ${counted(app.instances.total, "instance")} ready`
    : undefined;
}

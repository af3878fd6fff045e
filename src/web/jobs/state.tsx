import { activeRolloutStates } from "../../model/rollout.ts";
import { State } from "../parts/figures.tsx";
import type { App, NamedJob, Rollout } from "../types.ts";

export const isRolling = (rollout: Rollout | null | undefined): rollout is Rollout =>
  activeRolloutStates.some((state) => state === rollout?.state);

export const isLive = (app: App): boolean => app?.state === "waiting" || app?.state === "running";

function stateOf({ type, paused, app, versions, version }: NamedJob): [state: string, words?: string] {
  if (type === "scheduled") return paused ? ["paused"] : app ? [app.state] : ["scheduled"];
  if (!app) return versions.find(({ number }) => number === version)?.result === "failed" ? ["failed"] : ["stopped"];
  const { rollout } = app;
  if (app.idle) return ["idle"];
  if (!isRolling(rollout))
    return app.state === "running" && app.ready < app.instances.total ? ["degraded"] : [app.state];
  if (rollout.state === "awaitingPromotion") return ["waiting", "canary"];
  if (rollout.state === "rollingBack") return ["waiting", "rolling back"];
  return ["running", rollout.kind === "restart" ? "restarting" : "deploying"];
}

export function JobState({ job }: { job: NamedJob }) {
  const [state, words] = stateOf(job);
  return <State state={state}>{words}</State>;
}

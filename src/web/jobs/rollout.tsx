import { counted, number, printable, sentence, shortId } from "../format.ts";
import { LogEnd } from "../logs/end.tsx";
import { Ago, Meter } from "../parts/figures.tsx";
import { useMayManage } from "../session.ts";
import type { App, Rollout } from "../types.ts";
import { isRolling } from "./state.tsx";

export function describeRollout({ kind, state, version, fallback, failedContainerId }: Rollout): string {
  const went = `Version ${version} ${failedContainerId ? "failed" : "was called off"}`;
  const words: Record<Rollout["state"], string> = {
    rolling: kind === "restart" ? "Restarting" : `Deploying version ${version}`,
    awaitingPromotion: `Version ${version} waits to be promoted`,
    rollingBack: `${went}, and the service is going back to version ${fallback}`,
    rolledBack: `${went}, and the service went back to version ${fallback}`,
    failed: kind === "restart" ? "The restart did not finish" : `Version ${version} did not become ready`,
    succeeded: kind === "restart" ? "Restarted" : `Version ${version} is deployed`,
  };
  return words[state];
}

/** A service's latest deploy or restart, unless that has ended well. One that has failed begins with the cause. */
export function RolloutNotice({ app }: { app: App }) {
  const mayReadLogs = useMayManage(app.user);
  const { rollout, ready, instances } = app;
  if (!rollout || rollout.state === "succeeded") return null;
  const { state, kind, replaced, toReplace, message, failedContainerId, startedAt, finishedAt } = rollout;
  const tone = failedContainerId ? "bad" : state === "rolling" ? "live" : "warn";
  // A first deploy replaces nothing, so its progress is in the instances that are ready.
  const [done, all] = toReplace > 0 ? [replaced, toReplace] : [ready, instances.total];
  return (
    <section class={`notice rollout ${tone}`} aria-label={kind === "restart" ? "Restart" : "Deploy"}>
      <div class="line">
        <h2>{describeRollout(rollout)}</h2>
        <span class="muted">
          <Ago at={finishedAt ?? startedAt} />
        </span>
      </div>
      {message && <p class="diagnostics">{sentence(printable(message))}</p>}
      {failedContainerId && mayReadLogs && (
        <LogEnd app={app.id} container={failedContainerId} number={Number(shortId(failedContainerId))} />
      )}
      {isRolling(rollout) && (
        <>
          <Meter part={done} whole={all} colour="var(--tone)" />
          <p class="muted" role="status">
            {toReplace > 0 && `${number(replaced)} of ${counted(toReplace, "instance")} replaced, `}
            {number(Math.min(ready, instances.total))} of {number(instances.total)} ready
          </p>
        </>
      )}
    </section>
  );
}

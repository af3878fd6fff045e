import { isActive } from "../../../model/rollout.ts";
import type { Explanation } from "../../../model/views.ts";
import type { App } from "../../apps/app.ts";

/** One line on a deploy or a restart that is under way. */
export function describeRollout({ record, ready }: App, explanation: Explanation | undefined): string | undefined {
  const { rollout, progress, name } = record;
  if (!rollout || !isActive(rollout)) return undefined;
  const { kind, state, version, fallback, replaced, toReplace, message } = rollout;
  if (state === "awaitingPromotion")
    return `version ${version} runs on ${replaced} of ${progress.instances} instances; go on with \`creel promote ${name}\`, or back with \`creel rollback ${name}\``;
  const what =
    state === "rollingBack"
      ? `rolling back to version ${fallback}`
      : kind === "restart"
        ? "restarting"
        : `deploying version ${version}`;
  const figures = [
    replaced < toReplace && `${replaced} of ${toReplace} replaced`,
    `${Math.min(ready.size, progress.instances)} of ${progress.instances} ready`,
  ];
  const waiting = explanation && `a new instance is waiting: ${explanation.message}`;
  const note = state === "rollingBack" ? waiting : message || waiting;
  return `${what}: ${figures.filter(Boolean).join(", ")}${note ? `; ${note}` : ""}`;
}

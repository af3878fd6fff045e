import { describePull } from "../../model/image.ts";
import type { Explanation } from "../../model/views.ts";
import { plural } from "../../util/wording.ts";
import type { App } from "../apps/app.ts";
import type { WorkloadController } from "../workloads/controller.ts";
import { describeFailure } from "../workloads/failures.ts";

/** One line on how a live application is doing. */
export function diagnose(
  app: App,
  controller: WorkloadController,
  explanation: Explanation | undefined,
  waiting: number,
): string {
  const { record, containers, instances } = app;
  const { outcome, progress, failure } = record;
  if (outcome)
    return `${outcome.message || "it has succeeded"}; ${plural(containers.size, "container")} still stopping`;
  const [pull] = app.images.pulls;
  if (pull) return describePull(pull);
  const own = controller.describe?.(app, waiting, explanation);
  if (own) return own;
  if (explanation) {
    const one = containers.size > 0 && !app.traits.isCoordinator ? "its replacement is waiting" : "waiting";
    const some = progress.instances > 1 ? `${waiting} of ${progress.instances} instances waiting` : one;
    const last = explanation.reason === "backOff" && failure ? ` (last, ${describeFailure(record)})` : "";
    return `${some}: ${explanation.message}${last}`;
  }
  const avoided = instances.avoidsNodes ? ` (${instances.avoidance?.describe()})` : "";
  const [first] = containers;
  const unready = app.traits.isLongRunning && first?.isChecked ? Math.max(0, progress.instances - app.ready.size) : 0;
  if (progress.instances === 1 && containers.size === 1)
    return `running on node ${first?.node.name}${unready > 0 ? ", and not ready" : ""}${avoided}`;
  return `${containers.size} of ${plural(progress.instances, "instance")} running${unready > 0 ? `, ${unready} not ready` : ""}${avoided}`;
}

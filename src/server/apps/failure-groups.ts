import { type AppRecord, type JobSpec, rowOf } from "../../model/application.ts";
import { type ContainerRecord, type Exit, succeeded } from "../../model/container.ts";
import type { FailureGroup } from "../../model/views.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

const instancesShown = 20;
/** These say nothing of the instance itself. */
const ofOthers: Exit["cause"][] = ["killed", "timeout", "gangFailed", "leaderEnded", "preempted", "nodeFault"];

/** The instances that have failed for good, by how their last attempts ended. The largest group is first. */
export function groupFailures(
  { workload }: AppRecord,
  latest: Iterable<ContainerRecord>,
  spec: JobSpec | undefined,
): FailureGroup[] {
  const groups = new Map<string, FailureGroup>();
  const retries = workload.kind === "batch" ? workload.retries : Number.POSITIVE_INFINITY;
  for (const { index, exit, failures, node } of [...latest].sort((a, b) => a.index - b.index)) {
    if (!exit || succeeded(exit) || exit.excused || ofOthers.includes(exit.cause) || failures < retries) continue;
    const { cause, code, message } = exit;
    // Figures, such as the peak of memory, differ between failures of one kind.
    const key = `${cause} ${code} ${message.replace(/\d+/g, "")}`;
    const group = getOrAdd(groups, key, () => ({ cause, code, message, count: 0, instances: [] }));
    if (group.count++ < instancesShown)
      group.instances.push({ index, node: node.name, row: rowOf(spec?.rows, index) ?? null });
  }
  return [...groups.values()].sort((a, b) => b.count - a.count);
}

import { yarnMinimumMiB } from "../../model/minimum-allocation.ts";
import type { ResourceName } from "../../model/resources.ts";
import { type Quota, quotaValue } from "../../model/settings.ts";
import { capacityPrefix, keyOf } from "./capacity-keys.ts";
import { askForSize, type ClusterSize } from "./cluster-size.ts";
import type { Configuration } from "./configuration.ts";
import { largestContainer, readMinimumAllocation } from "./containers.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { abbreviateList, decimalOf, describeSetting, ImportReport, parseDecimal, type Setting } from "./setting.ts";

/**
 * YARN gives a user one more container for as long as they hold no more than `user-limit-factor` times the queue's capacity.
 * Creel's `maxPerUser` is strict. So it is YARN's limit plus the largest container, which is the most that a user could hold.
 */

const factorKey = "user-limit-factor";

/** The factor is infinite for -1, which turns the limit off, also where the scheduler's default has one. */
export function userLimitFactorOf(
  conf: Configuration,
  leaf: ImportedQueue,
): { setting: Setting; factor: number } | undefined {
  const written = [keyOf(leaf, factorKey), capacityPrefix + factorKey].find((key) => conf.peek(key)?.value.trim());
  const setting = written && conf.takeVerbatim(written);
  if (!setting) return undefined;
  return { setting, factor: parseDecimal(setting.value) === -1 ? Number.POSITIVE_INFINITY : decimalOf(setting, 1e12) };
}

export function readUserLimits(
  conf: Configuration,
  root: ImportedQueue,
  counts: readonly ResourceName[],
  size: ClusterSize,
  report: ImportReport,
): void {
  const resources = countsAllResources(conf, root, report) ? ["cpus", "mem", ...counts] : ["mem"];
  const stepMiB = readMinimumAllocation(conf, false, new ImportReport()) ?? yarnMinimumMiB;
  const weights = conf.keys.filter((key) => /^yarn\.scheduler\.capacity\.root.*\.user-settings\..+\.weight$/.test(key));
  const unsized = new Map<ImportedQueue, ResourceName>();
  for (const leaf of root.leaves) {
    const written = userLimitFactorOf(conf, leaf);
    if (!written || !Number.isFinite(written.factor)) continue;
    // A user's weight multiplies their limit, and the jobs of the heaviest must still run.
    const factor = weights
      .filter((key) => leaf.lineage.some((queue) => key.startsWith(keyOf(queue, "user-settings."))))
      .reduce(
        (most, key) => Math.max(most, written.factor * (parseDecimal(conf.peek(key)?.value ?? "") ?? 1)),
        written.factor,
      );
    for (const resource of resources) {
      const [guarantee, max] = [leaf.figure("guaranteed", resource), leaf.figure("max", resource)];
      const areAlike = "percent" in guarantee === "percent" in max;
      if (quotaValue(guarantee) === 0 || (areAlike && factor * quotaValue(guarantee) >= quotaValue(max) - 1e-3))
        continue;
      const whole =
        "amount" in guarantee
          ? 0
          : size.ifKnown(resource, `${factorKey} allows one container more than a share of the cluster`);
      const container = largestContainer(conf, leaf, resource);
      if (whole === undefined || container === undefined) {
        unsized.set(leaf, unsized.get(leaf) ?? resource);
        if (areAlike && factor > 0 && "percent" in guarantee)
          leaf.settings.maxPerUser[resource] = percentAbove((factor * guarantee.percent) / quotaValue(max));
        continue;
      }
      const amountOf = (figure: Quota): number => ("amount" in figure ? figure.amount : (whole * figure.percent) / 100);
      const step = resource === "mem" ? Math.max(1, stepMiB) : resource === "cpus" ? 1000 : 1;
      const most = Math.ceil((factor * Math.max(step, amountOf(guarantee))) / step - 1e-3) * step + container;
      if ("percent" in max && "amount" in guarantee) leaf.settings.maxPerUser[resource] = { amount: most };
      else if (most < amountOf(max))
        leaf.settings.maxPerUser[resource] = "amount" in max ? { amount: most } : percentAbove(most / amountOf(max));
    }
  }
  const [resource] = unsized.values();
  if (resource === undefined) return;
  const names = abbreviateList([...unsized.keys()].map(({ name }) => name));
  const fix =
    largestContainer(conf, root, resource) === undefined
      ? `set the most ${resource} of a container or a node`
      : askForSize(resource);
  report.warn(
    `${factorKey} in ${names}: YARN let a user pass the limit by one container, and maxPerUser does not, so a job that needs that will fail or hang; to allow for it, ${fix}`,
  );
}

function percentAbove(fraction: number): Quota {
  return { percent: Math.min(100, Math.ceil(fraction * 1e6 - 1e-3) / 1e4) };
}

/** The default calculator looks only at memory. */
function countsAllResources(conf: Configuration, root: ImportedQueue, report: ImportReport): boolean {
  const setting = conf.take(`${capacityPrefix}resource-calculator`);
  if (!setting || setting.value.includes("Dominant")) return Boolean(setting);
  const bounded = root.descendants.filter(({ settings }) => settings.max.cpus).map(({ name }) => name);
  report.leaveOut(setting, "Creel always counts CPUs as well as memory");
  if (bounded.length > 0)
    report.warn(
      `${describeSetting(setting)}: YARN held queues only to their memory; a job that needs more CPUs than the max of ${abbreviateList(bounded)} will fail`,
    );
  return false;
}

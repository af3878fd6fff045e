import { shuffleServiceNamed, shuffleServices } from "../../model/launch.ts";
import { yarnMinimumMiB } from "../../model/minimum-allocation.ts";
import type { ResourceName } from "../../model/resources.ts";
import { keyOf } from "./capacity-keys.ts";
import { mebibytesPer } from "./capacity-values.ts";
import type { Configuration } from "./configuration.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { largestAmount, resourceNamed } from "./resource-types.ts";
import {
  abbreviateList,
  badValue,
  describeSetting,
  type ImportReport,
  listOf,
  type Setting,
  wholeNumberOf,
} from "./setting.ts";
import { readNodeSize } from "./site.ts";

/** What yarn-site.xml promises to each container. A job can fail where Creel gives less, so that is always a warning. */

const node = "yarn.nodemanager.";

/** Hadoop reads the key among its resource types first. */
function takeSize(conf: Configuration, name: "minimum" | "increment"): Setting | undefined {
  const [newer, older] = [`yarn.resource-types.memory-mb.${name}-allocation`, `yarn.scheduler.${name}-allocation-mb`];
  const setting = conf.take(newer);
  if (setting) conf.leaveOut(older, `${newer} takes its place`);
  return setting ?? conf.take(older);
}

function mebibytesOf(setting: Setting): number {
  const [, digits, unit = ""] = /^\+?(\d+) ?([a-z]*)$/i.exec(setting.value.trim()) ?? [];
  const size = Math.floor(Number(digits) * (mebibytesPer(unit) ?? Number.NaN));
  if (size <= largestAmount("mem")) return size;
  throw badValue(setting, "must be a whole number of MiB, such as 1024");
}

/** The least that a container got. YARN rounds sizes up to a multiple of a step, which is the minimum itself but in the FairScheduler. */
export function readMinimumAllocation(conf: Configuration, isFair: boolean, report: ImportReport): number | undefined {
  const minimum = takeSize(conf, "minimum");
  const increment = isFair ? takeSize(conf, "increment") : minimum;
  const written = increment ?? minimum;
  if (!written) return undefined;
  const [least, step] = [minimum, increment].map((each) => (each ? mebibytesOf(each) : yarnMinimumMiB)) as [
    number,
    number,
  ];
  if (step <= 1) return least;
  report.warn(
    `${describeSetting(written)}: YARN also rounded larger requests up to a multiple of ${step} MiB, and Creel does not; ` +
      "a job that used the difference will be killed for its memory, so raise its request",
  );
  return Math.min(largestAmount("mem"), Math.max(1, Math.ceil(least / step)) * step);
}

/** The most of a resource that one container could have in a queue of the CapacityScheduler, where the files say. */
export function largestContainer(
  conf: Configuration,
  { lineage }: ImportedQueue,
  resource: ResourceName,
): number | undefined {
  const older =
    resource === "mem"
      ? { suffix: "mb", usual: 8192 }
      : resource === "cpus"
        ? { suffix: "vcores", usual: 4 }
        : undefined;
  const declared = listOf(conf.peek("yarn.resource-types") ?? { value: "" });
  const type = ["memory-mb", "vcores", ...declared].find((name) => resourceNamed(name) === resource);
  const suffix = `maximum-allocation-${older?.suffix}`;
  // A queue can only lower the cluster's figure, so its other ways to do that may be passed over.
  const keys = [
    ...lineage.toReversed().map((queue) => keyOf(queue, suffix)),
    `yarn.resource-types.${type}.maximum-allocation`,
    `yarn.scheduler.${suffix}`,
  ];
  const setting = keys.map((key) => conf.peek(key)).find((each) => each && /^\s*\d/.test(each.value));
  const written = setting && (resource === "mem" ? mebibytesOf(setting) : wholeNumberOf(setting, 2 ** 63));
  const allowed = (written ?? older?.usual ?? Number.POSITIVE_INFINITY) * (resource === "cpus" ? 1000 : 1);
  const most = Math.min(allowed, readNodeSize(conf)[resource] ?? allowed);
  return most <= largestAmount(resource) ? most : undefined;
}

/** YARN holds a container to its memory by polling or by cgroups, and a site can turn off or loosen either. */
export function warnOfLooseMemoryLimits(conf: Configuration, report: ImportReport): void {
  const keyIf = (name: string, value: boolean): string | undefined =>
    conf.isOn(node + name, !value) === value ? node + name : undefined;
  const noPolling = [keyIf("pmem-check-enabled", false), keyIf("container-monitor.enabled", false)];
  const elastic = keyIf("elastic-memory-control.enabled", true);
  const [usesCgroups, lenientCgroups] = [
    keyIf("resource.memory.enabled", true),
    keyIf("resource.memory.enforced", false),
  ];
  if (usesCgroups && !lenientCgroups) return;
  for (const key of [...noPolling, elastic]) {
    const setting = key && conf.peek(key);
    if (!setting) continue;
    report.warn(
      `${describeSetting(setting)}: YARN let a container use more memory than it had, and Creel kills one that does; ` +
        "a job that relied on that will fail, so raise its request, or minimumAllocation for all small ones",
    );
  }
}

export function warnOfOtherServices(conf: Configuration, report: ImportReport): void {
  const setting = conf.take(`${node}aux-services`);
  const others = setting ? listOf(setting).filter((name) => !shuffleServiceNamed(name)) : [];
  if (!setting || others.length === 0) return;
  report.warn(
    `${describeSetting(setting)}: nodes run only ${shuffleServices.join(" and ")}, so a job that needs ${abbreviateList(others)} will fail`,
  );
}

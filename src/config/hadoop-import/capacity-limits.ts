import { appCountOf, limitApps, limitAppsOf, limitAppsPerUser, type UserAppLimits } from "./app-limits.ts";
import { capacityPrefix, keyOf, takeOf } from "./capacity-keys.ts";
import { userLimitFactorOf } from "./capacity-user-limits.ts";
import type { ClusterSize } from "./cluster-size.ts";
import type { Configuration } from "./configuration.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { decimalOf, describeSetting, type ImportReport, type Setting, wholeNumberOf } from "./setting.ts";

/** The CapacityScheduler's limits on applications: how many, for how long, and with what priority. */

const parallel = "max-parallel-apps";
/** Hadoop's default, which its sample file spells out. It guards the ResourceManager's memory, and is no policy. */
const usualMostApps = 10_000;
const longestSeconds = 3650 * 86_400;

export function readAppLimits(
  conf: Configuration,
  root: ImportedQueue,
  size: ClusterSize,
  report: ImportReport,
): UserAppLimits {
  for (const queue of [root, ...root.descendants])
    limitAppsOf(queue, takeOf(conf, queue, parallel) ?? conf.take(capacityPrefix + parallel), report);
  const labelled = new Set(
    conf.keys.flatMap((key) => {
      const owner = /^(.*)\.accessible-node-labels\.[^.]+\.capacity$/.exec(key)?.[1];
      return owner && /[1-9]/.test(conf.peek(key)?.value.replace("-1", "") ?? "") ? owner : [];
    }),
  );
  for (const leaf of root.leaves) {
    if (leaf.standsIn) limitAppsOf(leaf, takeOf(conf, leaf, "maximum-applications"), report);
    else readMostApps(conf, leaf, labelled.has(capacityPrefix + leaf.name), size, report);
    readLifetime(conf, leaf);
    readPriority(conf, leaf, report);
  }
  const byUser = new Map<string, Setting>();
  for (const key of conf.keys) {
    const user = /^yarn\.scheduler\.capacity\.user\.(.+)\.max-parallel-apps$/.exec(key)?.[1];
    const setting = user && conf.take(key);
    if (setting) byUser.set(user, setting);
  }
  return { usual: conf.take(`${capacityPrefix}user.${parallel}`), byUser };
}

/** YARN refuses the applications past this number, and in Creel they wait. A leaf with none has its capacity's share of the cluster's. */
function readMostApps(
  conf: Configuration,
  leaf: ImportedQueue,
  hasLabels: boolean,
  size: ClusterSize,
  report: ImportReport,
): void {
  const [own, forEach, inAll] = [
    keyOf(leaf, "maximum-applications"),
    `${capacityPrefix}global-queue-max-application`,
    `${capacityPrefix}maximum-applications`,
  ].map((key) => conf.take(key));
  const total = inAll ? appCountOf(inAll) : usualMostApps;
  const guarantee = leaf.figure("guaranteed", "mem");
  // The queue default that is added where the files list none.
  const isImplied = !conf.peek(`${capacityPrefix}root.queues`)?.value.trim();
  let most: number;
  if (own) most = appCountOf(own);
  else if (forEach && appCountOf(forEach) > 0) most = Math.min(total, appCountOf(forEach));
  // With labels, its capacity may lie in a part of the cluster that Creel does not know.
  else if (hasLabels || isImplied) most = total;
  else if ("percent" in guarantee) most = Math.floor((total * guarantee.percent) / 100 + 1e-6);
  else if (guarantee.amount === 0) most = 0;
  else {
    const why = "maximum-applications is shared out by capacity";
    const whole = total < usualMostApps ? size.ifKnown("mem", why) : undefined;
    most = whole ? Math.floor(total * Math.min(1, guarantee.amount / whole)) : total;
  }
  if (most === 0 && !own)
    report.warn(
      `${leaf.name} has too little capacity for a share of maximum-applications, so YARN refused all its jobs; remove its "maxRunningApps: 0" to open it`,
    );
  if (most > 0 && (most >= usualMostApps || (!own && !forEach && total >= usualMostApps))) {
    const written = own ?? forEach ?? inAll;
    if (written && appCountOf(written) > usualMostApps)
      report.leaveOut(written, "a figure so high only guarded the ResourceManager's memory; set maxRunningApps");
    return;
  }
  limitApps(leaf, most);
  const factor = userLimitFactorOf(conf, leaf)?.factor ?? 1;
  const leastKey = "minimum-user-limit-percent";
  const least = [keyOf(leaf, leastKey), capacityPrefix + leastKey].map((key) => conf.peek(key)).find(Boolean);
  const share = least && least.value.trim() !== "-1" ? decimalOf(least, 100) / 100 : 1;
  if (Number.isFinite(factor)) limitAppsPerUser(leaf, Math.floor(most * share * factor + 1e-6));
}

/** A queue's own takes the place of its parent's even if it is longer, and 0 is no limit. So only leaves get one. */
function readLifetime(conf: Configuration, leaf: ImportedQueue): void {
  const setting = leaf.lineage.flatMap((queue) => takeOf(conf, queue, "maximum-application-lifetime") ?? []).at(-1);
  const seconds = setting && !setting.value.trim().startsWith("-") ? wholeNumberOf(setting, 2 ** 63) : 0;
  if (seconds > 0 && seconds <= longestSeconds) leaf.settings.maxTimeoutMs = 1000 * seconds;
}

function readPriority(conf: Configuration, leaf: ImportedQueue, report: ImportReport): void {
  const setting = conf.take("yarn.cluster.max-application-priority");
  const highest = setting ? wholeNumberOf(setting, 2 ** 31 - 1) : 0;
  const acl = takeOf(conf, leaf, "acl_application_max_priority");
  // With 0, which is the default, nobody could get ahead of others. The same holds with no maxPriority.
  if (highest === 0) return;
  if (!acl?.value.includes("[")) leaf.settings.maxPriority = highest;
  else
    report.warn(
      `${describeSetting(acl)}: Creel cannot keep high priorities for some users, so the queue gets no maxPriority, and a priority orders only its user's own jobs`,
    );
}

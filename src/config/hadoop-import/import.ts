import { existsSync } from "node:fs";
import { join } from "node:path";
import { invalid } from "../../model/errors.ts";
import { groupIn } from "../../model/groups.ts";
import { queueChoices } from "../../model/settings.ts";
import { printable } from "../../util/wording.ts";
import { convertAdmins, convertSubmitAcls } from "./acls.ts";
import { limitUsersApps } from "./app-limits.ts";
import { readCapacityScheduler } from "./capacity.ts";
import { capacityPrefix } from "./capacity-keys.ts";
import { ClusterSize } from "./cluster-size.ts";
import { Configuration } from "./configuration.ts";
import { readMinimumAllocation, warnOfLooseMemoryLimits, warnOfOtherServices } from "./containers.ts";
import { type Converted, toCreelYaml } from "./creel-yaml.ts";
import { readFairScheduler } from "./fair.ts";
import { readHdfsMap } from "./hdfs.ts";
import { readMembers, toGroups } from "./members.ts";
import { runPolicy, withoutRule } from "./placement.ts";
import { fileNamedBy, isFile, PropertyFiles } from "./property-files.ts";
import { readProxyUsers } from "./proxy-users.ts";
import { toQueueRules } from "./queue-rules.ts";
import { ImportedQueue } from "./queue-tree.ts";
import { reasonFor } from "./reasons.ts";
import { readCounts, type Size } from "./resource-types.ts";
import type { ImportContext, SchedulerConfig } from "./scheduler.ts";
import { badValue, describeSetting, ImportReport } from "./setting.ts";
import { readFlags, readSiteSettings } from "./site.ts";

export interface ImportOptions {
  /** All nodes together, for the few shares that depend on it. */
  cluster?: Size;
  /** The path of a file that says who is in which group. */
  groups?: string;
  /** For `${env.NAME}`. */
  environment: Readonly<Record<string, string | undefined>>;
}

/** The messages are printable. */
export interface Imported {
  yaml: string;
  warnings: string[];
  leftOut: string[];
}

const [capacityFile, fairFile] = ["capacity-scheduler.xml", "fair-scheduler.xml"];
/** In the order in which YARN's daemons read them. */
const siteFiles = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml", "resource-types.xml", "node-resources.xml"];

/** Turns a Hadoop configuration folder into the text of a creel.yaml. */
export function importHadoop(folder: string, { cluster = {}, groups, environment }: ImportOptions): Imported {
  const has = (name: string): boolean => isFile(join(folder, name));
  if (!["yarn-site.xml", capacityFile, fairFile].some(has)) {
    const lack = existsSync(folder) ? `has no yarn-site.xml, ${capacityFile} or ${fairFile}` : "does not exist";
    const problem = isFile(folder) ? "is a file" : lack;
    throw invalid(`${printable(folder)}: ${problem}; name Hadoop's configuration folder, such as /etc/hadoop/conf`);
  }
  const report = new ImportReport();
  const files = new PropertyFiles(folder, report);
  const conf = new Configuration(environment, report);
  for (const name of siteFiles.filter(has)) conf.add(files.read(join(folder, name)));

  const kind = schedulerKind(conf, has, report);
  if (kind === "Capacity" && has(capacityFile)) conf.add(files.read(join(folder, capacityFile)));
  for (const key of [capacityFile, fairFile].filter((name) => has(name) && !name.startsWith(kind.toLowerCase())))
    report.leaveOut({ place: printable(folder), key }, `all of it, since YARN used the ${kind}Scheduler`);
  const store = conf.peek("yarn.scheduler.configuration.store.class");
  if (store && store.value.trim() !== "file")
    report.warn(
      `${describeSetting(store)}: YARN kept its queues and their ACLs in that store, so ${capacityFile} may be stale`,
    );

  const size = new ClusterSize(cluster, folder, conf, report);
  const context = { folder, conf, size, counts: readCounts(conf), members: readMembers(conf, groups, report), report };
  const scheduler = {
    Capacity: () => readCapacityScheduler(context),
    Fair: () => readFairScheduler(allocationFile(context), context),
    Fifo: () => singleQueue(context),
  }[kind]();
  const access = convertAccess(scheduler, context);
  const queues = scheduler.root.descendants;
  const lists = [
    ...queues.flatMap(({ settings }) => [settings.submit ?? [], settings.admins]),
    // A rule for unnamed work keeps nobody out.
    ...access.queueRules.flatMap(({ users, when }) => (when.includes("named") ? [users] : [])),
  ];
  warnOfLooseMemoryLimits(conf, report);
  warnOfOtherServices(conf, report);

  const yaml = toCreelYaml({
    ...readSiteSettings(conf, report),
    minimumAllocationMiB: readMinimumAllocation(conf, kind === "Fair", report),
    preemptAfterMs: carryPreemption(scheduler, report),
    flags: readFlags(
      conf,
      lists.flat().some((entry) => entry !== "*"),
      report,
    ),
    hdfs: readHdfsMap(conf, report),
    ...access,
    queues,
    counts: context.counts,
  });
  conf.listTheRest(reasonFor);
  return { yaml, warnings: [...report.warnings], leftOut: [...new Set(report.leftOut)] };
}

/** Who may use and administer each queue, and where their work goes. */
function convertAccess(
  { root, placements, userApps, aclsNotEnforced }: SchedulerConfig,
  { conf, members, report }: ImportContext,
): Pick<Converted, "groups" | "proxyUsers" | "queueRules"> {
  convertSubmitAcls(root, report, aclsNotEnforced);
  convertAdmins(root, conf.take("yarn.admin.acl"), report);
  const proxyUsers = readProxyUsers(conf, report);
  const lists = [
    ...root.descendants.flatMap(({ settings }) => [settings.submit ?? [], settings.admins]),
    ...queueChoices.flatMap((choice) => placements.byChoice[choice].map(({ users }) => users)),
    ...Object.values(proxyUsers),
  ];
  const groups = toGroups(
    members,
    lists.flat().flatMap((entry) => groupIn(entry) ?? []),
    report,
  );
  const banned = limitUsersApps(root, userApps, groups, report);
  const queueRules = toQueueRules(placements, { root, groups, banned }, report);
  for (const { name, lineage } of root.leaves.filter(({ standsIn }) => standsIn))
    report.warn(
      `Creel makes no queues on demand, so the work of those that YARN made below ${lineage.at(-2)?.name} shares ${name}, which its users may also name`,
    );
  if (
    withoutRule(root, "unnamed") === "refused" &&
    !queueRules.some(({ users, when }) => users.includes("*") && when.includes("unnamed"))
  )
    report.warn("there is no queue named default, so a job that no rule places has to name its queue");
  return { groups, proxyUsers, queueRules };
}

function schedulerKind(
  conf: Configuration,
  has: (name: string) => boolean,
  report: ImportReport,
): "Capacity" | "Fair" | "Fifo" {
  const setting = conf.take("yarn.resourcemanager.scheduler.class");
  if (setting) {
    const kind = (["Capacity", "Fair", "Fifo"] as const).find((each) =>
      setting.value.trim().endsWith(`${each}Scheduler`),
    );
    if (kind) return kind;
    throw badValue(setting, "is not supported; name the CapacityScheduler, FairScheduler or FifoScheduler");
  }
  if (!has(fairFile) || has(capacityFile) || conf.keys.some((key) => key.startsWith(capacityPrefix))) return "Capacity";
  // Some distributions have it as their built-in default.
  report.warn(`yarn.resourcemanager.scheduler.class is not set, and only ${fairFile} has queues, so that is read`);
  return "Fair";
}

function singleQueue({ members, report }: ImportContext): SchedulerConfig {
  const root = new ImportedQueue();
  const queue = root.child("default", root.name);
  // It runs a job whichever queue that names.
  const rules = [{ users: "*", place: (_: unknown, choice: string) => (choice === "unknown" ? queue : undefined) }];
  const placements = runPolicy(
    { setting: { place: "yarn-site.xml", key: "the FifoScheduler" }, rules, uses: {} },
    root,
    members,
    report,
  );
  return { root, placements, userApps: { byUser: new Map() }, preempting: new Map() };
}

function allocationFile({ folder, conf, report }: ImportContext): string | undefined {
  const setting = conf.take("yarn.scheduler.fair.allocation.file");
  if (setting) return fileNamedBy(setting, folder);
  if (isFile(join(folder, fairFile))) return join(folder, fairFile);
  report.warn(`there is no ${fairFile}, so there is only the queue default`);
  return undefined;
}

/** Returns the time for `preemptAfter`. */
function carryPreemption({ preempting, protection }: SchedulerConfig, report: ImportReport): number | undefined {
  const claimants = [...preempting].filter(([leaf]) => leaf.isPromisedRoom);
  if (claimants.length === 0) return undefined;
  if (protection) {
    const cause = "Creel cannot spare a queue that is above its guarantee";
    report.warn(`${protection}: ${cause}, so preemption is left off; to have it, add "preempt: true" to queues`);
    return undefined;
  }
  for (const [leaf] of claimants) leaf.settings.preempt = true;
  const waits = [...new Set(claimants.flatMap(([, ms]) => ms ?? []))].sort((a, b) => b - a);
  if (waits.length > 1)
    report.warn("queues wait different times before they preempt; preemptAfter is the longest of them");
  return waits[0];
}

import { existsSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { invalid } from "../../model/errors.ts";
import { formatAmount } from "../../model/resources.ts";
import { plural, printable } from "../../util/wording.ts";
import { readTextFile } from "../reader/text-file.ts";
import { convertAcls } from "./acls.ts";
import { capacityPrefix, readCapacityScheduler, type SchedulerConfig } from "./capacity.ts";
import type { ClusterSize } from "./capacity-shares.ts";
import { Configuration } from "./configuration.ts";
import { readMinimumAllocation, warnOfLooseMemoryLimits, warnOfOtherServices } from "./containers.ts";
import { toCreelYaml } from "./creel-yaml.ts";
import { readFairScheduler } from "./fair.ts";
import { readHdfsMap } from "./hdfs.ts";
import { isFile, localPath, PropertyFiles } from "./property-files.ts";
import { fitGuarantees, ImportedQueue, type Size } from "./queue-tree.ts";
import { reasonFor } from "./reasons.ts";
import { badValue, describeSetting, ImportReport } from "./setting.ts";
import { readFlags, readNodeSize, readSiteSettings } from "./site.ts";

export interface ImportOptions {
  /** All nodes together, for the few shares that depend on it. */
  cluster?: Size;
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
export function importHadoop(folder: string, { cluster, environment }: ImportOptions): Imported {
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

  const clusterSize: ClusterSize = (resource, why) =>
    cluster?.[resource] ?? guessSize(folder, conf, report)(resource, why);
  const scheduler = {
    Capacity: () => readCapacityScheduler(conf, clusterSize, report),
    Fair: () => readFairScheduler(allocationFile(folder, conf, report), conf, clusterSize, report),
    Fifo: singleQueue,
  }[kind]();
  const { root } = scheduler;
  fitGuarantees(root, report);
  convertAcls(root, report, scheduler.aclsNotEnforced);
  const queues = root.descendants.map(({ settings }) => settings);
  if (!root.leaves.some(({ name }) => name.endsWith(".default")))
    report.warn("there is no queue named default, so every job has to name its queue");
  warnOfLooseMemoryLimits(conf, report);
  warnOfOtherServices(conf, report);

  const yaml = toCreelYaml({
    ...readSiteSettings(conf, report),
    minimumAllocationMiB: readMinimumAllocation(conf, kind === "Fair", report),
    preemptAfterMs: carryPreemption(scheduler, report),
    flags: readFlags(
      conf,
      queues.some(({ submit }) => Boolean(submit?.length)),
      report,
    ),
    hdfs: readHdfsMap(conf, report),
    queues,
  });
  conf.listTheRest(reasonFor);
  return { yaml, warnings: [...report.warnings], leftOut: [...new Set(report.leftOut)] };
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

function singleQueue(): SchedulerConfig {
  const root = new ImportedQueue();
  root.child("default", root.name);
  return { root, preempting: new Map() };
}

function allocationFile(folder: string, conf: Configuration, report: ImportReport): string | undefined {
  const setting = conf.take("yarn.scheduler.fair.allocation.file");
  const written = setting?.value.trim() ?? fairFile;
  const path = localPath(written);
  // The folder is often a copy, and then its own file is the one that is meant.
  const candidates = [
    ...(path && !isAbsolute(path) ? [join(folder, path)] : []),
    join(folder, basename(written)),
    path ?? "",
  ];
  const found = candidates.find(isFile);
  if (!found && setting) throw badValue(setting, "is not a file here; copy it into the folder");
  if (!found) report.warn(`there is no ${fairFile}, so there is only the queue default`);
  return found;
}

/** From one node's size and the list of workers. */
function guessSize(folder: string, conf: Configuration, report: ImportReport): ClusterSize {
  return (resource, why) => {
    const fix = "give the size of all nodes together, as in --cluster 'cpus:64;mem:256G'";
    const each = readNodeSize(conf)[resource];
    if (each === undefined) throw invalid(`${why}; ${fix}`);
    const list = ["workers", "slaves"].map((name) => join(folder, name)).find(isFile);
    const nodes = new Set(list && readTextFile(list).replace(/#.*/g, "").match(/\S+/g)).size || 1;
    report.warn(
      `${why}, so the cluster is taken to be ${plural(nodes, "node")} of ${formatAmount(resource, each)}; if not, ${fix}`,
    );
    return nodes * each;
  };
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

import { capacityPrefix, keyOf, settingKey, takeOf } from "./capacity-keys.ts";
import { readAppLimits } from "./capacity-limits.ts";
import { readCapacityPlacement } from "./capacity-placement.ts";
import { resolveCapacities } from "./capacity-shares.ts";
import { readUserLimits } from "./capacity-user-limits.ts";
import { type Capacity, parseCapacity, parseMaximum } from "./capacity-values.ts";
import type { Configuration } from "./configuration.ts";
import { runPolicy } from "./placement.ts";
import { fitGuarantees, ImportedQueue } from "./queue-tree.ts";
import type { ImportContext, SchedulerConfig } from "./scheduler.ts";
import { badValue, decimalOf, describeSetting, listOf, parseDecimal, wholeNumberOf } from "./setting.ts";

const preemptionPrefix = "yarn.resourcemanager.monitor.capacity.preemption.";
const monitor = "yarn.resourcemanager.scheduler.monitor.";
const amShareKey = "maximum-am-resource-percent";
const nothing: Capacity = { cpus: { kind: "percent", value: 0 }, mem: { kind: "percent", value: 0 } };

export function readCapacityScheduler({ folder, conf, size, counts, members, report }: ImportContext): SchedulerConfig {
  const isLegacy = conf.isOn(`${capacityPrefix}legacy-queue-mode.enabled`, true);

  const readAccess = (queue: ImportedQueue): void => {
    queue.acls.submit = conf.takeVerbatim(settingKey(conf, queue, "acl_submit_applications"));
    queue.acls.administer = conf.takeVerbatim(settingKey(conf, queue, "acl_administer_queue"));
    queue.stopped = isStopped(conf, queue);
  };
  const readOnDemand = (queue: ImportedQueue): void => {
    if (conf.isOn(keyOf(queue, "auto-create-child-queue.enabled"))) queue.levelsOnDemand = 1;
    else if (conf.isOn(keyOf(queue, "auto-queue-creation-v2.enabled"))) queue.levelsOnDemand = 2;
    else return;
    const standIn = queue.addStandIn();
    readAccess(standIn);
    const most = takeOf(conf, standIn, "maximum-capacity");
    if (most) standIn.settings.maxPerUser = parseMaximum(most, counts, report);
    if (queue.levelsOnDemand === 2)
      report.warn(`a job that names a new queue below ${queue.name} will fail; have it name ${standIn.name}`);
  };

  const read = (queue: ImportedQueue, capacity: Capacity): void => {
    readAccess(queue);
    const list = conf.take(keyOf(queue, "queues"));
    if (!list) return;
    const capacities = new Map<ImportedQueue, Capacity>();
    for (const name of listOf(list)) {
      const child = queue.child(name, describeSetting(list));
      if (capacities.has(child)) throw badValue(list, `lists ${name} twice; keep one`);
      const [least, most] = [conf.take(keyOf(child, "capacity")), conf.take(keyOf(child, "maximum-capacity"))];
      capacities.set(child, least ? parseCapacity(least, counts, report) : nothing);
      if (most) child.settings.max = parseMaximum(most, counts, report);
    }
    const hasPercent = capacity.mem?.kind === "percent" && capacity.mem.value > 0;
    const allowsZeroSum = conf.isOn(keyOf(queue, "allow-zero-capacity-sum")) || !hasPercent;
    if (capacities.size > 0)
      resolveCapacities(
        { parent: queue, place: list.place, capacities, isLegacy, allowsZeroSum, counts },
        size,
        report,
      );
    for (const [child, own] of capacities) read(child, own);
  };

  const enforcesAcls = conf.isOn("yarn.acl.enable");
  const root = new ImportedQueue();
  read(root, { mem: { kind: "percent", value: 100 } });
  if (root.children.length === 0) {
    if (conf.keys.some((key) => key.startsWith(capacityPrefix)))
      report.warn(`${keyOf(root, "queues")} lists no queue, so there is only the queue default`);
    else if (enforcesAcls)
      report.warn("no capacity-scheduler.xml here has queues or their ACLs, so everyone may use the queue default");
    read(root.child("default", root.name), nothing);
  }
  for (const queue of [root, ...root.descendants]) readOnDemand(queue);
  for (const key of [keyOf(root, "capacity"), keyOf(root, "maximum-capacity")])
    if (parseDecimal(conf.peek(key)?.value ?? "") === 100) conf.take(key);
  for (const leaf of root.leaves) {
    const share = takeOf(conf, leaf, amShareKey) ?? conf.take(capacityPrefix + amShareKey);
    // Sites often write 100 for "no limit", and Hadoop takes it.
    const percent = share ? Number((100 * decimalOf(share, 1e6)).toFixed(4)) : 100;
    if (percent < 100) leaf.settings.amSharePercent = percent;
  }
  fitGuarantees(root, report);
  readUserLimits(conf, root, counts, size, report);
  const userApps = readAppLimits(conf, root, size, report);
  const placements = runPolicy(readCapacityPlacement(conf, root, folder, report), root, members, report);
  explainStrayKeys(conf, root);
  const aclsNotEnforced = enforcesAcls ? undefined : "yarn.acl.enable is not true";
  return { root, placements, userApps, aclsNotEnforced, ...readPreemption(conf, root) };
}

function isStopped(conf: Configuration, queue: ImportedQueue): boolean {
  const state = takeOf(conf, queue, "state");
  if (state && !/^(running|stopped)$/i.test(state.value.trim())) throw badValue(state, "must be RUNNING or STOPPED");
  return state?.value.trim().toLowerCase() === "stopped";
}

function readPreemption(conf: Configuration, root: ImportedQueue): Pick<SchedulerConfig, "preempting" | "protection"> {
  const isOn =
    conf.isOn(`${monitor}enable`) &&
    (conf.take(`${monitor}policies`)?.value.includes("ProportionalCapacityPreemptionPolicy") ?? true) &&
    !conf.isOn(`${preemptionPrefix}observe_only`);
  if (!isOn) return { preempting: new Map() };
  const wait = conf.take(`${preemptionPrefix}max_wait_before_kill`);
  const waitMs = wait && wholeNumberOf(wait, 2 ** 31);
  const guard = [root, ...root.descendants]
    .map((queue) => keyOf(queue, "disable_preemption"))
    .find((key) => conf.isOn(key));
  const protection = guard === undefined ? undefined : conf.peek(guard);
  return {
    preempting: new Map(root.leaves.map((leaf) => [leaf, waitMs])),
    protection: protection && describeSetting(protection),
  };
}

/** Hadoop passes over these without a word, and they are usually mistakes. */
function explainStrayKeys(conf: Configuration, root: ImportedQueue): void {
  const names = new Set([root, ...root.descendants].map((queue) => queue.name));
  for (const key of conf.keys.filter((each) => each.startsWith(capacityPrefix))) {
    const rest = key.slice(capacityPrefix.length);
    const owner = /^(root\.[\w.-]+)\.(capacity|maximum-capacity|acl_submit_applications)$/.exec(rest)?.[1];
    if (rest.includes(".") && names.has(`root.${rest.split(".")[0]}`))
      conf.leaveOut(key, `Hadoop ignores it too, since a queue's path starts with "root."`);
    else if (owner && !names.has(owner) && !/\.accessible-node-labels\.|template/.test(owner))
      conf.leaveOut(key, `Hadoop ignores it too, since no "queues" key lists that queue`);
  }
}

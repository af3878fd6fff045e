import { invalid } from "../../model/errors.ts";
import { type Quotas, quotaValue } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { limitAppsOf, type UserAppLimits } from "./app-limits.ts";
import type { ClusterSize } from "./cluster-size.ts";
import { readFairPlacement } from "./fair-placement.ts";
import { parseResources } from "./fair-values.ts";
import { runPolicy } from "./placement.ts";
import { fitGuarantees, ImportedQueue, percentOf, usableWeight } from "./queue-tree.ts";
import { reasonFor } from "./reasons.ts";
import type { ImportContext, SchedulerConfig } from "./scheduler.ts";
import { decimalOf, describeSetting, type ImportReport, parseDecimal, type Setting, wholeNumberOf } from "./setting.ts";
import { type Element, readXml } from "./xml.ts";

const isQueue = ({ name }: Element): boolean => name === "queue" || name === "pool";

/** An allocation file: each queue's elements by name, and the top level's under no queue. */
class Allocations {
  readonly root = new ImportedQueue();
  /** The `maxRunningApps` of those users who have one. */
  readonly userApps: UserAppLimits["byUser"] = new Map();
  policy?: Element;
  readonly #settings = new Map<string, Setting>();
  readonly #taken = new Set<Setting>();
  readonly #report: ImportReport;

  constructor(top: Element | undefined, report: ImportReport) {
    this.#report = report;
    const queues = top?.children.filter(isQueue) ?? [];
    for (const element of top?.children ?? []) {
      if (element.name === "queuePlacementPolicy") this.policy = element;
      else if (element.name === "user") this.#addUser(element);
      else if (!isQueue(element)) this.#add(undefined, element);
      else if (element.attributes.get("name")?.toLowerCase() !== "root") this.#addQueue(this.root, element);
      else if (queues.length === 1) this.#fill(this.root, element);
      else throw invalid(`${element.place}: root cannot have queues beside it; move the others inside it`);
    }
  }

  take(queue: ImportedQueue | undefined, name: string): Setting | undefined {
    const setting = this.#settings.get(queue ? `${queue.name} <${name}>` : `<${name}>`);
    if (setting) this.#taken.add(setting);
    return setting;
  }

  listTheRest(): void {
    for (const setting of this.#settings.values())
      if (!this.#taken.has(setting)) this.#report.leaveOut(setting, reasonFor(setting.key));
  }

  #addQueue(parent: ImportedQueue, element: Element): void {
    this.#fill(parent.child(element.attributes.get("name")?.trim() ?? "", element.place), element);
  }

  #fill(queue: ImportedQueue, { children, attributes }: Element): void {
    for (const child of children) {
      if (isQueue(child)) this.#addQueue(queue, child);
      else this.#add(queue, child);
    }
    if (attributes.get("type") === "parent") queue.isDeclaredParent = true;
  }

  #addUser({ attributes, children }: Element): void {
    const user = attributes.get("name") ?? "";
    for (const { name, text, place } of children) {
      const setting = { key: `<user name=${quote(user)}> <${name}>`, value: text, place };
      if (name === "maxRunningApps") this.userApps.set(user, setting);
      else this.#report.leaveOut(setting, "the FairScheduler ignores it too");
    }
  }

  #add(queue: ImportedQueue | undefined, { name, text, place }: Element): void {
    const setting = { key: queue ? `${queue.name} <${name}>` : `<${name}>`, value: text, place };
    const earlier = this.#settings.get(setting.key);
    if (earlier && earlier.value !== text)
      this.#report.warn(`${describeSetting(setting)}: replaces the value at ${earlier.place}`);
    this.#settings.set(setting.key, setting);
  }
}

export function readFairScheduler(path: string | undefined, context: ImportContext): SchedulerConfig {
  const { conf, members, report } = context;
  const top = path === undefined ? undefined : readXml(path);
  if (top && top.name !== "allocations")
    throw invalid(`${top.place}: the root element must be "allocations", not ${quote(top.name)}`);
  const file = new Allocations(top, report);
  const { root } = file;
  // This scheduler checks who may submit whether that is on or off.
  conf.take("yarn.acl.enable");
  const placements = runPolicy(readFairPlacement(file.policy, conf, root, report), root, members, report);
  for (const queue of [root, ...root.descendants].filter(({ isParent, children }) => isParent && children.length === 0))
    queue.addStandIn(queue === root ? "default" : "others");

  for (const queue of [root, ...root.descendants]) {
    queue.acls.submit = file.take(queue, "aclSubmitApps");
    queue.acls.administer = file.take(queue, "aclAdministerApps");
    limitAppsOf(queue, file.take(queue, "maxRunningApps") ?? file.take(undefined, "queueMaxAppsDefault"), report);
    if (queue !== root) readLimits(file, queue, context);
  }
  const ofCluster = file.take(root, "maxResources") ?? file.take(undefined, "queueMaxResourcesDefault");
  if (ofCluster) report.leaveOut(ofCluster, "as a limit on root, which is always the whole cluster");
  fitGuarantees(root, report);
  const userApps = { usual: file.take(undefined, "userMaxAppsDefault"), byUser: file.userApps };
  const preemption = conf.isOn("yarn.scheduler.fair.preemption") ? readPreemption(file) : { preempting: new Map() };
  file.listTheRest();
  return { root, placements, userApps, ...preemption };
}

function readLimits(file: Allocations, queue: ImportedQueue, { size, counts, report }: ImportContext): void {
  const { settings } = queue;
  const weight = file.take(queue, "weight");
  if (weight) settings.weight = usableWeight(decimalOf(weight, 1e6));

  const least = file.take(queue, "minResources");
  if (least?.value.includes("%")) report.leaveOut(least, "the FairScheduler ignores a percent here; set guaranteed");
  else if (least) {
    const quotas = Object.entries(parseResources(least, counts, report));
    settings.guaranteed = Object.fromEntries(quotas.filter(([, quota]) => quota && quotaValue(quota) > 0));
  }

  const own = queue.standsIn ? file.take(queue.lineage.at(-2), "maxChildResources") : file.take(queue, "maxResources");
  const most = own ?? file.take(undefined, "queueMaxResourcesDefault");
  // Each of the queues that it stands for had the limit to itself.
  if (most)
    settings[queue.standsIn ? "maxPerUser" : "max"] = relativeToParent(
      parseResources(most, counts, report),
      queue,
      most,
      size,
    );

  if (queue.children.length > 0) return;
  const share = file.take(queue, "maxAMShare") ?? file.take(undefined, "queueMaxAMShareDefault");
  const percent = !share || parseDecimal(share.value) === -1 ? 100 : Number((100 * decimalOf(share, 1e6)).toFixed(4));
  if (percent < 100) settings.amSharePercent = percent;
}

/** The FairScheduler's percent is of the cluster, and Creel's of the parent's maximum. */
function relativeToParent(
  written: Quotas,
  { lineage }: ImportedQueue,
  setting: Setting,
  clusterSize: ClusterSize,
): Quotas {
  const max: Quotas = {};
  for (const [resource, quota] of Object.entries(written)) {
    if (quota && "amount" in quota) max[resource] = quota;
    if (!quota || "amount" in quota || quota.percent === 100) continue;
    const above = lineage.slice(0, -1).flatMap(({ settings }) => settings.max[resource] ?? []);
    if (above.some((each) => "amount" in each)) {
      const size = clusterSize.require(
        resource,
        `${describeSetting(setting)} is a percent of the cluster, below a queue with a fixed maximum`,
      );
      max[resource] = { amount: Math.floor((size * quota.percent) / 100) };
      continue;
    }
    const fraction = above.reduce((product, each) => (product * quotaValue(each)) / 100, 1);
    if (quota.percent < 100 * fraction) max[resource] = percentOf(quota.percent / fraction);
  }
  return max;
}

/** A queue takes its minimum back only where a timeout for that is set, on it or above it. */
function readPreemption(file: Allocations): Pick<SchedulerConfig, "preempting" | "protection"> {
  const preempting = new Map<ImportedQueue, number>();
  for (const leaf of file.root.leaves.filter((queue) => queue.isPromisedRoom)) {
    const timeouts = leaf.lineage.flatMap((queue) => file.take(queue, "minSharePreemptionTimeout") ?? []);
    const timeout = timeouts.at(-1) ?? file.take(undefined, "defaultMinSharePreemptionTimeout");
    if (timeout) preempting.set(leaf, 1000 * wholeNumberOf(timeout, 3650 * 86_400));
  }
  const guard = [file.root, ...file.root.descendants]
    .flatMap((queue) => file.take(queue, "allowPreemptionFrom") ?? [])
    .find(({ value }) => value.trim().toLowerCase() !== "true");
  return { preempting, protection: guard && describeSetting(guard) };
}

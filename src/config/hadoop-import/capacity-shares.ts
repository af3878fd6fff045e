import { invalid } from "../../model/errors.ts";
import { formatAmount, type ResourceName } from "../../model/resources.ts";
import { quotaValue } from "../../model/settings.ts";
import type { Capacity, Share } from "./capacity-values.ts";
import type { ClusterSize } from "./cluster-size.ts";
import { type ImportedQueue, percentOf, usableWeight } from "./queue-tree.ts";
import { isCount } from "./resource-types.ts";
import { abbreviateList, type ImportReport } from "./setting.ts";

export interface SiblingQueues {
  parent: ImportedQueue;
  /** Where its children are listed. */
  place: string;
  capacities: ReadonlyMap<ImportedQueue, Capacity>;
  /** Outside legacy mode, percents may leave some of the parent unpromised. */
  isLegacy: boolean;
  allowsZeroSum: boolean;
  counts: readonly ResourceName[];
}

/** Hadoop's own allowance for rounding, in percent. */
const tolerance = 0.05;

/** The queue's guarantee as an amount, where no percent of the cluster is in the way or `cluster` is given. */
function amountOf(queue: ImportedQueue, resource: ResourceName, cluster?: () => number): number | undefined {
  const figure = queue.figure("guaranteed", resource);
  return "amount" in figure ? figure.amount : cluster && (cluster() * figure.percent) / 100;
}

/** Amounts come first, then percents of what is left, and weights share the rest. Parents must be done first. */
export function resolveCapacities(siblings: SiblingQueues, clusterSize: ClusterSize, report: ImportReport): void {
  const { parent, place, capacities, isLegacy } = siblings;
  const shares = [...capacities.values()].flatMap((capacity) =>
    Object.values(capacity).flatMap((share) => share ?? []),
  );
  const kinds = new Set(shares.flatMap(({ kind, value }) => (kind === "percent" && value === 0 ? [] : kind)));
  if (isLegacy && kinds.size > 1)
    report.warn(
      `${place}: the queues below ${parent.name} mix forms of capacity, as only legacy-queue-mode.enabled=false allows`,
    );

  // Memory first: it sets the weights, and a message about it is the one that users expect.
  for (const resource of ["mem", "cpus", ...siblings.counts]) {
    const written = [...capacities].flatMap(([queue, { [resource]: share }]) => (share ? { queue, ...share } : []));
    const total = (kind: Share["kind"]) =>
      written.reduce((sum, each) => sum + (each.kind === kind ? each.value : 0), 0);
    const refuseSum = (kind: Share["kind"], show: (value: number) => string, bound: string): Error => {
      const parts = written.flatMap((each) => (each.kind === kind ? `${each.queue.name}: ${show(each.value)}` : []));
      return invalid(
        `${place}: the capacities below ${parent.name} add up to ${show(total(kind))} (${abbreviateList(parts)}), ${bound}`,
      );
    };
    const [amounts, percents, weights] = [total("amount"), total("percent"), total("weight")];

    const mustBeWhole =
      isLegacy &&
      !isCount(resource) &&
      !kinds.has("amount") &&
      !kinds.has("weight") &&
      !(percents === 0 && siblings.allowsZeroSum);
    if (percents > 100 + tolerance || (mustBeWhole && percents < 100 - tolerance))
      throw refuseSum("percent", (value) => `${Number(value.toFixed(4))}%`, "not 100%; correct one of them");

    const needsSize = amounts > 0 && percents + weights > 0;
    const why = `${place}: the queues below ${parent.name} share what their siblings' amounts leave over`;
    const whole = amountOf(parent, resource, needsSize ? () => clusterSize.require(resource, why) : undefined);
    const parentHasSome =
      parent.lineage.length === 1 || quotaValue(parent.settings.guaranteed[resource] ?? { amount: 0 }) > 0;
    if (whole !== undefined && parentHasSome && amounts > whole) {
      const show = (value: number): string => formatAmount(resource, Math.round(value));
      const fix = `lower one of them${needsSize ? ", or correct the cluster's size with --cluster" : ""}`;
      throw refuseSum("amount", show, `above its ${show(whole)}; ${fix}`);
    }

    const left = amounts === 0 ? 1 : whole ? 1 - amounts / whole : 0;
    for (const { queue, kind, value } of written) {
      const ofLeft =
        kind === "percent"
          ? value / Math.max(1, percents / 100)
          : (Math.max(0, 100 - percents) * value) / (weights || 1);
      const percent = kind === "amount" ? (100 * value) / (needsSize && whole ? whole : amounts || 1) : ofLeft * left;
      const quota = kind === "amount" ? { amount: value } : percentOf(parentHasSome ? percent : 0);
      if (quotaValue(quota) > 0) queue.settings.guaranteed[resource] = quota;
      // The scheduler lends free capacity in proportion to capacity, and Creel by weight.
      if (resource === "mem")
        queue.settings.weight = usableWeight(kinds.size === 1 && kind === "weight" ? value : percent);
    }
  }
}

import type { ResourceName } from "../../model/resources.ts";
import type { Quotas } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { percentOf } from "./queue-tree.ts";
import { isCount, largestAmount, resourceNamed } from "./resource-types.ts";
import { badValue, describeSetting, type ImportReport, listOf, parseDecimal, type Setting } from "./setting.ts";

/** An amount is in milliCPUs, MiB or pieces. */
export interface Share {
  kind: "amount" | "percent" | "weight";
  value: number;
}
export type Capacity = Partial<Record<ResourceName, Share>>;

const forms = "write a percent (50), a weight (2w) or a list such as [memory=4Gi,vcores=4]";

/** Here, unlike in Creel's own files, G is a power of 1000 and only Gi one of 1024. */
export function mebibytesPer(unit: string): number | undefined {
  if (unit === "") return 1;
  const [binary, decimal] = [["Ki", "Mi", "Gi", "Ti", "Pi"].indexOf(unit), ["k", "M", "G", "T", "P"].indexOf(unit)];
  if (binary >= 0) return 1024 ** (binary - 1);
  return decimal >= 0 ? 1000 ** (decimal + 1) / 2 ** 20 : undefined;
}

function parseShare(text: string, resource: ResourceName): Share | undefined {
  const [, digits = "", suffix = ""] = /^([\d.]+)(\D*)$/.exec(text) ?? [];
  const value = parseDecimal(digits);
  if (value === undefined) return undefined;
  if (suffix === "w") return { kind: "weight", value };
  if (suffix === "%") return value <= 100 ? { kind: "percent", value } : undefined;
  const scale = resource === "mem" ? mebibytesPer(suffix) : suffix !== "" ? undefined : isCount(resource) ? 1 : 1000;
  const amount = Math.floor(value * (scale ?? Number.NaN) + 1e-6);
  return amount <= largestAmount(resource) ? { kind: "amount", value: amount } : undefined;
}

/** A bare percent or weight is also of the `counts`. */
export function parseCapacity(setting: Setting, counts: readonly ResourceName[], report: ImportReport): Capacity {
  const text = setting.value.trim();
  const list = /^\[(.*)\]$/s.exec(text)?.[1];
  if (list === undefined) {
    const kind = text.endsWith("w") ? "weight" : "percent";
    const value = parseDecimal(text.replace(/[w%]$/, "")) ?? -1;
    if (value < 0 || (kind === "percent" && value > 100)) throw badValue(setting, `is not a capacity; ${forms}`);
    return Object.fromEntries(["cpus", "mem", ...counts].map((resource) => [resource, { kind, value }]));
  }
  const capacity: Capacity = {};
  for (const item of listOf({ value: list.replace(/\s/g, "") })) {
    const [name = "", written, extra] = item.split("=");
    const resource = resourceNamed(name);
    const parseAs = (kind: ResourceName) => (written && extra === undefined ? parseShare(written, kind) : undefined);
    const share = resource && parseAs(resource);
    if (resource && share) capacity[resource] = share;
    else if (parseAs("mem") && (!resource || isCount(resource)))
      report.leaveOut(setting, `its ${quote(name)}, since Creel has no resource of that name or unit`);
    else throw badValue(setting, `has ${quote(item)}, which is not supported; ${forms}`);
  }
  if (!capacity.mem) throw badValue(setting, `names no memory; ${forms}`);
  return capacity;
}

export function parseMaximum(setting: Setting, counts: readonly ResourceName[], report: ImportReport): Quotas {
  const capacity = parseCapacity(setting, counts, report);
  const max: Quotas = {};
  for (const resource of Object.keys(capacity)) {
    const { kind, value } = capacity[resource] ?? { kind: "percent", value: 100 };
    if (kind === "weight")
      throw badValue(setting, "has a weight, which cannot be a maximum; write a percent or an amount");
    // To Hadoop an amount of 0 is no maximum. But whoever writes 0 GPUs means to keep the queue off them.
    if (kind === "amount" && (value > 0 || isCount(resource))) max[resource] = { amount: value };
    if (kind === "amount" && value === 0 && isCount(resource))
      report.warn(
        `${describeSetting(setting)}: Hadoop may take 0 ${resource} as no limit; here a job that asks for any will fail`,
      );
    if (kind === "percent" && value < 100) max[resource] = percentOf(value);
  }
  return max;
}

import type { Quotas } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { mostCpus, toMilliCpu } from "../reader/units.ts";
import { percentOf, type Resource, resources } from "./queue-tree.ts";
import { badValue, type ImportReport, listOf, parseDecimal, type Setting } from "./setting.ts";

/** An amount is in milliCPUs or MiB. */
export interface Share {
  kind: "amount" | "percent" | "weight";
  value: number;
}
export type Capacity = Partial<Record<Resource, Share>>;

const forms = "write a percent (50), a weight (2w) or a list such as [memory=4Gi,vcores=4]";
export const largestAmounts = { cpus: toMilliCpu(mostCpus), mem: 1024 ** 3 };

export const resourceNames: ReadonlyMap<string, Resource> = new Map([
  ["memory", "mem"],
  ["memory-mb", "mem"],
  ["vcores", "cpus"],
]);

/** Here, unlike in Creel's own files, G is a power of 1000 and only Gi one of 1024. */
export function mebibytesPer(unit: string): number | undefined {
  if (unit === "") return 1;
  const [binary, decimal] = [["Ki", "Mi", "Gi", "Ti", "Pi"].indexOf(unit), ["k", "M", "G", "T", "P"].indexOf(unit)];
  if (binary >= 0) return 1024 ** (binary - 1);
  return decimal >= 0 ? 1000 ** (decimal + 1) / 2 ** 20 : undefined;
}

function parseShare(text: string, resource: Resource): Share | undefined {
  const [, digits = "", suffix = ""] = /^([\d.]+)(\D*)$/.exec(text) ?? [];
  const value = parseDecimal(digits);
  if (value === undefined) return undefined;
  if (suffix === "w") return { kind: "weight", value };
  if (suffix === "%") return value <= 100 ? { kind: "percent", value } : undefined;
  const scale = resource === "mem" ? mebibytesPer(suffix) : suffix === "" ? 1000 : undefined;
  const amount = Math.floor(value * (scale ?? Number.NaN) + 1e-6);
  return amount <= largestAmounts[resource] ? { kind: "amount", value: amount } : undefined;
}

export function parseCapacity(setting: Setting, report: ImportReport): Capacity {
  const text = setting.value.trim();
  const list = /^\[(.*)\]$/s.exec(text)?.[1];
  if (list === undefined) {
    const kind = text.endsWith("w") ? "weight" : "percent";
    const value = parseDecimal(text.replace(/[w%]$/, "")) ?? -1;
    if (value < 0 || (kind === "percent" && value > 100)) throw badValue(setting, `is not a capacity; ${forms}`);
    return { cpus: { kind, value }, mem: { kind, value } };
  }
  const capacity: Capacity = {};
  for (const item of listOf({ value: list.replace(/\s/g, "") })) {
    const [name = "", written, extra] = item.split("=");
    const resource = resourceNames.get(name);
    const share = written && extra === undefined && parseShare(written, resource ?? "mem");
    if (!share) throw badValue(setting, `has ${quote(item)}, which is not supported; ${forms}`);
    if (resource) capacity[resource] = share;
    else report.leaveOut(setting, `its ${quote(name)}, since queues bound only CPUs and memory`);
  }
  if (!capacity.mem) throw badValue(setting, `names no memory; ${forms}`);
  return capacity;
}

export function parseMaximum(setting: Setting, report: ImportReport): Quotas {
  const capacity = parseCapacity(setting, report);
  const max: Quotas = {};
  for (const resource of resources) {
    const { kind, value } = capacity[resource] ?? { kind: "percent", value: 100 };
    if (kind === "weight")
      throw badValue(setting, "has a weight, which cannot be a maximum; write a percent or an amount");
    // To Hadoop an amount of 0 is no maximum.
    if (kind === "amount" && value > 0) max[resource] = { amount: value };
    if (kind === "percent" && value < 100) max[resource] = percentOf(value);
  }
  return max;
}

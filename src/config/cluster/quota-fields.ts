import { z } from "zod";
import { invalid } from "../../model/errors.ts";
import { otherCounts, type Quota, type Quotas } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { builtInResource, problemWithResourceName } from "../names.ts";
import { mapOf, mapValues, rule } from "../reader/fields.ts";
import { largestCount, mostCpus, parseMemoryMiB, parsePercent, schemaPattern, toMilliCpu } from "../reader/units.ts";

function parseCount(count: string | number): number {
  if (/^\d+$/.test(String(count)) && Number(count) <= largestCount) return Number(count);
  throw invalid(`${quote(String(count))} must be a whole number, or a percent such as 40%`);
}

function parseMilliCpu(cpus: string | number): number {
  if (/^\d+(\.\d+)?$/.test(String(cpus)) && Number(cpus) <= mostCpus) return toMilliCpu(Number(cpus));
  throw invalid(`${quote(String(cpus))} must be a number of CPUs up to ${mostCpus}, or a percent such as 40%`);
}

type ParseAmount = (amount: string | number) => number;

function toQuota(written: string | number, parseAmount: ParseAmount): Quota {
  const isPercent = typeof written === "string" && written.includes("%");
  return isPercent ? { percent: parsePercent(written) } : { amount: parseAmount(written) };
}

function quota(parseAmount: ParseAmount) {
  return z
    .union([z.string().meta(schemaPattern("size", "percent")), z.number()], { error: "must be an amount or a percent" })
    .check(rule((value) => void toQuota(value, parseAmount)));
}

export const percentSchema = z
  .string({ error: "must be a percent, such as 40%" })
  .check(rule((value) => void parsePercent(value)))
  .meta(schemaPattern("percent"));

function problemWithCustomName(name: string): string | undefined {
  const builtIn = builtInResource(name);
  if (builtIn === "ports") return "a queue cannot limit ports";
  return builtIn ? `is not a custom resource; set ${builtIn} beside custom instead` : problemWithResourceName(name);
}

const amounts = z.strictObject({
  cpus: quota(parseMilliCpu).optional(),
  mem: quota(parseMemoryMiB).optional(),
  gpus: quota(parseCount).optional(),
  custom: mapOf(problemWithCustomName, quota(parseCount), "{ licence: 2 }").optional(),
});

const percentOfAll = z
  .string()
  .check(
    rule((value) => {
      if (value.includes("%")) return void parsePercent(value);
      return `${quote(value)} is not a percent, and names no resource; write one such as 40%, or a map such as { cpus: 8, gpus: 2 }`;
    }),
  )
  .meta(schemaPattern("percent"));

export const quotasSchema = z.union([percentOfAll, amounts], {
  error: "must be a percent, or a map such as { cpus: 8, mem: 25%, gpus: 2 }",
});

export function toQuotas(written: z.input<typeof quotasSchema> = {}): Quotas {
  if (typeof written === "string") {
    const percent = parsePercent(written);
    return { cpus: { percent }, mem: { percent }, [otherCounts]: { percent } };
  }
  const { cpus, mem, gpus, custom = {} } = written;
  return {
    ...(cpus !== undefined && { cpus: toQuota(cpus, parseMilliCpu) }),
    ...(mem !== undefined && { mem: toQuota(mem, parseMemoryMiB) }),
    ...(gpus !== undefined && { gpus: toQuota(gpus, parseCount) }),
    ...mapValues(custom, (count) => toQuota(count, parseCount)),
  };
}

import type { ResourceName } from "../../model/resources.ts";
import type { Quotas } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { percentOf } from "./queue-tree.ts";
import { largestAmount, resourceNamed } from "./resource-types.ts";
import { badValue, type ImportReport, listOf, type Setting } from "./setting.ts";

const forms = `write "4096 mb, 4 vcores", "memory-mb=4096, vcores=4" or "50%"`;
const oldNames: Record<string, ResourceName> = { mb: "mem", vcores: "cpus", "%memory": "mem", "%cpu": "cpus" };

/** The resources in an allocation file. A percent here is of the cluster, and a bare one is also of the `counts`. */
export function parseResources(setting: Setting, counts: readonly ResourceName[], report: ImportReport): Quotas {
  const quotas: Quotas = {};
  const refuse = (): Error => badValue(setting, `is not supported; ${forms}`);
  const set = (resource: ResourceName, digits: string, isPercent: boolean): void => {
    const amount = Math.floor(Number(digits)) * (resource === "cpus" ? 1000 : 1);
    // Some tools write the largest integer for "no limit".
    if (isPercent || amount <= largestAmount(resource))
      quotas[resource] = isPercent ? percentOf(Number(digits)) : { amount };
  };

  const text = setting.value.replace(/\s/g, "");
  const uniform = /^(\d+(?:\.\d*)?)%$/.exec(text)?.[1];
  if (uniform !== undefined) {
    for (const resource of ["cpus", "mem", ...counts]) set(resource, uniform, true);
  } else if (text.includes("=")) {
    for (const item of listOf({ value: text })) {
      const [, name = "", digits, percent] = /^([^=]+)=(\d+(?:\.\d*)?)(%?)$/.exec(item) ?? [];
      if (digits === undefined) throw refuse();
      const resource = resourceNamed(name);
      if (resource) set(resource, digits, percent === "%");
      else report.leaveOut(setting, `its ${quote(name)}, since Creel can have no resource of that name`);
    }
  } else {
    const pair = /^(\d+(?:\.\d*)?)(mb|vcores|%memory|%cpu),?(\d+(?:\.\d*)?)(mb|vcores|%memory|%cpu)$/;
    const [, first = "", firstUnit = "", second = "", secondUnit = ""] = pair.exec(text.toLowerCase()) ?? [];
    const [one, other] = [oldNames[firstUnit], oldNames[secondUnit]];
    if (!one || !other || one === other) throw refuse();
    set(one, first, firstUnit.startsWith("%"));
    set(other, second, secondUnit.startsWith("%"));
  }
  return quotas;
}

import type { ResourceName } from "../../model/resources.ts";
import { builtInResource, problemWithResourceName } from "../names.ts";
import { largestCount, mostCpus, toMilliCpu } from "../reader/units.ts";
import type { Configuration } from "./configuration.ts";
import { listOf } from "./setting.ts";

/** In milliCPUs, MiB and pieces. */
export type Size = Partial<Record<ResourceName, number>>;

const standardNames: ReadonlyMap<string, ResourceName> = new Map([
  ["memory", "mem"],
  ["memory-mb", "mem"],
  ["vcores", "cpus"],
]);

/** GPUs and custom resources are counted in pieces. */
export const isCount = (resource: ResourceName): boolean => resource !== "cpus" && resource !== "mem";

export function largestAmount(resource: ResourceName): number {
  return isCount(resource) ? largestCount : resource === "cpus" ? toMilliCpu(mostCpus) : 1024 ** 3;
}

/** Creel's name for one of YARN's resource types, unless it can have none. */
export function resourceNamed(written: string): ResourceName | undefined {
  const builtIn = builtInResource(written);
  if (builtIn) return builtIn === "gpus" ? builtIn : standardNames.get(written);
  // Quotas are plain objects, which have such members already.
  return problemWithResourceName(written) || written in {} ? undefined : written;
}

/** The GPUs and custom resources that the site declares, or that a capacity names. */
export function readCounts(conf: Configuration): ResourceName[] {
  const declared = conf.peek("yarn.resource-types");
  const inCapacities = conf.keys
    .filter((key) => /^yarn\.scheduler\.capacity\.root\..*capacity$/.test(key))
    .flatMap((key) => conf.peek(key)?.value.split(/[[,]/) ?? [])
    .flatMap((item) => (item.includes("=") ? item.slice(0, item.indexOf("=")).trim() : []));
  const written = [...(declared ? listOf(declared) : []), ...inCapacities];
  return [...new Set(written.flatMap((name) => resourceNamed(name) ?? []))].filter(isCount);
}

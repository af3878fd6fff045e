import { Spares } from "../../../containers/spares.ts";
import type { CgroupFolders, CgroupIsolator } from "./cgroup.ts";

/** Empty cgroups that wait for the next container with the same limits. Only version 1 can rename one and reset its counters. */
const spares = new Spares<CgroupIsolator>((used) => used.remove());
// No later agent may come on this data folder, as after `creel run --local`.
process.once("exit", () => spares.discardAll());

/** Returns false when it cannot serve again. */
export function keepCgroup(kind: string, used: CgroupIsolator): boolean {
  if (used.isReusable) spares.keep(kind, used);
  return used.isReusable;
}

export function takeCgroup(kind: string, as: CgroupFolders): CgroupIsolator | undefined {
  const used = spares.take(kind);
  try {
    return used?.reuseAs(as);
  } catch {
    used?.remove();
    return undefined;
  }
}

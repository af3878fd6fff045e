import { mkdirSync } from "node:fs";
import { basename } from "node:path";
import {
  type CgroupFolders,
  cgroupBelow,
  foldersOf,
  removeCgroup,
  removeEmptyBelow,
} from "../process/isolation/cgroup.ts";
import { keyOnMachine, type ProcessHost } from "../process/process-driver.ts";

/**
 * The cgroups in which spare runcs wait, each named after its sandbox's first folder. Moving a process with threads takes
 * milliseconds, while renaming its cgroup does not. Version 2 cannot rename one, and so has none of these.
 */
export class SpareCgroups {
  readonly #parent: CgroupFolders | undefined;
  readonly #prefix: string;

  constructor(host: ProcessHost) {
    this.#parent = host.cgroupParent?.version === 1 ? host.cgroupParent : undefined;
    this.#prefix = keyOnMachine(host, "spare-");
  }

  get areUsed(): boolean {
    return this.#parent !== undefined;
  }

  of(sandboxFolder: string): CgroupFolders | undefined {
    return this.#parent && cgroupBelow(this.#parent, this.#prefix + basename(sandboxFolder));
  }

  create(sandboxFolder: string): CgroupFolders | undefined {
    const cgroup = this.of(sandboxFolder);
    for (const folder of cgroup ? foldersOf(cgroup) : []) mkdirSync(folder, { recursive: true });
    return cgroup;
  }

  /** One that still has its runc stays, and its sandbox removes it. */
  remove(sandboxFolder: string): void {
    const cgroup = this.of(sandboxFolder);
    if (cgroup) removeCgroup(cgroup);
  }

  /** Those of sandboxes that were killed together with an earlier agent. */
  removeLeftovers(): void {
    if (this.#parent) removeEmptyBelow(this.#parent, this.#prefix);
  }
}

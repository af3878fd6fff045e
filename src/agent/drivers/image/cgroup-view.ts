import { symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { ownCgroups } from "../../node/own-cgroup.ts";
import { readProcFile } from "../../node/processes.ts";
import { type CgroupFolders, foldersOf } from "../process/isolation/cgroup.ts";
import { bind, fresh, type Mount } from "../sandbox/mounts.ts";
import { inSandboxFolder, parts } from "./runtime.ts";

/**
 * What a container has at /sys/fs/cgroup under version 1: its own cgroup of each hierarchy. It is made in the bundle ahead
 * of time, because runc takes milliseconds over so many mounts.
 */
export class CgroupView {
  #memberships = "";
  /** Each has the name of its mount point, such as `cpu,cpuacct`, and the agent's own cgroup in it. */
  #hierarchies: { name: string; agents: string }[] = [];

  /** For after the sandbox's cgroups have been made read-only. They follow when `cgroup` is renamed. */
  mountsFor(cgroup: CgroupFolders): Mount[] {
    const view = inSandboxFolder(join(parts.bundle, parts.cgroups));
    const own = foldersOf(cgroup);
    this.#refresh();
    return [
      fresh("tmpfs", view, "noexec", "mode=755", "X-mount.mkdir"),
      ...this.#hierarchies.map(({ name, agents }) =>
        bind(own.find((folder) => join(folder, "..") === agents) ?? agents, join(view, name)),
      ),
    ];
  }

  /** Controllers that share a hierarchy are also found by their own names. */
  addLinks(bundle: string): void {
    for (const { name } of this.#hierarchies.filter((each) => each.name.includes(",")))
      for (const controller of name.split(",")) symlinkSync(name, join(bundle, parts.cgroups, controller));
  }

  /** systemd moves a running service between cgroups in the hierarchies that it has not delegated. */
  #refresh(): void {
    const memberships = readProcFile("self", "cgroup");
    if (memberships === this.#memberships) return;
    this.#memberships = memberships;
    this.#hierarchies = [...memberships.matchAll(/^\d+:([^:,]+)/gm)].flatMap(([, controller]) => {
      const folders = ownCgroups(controller as string);
      return folders[0] ? { name: basename(folders.at(-1) as string), agents: folders[0] } : [];
    });
  }
}

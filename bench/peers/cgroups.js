import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const lines = (file) => readFileSync(file, "utf8").trim().split("\n");

/** For each hierarchy: its controllers, where it is mounted, and this process's cgroup there. Version 2's has the name "". */
export function ownCgroups() {
  return lines("/proc/self/cgroup").flatMap((membership) => {
    const [, names, path] = /^\d+:([^:]*):(.*)$/.exec(membership);
    const controllers = names.split(",");
    const mount = lines("/proc/self/mountinfo").find((line) => {
      const [type, , options] = line.split(" - ")[1].split(" ");
      return names === "" ? type === "cgroup2" : type === "cgroup" && options.split(",").includes(controllers[0]);
    });
    if (!mount) return [];
    const [, , , root, mountPoint] = mount.split(" ");
    return { controllers, mountPoint, folder: join(mountPoint, relative(root, path)) };
  });
}

export function createCgroup(folder) {
  mkdirSync(folder, { recursive: true });
  // A new cpuset is empty, and admits no process.
  for (const file of ["cpuset.cpus", "cpuset.mems"])
    if (existsSync(join(folder, file))) writeFileSync(join(folder, file), readFileSync(join(folder, "..", file)));
}

/** With all below it. It waits for processes that are dying. */
export async function removeCgroup(folder) {
  for (const giveUpAt = Date.now() + 30_000; existsSync(folder); ) {
    // A frozen process does not die.
    if (existsSync(join(folder, "freezer.state"))) writeFileSync(join(folder, "freezer.state"), "THAWED");
    for (const entry of readdirSync(folder, { withFileTypes: true }))
      if (entry.isDirectory()) await removeCgroup(join(folder, entry.name));
    try {
      rmdirSync(folder);
    } catch (error) {
      if (error.code !== "EBUSY" || Date.now() > giveUpAt) throw error;
      await sleep(50);
    }
  }
}

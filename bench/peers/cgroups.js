import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Those in which Creel or Nomad makes cgroups. */
const controllers = ["memory", "cpu", "cpuset", "freezer"];
const lines = (file) => readFileSync(file, "utf8").trim().split("\n");

/** For each controller: where version 1 mounts it and this process's cgroup there, or nothing. */
export function ownCgroups() {
  const memberships = lines("/proc/self/cgroup").map((line) => /^\d+:([^:]*):(.*)$/.exec(line));
  return controllers.map((controller) => {
    const path = memberships.find(([, names]) => names.split(",").includes(controller))?.[2];
    const mount = lines("/proc/self/mountinfo").find((line) => {
      const [type, , options] = line.split(" - ")[1].split(" ");
      return type === "cgroup" && options.split(",").includes(controller);
    });
    if (!path || !mount) return undefined;
    const [, , , root, mountPoint] = mount.split(" ");
    return { mountPoint, folder: join(mountPoint, relative(root, path)) };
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

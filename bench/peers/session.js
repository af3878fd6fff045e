import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { removeTree } from "../../dist/system/remove-tree.js";
import { createCgroup, ownCgroups, removeCgroup } from "./cgroups.js";

const needed = ["memory", "cpu", "cpuset", "freezer"];

export function whyNoSessions() {
  if (process.getuid() !== 0) return "makes namespaces and cgroups; run it as root";
  const found = ownCgroups().flatMap(({ controllers }) => controllers);
  if (!needed.every((name) => found.includes(name)))
    return `needs cgroup v1, with the controllers ${needed.join(", ")}`;
}

const namespaces = "--net --pid --mount-proc --propagation private --uts --ipc --cgroup --kill-child";
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * Runs session-main.js, and so one system and its driver, in namespaces of their own. The network has only loopback.
 * When the first process ends, the kernel ends all the others. Nomad and podman make their cgroups at the top of each hierarchy,
 * so a new cgroup below ours is mounted as the top. Returns the session's result, or nothing if it has failed.
 */
export async function runSession(order, signal) {
  const folder = mkdtempSync(join(tmpdir(), "creel-peers-"));
  const cgroups = ownCgroups().map((own) => ({ ...own, folder: join(own.folder, basename(folder)) }));
  try {
    for (const cgroup of cgroups) createCgroup(cgroup.folder);
    const inside = [
      // Java would stumble over a mount that is only covered.
      "mkdir top",
      ...cgroups.flatMap((cgroup) => [
        `mount --bind ${quoted(cgroup.folder)} top`,
        `umount ${quoted(cgroup.mountPoint)}`,
        `mount --move top ${quoted(cgroup.mountPoint)}`,
      ]),
      // JVMs keep a file here for each pid, and ours would clash with the machine's.
      "mkdir -p /tmp/hsperfdata_root && mount -t tmpfs tmpfs /tmp/hsperfdata_root",
      "mount -t tmpfs tmpfs /srv",
      "ip link set lo up",
      // Slurm resolves no IPv4 address on a machine that has only 127.0.0.1.
      "ip address add 127.0.0.2/8 dev lo",
      "hostname localhost",
      // The shell stays, to collect orphans.
      `${quoted(process.execPath)} ${quoted(join(import.meta.dirname, "session-main.js"))}`,
      "exit",
    ];
    const outside = [
      ...cgroups.map((cgroup) => `echo $$ > ${quoted(join(cgroup.folder, "cgroup.procs"))}`),
      `exec unshare ${namespaces} sh -ec ${quoted(inside.join("\n"))}`,
    ];
    const env = Object.entries(process.env).filter(([name]) => !/^(CREEL|HADOOP|YARN|SPARK|NOMAD|SLURM)_/.test(name));
    const child = spawn("sh", ["-ec", outside.join("\n")], {
      cwd: folder,
      env: { ...Object.fromEntries(env), TMPDIR: folder },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
      detached: true,
    });
    const kill = () => child.kill("SIGKILL");
    signal.addEventListener("abort", kill);
    let result;
    child.once("message", (message) => {
      result = message;
    });
    child.send(order, () => {});
    await once(child, "close");
    signal.removeEventListener("abort", kill);
    return result;
  } finally {
    for (const cgroup of cgroups) await removeCgroup(cgroup.folder);
    await removeTree(folder);
  }
}

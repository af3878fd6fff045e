import { randomUUID } from "node:crypto";
import { mkdirSync, statfsSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { isWithin } from "../../../model/image.ts";
import { probeCommand } from "../../node/faults/probe-command.ts";
import { findProgram } from "../../node/run-as.ts";
import { fresh, fstabOf, type Mount, mountPoints, overlay, remountReadOnly } from "../sandbox/mounts.ts";
import { inNewNamespaces } from "../sandbox/sandbox-supervisor.ts";
import type { LayerNames } from "./root-layers.ts";

export const cgroupRoot = "/sys/fs/cgroup";
const cgroup2Magic = 0x63677270;

/** In an image's sandbox folder. `bundle` is in memory and only in the sandbox, because `spec` in it has the job's secrets. */
export const parts = { bundle: "bundle", spec: "spec.json", cgroups: "cgroups", log: "runc.log" };

/** Mount tables are read in the sandbox's folder, which is renamed after the first. */
export const inSandboxFolder = (name: string): string => `/proc/self/cwd/${name}`;

/** The programs that run images on this machine, and the mounts that they need. */
export class Runtime {
  readonly runc = findProgram("runc", "images run in it; install runc");
  readonly mount = findProgram("mount", "images need it; install util-linux");
  readonly nsenter = findProgram("nsenter", "images need it; install util-linux");
  readonly setsid = findProgram("setsid", "images need it; install util-linux");
  readonly unshare = inNewNamespaces(findProgram("unshare", "images need it; install util-linux"));
  readonly isRootless = process.getuid?.() !== 0;
  readonly hasCgroup2 = statfsSync(cgroupRoot).type === cgroup2Magic;
  readonly mountsAhead = [
    fresh("proc", "/proc", "noexec"),
    fresh("tmpfs", inSandboxFolder(parts.bundle), "mode=700"),
    // runc is started in the container's cgroup, and would make one of its own, on version 2 outside the limits. With
    // `--rootless` it does without where it cannot write.
    ...[...new Set(mountPoints(/^cgroup2?$/))].filter((path) => isWithin(path, cgroupRoot)).map(remountReadOnly),
  ];

  rootMount({ root, ...layers }: LayerNames): Mount {
    return overlay(inSandboxFolder(root), layers, this.isRootless);
  }

  /** Runs the command that follows it in a sandbox's mounts, processes, IPC and folder, with the rights of its PID 1. */
  enter(init: number): string[] {
    const asRoot = this.isRootless ? ["--user", "--preserve-credentials"] : [];
    return [this.nsenter, `--target=${init}`, ...asRoot, "--mount", "--pid", "--ipc", "--wd", "--"];
  }

  mountAll(table: string): string[] {
    return [this.mount, "--all", "--no-mtab", "--no-canonicalize", "--fstab", table];
  }

  /** Makes a launch's mounts, since a machine may allow the namespaces and deny those. Returns the folder to remove. */
  async probe(parent: string): Promise<{ folder: string; problem: string | undefined }> {
    const folder = join(parent, randomUUID());
    for (const name of [parts.bundle, "root", "upper", "work", "tree"])
      mkdirSync(join(folder, name), { recursive: true, mode: 0o700 });
    const [major = 0, minor = 0] = release().split(".").map(Number);
    // Before that, a bind mount cannot be restricted together with those below it.
    if (major * 1000 + minor < 5012) return { folder, problem: "images need Linux 5.12 or later" };
    const root = this.rootMount({ root: "root", lower: ["tree"], upper: "upper", work: "work" });
    writeFileSync(join(folder, "fstab"), fstabOf([...this.mountsAhead, root]));
    const { problem } = await probeCommand([...this.unshare, "--fork", ...this.mountAll("fstab")], folder);
    return { folder, problem: problem && `it cannot mount an overlay in its data folder: ${problem}` };
  }
}

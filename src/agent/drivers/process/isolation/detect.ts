import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf, messageOf } from "../../../../util/errors.ts";
import { ownCgroups } from "../../../node/own-cgroup.ts";
import { readProcess } from "../../../node/processes.ts";
import { type CgroupFolders, cgroupBelow, createCgroup, removeCgroup } from "./cgroup.ts";

/** Version 2 lets a cgroup have either processes or limited children, so Creel's own processes move into this one. */
const daemonsLeaf = "creel-daemons";
/** As much as a container of four CPUs, so that busy containers cannot starve them. In version 1 each thread weighs one CPU. */
const daemonsWeight = 400;

/** The agent's own cgroup, if it may make limited ones below that; otherwise why not. */
export function findCgroupParent(ownPids: readonly number[]): CgroupFolders | { unusable: string } {
  try {
    const [memory, cpu, pids] = ["memory", "cpu", "pids"].map((controller) => ownCgroups(controller)[0]);
    const parent: CgroupFolders = memory && cpu ? { version: 1, memory, cpu, pids } : prepareVersion2(ownPids);
    try {
      probeBelow(parent);
    } catch {
      // Version 1 delegates each controller by itself, and the other two are worth having alone.
      delete parent.pids;
      probeBelow(parent);
    }
    return parent;
  } catch (error) {
    return {
      unusable: /EACCES|EROFS|EPERM/.test(messageOf(error))
        ? "this user may not write to its cgroup"
        : messageOf(error),
    };
  }
}

function probeBelow(parent: CgroupFolders): void {
  const probe = cgroupBelow(parent, `creel-probe-${randomUUID()}`);
  try {
    createCgroup(probe, { milliCpu: 100, memoryMiB: 64, counts: {} }, 100, true);
  } finally {
    removeCgroup(probe);
  }
}

function prepareVersion2(ownPids: readonly number[]): CgroupFolders {
  const [own] = ownCgroups("");
  if (own === undefined) throw new Error("no cgroup file system is mounted");
  const parent = basename(own) === daemonsLeaf ? dirname(own) : own;
  const words = (name: string): string[] => readFileSync(join(parent, name), "utf8").split(/\s+/).filter(Boolean);
  const hasBoth = (name: string): boolean => ["cpu", "memory"].every((controller) => words(name).includes(controller));
  if (!hasBoth("cgroup.subtree_control")) {
    if (!hasBoth("cgroup.controllers")) throw new Error("its cgroup lacks the cpu or the memory controller");
    // The server of `creel up` runs helpers as it starts, and one may end before it is recognised.
    const isOwn = (pid: string): boolean =>
      [Number(pid), readProcess(Number(pid))?.parent ?? 0].some((each) => ownPids.includes(each));
    const strangers = words("cgroup.procs").filter((pid) => !isOwn(pid));
    if (words("cgroup.procs").some((pid) => strangers.includes(pid))) {
      throw new Error(
        "it shares its cgroup with other processes; under systemd, give it a unit or scope with Delegate=yes",
      );
    }
    mkdirSync(join(parent, daemonsLeaf), { recursive: true });
    const move = (pid: string): void => {
      try {
        writeFileSync(join(parent, daemonsLeaf, "cgroup.procs"), pid);
      } catch (error) {
        if (codeOf(error) !== "ESRCH") throw error;
      }
    };
    // The second round takes a helper that the server started before it was moved itself.
    for (const _ of [1, 2]) words("cgroup.procs").filter(isOwn).forEach(move);
    writeFileSync(join(parent, "cgroup.subtree_control"), "+cpu +memory");
  }
  const weightFile = join(parent, daemonsLeaf, "cpu.weight");
  if (existsSync(weightFile)) writeFileSync(weightFile, String(daemonsWeight));
  if (!words("cgroup.controllers").includes("pids")) return { version: 2, memory: parent, cpu: parent };
  if (!words("cgroup.subtree_control").includes("pids")) writeFileSync(join(parent, "cgroup.subtree_control"), "+pids");
  return { version: 2, memory: parent, cpu: parent, pids: parent };
}

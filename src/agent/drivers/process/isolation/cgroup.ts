import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import type { Resources } from "../../../../model/resources.ts";
import { getOrAdd } from "../../../../util/collections/maps.ts";
import { codeOf } from "../../../../util/errors.ts";
import { figureIn } from "../../../node/own-cgroup.ts";
import { signal } from "../../../node/processes.ts";
import type { BrokenLimit } from "../../driver.ts";
import type { Isolator, Usage } from "./isolator.ts";
import { MemoryPeak } from "./memory-peak.ts";

/** In version 2 the folders are one. */
export interface CgroupFolders {
  version: 1 | 2;
  memory: string;
  cpu: string;
  /** Left out when the agent lacks this controller, and for a container of release 0.1.0. */
  pids?: string;
}

const cpuPeriodUs = 100_000;
/** One CPU weighs as much as an ordinary process, unless the whole machine would then pass the kernel's largest weight. */
const weightPerCpu = {
  1: Math.min(1024, 2 ** 18 / availableParallelism()),
  2: Math.min(100, 10_000 / availableParallelism()),
};
/** A charge that fails may be for a whole huge page. */
const chargeBytes = 2 * 1024 * 1024;

export function cgroupBelow({ version, memory, cpu, pids }: CgroupFolders, name: string): CgroupFolders {
  return { version, memory: join(memory, name), cpu: join(cpu, name), pids: pids && join(pids, name) };
}

export function foldersOf({ memory, cpu, pids = memory }: CgroupFolders): string[] {
  return [...new Set([memory, cpu, pids])];
}

/** The files to which a process writes `0` to join. The first is in the memory controller's folder. */
export function joiningFiles(cgroup: CgroupFolders): string[] {
  // A thread that moves itself through `tasks` skips a kernel lock that makes `cgroup.procs` take milliseconds.
  return foldersOf(cgroup).map((folder) => join(folder, cgroup.version === 1 ? "tasks" : "cgroup.procs"));
}

/** Returns its `joiningFiles`. Without `hardCpuLimit` it may use idle CPU beyond its share. */
export function createCgroup(
  cgroup: CgroupFolders,
  { milliCpu, memoryMiB }: Resources,
  maxProcesses?: number,
  hardCpuLimit = false,
): string[] {
  const { version, memory, cpu, pids } = cgroup;
  const folders = foldersOf(cgroup);
  for (const folder of folders) mkdirSync(folder, { recursive: true });
  if (pids && maxProcesses) set(pids, "pids.max", maxProcesses);
  const bytes = memoryMiB * 1024 * 1024;
  const quotaUs = Math.max(1000, (milliCpu * cpuPeriodUs) / 1000);
  const weight = Math.ceil((milliCpu * weightPerCpu[version]) / 1000);
  if (version === 2) {
    set(memory, "memory.max", bytes);
    set(memory, "memory.swap.max", 0, "ENOENT");
    set(memory, "memory.oom.group", 1, "ENOENT");
    if (hardCpuLimit) set(cpu, "cpu.max", `${quotaUs} ${cpuPeriodUs}`);
    set(cpu, "cpu.weight", Math.min(10_000, weight));
    return joiningFiles(cgroup);
  }
  set(memory, "memory.limit_in_bytes", bytes);
  set(memory, "memory.memsw.limit_in_bytes", bytes, "ENOENT");
  // A quota above the parent's is refused, and then the parent's is the tighter limit anyway.
  if (hardCpuLimit) set(cpu, "cpu.cfs_quota_us", quotaUs, "EINVAL");
  set(cpu, "cpu.shares", weight);
  return joiningFiles(cgroup);
}

/** Only version 1 allows this. An empty cgroup that has the new name gives way. */
export function renameCgroup(from: CgroupFolders, to: CgroupFolders): void {
  if (foldersOf(to).some((folder) => existsSync(folder))) removeCgroup(to);
  renameFolders(from, to);
}

function renameFolders(from: CgroupFolders, to: CgroupFolders): void {
  const targets = foldersOf(to);
  for (const [index, source] of foldersOf(from).entries()) renameSync(source, targets[index] as string);
}

function set(folder: string, name: string, value: string | number, tolerated?: string): void {
  try {
    writeFileSync(join(folder, name), String(value), { flag: "r+" });
  } catch (error) {
    if (codeOf(error) !== tolerated) throw error;
  }
}

/** The deepest first: a container may have made cgroups of its own. */
function subtree(folder: string): string[] {
  const links = unlessGone(() => statSync(folder).nlink);
  // Two links mean no folder inside, which spares a listing of some forty files.
  const entries = links === 2 ? [] : unlessGone(() => readdirSync(folder, { withFileTypes: true }));
  if (!entries) return [];
  return [
    ...entries.filter((entry) => entry.isDirectory()).flatMap((entry) => subtree(join(folder, entry.name))),
    folder,
  ];
}

/** Returns false when the removal has to be tried again. */
export function removeCgroup(cgroup: CgroupFolders): boolean {
  try {
    for (const folder of foldersOf(cgroup).flatMap(subtree)) rmdirSync(folder);
    return true;
  } catch {
    return false;
  }
}

/** Removes the cgroups that have no process, and whose names are `prefix` and a rest that `isUnwanted`. */
export function removeEmptyBelow(parent: CgroupFolders, prefix: string, isUnwanted = (_rest: string) => true): void {
  for (const folder of foldersOf(parent))
    for (const name of unlessGone(() => readdirSync(folder)) ?? [])
      if (name.startsWith(prefix) && isUnwanted(name.slice(prefix.length))) removeCgroup(cgroupBelow(parent, name));
}

/** By version 2's `memory.events`, in which `oom` counts only what this cgroup's own limit has caused. */
export function memoryKillIn(events: string): BrokenLimit | undefined {
  if (figureIn(events, "oom_kill") === 0) return undefined;
  return figureIn(events, "oom") > 0 ? "outOfMemory" : "nodeOutOfMemory";
}

export class CgroupIsolator implements Isolator {
  readonly emptyScansNeeded = 1;
  readonly #folders: CgroupFolders;
  readonly #maxProcesses: number | undefined;
  readonly #peak: MemoryPeak;
  #brokenLimit: BrokenLimit | undefined;

  /** No process had to be killed, and the job has made no cgroup of its own. */
  #isUnchanged = true;

  constructor(folders: CgroupFolders, maxProcesses?: number, peak = new MemoryPeak(folders.version)) {
    this.#folders = folders;
    this.#maxProcesses = maxProcesses;
    this.#peak = peak;
  }

  /** By the last reading, which has to be from after its last process. */
  get isReusable(): boolean {
    return this.#folders.version === 1 && this.#isUnchanged && !this.#brokenLimit && this.#peak.hasLeftLittle;
  }

  /** Gives the cgroup another name, and starts its counters again. */
  reuseAs(next: CgroupFolders): CgroupIsolator {
    const { memory, cpu } = this.#folders;
    set(memory, "memory.max_usage_in_bytes", 0);
    if (countsCpu(cpu)) set(cpu, "cpuacct.usage", 0);
    renameFolders(this.#folders, next);
    return new CgroupIsolator(next, this.#maxProcesses, this.#peak.restarted());
  }

  pids(): number[] {
    return this.#listed("cgroup.procs");
  }

  usage(): Usage {
    const { version, memory } = this.#folders;
    // In this order, the peak is never from before the kill.
    const events = read(memory, version === 1 ? "memory.oom_control" : "memory.events");
    const kernelPeak = Number(read(memory, version === 1 ? "memory.max_usage_in_bytes" : "memory.peak"));
    this.#peak.add(read(memory, "memory.stat"), kernelPeak);
    this.#brokenLimit ??=
      (version === 1 ? this.#version1Kill(events, kernelPeak) : memoryKillIn(events)) ??
      (this.#hasReachedProcessLimit() ? "processLimit" : undefined);
    return { peakBytes: this.#peak.bytes, brokenLimit: this.#brokenLimit };
  }

  heldBytes(): number {
    this.usage();
    return this.#peak.used;
  }

  cpuMs(): number | undefined {
    const { version, cpu } = this.#folders;
    if (version === 1 && !countsCpu(cpu)) return undefined;
    const text = read(cpu, version === 1 ? "cpuacct.usage" : "cpu.stat");
    if (text === "") return undefined;
    return version === 1 ? Number(text) / 1e6 : figureIn(text, "usage_usec") / 1000;
  }

  kill(pids: readonly number[]): void {
    const folder = this.#folders.pids;
    this.#isUnchanged = false;
    // Each death would otherwise make room for another fork.
    if (folder) unlessGone(() => set(folder, "pids.max", 0));
    for (const pid of pids) signal(pid, "SIGKILL");
  }

  remove(): boolean {
    return removeCgroup(this.#folders);
  }

  /** Version 1 does not say whose limit it was. One that the container has never reached was not its own. */
  #version1Kill(events: string, kernelPeak: number): BrokenLimit | undefined {
    if (figureIn(events, "oom_kill") === 0) return undefined;
    const read1 = (name: string): number => Number(read(this.#folders.memory, name));
    const peak = Math.max(kernelPeak, read1("memory.memsw.max_usage_in_bytes"));
    return peak + chargeBytes < read1("memory.limit_in_bytes") ? "nodeOutOfMemory" : "outOfMemory";
  }

  #hasReachedProcessLimit(): boolean {
    const { version, pids } = this.#folders;
    if (this.#maxProcesses === undefined) return false;
    if (!pids) return this.#listed(version === 1 ? "tasks" : "cgroup.threads").length > this.#maxProcesses;
    if (figureIn(read(pids, "pids.events"), "max") === 0) return false;
    // A fork that an outer limit refuses may be counted too. Before Linux 6.1 there is no peak to tell them apart.
    const peak = read(pids, "pids.peak");
    return (peak === "" || Number(peak) >= this.#maxProcesses) && Number(read(pids, "pids.max")) > 0;
  }

  #listed(name: string): number[] {
    const folders = subtree(this.#folders.memory);
    if (folders.length !== 1) this.#isUnchanged = false;
    const lines = folders.flatMap((folder) => read(folder, name).split("\n"));
    return lines.map(Number).filter((pid) => pid > 0);
  }
}

const hasCpuCounter = new Map<string, boolean>();

/** Version 1 counts CPU time in a controller of its own, which most machines mount together with `cpu`. */
function countsCpu(folder: string): boolean {
  const parent = dirname(folder);
  return getOrAdd(hasCpuCounter, parent, () => existsSync(join(parent, "cpuacct.usage")));
}

function read(folder: string, name: string): string {
  return unlessGone(() => readFileSync(join(folder, name), "utf8")) ?? "";
}

/** A job can make, close and remove cgroups below its own at any moment, and that must not stop the agent. */
function unlessGone<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ENODEV", "EACCES", "EOPNOTSUPP", "ENAMETOOLONG"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

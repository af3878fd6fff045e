import { readdirSync, readFileSync, statfsSync } from "node:fs";
import { availableParallelism, cpus, freemem, totalmem } from "node:os";
import type { ResourcesFlag } from "../config/node-flags.ts";
import type { NodeDescription, NodeHealth } from "../core/model/node.ts";
import type { Range } from "../core/model/resources.ts";
import { readProcess, ticksPerSecond } from "./isolation/processes.ts";

export const mebibyte = 1024 * 1024;
const defaultPorts: Range[] = [[31000, 32000]];

export function readBootId(): string {
  return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
}

/** Whatever the flag leaves out is detected. */
export function capacityOf(flag: ResourcesFlag): Pick<NodeDescription, "capacity" | "portRanges"> {
  const machineMiB = Math.floor(Math.min(totalmem(), process.constrainedMemory() || totalmem()) / mebibyte);
  const portRanges = flag.portRanges ?? defaultPorts;
  const counts = {
    gpus: readdirSync("/dev").filter((name) => /^nvidia\d+$/.test(name)).length,
    ports: portRanges.reduce((sum, [first, last]) => sum + last - first + 1, 0),
    ...flag.counts,
  };
  return {
    portRanges,
    capacity: {
      milliCpu: flag.milliCpu ?? availableParallelism() * 1000,
      // The rest is for the system and the agent.
      memoryMiB: flag.memoryMiB ?? machineMiB - Math.min(1024, Math.floor(machineMiB / 2)),
      counts: Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0)),
    },
  };
}

/** As in Mesos: the whole file system, less 5 GiB or a half. It is in whole GiB if it can be, since some sizes drift. */
export function diskMiBOf(folder: string): number {
  const { blocks, bsize } = statfsSync(folder);
  const exact = Math.floor((blocks * bsize) / mebibyte);
  const size = exact - (exact > 1024 ? exact % 1024 : 0);
  return size - Math.min(5 * 1024, Math.floor(size / 2));
}

export function diskProblem({
  blocks,
  bavail,
  bsize,
  files,
  ffree,
}: Record<"blocks" | "bavail" | "bsize" | "files" | "ffree", number>): string | null {
  const freeBytes = bavail * bsize;
  if (freeBytes < Math.min(blocks * bsize * 0.05, 1024 * mebibyte))
    return `its disk is nearly full (${Math.floor(freeBytes / mebibyte)} MiB free)`;
  // Some file systems have no fixed number of inodes, and report none.
  return ffree < Math.min(files * 0.01, 1000) ? `its disk is nearly full (room for ${ffree} more files)` : null;
}

/** CPU use is the average since the previous reading. */
export class HealthMeter {
  readonly #folder: string;
  #previous = { at: performance.now(), busyMs: busyMs(), ticksByPid: new Map<number, number>() };

  constructor(folder: string) {
    this.#folder = folder;
  }

  read(containerPids: readonly number[]): NodeHealth {
    const processes = containerPids.flatMap((pid) => readProcess(pid) ?? []);
    const previous = this.#previous;
    const now = {
      at: performance.now(),
      busyMs: busyMs(),
      ticksByPid: new Map(processes.map(({ pid, cpuTicks }) => [pid, cpuTicks])),
    };
    this.#previous = now;
    const milliCpu = (cpuMs: number): number =>
      Math.max(0, Math.round((cpuMs * 1000) / Math.max(1, now.at - previous.at)));
    const ticks = processes.reduce(
      (sum, { pid, cpuTicks }) => sum + cpuTicks - (previous.ticksByPid.get(pid) ?? cpuTicks),
      0,
    );
    return {
      problem: this.#diskProblem(),
      machineMemoryMiB: Math.round(totalmem() / mebibyte),
      machineMilliCpu: cpus().length * 1000,
      usedMemoryMiB: Math.round((totalmem() - freemem()) / mebibyte),
      usedMilliCpu: milliCpu(now.busyMs - previous.busyMs),
      containersMemoryMiB: Math.round(processes.reduce((sum, { residentBytes }) => sum + residentBytes, 0) / mebibyte),
      containersMilliCpu: milliCpu((ticks * 1000) / ticksPerSecond),
    };
  }

  #diskProblem(): string | null {
    try {
      return diskProblem(statfsSync(this.#folder));
    } catch {
      return "its data folder cannot be read";
    }
  }
}

function busyMs(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
}

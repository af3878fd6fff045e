import { statfsSync } from "node:fs";
import { cpus, freemem, totalmem } from "node:os";
import { diskNearlyFull, type NodeHealth } from "../../model/node.ts";
import type { ContainerStats } from "../drivers/driver.ts";
import { mebibyte } from "./machine.ts";

function diskProblem({
  blocks,
  bavail,
  bsize,
  files,
  ffree,
}: Record<"blocks" | "bavail" | "bsize" | "files" | "ffree", number>): string | null {
  const freeBytes = bavail * bsize;
  if (freeBytes < Math.min(blocks * bsize * 0.05, 1024 * mebibyte))
    return `${diskNearlyFull} (${Math.floor(freeBytes / mebibyte)} MiB free)`;
  // Some file systems have no fixed number of inodes, and report none.
  return ffree < Math.min(files * 0.01, 1000) ? `${diskNearlyFull} (room for ${ffree} more files)` : null;
}

/** Why nothing more should be put on that folder's disk. */
export function diskProblemOf(folder: string, whenUnreadable: string): string | null {
  try {
    return diskProblem(statfsSync(folder));
  } catch {
    return whenUnreadable;
  }
}

/** CPU use is the average since the previous reading. */
export class HealthMeter {
  readonly #folder: string;
  #previous = { at: performance.now(), busyMs: busyMs(), containers: new Map<string, ContainerStats>() };

  constructor(folder: string) {
    this.#folder = folder;
  }

  read(containers: Map<string, ContainerStats>): NodeHealth {
    const previous = this.#previous;
    const now = { at: performance.now(), busyMs: busyMs(), containers };
    this.#previous = now;
    const milliCpu = (cpuMs: number): number =>
      Math.max(0, Math.round((cpuMs * 1000) / Math.max(1, now.at - previous.at)));
    const total = (pick: (stats: ContainerStats, id: string) => number): number =>
      [...containers].reduce((sum, [id, stats]) => sum + pick(stats, id), 0);
    return {
      problem: diskProblemOf(this.#folder, "its data folder cannot be read"),
      machineMemoryMiB: Math.round(totalmem() / mebibyte),
      machineMilliCpu: cpus().length * 1000,
      usedMemoryMiB: Math.round((totalmem() - freemem()) / mebibyte),
      usedMilliCpu: milliCpu(now.busyMs - previous.busyMs),
      containersMemoryMiB: Math.round(total(({ residentBytes }) => residentBytes) / mebibyte),
      containersMilliCpu: milliCpu(total(({ cpuMs }, id) => cpuMs - (previous.containers.get(id)?.cpuMs ?? cpuMs))),
    };
  }
}

function busyMs(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
}

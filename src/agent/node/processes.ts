import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { codeOf } from "../../util/errors.ts";

/** The unit of /proc's times on every Linux. */
export const ticksPerSecond = 100;

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  session: number;
  /** Ticks since boot. With the pid it names one process for good, since pids are reused. */
  startedAt: number;
  cpuTicks: number;
  /** Of the children that it has waited for. */
  childTicks: number;
  threads: number;
  residentBytes: number;
}

/** Empty for a process that has gone, or that is another user's. */
export function readProcFile(pid: number | "self", name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "latin1");
  } catch {
    return "";
  }
}

/** Empty when there is no such link, and null when this process may not look. */
export function readProcLink(pid: number, name: string): string | null {
  try {
    return readlinkSync(`/proc/${pid}/${name}`);
  } catch (error) {
    return codeOf(error) === "EACCES" ? null : "";
  }
}

let knownPageBytes: number | undefined;

export function pageBytes(): number {
  knownPageBytes ??= Number(/^KernelPageSize:\s+(\d+)/m.exec(readProcFile("self", "smaps"))?.[1] ?? 4) * 1024;
  return knownPageBytes;
}

/** Nothing, for a process that is dead and only waits to be reaped. */
export function parseStat(stat: string): ProcessInfo | undefined {
  // The name in the second field may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const field = (number: number): number => Number(fields[number - 3]);
  if (fields.length < 22 || ((fields[0] === "Z" || fields[0] === "X") && field(20) <= 1)) return undefined;
  return {
    pid: Number.parseInt(stat, 10),
    parent: field(4),
    group: field(5),
    session: field(6),
    startedAt: field(22),
    cpuTicks: field(14) + field(15),
    childTicks: field(16) + field(17),
    threads: field(20),
    residentBytes: field(24) * pageBytes(),
  };
}

export function readProcess(pid: number): ProcessInfo | undefined {
  return parseStat(readProcFile(pid, "stat"));
}

export function isAlive({ pid, startedAt }: ProcessInfo): boolean {
  return readProcess(pid)?.startedAt === startedAt;
}

export function readAllProcesses(): ProcessInfo[] {
  return readdirSync("/proc").flatMap((name) => (/^\d/.test(name) ? (readProcess(Number(name)) ?? []) : []));
}

/** The sum of these lines of a file in /proc. Nothing, if the kernel is too old for one or the file may not be read. */
function bytesIn(text: string, ...names: string[]): number | undefined {
  const kibibytes = names.map((name) => Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(text)?.[1]));
  return kibibytes.some(Number.isNaN) ? undefined : kibibytes.reduce((sum, each) => sum + each) * 1024;
}

/** Resident memory without the pages of mapped files, which the kernel can drop at any time. */
export function heldBytes({ pid, residentBytes }: ProcessInfo): number {
  return bytesIn(readProcFile(pid, "status"), "RssAnon", "RssShmem") ?? (readProcess(pid) ? residentBytes : 0);
}

/** The same, with the pages that processes share divided among them. Exact, but slow to read. */
export function proportionalBytes(info: ProcessInfo): number {
  const rollup = readProcFile(info.pid, "smaps_rollup");
  return (
    bytesIn(rollup, "Pss_Anon", "Pss_Shmem") ??
    Math.min(heldBytes(info), bytesIn(rollup, "Pss") ?? Number.POSITIVE_INFINITY)
  );
}

export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // The process has just ended, or may not be signalled; either way the next scan of the container tells.
  }
}

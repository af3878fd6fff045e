import { memoryKillsBesideAgent } from "../../../node/own-cgroup.ts";
import {
  heldBytes,
  type ProcessInfo,
  proportionalBytes,
  readAllProcesses,
  readProcess,
  readProcFile,
  signal,
} from "../../../node/processes.ts";
import type { BrokenLimit } from "../../driver.ts";
import type { Isolator, Usage } from "./isolator.ts";

/** Every process of a container inherits this variable, whose value is unique to the container. */
export const markerVariable = "CREEL_CONTAINER_KEY";

const scanLastsMs = 100;
/** A session's number is a pid, which another process may get once the session has emptied. */
const sessionTrustedMs = 2000;
/** From the kernel's kill of a process until the agent has heard of the command's end. */
const killHeardMs = 2000;

const sumOver = (members: readonly ProcessInfo[], of: (member: ProcessInfo) => number): number =>
  members.reduce((sum, each) => sum + of(each), 0);

export interface PolledLimits {
  memoryBytes: number;
  processes: number | undefined;
}

/** One scan of all the machine's processes, shared by the containers that are checked together. */
class ProcessScan {
  static #latest: ProcessScan | undefined;
  readonly at = performance.now();
  readonly processes = readAllProcesses().sort((a, b) => a.startedAt - b.startedAt || a.pid - b.pid);
  readonly memoryKills = memoryKillsBesideAgent();
  /** On a busy machine a scan takes longer than it lasts, and counted from its start it would never be shared. */
  readonly #endedAt = performance.now();
  readonly #environments = new Map<number, string>();

  static take(exact: boolean): ProcessScan {
    if (exact || !ProcessScan.#latest || performance.now() - ProcessScan.#latest.#endedAt > scanLastsMs)
      ProcessScan.#latest = new ProcessScan();
    return ProcessScan.#latest;
  }

  hasMarker(pid: number, key: string): boolean {
    const environment = this.#environments.get(pid) ?? `\0${readProcFile(pid, "environ")}`;
    this.#environments.set(pid, environment);
    return environment.includes(`\0${markerVariable}=${key}\0`);
  }
}

/**
 * Without a cgroup, a process belongs to a container if it is in the supervisor's session, carries the container's
 * marker, descends from a member or was a member before.
 */
export class PolledIsolator implements Isolator {
  /** A process that is forking or in the middle of an exec can slip through one scan. */
  readonly emptyScansNeeded = 2;
  readonly #key: string;
  readonly #supervisor: ProcessInfo | undefined;
  readonly #limits: PolledLimits;
  #known = new Map<number, number>();
  #sessionSeenAt: number;
  #peakBytes: number | null = null;
  #brokenLimit: BrokenLimit | undefined;
  /** Of the cgroup that the container shares with the agent, with when the count last rose. */
  #memoryKills = { count: memoryKillsBesideAgent(), at: Number.NEGATIVE_INFINITY };

  constructor(key: string, supervisor: ProcessInfo | undefined, limits: PolledLimits, justStarted: boolean) {
    this.#key = key;
    this.#supervisor = supervisor;
    this.#limits = limits;
    this.#sessionSeenAt = justStarted ? performance.now() : Number.NEGATIVE_INFINITY;
  }

  pids(exact: boolean): number[] {
    return this.#members(exact).map((member) => member.pid);
  }

  usage(): Usage {
    const { memoryBytes, processes = Number.POSITIVE_INFINITY } = this.#limits;
    const members = this.#members(false);
    const total = (of: (member: ProcessInfo) => number): number => sumOver(members, of);
    // Each figure is at most the one before it and is slower to read, so it is read only when it could matter.
    if (total(({ residentBytes }) => residentBytes) > (this.#peakBytes ?? 0))
      this.#peakBytes = Math.max(this.#peakBytes ?? 0, this.heldBytes(members));
    if (total(({ threads }) => threads) > processes) this.#brokenLimit ??= "processLimit";
    if ((this.#peakBytes ?? 0) > memoryBytes) this.#brokenLimit ??= "outOfMemory";
    return { peakBytes: this.#peakBytes, brokenLimit: this.#brokenLimit };
  }

  heldBytes(members = this.#members(false)): number {
    const held = sumOver(members, heldBytes);
    return held > this.#limits.memoryBytes ? sumOver(members, proportionalBytes) : held;
  }

  noteKill(): void {
    this.#countMemoryKills(memoryKillsBesideAgent());
    if (performance.now() - this.#memoryKills.at < killHeardMs) this.#brokenLimit ??= "nodeOutOfMemory";
  }

  kill(pids: readonly number[]): void {
    if (this.#brokenLimit !== "processLimit") {
      for (const pid of pids) signal(pid, "SIGKILL");
      return;
    }
    // Only a signal to a group reaches the processes that are born meanwhile. The supervisor may be in one, and must live.
    const groups = new Set(this.#members(false).map(({ group }) => group));
    // A signal to group 0 or 1 would go to the agent, or to every process.
    for (const group of [0, 1, readProcess(process.pid)?.group ?? 0]) groups.delete(group);
    for (const group of groups) signal(-group, "SIGSTOP");
    for (const pid of this.pids(true)) signal(pid, "SIGKILL");
    for (const group of groups) signal(-group, "SIGCONT");
  }

  remove(): boolean {
    return true;
  }

  #countMemoryKills(count: number): void {
    if (count > this.#memoryKills.count) this.#memoryKills = { count, at: performance.now() };
  }

  #members(exact: boolean): ProcessInfo[] {
    const supervisor = this.#supervisor;
    const scan = ProcessScan.take(exact);
    this.#countMemoryKills(scan.memoryKills);
    const leader = scan.processes.find(({ pid }) => pid === supervisor?.pid);
    const supervisorLives = leader !== undefined && leader.startedAt === supervisor?.startedAt;
    if (supervisorLives) this.#sessionSeenAt = scan.at;
    const ownsSession = supervisorLives || (!leader && scan.at - this.#sessionSeenAt < sessionTrustedMs);
    const members = new Map<number, ProcessInfo>();
    for (const candidate of scan.processes) {
      const { pid, parent, session, startedAt } = candidate;
      if (startedAt < (supervisor?.startedAt ?? 0) || (supervisorLives && pid === leader.pid)) continue;
      const belongs =
        (ownsSession && session === supervisor?.pid) ||
        members.has(parent) ||
        this.#known.get(pid) === startedAt ||
        scan.hasMarker(pid, this.#key);
      if (belongs) members.set(pid, candidate);
    }
    this.#known = new Map([...members.values()].map(({ pid, startedAt }) => [pid, startedAt]));
    return [...members.values()];
  }
}

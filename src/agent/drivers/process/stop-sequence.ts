import { setTimeout as sleep } from "node:timers/promises";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import { listLogs } from "../../logs/log-files.ts";
import { isAlive, type ProcessInfo, readProcess, readProcLink, signal } from "../../node/processes.ts";
import type { Isolator } from "./isolation/isolator.ts";
import { PipeGraph } from "./pipe-graph.ts";
import { pipeDescriptors } from "./supervisor.ts";

/** After the command's own end, for the processes that still have its output. */
const drainMs = 1000;
/** For a filter whose input has ended. */
const filterMs = 2000;
const longestPauseMs = 100;

/** Unlike `performance.now()`, this clock means the same to every agent until the machine restarts. */
const machineMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

/** A process of the container's that is not the job's. It passes the command's signals, output and exit code on. */
export interface Relay {
  /** The relay may go on after that. */
  readonly hasCommandEnded: boolean;
  find(pids: readonly number[]): number | undefined;
  /** Sends the command alone a signal of its own choice, if it has one. The others then get SIGTERM when it has ended. */
  askToStop(pids: readonly number[]): boolean;
  /** The pipes that it has given the command, as /proc names them. The input is always at its end. */
  streams(pid: number): { input: string | undefined; outputs: (string | null)[] };
}

export interface StopOptions {
  folder: ContainerFolder;
  isolator: Isolator;
  supervisor: ProcessInfo | undefined;
  /** Whether the command's end is still to be heard of. */
  isSupervised(): boolean;
  /** From SIGTERM to SIGKILL. */
  timeoutMs: number;
  /** Whether the node cannot wait for the rest of that time. */
  isCutShort(): boolean;
  /** The command has ended by itself, and what is left is what it left behind. */
  isOwnEnd: boolean;
  /** When an earlier agent sent SIGTERM. */
  termAt: number | undefined;
  bash: string;
  relay?: Relay;
  /** A filter is being ended with output that it has not passed on. */
  onFilterCut(): void;
}

/**
 * Ends a container's processes. Each gets SIGTERM once, so that whatever a handler starts to clean up is left to finish.
 * A filter such as `tee` is spared at first: it carries the others' last lines, and ends by itself when they have gone.
 */
export class StopSequence {
  readonly #stop: StopOptions;
  readonly #began = machineMs();
  #termAt: number | undefined;
  /** The spared filters' pipes, with when each was last seen to be fed and to be busy. */
  readonly #spared = new Map<string, { fedAt: number; busyAt: number; progress: string; wasBehind?: boolean }>();
  #isTermOwed = false;
  #logSizes: string | undefined;
  #logsGrewAt = Number.NEGATIVE_INFINITY;
  #logPipes: (string | null)[] | undefined;
  #relayed: ReturnType<Relay["streams"]> | undefined;

  constructor(stop: StopOptions) {
    this.#stop = stop;
    this.#termAt = stop.termAt === undefined ? undefined : Math.min(stop.termAt, this.#began);
  }

  /** Resolves when the last process is gone. */
  async run(): Promise<void> {
    const { isolator, supervisor, isSupervised } = this.#stop;
    for (let emptyScans = 0, pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, longestPauseMs)) {
      const supervised = isSupervised();
      const pids = isolator.pids(true);
      emptyScans = pids.length === 0 && !supervised ? emptyScans + 1 : 0;
      if (emptyScans === isolator.emptyScansNeeded) return;
      const relay = this.#stop.relay?.find(pids);
      if (relay) this.#relayed ??= this.#stop.relay?.streams(relay);
      // It would repeat each signal, and its end would cut the output. Once it is alone it ends by itself.
      if (relay && pids.length === 1 && pauseMs < longestPauseMs) signal(relay, "SIGCONT");
      else if (pids.length > 0) this.#signal(pids.length > 1 ? pids.filter((pid) => pid !== relay) : pids, machineMs());
      // A job can stop its whole process group, and a stopped supervisor would never end.
      else if (supervised && supervisor && isAlive(supervisor)) signal(supervisor.pid, "SIGCONT");
      await sleep(pauseMs);
    }
  }

  #signal(pids: number[], now: number): void {
    const { isolator, timeoutMs, isCutShort, isOwnEnd, bash, relay, onFilterCut } = this.#stop;
    const isOverdue = this.#termAt !== undefined && (now >= this.#termAt + timeoutMs || isCutShort());
    // A container that is stopping may still not take other containers' memory or pids.
    if (isolator.usage().brokenLimit || isOverdue) {
      if (isOwnEnd && this.#spared.size > 0 && this.#pipeGraph(pids).hasBacklog(bash)) onFilterCut();
      this.#spared.clear();
      isolator.kill(pids);
    } else if (this.#termAt === undefined && !isOwnEnd && relay?.askToStop(pids)) {
      this.#isTermOwed = true;
      this.#noteTerm(now);
    } else if (this.#termAt === undefined || (this.#isTermOwed && relay?.hasCommandEnded)) this.#terminate(pids, now);
    else if (this.#spared.size > 0) this.#terminateIdleFilters(pids, now);
  }

  #terminate(pids: number[], now: number): void {
    const { filters, hasWriters } = this.#pipeGraph(pids);
    if (this.#stop.isOwnEnd && hasWriters && now < this.#began + drainMs) return;
    for (const pipe of filters.keys()) this.#spared.set(pipe, { fedAt: now, busyAt: now, progress: "" });
    const spared = new Set([...filters.values()].flat());
    for (const pid of pids) if (!spared.has(pid)) signal(pid, "SIGTERM");
    if (!this.#isTermOwed) this.#noteTerm(now);
    this.#isTermOwed = false;
  }

  #noteTerm(now: number): void {
    this.#termAt = now;
    this.#stop.folder.note("term", { atMs: now });
  }

  /** On a stop, what looks like a filter may be the job's real work, which needs most of its time after SIGTERM. */
  #terminateIdleFilters(pids: number[], now: number): void {
    const { timeoutMs, isOwnEnd, bash, onFilterCut } = this.#stop;
    const pipeGraph = this.#pipeGraph(pids);
    const idleMs = Math.min(filterMs, timeoutMs / 4);
    if (isOwnEnd) this.#watchLogs(now);
    for (const [pipe, seen] of this.#spared) {
      const readers = pipeGraph.filters.get(pipe) ?? [];
      // This changes for as long as the readers compute, fork or write.
      const progress = isOwnEnd
        ? String([this.#logSizes, readers, readers.map((pid) => readProcess(pid)?.cpuTicks)])
        : "";
      if (pipeGraph.isFed(pipe)) seen.fedAt = now;
      if (seen.fedAt === now || progress !== seen.progress) Object.assign(seen, { busyAt: now, progress });
      const isOverdue = now - seen.fedAt >= timeoutMs / 2;
      if (now - seen.busyAt < idleMs && !isOverdue) continue;
      if (isOwnEnd && readers.length > 0) seen.wasBehind ||= pipeGraph.hasBacklog(bash);
      // A filter that waits, say for a full disk, looks idle. And a server that was left behind may look busy, but has lost nothing.
      if (readers.length > 0 && (seen.wasBehind || now - this.#logsGrewAt < idleMs)) {
        if (!isOverdue) continue;
        onFilterCut();
      }
      for (const pid of readers) signal(pid, "SIGTERM");
      this.#spared.delete(pipe);
    }
  }

  #watchLogs(now: number): void {
    const sizes = String(listLogs(this.#stop.folder.logs).map(({ stats }) => stats.size));
    if (sizes !== (this.#logSizes ?? sizes)) this.#logsGrewAt = now;
    this.#logSizes = sizes;
  }

  #pipeGraph(pids: number[]): PipeGraph {
    const { supervisor, folder } = this.#stop;
    this.#logPipes ??=
      supervisor && isAlive(supervisor)
        ? Object.values(pipeDescriptors).map((fd) => readProcLink(supervisor.pid, `fd/${fd}`))
        : [];
    // Only the end of a path is compared, because /proc shows it with its links resolved.
    const inLogs = `/${folder.id}/logs/`;
    const pipes = [...this.#logPipes, ...(this.#relayed?.outputs ?? [])];
    return new PipeGraph(
      pids,
      (link) => (link !== "" && pipes.includes(link)) || link.includes(inLogs),
      this.#relayed?.input,
    );
  }
}

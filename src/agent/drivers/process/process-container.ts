import { setTimeout as sleep } from "node:timers/promises";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import { readProcess } from "../../node/processes.ts";
import type { BrokenLimit, ContainerStats, ExitStatus, RuntimeContainer } from "../driver.ts";
import type { Entry, EntryRequest } from "../entry.ts";
import { CpuCounter } from "./cpu-counter.ts";
import type { Isolator, Usage } from "./isolation/isolator.ts";
import { type EnteredJob, entryInto } from "./process-entry.ts";
import { type Relay, StopSequence } from "./stop-sequence.ts";
import type { Supervision, SupervisorReport } from "./supervisor.ts";
import type { SupervisorPool } from "./supervisor-pool.ts";
import { SupervisorRecords } from "./supervisor-records.ts";

const killedCode = 137;
const relayPollMs = 250;

export interface ContainerParts {
  folder: ContainerFolder;
  /** Nothing after a restart of the machine, which has ended every process. */
  isolator: Isolator | undefined;
  /** Offers the isolator to a later container. Returns false if it has to be removed. */
  passOn?(): boolean;
  supervision: Supervision;
  pool: SupervisorPool;
  stopTimeoutMs: number;
  bash: string;
  job: EnteredJob;
  relay?: Relay;
}

/** One command under its supervisor, with every process that it starts. */
export class ProcessContainer implements RuntimeContainer {
  readonly #parts: ContainerParts;
  readonly #records: SupervisorRecords;
  #isSignalled = false;
  #wake = (): void => {};
  #killAt = Number.POSITIVE_INFINITY;
  #stopTimeoutMs: number | undefined;
  #usage: Usage | undefined;
  readonly #cpu = new CpuCounter();

  constructor(parts: ContainerParts) {
    this.#parts = parts;
    this.#records = new SupervisorRecords(parts.folder);
  }

  get started(): Promise<void> {
    return this.#parts.supervision.ordered;
  }

  get hasExited(): boolean {
    return this.#records.exit !== undefined || (this.#parts.relay?.hasCommandEnded ?? false);
  }

  get brokenLimit(): BrokenLimit | undefined {
    this.#usage = this.#parts.isolator?.usage();
    return this.#usage?.brokenLimit;
  }

  async wait(onOutputCut: (cause: string) => void): Promise<ExitStatus> {
    const { folder, isolator, supervision, bash, relay } = this.#parts;
    let isSupervised = true;
    const report = supervision.report.finally(() => {
      isSupervised = false;
    });
    const woken = new Promise<void>((resolve) => {
      this.#wake = resolve;
    });
    const watch = relay && setInterval(() => relay.hasCommandEnded && this.#wake(), relayPollMs);
    if (!this.#isSignalled) await Promise.race([report, woken]);
    clearInterval(watch);
    if (isolator?.noteKill && !this.#isSignalled && this.#records.exit?.code === killedCode) isolator.noteKill();
    if (isolator) {
      await new StopSequence({
        folder,
        isolator,
        supervisor: supervision.process,
        isSupervised: () => isSupervised,
        timeoutMs: Math.min(this.#stopTimeoutMs ?? this.#parts.stopTimeoutMs, this.#killAt - performance.now()),
        isCutShort: () => performance.now() >= this.#killAt,
        isOwnEnd: !this.#isSignalled,
        termAt: supervision.borrowed ? undefined : folder.read("term")?.atMs,
        bash,
        relay,
        onFilterCut: () => onOutputCut("a filter was stopped before it had finished; raise stopTimeout"),
      }).run();
    }
    return this.#exitStatus(await report);
  }

  signal(killAt = this.#killAt, stopTimeoutMs?: number): void {
    this.#killAt = Math.min(killAt, this.#killAt);
    this.#stopTimeoutMs ??= stopTimeoutMs;
    this.#isSignalled = true;
    this.#wake();
  }

  stats(): ContainerStats {
    const { isolator } = this.#parts;
    const processes = isolator?.pids(false).flatMap((pid) => readProcess(pid) ?? []) ?? [];
    return {
      residentBytes: processes.reduce((sum, { residentBytes }) => sum + residentBytes, 0),
      heldBytes: isolator?.heldBytes() ?? 0,
      cpuMs: isolator?.cpuMs?.() ?? this.#cpu.add(processes),
      peakBytes: this.#usage?.peakBytes,
    };
  }

  enter(request: EntryRequest): Promise<Entry> {
    const { job, folder, bash, isolator } = this.#parts;
    return entryInto(job, { id: folder.id, bash, pids: () => isolator?.pids(true) ?? [] }, request);
  }

  async destroy(mayReuse: boolean): Promise<void> {
    const { passOn, supervision, pool } = this.#parts;
    const isolator = mayReuse && passOn?.() ? undefined : this.#parts.isolator;
    // The kernel can take a moment to let go of a cgroup whose last process has just died.
    for (let tries = 0; isolator?.remove() === false && tries < 100; tries++) await sleep(10);
    // Without the end on record, a later agent would take the supervisor's next command for this one.
    if (mayReuse && supervision.borrowed) pool.giveBack(supervision.borrowed);
    else supervision.borrowed?.dismiss();
  }

  #exitStatus(report: SupervisorReport | undefined): ExitStatus {
    const told = report && "code" in report ? report : undefined;
    const exit = told?.at === undefined ? (this.#records.exit ?? told) : told;
    const code = exit?.code ?? null;
    const cpuMs = this.#parts.isolator?.cpuMs?.();
    return { code, at: exit?.at ?? Date.now(), cpuMs, ...this.#usageAtEnd(), failure: this.#failure(report, code) };
  }

  #usageAtEnd(): Usage {
    const { isolator, supervision } = this.#parts;
    const seen = isolator?.usage() ?? { peakBytes: null, brokenLimit: undefined };
    const recorded = seen.brokenLimit || supervision.borrowed ? undefined : this.#records.memoryKill;
    // The cgroup has gone, and any reading of it is from before the peak.
    return recorded ? { peakBytes: null, brokenLimit: recorded } : seen;
  }

  #failure(report: SupervisorReport | undefined, code: number | null): ExitStatus["failure"] {
    if (report && "failed" in report) return { cause: "nodeFault", message: report.failed };
    const launchError = code !== 0 && this.#records.launchError;
    if (launchError) return { cause: "launchFailed", message: launchError };
    if (code !== null) return undefined;
    if (!this.#parts.isolator) return { cause: "lost", message: "the machine restarted" };
    const isDamaged = this.#records.damaged.includes("exit");
    return {
      cause: "lost",
      message: isDamaged ? "the record of its exit code is damaged" : "its supervisor was killed",
    };
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { type ProcessInfo, readAllProcesses, readProcFile, signal } from "../node/processes.ts";

/** Every process of an exec inherits this variable. Its value begins with the node's id. */
export const execVariable = "CREEL_EXEC_ID";

/** From SIGHUP, at which a shell saves its history and an editor its file, to SIGKILL. */
const hangUpMs = 1000;
/** A process that waits for a dead disk outlasts SIGKILL. */
const killingMs = 5000;

/**
 * The processes of one exec, or of all whose id begins with `idPrefix`. They share the container's cgroup, so they are told
 * from the job's by their variable, their ancestors and their session.
 */
export class ExecProcesses {
  readonly #mark: string;
  readonly #since: number;
  /** Each pid's start. */
  readonly #known = new Map<number, number>();

  constructor(idPrefix: string, first?: ProcessInfo) {
    this.#mark = `\0${execVariable}=${idPrefix}`;
    this.#since = first?.startedAt ?? 0;
    if (first) this.#known.set(first.pid, first.startedAt);
  }

  /** Resolves when they have gone. They get no time to clean up once `isUrgent` says so. */
  async end(isUrgent: () => boolean): Promise<void> {
    const began = performance.now();
    for (let round = 0; performance.now() - began < hangUpMs + killingMs; round++) {
      const pids = this.#find();
      if (pids.length === 0) return;
      if (isUrgent() || performance.now() - began >= hangUpMs) for (const pid of pids) signal(pid, "SIGKILL");
      else if (round === 0) for (const pid of pids) signal(pid, "SIGHUP");
      await sleep(Math.min(5 * 2 ** round, 100));
    }
  }

  #find(): number[] {
    const recent = readAllProcesses()
      .filter(({ startedAt }) => startedAt >= this.#since)
      .sort((a, b) => a.startedAt - b.startedAt || a.pid - b.pid);
    const startOf = new Map(recent.map(({ pid, startedAt }) => [pid, startedAt]));
    // A session's number is not given to a new process while the session has members, even if its leader has gone.
    const isOurs = (pid: number): boolean =>
      this.#known.has(pid) && (startOf.get(pid) ?? this.#known.get(pid)) === this.#known.get(pid);
    const found: number[] = [];
    for (const { pid, parent, session, startedAt } of recent) {
      if (![pid, parent, session].some(isOurs) && !`\0${readProcFile(pid, "environ")}`.includes(this.#mark)) continue;
      this.#known.set(pid, startedAt);
      found.push(pid);
    }
    return found;
  }
}

import type { BrokenLimit } from "../../driver.ts";

export interface Usage {
  /** Without page cache. */
  peakBytes: number | null;
  /** It stays once it is set. */
  brokenLimit: BrokenLimit | undefined;
}

/** The processes of one container, and their memory. The container's supervisor is not among them. */
export interface Isolator {
  /** With `exact`, the pids never come from a recent scan that other containers share. */
  pids(exact: boolean): number[];
  usage(): Usage;
  /** The memory in use now, without page cache. */
  heldBytes(): number;
  /** All the CPU time so far, where the kernel counts it. */
  cpuMs?(): number | undefined;
  /** Tells that the command has just ended by SIGKILL, which may have been the kernel's. */
  noteKill?(): void;
  /** Sends SIGKILL to these processes, in a way that a fork bomb cannot outrun. */
  kill(pids: readonly number[]): void;
  /** How many scans in a row must find no process before the container counts as empty. */
  readonly emptyScansNeeded: number;
  /** Returns false when the removal has to be tried again. */
  remove(): boolean;
}

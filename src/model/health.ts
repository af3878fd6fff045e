/** How an agent finds out whether a container works. Without a `port`, a probe dials the container's first. */
export type Probe =
  | { kind: "http"; path: string; port?: number }
  | { kind: "tcp"; port?: number }
  /** It runs inside the container, and passes with the exit code 0. Text is for the shell, and a list is a program with its arguments. */
  | { kind: "command"; command: string | string[] };

/**
 * A container is *ready* from the first time that its probe passes. Until then it is starting, and failures are not counted.
 * The agent stops one that is not ready in time, or that fails too often afterwards, with the cause `unhealthy`.
 */
export interface HealthCheck {
  probe: Probe;
  everyMs: number;
  timeoutMs: number;
  /** In a row. With null the container is never stopped, not even for being late. */
  failures: number | null;
  startWithinMs: number;
  /** Before the first probe. */
  delayMs?: number;
  /** Mesos' rule: failures are neither counted nor reported during `startWithinMs`, and after it they count as a ready one's do. */
  isGracePeriod?: true;
}

export const healthDefaults = { everyMs: 5000, timeoutMs: 2000, failures: 3, startWithinMs: 120_000 } as const;

/** For an instance of a service that has a port and no check of its own. It may never mean to listen, so it is never stopped. */
export const listening: HealthCheck = { ...healthDefaults, probe: { kind: "tcp" }, failures: null };

/** What an agent has last found. */
export interface CheckResult {
  isReady: boolean;
  /** Of the latest probe, if that failed: what was tried and what came of it, such as `GET /healthz answered 500`. */
  problem?: string;
}

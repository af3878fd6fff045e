import { setTimeout as sleep } from "node:timers/promises";
import type { CheckResult, HealthCheck } from "../../model/health.ts";
import { codeOf } from "../../util/errors.ts";
import { writeDuration } from "../../util/wording.ts";

import type { Finding, Prober } from "./finding.ts";

/** A starting container is probed after a fifth of its age, so it is seen to be ready at most that much too late. */
const startUp = { shortestPauseMs: 200, shareOfAge: 0.2 };
/** Each report costs the server a write, and a check may say something new every time. */
const problemReportedEveryMs = 2000;
/** A timer that is this late shows that the agent itself was stalled, with the answer perhaps waiting for it. */
const stalledAfterMs = 500;
const longestTimerMs = 2 ** 31 - 1;

export interface MonitoredContainer {
  /** False once its command has ended, or is being stopped. */
  isLive(): boolean;
  /** Comes before the report, so that no later agent knows less than the server. */
  noteReady(): void;
  report(): void;
  giveUp(message: string): void;
}

/** One container's health check, from its start or from its recovery by a later agent. */
export class HealthMonitor {
  readonly #check: HealthCheck;
  readonly #prober: Prober;
  readonly #container: MonitoredContainer;
  #result: CheckResult | undefined;
  #reported: CheckResult | undefined;
  #reportedAt = performance.now();
  #lateReport: NodeJS.Timeout | undefined;

  constructor(check: HealthCheck, prober: Prober, container: MonitoredContainer, wasReady: boolean) {
    this.#check = check;
    this.#prober = prober;
    this.#container = container;
    this.#result = wasReady ? { isReady: true } : undefined;
    this.#reported = this.#result;
  }

  get result(): CheckResult | undefined {
    return this.#result;
  }

  /** The next probe is not due before the last has ended, so they never overlap. */
  async run(ageMs: number, over: AbortSignal): Promise<void> {
    const { everyMs, failures, startWithinMs, delayMs = 0, isGracePeriod } = this.#check;
    const startedAt = performance.now() - ageMs;
    const pause = (ms: number) => sleep(Math.min(ms, longestTimerMs), undefined, { signal: over }).catch(() => {});
    if (delayMs > ageMs) await pause(delayMs - ageMs);
    let failedInARow = 0;
    while (!over.aborted && !(this.#result?.isReady && failures === null)) {
      const isLastChance = failures !== null && performance.now() - startedAt >= startWithinMs;
      const { problem, isExcused } = await this.#probe(over);
      if (over.aborted || !this.#container.isLive()) break;
      const isReady = this.#result?.isReady || problem === undefined;
      if (isReady && !this.#result?.isReady) this.#container.noteReady();
      const isPastStart = isReady || (isGracePeriod && isLastChance);
      const counts = isPastStart && !isExcused;
      if (counts || !isGracePeriod) this.#update({ isReady, ...(problem !== undefined && { problem }) });
      if (counts) failedInARow = problem === undefined ? 0 : failedInARow + 1;
      if (failures !== null && failedInARow >= failures) {
        const often = failures === 1 ? "" : ` ${failures} times in a row`;
        this.#container.giveUp(`its health check failed${often}: ${problem}`);
        break;
      }
      // A probe that began after the deadline decides, so the time for which no agent was looking costs nothing.
      if (isLastChance && !isPastStart && !isExcused) {
        this.#container.giveUp(`its health check did not pass within ${writeDuration(startWithinMs)}: ${problem}`);
        break;
      }
      await pause(isPastStart ? everyMs : this.#startUpPauseMs(performance.now() - startedAt, isLastChance));
    }
    clearTimeout(this.#lateReport);
  }

  #startUpPauseMs(ageMs: number, isLate: boolean): number {
    const { everyMs, failures, startWithinMs } = this.#check;
    const pauseMs = Math.min(everyMs, Math.max(startUp.shortestPauseMs, ageMs * startUp.shareOfAge));
    return failures === null || isLate ? pauseMs : Math.min(pauseMs, Math.max(0, startWithinMs - ageMs) + 1);
  }

  async #probe(over: AbortSignal): Promise<Finding> {
    const { name } = this.#prober;
    const timeoutMs = Math.min(this.#check.timeoutMs, longestTimerMs);
    const dueAt = performance.now() + timeoutMs;
    const attempt = new AbortController();
    const abort = (): void => attempt.abort();
    let timedOut: Finding | undefined;
    const timer = setTimeout(() => {
      const isExcused = performance.now() - dueAt > stalledAfterMs;
      timedOut = { problem: `${name} took longer than ${writeDuration(timeoutMs)}`, isExcused };
      abort();
    }, timeoutMs);
    over.addEventListener("abort", abort);
    try {
      const finding = await this.#prober.probe(attempt.signal);
      return finding.problem === undefined ? finding : (timedOut ?? finding);
    } catch (error) {
      return timedOut ?? { problem: `the agent could not try ${name} (${codeOf(error) ?? "error"})`, isExcused: true };
    } finally {
      clearTimeout(timer);
      over.removeEventListener("abort", abort);
    }
  }

  #update(result: CheckResult): void {
    this.#result = result;
    clearTimeout(this.#lateReport);
    const isUrgent = result.isReady && !this.#reported?.isReady;
    if (!isUrgent && result.problem === this.#reported?.problem) return;
    const report = (): void => {
      this.#reported = result;
      this.#reportedAt = performance.now();
      this.#container.report();
    };
    const waitMs = this.#reportedAt + problemReportedEveryMs - performance.now();
    if (isUrgent || waitMs <= 0) report();
    else this.#lateReport = setTimeout(report, waitMs);
  }
}

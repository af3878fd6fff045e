import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { ownValue } from "../../model/attributes.ts";
import type { NotificationTarget } from "../../model/notifications.ts";
import { countOlder, frontOf, type QueueFront, removeFromFront, trimQueue } from "../../storage/state/notifications.ts";
import type { Database } from "../../storage/state/tables.ts";
import { messageOf } from "../../util/errors.ts";
import { plural } from "../../util/wording.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import { bodyOf } from "./bodies.ts";
import type { DropReason, NotificationMetrics } from "./metrics.ts";
import { type DeliveryFailure, post } from "./webhook.ts";

const kept = { hours: 24, count: 10_000 };
const pauseMs = { first: 1000, longest: 300_000, longestAskedFor: 3_600_000 };
const refusalsInARow = 3;
const tickMs = 1000;

const whyDropped: Record<DropReason, string> = {
  tooOld: `no try has succeeded within ${kept.hours} hours`,
  tooMany: `more than ${kept.count} were waiting`,
  refused: `the webhook refused it ${refusalsInARow} times; check the target's format`,
};

export interface SenderContext {
  commitLoop: CommitLoop;
  db: Database;
  /** The server's, as others should dial it. */
  origin(): string;
  metrics: NotificationMetrics;
  log: Logger;
  stopping: AbortSignal;
}

/** Delivers one target's notifications, one at a time and the oldest first. */
export class TargetQueue {
  /** As last read. */
  length = 0;
  readonly #name: string;
  readonly #context: SenderContext;
  #running: Promise<void> | undefined;
  #hasNews = false;
  #failures = 0;
  #refusals = 0;
  #lastProblem: string | undefined;
  /** While its removal cannot be stored, as on a full disk, the chat must not get it again at each try. */
  #deliveredId: string | undefined;

  constructor(name: string, context: SenderContext) {
    this.#name = name;
    this.#context = context;
  }

  get idle(): Promise<void> | undefined {
    return this.#running;
  }

  /** Call when something may have been added. */
  wake(): void {
    this.#hasNews = true;
    this.#running ??= this.#run();
  }

  get #target(): NotificationTarget | undefined {
    return ownValue(this.#context.commitLoop.settings.notifications, this.#name);
  }

  async #run(): Promise<void> {
    const { commitLoop, stopping } = this.#context;
    do {
      const target = this.#target;
      const failure = await this.#deliverNext(target).catch(
        (error): DeliveryFailure => ({ problem: `the server's state is not available: ${messageOf(error)}` }),
      );
      if (failure && !stopping.aborted) await this.#backOff(failure, target);
    } while ((this.#hasNews || this.length > 0) && commitLoop.isServing && !stopping.aborted);
    this.#running = undefined;
  }

  async #deliverNext(target: NotificationTarget | undefined): Promise<DeliveryFailure | undefined> {
    const { commitLoop, db, origin, metrics, log, stopping } = this.#context;
    const front = await this.#readFront();
    if (!front || !commitLoop.isServing || stopping.aborted) return undefined;
    const { notification } = front;
    if (notification.id !== this.#deliveredId) {
      const failure: DeliveryFailure | undefined = target
        ? await post(target.url, bodyOf(notification, target.format, origin()), stopping)
        : { problem: "creel.yaml no longer has this target" };
      if (failure && stopping.aborted) return undefined;
      if (failure) {
        metrics.failedTries.inc({ target: this.#name });
        this.#refusals = failure.isRefusal ? this.#refusals + 1 : 0;
        // Age counts only after a failure, so that an outage of the server's own costs no notification.
        const old = await countOlder(db, front, commitLoop.clock.dateBefore(kept.hours * 3_600_000));
        if (old > 0) await this.#drop(front, old, "tooOld", failure);
        else if (this.#refusals >= refusalsInARow) {
          await this.#drop(front, 1, "refused", failure);
          this.#failures = 0;
        }
        return failure;
      }
      this.#deliveredId = notification.id;
      metrics.sent.inc({ target: this.#name });
    }
    await commitLoop.write((transaction) => removeFromFront(transaction, front, 1));
    if (this.#lastProblem) log.info(`notifications reach ${this.#name} again`);
    [this.#failures, this.#refusals, this.#lastProblem] = [0, 0, undefined];
    return undefined;
  }

  /** First makes the queue no longer than it may be. */
  async #readFront(): Promise<QueueFront | undefined> {
    for (;;) {
      this.#hasNews = false;
      // A read that fails has to be tried again.
      this.length ||= 1;
      const front = await frontOf(this.#context.db, this.#name);
      this.length = front?.length ?? 0;
      if (!front || front.length <= kept.count) return front;
      const dropped = await this.#context.commitLoop.write((db) => trimQueue(db, this.#name, kept.count));
      this.#refusals = 0;
      this.#noteDropped(dropped, "tooMany");
    }
  }

  async #drop(front: QueueFront, count: number, reason: DropReason, failure?: DeliveryFailure): Promise<void> {
    await this.#context.commitLoop.write((transaction) => removeFromFront(transaction, front, count));
    this.length = front.length - count;
    this.#refusals = 0;
    this.#noteDropped(count, reason, failure);
  }

  #noteDropped(count: number, reason: DropReason, failure?: DeliveryFailure): void {
    const { metrics, log } = this.#context;
    metrics.dropped.inc({ target: this.#name, reason }, count);
    const last = failure ? ` (${failure.problem})` : "";
    log.warn(`dropped ${plural(count, "notification")} for ${this.#name}: ${whyDropped[reason]}${last}`);
  }

  /** A reload that changes the target ends the pause. */
  async #backOff({ problem, retryAfterMs = 0 }: DeliveryFailure, tried: NotificationTarget | undefined): Promise<void> {
    const { commitLoop, log, stopping } = this.#context;
    if (problem !== this.#lastProblem) log.warn(`could not notify ${this.#name}: ${problem}; trying again`);
    this.#lastProblem = problem;
    const backOffMs = Math.min(pauseMs.first * 2 ** this.#failures++, pauseMs.longest);
    const dueAt = performance.now() + Math.max(backOffMs, Math.min(retryAfterMs, pauseMs.longestAskedFor));
    while (performance.now() < dueAt && !stopping.aborted) {
      await sleep(Math.min(tickMs, dueAt - performance.now()), undefined, { signal: stopping }).catch(() => {});
      if (this.#target?.url !== tried?.url || this.#target?.format !== tried?.format) {
        [this.#failures, this.#refusals] = [0, 0];
        return;
      }
      if (this.#hasNews && commitLoop.isServing && !stopping.aborted) await this.#readFront().catch(() => {});
    }
  }
}

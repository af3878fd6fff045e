import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { targetsWithNotifications } from "../../storage/state/notifications.ts";
import type { Database } from "../../storage/state/tables.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import { NotificationMetrics } from "./metrics.ts";
import { type SenderContext, TargetQueue } from "./target-queue.ts";

const tickMs = 250;

/** Sends the stored notifications while this server leads. Each target has a queue of its own, so none waits for another. */
export class NotificationSender {
  readonly metrics = new NotificationMetrics(() => this.#queueLengths());
  readonly #context: SenderContext;
  readonly #queues = new Map<string, TargetQueue>();
  readonly #stopping = new AbortController();
  #origin = "";
  #resuming: Promise<void> | undefined;
  /** An earlier leader, or a commit that only seemed to fail, may have stored some. */
  #mayHaveMissed = false;

  constructor(commitLoop: CommitLoop, db: Database, log: Logger) {
    const stopping = this.#stopping.signal;
    setMaxListeners(0, stopping);
    this.#context = { commitLoop, db, origin: () => this.#origin, metrics: this.metrics, log, stopping };
    commitLoop.on("committed", ({ notifications }) => {
      for (const { target } of notifications) this.#wake(target);
    });
  }

  /** Nothing is sent before the server knows its own address, to which each notification links. */
  start(origin: string): void {
    this.#origin = origin;
    const resume = (): void => {
      this.#mayHaveMissed = true;
      this.#resuming ??= this.#resume();
    };
    this.#context.commitLoop.beforeServing(resume);
    resume();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#resuming, ...[...this.#queues.values()].map(({ idle }) => idle)]);
  }

  /** The server does not wait for this before it serves. */
  async #resume(): Promise<void> {
    const { commitLoop, db, stopping: signal } = this.#context;
    while (this.#mayHaveMissed && (await sleep(tickMs, true, { signal }).catch(() => false))) {
      if (!commitLoop.isServing) continue;
      this.#mayHaveMissed = false;
      try {
        for (const target of [...(await targetsWithNotifications(db)), ...this.#queues.keys()]) this.#wake(target);
      } catch {
        // The commit loop reports a database that is away.
        this.#mayHaveMissed = true;
      }
    }
    this.#resuming = undefined;
  }

  #wake(target: string): void {
    if (!this.#origin || this.#stopping.signal.aborted) return;
    getOrAdd(this.#queues, target, () => new TargetQueue(target, this.#context)).wake();
  }

  #queueLengths(): Map<string, number> {
    const { isServing, settings } = this.#context.commitLoop;
    const waiting = [...this.#queues].flatMap(([target, { length }]) => (length > 0 ? target : []));
    const targets = isServing ? [...Object.keys(settings.notifications), ...waiting] : [];
    return new Map(targets.map((target) => [target, this.#queues.get(target)?.length ?? 0]));
  }
}

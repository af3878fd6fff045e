import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { Rejection } from "../../model/errors.ts";
import { removeOldApps, removeOldContainers, removeOldLogBlobs } from "../../storage/state/retention.ts";
import { removeOldSmallLogs } from "../../storage/state/small-logs.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { BlobCollector } from "../blobs/blob-collector.ts";
import type { SharedCache } from "../blobs/shared-cache.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { CommitLoop } from "./commit-loop.ts";
import type { State } from "./state.ts";

const tickMs = 1000;
const never = Number.NEGATIVE_INFINITY;
const longestPauseMs = 600_000;
/** Only a crash or an old state leaves a blob without its row, so a look at them all is seldom needed. */
const sweepEveryMs = 86_400_000;

const isFullDisk = (error: unknown): boolean => error instanceof Rejection && error.code === "diskFull";

/** Applies `retention` and runs the cache's cleaner: at each takeover, and then every few minutes. */
export class Janitor {
  readonly #commitLoop: CommitLoop;
  readonly #cache: SharedCache;
  readonly #outputs: Outputs;
  readonly #blobs: BlobCollector;
  readonly #state: Pick<State, "isSound" | "withReserve">;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  readonly #done: Promise<void>;

  constructor(
    commitLoop: CommitLoop,
    cache: SharedCache,
    outputs: Outputs,
    blobs: BlobCollector,
    state: Pick<State, "isSound" | "withReserve">,
    log: Logger,
  ) {
    this.#commitLoop = commitLoop;
    this.#cache = cache;
    this.#outputs = outputs;
    this.#blobs = blobs;
    this.#state = state;
    this.#log = log;
    this.#done = this.#work(this.#stopping.signal);
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#done;
  }

  async #work(signal: AbortSignal): Promise<void> {
    let [tidiedAt, sweptAt] = [never, never];
    let [servedMs, needsReserve] = [0, false];
    let term = new AbortController();
    signal.addEventListener("abort", () => term.abort());
    this.#commitLoop.on("deposed", () => {
      term.abort();
      [term, tidiedAt, sweptAt] = [new AbortController(), never, never];
    });
    // The pause is worked out afresh each second, because a reload can shorten it.
    while (await sleep(tickMs, true, { signal }).catch(() => false)) {
      if (!this.#commitLoop.isServing || !this.#state.isSound) continue;
      // Counted in ticks, so that a server which was paused has not served meanwhile.
      servedMs += tickMs;
      const { retention, cache } = this.#commitLoop.settings;
      const now = performance.now();
      if (now - tidiedAt < Math.min(longestPauseMs, ...Object.values(retention), cache.staleAfterMs)) continue;
      tidiedAt = now;
      const tidy = async (): Promise<void> => {
        let mayBeOld = false;
        if (now - sweptAt >= sweepEveryMs) {
          const { signal: deposed } = term;
          const found = await this.#sweep(deposed);
          if (found !== undefined && !deposed.aborted) sweptAt = now;
          mayBeOld = found !== 0;
        }
        // What has expired in an old state may be in use in the right one.
        await (mayBeOld ? this.#blobs.deferring(() => this.#tidy()) : this.#tidy());
        await this.#blobs.passTime(servedMs);
        servedMs = 0;
      };
      try {
        // The reserve is lent only when it is needed, since another program could take the space meanwhile.
        await (needsReserve ? this.#state.withReserve(tidy) : tidy());
        needsReserve = false;
      } catch (error) {
        this.#log.warn({ err: error }, "could not remove old records");
        if (isFullDisk(error) && !needsReserve) tidiedAt = never;
        needsReserve = isFullDisk(error);
      }
    }
  }

  /** How many new orphans there are, or nothing if that is not known. Retention goes on while S3 is away. */
  #sweep(signal: AbortSignal): Promise<number | undefined> {
    return this.#blobs.sweep(signal).catch((err) => {
      if (isFullDisk(err)) throw err;
      this.#log.warn({ err }, "could not look for orphans");
      return undefined;
    });
  }

  async #tidy(): Promise<void> {
    const { retention } = this.#commitLoop.settings;
    const { clock } = this.#commitLoop;
    await this.#cache.clean();
    const endedBefore = clock.dateBefore(retention.appsMs);
    await this.#inBatches((db) => removeOldApps(db, endedBefore));
    await this.#inBatches((db) => removeOldContainers(db, endedBefore));
    await this.#outputs.removeOld(
      clock.dateBefore(Math.min(retention.outputsMs, retention.appsMs)),
      this.#stopping.signal,
    );
    const shippedBefore = clock.dateBefore(Math.min(retention.logsMs, retention.appsMs));
    await this.#inBatches((db) => removeOldSmallLogs(db, shippedBefore));
    await this.#inBatches(
      (db) => removeOldLogBlobs(db, shippedBefore),
      (checksums) => this.#blobs.collect(checksums),
    );
  }

  async #inBatches<Row>(
    remove: (db: Database) => Promise<Row[]>,
    afterCommit?: (rows: Row[]) => Promise<void>,
  ): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      const rows = await this.#commitLoop.write(remove);
      if (rows.length === 0) return;
      await afterCommit?.(rows);
    }
  }
}

import { setTimeout as sleep } from "node:timers/promises";

/** How long a download is retried, counted from the first fault since it last made progress. */
const retryWindowMs = 120_000;
/** A server that asks for a longer pause than this is taken to refuse. */
const longestRetryAfterMs = 600_000;
const pauseMs = { first: 250, longest: 10_000, longestForOwnServer: 1000 };

/** A transient fault: one after which the same request may well succeed. */
export class TransientFault extends Error {
  /** The pause that the server has asked for. */
  readonly retryAfterMs: number;
  /** The cluster's own server is away. That is waited out for any time, since nothing else could run meanwhile. */
  readonly isOwnServer: boolean;

  constructor(message: string, { retryAfterMs = 0, isOwnServer = false } = {}) {
    super(message);
    this.retryAfterMs = retryAfterMs;
    this.isOwnServer = isOwnServer;
  }
}

/** A date is compared with the same reply's, since this machine's clock may differ from the server's. */
export function retryAfterMsIn(headers: { "retry-after"?: string; date?: string }): number {
  const { "retry-after": asked = "", date = "" } = headers;
  const ms = /^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.parse(date);
  return Math.max(ms || 0, 0);
}

/** The rest of the same bytes, from this offset on. Nothing, if the source cannot promise that they are the same. */
export type Resume = (offset: number) => Promise<AsyncIterable<Buffer> | undefined>;

/** The retry policy of one download, through all its requests. The signal ends any pause at once. */
export class DownloadRetryPolicy {
  readonly #signal: AbortSignal;
  readonly #onFirstFault: (fault: TransientFault) => void;
  #failingSince: number | undefined;
  #nextPauseMs = pauseMs.first;
  #furthest = 0;

  constructor(signal: AbortSignal, onFirstFault: (fault: TransientFault) => void = () => {}) {
    this.#signal = signal;
    this.#onFirstFault = onFirstFault;
  }

  /** For one of the several files of a download, whose progress is counted from its own first byte. */
  forPart(): DownloadRetryPolicy {
    return new DownloadRetryPolicy(this.#signal, this.#onFirstFault);
  }

  /** Repeats the attempt after each TransientFault. When time is up it throws a plain error, which nobody retries. */
  async run<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await this.#waitOut(error);
      }
    }
  }

  /** Bytes that go on after a TransientFault. If they cannot, it is thrown, and a `run` around them starts them again. */
  async *resuming(first: AsyncIterable<Buffer>, resume?: Resume): AsyncIterable<Buffer> {
    for (let bytes = first, position = 0; ; ) {
      try {
        for await (const chunk of bytes) {
          position += chunk.length;
          this.#reach(position);
          yield chunk;
        }
        return;
      } catch (error) {
        if (!resume) throw error;
        await this.#waitOut(error);
        const rest = await this.run(() => resume(position));
        if (!rest) throw error;
        bytes = rest;
      }
    }
  }

  /** Bytes that are read for the second time are no progress, or a download that always breaks would never end. */
  #reach(position: number): void {
    if (position <= this.#furthest) return;
    this.#furthest = position;
    this.#failingSince = undefined;
    this.#nextPauseMs = pauseMs.first;
  }

  async #waitOut(error: unknown): Promise<void> {
    this.#signal.throwIfAborted();
    if (!(error instanceof TransientFault)) throw error;
    const { message, retryAfterMs, isOwnServer } = error;
    if (this.#nextPauseMs === pauseMs.first) this.#onFirstFault(error);
    if (!isOwnServer) {
      this.#failingSince ??= performance.now();
      const waitedMs = performance.now() - this.#failingSince;
      if (waitedMs >= retryWindowMs) throw new Error(`${message} (tried for ${Math.round(waitedMs / 1000)} s)`);
      if (retryAfterMs > longestRetryAfterMs)
        throw new Error(`${message}, and asks for a pause of ${Math.round(retryAfterMs / 1000)} s`);
    }
    // Spread out, so that nodes which failed together do not return together.
    const backOffMs = Math.min(this.#nextPauseMs, isOwnServer ? pauseMs.longestForOwnServer : pauseMs.longest);
    this.#nextPauseMs = backOffMs * 2;
    const ms = Math.min(retryAfterMs, longestRetryAfterMs) + backOffMs * (0.5 + Math.random() / 2);
    await sleep(ms, undefined, { signal: this.#signal });
  }
}

import { open } from "node:fs/promises";
import { finished, pipeline } from "node:stream/promises";
import { DownloadRetryPolicy } from "../../system/http/retries.ts";
import { chunkBytes } from "../../util/streams.ts";
import type { OpenedOrigin, Origin } from "./origin.ts";

interface Reading {
  signal: AbortSignal;
  isCached?: (version: string) => boolean;
  /** Told when a wait begins. */
  onFault?: (fault: Error) => void;
}

/** Retries after a passing fault. `use` runs again from the first byte whenever the source cannot resume. */
export function readOrigin<T>(
  origin: Origin,
  { signal, isCached = () => false, onFault }: Reading,
  use: (opened: OpenedOrigin) => Promise<T>,
): Promise<T> {
  return scoped(signal, (whole) => {
    const retries = new DownloadRetryPolicy(whole, onFault);
    return retries.run(() => scoped(whole, async (attempt) => use(await origin.open(attempt, isCached, retries))));
  });
}

/** The task's signal also fires when it is over. After a failure of the disk, nothing else would stop the source. */
export async function scoped<T>(outer: AbortSignal, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  outer.throwIfAborted();
  const own = new AbortController();
  const abort = (): void => own.abort(outer.reason);
  outer.addEventListener("abort", abort);
  try {
    return await task(own.signal);
  } finally {
    outer.removeEventListener("abort", abort);
    own.abort();
  }
}

export async function writeDownload(bytes: AsyncIterable<Buffer>, path: string, signal: AbortSignal): Promise<void> {
  // Opened first: after an early failure, a stream that was still opening could create the file while its folder is removed.
  const file = (await open(path, "w", 0o600)).createWriteStream({ highWaterMark: chunkBytes });
  // On Node 24, the pipeline alone reports a failed write only when the source has more to say.
  await Promise.all([pipeline(bytes, file, { signal }), finished(file)]);
}

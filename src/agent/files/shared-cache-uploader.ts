import { createReadStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { sourceName } from "../../config/job/sources.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { describeSource, type FileSource, type LaunchFile } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { DownloadRetryPolicy, TransientFault } from "../../system/http/retries.ts";
import { messageOf, present } from "../../util/errors.ts";
import { chunkBytes, fingerprintOf, firstBytes } from "../../util/streams.ts";
import { type ServerAccess, shareFile } from "../link/server-access.ts";
import { readOrigin, writeDownload } from "./downloads.ts";
import { contentOf } from "./manifest.ts";
import type { NodeCache, NodeCacheEntry } from "./node-cache.ts";
import type { Origin } from "./origin.ts";

const remembered = 10_000;

/** Uploads the files that ask to be shared, one at a time. No container waits for an upload, or fails because of one. */
export class SharedCacheUploader {
  readonly #cache: NodeCache;
  readonly #server: ServerAccess;
  readonly #log: Logger;
  /** An application's containers mostly name the same files. */
  readonly #seen = new Set<string>();
  #queue = Promise.resolve();

  constructor(cache: NodeCache, server: ServerAccess, log: Logger) {
    this.#cache = cache;
    this.#server = server;
    this.#log = log;
  }

  share(file: LaunchFile, { id, appId, user }: LaunchOrder, origin: Origin, entry: NodeCacheEntry): void {
    const identity = `${appId} ${file.share} ${origin.name}`;
    if (this.#seen.has(identity)) return;
    if (this.#seen.size >= remembered) this.#seen.clear();
    this.#seen.add(identity);
    const done = new AbortController();
    this.#cache.keep(entry, done.signal);
    this.#queue = this.#queue
      .then(() => this.#share(file, { container: id, user }, origin, entry, done.signal))
      .catch((error) => {
        const what = `${describeSource(file.source)} of ${appId}`;
        this.#log.warn(`did not put ${what} in the shared cache: ${messageOf(error)}`);
      })
      .finally(() => done.abort());
  }

  async #share(
    file: LaunchFile,
    owner: { container: string; user: string },
    origin: Origin,
    entry: NodeCacheEntry,
    signal: AbortSignal,
  ): Promise<void> {
    const { source, share, unpack } = file;
    if (origin.isFolder) throw new Error("it is a folder");
    const offer = { ...owner, name: sourceName(source) };
    if (source.kind === "webhdfs" && origin.sha256) {
      const stored = { ...offer, public: String(share === "public"), path: source.path };
      const key = origin.sha256;
      return void (await patiently(signal, () => shareFile(this.#server, key, stored)));
    }
    // The node keeps an archive's members, and not the archive, so that is read again.
    const folder = unpack.kind === "none" ? undefined : this.#cache.newFolder();
    try {
      const path = folder ? join(folder, "download") : contentOf(entry.folder);
      const read = () => createReadStream(path, { highWaterMark: chunkBytes });
      if (folder) {
        await readOrigin(origin, { signal }, ({ bytes }) =>
          writeDownload(firstBytes(present(bytes, "bytes that are not cached"), limits.uploadBytes + 1), path, signal),
        );
      }
      const seen = await fingerprintOf(read());
      const isPublic =
        share === "public" && (await (origin.mayAllRead?.(signal).catch(() => false) ?? mayAllRead(source)));
      const query = { ...offer, public: String(isPublic), size: String(seen.size) };
      await patiently(signal, async () => {
        if (!(await shareFile(this.#server, seen.sha256, query)))
          await shareFile(this.#server, seen.sha256, query, read());
      });
    } finally {
      if (folder) await this.#cache.discard(folder);
    }
  }
}

/** Outlasts a restart of the server. Unlike a container, an upload does not wait for ever, since its file cannot be evicted. */
function patiently<T>(signal: AbortSignal, call: () => Promise<T>): Promise<T> {
  return new DownloadRetryPolicy(signal).run(() =>
    call().catch((error) => {
      throw error instanceof TransientFault
        ? new TransientFault(error.message, { retryAfterMs: error.retryAfterMs })
        : error;
    }),
  );
}

/** False wherever the node cannot tell. */
async function mayAllRead(source: FileSource): Promise<boolean> {
  if (source.kind === "http") {
    const { username, password, search } = new URL(source.url);
    return username + password + search === "";
  }
  if (source.kind !== "nodeFile") return false;
  const path = await realpath(source.path).catch(() => undefined);
  const allows = async (path: string, bit: number): Promise<boolean> =>
    ((await stat(path)).mode & bit) !== 0 && (path === "/" || (await allows(dirname(path), 0o001)));
  return path !== undefined && allows(path, 0o004).catch(() => false);
}

import { setMaxListeners } from "node:events";
import { lstatSync } from "node:fs";
import { basename, join } from "node:path";
import type { Logger } from "pino";
import type { LaunchOrder } from "../../model/container.ts";
import type { HdfsMap } from "../../model/hdfs.ts";
import { describeSource, isWildcard, type LaunchFile } from "../../model/launch.ts";
import { isDiskFull } from "../../system/errors.ts";
import { DownloadRetryPolicy } from "../../system/http/retries.ts";
import { forEachConcurrently } from "../../util/concurrency.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import type { JobIdentity } from "../drivers/driver.ts";
import type { ServerAccess } from "../link/server-access.ts";
import { Copier, entryOrigin } from "./copies.ts";
import { Fetcher } from "./fetcher.ts";
import { fileOrigin } from "./file-origin.ts";
import { HttpOrigins } from "./http-origin.ts";
import { link, linkIntoOwnFolders, linkMembers } from "./links.ts";
import { contentOf } from "./manifest.ts";
import type { NodeCache, NodeCacheEntry } from "./node-cache.ts";
import type { Origin } from "./origin.ts";
import { S3Access } from "./s3-access.ts";
import { s3Origin } from "./s3-origin.ts";
import { SharedCacheUploader } from "./shared-cache-uploader.ts";
import { blobOrigin, outputOrigin, webHdfsOrigin } from "./store-origins.ts";
import { hdfsOrigin } from "./webhdfs-origin.ts";

const filesAtOnce = 4;

/** How one container reaches the file systems outside the cluster. */
interface Outside {
  s3: S3Access;
  hdfs: HdfsMap;
}

/** Puts containers' files in their working folders, from the node's cache. */
export class Localiser {
  readonly #cache: NodeCache;
  readonly #server: ServerAccess;
  readonly #fetcher: Fetcher;
  readonly #uploader: SharedCacheUploader;
  readonly #log: Logger;
  readonly #allowedBuckets: readonly string[] | undefined;
  readonly #http = new HttpOrigins();

  /** Without `allowedBuckets`, jobs may read any bucket with the agent's credentials. */
  constructor(cache: NodeCache, server: ServerAccess, log: Logger, allowedBuckets?: readonly string[]) {
    this.#allowedBuckets = allowedBuckets;
    this.#cache = cache;
    this.#server = server;
    this.#log = log;
    this.#fetcher = new Fetcher(cache);
    this.#uploader = new SharedCacheUploader(cache, server, log);
  }

  /** Keeps entries until the signal fires: for a container that an earlier agent started. */
  keep(entryIds: readonly string[], until: AbortSignal): void {
    setMaxListeners(0, until);
    for (const id of entryIds) this.#cache.keep(id, until);
  }

  /** The folders among these entries. A container reaches them by a symbolic link, and a file by a hard one. */
  linkedFolders(entryIds: readonly string[]): string[] {
    return entryIds
      .map((id) => contentOf(this.#cache.folderOf(id)))
      .filter((content) => lstatSync(content, { throwIfNoEntry: false })?.isDirectory());
  }

  /** Returns the entries, which are kept until `ended` fires. The error names the file and the cause. */
  async localise(
    order: LaunchOrder,
    identity: JobIdentity,
    { secrets, hdfs }: { secrets: Readonly<Record<string, string>>; hdfs: HdfsMap },
    workFolder: string,
    stopping: AbortSignal,
    ended: AbortSignal,
  ): Promise<string[]> {
    const failure = new AbortController();
    const signal = AbortSignal.any([stopping, failure.signal]);
    const outside = { s3: new S3Access(order.launch.env, secrets, this.#allowedBuckets), hdfs };
    const used = new Set<string>();
    const keep = (entry: NodeCacheEntry): NodeCacheEntry => {
      if (!used.has(entry.id)) this.keep([entry.id], ended);
      used.add(entry.id);
      return entry;
    };
    const attempt = (file: LaunchFile, step: () => Promise<unknown>): Promise<unknown> =>
      step().catch((error) => {
        const cause = isDiskFull(error) ? "the node's disk is full" : messageOf(error);
        const message = `could not get ${JSON.stringify(file.path)} from ${describeSource(file.source)}: ${cause}`;
        // The code tells a fault of the node's own disk from one of the job's.
        failure.abort(Object.assign(new Error(message), codeOf(error) && { code: codeOf(error) }));
      });
    const toCopy = new Map<LaunchFile, NodeCacheEntry>();
    const wildcards = new Map<LaunchFile, string>();
    const fetch = async (file: LaunchFile): Promise<void> => {
      const entry = keep(await this.#obtain(file, order, identity, outside, signal));
      const [content, target] = [contentOf(entry.folder), join(workFolder, file.path)];
      if (file.copy) toCopy.set(file, entry);
      else if (isWildcard(order.launch, file)) wildcards.set(file, content);
      else if (file.ownFolders) await linkIntoOwnFolders(content, target, signal);
      else await link(content, target);
    };
    await forEachConcurrently(order.launch.files, filesAtOnce, async (file) => {
      if (!signal.aborted) await attempt(file, () => fetch(file));
    });
    for (const file of order.launch.files) {
      const folder = wildcards.get(file);
      if (folder && !signal.aborted) await attempt(file, () => linkMembers(folder, workFolder));
    }

    const copier = new Copier(workFolder, identity.account, signal);
    const copy = async ({ path, copy }: LaunchFile, entry: NodeCacheEntry): Promise<void> => {
      await copier.copy(entry, path, copy?.executable ? 0o755 : 0o644);
      if (!copy?.extract) return;
      const isGzip = copy.extract === "gzip";
      const unpack = { kind: isGzip ? "none" : "archive" } as const;
      const request = {
        origin: entryOrigin(entry, isGzip),
        unpack,
        sha256: null,
        user: order.user,
        owner: identity.cacheOwner,
      };
      await copier.copy(keep(await this.#fetcher.obtain(request, signal)), isGzip ? basename(path, ".gz") : "", 0o644);
    };
    for (const file of order.launch.files) {
      const entry = toCopy.get(file);
      if (entry && !signal.aborted) await attempt(file, () => copy(file, entry));
    }
    signal.throwIfAborted();
    return [...used];
  }

  async #obtain(
    file: LaunchFile,
    order: LaunchOrder,
    identity: JobIdentity,
    outside: Outside,
    signal: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const onFault = ({ message }: Error): void =>
      this.#log.warn(`${order.id} waits for ${describeSource(file.source)}: ${message}; trying again`);
    const origin = await new DownloadRetryPolicy(signal, onFault).run(() =>
      this.#locate(file, order, identity, outside, signal),
    );
    const request = {
      origin,
      unpack: file.unpack,
      sha256: file.sha256,
      user: order.user,
      owner: identity.cacheOwner,
      onFault,
    };
    const entry = await this.#fetcher.obtain(request, signal);
    if (file.share) this.#uploader.share(file, order, origin, entry);
    return entry;
  }

  async #locate(
    { source, copy }: LaunchFile,
    { id, appId, user }: LaunchOrder,
    { reader }: JobIdentity,
    { s3, hdfs }: Outside,
    signal: AbortSignal,
  ): Promise<Origin> {
    const asker = copy?.fresh ? id : appId;
    if (source.kind === "cache") return blobOrigin(source.key, this.#server);
    if (source.kind === "output") return outputOrigin(source, id, this.#server);
    if (source.kind === "http") return this.#http.origin(source.url, source.modifiedAt, asker);
    if (source.kind === "s3") return s3Origin(source, asker, user, s3);
    if (source.kind === "hdfs") return hdfsOrigin(source, hdfs, user, signal);
    if (source.kind === "webhdfs") return webHdfsOrigin(source, user, this.#server, signal);
    return fileOrigin(source.path, source.modifiedAt, asker, reader, signal);
  }
}

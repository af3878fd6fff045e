import { resolve } from "node:path";
import { forEachConcurrently } from "../util/concurrency.ts";
import { codeOf, messageOf } from "../util/errors.ts";
import { requireFitsInCache, totalsOnly } from "./cache-capacity.ts";
import { type Checksum, ChecksumStore } from "./checksum-store.ts";
import type { CreelApi } from "./creel-api.ts";
import type { CachedFile, CacheEntry, CacheListing, FileOptions, Job, PutOptions } from "./creel-types.ts";
import { CreelError, isOutage } from "./errors.ts";
import { LocalContent, type Look } from "./local-content.ts";
import { ChangedWhileRead } from "./local-files.ts";
import { isLocalPath } from "./local-path.ts";
import type { RetryPolicy } from "./retry-policy.ts";
import { releaseEntry, useEntry } from "./shared-calls.ts";
import type { ApiRequest } from "./transport.ts";

type Entry = Exclude<NonNullable<Job["files"]>[number], string>;
type UploadOptions = Pick<PutOptions, "app" | "name" | "public">;

const uploadsAtOnce = 4;
/** The server answers only once the whole file is on its disk. */
const uploadTimeoutMs = 300_000;
const releaseTimeoutMs = 2000;

/** One call's work on local files. */
export class Uploads {
  readonly #api: CreelApi;
  readonly #options: FileOptions;
  readonly #retryPolicy: RetryPolicy;
  readonly #store: ChecksumStore;
  /** By key, so that equal files go up once. */
  readonly #paths = new Map<string, Promise<string>>();
  #cacheTotals: Promise<CacheListing> | undefined;

  static async run<T>(
    api: CreelApi,
    options: FileOptions,
    retryPolicy: RetryPolicy,
    work: (uploads: Uploads) => Promise<T>,
  ): Promise<T> {
    const store = await ChecksumStore.open(options.checksumFile);
    return work(new Uploads(api, options, retryPolicy, store)).finally(() => store.save());
  }

  private constructor(api: CreelApi, options: FileOptions, retryPolicy: RetryPolicy, store: ChecksumStore) {
    this.#api = api;
    this.#options = options;
    this.#retryPolicy = retryPolicy;
    this.#store = store;
  }

  /** The same job with checksums in place of local paths. Whatever is malformed is left for the server to refuse. */
  async forJob(app: string, job: Job): Promise<Job> {
    if (!Array.isArray(job.files)) return job;
    const files = [...job.files];
    // Every path is looked at first, so that a misspelt one is found before a long upload.
    const locals = await this.#localsAmong(files, (source) => this.#openToUpload(source));
    const held = new Set<string>();
    const uploading = forEachConcurrently(locals, uploadsAtOnce, async ({ position, entry, content }) => {
      const put = () =>
        this.#put(content, { app }, entry.sha256).catch((error) => {
          // An id can hold nothing once its job has ended, or after an hour unused. Submitting under it still works.
          if (codeOf(error) !== "conflict") throw error;
          return this.#put(content, {}, entry.sha256);
        });
      const { key } = await this.#namingFile(entry.source, put, position);
      held.add(key);
      files[position] = withKey(entry, content, key);
    });
    await uploading.catch(async (error) => {
      // The id would hold them for an hour.
      const signal = AbortSignal.timeout(releaseTimeoutMs);
      await forEachConcurrently([...held], uploadsAtOnce, (key) => releaseEntry(this.#api, app, key, { signal })).catch(
        () => {},
      );
      throw error;
    });
    return { ...job, files };
  }

  /** The same, with nothing uploaded. */
  async forPlan(job: Job): Promise<Job> {
    if (!Array.isArray(job.files)) return job;
    const files = [...job.files];
    for (const { position, entry, content } of await this.#localsAmong(files, (source) => this.#open(source)))
      files[position] = withKey(
        entry,
        content,
        (await this.#namingFile(entry.source, () => content.checksum(), position)).key,
      );
    return { ...job, files };
  }

  put(source: string, upload: UploadOptions, look?: Look): Promise<CachedFile> {
    return this.#namingFile(source, async () => this.#put(await this.#openToUpload(source, look), upload));
  }

  keyOf(source: string): Promise<string> {
    return this.#namingFile(source, async () => (await (await this.#open(source)).checksum()).key);
  }

  async #localsAmong(files: readonly (string | Entry)[], open: (source: string) => Promise<LocalContent>) {
    const locals: { position: number; entry: Entry; content: LocalContent }[] = [];
    for (const [position, written] of files.entries()) {
      const entry = typeof written === "string" ? { source: written } : written;
      if (typeof entry?.source !== "string" || !isLocalPath(entry.source)) continue;
      locals.push({
        position,
        entry,
        content: await this.#namingFile(entry.source, () => open(entry.source), position),
      });
    }
    return locals;
  }

  #open(source: string, look?: Look): Promise<LocalContent> {
    return LocalContent.open(source, this.#store, this.#options, look);
  }

  async #openToUpload(source: string, look?: Look): Promise<LocalContent> {
    const content = await this.#open(source, look);
    await requireFitsInCache(content.bytesToHash, () => {
      const call: ApiRequest = { method: "GET", path: "cache", query: totalsOnly, signal: this.#options.signal };
      this.#cacheTotals ??= this.#retryPolicy.call(() => this.#api.json<CacheListing>(call, "totals"));
      return this.#cacheTotals;
    });
    return content;
  }

  async #put(content: LocalContent, upload: UploadOptions, expected?: string): Promise<CachedFile> {
    const attempt = async (): Promise<CachedFile> => {
      const checksum = await content.checksum();
      const { key } = checksum;
      if (typeof expected === "string" && expected.toLowerCase() !== key) {
        throw new Error(`its bytes have the SHA-256 ${key}, and sha256 says ${JSON.stringify(expected)}`);
      }
      const path =
        this.#paths.get(key) ??
        this.#retryPolicy.call(async () => (await this.#find(key, upload)) ?? this.#send(content, checksum, upload));
      this.#paths.set(key, path);
      path.catch(() => this.#paths.get(key) === path && this.#paths.delete(key));
      return { key, path: await path };
    };
    try {
      return await attempt();
    } catch (error) {
      const isMismatch = codeOf(error) === "invalid" && messageOf(error).includes("SHA-256");
      if (!isMismatch && !(error instanceof ChangedWhileRead)) throw error;
      await content.lookAgain();
      return attempt();
    }
  }

  /** The entry's path, if nothing has to be sent. */
  async #find(key: string, upload: UploadOptions): Promise<string | null> {
    const options = this.#options;
    if (upload.public || upload.app === undefined) {
      const call: ApiRequest = { method: "GET", path: `cache/${key}`, signal: options.signal };
      const entry = await this.#api.json<CacheEntry>(call, "key").catch((error) => {
        if (codeOf(error) !== "notFound") throw error;
      });
      if (!entry || (upload.public && !entry.public)) return null;
    }
    // An admin also sees entries that only others may use. A use tells those apart, and puts off the entry's cleaning.
    return useEntry(this.#api, upload.app, key, options);
  }

  async #send(content: LocalContent, checksum: Checksum, upload: UploadOptions): Promise<string> {
    const call: ApiRequest = {
      method: "PUT",
      path: `cache/${checksum.key}`,
      query: { name: upload.name ?? content.cacheName, app: upload.app, public: upload.public || undefined },
      // A server that was to close the connection would do so on refusing, and the reset could overtake its reason.
      headers: { "content-length": String(checksum.size), connection: "keep-alive" },
      body: () => content.body(checksum),
      timeoutMs: uploadTimeoutMs,
      signal: this.#options.signal,
    };
    return (await this.#api.json<CacheEntry>(call, "key")).path;
  }

  /** Makes a failure name the file that caused it, and its place in `files`. */
  async #namingFile<T>(source: string, work: () => Promise<T>, position?: number): Promise<T> {
    try {
      return await work();
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      if (isOutage(error) || ["unauthenticated", "badResponse"].includes(codeOf(error) ?? "")) throw error;
      const culprit = (error as NodeJS.ErrnoException).path ?? resolve(this.#options.baseDir ?? ".", source);
      const problem = readFailures[codeOf(error) ?? ""] ?? messageOf(error);
      const { code = "invalid", status } = error instanceof CreelError ? error : {};
      const field = position === undefined ? "" : `files[${position}]: `;
      throw new CreelError(code, `${field}${JSON.stringify(culprit)}: ${problem}`, { status, cause: error });
    }
  }
}

function withKey(entry: Entry, content: LocalContent, key: string): Entry {
  return {
    ...entry,
    source: `sha256:${key}`,
    as: entry.as ?? content.baseName,
    ...(content.isFolder && { unpack: true }),
  };
}

const readFailures: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "there is no such file or folder",
  EACCES: "you may not read it",
};

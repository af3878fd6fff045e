import type { CallOptions } from "./connection.ts";
import type { CreelApi } from "./creel-api.ts";
import type { CachedFile, CacheListing, FileOptions, PutOptions } from "./creel-types.ts";
import { CreelError, refuseUnknownKeys } from "./errors.ts";
import { RetryPolicy } from "./retry-policy.ts";
import { releaseEntry, resolveName, useEntry } from "./shared-calls.ts";
import type { ApiRequest } from "./transport.ts";
import type { Uploads } from "./uploads.ts";

export const fileKeys = ["baseDir", "checksumFile", "onProgress", "onWarning", "signal"];
const entriesPerPage = 10_000;

/** The cluster's shared cache. A `keyOrPath` is a SHA-256, with or without `sha256:`, or else a local path. */
export class CacheClient {
  readonly #api: CreelApi;

  /** @internal Left out of the published types, which then need none of Node's. */
  constructor(api: CreelApi) {
    this.#api = api;
  }

  /** Uploads a local file, or a folder as a tar, unless this user may use those bytes already. */
  async put(path: string, options: PutOptions = {}): Promise<CachedFile> {
    refuseUnknownKeys("put's options", options, ["name", "public", "app", ...fileKeys]);
    const app = options.app && (await resolveName(this.#api, options.app, options));
    return this.#withLocal(path, options, (uploads) => uploads.put(path, { ...options, app }));
  }

  /** The entry's path in the file store, or null. A hit stays until it is released, or the application ends. */
  async use(id: string, keyOrPath: string, options: FileOptions = {}): Promise<string | null> {
    const app = await resolveName(this.#api, id, options);
    return useEntry(this.#api, app, await this.#keyOf(keyOrPath, options), options);
  }

  /** It is no error if the application does not hold the entry. */
  async release(id: string, keyOrPath: string, options: FileOptions = {}): Promise<void> {
    const app = await resolveName(this.#api, id, options);
    await releaseEntry(this.#api, app, await this.#keyOf(keyOrPath, options), options);
  }

  /** The totals of the whole cache, and the entries that this user may see, by key. */
  async list({ signal }: CallOptions = {}): Promise<CacheListing> {
    const entries: CacheListing["entries"] = [];
    for (let cursor: string | undefined; ; ) {
      const call: ApiRequest = { method: "GET", path: "cache", query: { limit: entriesPerPage, cursor }, signal };
      const page = await this.#api.json<CacheListing & { next: string | null }>(call, "totals");
      entries.push(...page.entries);
      if (!page.next) return { totals: page.totals, hidden: page.hidden, entries };
      cursor = page.next;
    }
  }

  /** Runs the cleaner now, and returns what it removed. With `all` it removes every entry that nothing holds, and with `mine` only yours. */
  async clean(
    options: CallOptions & { all?: boolean; mine?: boolean } = {},
  ): Promise<{ entries: number; bytes: number }> {
    refuseUnknownKeys("clean's options", options, ["all", "mine", "signal"]);
    const { all, mine, signal } = options;
    const route = mine ? { path: "cache/clean-mine" } : { path: "cache/clean", query: { all } };
    const call: ApiRequest = { method: "POST", ...route, repeatable: true, signal };
    return this.#api.json<{ entries: number; bytes: number }>(call, "bytes");
  }

  async #keyOf(keyOrPath: string, options: FileOptions): Promise<string> {
    refuseUnknownKeys("the options", options, fileKeys);
    const key = /^(?:sha256:)?([0-9a-f]{64})$/i.exec(keyOrPath)?.[1];
    if (key) return key.toLowerCase();
    if (/^sha256:/i.test(keyOrPath)) {
      throw new CreelError("invalid", `${JSON.stringify(keyOrPath)} is not a key, which has 64 hexadecimal digits`);
    }
    return this.#withLocal(keyOrPath, options, (uploads) => uploads.keyOf(keyOrPath));
  }

  async #withLocal<T>(path: string, options: FileOptions, work: (uploads: Uploads) => Promise<T>): Promise<T> {
    if (typeof path !== "string" || path === "") throw new CreelError("invalid", "give the path of a file or folder");
    return (await import("./uploads.ts")).Uploads.run(this.#api, options, new RetryPolicy(options), work);
  }
}

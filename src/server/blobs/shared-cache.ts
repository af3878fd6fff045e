import type { Cluster } from "../../core/cluster.ts";
import { authorize } from "../../model/authorize.ts";
import { type CacheEntry, type CacheEntryView, type CacheListing, cachePath } from "../../model/cache.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { requireAtMost } from "../../storage/blobs/blob-store.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { WithReserve } from "../engine/state.ts";
import type { Audit } from "../observe/audit.ts";
import type { CacheService, UploadOptions } from "../services.ts";
import type { Blobs } from "./blobs.ts";
import { SingleFlightUploads } from "./single-flight-uploads.ts";
import type { Space } from "./space.ts";

type Cleaned = { entries: number; bytes: number };

export class SharedCache implements CacheService {
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #blobs: Blobs;
  readonly #space: Space;
  readonly #withReserve: WithReserve;
  readonly #singleFlight = new SingleFlightUploads();

  constructor(commitLoop: CommitLoop, blobs: Blobs, space: Space, audit: Audit, withReserve: WithReserve) {
    this.#space = space;
    this.#withReserve = withReserve;
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#blobs = blobs;
    blobs.on("lost", (key) => void commitLoop.run(({ cache }) => cache.discard(key)).catch(() => {}));
    commitLoop.on("committed", ({ cacheEntries }) => {
      const removed = [...cacheEntries].flatMap(([key, entry]) => (entry ? [] : key));
      if (removed.length > 0) void blobs.collect(removed);
    });
  }

  async use({ user }: Caller, appId: string | undefined, key: string): Promise<string | undefined> {
    await this.#verify(key);
    return this.#commitLoop.run((cluster) => {
      if (appId !== undefined) requireLive(cluster, appId);
      const entry = cluster.cache.use({ key, appId, user });
      return entry && cachePath(entry);
    });
  }

  /** An admin's drops every user's, since anybody can make one under an application that never ends. */
  release(caller: Caller, appId: string, key: string): Promise<void> {
    const { user } = caller;
    const released = this.#commitLoop.run(({ cache }) =>
      authorize(caller, "cache.releaseForOthers", null)
        ? cache.releaseForEveryUser(appId, key)
        : cache.release({ key, appId, user }),
    );
    return this.#audit.record(caller, "cache.release", { key, app: appId }, released);
  }

  upload(caller: Caller, bytes: AsyncIterable<Buffer>, options: UploadOptions): Promise<CacheEntryView> {
    const details = { name: options.name, public: options.public };
    const uploaded = this.#upload(caller, bytes, options);
    return this.#audit.record(caller, "cache.upload", details, uploaded, ({ key, size }) => ({ key, bytes: size }));
  }

  /** An upload of bytes that the server has, for a user who is known to have read them. False when it has not. */
  adopt(caller: Caller, entry: Pick<CacheEntry, "key" | "size" | "name" | "public">): Promise<boolean> {
    const { key, size, name } = entry;
    requireName(name);
    const add = () => this.#commitLoop.run(({ cache }) => cache.add({ ...entry, user: caller.user }));
    const details = { name, public: entry.public, key, bytes: size };
    return this.#audit.record(caller, "cache.upload", details, this.#blobs.nameAgain(key, add), (isAdded) => isAdded);
  }

  async #upload(caller: Caller, bytes: AsyncIterable<Buffer>, options: UploadOptions): Promise<CacheEntryView> {
    const { user } = caller;
    const { name, key, size, appId } = options;
    try {
      requireName(name);
      requireAtMost(size ?? 0, limits.uploadBytes);
      this.#commitLoop.tell((cluster) => {
        if (appId !== undefined) requireLive(cluster, appId);
        // Whether others have these bytes must not show before this user has sent them.
        const entry = key === undefined ? undefined : cluster.cache.entries.get(key);
        if (size !== undefined && !(entry?.size === size && authorize(caller, "cache.use", entry)))
          cluster.cache.requireRoom(size, user);
      });
      const maxBytes = Math.min(limits.uploadBytes, this.#commitLoop.settings.cache.maxBytes);
      const add = (cluster: Cluster, blob: Pick<CacheEntry, "key" | "size">): CacheEntryView => {
        if (appId !== undefined) requireLive(cluster, appId);
        const entry = cluster.cache.add({ key: blob.key, size: blob.size, name, public: options.public, user });
        if (appId !== undefined) cluster.cache.refer({ key: entry.key, appId, user });
        return cluster.cache.view(entry);
      };
      const receive = (bytes: AsyncIterable<Buffer>): Promise<CacheEntryView> =>
        this.#space.store({ user, size }, bytes, { maxBytes, sha256: key }, ({ sha256, size }) =>
          this.#commitLoop.run((cluster) => add(cluster, { key: sha256, size })),
        );
      if (key === undefined) return await receive(bytes);
      // Jobs that are submitted together all miss. One user's then send the bytes once.
      return await this.#singleFlight.take(`${key} ${user}`, bytes, receive, () =>
        this.#commitLoop.run((cluster) => {
          const entry = cluster.cache.entries.get(key);
          return entry?.owners.includes(user) ? add(cluster, entry) : undefined;
        }),
      );
    } catch (error) {
      throw error instanceof Rejection
        ? new Rejection(error.code, `could not cache ${JSON.stringify(name)}: ${error.message}`)
        : error;
    }
  }

  async find(caller: Caller, key: string): Promise<CacheEntryView | undefined> {
    await this.#verify(key);
    return this.#commitLoop.run(({ cache }) => {
      const entry = cache.entries.get(key);
      return entry && authorize(caller, "cache.see", entry) ? cache.view(entry) : undefined;
    });
  }

  list(
    caller: Caller,
    { prefix = "", after = "", limit }: { prefix?: string; after?: string; limit: number },
  ): Promise<CacheListing> {
    return this.#commitLoop.run(({ cache }) => {
      const visible = [...cache.entries.values()].filter((entry) => authorize(caller, "cache.see", entry));
      const found = visible.filter(({ key }) => key > after && key.startsWith(prefix));
      const page = found.sort((a, b) => (a.key < b.key ? -1 : 1)).slice(0, limit);
      const { totals } = cache;
      const bytes = visible.reduce((left, { size }) => left - size, totals.bytesHeld);
      const hidden = { entries: totals.entries - visible.length, bytes };
      return { totals, hidden, entries: page.map((entry) => cache.view(entry)) };
    });
  }

  /** Resolves once the space is free. The server's own cleaning has no caller. */
  clean(all = false, caller?: Caller): Promise<Cleaned> {
    const clean = () => this.#clean((cache) => cache.clean(all));
    const cleaned = caller ? this.#withReserve(clean) : clean();
    return this.#audit.record(caller, "cache.clean", { all }, cleaned, (removed) => removed);
  }

  cleanOwn(caller: Caller): Promise<Cleaned> {
    const cleaned = this.#withReserve(() => this.#clean((cache) => cache.disown(caller.user)));
    return this.#audit.record(caller, "cache.clean", { mine: true }, cleaned, (removed) => removed);
  }

  async #clean(remove: (cache: Cluster["cache"]) => CacheEntry[]): Promise<Cleaned> {
    const removed = await this.#commitLoop.run(({ cache }) => remove(cache));
    await this.#blobs.collect(removed.map((entry) => entry.key));
    return { entries: removed.length, bytes: removed.reduce((sum, entry) => sum + entry.size, 0) };
  }

  /** A hit is a promise, so an entry whose bytes are gone or changed is discarded first. */
  async #verify(key: string): Promise<void> {
    if (this.#commitLoop.tell(({ cache }) => cache.entries.has(key))) await this.#blobs.isIntact(key);
  }
}

function requireName(name: string): void {
  if (!/^[^/\p{Cc}\p{Cs}]+$/u.test(name) || name === "." || name === ".." || Buffer.byteLength(name) > 255)
    throw new Rejection("invalid", "a name has 1 to 255 bytes, and no slash or control character");
}

function requireLive(cluster: Cluster, appId: string): void {
  if (cluster.ledger.apps.has(appId) || cluster.issued(appId)) return;
  throw new Rejection(
    "conflict",
    `${appId} is neither live nor an id that was issued in the last hour, so it can hold nothing in the cache`,
  );
}

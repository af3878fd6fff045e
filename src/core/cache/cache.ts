import { authorize } from "../../model/authorize.ts";
import {
  type CacheCounters,
  type CacheEntry,
  type CacheEntryView,
  type CacheReference,
  type CacheTotals,
  cachePath,
} from "../../model/cache.ts";
import { ordinaryUser } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { holderOf } from "../../model/job.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import type { Settings } from "../../model/settings.ts";
import { keptForOthers, mayTake, type SharedLimit, withReserve } from "../../model/shared-limits.ts";
import { present } from "../../util/errors.ts";
import type { Journal, Snapshot } from "../journal.ts";
import type { Timers } from "../timers.ts";
import { type Amount, type Holding, Holdings, measures } from "./holdings.ts";
import { identityOf, References } from "./references.ts";

const freshForMs = 3_600_000;

export interface Surroundings {
  readonly ledger: { readonly settings: Settings };
  readonly timers: Pick<Timers, "date" | "dateBefore">;
  readonly journal: Journal;
}

export interface Upload extends Pick<CacheEntry, "key" | "size" | "name" | "public"> {
  user: string;
}

/**
 * Which job files the cluster keeps, and for whom. The bytes are blobs, which the server removes once no row names
 * them. Since `use` and the cleaner are both steps of the core, neither can come between the other's check and act.
 */
export class Cache {
  readonly #context: Surroundings;
  readonly #entries = new Map<string, CacheEntry>();
  readonly #counters: CacheCounters;
  /** Made by `use`, and stored. They outlast a damaged entry, so that they hold its replacement. */
  readonly #used = new References();
  /** The files in live applications' submissions, and in named jobs' versions. They cannot be released, and follow from the stored submissions. */
  readonly #needed = new References();
  readonly #holdings = new Holdings();

  constructor(context: Surroundings, { cache, apps, jobs }: Snapshot) {
    this.#context = context;
    this.#counters = { ...cache.counters };
    for (const reference of cache.references) this.#used.add(reference);
    for (const { record, specs } of apps) {
      // Its job holds the files of each version for as long as that is kept.
      if (record.isOfJob && record.workload.kind === "service") continue;
      const files = [...specs.values()].flatMap(({ launch }) => cachedFiles(launch));
      for (const { key } of files) this.#needed.add({ key, appId: record.id, user: record.user });
    }
    for (const { record, definitions } of jobs)
      for (const [version, { spec }] of definitions)
        for (const { key } of cachedFiles(spec.launch))
          this.#needed.add({ key, appId: holderOf(record.name, version), user: record.user });
    for (const entry of cache.entries) this.#insert(entry);
  }

  get totals(): CacheTotals {
    return {
      ...this.#counters,
      entries: this.#entries.size,
      bytesHeld: this.#holdings.total.all.bytes,
      maxBytes: this.#settings.maxBytes,
    };
  }

  /** To be read, never changed. */
  get entries(): ReadonlyMap<string, Readonly<CacheEntry>> {
    return this.#entries;
  }

  /** Those who have anything in the cache. */
  get users(): Iterable<string> {
    return this.#holdings.byUser.keys();
  }

  bytesOf(user: string): number {
    return this.#holdings.of(user).all.bytes;
  }

  view(entry: Readonly<CacheEntry>): CacheEntryView {
    const all = [...this.#used.to(entry.key), ...this.#needed.to(entry.key)];
    const references = [
      ...new Map(all.map((each) => [identityOf(each), { appId: each.appId, user: each.user }])).values(),
    ];
    return { ...entry, owners: [...entry.owners], path: cachePath(entry), references };
  }

  /** Another user's private entry is a miss like any other, so that nobody learns what the cluster holds. */
  use({ key, user, appId }: Omit<CacheReference, "appId"> & { appId?: string }): Readonly<CacheEntry> | undefined {
    const entry = this.#usable(key, user);
    if (!entry) this.#count({ misses: 1 });
    else if (appId !== undefined && !this.#used.has({ key, appId, user })) this.#countHit(entry);
    if (entry && appId !== undefined) this.refer({ key, appId, user });
    else if (entry) this.#touch(key);
    return entry;
  }

  /** Call at a submission. A file that was neither uploaded for it nor used by it yet is one more hit. */
  countNamedFiles(appId: string, launch: LaunchSpec): void {
    const counted = new Set(this.#used.of(appId).map(({ key }) => key));
    for (const { key } of cachedFiles(launch)) {
      const entry = this.#entries.get(key);
      if (entry && !counted.has(key)) this.#countHit(entry);
      counted.add(key);
    }
  }

  /** A use that is not counted: that of the application for which the entry has just been uploaded. */
  refer(reference: CacheReference): void {
    this.#used.add(reference);
    this.#context.journal.cacheReferences.set(identityOf(reference), { reference, held: true });
    this.#touch(reference.key);
  }

  release(reference: CacheReference): void {
    if (this.#drop(reference)) this.#count({ releases: 1 });
  }

  releaseForEveryUser(appId: string, key: string): void {
    for (const reference of this.#used.of(appId)) if (reference.key === key) this.release(reference);
  }

  releaseUsedBy(appId: string, user: string): void {
    for (const reference of this.#used.of(appId)) if (reference.user === user) this.#drop(reference);
  }

  /** Throws unless the user may use every cached file of the submission. */
  requireFiles(launch: LaunchSpec, user: string): void {
    const missing = cachedFiles(launch).find(({ key }) => !this.#usable(key, user));
    if (!missing) return;
    const file = `sha256:${missing.key} (for ${JSON.stringify(missing.path)})`;
    throw new Rejection("invalid", `files: the cache has no ${file} that user ${user} may use; upload it first`);
  }

  holdFiles(appId: string, user: string, launch: LaunchSpec): void {
    for (const { key } of cachedFiles(launch)) {
      this.#needed.add({ key, appId, user });
      this.#touch(key);
    }
  }

  /** Call when the application has ended, or its id has run out unused. */
  releaseAll(appId: string): void {
    for (const reference of this.#used.of(appId)) this.#drop(reference);
    for (const reference of this.#needed.of(appId)) {
      this.#needed.remove(reference);
      this.#touch(reference.key);
    }
  }

  /** Throws when the user could not hold a new entry of this size, even with every idle one gone. */
  requireRoom(size: number, user: string): void {
    const { maxBytes } = this.#settings;
    if (size > maxBytes) {
      throw new Rejection(
        "cacheFull",
        `it is ${formatBytes(size)}, and the whole cache only ${formatBytes(maxBytes)}; raise cache.maxSize`,
      );
    }
    const [all, own] = [this.#holdings.total.held, this.#holdings.of(user).held];
    const advice = `${keptForOthers}. Wait for them to end, or kill some`;
    if (!mayTake(this.#limits.bytes, all.bytes, own.bytes, size)) {
      const problem = `it needs ${formatBytes(size)}, but live applications hold ${formatBytes(all.bytes)} of the cache's ${formatBytes(maxBytes)}`;
      const whose = `those of user ${user} hold ${formatBytes(own.bytes)}`;
      throw new Rejection("cacheFull", `${problem}, and ${whose}; ${advice}, or raise cache.maxSize`);
    }
    if (!mayTake(this.#limits.entries, all.entries, own.entries)) {
      const problem = `live applications hold the limit of ${limits.cacheEntries} cache entries`;
      throw new Rejection("cacheFull", `${problem}, and those of user ${user} hold ${own.entries}; ${advice}`);
    }
  }

  /** The blob is stored already. Idle entries make way for it. */
  add({ user, ...upload }: Upload): Readonly<CacheEntry> {
    let entry = this.#entries.get(upload.key);
    if (!entry) {
      this.requireRoom(upload.size, user);
      entry = { ...upload, owners: [], createdAt: this.#context.timers.date, lastUsedAt: 0 };
      this.#entries.set(entry.key, entry);
      // It counts as held for now, so that it does not make way for itself.
      this.#holdings.add(entry, [user]);
      this.#evict(() => this.#surplus());
    }
    entry.public ||= upload.public;
    if (!entry.owners.includes(user)) entry.owners.push(user);
    this.#touch(entry.key);
    return entry;
  }

  /** Removes the idle entries that are stale or above the size, or with `all` every idle one. */
  clean(all: boolean): CacheEntry[] {
    const staleUntil = this.#context.timers.dateBefore(this.#settings.staleAfterMs);
    return this.#evict(() => {
      const oldest = this.#holdings.total.idle.peek();
      return oldest && (all || oldest.lastUsedAt <= staleUntil) ? oldest : this.#surplus();
    });
  }

  /** Frees the user's space of idle entries, and returns them. One that others have uploaded too stays, as theirs. */
  disown(user: string): CacheEntry[] {
    const freed: CacheEntry[] = [];
    for (const { key } of [...this.#holdings.of(user).idle.items]) {
      const entry = present(this.#entries.get(key), "an entry");
      this.#remove(entry);
      freed.push(entry);
      entry.owners = entry.owners.filter((owner) => owner !== user);
      if (entry.owners.length === 0) continue;
      this.#insert(entry);
      this.#context.journal.cacheEntries.set(key, entry);
    }
    return freed;
  }

  /** For an entry whose bytes are missing or wrong. The next use is a miss, and the upload that follows mends it. */
  discard(key: string): void {
    const entry = this.#entries.get(key);
    if (entry) this.#remove(entry);
  }

  get #settings(): Settings["cache"] {
    return this.#context.ledger.settings.cache;
  }

  get #limits(): Record<keyof Amount, SharedLimit> {
    return { bytes: withReserve(this.#settings.maxBytes), entries: withReserve(limits.cacheEntries) };
  }

  #usable(key: string, user: string): CacheEntry | undefined {
    const entry = this.#entries.get(key);
    return entry && authorize(ordinaryUser(user), "cache.use", entry) ? entry : undefined;
  }

  /** A hit is an application that gets an entry without an upload, and counts once however often that one asks. */
  #countHit({ size }: CacheEntry): void {
    this.#count({ hits: 1, bytesSaved: size });
  }

  #count(changes: Partial<CacheCounters>): void {
    for (const name of Object.keys(changes) as (keyof CacheCounters)[]) this.#counters[name] += changes[name] ?? 0;
    this.#context.journal.cacheCounters = this.#counters;
  }

  #drop(reference: CacheReference): boolean {
    if (!this.#used.remove(reference)) return false;
    this.#context.journal.cacheReferences.set(identityOf(reference), { reference, held: false });
    this.#touch(reference.key);
    return true;
  }

  #touch(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#holdings.remove(entry);
    entry.lastUsedAt = this.#context.timers.date;
    this.#insert(entry);
    this.#context.journal.cacheEntries.set(key, entry);
  }

  /**
   * The next idle entry that must go for the cache to be within its limits. A fresh one may be waiting for its job's
   * submission, so it goes only if its user has more than their share, and never for another user's flood.
   */
  #surplus(): CacheEntry | undefined {
    const { total, byUser } = this.#holdings;
    const shared = this.#limits;
    const exceeded = measures.filter((each) => total.all[each] > shared[each].capacity - shared[each].reserve);
    const oldest = total.idle.peek();
    if (exceeded.length === 0 || !oldest) return undefined;
    if (oldest.lastUsedAt <= this.#context.timers.dateBefore(freshForMs)) return oldest;
    for (const measure of exceeded) {
      let heaviest: Holding | undefined;
      for (const holding of byUser.values())
        if (holding.idle.size > 0 && holding.all[measure] >= (heaviest?.all[measure] ?? 0)) heaviest = holding;
      if (heaviest && !mayTake(shared[measure], total.all[measure], heaviest.all[measure], 0))
        return heaviest.idle.peek();
    }
    return undefined;
  }

  #evict(next: () => CacheEntry | undefined): CacheEntry[] {
    const evicted: CacheEntry[] = [];
    for (let entry = next(); entry; entry = next()) {
      this.#remove(entry);
      evicted.push(entry);
    }
    return evicted;
  }

  #insert(entry: CacheEntry): void {
    const { key } = entry;
    this.#entries.set(key, entry);
    this.#holdings.add(entry, [...new Set([...this.#used.usersOf(key), ...this.#needed.usersOf(key)])]);
  }

  #remove(entry: CacheEntry): void {
    this.#holdings.remove(entry);
    this.#entries.delete(entry.key);
    this.#context.journal.cacheEntries.set(entry.key, null);
  }
}

function cachedFiles({ files }: LaunchSpec): { key: string; path: string }[] {
  return files.flatMap(({ path, source, cacheKey }) => {
    const key = source.kind === "cache" ? source.key : cacheKey;
    return key === undefined ? [] : { key, path };
  });
}

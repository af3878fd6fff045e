export interface CacheEntry {
  /** The SHA-256 of its bytes, as the server computed it. */
  key: string;
  size: number;
  /** The file name that it was first given. */
  name: string;
  public: boolean;
  /** Those who have shown that they have the bytes. Only they may use an entry that is not public. */
  owners: string[];
  createdAt: number;
  lastUsedAt: number;
}

/** Keeps an entry until it is released, or its application ends. */
export interface CacheReference {
  key: string;
  appId: string;
  user: string;
}

export interface CacheCounters {
  hits: number;
  misses: number;
  releases: number;
  /** What the hits would otherwise have uploaded. */
  bytesSaved: number;
}

export const noCacheUse: Readonly<CacheCounters> = { hits: 0, misses: 0, releases: 0, bytesSaved: 0 };

export interface CacheEntryView extends CacheEntry {
  path: string;
  references: Omit<CacheReference, "key">[];
}

export interface CacheTotals extends CacheCounters {
  entries: number;
  bytesHeld: number;
  maxBytes: number;
}

export interface CacheListing {
  totals: CacheTotals;
  /** The part of the totals that the caller may not see. */
  hidden: { entries: number; bytes: number };
  entries: CacheEntryView[];
}

/** An id that has been issued and not yet submitted. */
export interface IssuedId {
  id: string;
  /** The one user who may submit it, or null for anybody. */
  user: string | null;
  issuedAt: number;
}

export const cacheRoot = "/sharedcache";

/** Where the file store shows an entry, in YARN's layout. */
export function cachePath({ key, name }: Pick<CacheEntry, "key" | "name">): string {
  return [cacheRoot, key[0], key[1], key[2], key, name].join("/");
}

export function isChecksum(text: string): boolean {
  return /^[0-9a-f]{64}$/.test(text);
}

import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Unpacking } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import { Fingerprint } from "../../util/streams.ts";
import type { JobIdentity } from "../drivers/driver.ts";
import { readOrigin, writeDownload } from "./downloads.ts";
import { contentOf, writeManifest } from "./manifest.ts";
import { type NodeCache, type NodeCacheEntry, withBriefPin } from "./node-cache.ts";
import type { OpenedOrigin, Origin } from "./origin.ts";
import { SingleFlight } from "./single-flight.ts";
import { unpackInSubprocess } from "./unpacker.ts";

export interface FetchRequest {
  origin: Origin;
  unpack: Unpacking;
  /** What the job says that the bytes must be. */
  sha256: string | null;
  user: string;
  owner: JobIdentity["cacheOwner"];
  /** Told when a download that this request has started meets a fault, and waits. */
  onFault?: (fault: Error) => void;
}

interface Fetched {
  entry: NodeCacheEntry;
  /** When the source said which bytes it has. */
  answeredAt: number;
}

/** Turns sources into entries of the node's cache: one download and one unpacking, however many want them. */
export class Fetcher {
  readonly #cache: NodeCache;
  readonly #lookups = new SingleFlight<NodeCacheEntry>();
  readonly #downloads = new SingleFlight<Fetched>();
  readonly #builds = new KeyedMutex();

  constructor(cache: NodeCache) {
    this.#cache = cache;
  }

  /** The entry is safe from eviction until the next turn of the event loop, by when the caller has to keep it. */
  obtain(request: FetchRequest, signal: AbortSignal): Promise<NodeCacheEntry> {
    const name = nameFor(request, request.origin.name);
    return this.#lookups.join(name, signal, (signal) =>
      withBriefPin(async (pin) => {
        const { sha256 } = request.origin;
        const isNamed =
          sha256 !== undefined &&
          (request.sha256 ?? sha256) === sha256 &&
          this.#cache.has(contentName(request, sha256));
        const found = await this.#cache.find(isNamed ? contentName(request, sha256) : name, pin);
        if (found) return found;
        const entry = await this.#download(request, signal);
        this.#cache.keep(entry, pin);
        this.#cache.alias(name, entry);
        return entry;
      }),
    );
  }

  async #download(request: FetchRequest, signal: AbortSignal): Promise<NodeCacheEntry> {
    const { address, name } = request.origin;
    const wantedAt = performance.now();
    for (;;) {
      const { entry, answeredAt } = await this.#downloads.join(nameFor(request, address ?? name), signal, (signal) =>
        withBriefPin((pin) => this.#fetch(request, signal, pin)),
      );
      // An address may have got new bytes since a download began, so those who came later ask again, all together.
      if (address === undefined || request.sha256 !== null || answeredAt >= wantedAt) return entry;
    }
  }

  async #fetch(request: FetchRequest, signal: AbortSignal, pin: AbortSignal): Promise<Fetched> {
    const isCached = (version: string): boolean => this.#cache.has(nameFor(request, version));
    const reading = { signal, isCached, onFault: request.onFault };
    const fetched = await readOrigin(request.origin, reading, (opened) => this.#take(request, opened, signal, pin));
    // If the copy turns out to be damaged it loses its names, so the second round asks for the bytes.
    return fetched ?? this.#fetch(request, signal, pin);
  }

  async #take(
    request: FetchRequest,
    opened: OpenedOrigin,
    signal: AbortSignal,
    pin: AbortSignal,
  ): Promise<Fetched | undefined> {
    const { version, bytes } = opened;
    const answeredAt = performance.now();
    if (!bytes) {
      const entry = await this.#cache.find(nameFor(request, version ?? ""), pin);
      return entry && { entry, answeredAt };
    }
    const folder = this.#cache.newFolder(request.owner?.gid);
    let entry: NodeCacheEntry | undefined;
    try {
      const download = join(folder, "download");
      const sha256 = await save(bytes, download, request, signal);
      const name = contentName(request, sha256);
      entry = await this.#builds.take(
        name,
        async () => (await this.#cache.find(name, pin)) ?? this.#build(request, download, folder, name, signal, pin),
      );
      if (version !== undefined) this.#cache.alias(nameFor(request, version), entry);
      return { entry, answeredAt };
    } finally {
      if (entry?.folder !== folder) await this.#cache.discard(folder);
    }
  }

  async #build(
    request: FetchRequest,
    download: string,
    folder: string,
    name: string,
    signal: AbortSignal,
    pin: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const { unpack, origin, user } = request;
    if (unpack.kind === "none" && !origin.isFolder) {
      renameSync(download, contentOf(folder));
      return this.#cache.add(folder, writeManifest(folder), [name], pin);
    }
    // Spark zips the same jars anew for each job. A zip's CRCs can be forged, so only one user's archives are compared.
    const prefix = `members ${formOf(request)} ${JSON.stringify(user)} `;
    const pattern = unpack.kind === "pattern" ? unpack : null;
    for (;;) {
      const known = this.#cache.namesStartingWith(prefix).map((each) => each.slice(prefix.length));
      const { members, bytes } = await unpackInSubprocess(
        { archive: download, entryFolder: folder, pattern, known },
        signal,
      );
      const entry = await this.#builds.take(prefix + members, async () => {
        const twin = await this.#cache.find(prefix + members, pin);
        if (twin || bytes === undefined) return twin;
        rmSync(download, { force: true });
        return this.#cache.add(folder, bytes, [name, prefix + members], pin);
      });
      if (entry) return entry;
    }
  }
}

/** Every name begins with this, so that an entry with an owner is found by nobody else. */
function formOf({ unpack, origin, owner }: FetchRequest): string {
  return JSON.stringify({ ...(origin.isFolder ? { kind: "archive" } : unpack), owner });
}

/** The name of an entry that was made from exactly these bytes. */
function contentName(request: FetchRequest, sha256: string): string {
  return `${formOf(request)} ${sha256}`;
}

/**
 * An alias for what a source gave. It includes the job's checksum, with which the bytes were compared, and for an archive
 * the user, since it may have been recognised by its members.
 */
function nameFor(request: FetchRequest, source: string): string {
  return JSON.stringify([
    formOf(request),
    source,
    request.sha256,
    request.unpack.kind === "none" ? null : request.user,
  ]);
}

async function save(
  bytes: AsyncIterable<Buffer>,
  path: string,
  request: FetchRequest,
  signal: AbortSignal,
): Promise<string> {
  const seen = new Fingerprint();
  const checkSize = (): void => {
    if (seen.size > limits.uploadBytes) throw new Error(`it is above the limit of ${formatBytes(limits.uploadBytes)}`);
  };
  await writeDownload(seen.of(bytes, checkSize), path, signal);
  for (const expected of [request.origin.sha256, request.sha256]) {
    if (expected && expected !== seen.sha256)
      throw new Error(`its bytes have the SHA-256 ${seen.sha256}, and ${expected} was expected`);
  }
  return seen.sha256;
}

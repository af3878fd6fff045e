import { EventEmitter, setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import { scoped } from "../files/downloads.ts";
import { type NodeCache, type NodeCacheEntry, withBriefPin } from "../files/node-cache.ts";
import { SingleFlight } from "../files/single-flight.ts";
import { entryNames, inNewFolder } from "./entries.ts";
import type { PullProgress } from "./images.ts";
import { type LayerSummary, listIn, summaryIn } from "./layer-folder.ts";
import type { Layer } from "./manifests.ts";
import type { Repository } from "./repository.ts";
import { unpackLayer } from "./unpack-layer.ts";
import { UnpackedSize } from "./unpacked-size.ts";

const requestsAtOnce = 6;
/** Node inflates on a pool of four threads, which the agent's other work needs too. */
const unpacksAtOnce = 3;

/** What the layers of one image have in common while they are pulled. */
interface Pull {
  repository: Repository;
  requests: LimitFunction;
  unpacks: LimitFunction;
  unpacked: UnpackedSize;
  /** Keeps its layers in the cache. */
  until: AbortSignal;
}

/**
 * Turns an image's layers into entries of the node's cache, which all images share.
 *
 * A digest is no secret, and anybody's registry can claim to have a blob. So a cached layer is given only to a login
 * that could have pulled it: it came without a login; or a registry that has sent its bytes says that this login may
 * have them; or this login's registry sends the bytes again.
 */
export class Layers {
  readonly #cache: NodeCache;
  readonly #downloads = new SingleFlight<NodeCacheEntry>();
  readonly #unpacks = new KeyedMutex();
  /** Each event is named by a layer and its registry, and has the number of bytes that have arrived. */
  readonly #arrivals = new EventEmitter().setMaxListeners(0);

  constructor(cache: NodeCache) {
    this.#cache = cache;
  }

  /** The entries are in the layers' order, and are kept until `until` fires. */
  async obtain(
    layers: readonly Layer[],
    repository: Repository,
    onProgress: (progress: PullProgress) => void,
    signal: AbortSignal,
    until: AbortSignal,
  ): Promise<NodeCacheEntry[]> {
    const distinct = [...new Map(layers.map((layer) => [layer.digest, layer])).values()];
    const [requests, unpacks] = [pLimit(requestsAtOnce), pLimit(unpacksAtOnce)];
    const pull = { repository, requests, unpacks, unpacked: new UnpackedSize(), until };
    const lacking = distinct.filter((layer) => !this.#isPublic(layer) && !this.#wasSent(layer, repository));
    const stopWatching = this.#watch(lacking, repository, onProgress);
    // The first failure calls the other layers off.
    const entries = await scoped(signal, (signal) => {
      setMaxListeners(0, signal, until);
      return Promise.all(distinct.map(async (layer) => [layer.digest, await this.#one(layer, pull, signal)] as const));
    }).finally(stopWatching);

    const byDigest = new Map(entries);
    const total = new UnpackedSize();
    return layers.map(({ digest, size, diffId }) => {
      const entry = byDigest.get(digest) as NodeCacheEntry;
      const summary: LayerSummary = JSON.parse(readFileSync(summaryIn(entry.folder), "utf8"));
      if (summary.size !== size)
        throw new Error(`a layer has the wrong size: ${digest} has ${summary.size} bytes, not ${size}`);
      if (summary.diffId !== diffId)
        throw new Error(`a layer has the wrong digest: ${digest} unpacks to ${summary.diffId}, not ${diffId}`);
      total.add(summary.amounts);
      return entry;
    });
  }

  #isPublic({ digest }: Layer): boolean {
    return this.#cache.has(entryNames.publicLayer(digest));
  }

  #wasSent({ digest }: Layer, { registry }: Repository): boolean {
    return this.#cache.has(entryNames.layerSentBy(digest, registry));
  }

  /** Returns what ends it. */
  #watch(lacking: Layer[], { registry }: Repository, onProgress: (progress: PullProgress) => void): () => void {
    const totalBytes = lacking.reduce((sum, { size }) => sum + size, 0);
    let doneBytes = 0;
    const stops = lacking.map(({ digest, size }) => {
      let furthest = 0;
      // A download that starts again does not take the count back.
      const listener = (arrived: number): void => {
        if (arrived <= furthest || arrived > size) return;
        doneBytes += arrived - furthest;
        furthest = arrived;
        onProgress({ doneBytes, totalBytes });
      };
      const event = entryNames.layerSentBy(digest, registry);
      this.#arrivals.on(event, listener);
      return () => this.#arrivals.off(event, listener);
    });
    if (lacking.length > 0) onProgress({ doneBytes, totalBytes });
    return () => {
      for (const stop of stops) stop();
    };
  }

  async #one(layer: Layer, pull: Pull, signal: AbortSignal): Promise<NodeCacheEntry> {
    const cached = await this.#findPermitted(layer, pull, signal);
    if (cached) return cached;
    const key = entryNames.layerSentBy(layer.digest, pull.repository.registry);
    let isOwn = false;
    const entry = await this.#downloads
      .join(key, signal, (signal) => {
        isOwn = true;
        return withBriefPin((pin) => this.#download(layer, pull, signal, pin));
      })
      .catch((error) => {
        if (isOwn || signal.aborted) throw error;
      });
    if (entry) this.#cache.keep(entry, pull.until);
    if (entry && isOwn) return entry;
    // Another image's download, with another login perhaps, says nothing about this one, whether it worked or failed.
    const shared = await this.#findPermitted(layer, pull, signal);
    if (shared) this.#arrivals.emit(key, layer.size);
    return shared ?? this.#download(layer, pull, signal, pull.until);
  }

  async #findPermitted(layer: Layer, pull: Pull, signal: AbortSignal): Promise<NodeCacheEntry | undefined> {
    const { repository, requests, until } = pull;
    const entry = this.#cache.findPrivate(entryNames.layer(layer.digest), until);
    if (!entry || this.#isPublic(layer)) return entry;
    if (!this.#wasSent(layer, repository)) return undefined;
    if (!(await requests(() => repository.hasBlob(layer.digest, signal)))) return undefined;
    if (repository.isAnonymous) this.#cache.addName(entryNames.publicLayer(layer.digest), entry);
    return entry;
  }

  async #download(layer: Layer, pull: Pull, signal: AbortSignal, pin: AbortSignal): Promise<NodeCacheEntry> {
    const cache = this.#cache;
    const { repository, requests, unpacks, unpacked } = pull;
    const [name, sent] = [entryNames.layer(layer.digest), entryNames.layerSentBy(layer.digest, repository.registry)];
    return inNewFolder(cache, async (folder) => {
      const blob = join(folder, "blob");
      await requests(() => repository.saveLayer(layer, blob, signal, (count) => this.#arrivals.emit(sent, count)));
      const unpack = async (): Promise<NodeCacheEntry> => {
        const { diffId, amounts } = await unpacks(() => unpackLayer(blob, folder, unpacked, signal));
        await rm(blob);
        await writeFile(
          summaryIn(folder),
          JSON.stringify({ size: layer.size, diffId, amounts } satisfies LayerSummary),
        );
        return cache.add(folder, amounts.bytes + (await stat(listIn(folder))).size, [name], pin);
      };
      const entry = await this.#unpacks.take(name, async () => cache.findPrivate(name, pin) ?? unpack());
      cache.addName(sent, entry);
      if (repository.isAnonymous) cache.addName(entryNames.publicLayer(layer.digest), entry);
      return entry;
    });
  }
}

import { join } from "node:path";
import { type NodeCache, type NodeCacheEntry, withBriefPin } from "../files/node-cache.ts";
import { SingleFlight } from "../files/single-flight.ts";
import { runInSubprocess } from "../files/subprocess.ts";
import { entryNames, inNewFolder } from "./entries.ts";
import type { Owner } from "./owners.ts";
import { writeOwnedFolders } from "./write-tree.ts";

export interface MergeTask {
  layerFolders: string[];
  root: string;
}

/** Makes this folder, and returns the disk space that it takes. */
type Write = (root: string, signal: AbortSignal) => Promise<number>;

export const rootIn = (entryFolder: string): string => join(entryFolder, "root");

/** The folders that an overlay is made of. Images with the same layers, which `layersKey` stands for, share them. */
export class Trees {
  readonly #cache: NodeCache;
  readonly #builds = new SingleFlight<NodeCacheEntry>();

  constructor(cache: NodeCache) {
    this.#cache = cache;
  }

  merged(
    layersKey: string,
    layers: NodeCacheEntry[],
    signal: AbortSignal,
    until: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const write: Write = (root, signal) => {
      const task: MergeTask = { layerFolders: layers.map(({ folder }) => folder), root };
      return runInSubprocess(new URL("./tree-main.js", import.meta.url), task, signal);
    };
    return this.#obtain(entryNames.tree(layersKey), write, [...new Set(layers)], signal, until);
  }

  ownedFolders(
    layersKey: string,
    tree: NodeCacheEntry,
    owner: Owner,
    signal: AbortSignal,
    until: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const write: Write = (root, signal) => writeOwnedFolders(rootIn(tree.folder), root, owner, signal);
    return this.#obtain(entryNames.ownedFolders(layersKey, owner.uid, owner.gid), write, [tree], signal, until);
  }

  async #obtain(
    name: string,
    write: Write,
    needs: NodeCacheEntry[],
    signal: AbortSignal,
    until: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const cache = this.#cache;
    const found = cache.findPrivate(name, until);
    if (found) return found;
    const entry = await this.#builds.join(name, signal, (signal) =>
      withBriefPin((pin) =>
        inNewFolder(cache, async (folder) => {
          for (const needed of needs) cache.keep(needed, pin);
          return cache.add(folder, await write(rootIn(folder), signal), [name], pin, needs);
        }),
      ),
    );
    cache.keep(entry, until);
    return entry;
  }
}

import { join } from "node:path";
import { type NodeCache, type NodeCacheEntry, withBriefPin } from "../files/node-cache.ts";
import { SingleFlight } from "../files/single-flight.ts";
import { runInSubprocess } from "../files/subprocess.ts";
import { entryNames, inNewFolder } from "./entries.ts";

type Owner = { uid: number; gid: number };
type Recipe = { kind: "merge"; layerFolders: string[] } | { kind: "ownedFolders"; tree: string; owner: Owner };
export type TreeTask = Recipe & { root: string };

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
    const recipe: Recipe = { kind: "merge", layerFolders: layers.map(({ folder }) => folder) };
    return this.#obtain(entryNames.tree(layersKey), recipe, [...new Set(layers)], signal, until);
  }

  ownedFolders(
    layersKey: string,
    tree: NodeCacheEntry,
    owner: Owner,
    signal: AbortSignal,
    until: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const { uid, gid } = owner;
    const recipe: Recipe = { kind: "ownedFolders", tree: rootIn(tree.folder), owner: { uid, gid } };
    return this.#obtain(entryNames.ownedFolders(layersKey, uid, gid), recipe, [tree], signal, until);
  }

  async #obtain(
    name: string,
    recipe: Recipe,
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
          const task: TreeTask = { ...recipe, root: rootIn(folder) };
          const bytes = await runInSubprocess<number>(new URL("./tree-main.js", import.meta.url), task, signal);
          return cache.add(folder, bytes, [name], pin, needs);
        }),
      ),
    );
    cache.keep(entry, until);
    return entry;
  }
}

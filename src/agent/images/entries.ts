import { formatImageName, type ImageName } from "../../model/image-name.ts";
import type { NodeCache, NodeCacheEntry } from "../files/node-cache.ts";

// An image is several entries of the node's cache. Its own has the config and needs a tree, which needs its layers.

export const imagePrefix = "image ";

/** The names of those entries. An entry's further names record what has been proven about it. */
export const entryNames = {
  image: (name: ImageName): string => imagePrefix + formatImageName(name),
  publicImage: (name: ImageName): string => `public image ${formatImageName(name)}`,
  layer: (digest: string): string => `layer ${digest}`,
  publicLayer: (digest: string): string => `public layer ${digest}`,
  layerSentBy: (digest: string, registry: string): string => `layer ${digest} from ${registry}`,
  tree: (layersKey: string): string => `tree ${layersKey}`,
  ownedFolders: (layersKey: string, uid: number, gid: number): string => `folders ${layersKey} ${uid}:${gid}`,
};

/** `fill` writes into the folder, and returns the entry that it has added. Any other result leaves nothing behind. */
export async function inNewFolder(
  cache: NodeCache,
  fill: (folder: string) => Promise<NodeCacheEntry>,
): Promise<NodeCacheEntry> {
  const folder = cache.newPrivateFolder();
  let entry: NodeCacheEntry | undefined;
  try {
    entry = await fill(folder);
    return entry;
  } finally {
    if (entry?.folder !== folder) await cache.discard(folder);
  }
}

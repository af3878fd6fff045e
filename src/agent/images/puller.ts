import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { digestPattern, formatImageName, type ImageName } from "../../model/image-name.ts";
import { present } from "../../util/errors.ts";
import { quote } from "../../util/wording.ts";
import { type NodeCache, type NodeCacheEntry, withBriefPin } from "../files/node-cache.ts";
import { SingleFlight } from "../files/single-flight.ts";
import { entryNames, inNewFolder } from "./entries.ts";
import type { Image, ImageRequest, OpenRequest, PullProgress } from "./images.ts";
import { Layers } from "./layers.ts";
import { credentialsFor } from "./login.ts";
import { describeImage, type ImageConfig } from "./manifests.ts";
import { ProgressBoard } from "./progress.ts";
import { Proofs } from "./proofs.ts";
import type { Access } from "./registry-session.ts";
import { digestOf, Repository } from "./repository.ts";
import { rootIn, Trees } from "./trees.ts";

interface ImageRecord {
  config: ImageConfig;
  layersKey: string;
}

const tagsKept = 10_000;

const recordIn = (entryFolder: string): string => join(entryFolder, "image.json");

/** Finds or pulls whole images, for those who may have them. */
export class Puller {
  readonly #cache: NodeCache;
  readonly #log: Logger;
  readonly #layers: Layers;
  readonly #trees: Trees;
  readonly #proofs = new Proofs();
  /** By the key of a tag and a login. */
  readonly #lastResolved = new Map<string, string>();
  readonly #pulls = new SingleFlight<NodeCacheEntry>();
  readonly #lookUps = new SingleFlight<string>();
  readonly #progress = new ProgressBoard();

  constructor(cache: NodeCache, log: Logger) {
    this.#cache = cache;
    this.#log = log;
    this.#layers = new Layers(cache);
    this.#trees = new Trees(cache);
  }

  async resolve(
    { name, login, stopping }: ImageRequest,
    onProgress: (progress: PullProgress) => void,
  ): Promise<string> {
    if (name.digest) return name.digest;
    const access = accessTo(name, login);
    const key = keyOf(access);
    const lookUp = (signal: AbortSignal) => this.#repository(access).lookUp(present(name.tag, "the tag"), signal);
    const digest = await this.#progress.during(key, onProgress, () => this.#lookUps.join(key, stopping, lookUp));
    this.#proofs.add(keyOf({ ...access, name: { ...name, digest } }));
    if (this.#lastResolved.size >= tagsKept) this.#lastResolved.clear();
    this.#lastResolved.set(key, digest);
    return digest;
  }

  lastResolved({ name, login }: ImageRequest): string | undefined {
    const byTag = accessTo(name, login);
    const digest = this.#lastResolved.get(keyOf(byTag));
    const access = { ...byTag, name: { ...name, digest } };
    return digest && this.#cache.has(entryNames.image(access.name)) && this.#isPermitted(access) ? digest : undefined;
  }

  async open(request: OpenRequest, onProgress: (progress: PullProgress) => void, until: AbortSignal): Promise<Image> {
    const { name, digest, login, owner, stopping } = request;
    if (!digestPattern.test(digest)) throw new Error(`${quote(digest)} is not a digest`);
    const access = accessTo({ ...name, digest }, login);
    const key = keyOf(access);
    return withBriefPin(async (pin) => {
      const cache = this.#cache;
      const entry =
        (this.#isPermitted(access) && cache.findPrivate(entryNames.image(access.name), pin)) ||
        (await this.#progress.during(key, onProgress, () =>
          this.#pulls.join(key, stopping, (signal) => withBriefPin((pin) => this.#proveOrPull(access, signal, pin))),
        ));
      cache.keep(entry, pin);
      if (!access.credentials) cache.addName(entryNames.publicImage(access.name), entry);
      if (!name.digest) cache.addName(entryNames.image(name), entry);

      const { config, layersKey }: ImageRecord = JSON.parse(readFileSync(recordIn(entry.folder), "utf8"));
      const tree = present(cache.findPrivate(entryNames.tree(layersKey), pin), "its tree");
      const owned = owner && (await this.#trees.ownedFolders(layersKey, tree, owner, stopping, pin));
      // The tree and the layers are kept by the entries that need them.
      const cacheEntries = owned ? [entry.id, owned.id] : [entry.id];
      for (const id of cacheEntries) cache.keep(id, until);
      return { ...config, tree: rootIn(tree.folder), ownedFolders: owned && rootIn(owned.folder), cacheEntries };
    });
  }

  #isPermitted(access: Access): boolean {
    return this.#cache.has(entryNames.publicImage(access.name)) || this.#proofs.has(keyOf(access));
  }

  async #proveOrPull(access: Access, signal: AbortSignal, pin: AbortSignal): Promise<NodeCacheEntry> {
    const repository = this.#repository(access);
    const digest = present(access.name.digest, "the digest");
    const cached = this.#cache.findPrivate(entryNames.image(access.name), pin);
    if (cached) await repository.lookUp(digest, signal);
    const entry = cached ?? (await this.#pull(access, repository, digest, signal, pin));
    this.#proofs.add(keyOf(access));
    return entry;
  }

  async #pull(
    access: Access,
    repository: Repository,
    digest: string,
    signal: AbortSignal,
    pin: AbortSignal,
  ): Promise<NodeCacheEntry> {
    const cache = this.#cache;
    const [name, key, startedAt] = [entryNames.image(access.name), keyOf(access), performance.now()];
    const { config, layers } = await describeImage(repository, digest, signal);
    const onProgress = (progress: PullProgress): void => this.#progress.report(key, progress);
    const layerEntries = await this.#layers.obtain(layers, repository, onProgress, signal, pin);
    const layersKey = digestOf(layers.map((layer) => layer.digest).join());
    const tree = await this.#trees.merged(layersKey, layerEntries, signal, pin);
    // Another login may have pulled it meanwhile.
    const twin = cache.findPrivate(name, pin);
    if (twin) return twin;
    const entry = await inNewFolder(cache, async (folder) => {
      const record = JSON.stringify({ config, layersKey } satisfies ImageRecord);
      writeFileSync(recordIn(folder), record);
      return cache.add(folder, record.length, [name], pin, [tree]);
    });
    this.#log.info(`pulled ${formatImageName(access.name)} in ${Math.round(performance.now() - startedAt)} ms`);
    // A sync also waits for all that jobs have written, and only a later boot has any use for it.
    void cache.sync(entry);
    return entry;
  }

  #repository(access: Access): Repository {
    return new Repository(access, ({ message }) => {
      this.#log.warn(`waiting for the image ${formatImageName(access.name)}: ${message}; trying again`);
      this.#progress.report(keyOf(access), { doneBytes: 0, totalBytes: 0, problem: message });
    });
  }
}

function accessTo(name: ImageName, login: string | undefined): Access {
  return { name, credentials: credentialsFor(name, login), hasLogin: login !== undefined };
}

/** Stands for an image and a login, and does not hold the password. */
function keyOf({ name, credentials }: Access): string {
  return digestOf(JSON.stringify([formatImageName(name), credentials]));
}

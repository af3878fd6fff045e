import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { formatImageName, registryNamed } from "../../model/image-name.ts";
import { isDiskFull } from "../../system/errors.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import type { NodeCache } from "../files/node-cache.ts";
import { imagePrefix } from "./entries.ts";
import type { Image, ImageRequest, Images, OpenRequest, PullProgress } from "./images.ts";
import type { Puller } from "./puller.ts";

export interface ImageStoreOptions {
  /** Hosts, each with its port if it has one. With none, any registry is allowed. */
  allowedRegistries: readonly string[];
}

/** The node's images, as entries of its cache. What pulls them is loaded at its first use. */
export class ImageStore implements Images {
  readonly #cache: NodeCache;
  readonly #allowedRegistries: readonly string[];
  readonly #log: Logger;
  #puller: Promise<Puller> | undefined;
  #present: readonly string[] = [];
  #listedAtRevision: number | undefined;

  constructor(cache: NodeCache, { allowedRegistries }: ImageStoreOptions, log: Logger) {
    this.#cache = cache;
    this.#allowedRegistries = allowedRegistries.map((host) => registryNamed(host) ?? host);
    this.#log = log;
  }

  get present(): readonly string[] {
    if (this.#listedAtRevision === this.#cache.revision) return this.#present;
    this.#listedAtRevision = this.#cache.revision;
    const names = this.#cache.namesStartingWith(imagePrefix).map((name) => name.slice(imagePrefix.length));
    if (!isDeepStrictEqual(names.sort(), this.#present)) this.#present = names;
    return this.#present;
  }

  resolve(request: ImageRequest, onProgress: (progress: PullProgress) => void = () => {}): Promise<string> {
    return this.#attempt(request, (puller) => puller.resolve(request, onProgress));
  }

  lastResolved(request: ImageRequest): Promise<string | undefined> {
    return this.#attempt(request, async (puller) => puller.lastResolved(request));
  }

  open(request: OpenRequest, onProgress: (progress: PullProgress) => void, until: AbortSignal): Promise<Image> {
    return this.#attempt(request, (puller) => puller.open(request, onProgress, until));
  }

  async #attempt<T>({ name, stopping }: ImageRequest, work: (puller: Puller) => Promise<T>): Promise<T> {
    try {
      const allowed = this.#allowedRegistries;
      if (allowed.length > 0 && !allowed.includes(name.registry))
        throw new Error(`this node does not allow the registry ${name.registry}, only ${allowed.join(", ")}`);
      this.#puller ??= import("./puller.ts").then(({ Puller }) => new Puller(this.#cache, this.#log));
      const puller = await this.#puller;
      stopping.throwIfAborted();
      return await work(puller);
    } catch (error) {
      stopping.throwIfAborted();
      const cause = isDiskFull(error) ? "the node's disk is full" : messageOf(error);
      const failure = new Error(`could not pull the image ${formatImageName(name)}: ${cause}`);
      // The code tells a fault of the node's own disk from one of the job's.
      throw Object.assign(failure, codeOf(error) && { code: codeOf(error) });
    }
  }
}

import type { ContainerRecord } from "../../model/container.ts";
import { type ImagePull, type ImageSpec, imageKeyOf } from "../../model/image.ts";
import { imageNameOf } from "../../model/image-name.ts";
import type { StoredMap, StoredMaps } from "../stored-maps.ts";

/** Only a framework that runs for months has so many. It then looks each tag up once more. */
const mostDigests = 1000;
const pullsShown = 10;

const keyOf = (image: Pick<ImageSpec, "name">, generation: number): string =>
  generation === 1 ? imageKeyOf(image) : `${generation} ${imageKeyOf(image)}`;

/** One application's images: the digest that each tag has for all its containers, and the pulls that they wait for. */
export class AppImages {
  readonly #digests: StoredMap<string>;
  /** By node. They are not stored, since agents soon say more. */
  readonly #pulls = new Map<string, ImagePull>();

  constructor(stored: StoredMaps) {
    this.#digests = stored.open("imageDigests");
  }

  get pulls(): (ImagePull & { node: string })[] {
    return [...this.#pulls].slice(0, pullsShown).map(([node, pull]) => ({ node, ...pull }));
  }

  /** Null when the container's node has to look the tag up. */
  digestOf(image: Pick<ImageSpec, "name" | "resolvesAgain">, generation: number): string | null {
    const pinned = image.resolvesAgain ? undefined : this.#digests.get(keyOf(image, generation));
    return imageNameOf(image.name).digest ?? pinned ?? null;
  }

  /** The first digest that any node finds for a tag stands, so that a push between two starts cannot split the application. */
  pin(image: Pick<ImageSpec, "name" | "resolvesAgain">, generation: number, found: string): string {
    const standing = this.digestOf(image, generation);
    if (standing) return standing;
    if (this.#digests.size >= mostDigests) this.#digests.clear();
    this.#digests.set(keyOf(image, generation), found);
    return found;
  }

  notePull({ node }: ContainerRecord, pull: ImagePull): void {
    this.#pulls.set(node.name, pull);
  }

  /** The container has started or ended. If others on its node still wait, the next report says so. */
  forgetPull({ node }: ContainerRecord): void {
    this.#pulls.delete(node.name);
  }
}

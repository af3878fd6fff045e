import { chmodSync, chownSync, existsSync, mkdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unlessMissing } from "../../../system/errors.ts";
import type { Image } from "../../images/images.ts";
import { ImageTree } from "./image-tree.ts";

/** Folders in a sandbox's own. The first is for the image that was expected, and the second for any other. */
export const layerFolders = { ahead: "expected", atStart: "layers" };

/** Beside its layers' folder and not in it, since runc looks at each part of this path several times for every mount. */
export const mountPointOf = (name: string): string => `${name}-root`;

/** As an overlay's options name them: relative to the sandbox's folder, since the options cannot hold every path. */
export interface LayerNames {
  root: string;
  lower: string[];
  upper: string;
  work: string;
}

function makeFolder(path: string): void {
  mkdirSync(path);
  chmodSync(path, 0o755);
}

/** The layers of a container's root: an image, as one account has it. */
export class RootLayers {
  readonly #tree: string;
  /** The top one first. No path in the node's cache is used twice, and owned folders are one account's. */
  readonly #lower: [name: string, path: string | undefined][];
  readonly #owner: { uid: number; gid: number } | undefined;

  constructor({ tree, ownedFolders }: Pick<Image, "tree" | "ownedFolders">, owner?: { uid: number; gid: number }) {
    this.#tree = tree;
    this.#lower = Object.entries({ folders: ownedFolders, tree });
    this.#owner = owner;
  }

  /** False once the node's cache has evicted them. */
  get exist(): boolean {
    return this.#lower.every(([, path]) => path === undefined || existsSync(path));
  }

  areIn(folder: string): boolean {
    return this.#lower.every(([name, path]) => unlessMissing(() => readlinkSync(join(folder, name))) === path);
  }

  /**
   * Makes these folders, and empty files, where the overlay at `root` lacks them. runc would otherwise do that at the start,
   * for its mounts. So it also deals with whatever fails here.
   */
  makeMountPoints(root: string, folders: readonly string[], files: readonly string[]): void {
    const tree = new ImageTree(this.#tree);
    // A resolved path has no links, which would be followed on the node.
    const make = (path: string, create: (at: string) => void): void => {
      if (path === "/" || existsSync(root + path)) return;
      make(dirname(path), makeFolder);
      create(root + path);
    };
    try {
      for (const path of folders) make(tree.resolve(path), makeFolder);
      for (const path of files) make(tree.resolve(path), (at) => writeFileSync(at, "", { flag: "wx" }));
    } catch {}
  }

  /** Makes the folder `name` in the sandbox's, with links to the image and an empty upper layer, and the mount point. */
  layOut(sandboxFolder: string, name: string): LayerNames {
    const at = (path: string): string => join(sandboxFolder, path);
    const [root, upper, work] = [mountPointOf(name), join(name, "upper"), join(name, "work")];
    for (const folder of [name, root, upper, work]) mkdirSync(at(folder), { mode: 0o700 });
    // The overlay's root has the upper folder's owner and mode.
    chmodSync(at(upper), 0o755);
    if (!new ImageTree(this.#tree).stat("/tmp")?.isDirectory()) {
      mkdirSync(at(join(upper, "tmp")));
      chmodSync(at(join(upper, "tmp")), 0o1777);
    }
    if (this.#owner) chownSync(at(upper), this.#owner.uid, this.#owner.gid);
    const lower = this.#lower.flatMap(([link, path]) => {
      if (path) symlinkSync(path, at(join(name, link)));
      return path ? join(name, link) : [];
    });
    return { root, lower, upper, work };
  }
}

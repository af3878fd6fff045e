import { lstatSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { isWithin } from "../../../model/image.ts";
import { quote } from "../../../util/wording.ts";

const mostLinks = 40;
const largestTextBytes = 1024 * 1024;

function lstatOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** An image's files as its container will see them. A link is followed inside the image, and never on the node. */
export class ImageTree {
  readonly #tree: string;
  /** The tree never changes, and one launch resolves many paths that begin alike. */
  readonly #seen = new Map<string, Stats | undefined>();

  constructor(tree: string) {
    this.#tree = tree;
  }

  /** Without links, up to any of the `mounted` paths. What is below one of those is not the image's, and stays as it is. */
  resolve(path: string, mounted: readonly string[] = []): string {
    const rest = path.split("/").reverse();
    let at = "";
    for (let links = 0; rest.length > 0; ) {
      const name = rest.pop();
      if (name === "" || name === ".") continue;
      if (mounted.includes(at)) return [at, name, ...rest.reverse()].join("/").replace(/\/+$/, "");
      const next = name === ".." ? at.slice(0, Math.max(0, at.lastIndexOf("/"))) : `${at}/${name}`;
      if (name === ".." || mounted.includes(next) || !this.#lstat(next)?.isSymbolicLink()) {
        at = next;
        continue;
      }
      if (++links > mostLinks) throw new Error(`${quote(path)} has too many links in the image`);
      const target = readlinkSync(this.#tree + next);
      if (target.startsWith("/")) at = "";
      rest.push(...target.split("/").reverse());
    }
    return at || "/";
  }

  stat(path: string): Stats | undefined {
    return this.#lstat(this.resolve(path));
  }

  /** Empty for what is not a small plain file. */
  text(path: string): string {
    const found = this.stat(path);
    return found?.isFile() && found.size < largestTextBytes
      ? readFileSync(this.#tree + this.resolve(path), "utf8")
      : "";
  }

  /** Looks where a shell usually is, and then along the image's PATH. */
  findProgram(name: string, path = ""): string | undefined {
    return ["/bin", "/usr/bin", ...path.split(":").filter((folder) => isWithin(folder, "/"))]
      .map((folder) => `${folder}/${name}`)
      .find((file) => this.stat(file)?.isFile());
  }

  #lstat(resolved: string): Stats | undefined {
    if (!this.#seen.has(resolved)) this.#seen.set(resolved, lstatOf(this.#tree + resolved));
    return this.#seen.get(resolved);
  }
}

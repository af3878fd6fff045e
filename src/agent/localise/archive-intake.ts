import { mkdir, realpath, symlink } from "node:fs/promises";
import { dirname, isAbsolute, join, normalize } from "node:path";
import { limits } from "../../core/model/limits.ts";
import { codeOf } from "../../system/errors.ts";

export const notWhole = "it is not a whole zip, tar or gzipped tar archive";

const plain = (name: string): string => normalize(name).replace(/\/$/, "");

/** Bytes that are not UTF-8 have all been read as one character, so two names could have become the same. */
function requireUtf8(name: string): void {
  if (name.includes("\ufffd")) throw new Error(`the name ${JSON.stringify(name)} in it is not UTF-8`);
}

/** Checks each member against the limits and the folder, and keeps symbolic links back until all else is written. */
export class Intake {
  readonly folder: string;
  /** Targets by name. Of two with one name, the later stays. */
  readonly #links = new Map<string, string>();
  #members = 0;
  #bytes = 0;

  constructor(folder: string) {
    this.folder = folder;
  }

  /** Returns where the member goes. */
  admit(name: string, size: number): string {
    if (isAbsolute(name) || name.split("/").includes(".."))
      throw new Error(`its member ${JSON.stringify(name)} would lie outside its folder`);
    requireUtf8(name);
    if (++this.#members > limits.archiveMembers)
      throw new Error(`it has more than the limit of ${limits.archiveMembers} members`);
    this.#bytes += size;
    if (this.#bytes > limits.unpackedBytes)
      throw new Error(`it unpacks to more than the limit of ${limits.unpackedBytes / 1024 ** 3} GiB`);
    return join(this.folder, name);
  }

  /** A link may point anywhere, as a Python environment's do. Made last, it can't lead another member out. */
  deferLink(name: string, target: string): void {
    requireUtf8(target);
    this.#links.set(plain(name), target);
  }

  targetOf(name: string): string | undefined {
    return this.#links.get(plain(name));
  }

  async makeLinks(): Promise<void> {
    const root = await realpath(this.folder);
    for (const [name, target] of this.#links) {
      for (let parent = dirname(name); parent !== "."; parent = dirname(parent)) {
        if (this.#links.has(parent)) throw new Error(`its member ${JSON.stringify(name)} lies inside a symbolic link`);
      }
      await mkdir(join(root, dirname(name)), { recursive: true });
      await symlink(target, join(root, name)).catch((error) => {
        if (codeOf(error) !== "EEXIST") throw error;
        throw new Error(`its member ${JSON.stringify(name)} is both a symbolic link and a file or folder`);
      });
    }
  }
}

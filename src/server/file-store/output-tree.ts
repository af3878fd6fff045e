import type { Path } from "../../model/file-paths.ts";
import type { Totals } from "../../model/file-store.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Manifest, StoredEntry } from "../outputs/upload.ts";

const trees = new WeakMap<Manifest, OutputFolder>();

/** One instance's outputs as folders, so that a look at one folder does not cost a walk through all the files. */
export class OutputFolder {
  readonly #children = new Map<string, OutputFolder | StoredEntry>();
  #names: string[] | undefined;

  /** The file store has no links, so those are left out. */
  static of(manifest: Manifest): OutputFolder {
    return getOrAdd(trees, manifest, () => {
      const root = new OutputFolder();
      for (const entry of manifest.entries) if (entry.kind !== "link") root.#add(entry);
      return root;
    });
  }

  /** In order. */
  get names(): readonly string[] {
    this.#names ??= [...this.#children.keys()].sort();
    return this.#names;
  }

  find([name, ...rest]: Path): OutputFolder | StoredEntry | undefined {
    if (name === undefined) return this;
    const child = this.#children.get(name);
    if (child instanceof OutputFolder) return child.find(rest);
    return rest.length === 0 ? child : undefined;
  }

  totals(sum: Totals = { files: 0, folders: 0, bytes: 0 }): Totals {
    sum.folders++;
    for (const child of this.#children.values()) {
      if (child instanceof OutputFolder) {
        child.totals(sum);
      } else {
        sum.files++;
        sum.bytes += child.size;
      }
    }
    return sum;
  }

  #add(entry: StoredEntry): void {
    const names = entry.path.split("/");
    const fileName = entry.kind === "file" ? names.pop() : undefined;
    let folder: OutputFolder = this;
    for (const name of names) {
      const child = getOrAdd(folder.#children, name, () => new OutputFolder());
      if (!(child instanceof OutputFolder)) return;
      folder = child;
    }
    if (fileName !== undefined) folder.#children.set(fileName, entry);
  }
}

import { lstatSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../util/errors.ts";

/** One that is there already stays. */
export function linkFiles(source: string, names: readonly string[], folder: string): void {
  for (const name of names) {
    try {
      symlinkSync(join(source, name), join(folder, name));
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
}

/** Only for a folder in which Creel makes all links. */
export function removeLinksBut(names: readonly string[], folder: string): void {
  if (!lstatSync(folder, { throwIfNoEntry: false })) return;
  for (const entry of readdirSync(folder, { withFileTypes: true }))
    if (entry.isSymbolicLink() && !names.includes(entry.name)) rmSync(join(folder, entry.name), { force: true });
}

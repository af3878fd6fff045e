import { linkSync, lstatSync, lutimesSync, mkdirSync, readlinkSync, type Stats, symlinkSync } from "node:fs";
import { copyFile, readdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { codeOf } from "../../util/errors.ts";
import { membersOf } from "./manifest.ts";

/** The ways in which a working folder gets the content of the node's cache without a copy. */

const linksPerTurn = 200;

export async function link(content: string, target: string): Promise<void> {
  mkdirSync(dirname(target), { recursive: true });
  if (lstatSync(content).isDirectory()) symlinkSync(content, target);
  else await linkFile(content, target);
}

/**
 * Gives the container folders of its own, with the cache's files in them. YARN lets a job write in the folders of its
 * archives, and REEF keeps its temporary files there.
 */
export async function linkIntoOwnFolders(content: string, target: string, signal: AbortSignal): Promise<void> {
  mkdirSync(dirname(target), { recursive: true });
  const folders: [string, Stats][] = [];
  let count = 0;
  for (const [name, found] of membersOf(content)) {
    const [from, to] = [join(content, name), join(target, name)];
    if (found.isDirectory()) {
      mkdirSync(to, 0o755);
      folders.push([to, found]);
    } else if (found.isSymbolicLink()) symlinkSync(readlinkSync(from), to);
    else await linkFile(from, to);
    if (++count % linksPerTurn === 0) await yieldTurn(undefined, { signal });
  }
  // Last, because each new member changes its folder's time.
  for (const [path, { atime, mtime }] of folders) {
    lutimesSync(path, atime, mtime);
    if (++count % linksPerTurn === 0) await yieldTurn(undefined, { signal });
  }
}

/** A file that the container has by that name already stays. */
export async function linkMembers(folder: string, workFolder: string): Promise<void> {
  if (!lstatSync(folder).isDirectory()) throw new Error("a key that ends in * needs a folder or an archive");
  for (const member of await readdir(folder, { withFileTypes: true })) {
    // The agent reads some files of the working folder with its own rights.
    if (member.isSymbolicLink()) throw new Error(`its member ${JSON.stringify(member.name)} is a link`);
    await symlink(join(folder, member.name), join(workFolder, member.name)).catch((error) => {
      if (codeOf(error) !== "EEXIST") throw error;
    });
  }
}

/** A hard link, because Python and Node look for a script's neighbours beside its real path. */
async function linkFile(content: string, target: string): Promise<void> {
  try {
    linkSync(content, target);
  } catch (error) {
    // A file can have only so many links, which a few jobs with thousands of empty files use up.
    if (codeOf(error) !== "EMLINK") throw error;
    await copyFile(content, target);
  }
}

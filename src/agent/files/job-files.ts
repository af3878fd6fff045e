import { closeSync, constants, fstatSync, open as openDescriptor, openSync, type Stats } from "node:fs";
import { type FileHandle, lstat, open, opendir, unlink } from "node:fs/promises";
import { promisify } from "node:util";
import { O_PATH } from "./open-if.ts";

/**
 * Files in a folder that a job controls, as the agent may touch them on the job's behalf. The agent can be root, so no link is
 * followed, and only what belongs to the folder's owner is opened.
 */

export interface JobFile {
  handle: FileHandle;
  size: number;
}

const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;

/** Node has no openat(2), but a descriptor's name in /proc does the same. */
const nameOf = (fd: number): string => `/proc/self/fd/${fd}`;
const pin = promisify(openDescriptor);

export function openJobFile(top: string, names: readonly string[]): Promise<JobFile> {
  return atLastName(top, names, async (path, owner) => {
    // Merely opening a device can act on it, so the file is pinned and looked at first.
    const pinned = await pin(path, O_PATH | O_NOFOLLOW);
    try {
      const found = fstatSync(pinned);
      if (!found.isFile() || found.uid !== owner) throw new Error("it is not a plain file of the job's own");
      return { handle: await open(nameOf(pinned), O_RDONLY | O_NONBLOCK), size: found.size };
    } finally {
      closeSync(pinned);
    }
  });
}

export function removeJobFile(top: string, names: readonly string[]): Promise<void> {
  return atLastName(top, names, (path) => unlink(path));
}

/** Up to `most` of a folder's entries, by name. A link is described, and not what it leads to. */
export function listJobFolder(top: string, names: readonly string[], most: number): Promise<Map<string, Stats>> {
  return inFolder(top, names, async (folder, owner) => {
    if (fstatSync(folder).uid !== owner) throw new Error("it is not a folder of the job's own");
    const entries = new Map<string, Stats>();
    for await (const { name } of await opendir(nameOf(folder))) {
      const stats = await lstat(`${nameOf(folder)}/${name}`).catch(() => undefined);
      if (stats) entries.set(name, stats);
      if (entries.size === most) break;
    }
    return entries;
  });
}

function requirePlain(names: readonly string[]): void {
  if (names.some((name) => /^\.{0,2}$|[/\0]/.test(name))) throw new Error("it is not a file in the job's folder");
}

async function atLastName<Result>(
  top: string,
  names: readonly string[],
  act: (path: string, owner: number) => Promise<Result>,
): Promise<Result> {
  const last = names.at(-1) ?? "";
  requirePlain([last]);
  return inFolder(top, names.slice(0, -1), (folder, owner) => act(`${nameOf(folder)}/${last}`, owner));
}

/**
 * Holds each folder open while it enters the next, so that none can be swapped for a link meanwhile. A live job's few folders
 * are in the kernel's cache, and a trip through the thread pool for each step would cost more than sending a small block.
 */
async function inFolder<Result>(
  top: string,
  names: readonly string[],
  act: (folder: number, owner: number) => Promise<Result>,
): Promise<Result> {
  requirePlain(names);
  const enter = (path: string): number => openSync(path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  let folder = enter(top);
  try {
    const { uid } = fstatSync(folder);
    for (const name of names) {
      const outer = folder;
      folder = enter(`${nameOf(outer)}/${name}`);
      closeSync(outer);
    }
    return await act(folder, uid);
  } finally {
    closeSync(folder);
  }
}

import { closeSync, constants, fstatSync, open as openDescriptor, openSync } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { promisify } from "node:util";
import { O_PATH } from "../../files/open-if.ts";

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

/**
 * Holds each folder open while it enters the next, so that none can be swapped for a link meanwhile. A live job's few folders
 * are in the kernel's cache, and a trip through the thread pool for each step would cost more than sending a small block.
 */
async function atLastName<Result>(
  top: string,
  names: readonly string[],
  act: (path: string, owner: number) => Promise<Result>,
): Promise<Result> {
  if (names.length === 0 || names.some((name) => /^\.{0,2}$|[/\0]/.test(name)))
    throw new Error("it is not a file in the job's folder");
  const enter = (path: string): number => openSync(path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  let folder = enter(top);
  try {
    const { uid } = fstatSync(folder);
    for (const name of names.slice(0, -1)) {
      const outer = folder;
      folder = enter(`${nameOf(outer)}/${name}`);
      closeSync(outer);
    }
    return await act(`${nameOf(folder)}/${names.at(-1)}`, uid);
  } finally {
    closeSync(folder);
  }
}

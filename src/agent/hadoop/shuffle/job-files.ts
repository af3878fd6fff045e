import { constants } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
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
const nameOf = ({ fd }: FileHandle): string => `/proc/self/fd/${fd}`;

export function openJobFile(top: string, names: readonly string[]): Promise<JobFile> {
  return atLastName(top, names, async (path, owner) => {
    // Merely opening a device can act on it, so the file is pinned and looked at first.
    const pinned = await open(path, O_PATH | O_NOFOLLOW);
    try {
      const found = await pinned.stat();
      if (!found.isFile() || found.uid !== owner) throw new Error("it is not a plain file of the job's own");
      return { handle: await open(nameOf(pinned), O_RDONLY | O_NONBLOCK), size: found.size };
    } finally {
      await pinned.close();
    }
  });
}

export function removeJobFile(top: string, names: readonly string[]): Promise<void> {
  return atLastName(top, names, (path) => unlink(path));
}

/** Holds each folder open while it enters the next, so that none can be swapped for a link meanwhile. */
async function atLastName<Result>(
  top: string,
  names: readonly string[],
  act: (path: string, owner: number) => Promise<Result>,
): Promise<Result> {
  if (names.length === 0 || names.some((name) => /^\.{0,2}$|[/\0]/.test(name)))
    throw new Error("it is not a file in the job's folder");
  const enter = (path: string): Promise<FileHandle> => open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  let folder = await enter(top);
  try {
    const { uid } = await folder.stat();
    for (const name of names.slice(0, -1)) {
      const outer = folder;
      folder = await enter(`${nameOf(outer)}/${name}`);
      await outer.close();
    }
    return await act(`${nameOf(folder)}/${names.at(-1)}`, uid);
  } finally {
    await folder.close();
  }
}

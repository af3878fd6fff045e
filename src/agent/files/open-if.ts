import { closeSync, constants, fstatSync, openSync, type Stats } from "node:fs";

/** Linux's, which Node does not export. */
export const O_PATH = 0o10000000;

/**
 * Opens a path that a job controls, if it leads to what is expected. Merely opening a device can act on it, so the file is
 * pinned and looked at first.
 */
export function openIf(path: string, flags: number, isExpected: (found: Stats) => boolean): number | undefined {
  const { O_NOFOLLOW, O_NONBLOCK } = constants;
  const pinned = openSync(path, O_PATH | (flags & O_NOFOLLOW));
  try {
    if (!isExpected(fstatSync(pinned))) return undefined;
    return openSync(`/proc/self/fd/${pinned}`, (flags & ~O_NOFOLLOW) | O_NONBLOCK);
  } finally {
    closeSync(pinned);
  }
}

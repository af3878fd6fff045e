import { execFile } from "node:child_process";
import { constants, setPriority } from "node:os";
import { promisify } from "node:util";

/**
 * Removes trees that may have read-only folders in them. Unlike Node's own, this `rm` can't be led astray by an account
 * that swaps folders for links under it. Files keep their modes, because they may be hard links into the node's cache.
 */
export async function removeTree(...absolutePaths: string[]): Promise<void> {
  const script =
    'rm -rf "$@" 2>/dev/null || { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \\; 2>/dev/null; rm -rf "$@"; }';
  const removal = promisify(execFile)("/bin/sh", ["-c", script, "rm", ...absolutePaths]);
  // Nobody is in a hurry for it, unlike the work that is starting.
  try {
    if (removal.child.pid) setPriority(removal.child.pid, constants.priority.PRIORITY_BELOW_NORMAL);
  } catch {}
  await removal;
}

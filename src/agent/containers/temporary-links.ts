import { hash, randomBytes } from "node:crypto";
import { lchownSync, mkdirSync, readdirSync, readlinkSync, symlinkSync, unlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../../util/errors.ts";
import type { RunAsAccount } from "../node/run-as.ts";
import type { ContainerFolder } from "./container-folder.ts";

/** The path of a Unix socket has at most 107 bytes, and Python's multiprocessing adds 32 to TMPDIR. */
const longestPathBytes = 75;
const nameLength = 8;
const belowLinkBytes = "/local".length;
const outsidePrefix = "/tmp/creel-";

/**
 * A container's TMPDIR is reached through a link, because its real path leaves no room for a socket's name. It is not the
 * link itself, which `find`, `cp -r` and `tar` would not follow.
 */
export class TemporaryLinks {
  readonly #root: string;
  /** Then each link leads on through one in /tmp, which is the one that the job uses. */
  readonly #isRootTooLong: boolean;

  constructor(agentFolder: string) {
    this.#root = join(agentFolder, "tmp");
    this.#isRootTooLong = Buffer.byteLength(this.#root) + 1 + nameLength + belowLinkBytes > longestPathBytes;
    this.#makeRoot();
  }

  /** Returns the container's TMPDIR. */
  open({ id, path, scratch }: ContainerFolder, account: RunAsAccount | undefined): string {
    const link = join(this.#root, nameOf(id));
    const outside = this.#isRootTooLong ? linkOutside(path, account) : undefined;
    // A target this short is kept in the link's inode, and needs no block.
    const target = outside ?? `../${basename(dirname(path))}/${id}`;
    try {
      symlinkSync(target, link);
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
      this.#makeRoot();
      symlinkSync(target, link);
    }
    return join(outside ?? link, basename(scratch));
  }

  close(id: string): void {
    this.#remove(nameOf(id));
  }

  /** Removes what a killed agent has left. */
  keepOnly(ids: readonly string[]): void {
    const kept = new Set(ids.map(nameOf));
    for (const name of this.#makeRoot() ? readdirSync(this.#root) : []) if (!kept.has(name)) this.#remove(name);
  }

  /** An agent must be able to start on a full disk. */
  #makeRoot(): boolean {
    try {
      mkdirSync(this.#root, { recursive: true, mode: 0o711 });
      return true;
    } catch {
      return false;
    }
  }

  #remove(name: string): void {
    const link = join(this.#root, name);
    try {
      const target = this.#isRootTooLong ? readlinkSync(link) : "";
      unlinkSync(link);
      if (target.startsWith(outsidePrefix)) unlinkSync(target);
    } catch {
      // The container never got as far as its link.
    }
  }
}

function nameOf(id: string): string {
  return hash("sha256", id, "base64url").slice(0, nameLength);
}

/** Nothing, when /tmp cannot be written. */
function linkOutside(target: string, account: RunAsAccount | undefined): string | undefined {
  const link = outsidePrefix + randomBytes(9).toString("hex");
  try {
    symlinkSync(target, link);
    // In a folder that all may write, Linux follows only one's own links.
    if (account) lchownSync(link, account.uid, account.gid);
    return link;
  } catch {
    return undefined;
  }
}

import { chmodSync, lchownSync, linkSync, lstatSync, lutimesSync, mkdirSync, symlinkSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { codeOf } from "../../util/errors.ts";
import { badLayerMember, bytesOfPath, filesIn } from "./layer-folder.ts";
import { type Attributes, type Folder, type TreeNode, whiteoutPrefix } from "./merge.ts";
import { mayChown, type Owner } from "./owners.ts";

// Each function returns the disk space that it has taken.

/** Failures that the image causes. Any other keeps its code, by which the agent knows a fault of its own disk. */
const imageProblems: Record<string, string> = {
  ENAMETOOLONG: "has a name or a target that is too long",
  EMLINK: "is one hard link too many to the same file",
};

const below = (root: string, path: string): Buffer => Buffer.concat([Buffer.from(root), bytesOfPath(path)]);

/** It blocks until it is done. Every path leads only through folders that it has made, so no link is ever followed. */
export function writeTree(tree: Folder, layerFolders: readonly string[], root: string): number {
  let bytes = 0;
  const write = (node: TreeNode, name: string): void => {
    const path = below(root, name);
    try {
      if (node.kind === "file") linkSync(`${filesIn(layerFolders[node.layer] as string)}/${node.number}`, path);
      else if (node.kind === "symlink") symlinkSync(bytesOfPath(node.target), path);
      else if (node.kind === "folder") mkdirSync(path);
    } catch (error) {
      const problem = imageProblems[codeOf(error) ?? ""];
      throw problem ? badLayerMember(name, problem) : error;
    }
    if (node.kind === "folder") {
      // AUFS left folders of its own in old layers, with names like a whiteout's.
      for (const [own, child] of node.children) if (!own.startsWith(whiteoutPrefix)) write(child, `${name}/${own}`);
    }
    if (node.kind === "folder" || node.kind === "symlink") bytes += finish(path, node.attributes);
  };
  write(tree, "");
  return bytes;
}

/** The tree's folders with no files, in which this account may write. The agent gets a turn after each folder. */
export function writeOwnedFolders(
  tree: string,
  root: string,
  { uid, gid }: Owner,
  signal: AbortSignal,
): Promise<number> {
  const write = async (name: string): Promise<number> => {
    signal.throwIfAborted();
    const [original, path] = [below(tree, name), below(root, name)];
    mkdirSync(path);
    let bytes = 0;
    for (const found of await readdir(original, { encoding: "latin1", withFileTypes: true }))
      if (found.isDirectory()) bytes += await write(`${name}/${found.name}`);
    const { mode, mtimeMs } = lstatSync(original);
    return bytes + finish(path, { mode: (mode & 0o7777) | 0o700, uid, gid, modified: mtimeMs / 1000 });
  };
  return write("");
}

/** A folder gets its mode last, since it may be read-only. An unprivileged agent's jobs own the tree, and may write everywhere. */
function finish(path: Buffer, { mode, uid, gid, modified }: Attributes): number {
  const found = lstatSync(path);
  lutimesSync(path, modified, modified);
  if (mayChown) lchownSync(path, uid, gid);
  if (found.isDirectory()) chmodSync(path, mayChown ? mode : mode | 0o700);
  return found.blocks * 512;
}

import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import { badLayerMember, bytesOfPath, type LayerMember } from "./layer-folder.ts";
import { UnpackedSize } from "./unpacked-size.ts";

export type Attributes = Pick<LayerMember, "mode" | "uid" | "gid" | "modified">;

export interface Folder {
  kind: "folder";
  attributes: Attributes;
  children: Map<string, TreeNode>;
}

/** Hard links share one node. */
export type TreeNode =
  | Folder
  | { kind: "file"; layer: number; number: number }
  | { kind: "symlink"; attributes: Attributes; target: string }
  | { kind: "device" };

export const whiteoutPrefix = ".wh.";
const opaqueMarker = ".wh..wh..opq";

/** For a folder that no layer lists. */
const impliedFolder = (): Folder => ({
  kind: "folder",
  attributes: { mode: 0o755, uid: 0, gid: 0, modified: 0 },
  children: new Map(),
});

/** Applies layers to a tree in memory, where no path and no link can lead anywhere but to another of its nodes. */
export class MergedTree {
  readonly root = impliedFolder();
  readonly #size = new UnpackedSize();

  apply(members: readonly LayerMember[], layer: number): void {
    const isWhiteout = ({ name }: LayerMember): boolean => /(^|\/)\.wh\.[^/]*\/*$/.test(name);
    // A whiteout hides only what lower layers have, wherever in its own layer it stands.
    for (const member of members) if (isWhiteout(member)) this.#whiteOut(member);
    for (const member of members) if (!isWhiteout(member)) this.#add(member, layer);
  }

  #whiteOut({ name }: LayerMember): void {
    const names = namesIn(name, name);
    const marker = names.pop() as string;
    const hidden = marker.slice(whiteoutPrefix.length);
    if (["", ".", ".."].includes(hidden)) throw badLayerMember(name, "is a whiteout that names no file");
    // No link is followed: the layer may be about to put a folder in its place.
    let folder: TreeNode | undefined = this.root;
    for (const each of names) folder = folder?.kind === "folder" ? folder.children.get(each) : undefined;
    if (folder?.kind !== "folder") return;
    if (marker === opaqueMarker) folder.children.clear();
    else folder.children.delete(hidden);
  }

  #add(member: LayerMember, layer: number): void {
    const { kind, name, mode, uid, gid, modified } = member;
    const attributes = { mode, uid, gid, modified };
    const names = namesIn(name, name);
    const own = names.pop();
    const parent = this.#folderAt(names, name);
    const present = own === undefined ? this.root : parent.children.get(own);
    if (kind === "folder" && present?.kind === "folder") {
      present.attributes = attributes;
      return;
    }
    if (own === undefined) throw badLayerMember(name, "is the image's root, but no folder");
    this.#size.add({ members: 1 });
    parent.children.set(own, this.#nodeFor(member, attributes, layer));
  }

  #nodeFor({ kind, name, target, number }: LayerMember, attributes: Attributes, layer: number): TreeNode {
    if (kind === "folder") return { kind, attributes, children: new Map() };
    if (kind === "device") return { kind };
    if (kind === "file" || kind === "fifo") return { kind: "file", layer, number };
    if (target === "" || target.includes("\0")) throw badLayerMember(name, "is a link with no valid target");
    if (kind === "symlink") return { kind, attributes, target };
    const names = namesIn(target, name);
    const own = names.pop() ?? "";
    const linked = this.#folderAt(names, name).children.get(own);
    if (linked && linked.kind !== "folder") return linked;
    throw badLayerMember(
      name,
      `is a hard link to ${quote(bytesOfPath(target).toString())}, which is no file of the image`,
    );
  }

  /** Follows links as a process inside the image would, and makes the folders that are missing. */
  #folderAt(names: readonly string[], member: string): Folder {
    const ahead = names.toReversed();
    const trail: Folder[] = [];
    for (let steps = 0; ; steps++) {
      const [here, name] = [trail.at(-1) ?? this.root, ahead.pop()];
      if (name === undefined) return here;
      if (steps + ahead.length >= limits.pathDepth)
        throw badLayerMember(member, `lies behind more than ${limits.pathDepth} folders and links`);
      if (name === "..") {
        trail.pop();
        continue;
      }
      const next = here.children.get(name) ?? this.#imply(here, name);
      if (next.kind === "folder") trail.push(next);
      else if (next.kind === "symlink") {
        if (next.target.startsWith("/")) trail.length = 0;
        ahead.push(...partsOf(next.target).reverse());
      } else throw badLayerMember(member, "lies inside a file");
    }
  }

  #imply(parent: Folder, name: string): Folder {
    this.#size.add({ members: 1 });
    const folder = impliedFolder();
    parent.children.set(name, folder);
    return folder;
  }
}

const partsOf = (path: string): string[] => path.split("/").filter((name) => name !== "" && name !== ".");

function namesIn(path: string, member: string): string[] {
  const names = partsOf(path);
  if (names.includes("..")) throw badLayerMember(member, 'has ".." in a path, which could lead out of the image');
  if (path.includes("\0")) throw badLayerMember(member, "has a NUL in its name");
  return names;
}

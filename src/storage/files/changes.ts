import { authorize, type FileRights } from "../../model/authorize.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { cacheFolder, isWithin, notThere, type Path, showPath } from "../../model/file-paths.ts";
import type { NewFile } from "../../model/file-store.ts";
import { type FileAttributes, FileConflict, type FileRow, InvalidPath } from "../../model/file-store.ts";
import { requireFileQuota } from "../../model/space.ts";
import { present } from "../../util/errors.ts";
import type { Blob } from "../blobs/blob-store.ts";
import { spaceOf } from "../state/user-space.ts";
import { findAppAt, findOutputsAt } from "./app-log-paths.ts";
import { access, denied, modeOnArrival, requireRight } from "./rights.ts";
import { countChildren, deleteSubtree, folderContent, holdingsOf, insertRow, isFixed, updateRow } from "./rows.ts";
import { sharedFolderAround, sharedFolderAt, sharedOwner } from "./shared-folders.ts";
import { type Place, requireFile, type Tree } from "./tree.ts";

/** HDFS's rules for changing a tree. Each change makes all its checks before its first write. */
export class Changes {
  /** Blobs that lost a name, to be collected after the commit. */
  dropped: string[] = [];
  readonly #tree: Tree;
  readonly #principal: Principal;
  readonly #now: number;
  readonly #maxBytesPerUser: number | null;

  constructor(tree: Tree, now: number, maxBytesPerUser: number | null = null) {
    this.#maxBytesPerUser = maxBytesPerUser;
    this.#tree = tree;
    this.#principal = tree.principal;
    this.#now = now;
  }

  async makeFolders(path: Path, mode: number): Promise<void> {
    const place = await this.#place(path);
    if (place.row?.sha256 === null) return;
    if (place.row) throw new FileConflict("exists", `${showPath(path)} already exists, as a file`);
    this.#requireRoomFor(place, "folder");
    // The owner has to get through the folders on the way.
    await this.#insert(place, mode | 0o300, {
      ...folderContent,
      mode: modeOnArrival(this.#principal, path, mode),
      modified_at: this.#now,
    });
  }

  async checkCreate(path: Path, { overwrite, makeParents }: NewFile): Promise<Place> {
    const place = await this.#place(path);
    const { row, parent } = place;
    if (row?.sha256 === null) throw new FileConflict("exists", `${showPath(path)} already exists, as a folder`);
    this.#requireRoomFor(place, "file");
    if (!parent && !makeParents) throw notThere(path.slice(0, -1));
    if (!row) return place;
    if (!overwrite) throw new FileConflict("exists", `${showPath(path)} already exists`);
    requireRight(this.#principal, access.write, row, path);
    this.#requireRemovable(place);
    return place;
  }

  async create(path: Path, options: NewFile, blob: Blob, attributes: FileAttributes): Promise<void> {
    const place = await this.checkCreate(path, options);
    const owner = attributes.owner ?? this.#principal.user;
    await this.#requireQuota(owner, blob.size - bytesOwnedBy(owner, place.row));
    if (place.row) await this.#drop(place.row);
    await this.#insert(place, (place.nearest.mode & 0o055) | 0o700, {
      ...this.#content(blob, place.row),
      mode: modeOnArrival(this.#principal, path, options.mode),
      replication: options.replication,
      block_size: options.blockSize,
      accessed_at: this.#now,
      ...attributes,
    });
  }

  async checkAppend(path: Path): Promise<FileRow & { sha256: string }> {
    const { row } = await this.#place(path);
    if (!row) throw notThere(path);
    if (row.sha256 === null) throw new FileConflict("exists", `${showPath(path)} is a folder, not a file`);
    requireRight(this.#principal, access.write, row, path);
    return requireFile(row, path);
  }

  /** `whole` is the bytes of `earlier`, and then the new ones. */
  async append(path: Path, earlier: string, whole: Blob): Promise<void> {
    const row = await this.checkAppend(path);
    if (row.sha256 !== earlier)
      throw new FileConflict("impossible", `another writer changed ${showPath(path)} during the append; try again`);
    await this.#requireQuota(row.owner, whole.size - row.size);
    await updateRow(this.#tree.db, row, this.#content(whole, row));
    this.dropped = [earlier];
  }

  /** False when there is nothing to remove. */
  async remove(path: Path, recursive: boolean): Promise<boolean> {
    const place = await this.#place(path);
    const { row, parent } = place;
    if (parent) requireRight(this.#principal, access.write, parent, path.slice(0, -1));
    if (!row) return false;
    if (!recursive && (await countChildren(this.#tree.db, row)) > 0)
      throw new FileConflict("notEmpty", `${showPath(path)} is not empty`);
    if (!parent) return false;
    this.#requireRemovable(place);
    for (const folder of authorize(this.#principal, "file.administer", null)
      ? []
      : await holdingsOf(this.#tree.db, row)) {
      if (
        !authorize(this.#principal, "file.access", { file: folder, wanted: access.all }) ||
        !authorize(this.#principal, "file.unlink", { folder, owner: folder.childOwner })
      )
        throw denied(this.#principal, `remove all of ${showPath(path)}: a folder of ${folder.owner} does not allow it`);
    }
    await this.#drop(row);
    await this.#touch(parent);
    return true;
  }

  /** As `mv`: into the destination if that is a folder. It replaces nothing, and false stands for most failures. */
  async move(from: Path, to: Path): Promise<boolean> {
    const given = await this.#place(to);
    const [source, target] = await this.#ends(from, given.row?.sha256 === null ? [...to, ...from.slice(-1)] : to);
    if (!source.row || !source.parent) return false;
    if (source.row.id === target.row?.id) return true;
    if (target.row || !target.parent || isWithin(target.path, from)) return false;
    await this.#relink(source, target);
    return true;
  }

  /** As rename(2): to exactly this path. */
  async rename(from: Path, to: Path, overwrite: boolean): Promise<void> {
    const [source, target] = await this.#ends(from, to);
    const refusal = (clash: "exists" | "impossible", why: string) =>
      new FileConflict(clash, `cannot rename ${showPath(from)} to ${showPath(to)}: ${why}`);
    if (!source.row) throw notThere(from);
    if (from.length === 0 || to.length === 0) throw refusal("impossible", "neither may be the root");
    if (source.row.id === target.row?.id) throw refusal("exists", "they are the same");
    if (isWithin(to, from)) throw refusal("impossible", "a folder cannot go inside itself");
    if (!target.parent) throw notThere(to.slice(0, -1));
    if (target.row) {
      if ((source.row.sha256 === null) !== (target.row.sha256 === null))
        throw refusal("impossible", "one is a file and the other a folder");
      if (!overwrite) throw refusal("exists", "it already exists");
      if ((await countChildren(this.#tree.db, target.row)) > 0) throw refusal("impossible", "that folder is not empty");
      this.#requireRemovable(target);
      await this.#drop(target.row);
    }
    await this.#relink(source, target);
  }

  async setAttributes(path: Path, attributes: FileAttributes): Promise<void> {
    const { row } = await this.#place(path);
    if (!row) throw notThere(path);
    if (attributes.replication !== undefined) requireFile(row, path);
    requireAttributeRights(this.#principal, row, path, attributes);
    await updateRow(this.#tree.db, row, attributes);
  }

  async #place(path: Path): Promise<Place> {
    if (path[0] === cacheFolder)
      throw new Rejection("forbidden", `Permission denied: /${cacheFolder} is read-only; use \`creel cache\``);
    const place = await this.#tree.walk(path);
    const app = place.row ? undefined : await findAppAt(this.#tree.db, path);
    if (app) throw new Rejection("forbidden", `Permission denied: the folder with the logs of ${app.id} is read-only`);
    const maker = await findOutputsAt(this.#tree.db, path);
    if (maker)
      throw new Rejection("forbidden", `Permission denied: the folder with the outputs of ${maker.id} is read-only`);
    return place;
  }

  async #ends(from: Path, to: Path): Promise<[source: Place, target: Place]> {
    const [source, target] = [await this.#place(from), await this.#place(to)];
    if (source.parent) this.#requireRemovable(source);
    if (!target.row && sharedFolderAt(to) && !authorize(this.#principal, "file.administer", null))
      throw denied(this.#principal, `move anything to ${showPath(to)}, which all users share`);
    this.#requireRoomFor(target, source.row?.sha256 === null ? "folder" : "file");
    return [source, target];
  }

  #requireRoomFor({ path, row, parent, nearest, depth }: Place, kind: "file" | "folder"): void {
    // Hadoop's Path would read what comes before a colon as a scheme, and so fail to list the folder.
    if (path.some((name) => name.includes(":"))) throw new InvalidPath(`${showPath(path)} may not hold a colon`);
    const folder = parent ?? nearest;
    const folderPath = path.slice(0, row ? -1 : depth);
    if (folder.sha256 !== null)
      throw new FileConflict("parentIsFile", `${showPath(folderPath)} is a file, not a folder`);
    const shared = authorize(this.#principal, "file.administer", null) ? undefined : sharedFolderAround(path);
    if (shared && folderPath.length <= shared.path.length) {
      const [name, ...below] = path.slice(shared.path.length);
      const { user } = this.#principal;
      if (name === undefined && kind === "folder") return;
      if (shared.isByUser && name === user && (kind === "folder" || below.length > 0)) return;
      const own = shared.isByUser ? ` but the folder ${showPath([...shared.path, user])}` : "";
      throw denied(this.#principal, `make anything in ${showPath(shared.path)}${own}`);
    }
    requireRight(this.#principal, access.write, folder, folderPath);
  }

  async #requireQuota(owner: string, growth: number): Promise<void> {
    if (this.#maxBytesPerUser === null) return;
    requireFileQuota(owner, (await spaceOf(this.#tree.db, owner)).files, growth, this.#maxBytesPerUser);
  }

  #requireRemovable({ path, row, parent }: Place): void {
    const folder = present(parent, "a folder");
    requireRight(this.#principal, access.write, folder, path.slice(0, -1));
    if (row && isFixed(row)) throw denied(this.#principal, `move or remove ${showPath(path)}, which every store has`);
    if (row && !authorize(this.#principal, "file.unlink", { folder, owner: row.owner }))
      throw denied(this.#principal, `take ${showPath(path)} from its sticky folder, since it belongs to ${row.owner}`);
  }

  /** A node takes a file with the same time for the same file. */
  #content({ sha256, size }: Blob, earlier: FileRow | undefined) {
    return { sha256, size, modified_at: earlier?.modified_at === this.#now ? this.#now + 1 : this.#now };
  }

  /** With the folders on the way that are missing. */
  async #insert(
    { path, parent, nearest, depth }: Place,
    modeOnTheWay: number,
    content: Omit<FileRow, "id" | "parent" | "name" | "owner" | "group_name">,
  ): Promise<void> {
    let folder = parent ?? nearest;
    await this.#touch(folder);
    const add = (at: Path, row: typeof content) => {
      const shared = row.sha256 === null && sharedFolderAt(at);
      return insertRow(this.#tree.db, {
        owner: this.#principal.user,
        group_name: folder.group_name,
        access_group: folder.access_group,
        ...row,
        ...(shared && { owner: sharedOwner, mode: shared.mode }),
        parent: folder.id,
        name: present(at.at(-1), "a name"),
      });
    };
    for (let length = depth + 1; length < path.length; length++) {
      const at = path.slice(0, length);
      const mode = modeOnArrival(this.#principal, at, modeOnTheWay);
      folder = await add(at, { ...folderContent, mode, modified_at: this.#now });
    }
    await add(path, content);
  }

  async #relink(source: Place, target: Place): Promise<void> {
    const folder = present(target.parent, "a folder");
    const row = present(source.row, "a file");
    // It may be leaving a closed folder, which was all that kept others out.
    const mode = row.parent === folder.id ? row.mode : modeOnArrival(this.#principal, target.path, row.mode);
    await updateRow(this.#tree.db, row, { parent: folder.id, name: target.path.at(-1), mode });
    await this.#touch(present(source.parent, "a folder"));
    await this.#touch(folder);
  }

  async #drop(row: FileRow): Promise<void> {
    this.dropped = await deleteSubtree(this.#tree.db, row);
  }

  #touch(folder: FileRow): Promise<void> {
    return updateRow(this.#tree.db, folder, { modified_at: this.#now });
  }
}

export const bytesOwnedBy = (user: string, row: FileRow | undefined): number => (row?.owner === user ? row.size : 0);

export function requireAttributeRights(
  principal: Principal,
  row: FileRights,
  path: Path,
  { owner, group_name, mode }: FileAttributes,
): void {
  if (authorize(principal, "file.administer", null)) return;
  if ((owner ?? group_name ?? mode) === undefined) requireRight(principal, access.write, row, path);
  else if (!authorize(principal, "file.chmod", row))
    throw denied(principal, `change ${showPath(path)}, which belongs to ${row.owner}`);
  if (owner !== undefined && owner !== row.owner) throw denied(principal, "change an owner; only an admin may");
}

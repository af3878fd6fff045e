import type { FolderMember } from "../../link/protocol.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { bytesLost, cacheFolder, homesFolder, type Path, showPath } from "../../model/file-paths.ts";
import type { FileAttributes, ListedRow, Totals } from "../../model/file-store.ts";
import { FileConflict, type Listing, type NewFile } from "../../model/file-store.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { itemBytes } from "../../model/space.ts";
import { bytesOwnedBy, Changes, requireAttributeRights } from "../../storage/files/changes.ts";
import { access, groupAttributes, requireRight } from "../../storage/files/rights.ts";
import { type FileView, requireFile, Tree } from "../../storage/files/tree.ts";
import type { Database } from "../../storage/state/tables.ts";
import { spaceOf } from "../../storage/state/user-space.ts";
import type { Blobs } from "../blobs/blobs.ts";
import type { SharedCache } from "../blobs/shared-cache.ts";
import type { Space } from "../blobs/space.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { WithReserve } from "../engine/state.ts";
import type { Audit, Details } from "../observe/audit.ts";
import type { FileService, StoredFile } from "../services.ts";
import { type MadeFolder, type MadeFolders, noBlob } from "./app-logs.ts";
import { CacheView } from "./cache-view.ts";
import { Uploads } from "./uploads.ts";

/** What the audit line says of a change. */
type AuditedChange = { action: string; path: Path; [detail: string]: Details[string] | Path };
type Bytes = AsyncIterable<Buffer>;

export class FileStore implements FileService {
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #db: Database;
  readonly #blobs: Blobs;
  readonly #space: Space;
  readonly #cache: SharedCache;
  readonly #made: readonly MadeFolders[];
  readonly #withReserve: WithReserve;
  readonly #uploads = new Uploads();
  #lastWrittenAt = 0;

  constructor(
    commitLoop: CommitLoop,
    db: Database,
    blobs: Blobs,
    space: Space,
    cache: SharedCache,
    made: readonly MadeFolders[],
    audit: Audit,
    withReserve: WithReserve,
  ) {
    this.#withReserve = withReserve;
    this.#made = made;
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#db = db;
    this.#blobs = blobs;
    this.#space = space;
    this.#cache = cache;
  }

  status(caller: Caller, path: Path): Promise<ListedRow> {
    return this.#view(caller, path, (view) => view.status(path));
  }

  list(caller: Caller, path: Path, after: string, limit: number): Promise<Listing> {
    return this.#view(caller, path, (view) => view.list(path, after, limit));
  }

  async totals(caller: Caller, path: Path): Promise<Totals> {
    const totals = await this.#view(caller, path, (view) => view.totals(path));
    const { maxBytesPerUser } = this.#commitLoop.settings.fileStore;
    const [top, user, ...below] = path;
    if (maxBytesPerUser === null || top !== homesFolder || user === undefined || below.length > 0) return totals;
    const left = maxBytesPerUser - (await spaceOf(this.#db, user)).files;
    return { ...totals, maxBytes: Math.max(0, totals.bytes + left) };
  }

  async checkAccess(caller: Caller, path: Path, wanted: number): Promise<void> {
    requireRight(caller, wanted, await this.status(caller, path), path);
  }

  async readable(caller: Caller, path: Path): Promise<StoredFile> {
    const file = requireFile(await this.status(caller, path), path);
    requireRight(caller, access.read, file, path);
    return file;
  }

  async read(caller: Caller, path: Path, offset: number, length: number): Promise<{ size: number; bytes: Bytes }> {
    for (let missing: string | undefined; ; ) {
      const file = await this.readable(caller, path);
      // Otherwise it was replaced between the look at its row and the look for its bytes.
      if (file.sha256 === missing) throw bytesLost(path);
      if (offset > file.size)
        throw new FileConflict("impossible", `offset ${offset} is past the ${file.size} bytes of ${showPath(path)}`);
      const size = Math.min(length, file.size - offset);
      const made = file.sha256 === noBlob && (await this.#madeFolder(caller, path));
      if (made) return { size, bytes: made.read(path, offset, size) };
      const range = size === file.size ? {} : { start: offset, end: offset + size - 1 };
      const bytes = size === 0 ? joined() : await this.#blobs.open(file.sha256, range);
      if (bytes) return { size, bytes };
      missing = file.sha256;
    }
  }

  /** All that lies below a folder, each folder before what it holds. The caller must be able to read all of it. */
  members(caller: Caller, top: Path): Promise<FolderMember[]> {
    return this.#view(caller, top, async (view) => {
      const members: FolderMember[] = [];
      const folders = [top];
      for (const folder of folders) {
        const { entries, remaining } = await view.list(folder, "", limits.listedFiles);
        if (members.length + entries.length + remaining > limits.listedFiles)
          throw new Rejection("tooLarge", `it holds more than ${limits.listedFiles} files; pack them into an archive`);
        for (const row of entries) {
          const path = [...folder, row.name];
          if (row.sha256 === null) folders.push(path);
          else requireRight(caller, access.read, row, path);
          const { sha256, size, modified_at: modifiedAt } = row;
          members.push({ path: path.slice(top.length).join("/"), sha256, size, modifiedAt });
        }
      }
      return members;
    });
  }

  async announce(caller: Caller, path: Path, options: NewFile): Promise<void> {
    await this.#check(caller, (changes) => changes.checkCreate(path, options));
    this.#uploads.announce(caller.user, path);
  }

  create(caller: Caller, path: Path, options: NewFile, bytes: Bytes, declaredSize = 0): Promise<void> {
    return this.#uploads.during(caller.user, path, async (upload) => {
      const { row } = await this.#check(caller, (changes) => changes.checkCreate(path, options));
      requireSize(path, declaredSize);
      const uploader = { user: caller.user, size: declaredSize, replacedFileBytes: bytesOwnedBy(caller.user, row) };
      await this.#space.store(uploader, bytes, { maxBytes: limits.uploadBytes }, (blob) =>
        this.#change(caller, { action: "file.create", path, bytes: blob.size }, this.#writeTime(), (changes) => {
          this.#uploads.end(upload);
          if (!upload.isCancelled) return changes.create(path, options, blob, upload.attributes);
          throw new Rejection("notFound", `${showPath(path)} was removed or renamed while it was being written`);
        }),
      );
    });
  }

  appendable(caller: Caller, path: Path): Promise<StoredFile> {
    return this.#check(caller, (changes) => changes.checkAppend(path));
  }

  /** Blobs never change, so this copies the file. */
  async append(caller: Caller, path: Path, bytes: Bytes, declaredSize = 0): Promise<void> {
    const { sha256, size, owner } = await this.appendable(caller, path);
    requireSize(path, size + declaredSize);
    const blobs = this.#blobs;
    // Opened only when it is read, or a refusal would leave it open.
    async function* earlier(): Bytes {
      const opened = await blobs.open(sha256);
      if (!opened) throw bytesLost(path);
      yield* opened;
    }
    const uploader = { user: owner, size: size + declaredSize, replacedFileBytes: size };
    await this.#space.store(uploader, joined(earlier(), bytes), { maxBytes: limits.uploadBytes }, (blob) =>
      this.#change(caller, { action: "file.append", path }, this.#writeTime(), (changes) =>
        changes.append(path, sha256, blob),
      ),
    );
  }

  async makeFolders(caller: Caller, path: Path, mode: number): Promise<void> {
    await this.#space.requireDisk(caller.user, itemBytes).catch(async (refusal) => {
      // Programs ask for folders that they have, before they read or delete.
      if (!(await this.#inTree(caller, (tree) => tree.walk(path))).row) throw refusal;
    });
    return this.#change(caller, { action: "file.mkdir", path }, Date.now(), (changes) =>
      changes.makeFolders(path, mode),
    );
  }

  remove(caller: Caller, path: Path, recursive: boolean): Promise<boolean> {
    const remove = async (changes: Changes): Promise<boolean> => {
      // An open file has no row yet, and nor may its folders. With no row to check rights on, only one's own can go.
      if (!(await changes.remove(path, recursive)))
        return path.length > 0 && this.#uploads.cancelWithin(path, caller.user);
      this.#uploads.cancelWithin(path);
      return true;
    };
    return this.#withReserve(() =>
      this.#change(caller, { action: "file.delete", path, recursive }, Date.now(), remove),
    );
  }

  move(caller: Caller, from: Path, to: Path): Promise<boolean> {
    return this.#vacate(caller, from, to, (changes) => changes.move(from, to));
  }

  async rename(caller: Caller, from: Path, to: Path, overwrite: boolean): Promise<void> {
    await this.#vacate(caller, from, to, (changes) => changes.rename(from, to, overwrite).then(() => true));
  }

  setAttributes(caller: Caller, path: Path, wanted: FileAttributes): Promise<void> {
    const given = { action: "file.attributes", path, attributes: Object.keys(wanted).join() };
    return this.#change(caller, given, Date.now(), async (changes) => {
      const { groups } = this.#commitLoop.settings;
      const attributes = { ...wanted, ...(wanted.group_name && groupAttributes(caller, wanted.group_name, groups)) };
      const upload = this.#uploads.find(caller.user, path);
      if (upload) requireAttributeRights(caller, { owner: caller.user, mode: 0o600 }, path, attributes);
      await changes.setAttributes(path, attributes).catch((error) => {
        if (!(upload && error instanceof Rejection)) throw error;
      });
      if (upload) Object.assign(upload.attributes, attributes);
    });
  }

  async #view<T>(caller: Caller, path: Path, read: (view: FileView) => Promise<T>): Promise<T> {
    const made = await this.#madeFolder(caller, path);
    if (made?.has(path)) return read(made);
    if (path[0] !== cacheFolder) return this.#inTree(caller, read);
    return read(new CacheView(this.#cache, caller, await this.#inTree(caller, (tree) => tree.find([cacheFolder]))));
  }

  async #madeFolder(caller: Caller, path: Path): Promise<MadeFolder | undefined> {
    return (await Promise.all(this.#made.map((folders) => folders.view(caller, path)))).find(Boolean);
  }

  #inTree<T>(caller: Caller, read: (tree: Tree) => Promise<T>): Promise<T> {
    return this.#db.transaction().execute((transaction) => read(new Tree(transaction, caller)));
  }

  #check<T>(caller: Caller, check: (changes: Pick<Changes, "checkCreate" | "checkAppend">) => Promise<T>): Promise<T> {
    return this.#inTree(caller, (tree) => check(new Changes(tree, Date.now())));
  }

  async #change<T>(
    caller: Caller,
    { action, path, ...more }: AuditedChange,
    now: number,
    change: (changes: Changes) => Promise<T>,
  ): Promise<T> {
    const { maxBytesPerUser } = this.#commitLoop.settings.fileStore;
    const written = this.#commitLoop.write(async (transaction) => {
      const changes = new Changes(new Tree(transaction, caller), now, maxBytesPerUser);
      return { result: await change(changes), dropped: changes.dropped };
    });
    const details = { path: showPath(path), ...(more as Details) };
    // To Hadoop's clients, false means that there was nothing to delete or rename.
    const { result, dropped } = await this.#audit.record(
      caller,
      action,
      details,
      written,
      ({ result }) => result !== false,
    );
    // Not awaited: the caller may hold the lock of one of these blobs.
    void this.#blobs.collect(dropped);
    return result;
  }

  #vacate(caller: Caller, path: Path, to: Path, change: (changes: Changes) => Promise<boolean>): Promise<boolean> {
    return this.#change(caller, { action: "file.rename", path, to: showPath(to) }, Date.now(), async (changes) => {
      const isDone = await change(changes);
      if (isDone) this.#uploads.cancelWithin(path);
      return isDone;
    });
  }

  /** No two writes share a time, so a path's time also changes when another file is renamed over it. */
  #writeTime(): number {
    this.#lastWrittenAt = Math.max(Date.now(), this.#lastWrittenAt + 1);
    return this.#lastWrittenAt;
  }
}

function requireSize(path: Path, size: number): void {
  if (size > limits.uploadBytes)
    throw new Rejection("tooLarge", `${showPath(path)} would be above the limit of ${formatBytes(limits.uploadBytes)}`);
}

async function* joined(...parts: Bytes[]): Bytes {
  for (const part of parts) yield* part;
}

import { type Aggregate, type LogSource, layOut } from "../../hadoop/files/aggregated-logs.ts";
import { nodeIdOf } from "../../hadoop/yarn/figures.ts";
import type { ShippedLog } from "../../link/agent-messages.ts";
import { gapLines } from "../../link/log-gaps.ts";
import { type AppRecord, isFinal } from "../../model/application.ts";
import { requireAccess } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { notThere, type Path } from "../../model/file-paths.ts";
import { defaultBlockSize, defaultGroup, type FileRow } from "../../model/file-store.ts";
import { findAppAt } from "../../storage/files/app-log-paths.ts";
import { folderContent } from "../../storage/files/rows.ts";
import { type FileView, listingOfFile } from "../../storage/files/tree.ts";
import type { Database } from "../../storage/state/tables.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Blobs } from "../blobs/blobs.ts";
import type { Logs } from "../logs/logs.ts";
import { openStoredLog, type StoredBytes } from "../logs/stored-log.ts";

/** In place of the checksum of a file that is made as it is read. */
export const noBlob = "";

/** Its `size` counts the note, which comes before the blob's bytes. */
type Log = LogSource & { note: Buffer; stored: StoredBytes };
type NodeFile = Aggregate<Log> & { size: number };

/** Folders that are made from an application's records as they are read, and have no rows. */
export interface MadeFolders {
  /** Nothing, unless the path is in one of them. */
  view(caller: Caller, path: Path): Promise<MadeFolder | undefined>;
}

export interface MadeFolder extends FileView {
  has(path: Path): boolean;
  read(path: Path, offset: number, length: number): AsyncIterable<Buffer>;
}

const folderDepth = 5;
const rememberedApps = 16;
const rememberMs = 30_000;

/** The logs of applications that have ended, where and how `yarn logs` expects them: one file for each node. */
export class AppLogs implements MadeFolders {
  readonly #db: Database;
  readonly #logs: Logs;
  readonly #blobs: Blobs;
  /** A client reads a file in several requests, and logs that arrive in between must not move its parts. */
  readonly #recent = new Map<string, { files: Map<string, NodeFile>; isWhole: boolean; expiry: NodeJS.Timeout }>();

  constructor(db: Database, logs: Logs, blobs: Blobs) {
    this.#db = db;
    this.#logs = logs;
    this.#blobs = blobs;
  }

  /** Nothing, unless the path is in an application's folder. Each look at the folder itself finds logs that have arrived. */
  async view(caller: Caller, path: Path): Promise<MadeFolder | undefined> {
    const app = await findAppAt(this.#db, path);
    if (!app) return undefined;
    requireAccess(caller, app, "view");
    if (!isFinal(app.state)) throw new Rejection("notFound", `the logs of ${app.id} appear here when it has ended`);
    const files = await this.#filesOf(app, path.length === folderDepth);
    const find = (path: Path): NodeFile => {
      const file = files.get(path.slice(folderDepth).join("/"));
      if (!file) throw notThere(path);
      return file;
    };
    const folder = folderOf(app);
    const rowOf = (name: string, { size }: NodeFile): FileRow => {
      const content = { sha256: noBlob, size, replication: 1, block_size: defaultBlockSize };
      return { ...folder, ...content, name, mode: folder.mode & 0o444 };
    };
    const rows = (path: Path): FileRow[] =>
      path.length > folderDepth ? [rowOf("", find(path))] : [...files].map(([name, file]) => rowOf(name, file));
    return {
      has: (path) => path.length === folderDepth || files.has(path.slice(folderDepth).join("/")),
      status: async (path) => (path.length > folderDepth ? rowOf("", find(path)) : { ...folder, children: files.size }),
      async list(path, after, limit) {
        if (path.length > folderDepth) return listingOfFile(rowOf("", find(path)));
        const later = rows(path).filter(({ name }) => name > after);
        return { entries: later.slice(0, limit), remaining: Math.max(0, later.length - limit) };
      },
      totals: async (path) => ({
        files: rows(path).length,
        folders: path.length > folderDepth ? 0 : 1,
        bytes: rows(path).reduce((sum, { size }) => sum + size, 0),
      }),
      read: (path, offset, length) => this.#read(find(path), offset, offset + length),
    };
  }

  async #filesOf(app: AppRecord, afresh: boolean): Promise<Map<string, NodeFile>> {
    const known = this.#recent.get(app.id);
    if (known && (known.isWhole || !afresh)) {
      // A whole one is not kept for ever, since retention ends.
      if (!afresh) known.expiry.refresh();
      return known.files;
    }
    const byNode = new Map<string, Aggregate<Log>["containers"][number][]>();
    let isWhole = true;
    for await (const { container, logs } of this.#logs.ofEndedApp(app)) {
      isWhole &&= Array.isArray(logs);
      const name = nodeIdOf(container.node).replaceAll(":", "_");
      getOrAdd(byNode, name, () => []).push({
        id: container.id,
        logs: Array.isArray(logs) ? logs.map(withNote) : notesOf(logs),
      });
    }
    const files = new Map<string, NodeFile>();
    for (const [name, containers] of [...byNode].sort(([a], [b]) => (a < b ? -1 : 1))) {
      const file = { owner: app.user, viewers: [...app.acls.view, ...app.acls.modify], containers, size: 0 };
      for (const { length } of layOut(file)) file.size += length;
      files.set(name, file);
    }
    this.#forget(app.id);
    const [oldest = ""] = this.#recent.size >= rememberedApps ? this.#recent.keys() : [];
    this.#forget(oldest);
    this.#recent.set(app.id, { files, isWhole, expiry: setTimeout(() => this.#forget(app.id), rememberMs).unref() });
    return files;
  }

  #forget(appId: string): void {
    clearTimeout(this.#recent.get(appId)?.expiry);
    this.#recent.delete(appId);
  }

  async *#read(file: NodeFile, from: number, to: number): AsyncIterable<Buffer> {
    let position = 0;
    for (const stretch of layOut(file)) {
      const [start, end] = [Math.max(0, from - position), Math.min(stretch.length, to - position)];
      if (end <= 0) return;
      position += stretch.length;
      if (start >= end) continue;
      if (Buffer.isBuffer(stretch)) yield stretch.subarray(start, end);
      else yield* this.#open(stretch.log, stretch.start + start, stretch.start + end);
    }
  }

  async *#open({ name, size, note, stored }: Log, from: number, to: number): AsyncIterable<Buffer> {
    if (from < note.length) yield note.subarray(from, to);
    const [start, end] = [Math.max(0, from - note.length), to - note.length];
    if (end <= 0) return;
    const bytes = await openStoredLog(this.#blobs, stored, start === 0 && to === size ? {} : { start, end: end - 1 });
    if (!bytes) throw new Rejection("notFound", `the log file ${name} has been removed, or was damaged`);
    yield* bytes;
  }
}

function withNote(log: ShippedLog): Log {
  const note = Buffer.from(gapLines(log, 0));
  return { name: log.name, size: note.length + log.size - (log.start ?? 0), note, stored: log };
}

/** Under both names, so that whoever asks for only one of them is told too. */
function notesOf({ message }: Rejection): Log[] {
  const note = Buffer.from(`creel: ${message}\n`);
  return ["stderr", "stdout"].map((name) => ({ name, size: note.length, note, stored: { sha256: null } }));
}

function folderOf({ id, user, acls, finishedAt }: AppRecord): FileRow {
  // The ACLs decide, and a mode can only say that there are others who may read.
  const mode = Object.values(acls).some((names) => names.length > 0) ? 0o505 : 0o500;
  const position = { id: 0, parent: 0, name: id };
  return { ...folderContent, ...position, owner: user, group_name: defaultGroup, mode, modified_at: finishedAt ?? 0 };
}

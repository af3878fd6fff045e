import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Logger } from "pino";
import { removeTree } from "../../system/remove-tree.ts";
import { messageOf } from "../../util/errors.ts";
import { isUnchanged } from "./manifest.ts";

/** Other names for an entry, such as a source's address and version. They only save a fetch, so they are not stored. */
const aliasesKept = 20_000;
const unpackerEndsWithinMs = 10_000;

interface Stored {
  /** After a crash of the machine, an entry of an earlier boot can be trusted only if it was synced. */
  bootId: string;
  isSynced?: boolean;
  bytes: number;
  names: string[];
  /** The ids of entries that are kept for as long as this one is, such as those whose files it links to. */
  needs?: string[];
}

export interface NodeCacheEntry extends Stored {
  readonly id: string;
  readonly folder: string;
  users: number;
  damaged: boolean;
}

/** This machine's copies of job files, and its images. An entry is evicted, the least recently used first, only while nothing uses it. */
export class NodeCache {
  readonly #folder: string;
  readonly #bootId: string;
  readonly #maxBytes: number;
  readonly #log: Logger;
  /** The least recently used first. */
  readonly #entries = new Map<string, NodeCacheEntry>();
  readonly #byName = new Map<string, NodeCacheEntry>();
  readonly #byAlias = new Map<string, NodeCacheEntry>();
  #bytes = 0;
  #mayEvict = false;
  #revision = 0;

  /** The cache evicts nothing until `startEvicting`, so that adopted containers can first say what they use. */
  constructor(agentFolder: string, bootId: string, maxBytes: number, log: Logger) {
    this.#folder = join(agentFolder, "cache");
    this.#bootId = bootId;
    this.#maxBytes = maxBytes;
    this.#log = log;
    // Another account can open an entry only if it was told the entry's random name.
    mkdirSync(this.#folder, { recursive: true, mode: 0o711 });
    for (const id of readdirSync(this.#folder)) {
      const folder = join(this.#folder, id);
      const stored = readStored(folder);
      if (stored && (stored.bootId === bootId || stored.isSynced))
        this.#insert({ ...stored, id, folder, users: 0, damaged: stored.names.length === 0 });
      else void this.discard(folder);
      // The earlier agent's unpacker may not yet have noticed that it is alone, and can make the folder again.
      if (!stored) setTimeout(() => void this.discard(folder), unpackerEndsWithinMs).unref();
    }
    for (const entry of this.#entries.values()) {
      for (const needed of this.#neededBy(entry)) needed.users++;
      if (entry.needs && !this.#isThere(entry)) this.#drop(entry);
    }
  }

  /** Changes whenever a name comes or goes. */
  get revision(): number {
    return this.#revision;
  }

  folderOf(id: string): string {
    return join(this.#folder, id);
  }

  namesStartingWith(prefix: string): string[] {
    return [...this.#byName.keys()].filter((name) => name.startsWith(prefix));
  }

  has(name: string): boolean {
    return this.#lookUp(name) !== undefined;
  }

  /** An intact entry with this name or alias. It is kept until the signal fires. */
  async find(name: string, until: AbortSignal): Promise<NodeCacheEntry | undefined> {
    const entry = this.#lookUp(name);
    if (!entry) return undefined;
    this.keep(entry, until);
    if (await isUnchanged(entry.folder)) return entry;
    this.#log.warn(`a cached copy in ${entry.folder} has been changed, so it is dropped and fetched again`);
    this.#drop(entry);
    return undefined;
  }

  /** As `find`, for an entry in a private folder. No job can change its files, so they are not compared. */
  findPrivate(name: string, until: AbortSignal): NodeCacheEntry | undefined {
    const entry = this.#lookUp(name);
    if (!entry) return undefined;
    this.keep(entry, until);
    if (this.#isThere(entry)) return entry;
    this.#log.warn(`${entry.folder}, or a folder that it needs, has been removed, so it is fetched again`);
    this.#drop(entry);
    return undefined;
  }

  /** Unlike an alias, it is stored. An entry that had the name loses it. */
  addName(name: string, entry: NodeCacheEntry): void {
    const former = this.#byName.get(name);
    if (former === entry || entry.damaged || !this.#entries.has(entry.id)) return;
    if (former) {
      former.names = former.names.filter((each) => each !== name);
      this.#update(former);
    }
    entry.names.push(name);
    this.#byName.set(name, entry);
    this.#revision++;
    this.#update(entry);
  }

  alias(name: string, entry: NodeCacheEntry): void {
    const [oldest] = this.#byAlias.size >= aliasesKept ? this.#byAlias.keys() : [];
    if (oldest !== undefined) this.#byAlias.delete(oldest);
    this.#byAlias.set(name, entry);
  }

  /** A folder that becomes an entry through `add`, or else is discarded: by the next agent, if this one is killed. */
  newFolder(gid?: number): string {
    const folder = this.folderOf(randomUUID());
    // The group may enter and no more, so that a job cannot swap what the agent reads here.
    mkdirSync(folder, { mode: gid === undefined ? 0o711 : 0o710 });
    if (gid !== undefined) chownSync(folder, -1, gid);
    return folder;
  }

  /** As `newFolder`, but only the agent can enter it. */
  newPrivateFolder(): string {
    const folder = this.folderOf(randomUUID());
    mkdirSync(folder, { mode: 0o700 });
    return folder;
  }

  add(folder: string, bytes: number, names: string[], until: AbortSignal, needs?: NodeCacheEntry[]): NodeCacheEntry {
    const entry = {
      id: folder.slice(this.#folder.length + 1),
      folder,
      bootId: this.#bootId,
      bytes,
      names,
      needs: needs?.map(({ id }) => id),
      users: 0,
      damaged: false,
    };
    this.#store(entry);
    this.#insert(entry);
    for (const needed of this.#neededBy(entry)) needed.users++;
    this.keep(entry, until);
    this.trim();
    return entry;
  }

  /** Lets an entry, and all that it needs, outlast a restart of the machine. Their files are flushed to the disk first. */
  async sync(entry: NodeCacheEntry): Promise<void> {
    try {
      await promisify(execFile)("sync", ["--file-system", this.#folder]);
    } catch (error) {
      return this.#log.warn(`could not sync ${this.#folder}: ${messageOf(error)}`);
    }
    const mark = (each: NodeCacheEntry): void => {
      if (each.isSynced || !this.#entries.has(each.id)) return;
      this.#neededBy(each).forEach(mark);
      each.isSynced = true;
      this.#update(each);
    };
    mark(entry);
  }

  /** Keeps the entry until the signal fires. */
  keep(entryOrId: NodeCacheEntry | string, until: AbortSignal): void {
    const entry = this.#entries.get(typeof entryOrId === "string" ? entryOrId : entryOrId.id);
    if (!entry || until.aborted) return;
    entry.users++;
    until.addEventListener("abort", () => {
      entry.users--;
      this.#entries.delete(entry.id);
      this.#entries.set(entry.id, entry);
      if (this.#mayEvict && entry.damaged && entry.users === 0) this.#evict(entry);
      this.trim();
    });
  }

  startEvicting(): void {
    this.#mayEvict = true;
    for (const entry of this.#entries.values()) if (entry.damaged && entry.users === 0) this.#evict(entry);
    this.trim();
  }

  trim(maxBytes = this.#maxBytes): void {
    if (!this.#mayEvict) return;
    for (const entry of this.#entries.values()) {
      if (this.#bytes <= maxBytes) return;
      if (entry.users === 0) this.#evict(entry, maxBytes);
    }
  }

  async discard(folder: string, wasSynced = false): Promise<void> {
    try {
      // Without its record, a half-removed folder is no entry.
      rmSync(recordIn(folder), { force: true });
      // Nor may a crash bring that record back.
      if (wasSynced && existsSync(folder))
        await open(folder).then((opened) => opened.sync().finally(() => opened.close()));
      await removeTree(folder);
    } catch (error) {
      this.#log.warn(`could not remove ${folder}: ${messageOf(error)}`);
    }
  }

  #lookUp(name: string): NodeCacheEntry | undefined {
    const entry = this.#byName.get(name) ?? this.#byAlias.get(name);
    return entry && !entry.damaged && this.#entries.has(entry.id) ? entry : undefined;
  }

  #neededBy({ needs = [] }: NodeCacheEntry): NodeCacheEntry[] {
    return needs.flatMap((id) => this.#entries.get(id) ?? []);
  }

  #isThere(entry: NodeCacheEntry | undefined): boolean {
    if (!entry || !existsSync(recordIn(entry.folder))) return false;
    return (entry.needs ?? []).every((id) => this.#isThere(this.#entries.get(id)));
  }

  #store({ folder, bootId, isSynced, bytes, names, needs }: NodeCacheEntry): void {
    const draft = `${recordIn(folder)}.new`;
    writeFileSync(draft, JSON.stringify({ bootId, isSynced, bytes, names, needs } satisfies Stored), { mode: 0o600 });
    renameSync(draft, recordIn(folder));
  }

  /** If the disk is full, the next agent finds the earlier record, which only costs it a look-up or a fetch. */
  #update(entry: NodeCacheEntry): void {
    try {
      this.#store(entry);
    } catch {}
  }

  /** Containers that use the damaged entry keep it, so it stays on record, without a name. */
  #drop(entry: NodeCacheEntry): void {
    this.#unname(entry);
    entry.damaged = true;
    this.#update(entry);
  }

  #insert(entry: NodeCacheEntry): void {
    this.#entries.set(entry.id, entry);
    for (const name of entry.names) this.#byName.set(name, entry);
    this.#bytes += entry.bytes;
    this.#revision++;
  }

  #unname(entry: NodeCacheEntry): void {
    for (const name of entry.names) if (this.#byName.get(name) === entry) this.#byName.delete(name);
    entry.names = [];
    this.#revision++;
  }

  #evict(entry: NodeCacheEntry, maxBytes = this.#maxBytes): void {
    this.#unname(entry);
    this.#entries.delete(entry.id);
    this.#bytes -= entry.bytes;
    void this.discard(entry.folder, entry.isSynced);
    // What it needed has been unused for as long, and so is next in line.
    for (const needed of this.#neededBy(entry))
      if (--needed.users === 0 && (needed.damaged || this.#bytes > maxBytes)) this.#evict(needed, maxBytes);
  }
}

/** Gives the task a signal for keeping entries, which fires once those who wait for it have had their turn. */
export async function withBriefPin<T>(task: (pin: AbortSignal) => Promise<T>): Promise<T> {
  const pin = new AbortController();
  try {
    return await task(pin.signal);
  } finally {
    setImmediate(() => pin.abort());
  }
}

const recordIn = (folder: string): string => join(folder, "entry.json");

function readStored(folder: string): Stored | undefined {
  try {
    return JSON.parse(readFileSync(recordIn(folder), "utf8"));
  } catch {
    return undefined;
  }
}

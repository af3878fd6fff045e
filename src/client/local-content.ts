import { createHash } from "node:crypto";
import { basename, resolve } from "node:path";
import { Readable } from "node:stream";
import { limits } from "../model/limits.ts";
import { formatBytes } from "../model/resources.ts";
import type { Checksum, ChecksumStore } from "./checksum-store.ts";
import type { FileOptions, FileProgress } from "./creel-types.ts";
import { CreelError } from "./errors.ts";
import { refuseLeavingLinks, warningOfAbsoluteLinks } from "./folder-links.ts";
import { type FileSnapshot, readEntry, requireExactSize, type SnapshotEntry, snapshot } from "./local-files.ts";

/** Says what a path holds. */
export type Look = (path: string) => Promise<FileSnapshot>;

/** The bytes by which the cache knows a local path: those of the file, or of the folder's archive. */
export class LocalContent {
  readonly #source: string;
  readonly #store: ChecksumStore;
  readonly #options: FileOptions;
  readonly #look: Look;
  #snapshot: FileSnapshot;

  static async open(
    source: string,
    store: ChecksumStore,
    options: FileOptions,
    look: Look = snapshot,
  ): Promise<LocalContent> {
    const found = await look(resolve(options.baseDir ?? ".", source));
    requireWithinLimit(found.size);
    refuseLeavingLinks(found.members);
    const warning = warningOfAbsoluteLinks(found.members);
    if (warning) options.onWarning?.(`${JSON.stringify(found.path)}: ${warning}`);
    return new LocalContent(source, found, store, options, look);
  }

  private constructor(source: string, found: FileSnapshot, store: ChecksumStore, options: FileOptions, look: Look) {
    this.#look = look;
    this.#source = source;
    this.#snapshot = found;
    this.#store = store;
    this.#options = options;
  }

  get isFolder(): boolean {
    return this.#snapshot.isFolder;
  }

  /** Zero when the checksum is remembered. A folder's archive is a little larger than this. */
  get bytesToHash(): number {
    return this.#store.recall(this.#snapshot) ? 0 : this.#snapshot.size;
  }

  get baseName(): string {
    return basename(this.#snapshot.path);
  }

  /** One that the cache will take, whatever the local name is. */
  get cacheName(): string {
    const name = `${this.baseName}${this.isFolder ? ".tar" : ""}`.replace(/[\p{Cc}\p{Cs}]/gu, "_");
    return Buffer.byteLength(name) > 255 ? "file" : name;
  }

  async checksum(): Promise<Checksum> {
    const known = this.#store.recall(this.#snapshot);
    if (known) return known;
    const hash = createHash("sha256");
    let size = 0;
    for await (const chunk of this.#read("hashing", this.#snapshot.size)) {
      hash.update(chunk);
      size += chunk.length;
      requireWithinLimit(size);
    }
    const checksum = { key: hash.digest("hex"), size };
    // Files that the kernel makes up have neither their true size nor a time of their last change.
    if (this.isFolder || size === this.#snapshot.size) this.#store.remember(this.#snapshot, checksum);
    return checksum;
  }

  body({ size }: Checksum): Readable {
    return Readable.from(requireExactSize(size, this.#read("uploading", size), this.#snapshot.path), {
      objectMode: false,
    });
  }

  /** For when the bytes have turned out not to be those of the checksum. */
  async lookAgain(): Promise<void> {
    this.#store.forget(this.#snapshot);
    this.#snapshot = await this.#look(this.#snapshot.path);
  }

  async *#read(step: FileProgress["step"], totalBytes: number): AsyncIterable<Buffer> {
    const { signal, onProgress } = this.#options;
    const { members } = this.#snapshot;
    const report = (bytes: number): void => onProgress?.({ source: this.#source, step, bytes, totalBytes });
    const chunks = this.isFolder
      ? (await import("./folder-archive.ts")).archiveOf(members)
      : readEntry(members[0] as SnapshotEntry);
    let bytes = 0;
    if (totalBytes > 0) report(0);
    for await (const chunk of chunks) {
      signal?.throwIfAborted();
      yield chunk;
      bytes += chunk.length;
      if (bytes < totalBytes) report(bytes);
    }
    report(totalBytes);
  }
}

function requireWithinLimit(size: number): void {
  if (size <= limits.uploadBytes) return;
  throw new CreelError("tooLarge", `is above the limit of ${formatBytes(limits.uploadBytes)}`);
}

import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, statfsSync } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, stat, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { isChecksum } from "../../model/cache.ts";
import type { DiskSpace } from "../../model/space.ts";
import { damagedName, draftsName, labelName } from "../../system/blob-layout.ts";
import { writeDurably } from "../../system/data-folder.ts";
import { noSpaceLeft, unlessMissing } from "../../system/errors.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { codeOf } from "../../util/errors.ts";
import { chunkBytes, Fingerprint, fingerprintOf } from "../../util/streams.ts";
import {
  type BlobStore,
  blobPath,
  cannotUse,
  type Draft,
  type Expected,
  labelGone,
  type Permit,
  type Range,
  requireAtMost,
  requireChecksum,
} from "./blob-store.ts";

/** Every blob is given this modification time. Another one shows that it was written to, or copied, since its last check. */
const sealSeconds = 1_000_000_000;
const reservedBytes = 128 * 1024 * 1024;

/** Blobs in a folder, to which one process at a time may write. The folder is made at the first write. */
export class DiskBlobs implements BlobStore {
  readonly location: string;
  readonly mayDeleteLate = false;
  readonly #drafts: string;
  /** What this process is writing. Any other draft is abandoned. */
  readonly #writing = new Set<string>();
  /** By the folder's path. */
  readonly #making = new Map<string, Promise<void>>();
  #label: string | undefined;

  constructor(folder: string) {
    this.location = folder;
    this.#drafts = join(folder, draftsName);
  }

  /** The last of the disk is left to the database, so that one large upload cannot stop everybody's commits. */
  space(): DiskSpace | undefined {
    const disk = unlessMissing(() => statfsSync(this.location));
    if (!disk) return undefined;
    const size = disk.blocks * disk.bsize;
    return { size, free: Math.max(0, disk.bavail * disk.bsize - Math.min(reservedBytes, Math.floor(size / 5))) };
  }

  async draft(bytes: AsyncIterable<Buffer>, expected: Expected): Promise<Draft> {
    await this.#makeFolders();
    const draft = join(this.#drafts, randomUUID());
    this.#writing.add(draft);
    const discard = (): Promise<void> => rm(draft, { force: true }).finally(() => this.#writing.delete(draft));
    const seen = new Fingerprint();
    let checkedAt = Number.NEGATIVE_INFINITY;
    const checkSize = (): void => {
      if (seen.size - checkedAt >= chunkBytes) {
        checkedAt = seen.size;
        if (this.space()?.free === 0) throw noSpaceLeft();
      }
      requireAtMost(seen.size, expected.maxBytes);
    };
    const file = createWriteStream(draft, { flush: true, highWaterMark: chunkBytes });
    try {
      await pipeline(seen.of(bytes, checkSize), file);
      requireChecksum(seen.sha256, expected.sha256);
      await utimes(draft, sealSeconds, sealSeconds);
    } catch (error) {
      // A stream that is still opening would create the file after its removal.
      if (!file.closed) await new Promise<void>((resolve) => file.once("close", resolve).destroy());
      await discard();
      throw error;
    }
    const { sha256, size } = seen;
    const keep = async (): Promise<void> => {
      const path = this.#pathOf(sha256);
      await this.#makeDurably(dirname(path));
      await rename(draft, path);
      this.#writing.delete(draft);
      await syncFolder(dirname(path));
    };
    return { sha256, size, keep, discard };
  }

  async read(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    const file = await open(this.#pathOf(sha256)).catch(ignoreMissing);
    if (!file) await this.#requireLabel();
    return file?.createReadStream({ ...range, highWaterMark: chunkBytes });
  }

  async check(sha256: string, thorough: boolean): Promise<"intact" | "missing" | "damaged"> {
    const path = this.#pathOf(sha256);
    const found = await stat(path).catch(ignoreMissing);
    if (!found) {
      await this.#requireLabel();
      return "missing";
    }
    if (found.mtimeMs === sealSeconds * 1000 && !thorough) return "intact";
    const seen = await fingerprintOf(createReadStream(path, { highWaterMark: chunkBytes }));
    if (seen.sha256 !== sha256) return "damaged";
    await utimes(path, sealSeconds, sealSeconds);
    return "intact";
  }

  async remove(sha256: string, permit?: Permit): Promise<boolean> {
    if (!permit || (await permit())) await rm(this.#pathOf(sha256), { force: true });
    return true;
  }

  async setAside(sha256: string, permit: Permit): Promise<boolean> {
    if (!(await permit())) return true;
    await mkdir(join(this.location, damagedName), { recursive: true });
    await rename(this.#pathOf(sha256), join(this.location, damagedName, sha256));
    return true;
  }

  async *list(): AsyncIterable<string[]> {
    await this.#requireLabel();
    for (const name of (await readdir(this.location).catch(ignoreMissing)) ?? []) {
      if (/^[0-9a-f]{2}$/.test(name)) yield (await readdir(join(this.location, name))).filter(isChecksum);
    }
  }

  async dropAbandoned(): Promise<void> {
    await this.#makeFolders();
    for (const name of await readdir(this.#drafts)) {
      const draft = join(this.#drafts, name);
      if (!this.#writing.has(draft)) await rm(draft, { recursive: true, force: true });
    }
  }

  async readLabel(): Promise<string | undefined> {
    this.#label = await this.#fetchLabel();
    return this.#label;
  }

  async writeLabel(text: string, replace: boolean): Promise<void> {
    await mkdir(this.location, { recursive: true });
    if (replace || (await this.#fetchLabel()) === undefined) writeDurably(join(this.location, labelName), text);
    await this.readLabel();
  }

  close(): void {}

  async #makeFolders(): Promise<void> {
    await this.#requireLabel();
    await mkdir(this.#drafts, { recursive: true });
  }

  /** An upload that finds the folder just made by another must wait for that one's sync too. */
  #makeDurably(folder: string): Promise<void> {
    const make = async (): Promise<void> => {
      if (await mkdir(folder, { recursive: true })) await syncFolder(this.location);
    };
    return getOrAdd(this.#making, folder, () => make().finally(() => this.#making.delete(folder)));
  }

  /** A folder that has been moved or unmounted has lost no blob, and new blobs must not go where it was. */
  async #requireLabel(): Promise<void> {
    if (this.#label !== undefined && (await this.#fetchLabel()) !== this.#label)
      throw cannotUse(this.location, labelGone().message);
  }

  #fetchLabel(): Promise<string | undefined> {
    return readFile(join(this.location, labelName), "utf8").catch(ignoreMissing);
  }

  #pathOf(sha256: string): string {
    return join(this.location, blobPath(sha256));
  }
}

function ignoreMissing(error: unknown): undefined {
  if (codeOf(error) !== "ENOENT") throw error;
  return undefined;
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

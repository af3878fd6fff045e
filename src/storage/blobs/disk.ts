import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, mkdirSync, rmSync, statfsSync } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, stat, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { isChecksum } from "../../core/model/cache.ts";
import { draftsName, labelName } from "../../system/blob-layout.ts";
import { writeDurably } from "../../system/data-folder.ts";
import { codeOf } from "../../system/errors.ts";
import { chunkBytes, Fingerprint } from "../../system/streams.ts";
import {
  type BlobStore,
  blobPath,
  type Draft,
  type Expected,
  type Range,
  requireAtMost,
  requireChecksum,
} from "./blob-store.ts";

/** Every blob is given this modification time. Another one shows that it was written to, or copied, since its last check. */
const sealSeconds = 1_000_000_000;
const reservedBytes = 128 * 1024 * 1024;

/** Blobs in a folder, which one process at a time may use. */
export class DiskBlobs implements BlobStore {
  readonly location: string;
  readonly #drafts: string;

  constructor(folder: string) {
    this.location = folder;
    this.#drafts = join(folder, draftsName);
    rmSync(this.#drafts, { recursive: true, force: true });
    mkdirSync(this.#drafts, { recursive: true });
  }

  async draft(bytes: AsyncIterable<Buffer>, expected: Expected): Promise<Draft> {
    const draft = join(this.#drafts, randomUUID());
    const discard = (): Promise<void> => rm(draft, { force: true });
    const seen = new Fingerprint();
    let checkedAt = Number.NEGATIVE_INFINITY;
    const checkSize = (): void => {
      if (seen.size - checkedAt >= chunkBytes) {
        checkedAt = seen.size;
        this.#requireSpace();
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
      if (await mkdir(dirname(path), { recursive: true })) await syncFolder(this.location);
      await rename(draft, path);
      await syncFolder(dirname(path));
    };
    return { sha256, size, keep, discard };
  }

  async read(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    return (await open(this.#pathOf(sha256)).catch(ignoreMissing))?.createReadStream({
      ...range,
      highWaterMark: chunkBytes,
    });
  }

  async check(sha256: string, thorough: boolean): Promise<"intact" | "missing" | "damaged"> {
    const path = this.#pathOf(sha256);
    const found = await stat(path).catch(ignoreMissing);
    if (!found) return "missing";
    if (found.mtimeMs === sealSeconds * 1000 && !thorough) return "intact";
    const seen = new Fingerprint();
    for await (const _ of seen.of(createReadStream(path, { highWaterMark: chunkBytes })));
    if (seen.sha256 !== sha256) return "damaged";
    await utimes(path, sealSeconds, sealSeconds);
    return "intact";
  }

  remove(sha256: string): Promise<void> {
    return rm(this.#pathOf(sha256), { force: true });
  }

  async *list(): AsyncIterable<string[]> {
    for (const name of await readdir(this.location)) {
      if (name.length === 2) yield (await readdir(join(this.location, name))).filter(isChecksum);
    }
  }

  /** Only an earlier process can have left any, and those went at the start. */
  async dropAbandoned(): Promise<void> {}

  readLabel(): Promise<string | undefined> {
    return readFile(join(this.location, labelName), "utf8").catch(ignoreMissing);
  }

  async writeLabel(text: string, replace: boolean): Promise<void> {
    if (replace || (await this.readLabel()) === undefined) writeDurably(join(this.location, labelName), text);
  }

  close(): void {}

  /** The last of the disk is left to the database, so that one large upload cannot stop everybody's commits. */
  #requireSpace(): void {
    const { bavail, blocks, bsize } = statfsSync(this.location);
    if (bavail * bsize < Math.min(reservedBytes, (blocks * bsize) / 5))
      throw Object.assign(new Error("too little space"), { code: "ENOSPC" });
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

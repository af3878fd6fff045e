import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, utimes } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline as pipe, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { crc32, createInflateRaw } from "node:zlib";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { limits } from "../../core/model/limits.ts";
import { chunkBytes } from "../../system/streams.ts";

import { type Intake, notWhole } from "./archive-intake.ts";

const largeMemberBytes = 64 * 1024;

async function forEachInZip(path: string, visit: (entry: Entry, zip: ZipFile) => Promise<void> | void): Promise<void> {
  const zip = await promisify<string, object, ZipFile>(yauzl.open)(path, { lazyEntries: true, autoClose: false }).catch(
    () => {
      throw new Error(notWhole);
    },
  );
  try {
    await new Promise((resolve, reject) => {
      zip.on("entry", (entry: Entry) => {
        // Java reads names as UTF-8 whether or not the zip says so, and macOS does not say so.
        if (isUtf8(entry.fileNameRaw)) entry.fileName = entry.fileNameRaw.toString().replaceAll("\\", "/");
        Promise.resolve(visit(entry, zip)).then(() => zip.readEntry(), reject);
      });
      zip.on("end", resolve).on("error", reject).readEntry();
    });
  } finally {
    zip.close();
  }
}

const isLink = (entry: Entry): boolean =>
  ((entry.externalFileAttributes >>> 16) & 0o170000) === 0o120000 && entry.uncompressedSize < 4096;

/** Equal for zips with the same members, whatever their order, times and compression. */
export async function zipMembersDigest(path: string): Promise<string> {
  const members = new Map<string, string>();
  await forEachInZip(path, (entry) => {
    if (members.size === limits.archiveMembers) return;
    members.set(entry.fileName, JSON.stringify([entry.fileName, entry.uncompressedSize, entry.crc32, isLink(entry)]));
  });
  return createHash("sha256")
    .update([...members.values()].sort().join())
    .digest("hex");
}

export function unpackZip(path: string, intake: Intake, wanted: (name: string) => boolean): Promise<void> {
  return forEachInZip(path, async (entry, zip) => {
    if (!wanted(entry.fileName)) return;
    const target = intake.admit(entry.fileName, entry.uncompressedSize);
    const isFolder = entry.fileName.endsWith("/");
    await mkdir(isFolder ? target : dirname(target), { recursive: true });
    if (isFolder) return;
    const bytes = checked(entry, await openMember(path, zip, entry));
    if (isLink(entry)) return intake.deferLink(entry.fileName, await text(bytes));
    await pipeline(bytes, createWriteStream(target));
    // Python trusts a compiled file only while its source has the time that it had.
    await utimes(target, entry.getLastModDate(), entry.getLastModDate());
  });
}

/** The library reads and inflates 16 KiB at a time, which takes several times as long over a large member. */
async function openMember(path: string, zip: ZipFile, entry: Entry): Promise<Readable> {
  if (entry.compressedSize < largeMemberBytes || !entry.canDecodeFileData())
    return promisify<Entry, Readable>(zip.openReadStream.bind(zip))(entry);
  const { fileDataStart: start } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
  const stored = createReadStream(path, { start, end: start + entry.compressedSize - 1, highWaterMark: chunkBytes });
  // Its reader hears of an error through the last stream.
  return entry.compressionMethod === 0 ? stored : pipe(stored, createInflateRaw({ chunkSize: chunkBytes }), () => {});
}

async function* checked(entry: Entry, bytes: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let [sum, size] = [0, 0];
  for await (const chunk of bytes) {
    size += chunk.length;
    // The limit on an archive's size was checked against what its members claim.
    if (size > entry.uncompressedSize) break;
    sum = crc32(chunk, sum);
    yield chunk;
  }
  if (sum !== entry.crc32 || size !== entry.uncompressedSize)
    throw new Error(`its member ${JSON.stringify(entry.fileName)} is damaged`);
}

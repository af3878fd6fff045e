import { createHash } from "node:crypto";
import { z } from "zod";
import { invalid, Rejection } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { isPlainPath, type OutputEntry, type OutputListing, type OutputSet } from "../../model/outputs.ts";
import type { Blob } from "../../storage/blobs/blob-store.ts";
import { ByteReader } from "../../util/byte-reader.ts";

export interface StoredEntry extends OutputEntry {
  /** Of a file's own bytes. */
  sha256?: string;
  /** For a small file, the blob that it shares with others, and its place in that. */
  pack?: { sha256: string; offset: number };
}

export type Manifest = OutputListing<StoredEntry>;

/** Each blob costs a sync and a commit, or a request to S3. So small files share one, which is still quick to check on a read. */
const largestPacked = 32 * 1024;
const packBytes = 256 * 1024;
const largestListingBytes = 64 * 1024 * 1024;

const whole = z.int().nonnegative();
const listingSchema = z.object({
  entries: z
    .array(
      z.object({
        path: z.string().refine(isPlainPath),
        kind: z.enum(["file", "folder", "link"]),
        size: whole,
        modifiedAt: whole,
        executable: z.boolean(),
        target: z.string().optional(),
      }),
    )
    .max(limits.outputFiles),
  notKept: z.array(z.object({ path: z.string(), cause: z.string() })).max(limits.notKeptListed),
});

async function* once(bytes: Buffer): AsyncIterable<Buffer> {
  yield bytes;
}

/** Stores the body of a request to `outputsPath` as blobs, and a manifest that lists them. */
export async function storeUpload(
  body: AsyncIterable<Buffer>,
  requireSpace: (bytes: number) => Promise<void>,
  store: (bytes: AsyncIterable<Buffer>) => Promise<Blob>,
): Promise<OutputSet> {
  const reader = new ByteReader(body, () => invalid("the upload was cut short"));
  try {
    const { entries, notKept }: Manifest = await readListing(reader);
    let pack = { members: [] as StoredEntry[], parts: [] as Buffer[], size: 0, offsets: new Map<string, number>() };
    const closePack = async (): Promise<void> => {
      if (pack.members.length === 0) return;
      const { sha256 } = await store(once(Buffer.concat(pack.parts)));
      for (const member of pack.members) member.pack = { sha256, offset: pack.offsets.get(member.sha256 ?? "") ?? 0 };
      pack = { members: [], parts: [], size: 0, offsets: new Map() };
    };
    const files = entries.filter(({ kind }) => kind === "file");
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    // A part of them would only take space, for as long as the instance waits.
    await requireSpace(bytes);
    for (const entry of files) {
      if (entry.size > largestPacked) {
        entry.sha256 = (await store(reader.stream(entry.size))).sha256;
        continue;
      }
      const bytes = await reader.read(entry.size);
      entry.sha256 = createHash("sha256").update(bytes).digest("hex");
      if (entry.size === 0) continue;
      pack.members.push(entry);
      if (pack.offsets.has(entry.sha256)) continue;
      pack.offsets.set(entry.sha256, pack.size);
      pack.parts.push(bytes);
      pack.size += bytes.length;
      if (pack.size >= packBytes) await closePack();
    }
    await closePack();
    const { sha256 } = await store(once(Buffer.from(JSON.stringify({ entries, notKept }))));
    return { manifest: sha256, files: files.length, bytes };
  } finally {
    await reader.close();
  }
}

async function readListing(reader: ByteReader): Promise<OutputListing> {
  const length = (await reader.read(4)).readUInt32BE();
  if (length > largestListingBytes) throw new Rejection("tooLarge", "the list of its files is too long");
  const text = (await reader.read(length)).toString();
  try {
    return listingSchema.parse(JSON.parse(text));
  } catch {
    throw invalid("the list of its files is malformed");
  }
}

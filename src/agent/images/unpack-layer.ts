import { createReadStream } from "node:fs";
import { appendFile, mkdir, open } from "node:fs/promises";
import { Header } from "tar/header";
import { limits } from "../../model/limits.ts";
import { messageOf } from "../../util/errors.ts";
import { chunkBytes, Fingerprint } from "../../util/streams.ts";
import { truncatedArchive } from "../files/archive-writer.ts";
import { decompressorFor } from "../files/decompressors.ts";
import { blockBytes, paddingAfter, startsTar, TarInput } from "../files/tar-headers.ts";
import { type TarMember, tarMembers } from "../files/tar-members.ts";
import { extractWithTar } from "./gnu-tar.ts";
import { badLayerMember, filesIn, type LayerMember, listIn } from "./layer-folder.ts";
import { usableGid, usableUid } from "./owners.ts";
import { type Amounts, UnpackedSize } from "./unpacked-size.ts";

const diskBlockBytes = 4096;
const batchBytes = 256 * 1024;
const largeChunkBytes = 32 * 1024;
const listBatchBytes = 32 * 1024;
const zeros = Buffer.alloc(batchBytes);
/** The latest time that a tar header holds. */
const latestSecond = 8 ** 11 - 1;

type Count = (amounts: Partial<Amounts>) => void;

/** Fills an empty layer folder from a blob. What is unpacked also counts toward `ofImage`. */
export async function unpackLayer(
  blob: string,
  folder: string,
  ofImage: UnpackedSize,
  signal: AbortSignal,
): Promise<{ diffId: string; amounts: Amounts }> {
  signal.throwIfAborted();
  const ofLayer = new UnpackedSize();
  const count: Count = (amounts) => {
    signal.throwIfAborted();
    ofImage.add(amounts);
    ofLayer.add(amounts);
  };
  await mkdir(filesIn(folder));
  const file = await open(blob);
  const { buffer: start } = await file.read(Buffer.alloc(blockBytes)).finally(() => file.close());
  // As in Docker the bytes decide, because some tools give every layer the same media type.
  const decompress = startsTar(start) ? undefined : decompressorFor(start);
  const stored = createReadStream(blob, { highWaterMark: chunkBytes });
  const seen = new Fingerprint();
  const input = new TarInput(seen.of(decompress?.(stored) ?? stored));
  try {
    await extractWithTar(inBatches(numberedFiles(input, listIn(folder), count)), filesIn(folder), signal);
    return { diffId: `sha256:${seen.sha256}`, amounts: ofLayer.amounts };
  } catch (error) {
    if (!messageOf(error).startsWith(truncatedArchive)) throw error;
    throw new Error(messageOf(error).replace(truncatedArchive, "a layer is not a whole tar archive"));
  } finally {
    await input.close();
    stored.destroy();
  }
}

/** A tar of the layer's files alone, named by their numbers. All its members go into the list. */
async function* numberedFiles(input: TarInput, list: string, count: Count): AsyncIterable<Buffer> {
  // Some tools leave the end mark out, and the digest has shown that the layer is whole.
  const reading = { encoding: "latin1", needsEndMark: false, count: (bytes: number) => count({ bytes }) } as const;
  let [lines, number] = ["", 0];
  for await (const member of tarMembers(input, reading)) {
    const { kind, name, target, size } = member;
    if (Math.max(name.length, target.length) >= limits.pathBytes)
      throw badLayerMember(name, "has a name or a target that is too long");
    const bytes = Math.ceil(size / diskBlockBytes) * diskBlockBytes;
    count({ bytes, members: 1, pathBytes: name.length + target.length });
    const listed = listedAs(member, number++);
    lines += `${JSON.stringify(listed)}\n`;
    // This also gives the agent its turn, when one chunk holds thousands of members.
    if (lines.length >= listBatchBytes) {
      await appendFile(list, lines);
      lines = "";
    }
    if (kind === "file" || kind === "fifo") yield* storedAs(listed, member);
  }
  await appendFile(list, lines);
  // What follows the end mark is part of the layer's digest.
  while (!(await input.isAtEnd())) count({ bytes: (await input.some(chunkBytes)).length });
  yield zeros.subarray(0, 2 * blockBytes);
}

function listedAs({ kind, name, target, mode, uid, gid, modified }: TarMember, number: number): LayerMember {
  // The job runs under its own uid, whichever the image expects, so this is `chmod a+rX`.
  const forAll = kind === "folder" || mode & 0o111 ? 0o555 : 0o444;
  const seconds = Math.floor((modified?.getTime() ?? 0) / 1000);
  return {
    kind,
    name,
    target,
    mode: mode | forAll,
    uid: usableUid(uid),
    gid: usableGid(gid),
    modified: Math.min(Math.max(seconds, 0), latestSecond),
    number,
  };
}

async function* storedAs(listed: LayerMember, { size, pieces }: TarMember): AsyncIterable<Buffer> {
  const { kind, number, mode, uid, gid, modified } = listed;
  const type = kind === "fifo" ? "FIFO" : "File";
  const block = Buffer.alloc(blockBytes);
  new Header({ path: String(number), type, size, mode, uid, gid, mtime: new Date(modified * 1000) }).encode(block);
  yield block;
  let written = 0;
  for await (const { bytes, position } of pieces) {
    if (position > written) yield* zerosOf(position - written);
    yield bytes;
    written = position + bytes.length;
  }
  yield* zerosOf(size - written + paddingAfter(size));
}

function* zerosOf(count: number): Iterable<Buffer> {
  for (let left = count; left > 0; left -= zeros.length) yield zeros.subarray(0, left);
}

/** A write for each header and each small file would cost more than they do, and so would a copy of each large one. */
async function* inBatches(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let [held, size]: [Buffer[], number] = [[], 0];
  for await (const chunk of chunks) {
    const isLarge = chunk.length >= largeChunkBytes;
    if (isLarge || size >= batchBytes) {
      if (size > 0) yield Buffer.concat(held);
      [held, size] = [[], 0];
    }
    if (isLarge) yield chunk;
    else {
      held.push(chunk);
      size += chunk.length;
    }
  }
  yield Buffer.concat(held);
}

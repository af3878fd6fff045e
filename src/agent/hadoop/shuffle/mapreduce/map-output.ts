import { crc32 } from "node:zlib";
import { sized, vint } from "../../../../hadoop/wire/writable.ts";
import { codeOf, messageOf } from "../../../../util/errors.ts";
import { quote } from "../../../../util/wording.ts";
import type { JobFile } from "../../../files/job-files.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import { ShuffleRefusal } from "./request.ts";

/** One reducer's part of one map's output. */
export interface Partition {
  /** Goes before its bytes on the wire. */
  header: Buffer;
  path: string;
  offset: number;
  length: number;
}

type Files = Pick<ShuffleApps, "foldersOf" | "open">;

/** For each reducer the index has an offset, a length when decompressed, and a stored length. A checksum ends it. */
const recordBytes = 24;
const checksumBytes = 8;
/** For a million reducers. A job could make a sparse file of any size. */
const largestIndexBytes = 1_000_000 * recordBytes + checksumBytes;
const chunkBytes = 64 * 1024;

/**
 * Only the reducer's own record is read, so that a fetch costs the same however many reducers there are. A partition has its
 * own checksum, which the reducer checks. But an empty one has none, and a crash of the machine can leave an index of zeros.
 * So before an empty partition is believed, the index's checksum is checked.
 */
export async function findPartition(files: Files, appId: string, map: string, reduce: number): Promise<Partition> {
  try {
    if (!/^\w{1,255}$/.test(map)) throw new Error("that is not the id of an attempt");
    const record = await withFile(files, appId, `output/${map}/file.out.index`, async (index) => {
      const { handle, size } = index;
      if (size % recordBytes !== checksumBytes || size > largestIndexBytes) throw new Error("its index is damaged");
      if (reduce < 0 || (reduce + 1) * recordBytes > size) throw new Error("the job has no such reducer");
      const { buffer } = await handle.read(Buffer.alloc(recordBytes), 0, recordBytes, reduce * recordBytes);
      if (buffer.readBigUInt64BE(16) === 0n && !(await isWhole(index))) throw new Error("its index is damaged");
      return buffer;
    });
    const [offset = 0, rawLength = 0, length = 0] = [0, 8, 16].map((at) => Number(record.readBigUInt64BE(at)));
    return await withFile(files, appId, `output/${map}/file.out`, async ({ size }, path) => {
      if (offset + length > size || !Number.isSafeInteger(rawLength)) throw new Error("its index is damaged");
      return { header: Buffer.concat([sized(map), vint(length), vint(rawLength), vint(reduce)]), path, offset, length };
    });
  } catch (error) {
    throw new ShuffleRefusal(500, `cannot serve part ${reduce} of ${quote(map)}: ${codeOf(error) ?? messageOf(error)}`);
  }
}

async function isWhole({ handle, size }: JobFile): Promise<boolean> {
  const end = size - checksumBytes;
  const buffer = Buffer.alloc(Math.min(end, chunkBytes));
  let checksum = 0;
  for (let at = 0; at < end; at += buffer.length) {
    const { bytesRead } = await handle.read(buffer, 0, Math.min(buffer.length, end - at), at);
    checksum = crc32(buffer.subarray(0, bytesRead), checksum);
  }
  await handle.read(buffer, 0, checksumBytes, end);
  return buffer.readBigUInt64BE() === BigInt(checksum);
}

/** A task chooses a disk for each file, so the index and the data need not be on the same. */
async function withFile<Result>(
  files: Files,
  appId: string,
  name: string,
  read: (file: JobFile, path: string) => Promise<Result>,
): Promise<Result> {
  let failure: unknown = new Error("this node does not have it");
  for (const folder of files.foldersOf(appId)) {
    const path = `${folder}/${name}`;
    const file = await files.open(appId, path).catch((error) => {
      if (codeOf(error) !== "ENOENT") failure = error;
    });
    if (file) return read(file, path).finally(() => file.handle.close());
  }
  throw failure;
}

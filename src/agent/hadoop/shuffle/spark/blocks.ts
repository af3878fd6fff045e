import type { FileHandle } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { invalid, Overloaded, Rejection } from "../../../../model/errors.ts";
import { codeOf, messageOf } from "../../../../util/errors.ts";
import type { JobFile } from "../../../files/job-files.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import type { Block, CorruptionCause, ShuffleBlock } from "./calls.ts";
import { checksums } from "./checksums.ts";
import type { Executor } from "./executors.ts";

/** A part of an open file. Whoever gets one closes the file. */
export interface Segment {
  handle: FileHandle;
  offset: number;
  length: number;
}

const longBytes = 8;
const mostLongsAtOnce = 512;
const checksumChunkBytes = 64 * 1024;

/** Spark spreads its files by Java's hash of their names. */
function pathOf({ dirs, subDirs }: Executor, name: string): string {
  let signed = 0;
  for (let at = 0; at < name.length; at++) signed = (Math.imul(signed, 31) + name.charCodeAt(at)) | 0;
  const hash = Math.abs(signed) % 2 ** 31;
  const subDir = Math.floor(hash / dirs.length) % subDirs;
  return `${dirs[hash % dirs.length]}/${subDir.toString(16).padStart(2, "0")}/${name}`;
}

const fileOf = ({ shuffleId, mapId }: ShuffleBlock, ending: string): string =>
  `shuffle_${shuffleId}_${mapId}_0.${ending}`;

/** The files of one executor, which may have ended. */
export class ExecutorBlocks {
  readonly #apps: Pick<ShuffleApps, "open" | "remove">;
  readonly #appId: string;
  readonly #executor: Executor;

  constructor(apps: Pick<ShuffleApps, "open" | "remove">, appId: string, executor: Executor) {
    this.#apps = apps;
    this.#appId = appId;
    this.#executor = executor;
  }

  async open(block: Block): Promise<Segment> {
    if (block.kind === "rdd") {
      const { handle, size } = await this.#openFile(block.name);
      return { handle, offset: 0, length: size };
    }
    // The index has the offset at which each partition begins in the data file, and then that of the last one's end.
    const [offset, end] = await this.#readLongs(fileOf(block, "index"), block.start, block.end);
    const { handle, size } = await this.#openFile(fileOf(block, "data"));
    if (offset >= 0 && offset <= end && end <= size) return { handle, offset, length: end - offset };
    await handle.close();
    throw invalid(`${fileOf(block, "index")} gives bytes ${offset} to ${end} of a file that has ${size}`);
  }

  /** Returns how many there were. */
  async remove(names: Iterable<string>): Promise<number> {
    let count = 0;
    for (const name of names)
      count += await this.#apps.remove(this.#appId, pathOf(this.#executor, name)).then(
        () => 1,
        // A missing folder fails at once, and a long list of those must not hold up the agent.
        () => nextTurn(0),
      );
    return count;
  }

  /** For a reader that could not decode a block. It has sent the checksum of what it got. */
  async diagnose(block: ShuffleBlock, asRead: bigint, algorithm: string): Promise<CorruptionCause> {
    const checksum = checksums.get(algorithm);
    if (!checksum) return "unknownAlgorithm";
    try {
      const [asWritten] = await this.#readLongs(fileOf(block, `checksum.${algorithm}`), block.start, block.start);
      const segment = await this.open(block);
      let asStored = checksum.initial;
      try {
        for await (const bytes of bytesOf(segment, checksumChunkBytes)) asStored = checksum.update(bytes, asStored);
      } finally {
        await segment.handle.close();
      }
      if (asStored !== asWritten) return "disk";
      return asStored === Number(asRead) ? "none" : "network";
    } catch {
      return "unknown";
    }
  }

  /** Of a file of longs, those at these two places. */
  async #readLongs(name: string, first: number, last: number): Promise<[number, number]> {
    const { handle, size } = await this.#openFile(name);
    try {
      if (first < 0 || last < first || (last + 1) * longBytes > size)
        throw new Rejection("notFound", `${name} has no partitions ${first} to ${last}`);
      const read = async (place: number, count: number): Promise<Buffer> =>
        (await handle.read(Buffer.alloc(count * longBytes), 0, count * longBytes, place * longBytes)).buffer;
      // Nearly always the two are close enough for one read.
      const span = last - first + 1;
      const bytes =
        span <= mostLongsAtOnce ? await read(first, span) : Buffer.concat([await read(first, 1), await read(last, 1)]);
      return [Number(bytes.readBigInt64BE()), Number(bytes.readBigInt64BE(bytes.length - longBytes))];
    } finally {
      await handle.close();
    }
  }

  async #openFile(name: string): Promise<JobFile> {
    try {
      return await this.#apps.open(this.#appId, pathOf(this.#executor, name));
    } catch (error) {
      const code = codeOf(error);
      if (code === "EMFILE" || code === "ENFILE") throw new Overloaded("the agent has too many open files");
      throw new Rejection("notFound", `${name} cannot be opened: ${code ?? messageOf(error)}`);
    }
  }
}

/** Each piece is in the same buffer, and so must be done with before the next is asked for. */
export async function* bytesOf({ handle, offset, length }: Segment, mostBytes: number): AsyncIterable<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.min(length, mostBytes));
  for (let done = 0; done < length; ) {
    const { bytesRead } = await handle.read(buffer, 0, Math.min(buffer.length, length - done), offset + done);
    if (bytesRead === 0) throw new Error("a block's file has shrunk while it was being read");
    done += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

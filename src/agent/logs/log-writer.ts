import { closeSync, fstatSync, writeSync } from "node:fs";
import { formatBytes } from "../../model/resources.ts";
import { isDiskFull } from "../../system/errors.ts";
import { messageOf } from "../../util/errors.ts";

/** Beyond this, the job has to wait for the disk. */
const mostHeldBytes = 4 * 1024 * 1024;
/** How long a job waits for a disk that refuses writes. After that it goes on, and its output is lost. */
export const diskWaitMs = 30_000;

export interface OutputLoss {
  reason: string;
  /** Whether the log has a line at each place where bytes are missing. */
  isMarked: boolean;
}

export const lossByRemoval: OutputLoss = {
  reason: "output was lost because the log file was removed or replaced",
  isMarked: true,
};

/** Appends one stream to its log file. While the disk refuses writes it holds the bytes, and later counts those that it drops. */
export class LogWriter {
  readonly #file: number | undefined;
  readonly #mostBytes: number;
  #isRemoved = false;
  readonly #held: Buffer[] = [];
  #heldBytes = 0;
  #stalledAt: number | undefined;
  #cause = "";
  #lostBytes = 0;
  /** Those that were lost after the last byte that is written or held. */
  #unmarkedBytes = 0;
  #isMidLine = false;

  /** What comes after `mostBytes` is ignored: the agent stops a container that has written so much. Without a file, all is. */
  constructor(file: number | undefined, mostBytes: number) {
    this.#file = file;
    this.#mostBytes = mostBytes;
  }

  /** Whether bytes are waiting for the disk, and their time is not yet over. */
  get isWaiting(): boolean {
    return this.#stalledAt !== undefined && performance.now() - this.#stalledAt < diskWaitMs;
  }

  get isFull(): boolean {
    return this.isWaiting && this.#heldBytes >= mostHeldBytes;
  }

  get isStalled(): boolean {
    return this.#stalledAt !== undefined;
  }

  get loss(): OutputLoss | undefined {
    if (this.#isRemoved) return lossByRemoval;
    if (this.#lostBytes === 0) return undefined;
    return { reason: `output was lost because ${this.#cause}`, isMarked: this.#unmarkedBytes === 0 };
  }

  /** The caller may use `bytes` again. */
  write(bytes: Buffer): void {
    if (this.#file === undefined) return;
    const { size, nlink } = fstatSync(this.#file);
    // No limit would see a file that the job has removed, so it could fill the disk.
    this.#isRemoved ||= nlink === 0;
    if (this.#isRemoved || size + this.#heldBytes >= this.#mostBytes) return;
    if (this.#unmarkedBytes > 0 || (this.#heldBytes >= mostHeldBytes && !this.isWaiting)) {
      this.#lose(bytes.length);
      return;
    }
    this.#isMidLine = bytes.at(-1) !== 0x0a;
    this.#append(bytes);
  }

  /** Tries the disk again. */
  retry(): void {
    for (let next = this.#held[0]; next; next = this.#held[0]) {
      const written = this.#attempt(next);
      this.#heldBytes -= written;
      if (written < next.length) {
        this.#held[0] = next.subarray(written);
        return;
      }
      this.#held.shift();
    }
    this.#stalledAt = undefined;
    if (this.#unmarkedBytes === 0) return;
    const mark = `creel: ${formatBytes(this.#unmarkedBytes)} of output was lost here, because ${this.#cause}\n`;
    this.#unmarkedBytes = 0;
    this.#append(Buffer.from(this.#isMidLine ? `\n${mark}` : mark));
  }

  /** Whatever is still held is lost. */
  close(): void {
    this.retry();
    this.#lose(this.#heldBytes);
    if (this.#file !== undefined) closeSync(this.#file);
  }

  #append(bytes: Buffer): void {
    const rest = this.isStalled ? bytes : bytes.subarray(this.#attempt(bytes));
    if (rest.length === 0) return;
    this.#stalledAt ??= performance.now();
    // Small writes are joined, or a job that prints line by line would cost an object for each.
    const last = (this.#held.at(-1)?.length ?? Number.POSITIVE_INFINITY) < 4096 ? this.#held.splice(-1) : [];
    this.#held.push(Buffer.concat([...last, rest]));
    this.#heldBytes += rest.length;
  }

  #lose(bytes: number): void {
    this.#lostBytes += bytes;
    this.#unmarkedBytes += bytes;
  }

  /** Returns how many bytes the disk took. */
  #attempt(bytes: Buffer): number {
    let written = 0;
    try {
      while (written < bytes.length) written += writeSync(this.#file as number, bytes, written);
    } catch (error) {
      this.#cause = isDiskFull(error) ? "the node's disk was full" : `the node's disk failed (${messageOf(error)})`;
    }
    return written;
  }
}

import { Header } from "tar/header";
import { truncatedArchive } from "./archive-writer.ts";

// The library decodes a header. Its parser is not used, because that cannot read sparse members.

export const blockBytes = 512;

const zeros = Buffer.alloc(blockBytes);

export const isZeros = (bytes: Buffer): boolean =>
  bytes.equals(bytes.length === blockBytes ? zeros : Buffer.alloc(bytes.length));

export const paddingAfter = (size: number): number => (blockBytes - (size % blockBytes)) % blockBytes;

/** The oldest tars have no magic word, but every header has a checksum. */
export function headerIn(block: Buffer): Header | undefined {
  try {
    const header = new Header(block);
    return header.cksumValid ? header : undefined;
  } catch {
    return undefined;
  }
}

/** An empty tar is only zeros. One with a damaged first header must not be searched for a zip among its members. */
export function startsTar(block: Buffer): boolean {
  return headerIn(block) !== undefined || isZeros(block) || block.toString("latin1", 257, 262) === "ustar";
}

/** A list, because the oldest form of a sparse map repeats its keys. */
export type PaxRecords = [key: string, value: string][];

/** Each record is `LENGTH KEY=VALUE\n`, where the length counts the whole record. */
export function parsePax(bytes: Buffer, encoding: BufferEncoding): PaxRecords {
  const records: PaxRecords = [];
  for (let start = 0; start < bytes.length && bytes[start] !== 0; ) {
    const end = start + Number.parseInt(bytes.toString("latin1", start, start + 12), 10);
    const [, key, value] = /^\d+ +([^=]*)=(.*)\n$/s.exec(bytes.toString(encoding, start, end)) ?? [];
    if (key === undefined || value === undefined || end > bytes.length) throw new Error(truncatedArchive);
    records.push([key, value]);
    start = end;
  }
  return records;
}

export const paxValue = (records: PaxRecords, key: string): string | undefined =>
  records.findLast(([each]) => each === key)?.[1];

export function wholeNumber(text: string | undefined): number {
  if (!/^\d{1,15}$/.test(text ?? "")) throw new Error(truncatedArchive);
  return Number(text);
}

/** Hands out a tar's bytes in the amounts that its headers name. */
export class TarInput {
  readonly #chunks: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterable<Buffer>) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** Gives at most this many bytes, and none only at the end. */
  async some(most: number): Promise<Buffer> {
    while (this.#held.length === 0) {
      const { done, value } = await this.#chunks.next();
      if (done) break;
      this.#held = value;
    }
    const bytes = this.#held.subarray(0, most);
    this.#held = this.#held.subarray(bytes.length);
    return bytes;
  }

  async isAtEnd(): Promise<boolean> {
    await this.some(0);
    return this.#held.length === 0;
  }

  async *stream(count: number): AsyncIterable<Buffer> {
    for (let left = count; left > 0; ) {
      const bytes = await this.some(left);
      if (bytes.length === 0) throw new Error(truncatedArchive);
      left -= bytes.length;
      yield bytes;
    }
  }

  async read(count: number): Promise<Buffer> {
    const parts = [];
    for await (const bytes of this.stream(count)) parts.push(bytes);
    return Buffer.concat(parts);
  }

  async skip(count: number): Promise<void> {
    for await (const _ of this.stream(count));
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }
}

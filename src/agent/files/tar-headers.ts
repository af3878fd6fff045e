import { Header } from "tar/header";
import { ByteReader } from "../../util/byte-reader.ts";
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

export class TarInput extends ByteReader {
  constructor(chunks: AsyncIterable<Buffer>) {
    super(chunks, () => new Error(truncatedArchive));
  }
}

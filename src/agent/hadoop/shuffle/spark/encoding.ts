import { invalid } from "../../../../model/errors.ts";

/** The values of which Spark's messages are made. Numbers are signed and big-endian, and a length or a count is an int. */

/** A list that is decoded again as it is walked, so that a request which is kept takes no more memory than its bytes. */
export interface List<Item> extends Iterable<Item> {
  readonly length: number;
}

export class Reader {
  readonly #bytes: Buffer;
  #at: number;

  constructor(bytes: Buffer, at = 0) {
    this.#bytes = bytes;
    this.#at = at;
  }

  byte(): number {
    return this.#bytes.readUInt8(this.#pass(1));
  }

  int(): number {
    return this.#bytes.readInt32BE(this.#pass(4));
  }

  long(): bigint {
    return this.#bytes.readBigInt64BE(this.#pass(8));
  }

  bytes(): Buffer {
    return this.#bytes.subarray(this.#pass(this.int()), this.#at);
  }

  string(): string {
    return this.#bytes.toString("utf8", this.#pass(this.int()), this.#at);
  }

  /** Every item must take at least a byte, so that a false count soon meets the message's end. */
  list<Item>(readItem: (reader: Reader) => Item): List<Item> {
    const length = this.int();
    if (length < 0) throw invalid("a message has a list with a negative length");
    const [bytes, start] = [this.#bytes, this.#at];
    for (let index = 0; index < length; index++) readItem(this);
    return {
      length,
      *[Symbol.iterator]() {
        const reader = new Reader(bytes, start);
        for (let index = 0; index < length; index++) yield readItem(reader);
      },
    };
  }

  strings(): List<string> {
    return this.list((reader) => reader.string());
  }

  /** Returns where those bytes begin. */
  #pass(count: number): number {
    if (count < 0 || count > this.#bytes.length - this.#at) throw invalid("a message is shorter than it says");
    this.#at += count;
    return this.#at - count;
  }
}

export function int(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeInt32BE(value);
  return bytes;
}

export function long(value: bigint | number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigInt64BE(BigInt(value));
  return bytes;
}

/** A string or a byte array. */
export const sized = (value: string | Buffer): Buffer =>
  Buffer.concat([int(Buffer.byteLength(value)), Buffer.from(value)]);

export const list = (items: readonly Buffer[]): Buffer => Buffer.concat([int(items.length), ...items]);

export const tagged = (tag: number, ...fields: Buffer[]): Buffer => Buffer.concat([Buffer.of(tag), ...fields]);

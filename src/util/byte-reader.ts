/** Hands out a stream's bytes in the amounts that are asked for. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>;
  readonly #cutShort: () => Error;
  #held: Buffer = Buffer.alloc(0);

  constructor(chunks: AsyncIterable<Buffer>, cutShort: () => Error) {
    this.#chunks = chunks[Symbol.asyncIterator]();
    this.#cutShort = cutShort;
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
      if (bytes.length === 0) throw this.#cutShort();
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

import { createHash } from "node:crypto";

/** Passes bytes on, and knows their size and SHA-256 once they have all gone by. */
export class Fingerprint {
  size = 0;
  readonly #hash = createHash("sha256");

  get sha256(): string {
    return this.#hash.copy().digest("hex");
  }

  async *of(bytes: AsyncIterable<Buffer>, afterEach: () => void = () => {}): AsyncIterable<Buffer> {
    for await (const chunk of bytes) {
      this.size += chunk.length;
      afterEach();
      this.#hash.update(chunk);
      yield chunk;
    }
  }
}

/** Reads the bytes to their end. */
export async function fingerprintOf(bytes: AsyncIterable<Buffer>): Promise<Fingerprint> {
  const seen = new Fingerprint();
  for await (const _ of seen.of(bytes));
  return seen;
}

/** Larger than Node's default, so that a big file takes fewer trips through the thread pool. */
export const chunkBytes = 1024 * 1024;

export async function* firstBytes(bytes: AsyncIterable<Buffer>, count: number): AsyncIterable<Buffer> {
  let left = count;
  if (left <= 0) return;
  for await (const chunk of bytes) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

import { getOrAdd } from "../../util/collections/maps.ts";

/** Of all of a user's uploads together, so that many small ones at once are checked as often as one large one. */
const checkEveryBytes = 256 * 1024;

/** One user's uploads that are under way. */
interface Arriving {
  uploads: number;
  bytes: number;
  /** What they add to the user's files in the file store. */
  fileBytes: number;
  uncheckedBytes: number;
}

/** The bytes of unfinished uploads, which no stored total has yet. */
export class Arrivals {
  readonly #byUser = new Map<string, Arriving>();

  get bytes(): number {
    return [...this.#byUser.values()].reduce((sum, { bytes }) => sum + bytes, 0);
  }

  of(user: string): Readonly<Pick<Arriving, "bytes" | "fileBytes">> {
    return this.#byUser.get(user) ?? { bytes: 0, fileBytes: 0 };
  }

  /** The upload counts until `work` has ended. Only one for the file store has `replacedFileBytes`. */
  async during<T>(
    user: string,
    replacedFileBytes: number | undefined,
    work: (upload: Upload) => Promise<T>,
  ): Promise<T> {
    const all = getOrAdd(this.#byUser, user, () => ({ uploads: 0, bytes: 0, fileBytes: 0, uncheckedBytes: 0 }));
    const upload = new Upload(all, replacedFileBytes);
    all.uploads++;
    try {
      return await work(upload);
    } finally {
      upload.leave();
      if (--all.uploads === 0) this.#byUser.delete(user);
    }
  }
}

/** One upload's part in its user's totals. */
export class Upload {
  readonly #all: Arriving;
  readonly #replacedFileBytes: number;
  #bytes = 0;
  #fileBytes = 0;

  constructor(all: Arriving, replacedFileBytes = Number.POSITIVE_INFINITY) {
    this.#all = all;
    this.#replacedFileBytes = replacedFileBytes;
  }

  get fileBytes(): number {
    return this.#fileBytes;
  }

  /** What the user's files will have gained when so many more bytes have come. */
  fileBytesAfter(more: number): number {
    return Math.max(0, this.#bytes + more - this.#replacedFileBytes);
  }

  /** Counts a chunk. When a check is due, it comes first, and may refuse the chunk. */
  async add(length: number, check: (more: number) => Promise<void>): Promise<void> {
    const all = this.#all;
    all.uncheckedBytes += length;
    if (all.uncheckedBytes >= checkEveryBytes) {
      await check(length);
      all.uncheckedBytes = 0;
    }
    this.#set(this.#bytes + length, this.fileBytesAfter(length));
  }

  /** Stops counting toward the quota on files. The bytes still take up the disk. */
  leaveFiles(): void {
    this.#set(this.#bytes, 0);
  }

  leave(): void {
    this.#set(0, 0);
  }

  #set(bytes: number, fileBytes: number): void {
    this.#all.bytes += bytes - this.#bytes;
    this.#all.fileBytes += fileBytes - this.#fileBytes;
    this.#bytes = bytes;
    this.#fileBytes = fileBytes;
  }
}

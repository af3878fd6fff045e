import { randomBytes } from "node:crypto";
import { appendFileSync, close, openSync, statfsSync, statSync, truncateSync, writev } from "node:fs";
import { join } from "node:path";
import { chunkBytes } from "../../util/streams.ts";

/** SQLite's log grows to 4 MiB before it is used again, and emptying it can add as much to the database. */
const mostBytes = 8 * 1024 ** 2;

/**
 * A file that holds some of the state's disk back. Even a delete needs space for its commit, so on a full disk the
 * reserve is given up for the moment of a start or a delete, and then taken back before anything else can fill it.
 */
export class Reserve {
  readonly #folder: string;
  readonly #path: string;
  #borrowers = 0;
  #lentBytes = 0;
  #isBeingMade = false;

  constructor(folder: string) {
    this.#folder = folder;
    this.#path = join(folder, "reserve");
  }

  async lend<T>(work: () => Promise<T>): Promise<T> {
    const giveBack = this.borrow();
    return work().finally(giveBack);
  }

  /** With `leaveSlack`, a little stays free afterwards, for the commits with which agents rejoin a server that has just started. */
  borrow(leaveSlack = false): () => void {
    const { held, free, wanted, slack } = this.#measure();
    if (held > 0 && free < wanted) {
      truncateSync(this.#path);
      this.#lentBytes += leaveSlack ? Math.max(0, held - slack) : held;
    }
    this.#borrowers++;
    let isBack = false;
    return () => {
      if (isBack) return;
      isBack = true;
      if (--this.#borrowers > 0) return;
      this.#grow(this.#lentBytes);
      this.#lentBytes = 0;
    };
  }

  /** Where there is plenty of space, a new server's reserve is written by another thread while it starts. */
  makeMeanwhile(): void {
    const { held, free, wanted } = this.#measure();
    if (held > 0 || free < 4 * wanted || wanted < mostBytes) return;
    const file = openSync(this.#path, "a");
    this.#isBeingMade = true;
    // Whatever fails here, `fill` makes up later.
    writev(file, Array(wanted / chunkBytes).fill(randomBytes(chunkBytes)), () => {
      this.#isBeingMade = false;
      close(file, () => {});
    });
  }

  /** Makes it, or makes up what it has lost, as far as there is space. */
  fill(): void {
    if (this.#borrowers > 0 || this.#isBeingMade) return;
    const { held, free, wanted, slack } = this.#measure();
    this.#grow(Math.min(wanted - held, free - slack));
  }

  #grow(bytes: number): void {
    if (bytes <= 0) return;
    // A file system that compresses would hold nothing back for zeros.
    const filler = randomBytes(chunkBytes);
    try {
      for (let left = bytes; left > 0; left -= filler.length) appendFileSync(this.#path, filler.subarray(0, left));
    } catch {
      // The disk is full again. What was written stays.
    }
  }

  #measure(): { held: number; free: number; wanted: number; slack: number } {
    const { bavail, blocks, bsize } = statfsSync(this.#folder);
    const wanted = Math.min(mostBytes, Math.floor(blocks / 8) * bsize);
    const held = statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
    return { held, free: bavail * bsize, wanted, slack: Math.floor(wanted / 8) };
  }
}

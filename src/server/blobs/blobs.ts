import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { Rejection } from "../../model/errors.ts";
import type { Blob, BlobStore, Draft, Expected, Range } from "../../storage/blobs/blob-store.ts";
import { BlockSums, type Sums } from "../../storage/blobs/blocks.ts";
import { mayBeDeletedLate } from "../../storage/state/blob-deletes.ts";
import { findOrphans } from "../../storage/state/blob-names.ts";
import { saveBlockSums } from "../../storage/state/block-sums.ts";
import { damagedName } from "../../system/blob-layout.ts";
import { storageFailure } from "../../system/errors.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import { BlobCollector } from "./blob-collector.ts";
import { BlobReader } from "./blob-reader.ts";
import type { BlobState } from "./blob-state.ts";

/**
 * Keeps blobs in step with the rows that name them: the blob first, then the row, and orphans later. All that changes
 * one blob holds its lock, so the blob is never collected between its arrival and its row's commit.
 */
export class Blobs extends EventEmitter<{ lost: [sha256: string] }> {
  readonly collector: BlobCollector;
  readonly #store: BlobStore;
  readonly #state: BlobState;
  readonly #reader: BlobReader;
  readonly #log: Logger;
  readonly #mutex = new KeyedMutex();
  readonly #checks = new Map<string, Promise<boolean>>();

  constructor(store: BlobStore, state: BlobState, log: Logger) {
    super();
    this.#store = store;
    this.#state = state;
    this.#log = log;
    this.#reader = new BlobReader(store, state, (sha256) => this.#check(sha256, true));
    this.collector = new BlobCollector(store, state, this.#mutex, log);
  }

  /** `name` must commit the row that names the blob, or throw. */
  async store<T>(bytes: AsyncIterable<Buffer>, expected: Expected, name: (blob: Blob) => Promise<T>): Promise<T> {
    const fail = (error: unknown): never => {
      throw storageFailure(error);
    };
    const blocks = new BlockSums();
    const newKey = expected.sha256 !== undefined && (await this.#isThreatened(expected.sha256));
    const draft = await this.#store.draft(blocks.of(bytes), { ...expected, newKey }).catch(fail);
    const { sha256, size } = draft;
    const keepAndName = async (): Promise<T> => {
      await this.#inOneTerm(() => this.#keep(draft).catch(fail));
      // Begun together, the two share a commit.
      const saved = this.#saveSums(sha256, blocks.sums);
      return name({ sha256, size }).finally(() => saved);
    };
    return this.collector.whileChanging([sha256], async () => {
      try {
        // Many instances of one job may store the same bytes, and would otherwise wait for a commit each.
        // Where a delete can arrive late, an upload must see whether the one before it has made a safe copy.
        return await this.#mutex[this.#store.mayDeleteLate ? "take" : "join"](sha256, keepAndName);
      } catch (error) {
        await draft.discard();
        await this.collect([sha256]);
        throw error;
      }
    });
  }

  /** Gives a blob that is here already one more name. False when it is not here, is damaged, or may be about to go. */
  async nameAgain(sha256: string, name: () => Promise<unknown>): Promise<boolean> {
    const isUsable = async (): Promise<boolean> =>
      (!(await this.#isThreatened(sha256)) || (await this.#isNamed(sha256))) &&
      (await this.#store.check(sha256, false)) === "intact";
    return this.#mutex.take(sha256, async () => {
      if (!(await this.#inOneTerm(isUsable))) return false;
      await name();
      return true;
    });
  }

  /** False when it is missing or damaged. A damaged one is set aside, and `lost` is emitted for either. */
  isIntact(sha256: string): Promise<boolean> {
    // All nodes want a job's file at the same moment, and would otherwise queue for one request to S3 each.
    return getOrAdd(this.#checks, sha256, () => this.#check(sha256, false).finally(() => this.#checks.delete(sha256)));
  }

  /** Nothing, when it is missing or damaged. Damage that shows only later ends the bytes with an error. */
  async open(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    return (await this.isIntact(sha256)) ? this.#reader.open(sha256, range) : undefined;
  }

  /** Removes those that no row names. Call it after the commit that removed a row. */
  collect(checksums: readonly string[]): Promise<void> {
    return this.collector.collect(checksums);
  }

  async #keep(draft: Draft): Promise<void> {
    const { sha256 } = draft;
    if (!(await this.#isThreatened(sha256))) return draft.keep();
    // A blob that has a name has a copy which no delete was sent for, and each upload must not add another.
    const isSafe = (await this.#isNamed(sha256)) && (await this.#store.check(sha256, true)) === "intact";
    return isSafe ? draft.discard() : draft.keep(true);
  }

  /** Whether a delete that was sent for these bytes may yet arrive. */
  async #isThreatened(sha256: string): Promise<boolean> {
    return this.#store.mayDeleteLate && mayBeDeletedLate(this.#state.db, sha256);
  }

  async #isNamed(sha256: string): Promise<boolean> {
    return (await findOrphans(this.#state.db, [sha256])).length === 0;
  }

  /** If another server has led meanwhile, it may have deleted what the work stored or saw. */
  async #inOneTerm<T>(work: () => Promise<T>): Promise<T> {
    const epoch = this.#state.leadingEpoch();
    const result = await work();
    const now = this.#state.leadingEpoch();
    // A server that does not lead now is refused by its commit, in better words.
    if (now !== undefined && now !== epoch)
      throw new Rejection("unavailable", "the server was not leading for all of the upload. Try again");
    return result;
  }

  /** If this fails, the first read makes them again. */
  async #saveSums(sha256: string, sums: Sums | undefined): Promise<void> {
    if (sums) await this.#state.write((db) => saveBlockSums(db, sha256, sums)).catch(() => {});
  }

  #check(sha256: string, thorough: boolean): Promise<boolean> {
    return this.#mutex.take(sha256, async () => {
      const epoch = this.#state.leadingEpoch();
      let found = await this.#store.check(sha256, thorough);
      if (found === "damaged") {
        const { location } = this.#store;
        this.#log.error(`blob ${sha256} does not match its checksum, and is set aside in ${location}/${damagedName}`);
        await this.collector.setAside(sha256, epoch).catch((err) => this.#log.warn({ err }, "could not set it aside"));
        // A bucket can hold a second copy.
        found = await this.#store.check(sha256, true);
      }
      if (found !== "intact") this.emit("lost", sha256);
      return found === "intact";
    });
  }
}

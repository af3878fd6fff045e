import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { getOrAdd } from "../core/collections/maps.ts";
import { Rejection } from "../core/model/errors.ts";
import type { Blob, BlobStore, Expected, Range } from "../storage/blobs/blob-store.ts";
import { findOrphans } from "../storage/state/blob-names.ts";
import type { Database } from "../storage/state/tables.ts";
import { storageFailure } from "../system/errors.ts";
import { Fingerprint } from "../system/streams.ts";
import { Turns } from "../system/turns.ts";

/** A server that was frozen for longer may have been replaced, and its successor may have stored the same bytes. */
const freshMs = 2000;

/**
 * Keeps blobs in step with the rows that name them: the blob first, then the row, and orphans later. All that changes
 * one blob takes turns, so it is never collected between its arrival and its row's commit.
 */
export class Blobs extends EventEmitter<{ lost: [sha256: string] }> {
  readonly #store: BlobStore;
  readonly #db: Database;
  /** Nothing, while this server may remove no blob. */
  readonly #leadingEpoch: () => number | undefined;
  readonly #log: Logger;
  readonly #turns = new Turns();
  readonly #checks = new Map<string, Promise<boolean>>();

  constructor(store: BlobStore, db: Database, leadingEpoch: () => number | undefined, log: Logger) {
    super();
    this.#store = store;
    this.#db = db;
    this.#leadingEpoch = leadingEpoch;
    this.#log = log;
  }

  /** `name` must commit the row that names the blob, or throw. */
  async store<T>(bytes: AsyncIterable<Buffer>, expected: Expected, name: (blob: Blob) => Promise<T>): Promise<T> {
    const fail = (error: unknown): never => {
      throw storageFailure(error);
    };
    const draft = await this.#store.draft(bytes, expected).catch(fail);
    const { sha256, size } = draft;
    try {
      return await this.#turns.take(sha256, () => draft.keep().then(() => name({ sha256, size }), fail));
    } catch (error) {
      await draft.discard();
      await this.collect([sha256]);
      throw error;
    }
  }

  /** Gives a blob that is here already one more name. False when it is not here, or is damaged. */
  async nameAgain(sha256: string, name: () => Promise<unknown>): Promise<boolean> {
    return this.#turns.take(sha256, async () => {
      if ((await this.#store.check(sha256, false)) !== "intact") return false;
      await name();
      return true;
    });
  }

  /** False when it is missing or damaged. A damaged one is removed, and `lost` is emitted for either. */
  isIntact(sha256: string): Promise<boolean> {
    // All nodes want a job's file at the same moment, and would otherwise queue for one request to S3 each.
    return getOrAdd(this.#checks, sha256, () => this.#check(sha256, false).finally(() => this.#checks.delete(sha256)));
  }

  #check(sha256: string, thorough: boolean): Promise<boolean> {
    return this.#turns.take(sha256, async () => {
      const found = await this.#store.check(sha256, thorough);
      if (found === "damaged") {
        this.#log.error(`blob ${sha256} does not match its checksum, and is dropped; check ${this.#store.location}`);
        // Reading it can outlast a term, and the next leader may have stored it afresh.
        if (await this.#isLeading()) await this.#store.remove(sha256);
      }
      if (found !== "intact") this.emit("lost", sha256);
      return found === "intact";
    });
  }

  /** Nothing, when it is missing or damaged. The file is opened at the first read. */
  async open(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    if (!(await this.isIntact(sha256))) return undefined;
    return this.#read(sha256, range);
  }

  /** Removes those that no row names. Call it after the commit that removed a row; `sweep` finds any that are missed. */
  async collect(checksums: readonly string[]): Promise<void> {
    await this.#collect(checksums).catch((err) => this.#log.warn({ err }, "could not remove unused blobs"));
  }

  async sweep(signal: AbortSignal): Promise<void> {
    if (!(await this.#isLeading())) return;
    await this.#store.dropAbandoned();
    for await (const checksums of this.#store.list()) {
      if (signal.aborted) return;
      await this.#collect(checksums);
    }
  }

  async #collect(checksums: readonly string[]): Promise<void> {
    for (const sha256 of await findOrphans(this.#db, checksums)) {
      await this.#turns.take(sha256, async () => {
        if (await this.#mayRemove(sha256)) await this.#store.remove(sha256);
      });
    }
  }

  /** Turns hold within one server, so only the leader may remove anything. */
  async #mayRemove(sha256: string): Promise<boolean> {
    for (let tries = 0; tries < 3; tries++) {
      // Before the rows are read, too: until the state is loaded, a commit that seemed to fail may yet name the blob.
      if (this.#leadingEpoch() === undefined) return false;
      const askedAt = performance.now();
      if ((await findOrphans(this.#db, [sha256])).length === 0 || !(await this.#isLeading())) return false;
      if (performance.now() - askedAt < freshMs) return true;
    }
    return false;
  }

  async #isLeading(): Promise<boolean> {
    const { epoch } = await this.#db.selectFrom("cluster").select("epoch").executeTakeFirstOrThrow();
    return epoch === this.#leadingEpoch();
  }

  /** A disk can change bytes without breaking the seal, so a whole read holds its last chunk back until the sum is right. */
  async *#read(sha256: string, range: Range): AsyncIterable<Buffer> {
    const bytes = await this.#store.read(sha256, range);
    if (!bytes) throw new Rejection("notFound", "the file has just been removed");
    if (range.start || range.end !== undefined) return yield* bytes;
    const seen = new Fingerprint();
    let held: Buffer | undefined;
    for await (const chunk of seen.of(bytes)) {
      if (held) yield held;
      held = chunk;
    }
    if (seen.sha256 !== sha256) {
      await this.#check(sha256, true);
      throw new Rejection("notFound", "the server's copy was damaged, and has been dropped; upload it again");
    }
    if (held) yield held;
  }
}

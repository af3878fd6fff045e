import { randomUUID } from "node:crypto";
import { type CompiledQuery, sql } from "kysely";
import type { Journal, Snapshot } from "../../core/journal.ts";
import { Rejection } from "../../model/errors.ts";
import { present } from "../../util/errors.ts";
import { credentialWrites, loadCredentials } from "../secrets/app-credentials.ts";
import type { EncryptionKey } from "../secrets/encryption-key.ts";
import { loadAppState } from "./app-state.ts";
import { type Write, withoutAnswers } from "./batches.ts";
import { loadCache } from "./cache-rows.ts";
import { type ClockReading, loadClock, recordClock, type StoredClock } from "./clock.ts";
import { inLockingTransaction, isPostgres } from "./engine.ts";
import { GrantedRuns } from "./granted-runs.ts";
import { loadSpecs } from "./job-specs.ts";
import { loadJobs } from "./jobs.ts";
import { journalWrites } from "./journal-writes.ts";
import { endCommitsUnderWay } from "./lease.ts";
import { inTurn, migrate } from "./migrations.ts";
import { loadRecentUse } from "./recent-use.ts";
import type { Database } from "./tables.ts";
import { loadUserIds } from "./user-ids.ts";

export interface Leadership {
  readonly clusterId: string;
  readonly clusterTimestamp: number;
  /** That of this server's latest takeover, and 0 before the first. */
  epoch: number;
}

/** The live state, read at each takeover and then written in fenced commits. */
export class Store {
  /** For reads, which see only what is committed. */
  readonly db: Database;
  readonly leadership: Leadership;
  /** Apart from `db` where that is a pool, so that slow reads cannot hold a commit up. */
  readonly #writer: Database;
  readonly #grantedRuns = new GrantedRuns();
  #fence: CompiledQuery | undefined;
  /** Gives the encryption key at each load. Without it, no credentials are loaded, and none can be stored. */
  unlock: ((transaction: Database) => Promise<EncryptionKey>) | undefined;
  #key: EncryptionKey | undefined;

  constructor(db: Database, leadership: Leadership, writer = db) {
    this.db = db;
    this.leadership = leadership;
    this.#writer = writer;
  }

  /** Migrates the database, and founds the cluster if it is new. */
  static async prepare(db: Database, now: number): Promise<Leadership> {
    await migrate(db);
    const { id, timestamp } = await inTurn(db, async (transaction) => {
      const found = transaction
        .insertInto("cluster")
        .values({ id: randomUUID(), timestamp: now, epoch: 0, last_sequence: 0, last_serial: 0 });
      return (
        (await transaction.selectFrom("cluster").selectAll().executeTakeFirst()) ??
        (await found.returningAll().executeTakeFirstOrThrow())
      );
    });
    return { clusterId: id, clusterTimestamp: timestamp, epoch: 0 };
  }

  /** Prepares the database, and takes over from any earlier server. */
  static async open(db: Database, now: number): Promise<Store> {
    const store = new Store(db, await Store.prepare(db, now));
    await store.takeOver();
    return store;
  }

  /** Without an election. */
  async takeOver(): Promise<void> {
    const { epoch } = await inLockingTransaction(this.#writer, (transaction) =>
      transaction
        .updateTable("cluster")
        .set((row) => ({ epoch: row("epoch", "+", 1) }))
        .returning("epoch")
        .executeTakeFirstOrThrow(),
    );
    this.leadership.epoch = epoch;
  }

  /** A commit whose answer was lost has either landed by the time that this reads, or never will. */
  async load(): Promise<Snapshot> {
    const db = this.#writer;
    if (isPostgres(db)) await endCommitsUnderWay(db, sql`(select epoch from cluster) = ${this.leadership.epoch}`);
    await this.#fenced([
      async (transaction) => {
        this.#key = await this.unlock?.(transaction);
      },
    ]);
    const cluster = await db.selectFrom("cluster").selectAll().executeTakeFirstOrThrow();
    const nodes = await db.selectFrom("nodes").select("record").execute();
    const apps = await db.selectFrom("apps").select(["serial", "record"]).where("finished_at", "is", null).execute();
    const [specs, state] = [await loadSpecs(db), await loadAppState(db)];
    const containers = await db.selectFrom("containers").select("record").where("finished_at", "is", null).execute();
    const storedApps = apps.map(({ serial, record }) => ({
      record: JSON.parse(record),
      specs: present(specs.get(serial), "the spec of an application"),
      state: state.get(serial) ?? [],
    }));
    if (this.#key) await loadCredentials(db, storedApps, this.#key);
    return {
      counters: {
        clusterTimestamp: cluster.timestamp,
        lastSequence: cluster.last_sequence,
        lastSerial: cluster.last_serial,
      },
      ...(await loadCache(db)),
      jobs: await loadJobs(db),
      recentUse: await loadRecentUse(db),
      userIds: await loadUserIds(db),
      nodes: nodes.map((row) => JSON.parse(row.record)),
      apps: storedApps,
      containers: [...containers.map((row) => JSON.parse(row.record)), ...(await this.#grantedRuns.load(db))],
    };
  }

  /** After `load`, so that no earlier leader's commit can still land. */
  loadClock(): Promise<StoredClock | undefined> {
    return loadClock(this.#writer);
  }

  /**
   * All or nothing; false if there was nothing. The journal is serialised before this returns, so the core may move on.
   * `readClock` may add a reading, which is seldom worth a commit of its own.
   */
  async commit(
    journal: Journal,
    more: readonly Write[],
    readClock?: (hasMore: boolean) => ClockReading | undefined,
  ): Promise<boolean> {
    const writes = [...journalWrites(journal, this.#grantedRuns), ...credentialWrites(journal, this.#key), ...more];
    const reading = readClock?.(writes.length > 0);
    if (reading) writes.push(recordClock(reading));
    if (writes.length > 0) await this.#fenced(writes);
    return writes.length > 0;
  }

  /** The lock on the cluster's row keeps a takeover out until the commit has ended. */
  #fenced(writes: readonly Write[]): Promise<void> {
    const { epoch } = this.leadership;
    return inLockingTransaction(this.#writer, async (transaction) => {
      this.#fence ??= fenceOf(transaction);
      if ((await transaction.executeQuery({ ...this.#fence, parameters: [epoch] })).rows.length === 0)
        throw new Rejection("standby", "another server has taken over this cluster");
      const hurried = transaction.withPlugin(withoutAnswers);
      for (const write of writes) await write(hurried);
    });
  }
}

/** Its one parameter is the epoch. */
function fenceOf(db: Database): CompiledQuery {
  const own = db.selectFrom("cluster").select("epoch").where("epoch", "=", 0);
  return (isPostgres(db) ? own.forUpdate() : own).compile();
}

import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { Cluster } from "../core/cluster.ts";
import type { Journal } from "../core/journal.ts";
import { InternalError, messageOf, Rejection, StillLoading } from "../core/model/errors.ts";
import type { Settings } from "../core/model/settings.ts";
import type { Write } from "../storage/state/batches.ts";
import type { Store } from "../storage/state/store.ts";
import type { Database } from "../storage/state/tables.ts";
import { storageFailure } from "../system/errors.ts";

const pauseAfterFailureMs = 1000;
const longestSleepMs = 60_000;
/** A commit for which no caller waits comes no sooner than this after the last, so that a busy cluster's reports share one. */
const unhurriedMs = 15;

/** Changes that will be committed together, and the callers who wait for that. */
class Batch {
  readonly writes: Write[] = [];
  readonly openedAt = performance.now();
  resolve: () => void = () => {};
  reject: (error: Rejection) => void = () => {};
  readonly done = new Promise<void>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  hurry: () => void = () => {};
  readonly #hurried = new Promise<void>((resolve) => {
    this.hurry = resolve;
  });

  constructor() {
    // Agents' reports wait for nothing, so a failed batch may have no listener.
    this.done.catch(() => {});
  }

  async untilDue(at: number): Promise<void> {
    const waitMs = at - performance.now();
    if (waitMs < 1) return;
    const timer = setTimeout(this.hurry, waitMs);
    await this.#hurried;
    clearTimeout(timer);
  }
}

/** The time for which this server may serve, from one takeover. */
export interface Term {
  readonly isOver: boolean;
}

const standingBy = (): Rejection => new Rejection("standby", "this server is a standby; try the cluster's leader");

/** By `performance.now()`: when a commit's first change came, and when its storing began, if it had anything to store. */
export interface CommitTimes {
  openedAt: number;
  storingAt: number | undefined;
}

/** Runs the core: store, then act. Whatever arrives during one turn of the event loop shares one commit. */
export class Runner extends EventEmitter<{ committed: [Journal, CommitTimes]; reset: []; deposed: [] }> {
  readonly #store: Store;
  readonly #log: Logger;
  #settings: Settings;
  /** Or why there is none to use. */
  #cluster: Cluster | Rejection = standingBy();
  #term: Term | undefined;
  readonly #preparations: (() => unknown)[] = [];
  #loading: Promise<unknown> | undefined;
  #batch: Batch | undefined;
  #committing: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #storedAt = Number.NEGATIVE_INFINITY;
  #stopped = false;

  constructor(store: Store, settings: Settings, log: Logger) {
    super();
    this.#store = store;
    this.#settings = settings;
    this.#log = log;
  }

  get settings(): Settings {
    return this.#settings;
  }

  get isServing(): boolean {
    return this.#current instanceof Cluster;
  }

  /** Why it is not serving. */
  get refusal(): Rejection | undefined {
    const current = this.#current;
    return current instanceof Rejection ? current : undefined;
  }

  /** For whatever is kept outside the core: it is read again at each takeover, and after each failed commit. */
  beforeServing(prepare: () => unknown): void {
    this.#preparations.push(prepare);
  }

  /** For the next takeover. Settings that are in force change through `reconfigure`. */
  useSettings(settings: Settings): void {
    this.#settings = settings;
  }

  /** Loads the state and serves it until the term is over. If this first try fails, it goes on trying. */
  lead(term: Term): Promise<void> {
    this.#term = term;
    this.#cluster = new StillLoading();
    return this.#load(term);
  }

  /** Drops the core, and refuses everything with `standby`. */
  standBy(): void {
    this.#term = undefined;
    this.#forget(standingBy());
    this.emit("deposed");
  }

  /** Runs a step now, and gives its result once all that it may have changed or seen is on disk. */
  async run<T>(step: (cluster: Cluster, writes: Write[]) => T): Promise<T> {
    const batch = this.#openBatch();
    const result = this.tell(step);
    await batch.done;
    return result;
  }

  /** Runs a step now, for a caller that learns of the commit through the effects. */
  tell<T>(step: (cluster: Cluster, writes: Write[]) => T): T {
    const result = this.report(step);
    this.#batch?.hurry();
    return result;
  }

  /** The same, but its commit may wait a moment for company. */
  report<T>(step: (cluster: Cluster, writes: Write[]) => T): T {
    const cluster = this.#current;
    if (cluster instanceof Rejection) throw cluster;
    try {
      cluster.advanceTo(Date.now());
      return step(cluster, this.#openBatch().writes);
    } catch (error) {
      if (error instanceof Rejection) throw error;
      // Only this caller's request is at fault. The others that fail with it may simply try again.
      this.#discardMemory(error, new Rejection("unavailable", new InternalError().message));
      throw new InternalError();
    }
  }

  /**
   * Runs queries inside the next commit, with no other write between them. They may refuse with a Rejection, but only
   * before they have changed anything, because the commit goes on.
   */
  async write<T>(queries: (transaction: Database) => Promise<T>): Promise<T> {
    let outcome: Promise<T> | undefined;
    const write: Write = (transaction) => {
      outcome = queries(transaction);
      return outcome.catch((error) => {
        if (!(error instanceof Rejection)) throw error;
      });
    };
    await this.run((_, writes) => writes.push(write));
    return outcome as Promise<T>;
  }

  reconfigure(settings: Settings): Promise<void> {
    return this.run((cluster) => {
      cluster.reconfigure(settings);
      this.#settings = settings;
    });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    while (this.#committing) await this.#committing;
    this.#cluster = new Rejection("unavailable", "the server is stopping");
  }

  get #current(): Cluster | Rejection {
    return this.#term?.isOver ? standingBy() : this.#cluster;
  }

  #openBatch(): Batch {
    this.#batch ??= new Batch();
    this.#committing ??= this.#commitAll();
    return this.#batch;
  }

  async #commitAll(): Promise<void> {
    do {
      await this.#batch?.untilDue(this.#storedAt + unhurriedMs);
      await new Promise(setImmediate);
      await this.#commit();
    } while (this.#batch);
    this.#committing = undefined;
  }

  async #commit(): Promise<void> {
    const [cluster, batch] = [this.#current, this.#batch];
    this.#batch = undefined;
    if (!batch) return;
    if (cluster instanceof Rejection) return batch.reject(cluster);
    try {
      cluster.advanceTo(Date.now());
      const journal = cluster.takeJournal();
      const now = performance.now();
      const storingAt = (await this.#store.commit(journal, batch.writes)) ? now : undefined;
      if (storingAt !== undefined) this.#storedAt = performance.now();
      if (cluster === this.#current) this.emit("committed", journal, { openedAt: batch.openedAt, storingAt });
      batch.resolve();
      this.#sleep(0);
    } catch (error) {
      // Memory that has been dropped meanwhile needs no second reload, and may by now be a later term's.
      if (cluster !== this.#cluster) batch.reject(this.#term ? storageFailure(error) : standingBy());
      else batch.reject(this.#discardMemory(error, storageFailure(error)));
    }
  }

  /** Memory may be ahead of the store, so it is dropped and read again. Agents then reconcile as after a restart. */
  #discardMemory(error: unknown, outage: Rejection): Rejection {
    this.#log.error(error === outage ? {} : { err: error }, outage.message);
    this.#forget(outage);
    if (this.#term) this.#load(this.#term).catch(() => {});
    return outage;
  }

  #forget(refusal: Rejection): void {
    this.#cluster = refusal;
    this.#batch?.reject(refusal);
    this.#batch = undefined;
    this.emit("reset");
    clearTimeout(this.#timer);
  }

  /** Loads take turns with each other and with commits, so that none reads what is about to change. */
  #load(term: Term, lastProblem?: string): Promise<void> {
    const isWanted = (): boolean => !this.#stopped && term === this.#term && !term.isOver && !this.isServing;
    const loaded = Promise.all([this.#loading, this.#committing]).then(async () => {
      if (!isWanted()) return;
      const snapshot = await this.#store.load();
      for (const prepare of this.#preparations) await prepare();
      if (!isWanted()) return;
      this.#cluster = new Cluster(this.#settings, snapshot, Date.now());
      this.#sleep(pauseAfterFailureMs);
    });
    this.#loading = loaded.catch((error) => {
      const problem = messageOf(error);
      if (!isWanted()) return;
      if (problem !== lastProblem) this.#log.error({ err: error }, "could not reload the state; trying again");
      this.#timer = setTimeout(() => this.#load(term, problem).catch(() => {}), pauseAfterFailureMs);
    });
    return loaded;
  }

  #sleep(atLeastMs: number): void {
    if (this.#stopped || !(this.#cluster instanceof Cluster)) return;
    const dueInMs = (this.#cluster.nextTimerAt ?? Number.POSITIVE_INFINITY) - Date.now();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#openBatch().hurry(), Math.max(atLeastMs, Math.min(dueInMs, longestSleepMs)));
  }
}

import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { Cluster } from "../../core/cluster.ts";
import type { Journal } from "../../core/journal.ts";
import { InternalError, Rejection, StillLoading } from "../../model/errors.ts";
import type { Settings } from "../../model/settings.ts";
import type { Write } from "../../storage/state/batches.ts";
import type { ClockReading } from "../../storage/state/clock.ts";
import type { Store } from "../../storage/state/store.ts";
import type { Database } from "../../storage/state/tables.ts";
import { storageFailure } from "../../system/errors.ts";
import { messageOf } from "../../util/errors.ts";
import { Batch } from "./commit-batch.ts";
import { ClusterClock, tickMs } from "./time/cluster-clock.ts";
import { type MachineTime, thisMachine } from "./time/machine-time.ts";

const pauseAfterFailureMs = 1000;
const longestSleepMs = 60_000;
/**
 * A commit for which no caller waits comes no sooner than this after the last, so that a busy cluster's reports share one.
 * It is short, because the capacity that an ended task has freed is idle meanwhile.
 */
const unhurriedMs = 3;
/** A commit takes a reading of the clock along when the stored one is this old. An idle cluster stores one seldom. */
const clockStaleMs = { busy: 1000, idle: 600_000 };

/** The time for which this server may serve, from one takeover. */
export interface Term {
  readonly isOver: boolean;
}

const standingBy = (message = "this server is a standby; try the cluster's leader"): Rejection =>
  new Rejection("standby", message);

/** By the monotonic clock: when a commit's first change came, and when its storing began, if it had anything to store. */
export interface CommitTimes {
  openedAt: number;
  storingAt: number | undefined;
  storedAt: number;
}

interface Events {
  /** The core is just as the store has it. No request has seen it yet. */
  loaded: [Cluster];
  /** The core is just as this commit will leave the store. By the time of `committed` it may have changed again. */
  storing: [Cluster, Journal];
  committed: [Journal, CommitTimes];
  reconfigured: [];
  reset: [];
  deposed: [];
  /** With the number of loads that have failed in a row. */
  loadFailed: [unknown, number];
}

type Storage = Pick<Store, "load" | "loadClock" | "commit">;

export interface CommitLoopOptions {
  /** Called at each takeover, since a reload reaches only the leader, and after a failed load, which the file may mend. */
  rereadSettings?: () => Settings;
  machine?: MachineTime;
}

/** Runs the core: store, then act. Whatever arrives during one turn of the event loop shares one commit. */
export class CommitLoop extends EventEmitter<Events> {
  /** It tells cluster time only while this server serves. */
  readonly clock: ClusterClock;
  readonly #store: Storage;
  readonly #machine: MachineTime;
  readonly #rereadSettings: (() => Settings) | undefined;
  readonly #log: Logger;
  #settings: Settings;
  /** Or why there is none to use. */
  #cluster: Cluster | Rejection = standingBy();
  #term: Term | undefined;
  readonly #preparations: (() => unknown)[] = [];
  #loading: Promise<unknown> | undefined;
  #batch: Batch | undefined;
  #committing: Promise<void> | undefined;
  #cancelTimer = (): void => {};
  #cancelTick = (): void => {};
  /** Nothing, until the stored clock has been read in this term. */
  #clockStored: { at: number; skewMs: number | undefined } | undefined;
  #storedAt = Number.NEGATIVE_INFINITY;
  #stopped = false;

  constructor(store: Storage, settings: Settings, log: Logger, options: CommitLoopOptions = {}) {
    super();
    this.#machine = options.machine ?? thisMachine;
    this.#rereadSettings = options.rereadSettings;
    this.clock = new ClusterClock(this.#machine);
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

  /** Loads the state and serves it until the term is over. If this first try fails, it goes on trying. */
  lead(term: Term): Promise<void> {
    this.#term = term;
    this.#cluster = new StillLoading();
    this.#clockStored = undefined;
    this.#refreshSettings();
    return this.#load(term);
  }

  /** Drops the core, and refuses everything with `standby`. */
  standBy(message?: string): void {
    this.#term = undefined;
    this.#forget(standingBy(message));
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
      this.#batch?.runDeferred(cluster);
      cluster.advanceTo(this.clock.now(), this.clock.drift);
      return step(cluster, this.#openBatch().writes);
    } catch (error) {
      if (error instanceof Rejection) throw error;
      // Only this caller's request is at fault. The others that fail with it may simply try again.
      this.#discardMemory(error, new Rejection("unavailable", new InternalError().message));
      throw new InternalError();
    }
  }

  /**
   * Like `report`, for a step that gives and refuses nothing. It runs just before the next commit or step, so nobody can
   * tell. Steps that run together find their code and data in the CPU's caches, and cost much less than each does alone.
   */
  defer(step: (cluster: Cluster) => void): void {
    const cluster = this.#current;
    if (cluster instanceof Rejection) throw cluster;
    this.#openBatch().deferred.push({ step, now: this.clock.now(), drift: this.clock.drift });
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

  async reconfigure(settings: Settings): Promise<void> {
    await this.run((cluster) => {
      cluster.reconfigure(settings);
      this.#settings = settings;
    });
    this.emit("reconfigured");
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer();
    this.#cancelTick();
    while (this.#committing) await this.#committing;
    this.#cluster = new Rejection("unavailable", "the server is stopping");
  }

  get #current(): Cluster | Rejection {
    return this.#term?.isOver ? standingBy() : this.#cluster;
  }

  #openBatch(): Batch {
    this.#batch ??= new Batch(this.#machine);
    this.#committing ??= this.#commitAll();
    return this.#batch;
  }

  async #commitAll(): Promise<void> {
    do {
      await this.#batch?.untilDue(this.#storedAt + unhurriedMs);
      await this.#machine.nextTurn();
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
      batch.runDeferred(cluster);
      cluster.advanceTo(this.clock.now(), this.clock.drift);
      const journal = cluster.takeJournal();
      this.emit("storing", cluster, journal);
      const began = this.#machine.monotonic();
      const isStored = await this.#store.commit(journal, batch.writes, (hasMore) => this.#readingToStore(hasMore));
      const storedAt = this.#machine.monotonic();
      if (isStored) this.#storedAt = storedAt;
      const times = { openedAt: batch.openedAt, storingAt: isStored ? began : undefined, storedAt };
      if (cluster === this.#current) this.emit("committed", journal, times);
      batch.resolve();
      this.#sleep(0);
    } catch (error) {
      // Memory that has been dropped meanwhile needs no second reload, and may by now be a later term's.
      if (cluster !== this.#cluster) batch.reject(this.#term ? storageFailure(error) : standingBy());
      else batch.reject(this.#discardMemory(error, storageFailure(error)));
    }
  }

  #readingToStore(hasMore: boolean): ClockReading | undefined {
    const [now, stored] = [this.clock.now(), this.#clockStored];
    const staleMs = hasMore ? clockStaleMs.busy : clockStaleMs.idle;
    const isNews = hasMore && stored?.skewMs !== this.clock.drift.skewMs;
    if (!stored || (!isNews && now - stored.at < staleMs)) return undefined;
    const reading = this.clock.reading();
    this.#clockStored = { at: reading.now, skewMs: reading.skewMs };
    return reading;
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
    this.#cancelTimer();
    this.#cancelTick();
  }

  #refreshSettings(): void {
    try {
      this.#settings = this.#rereadSettings?.() ?? this.#settings;
    } catch (error) {
      this.#log.error(`leading with the earlier configuration: ${messageOf(error)}`);
    }
  }

  /** Loads take turns with each other and with commits, so that none reads what is about to change. */
  #load(term: Term, failures = 0, lastProblem?: string): Promise<void> {
    const isWanted = (): boolean => !this.#stopped && term === this.#term && !term.isOver && !this.isServing;
    const loaded = Promise.all([this.#loading, this.#committing]).then(async () => {
      if (!isWanted()) return;
      if (failures > 0) this.#refreshSettings();
      const snapshot = await this.#store.load();
      const storedClock = await this.#store.loadClock();
      if (!isWanted()) return;
      if (!this.#clockStored) this.clock.resume(storedClock);
      this.#clockStored = { at: this.clock.now(), skewMs: undefined };
      for (const prepare of this.#preparations) await prepare();
      if (!isWanted()) return;
      const cluster = new Cluster(this.#settings, snapshot, this.clock.now(), this.clock.drift);
      this.emit("loaded", cluster);
      this.#cluster = cluster;
      this.#tick();
      this.#sleep(pauseAfterFailureMs);
    });
    this.#loading = loaded.catch((error) => {
      const problem = messageOf(error);
      if (!isWanted()) return;
      if (problem !== lastProblem) this.#log.error({ err: error }, "could not reload the state; trying again");
      const again = () => this.#load(term, failures + 1, problem).catch(() => {});
      this.#cancelTimer();
      this.#cancelTimer = this.#machine.after(pauseAfterFailureMs, again);
      this.emit("loadFailed", error, failures + 1);
    });
    return loaded;
  }

  #tick(): void {
    this.clock.now();
    this.#cancelTick = this.#machine.after(tickMs, () => this.#tick());
  }

  #sleep(atLeastMs: number): void {
    if (this.#stopped || !(this.#cluster instanceof Cluster)) return;
    const dueInMs = (this.#cluster.nextTimerAt ?? Number.POSITIVE_INFINITY) - this.clock.now();
    const sleepMs = Math.max(atLeastMs, Math.min(dueInMs, longestSleepMs));
    this.#cancelTimer();
    this.#cancelTimer = this.#machine.after(sleepMs, () => this.#openBatch().hurry());
  }
}

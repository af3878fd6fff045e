import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, Rejection } from "../../core/model/errors.ts";
import {
  announce,
  type Candidate,
  claimLease,
  forgetServers,
  leaseMs,
  listServers,
  readLease,
  renewLease,
  withdraw,
} from "../../storage/state/lease.ts";
import { inTurn, requireReadable } from "../../storage/state/migrations.ts";
import type { Postgres } from "../../storage/state/postgres/postgres.ts";
import type { Store } from "../../storage/state/store.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { Runner } from "../runner.ts";
import type { Addresses, Leadership, ServerView } from "./servers.ts";
import { LeasedTerm, thisMoment } from "./term.ts";

const beatMs = 500;
const announceEveryMs = 2000;
/** A connection that has gone dead is replaced, and the lease renewed on the next, well within one term. */
const answerWithinMs = 2000;
/** Nobody is sent to a leader that has missed this much of its renewals: it may be frozen, and would keep them waiting. */
const doubtAfterMs = 3000;

export interface Contest {
  postgres: Postgres;
  store: Store;
  runner: Runner;
  candidate: Omit<Candidate, "addresses">;
  /** Called at each beat of a standby's, to refresh the little that it serves. A query on `db` cannot delay a takeover for long. */
  whileStandingBy(db: Database): Promise<void>;
  beforeLeading(): void;
  log: Logger;
}

/** Leads while it holds the lease in PostgreSQL, and stands by for it otherwise. */
export class Election implements Leadership {
  readonly #contest: Contest;
  readonly #db: Database;
  readonly #self: Candidate;
  readonly #stopping = new AbortController();
  #beating: Promise<void> | undefined;
  #watchdog: NodeJS.Timeout | undefined;
  #term: LeasedTerm | undefined;
  #leader: { url: string; trustedUntil: number } | undefined;
  #announcedAt = Number.NEGATIVE_INFINITY;
  #lastNews = "";

  constructor(contest: Contest) {
    this.#contest = contest;
    this.#db = contest.postgres.open({ connections: 1, timeoutMs: answerWithinMs });
    this.#self = { ...contest.candidate, addresses: { http: "" } };
  }

  get isLeader(): boolean {
    return this.#term?.isOver === false;
  }

  get leaderUrl(): string | undefined {
    return this.#leader && performance.now() < this.#leader.trustedUntil ? this.#leader.url : undefined;
  }

  async list(): Promise<ServerView[]> {
    const servers = await listServers(this.#contest.store.db);
    return servers
      .filter(({ addresses }, index) => addresses.http !== servers[index - 1]?.addresses.http)
      .map(({ addresses, leads, silentMs }) => ({
        addresses,
        role: leads ? "leader" : silentMs < leaseMs ? "standby" : "away",
      }));
  }

  advertise(addresses: Partial<Addresses>): void {
    Object.assign(this.#self.addresses, addresses);
    this.#announcedAt = Number.NEGATIVE_INFINITY;
  }

  prepare(): Promise<void> {
    return this.#requireCompany(this.#contest.store.db);
  }

  async start(): Promise<void> {
    await inTurn(this.#contest.store.db, async (transaction) => {
      await this.#requireCompany(transaction);
      await forgetServers(transaction, this.#self);
      await announce(transaction, this.#self);
    });
    // A beat can take seconds when the database is silent, and the end of a term must not wait for it.
    this.#watchdog = setInterval(() => this.#stepDownIfOver(), 100);
    const first = this.#beat();
    this.#beating = first.then(() => this.#keepBeating());
    await (await first)?.loading;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    if (!this.#beating) return;
    await this.#beating;
    clearInterval(this.#watchdog);
    this.#term?.end();
    await withdraw(this.#db, this.#self.id).catch((err) =>
      this.#contest.log.warn(
        { err },
        "could not tell the database of this stop; any lease of this server's will run out",
      ),
    );
  }

  async #requireCompany(db: Database): Promise<void> {
    for (const other of await listServers(db)) {
      const obstacle = this.#self.alone ?? other.alone;
      if (other.id === this.#self.id || other.silentMs >= leaseMs || obstacle === null) continue;
      const whose = this.#self.alone === null ? "that one" : "this one";
      throw new Rejection(
        "conflict",
        `the server at ${other.addresses.http} has used this database in the last ${leaseMs / 1000} s, and ${whose} ${obstacle}`,
      );
    }
  }

  async #keepBeating(): Promise<void> {
    while (await sleep(beatMs, true, { signal: this.#stopping.signal }).catch(() => false)) await this.#beat();
  }

  /** After a takeover it does not wait for `loading`, since a large state can take longer to read than a lease lasts. */
  async #beat(): Promise<{ loading: Promise<void> } | undefined> {
    try {
      if (this.#term && !(await this.#renew(this.#term))) return undefined;
      if (performance.now() - this.#announcedAt >= announceEveryMs) {
        this.#announcedAt = performance.now();
        await announce(this.#db, this.#self);
      }
      return this.#term ? undefined : await this.#standBy();
    } catch (error) {
      const cause = error instanceof Rejection && "original" in error ? error.original : error;
      // Its other connections may have gone silent too, and a takeover would wait for each to time out.
      if (!this.#term && cause !== error) this.#contest.postgres.dropConnections();
      this.#report("warn", `cannot ${this.#term ? "renew" : "read"} the lease: ${messageOf(cause)}; trying again`);
      return undefined;
    }
  }

  async #renew(term: LeasedTerm): Promise<boolean> {
    const askedAt = thisMoment();
    if (!term.isOver && (await renewLease(this.#db, this.#self.id, term.epoch))) term.extend(askedAt);
    else term.end();
    this.#stepDownIfOver();
    if (this.#term) this.#report("info", `leading the cluster, at epoch ${term.epoch}`);
    return this.#term !== undefined;
  }

  async #standBy(): Promise<{ loading: Promise<void> } | undefined> {
    const { store, runner, whileStandingBy, beforeLeading } = this.#contest;
    const { holder, holderUrl, leftMs, formatVersion } = await readLease(this.#db);
    const isOthers = leftMs > 0 && holder !== this.#self.id;
    const trustedUntil = performance.now() + leftMs - leaseMs + doubtAfterMs;
    this.#leader = isOthers && holderUrl ? { url: holderUrl, trustedUntil } : undefined;
    requireReadable(formatVersion);
    const askedAt = thisMoment();
    const epoch = isOthers ? undefined : await claimLease(this.#db, this.#self.id);
    if (epoch === undefined) {
      if (isOthers) this.#report("info", `standing by for ${holderUrl}`);
      await whileStandingBy(this.#db);
      return undefined;
    }
    this.#term = new LeasedTerm(epoch, askedAt);
    store.leadership.epoch = epoch;
    this.#report("info", `leading the cluster, at epoch ${epoch}`);
    beforeLeading();
    const loading = runner.lead(this.#term);
    // The runner reports that, and tries again.
    loading.catch(() => {});
    return { loading };
  }

  #stepDownIfOver(): void {
    if (!this.#term?.isOver) return;
    this.#report("warn", `no longer leading: the lease of epoch ${this.#term.epoch} was not renewed in time`);
    this.#term = undefined;
    this.#contest.runner.standBy();
    this.#contest.postgres.dropConnections();
  }

  #report(level: "info" | "warn", news: string): void {
    if (news !== this.#lastNews) this.#contest.log[level](news);
    this.#lastNews = news;
  }
}

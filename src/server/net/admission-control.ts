import type { Logger } from "pino";
import { Overloaded } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { UserCounts } from "../../model/shared-limits.ts";
import { mayManyConnectionsWait } from "../../system/accepting/accept-queue.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { plural } from "../../util/wording.ts";
import type { AdmissionService } from "../services.ts";

/** How many changes begin in one turn of the event loop. Many share a commit, and few keep the turn short. */
const perTurn = { least: 1, usual: 16, most: 256, mostWhileBehind: 64 };
/** A read counts as this many: it has no commit to share, and may be a list of thousands. */
const readWeight = 8;
/** The CPU time at which a turn is too long, and what each of its refusals adds to that. */
const turnMs = { longest: 100, perRefusal: 0.1 };
/**
 * Refusals are paced too, since a client may answer each with a new request at once. Without koffi only one connection
 * is accepted in a turn, so while those keep coming, a turn refuses only a few more requests than it has accepted.
 */
const refusalsPerTurn = { usual: 500, perAccepted: 4 };
/** Connections and refusals go first, or their clients would get no answer at all. They hold work up for this long at a time. */
const longestHoldMs = 200;
const warnEveryMs = 10_000;

// Made once, because a stack trace would be the dearest part of a refusal.
const overloaded = new Overloaded("the server has more requests than it can take; try again in a moment");
const flooded = new Overloaded("new connections come faster than the server can read them");

interface Waiter {
  user: string;
  since: number;
  weight: number;
  begin(): void;
  refuse(error: Error): void;
}

/**
 * Keeps turns of the event loop short, so that agents are heard however many requests come. Those that do not fit in
 * a turn wait in a flow: a first-in, first-out list for one caller and kind of request. The flows are served round robin,
 * so a flood fills only its own.
 */
export class AdmissionControl implements AdmissionService {
  readonly #log: Logger;
  /** None is empty, and the first is the next to be served. */
  readonly #flows = new Map<string, Waiter[]>();
  /** By flow, the requests that have entered and not left. */
  readonly #open = new Map<string, number>();
  readonly #toRefuse: Waiter["refuse"][] = [];
  readonly #waiting = new UserCounts();
  #allowance = perTurn.usual;
  #turn: { begun: number; refused: number; accepted: number; cpuMs?: number } | undefined;
  #heldSince: number | undefined;
  #refused = 0;
  #warned = { at: Number.NEGATIVE_INFINITY, refused: 0 };

  constructor(log: Logger) {
    this.#log = log;
  }

  get refused(): number {
    return this.#refused;
  }

  enter(key: string, isRead = false, user = key): Promise<void> | undefined {
    const [turn, weight] = [this.#thisTurn(), isRead ? readWeight : 1];
    const open = (this.#open.get(key) ?? 0) + 1;
    this.#open.set(key, open);
    const queued = this.#flows.get(key)?.length ?? 0;
    if (
      open > limits.openRequests ||
      queued >= limits.waitingRequestsOfFlow ||
      !this.#waiting.allows(limits.waitingRequests, user)
    ) {
      this.refusal(overloaded);
      if (this.#toRefuse.length >= limits.openRequests) return Promise.reject(overloaded);
      return new Promise((_, refuse) => this.#toRefuse.push(refuse));
    }
    if (this.#waiting.total === 0 && turn.begun < this.#allowance && !(turn.accepted && this.#heldSince)) {
      turn.begun += weight;
      return undefined;
    }
    this.#waiting.add(user, 1);
    return new Promise((begin, refuse) => {
      getOrAdd(this.#flows, key, () => []).push({ user, since: performance.now(), weight, begin, refuse });
    });
  }

  /** Whether the flow has so many waiting that it will not run dry if the next few are refused. */
  isCrowded(key: string): boolean {
    return (this.#flows.get(key)?.length ?? 0) > limits.waitingRequestsOfFlow / 2;
  }

  leave(key: string): void {
    const open = (this.#open.get(key) ?? 0) - 1;
    if (open > 0) this.#open.set(key, open);
    else this.#open.delete(key);
  }

  async pass<T>(key: string, work: () => Promise<T>, isRead = false, user = key): Promise<T> {
    try {
      await this.enter(key, isRead, user);
      return await work();
    } finally {
      this.leave(key);
    }
  }

  /** Without this, a flood of new connections would wait unseen. */
  noteConnection(): void {
    this.#thisTurn().accepted++;
  }

  /** A connection was refused before its request had been read. */
  noteShed(): void {
    this.refusal(flooded);
  }

  refusal(error: Overloaded): Overloaded {
    this.#refused++;
    const now = performance.now();
    if (now - this.#warned.at < warnEveryMs) return error;
    this.#log.warn(
      `overloaded, and refused ${plural(this.#refused - this.#warned.refused, "request")}, the last because ${error.message}`,
    );
    this.#warned = { at: now, refused: this.#refused };
    return error;
  }

  #thisTurn() {
    if (!this.#turn) setImmediate(() => this.#endTurn());
    this.#turn ??= { begun: 0, refused: 0, accepted: 0 };
    return this.#turn;
  }

  #endTurn(): void {
    const [last, now] = [this.#thisTurn(), performance.now()];
    this.#turn = undefined;
    const hasMoreToAccept = last.accepted > 0 && mayManyConnectionsWait();
    const refusals = this.#toRefuse.splice(
      0,
      hasMoreToAccept ? last.accepted * refusalsPerTurn.perAccepted : refusalsPerTurn.usual,
    );
    for (const refuse of refusals) refuse(overloaded);
    const isBehind = hasMoreToAccept || this.#toRefuse.length > 0;
    this.#heldSince = isBehind ? (this.#heldSince ?? now) : undefined;
    if (this.#waiting.total === 0) {
      this.#allowance = perTurn.usual;
      if (isBehind) this.#thisTurn();
      return;
    }
    const { user, system } = process.cpuUsage();
    const turn = Object.assign(this.#thisTurn(), { cpuMs: (user + system) / 1000, refused: refusals.length });
    if (turn.cpuMs - (last.cpuMs ?? turn.cpuMs) > turnMs.longest + last.refused * turnMs.perRefusal)
      this.#allowance = Math.max(perTurn.least, this.#allowance >> 1);
    else if (last.begun >= this.#allowance) this.#allowance = Math.min(perTurn.most, Math.ceil(this.#allowance * 1.25));
    if (now - (this.#heldSince ?? Number.NEGATIVE_INFINITY) < longestHoldMs) return;
    this.#heldSince = undefined;
    if (isBehind) this.#allowance = Math.min(this.#allowance, perTurn.mostWhileBehind);
    while (turn.begun < this.#allowance) {
      const waiter = this.#takeNext();
      if (!waiter) return;
      if (now - waiter.since > limits.requestWaitMs) {
        waiter.refuse(this.refusal(overloaded));
      } else {
        turn.begun += waiter.weight;
        waiter.begin();
      }
    }
  }

  #takeNext(): Waiter | undefined {
    for (const [key, flow] of this.#flows) {
      this.#flows.delete(key);
      if (flow.length > 1) this.#flows.set(key, flow);
      const waiter = flow.shift();
      if (waiter) this.#waiting.add(waiter.user, -1);
      return waiter;
    }
    return undefined;
  }
}

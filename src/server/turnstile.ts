import type { Logger } from "pino";
import { getOrAdd } from "../core/collections/maps.ts";
import { Overloaded } from "../core/model/errors.ts";
import { limits } from "../core/model/limits.ts";
import { plural } from "../core/model/resources.ts";

/** How many requests begin in one turn of the event loop. Many share a commit, and few keep the turn short. */
const perTurn = { least: 2, usual: 16, most: 256 };
/** The CPU time at which a turn is too long. Refusals add to it, or a flood of them would leave no time for work. */
const turnMs = { longest: 100, perRefusal: 0.3 };
/** Node accepts one connection in a turn. While more keep coming, turns are left free for that, for this long at a time. */
const acceptingMs = 250;
const warnEveryMs = 10_000;

// Made once, because a stack trace would be the dearest part of a refusal.
const overloaded = new Overloaded("the server has more requests than it can take; try again in a moment");

interface Waiter {
  since: number;
  begin(): void;
  refuse(error: Error): void;
}

/**
 * Keeps turns of the event loop short, so that agents are heard however many requests come. Those that do not fit in
 * a turn wait in a line for each caller and kind of request. The lines take turns, so a flood fills only its own.
 */
export class Turnstile {
  readonly #log: Logger;
  /** None is empty, and the first is the next to be served. */
  readonly #lines = new Map<string, Waiter[]>();
  /** By line, the requests that have entered and not left. */
  readonly #open = new Map<string, number>();
  #waiting = 0;
  #allowance = perTurn.usual;
  #turn: { begun: number; refused: number; accepted: boolean; cpuMs?: number } | undefined;
  #acceptingSince: number | undefined;
  #refused = 0;
  #warned = { at: Number.NEGATIVE_INFINITY, refused: 0 };

  constructor(log: Logger) {
    this.#log = log;
  }

  get refused(): number {
    return this.#refused;
  }

  /** Gives nothing when the request may begin at once. Whatever comes of it, the caller goes on to `leave`. */
  enter(key: string): Promise<void> | undefined {
    const turn = this.#thisTurn();
    const open = (this.#open.get(key) ?? 0) + 1;
    this.#open.set(key, open);
    const inLine = this.#lines.get(key)?.length ?? 0;
    if (open > limits.openRequests || inLine >= limits.requestsInLine || this.#waiting >= limits.waitingRequests)
      return Promise.reject(this.refusal(overloaded));
    if (this.#waiting === 0 && turn.begun < this.#allowance && !(turn.accepted && this.#acceptingSince)) {
      turn.begun++;
      return undefined;
    }
    this.#waiting++;
    return new Promise((begin, refuse) => {
      getOrAdd(this.#lines, key, () => []).push({ since: performance.now(), begin, refuse });
    });
  }

  leave(key: string): void {
    const open = (this.#open.get(key) ?? 0) - 1;
    if (open > 0) this.#open.set(key, open);
    else this.#open.delete(key);
  }

  async pass<T>(key: string, work: () => Promise<T>): Promise<T> {
    try {
      await this.enter(key);
      return await work();
    } finally {
      this.leave(key);
    }
  }

  /** Without this, a flood of new connections would wait unseen in the kernel, and time out there with no answer. */
  noteConnection(): void {
    this.#thisTurn().accepted = true;
  }

  /** Counts it, and tells the operator now and then. */
  refusal(error: Overloaded): Overloaded {
    this.#refused++;
    this.#thisTurn().refused++;
    const now = performance.now();
    if (now - this.#warned.at < warnEveryMs) return error;
    this.#log.warn(
      `overloaded, and refused ${plural(this.#refused - this.#warned.refused, "request")}: ${error.message}`,
    );
    this.#warned = { at: now, refused: this.#refused };
    return error;
  }

  #thisTurn() {
    if (!this.#turn) setImmediate(() => this.#endTurn());
    this.#turn ??= { begun: 0, refused: 0, accepted: false };
    return this.#turn;
  }

  #endTurn(): void {
    const [last, now] = [this.#thisTurn(), performance.now()];
    this.#turn = undefined;
    this.#acceptingSince = last.accepted ? (this.#acceptingSince ?? now) : undefined;
    if (this.#waiting === 0) {
      this.#allowance = perTurn.usual;
      // One more turn shows whether the connection was alone.
      if (last.accepted) this.#thisTurn();
      return;
    }
    const turn = this.#thisTurn();
    const { user, system } = process.cpuUsage();
    turn.cpuMs = (user + system) / 1000;
    if (turn.cpuMs - (last.cpuMs ?? turn.cpuMs) > turnMs.longest + last.refused * turnMs.perRefusal)
      this.#allowance = Math.max(perTurn.least, this.#allowance >> 1);
    else if (last.begun >= this.#allowance) this.#allowance = Math.min(perTurn.most, Math.ceil(this.#allowance * 1.25));
    if (this.#acceptingSince !== undefined) {
      if (now - this.#acceptingSince < acceptingMs) return;
      this.#acceptingSince = undefined;
    }
    while (turn.begun < this.#allowance) {
      const waiter = this.#takeNext();
      if (!waiter) return;
      if (now - waiter.since > limits.requestWaitMs) {
        waiter.refuse(this.refusal(overloaded));
      } else {
        turn.begun++;
        waiter.begin();
      }
    }
  }

  #takeNext(): Waiter | undefined {
    for (const [key, line] of this.#lines) {
      this.#lines.delete(key);
      if (line.length > 1) this.#lines.set(key, line);
      this.#waiting--;
      return line.shift();
    }
    return undefined;
  }
}

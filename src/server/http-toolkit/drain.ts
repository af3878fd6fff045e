import { EventEmitter, once } from "node:events";
import type { ServerResponse } from "node:http";
import type { FastifyBaseLogger, FastifyInstance, FastifyReply } from "fastify";
import { Rejection } from "../../model/errors.ts";
import { plural } from "../../util/wording.ts";
import { onReplyEnd } from "./reply-end.ts";

declare module "fastify" {
  interface FastifyInstance {
    drain: Drain;
  }
}

/** Below the 10 s after which Docker, the least patient of the usual supervisors, sends SIGKILL. */
const graceMs = 5000;

/** Lets a stopping server answer the requests that it has begun. */
export class Drain {
  /** Each with what makes it answer early, if anything can. */
  readonly #underWay = new Map<ServerResponse, (() => void) | undefined>();
  readonly #events = new EventEmitter();
  readonly #log: FastifyBaseLogger;
  #isStopping = false;

  constructor(log: FastifyBaseLogger) {
    this.#log = log;
  }

  cover(http: FastifyInstance): void {
    http.decorate<Drain>("drain", this);
    http.addHook("onRequest", async (_, reply) => {
      if (this.#isStopping) {
        reply.header("connection", "close");
        throw new Rejection("unavailable", "the server is stopping");
      }
      this.#underWay.set(reply.raw, undefined);
      onReplyEnd(reply, () => this.doNotWaitFor(reply));
    });
  }

  /** For a reply that goes on for as long as its client stays. It is cut, so the client knows that there is more. */
  doNotWaitFor({ raw }: FastifyReply): void {
    this.#underWay.delete(raw);
    if (this.#isStopping && this.#underWay.size === 0) this.#events.emit("empty");
  }

  /** For a long poll, which can answer at any time. */
  hurry({ raw }: FastifyReply, answerNow: () => void): void {
    if (this.#isStopping) answerNow();
    else if (this.#underWay.has(raw)) this.#underWay.set(raw, answerNow);
  }

  /** Refuses new requests from now on. Resolves when the others are answered, or the time for that is over. */
  async finish(): Promise<void> {
    this.#isStopping = true;
    for (const answerNow of this.#underWay.values()) answerNow?.();
    if (this.#underWay.size > 0)
      await once(this.#events, "empty", { signal: AbortSignal.timeout(graceMs) }).catch(() => {});
    if (this.#underWay.size > 0) this.#log.warn(`stopping with ${plural(this.#underWay.size, "request")} unanswered`);
  }
}

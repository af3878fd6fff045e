import type { IssuedId } from "../../model/cache.ts";
import { limits } from "../../model/limits.ts";
import { mayTake, withReserve } from "../../model/shared-limits.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { Context } from "../context.ts";
import type { Timer } from "../timers.ts";

const liveForMs = 3_600_000;
const spareFreshForMs = 60_000;

/** Ids that wait for their submission. A client uses the cache before it submits, so for an hour they count as live. */
export class IssuedIds {
  readonly #context: Context;
  readonly #byId = new Map<string, { issued: IssuedId; expiry: Timer; asker: string | null }>();
  /** The oldest first. Without tokens an id is stored with no user, so after a restart those count as one asker's. */
  readonly #byAsker = new Map<string | null, Set<string>>();
  /** Stored ahead, for whoever submitted last, so that asking for the next id need not wait for the disk. */
  #spare: IssuedId | undefined;

  constructor(context: Context, stored: readonly IssuedId[]) {
    this.#context = context;
    for (const issued of stored) this.#track(issued, issued.user);
  }

  get(id: string): IssuedId | undefined {
    return this.#byId.get(id)?.issued;
  }

  /** Hands out the spare id, or else a new one. */
  issue(user: string | null, asker: string | null, newId: () => string): string {
    const spare = this.#spare;
    this.#spare = undefined;
    const id = spare?.id ?? newId();
    const own = this.#byAsker.get(asker);
    const hasRoom = mayTake(withReserve(limits.issuedIds), this.#byId.size, own?.size ?? 0);
    const [oldest] = hasRoom ? [] : (own ?? this.#byId.keys());
    if (oldest !== undefined) this.#expire(oldest);
    const isStored = spare?.user === user && this.#context.timers.now - spare.issuedAt < spareFreshForMs;
    this.#track(isStored ? spare : this.#store(id, user), asker);
    return id;
  }

  keepSpare(user: string | null, newId: () => string): void {
    this.#spare ??= this.#store(newId(), user);
  }

  remove(id: string): void {
    const found = this.#byId.get(id);
    if (found) this.#context.timers.cancel(found.expiry);
    else if (id === this.#spare?.id) this.#spare = undefined;
    else return;
    this.#byId.delete(id);
    const own = found && this.#byAsker.get(found.asker);
    if (found && own?.delete(id) && own.size === 0) this.#byAsker.delete(found.asker);
    this.#context.journal.issuedIds.set(id, null);
  }

  #store(id: string, user: string | null): IssuedId {
    const issued = { id, user, issuedAt: this.#context.timers.now };
    this.#context.journal.issuedIds.set(id, issued);
    return issued;
  }

  #track(issued: IssuedId, asker: string | null): void {
    const expiry = this.#context.timers.giveUpAt(issued.issuedAt + liveForMs, () => this.#expire(issued.id));
    this.#byId.set(issued.id, { issued, expiry, asker });
    getOrAdd(this.#byAsker, asker, () => new Set()).add(issued.id);
  }

  #expire(id: string): void {
    this.remove(id);
    this.#context.cache.releaseAll(id);
  }
}

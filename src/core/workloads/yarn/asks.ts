import { Rejection } from "../../../model/errors.ts";
import type { ImageSpec } from "../../../model/image.ts";
import { limits } from "../../../model/limits.ts";
import { leastMemoryMiB, raiseOf } from "../../../model/minimum-allocation.ts";
import {
  type AllocateRequest,
  type AskChange,
  type AskRecord,
  askKey,
  type ResourceLocation,
} from "../../../model/yarn.ts";
import { bump } from "../../../util/collections/maps.ts";
import type { App } from "../../apps/app.ts";
import type { Context } from "../../context.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { StoredMap, StoredValue } from "../../stored-maps.ts";
import { Ask } from "./ask.ts";
import { lengthOf, type UntoldRun } from "./outbox.ts";
import type { YarnWorkload } from "./traits.ts";

const keyOf = ({ asked, ...allocation }: UntoldRun): string =>
  askKey({ ...allocation, resources: asked ?? allocation.resources });

/** Keeps one AM's asks and blacklist the same in the store and in the scheduler. */
export class Asks {
  readonly #context: Context;
  readonly #app: App;
  /** By serial, since an ask's key has no bound on its length. */
  readonly #stored: StoredMap<AskRecord>;
  readonly #storedBlacklist: StoredValue<ResourceLocation[]>;
  readonly #blacklist: Set<ResourceLocation>;
  /** Workers go only to nodes that can run this. */
  readonly #image: StoredValue<ImageSpec>;
  readonly #byKey = new Map<string, Ask>();
  /** Those that want nothing more. They stay until the AM has been told, in case an allocation has to be given back. */
  readonly #spent = new Set<Ask>();
  #made = 0;
  #places = 0;

  constructor(context: Context, app: App) {
    this.#context = context;
    this.#app = app;
    this.#stored = app.stored.open("asks");
    this.#storedBlacklist = app.stored.openValue("blacklist");
    this.#blacklist = new Set(this.#storedBlacklist.get());
    this.#image = app.stored.openValue("workerImage");
    for (const wanted of this.#stored.values().sort((a, b) => a.serial - b.serial)) {
      const ask = this.#demandFor(wanted);
      this.#made = wanted.serial;
      this.#places += Object.keys(wanted.places).length;
      if (wanted.count === 0) this.#spent.add(ask);
      context.scheduler.demandChanged(ask);
    }
  }

  get all(): Ask[] {
    return [...this.#byKey.values()];
  }

  requireWithinLimits({ asks, blacklist }: AllocateRequest): void {
    const added = asks.filter((change) => change.count > 0).map((change) => ({ key: askKey(change), ...change }));
    const newKeys = new Set(added.flatMap(({ key }) => (this.#byKey.has(key) ? [] : key)));
    const newPlaces = added.filter(
      ({ key, place }) => place !== null && this.#byKey.get(key)?.wanted.places[place] === undefined,
    );
    const newlyBlacklisted = new Set(blacklist.add.filter((place) => !this.#blacklist.has(place)));
    const counts = [
      [this.#byKey.size, newKeys.size, limits.asks, "different asks"],
      [this.#places, newPlaces.length, limits.askedPlaces, "hosts and racks in its asks"],
      [this.#blacklist.size, newlyBlacklisted.size, limits.blacklist, "hosts and racks on its blacklist"],
    ] as const;
    const over = counts.find(([count, more, limit]) => more > 0 && count + more > limit);
    if (over) throw new Rejection("tooLarge", `a master may have at most ${over[2]} ${over[3]}`);
  }

  changeBlacklist({ add, remove }: AllocateRequest["blacklist"]): void {
    if (add.length + remove.length === 0) return;
    for (const place of add) this.#blacklist.add(place);
    for (const place of remove) this.#blacklist.delete(place);
    this.#storedBlacklist.set([...this.#blacklist]);
    for (const ask of this.#byKey.values()) this.#context.scheduler.demandChanged(ask);
  }

  keepToNodesFor({ name, mounts }: ImageSpec): void {
    if (JSON.stringify(this.#image.get()) === JSON.stringify({ name, mounts })) return;
    this.#image.set({ name, mounts });
    for (const old of this.all) {
      this.#withdraw(old);
      const ask = this.#demandFor(old.wanted);
      if (ask.wanted.count === 0) this.#spent.add(ask);
      this.#context.scheduler.demandChanged(ask);
    }
  }

  /** The AM's counts do not yet allow for the allocations that it is about to be told of. */
  change(changes: readonly AskChange[], untold: readonly UntoldRun[]): void {
    const untoldCounts = new Map<string, number>();
    for (const allocation of changes.length > 0 ? untold : []) {
      const key = keyOf(allocation);
      for (const place of [null, ...allocation.served]) bump(untoldCounts, key + place, lengthOf(allocation));
    }
    for (const change of changes) {
      const key = askKey(change);
      if (change.count === 0 && !this.#byKey.has(key)) continue;
      const { place, relaxed } = change;
      const ask = this.#askFor(key, change);
      const count = Math.max(0, change.count - (untoldCounts.get(key + place) ?? 0));
      if (place === null) Object.assign(ask.wanted, { count, strict: !relaxed });
      else this.#setPlace(ask, place, relaxed || place.startsWith("host:") ? count : 0);
      this.#store(ask);
      this.#context.scheduler.demandChanged(ask);
    }
  }

  /** Counts so many allocations, and returns the places that they serve. */
  take(ask: Ask, node: Node, count: number): ResourceLocation[] {
    const served = ask.locality.served(node, this.#context.ledger.settings.defaultRack);
    this.#count(ask, served, -count);
    return served;
  }

  /** For one of the run that ended before its AM heard of it. */
  giveBack(allocation: UntoldRun): void {
    const ask = this.#byKey.get(keyOf(allocation));
    if (!ask) return;
    this.#count(ask, allocation.served, 1);
    this.#context.scheduler.demandChanged(ask);
  }

  /** Call when the AM has been told of every allocation. */
  dropSpent(): void {
    for (const ask of this.#spent) this.#drop(ask);
  }

  clear(): void {
    for (const ask of this.#byKey.values()) this.#drop(ask);
    this.#blacklist.clear();
    this.#storedBlacklist.set(undefined);
  }

  #askFor(key: string, { priority, requestId, resources, place, require }: AskChange): Ask {
    const labels = require ?? (this.#app.record.workload as YarnWorkload).labels ?? {};
    const ask = this.#byKey.get(key);
    if (!ask) {
      const raised = raiseOf(resources, leastMemoryMiB(this.#context.ledger, this.#app.queue.userLimits.max));
      if (raised) this.#app.record.raised = raised;
      const fresh = { raised, count: 0, places: {}, strict: false };
      return this.#demandFor({ serial: ++this.#made, priority, requestId, resources, require: labels, ...fresh });
    }
    if (place !== null || JSON.stringify(ask.wanted.require) === JSON.stringify(labels)) return ask;
    // A demand's node set never changes, so other labels make it a new one.
    this.#withdraw(ask);
    return this.#demandFor({ ...ask.wanted, require: labels });
  }

  #demandFor(wanted: AskRecord): Ask {
    const ask = new Ask(this.#app, wanted, this.#blacklist, this.#image.get());
    this.#byKey.set(askKey(wanted), ask);
    this.#app.workerDemands.add(ask);
    return ask;
  }

  #count(ask: Ask, places: readonly ResourceLocation[], change: number): void {
    ask.wanted.count += change;
    for (const place of places) this.#setPlace(ask, place, (ask.wanted.places[place] ?? 0) + change);
    this.#store(ask);
  }

  #setPlace({ wanted: { places } }: Ask, place: ResourceLocation, count: number): void {
    this.#places += Number(count > 0) - Number(place in places);
    if (count > 0) places[place] = count;
    else delete places[place];
  }

  #store(ask: Ask): void {
    this.#stored.set(ask.wanted.serial, ask.wanted);
    if (ask.wanted.count === 0) this.#spent.add(ask);
    else this.#spent.delete(ask);
  }

  #withdraw(ask: Ask): void {
    this.#context.scheduler.withdraw(ask);
    this.#app.workerDemands.delete(ask);
    this.#spent.delete(ask);
  }

  #drop(ask: Ask): void {
    this.#withdraw(ask);
    this.#byKey.delete(askKey(ask.wanted));
    this.#stored.delete(ask.wanted.serial);
    this.#places -= Object.keys(ask.wanted.places).length;
  }
}

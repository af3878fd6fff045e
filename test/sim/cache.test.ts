import assert from "node:assert/strict";
import { describe, expect, test } from "vitest";
import { Rejection } from "../../src/model/errors.ts";
import { withReserve } from "../../src/model/shared-limits.ts";
import { seededRandom } from "../support/random.js";
import { Simulation } from "./support/simulation.ts";

const MiB = 1024 * 1024;
const hourMs = 3_600_000;
const keyOf = (n) => String(n).padStart(64, "0");
const filesOf = (...keys) => keys.map((key, n) => ({ source: `sha256:${key}`, as: `file-${n}` }));
const [a, b, c, d] = [1, 2, 3, 4].map(keyOf);

function cluster() {
  const sim = new Simulation({ cache: { maxSize: "3M", staleAfter: "2h" } });
  sim.addNode("ash");
  const step = (act) => {
    const result = act(sim.core.cache);
    sim.settle();
    return result;
  };
  return Object.assign(sim, {
    put: (key, more = {}) =>
      step((cache) => cache.add({ key, size: MiB, name: "f", public: false, user: "ana", ...more })),
    use: (appId, key, user = "ana") => step((cache) => cache.use({ appId, key, user }) !== undefined),
    release: (appId, key, user = "ana") => step((cache) => cache.release({ appId, key, user })),
    clean: (all = false) => step((cache) => cache.clean(all).map(({ key }) => key)),
  });
}

describe("references", () => {
  test("they are a set of application and user, and outlast a restart", () => {
    const sim = cluster();
    const id = sim.submit();
    sim.put(a, { public: true });
    expect([sim.use(id, a), sim.use(id, a), sim.use(id, a, "bo"), sim.use(id, b)]).toEqual([true, true, true, false]);
    sim.restartServer();
    sim.release(id, a);
    sim.release(id, a);
    sim.release(id, c);
    expect(sim.clean(true)).toEqual([]);
    sim.release(id, a, "bo");
    sim.restartServer();
    expect(sim.core.cache.totals).toEqual({
      hits: 2,
      misses: 1,
      releases: 2,
      bytesSaved: 2 * MiB,
      entries: 1,
      bytesHeld: MiB,
      maxBytes: 3 * MiB,
    });
    expect(sim.clean(true)).toEqual([a]);
  });

  test("they end with their application, and a job's own files cannot be released sooner", () => {
    const sim = cluster();
    for (const key of [a, b]) sim.put(key);
    const id = sim.submit({ files: filesOf(a) });
    sim.use(id, b);
    sim.release(id, a);
    sim.restartServer();
    expect(sim.clean(true)).toEqual([]);
    sim.exit(id);
    expect(sim.clean(true)).toEqual([a, b]);
  });

  test("the id after a submit has been stored ahead, for its user, and is never handed out twice", () => {
    const sim = cluster();
    const issue = (user) => {
      const id = sim.core.issueId(user);
      const { issuedIds, counters } = sim.core.takeJournal();
      return { number: Number(id.split("_")[2]), stores: issuedIds.size > 0 || Boolean(counters) };
    };
    sim.submit({ id: sim.core.issueId("ana") });
    expect(issue("ana")).toEqual({ number: 2, stores: false });
    sim.restartServer();
    sim.submit({ id: sim.core.issueId("ana") });
    const forBo = sim.do((core) => core.issueId("bo"));
    expect(forBo).toMatch(/_0004$/);
    sim.restartServer();
    expect(() => sim.submit({ id: forBo, user: "ana" })).toThrow(/issued to another user/);
    sim.submit({ id: forBo, user: "bo" });
    sim.advance(hourMs);
    expect(issue("bo")).toEqual({ number: 5, stores: true });
  });

  test("an id that is issued holds them for an hour, or for good once it is submitted", () => {
    const sim = cluster();
    const [unused, submitted] = [sim.core.issueId(), sim.core.issueId()];
    for (const key of [a, b]) sim.put(key);
    sim.use(unused, a);
    sim.use(submitted, b);
    sim.advance(hourMs - 1);
    sim.restartServer();
    sim.submit({ id: submitted });
    expect(sim.clean(true)).toEqual([]);
    sim.advance(1);
    expect(sim.clean(true)).toEqual([a]);
  });

  test("they hold the replacement of a damaged entry", () => {
    const sim = cluster();
    const id = sim.submit();
    sim.put(a);
    sim.use(id, a);
    sim.core.cache.discard(a);
    expect(sim.use(id, a)).toBe(false);
    sim.put(a);
    expect(sim.clean(true)).toEqual([]);
  });
});

describe("privacy", () => {
  test("another user's private entry is a miss and cannot be named, until that user uploads the bytes too", () => {
    const sim = cluster();
    const id = sim.submit();
    sim.put(a);
    expect(sim.use(id, a, "bo")).toBe(false);
    expect(() => sim.submit({ user: "bo", files: filesOf(a) })).toThrow(
      /no sha256:0+1 \(for "file-0"\) that user bo may use/,
    );
    sim.put(a, { user: "bo", name: "other" });
    expect([sim.use(id, a, "bo"), sim.use(id, a, "cy"), sim.core.cache.totals.bytesHeld]).toEqual([true, false, MiB]);
  });

  test("an id that was issued to one user is refused to another", () => {
    const sim = cluster();
    expect(() => sim.submit({ id: sim.core.issueId("ana"), user: "bo" })).toThrow(/issued to another user/);
  });
});

describe("the cleaner", () => {
  test("staleness counts from the last use or release, and an endless application blocks only its own entries", () => {
    const sim = cluster();
    const id = sim.submit({ type: "service" });
    for (const key of [a, b, c]) sim.put(key);
    for (const key of [a, b]) sim.use(id, key);
    sim.advance(hourMs);
    sim.release(id, b);
    sim.advance(hourMs);
    sim.restartServer();
    expect(sim.clean()).toEqual([c]);
    sim.advance(hourMs);
    expect(sim.clean()).toEqual([b]);
  });

  test("an upload pushes out the least recently used idle entry", () => {
    const sim = cluster();
    const id = sim.submit();
    for (const key of [a, b, c]) {
      sim.put(key);
      if (key === a) sim.use(id, a);
      sim.advance(1000);
    }
    sim.put(d);
    expect([...sim.core.cache.entries.keys()]).toEqual([a, c, d]);
  });

  test("another user's idle entry is spared for an hour, and then goes by its age", () => {
    const sim = cluster();
    sim.put(a, { user: "bo" });
    sim.advance(1000);
    for (const key of [b, c, d]) sim.put(key);
    expect([...sim.core.cache.entries.keys()]).toEqual([a, c, d]);
    sim.restartServer();
    sim.advance(hourMs);
    sim.put(b);
    expect([...sim.core.cache.entries.keys()].sort()).toEqual([b, c, d]);
  });

  test("when too little can go, an upload is refused and nothing goes", () => {
    const sim = cluster();
    for (const key of [a, b, c]) sim.put(key);
    sim.submit({ files: filesOf(a, b) });
    expect(() => sim.put(d, { size: 2 * MiB })).toThrow(
      "it needs 2 MiB, but live applications hold 2 MiB of the cache's 3 MiB",
    );
    expect(() => sim.put(d, { size: 4 * MiB })).toThrow(/the whole cache only 3 MiB/);
    expect(sim.core.cache.entries.size).toBe(3);
  });

  test("after maxSize is lowered it removes idle entries down to that", () => {
    const sim = cluster();
    for (const key of [a, b, c]) sim.put(key);
    sim.submit({ files: filesOf(a) });
    sim.reload({ cache: { maxSize: "2M" } });
    expect(sim.clean()).toEqual([b]);
  });
});

/** The model is the list of promises that callers have been given. Those that a crash kept from them are not on it. */
function runAnyOrder(seed) {
  const random = seededRandom(seed);
  const sim = new Simulation({ cache: { maxSize: "6M", staleAfter: "30m" } });
  sim.addNode("ash");
  sim.eager = false;
  let model = { issued: {}, promises: [] };
  let committed = structuredClone(model);
  const isLive = (id) => (sim.core.ledger.apps.has(id) ? true : model.issued[id] + hourMs > sim.now);
  const anyReference = () => ({
    appId: random.pick(
      Object.keys(model.issued)
        .concat([...sim.core.ledger.apps.keys()])
        .filter(isLive),
    ),
    key: keyOf(1 + random.below(8)),
    user: random.pick(["ana", "bo"]),
  });
  const withReference = (act) => () => {
    const reference = anyReference();
    if (reference.appId) act(reference);
  };
  const actions = [
    [4, () => Object.assign(model.issued, { [sim.core.issueId()]: sim.now })],
    [
      8,
      () =>
        sim.core.cache.add({
          key: anyReference().key,
          user: anyReference().user,
          size: (1 + random.below(2)) * MiB,
          name: "f",
          public: random.below(4) === 0,
        }),
    ],
    [8, withReference((reference) => sim.core.cache.use(reference) && model.promises.push(reference))],
    [
      4,
      withReference((reference) => {
        const { appId, key, user } = random.pick(model.promises) ?? reference;
        sim.core.cache.release({ appId, key, user });
        model.promises = model.promises.filter(
          (each) => each.forJob || each.appId !== appId || each.key !== key || each.user !== user,
        );
      }),
    ],
    [
      3,
      withReference(({ appId, key, user }) => {
        if (!(appId in model.issued)) return;
        sim.submit({ id: appId, user, files: filesOf(key), runs: { ms: random.pick([1000, hourMs]) } });
        delete model.issued[appId];
        model.promises.push({ appId, key, user, forJob: true });
      }),
    ],
    [1, withReference(({ appId }) => sim.core.ledger.apps.has(appId) && sim.core.kill(appId, "killed"))],
    [5, () => sim.core.cache.clean(random.below(2) === 0)],
    [4, () => sim.advance(random.pick([1000, 60_000, hourMs / 2]))],
    [
      8,
      () => {
        sim.settle();
        committed = structuredClone(model);
      },
    ],
    [
      2,
      () => {
        sim.restartServer();
        sim.core.advanceTo(sim.now);
        model = structuredClone(committed);
      },
    ],
  ];
  let checked = 0;
  for (let step = 0; step < 300; step++) {
    try {
      random.weighted(actions)();
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
    const { entries, totals } = sim.core.cache;
    for (const { key } of model.promises.filter(({ appId }) => isLive(appId))) {
      assert.ok(entries.has(key), `the referenced entry ${key} disappeared at step ${step}`);
      checked++;
    }
    assert.equal(
      totals.bytesHeld,
      [...entries.values()].reduce((sum, { size }) => sum + size, 0),
    );
    assert.ok(totals.bytesHeld <= withReserve(totals.maxBytes).capacity);
  }
  sim.eager = true;
  for (const id of [...sim.core.ledger.apps.keys()]) sim.core.kill(id, "killed");
  sim.settle();
  // The spare id, if there is one, expires only once it has been handed out.
  sim.core.issueId();
  sim.advance(hourMs);
  sim.do((core) => core.cache.clean(true));
  return { checked, left: [sim.store.cacheEntries.size, sim.store.cacheReferences.size, sim.store.issuedIds.size] };
}

test.each(Array.from({ length: 100 }, (_, n) => n + 1))(
  "seed %i: with use, release, cleaning and crashes in any order, nothing referenced goes, and in the end all does",
  (seed) => {
    const { checked, left } = runAnyOrder(seed);
    expect([checked > 0, left]).toEqual([true, [0, 0, 0]]);
  },
);

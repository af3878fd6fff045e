import { EventEmitter } from "node:events";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseJob, toSubmission } from "../../src/config/job/job.ts";
import { newRecord } from "../../src/core/apps/admission.ts";
import { Cluster } from "../../src/core/cluster.ts";
import { Journal } from "../../src/core/journal.ts";
import { StoredMaps } from "../../src/core/stored-maps.ts";
import { Timers } from "../../src/core/timers.ts";
import { specOf } from "../../src/model/application.ts";
import { Rejection } from "../../src/model/errors.ts";
import { defaultSettings } from "../../src/model/settings.ts";
import { matchesLive } from "../../src/server/apps/app-filter.ts";
import { AppQueries } from "../../src/server/apps/app-queries.ts";
import { FinishedViews } from "../../src/server/apps/finished-views.ts";
import { Changes } from "../../src/storage/files/changes.ts";
import { Tree } from "../../src/storage/files/tree.ts";
import { findOrphans, recordLogBlob } from "../../src/storage/state/blob-names.ts";
import { countFinishedApps, findApp, findContainers } from "../../src/storage/state/history.ts";
import { migrate, migrations } from "../../src/storage/state/migrations.ts";
import { trimQueue } from "../../src/storage/state/notifications.ts";
import {
  findLargestOutputs,
  recordOutputBlob,
  removeAllOutputsOf,
  reviewOutputSources,
} from "../../src/storage/state/outputs.ts";
import { removeOldApps, removeOldContainers, removeOldLogBlobs } from "../../src/storage/state/retention.ts";
import { Store } from "../../src/storage/state/store.ts";
import { loadTokens, recordToken, removeToken } from "../../src/storage/state/tokens.ts";
import { addUserSpace, loadSpace, noSpace } from "../../src/storage/state/user-space.ts";
import { getOrAdd } from "../../src/util/collections/maps.ts";
import { containerStoreContract } from "./container-store-contract.ts";
import { seededRandom } from "./random.js";
import { usageStoreContract } from "./usage-store-contract.ts";

const versionOf = async (db) => (await db.selectFrom("format").selectAll().execute()).map((row) => row.version);
const tablesOf = async (db) => (await db.introspection.getTables()).map((table) => table.name);
const addTable = (name: string) => (db) => db.schema.createTable(name).addColumn("id", "text").execute();
const broken = () => Promise.reject(new Error("cut short"));
const checksum = (n: number) => n.toString(16).padStart(64, "0");
const token = (id: string, user = "ana") => ({ id, user, role: "user", createdAt: 1, secretHash: id });
const template = toSubmission(parseJob({ command: "true" }), "", "ana");
const admin = { user: "admin", role: "admin" };
const newFile = { overwrite: false, makeParents: true, mode: 0o644, replication: 1, blockSize: 2 ** 27 };

export function issuing(lastSequence: number) {
  return Object.assign(new Journal(), { counters: { clusterTimestamp: 1000, lastSequence, lastSerial: 0 } });
}

/** Applications that have ended, with the serials from `first` on. */
function finishing(variants: object[], first = 1) {
  const journal = new Journal();
  for (const [index, variant] of variants.entries()) {
    const serial = first + index;
    const record = newRecord({ ...template, id: `app-${serial}` }, serial, new Timers(serial));
    Object.assign(record, { state: "succeeded", finishedAt: 1000 + serial }, variant);
    journal.apps.add(record);
    journal.newApps.add(record);
    journal.newSpecs.push({ serial, version: 1, spec: specOf(template) });
  }
  return journal;
}

const serialsOf = async (db, filter) =>
  (await new FinishedViews(db).list({ limit: 100, ...filter })).map((app) => app.serial);

/** What the server relies on, whichever engine holds its state. `newDatabase` gives an empty one. */
export function stateStoreContract(engine: string, newDatabase) {
  usageStoreContract(engine, newDatabase);
  containerStoreContract(engine, newDatabase);
  const newStore = async () => Store.open(await newDatabase(), 1000);

  describe(`the state store on ${engine}`, () => {
    test("each migration runs once, keeps the data, and shuts out the older program", async () => {
      const { db, leadership } = await newStore();
      for (const _ of [1, 2]) await migrate(db, [...migrations, addTable("later")]);
      expect(await versionOf(db)).toEqual([migrations.length + 1]);
      await expect(Store.open(db, 2000)).rejects.toThrow(/upgrade Creel/);
      expect(await db.selectFrom("cluster").selectAll().execute()).toMatchObject([
        { id: leadership.clusterId, epoch: 1 },
      ]);
    });

    test("a migration that fails midway leaves the version before it, and can be run again", async () => {
      const db = await newDatabase();
      const steps = [...migrations, addTable("whole")];
      // A new store takes all of its steps in one commit, so there is no version before it.
      await expect(migrate(db, [...steps, broken])).rejects.toThrow("cut short");
      expect(await tablesOf(db)).toEqual([]);
      await migrate(db);
      await expect(migrate(db, [...steps, (db) => addTable("half")(db).then(broken)])).rejects.toThrow("cut short");
      expect(await versionOf(db)).toEqual([steps.length]);
      expect(await tablesOf(db)).toContain("whole");
      expect(await tablesOf(db)).not.toContain("half");
      await migrate(db, [...steps, addTable("half")]);
      expect(await tablesOf(db)).toContain("half");
    });

    test("servers that start together migrate once, and found one cluster", async () => {
      const db = await newDatabase();
      const found = await Promise.all([1000, 2000, 3000, 4000].map((now) => Store.prepare(db, now)));
      expect(new Set(found.map((each) => each.clusterId)).size).toBe(1);
      expect(await versionOf(db)).toEqual([migrations.length]);
    });

    test("every column is text or a whole number, which are all that both engines are made to agree on", async () => {
      const tables = await (await newStore()).db.introspection.getTables();
      const types = new Set(tables.flatMap(({ columns }) => columns.map(({ dataType }) => dataType.toLowerCase())));
      expect([...types].filter((type) => !/^(text|bigint|integer|int[48])$/.test(type))).toEqual([]);
    });

    test("a commit is stored whole or not at all, and a failed one names its cause", async () => {
      const store = await newStore();
      await store.commit(issuing(1), [recordToken(token("a"))]);
      await expect(store.commit(issuing(2), [broken])).rejects.toThrow("cut short");
      const clash = [recordToken(token("b")), recordToken(token("a")), recordToken(token("c")), loadTokens];
      await expect(store.commit(issuing(3), clash)).rejects.toThrow(/unique/i);
      await expect(store.commit(issuing(4), clash.slice(0, 2))).rejects.toThrow(/unique/i);
      expect((await store.load()).counters.lastSequence).toBe(1);
      expect(await loadTokens(store.db)).toEqual([token("a")]);
    });

    test("a spec is stored once, is loaded as one object, and goes with the last application that has it", async () => {
      const store = await newStore();
      const specs = () => store.db.selectFrom("job_specs").selectAll().execute();
      const live = { state: "waiting", finishedAt: null };
      await store.commit(finishing([{}, live]), []);
      await store.commit(finishing([live], 3), []);
      expect(await specs()).toHaveLength(1);
      const { apps } = await store.load();
      expect(apps[0].specs.get(1)).toBe(apps[1].specs.get(1));

      await removeOldApps(store.db, 5000);
      expect(await specs()).toHaveLength(1);
      await store.db.updateTable("apps").set({ finished_at: 1 }).execute();
      await removeOldApps(store.db, 5000);
      expect(await specs()).toEqual([]);
    });

    test("an application's stored maps are written entry by entry, and go when it ends", async () => {
      const store = await newStore();
      const context = { journal: finishing([{ state: "waiting", finishedAt: null }]) };
      const commit = async () => {
        await store.commit(context.journal, []);
        context.journal = new Journal();
        return (await store.load()).apps[0].state.map(({ map, key, value }) => [map, key, value]).sort();
      };
      const maps = new StoredMaps(1, context);
      const [first, second] = [maps.open("first"), maps.open("second")];
      for (const map of [first, second]) for (const key of [1, 2]) map.set(key, { key });
      expect(await commit()).toHaveLength(4);
      first.delete(1);
      second.set(2, "\0");
      expect(await commit()).toEqual([
        ["first", "2", { key: 2 }],
        ["second", "1", { key: 1 }],
        ["second", "2", "\0"],
      ]);
      first.set(3, {});
      maps.drop();
      expect(await commit()).toEqual([]);
    });

    test("a step of a commit sees the steps before it", async () => {
      const store = await newStore();
      let seen;
      const look = async (db) => {
        seen = await loadTokens(db);
      };
      await store.commit(new Journal(), [recordToken(token("a")), recordToken(token("b")), removeToken("a"), look]);
      expect(seen).toEqual([token("b")]);
    });

    test("a takeover keeps the cluster's identity, and fences the earlier server", async () => {
      const earlier = await newStore();
      const later = await Store.open(earlier.db, 2000);
      expect(later.leadership).toEqual({ ...earlier.leadership, epoch: 2 });
      await later.commit(issuing(5), []);
      await expect(earlier.commit(issuing(1), [])).rejects.toMatchObject({ code: "standby" });
      await expect(earlier.load()).rejects.toThrow(/taken over/);
      expect((await later.load()).counters.lastSequence).toBe(5);
    });

    test("what the core has committed is what the next one loads", async () => {
      const store = await newStore();
      const core = new Cluster(defaultSettings, await store.load(), 1_800_000_000_000);
      const [live, killed, unused] = [core.issueId("ana"), core.issueId("ana"), core.issueId("bo")];
      for (const id of [live, killed]) core.submit({ ...template, id });
      core.cache.add({ key: checksum(1), size: 2 ** 33, name: "a.jar", public: true, user: "ana" });
      core.cache.refer({ key: checksum(1), appId: live, user: "ana" });
      await store.commit(core.takeJournal(), []);
      core.kill(killed, "enough");
      await store.commit(core.takeJournal(), []);

      const loaded = await store.load();
      expect(loaded.counters).toEqual({ clusterTimestamp: 1000, lastSequence: 4, lastSerial: 2 });
      expect(loaded.apps).toEqual([
        { record: core.ledger.apps.get(live).record, specs: new Map([[1, specOf(template)]]), state: [] },
      ]);
      expect(loaded.issuedIds.toSorted((x, y) => x.id.localeCompare(y.id))).toEqual([
        { id: unused, user: "bo", issuedAt: 1_800_000_000_000 },
        { id: core.issueId("ana"), user: "ana", issuedAt: 1_800_000_000_000 },
      ]);
      expect(loaded.cache.entries).toMatchObject([{ key: checksum(1), size: 2 ** 33 }]);
      expect(loaded.cache.references).toEqual([{ key: checksum(1), appId: live, user: "ana" }]);
      expect(await findApp(store.db, killed)).toMatchObject({ state: "killed" });
      expect(await countFinishedApps(store.db)).toMatchObject({ succeeded: 0, failed: 0, killed: 1 });
    });

    test("history is filtered, ordered and paged, with any number that a client may send", async () => {
      const store = await newStore();
      const { db } = store;
      await store.commit(
        finishing([
          { user: "bo", tags: ["x", "y"] },
          { state: "failed", queue: "night", applicationType: "SPARK" },
          { name: "Load", tags: ["y"] },
          { state: "running", finishedAt: null },
        ]),
        [],
      );
      for (const [filter, serials] of [
        [{}, [3, 2, 1]],
        [{ limit: 1, beforeSerial: 3 }, [2]],
        [{ users: ["bo"] }, [1]],
        [{ name: "Load" }, [3]],
        [{ name: "load" }, []],
        [{ states: ["failed", "running"] }, [2]],
        [{ queues: ["night", "other"], applicationTypes: ["spark"] }, [2]],
        [{ tags: ["x", "y"] }, [3, 1]],
        [{ submittedFrom: 2, finishedTo: 1002 }, [2]],
        [{ submittedFrom: -(2 ** 64), submittedTo: 2 ** 63, finishedTo: 1e30, finishedFrom: 1001.75 }, [3, 2]],
      ])
        expect(await serialsOf(db, filter), JSON.stringify(filter)).toEqual(serials);
      expect(await countFinishedApps(db, "spark")).toMatchObject({ succeeded: 0, failed: 1, killed: 0 });
    });

    test("any mix of filters lists what a look at every application would, whichever index it walks", async () => {
      const store = await newStore();
      const journal = finishing(
        Array.from({ length: 1500 }, (_, n) => ({
          user: `u${n % 3}`,
          name: `n${n % 4}`,
          queue: `q${n % 5}`,
          tags: [`t${n % 2}`, `t${n % 7}`],
          state: n % 11 ? "succeeded" : "failed",
          submittedAt: n >> 1,
          finishedAt: (n >> 1) + (n % 13) * 20,
        })),
      );
      const newestFirst = [...journal.apps].reverse();
      await store.commit(journal, []);
      const [time, some] = [fc.nat(1000), (...values) => fc.subarray(values, { minLength: 1 })];
      const conditions = {
        users: some("u0", "u1"),
        name: fc.constant("n2"),
        queues: some("q0", "q3"),
        tags: some("t0", "t1", "t5"),
        states: some("succeeded", "failed"),
        search: fc.constant("t3"),
        beforeSerial: time,
        submittedFrom: time,
        submittedTo: time,
        finishedFrom: fc.nat(400),
        finishedTo: time,
      };
      const filters = fc.tuple(fc.record(conditions), fc.shuffledSubarray(Object.keys(conditions), { maxLength: 3 }));
      for (const [values, keys] of fc.sample(filters, { seed: 3, numRuns: 200 })) {
        const filter = { ...Object.fromEntries(keys.map((key) => [key, values[key]])), limit: 20 };
        const { finishedFrom = 0, finishedTo = 10_000, ...rest } = filter;
        const all = newestFirst.filter(
          (app) => matchesLive(app, rest) && app.finishedAt >= finishedFrom && app.finishedAt <= finishedTo,
        );
        const expected = all.slice(0, filter.limit).map(({ serial }) => serial);
        expect(await serialsOf(store.db, filter), JSON.stringify(filter)).toEqual(expected);
      }
    });

    test("a list keeps nothing that retention has removed, or that it was reading when the state was reloaded", async () => {
      const store = await newStore();
      await store.commit(finishing([{ name: "old" }, { name: "before" }]), []);
      const commitLoop = Object.assign(new EventEmitter(), { run: async () => [] });
      let resets = 1;
      const db = store.db.withPlugin({
        transformQuery: ({ node }) => node,
        async transformResult({ result }) {
          if (result.rows[0]?.record && resets-- > 0) commitLoop.emit("reset");
          return result;
        },
      });
      const apps = new AppQueries(commitLoop, db);
      const names = async () => (await apps.list({ limit: 10 })).map(({ name }) => name);
      expect(await names()).toEqual(["before", "old"]);
      const record = JSON.stringify({ ...(await findApp(store.db, "app-2")), name: "restored" });
      await store.db.updateTable("apps").set({ record }).where("serial", "=", 2).execute();
      expect(await names()).toEqual(["restored", "old"]);
      await removeOldApps(store.db, 1002);
      expect(await names()).toEqual(["restored"]);
    });

    test("any text is stored, found and told from any other", async () => {
      const store = await newStore();
      const random = seededRandom(7);
      // Random, because PostgreSQL compresses an index entry before it measures it.
      const long = Array.from({ length: 1024 }, () => String.fromCharCode(0x4e00 + random.below(20_000))).join("");
      const unit = fc.constantFrom("\0", "\x01", "0", "1", "d800", "\ud800", "\udc00", "\ufffd", "'", "\\", "$1", "😀");
      const short = fc.sample(fc.string({ unit, maxLength: 4 }), { seed: 7, numRuns: 80 });
      const texts = [
        ...new Set(["\ud800", "\ud801", "\ufffd", "\0", "\x010", ...short, long, `${long.slice(0, -1)}!`]),
      ];
      const tags = texts.slice(0, -2);
      const variants = texts.map((text) => ({ name: text, queue: text, applicationType: text, tags }));
      await store.commit(finishing(variants), []);
      for (const [index, text] of texts.entries()) {
        const filter = { name: text, queues: [text], applicationTypes: [text], limit: 10 };
        expect(await new FinishedViews(store.db).list(filter)).toMatchObject([{ serial: index + 1, name: text }]);
        expect(await serialsOf(store.db, { name: text })).toEqual([index + 1]);
        expect((await countFinishedApps(store.db, text)).succeeded).toBe(1);
      }
      await store.commit(new Journal(), [recordToken(token("a", "\0\x010\x01"))]);
      expect(await loadTokens(store.db)).toEqual([token("a", "\0\x010\x01")]);
    });

    test("a long name that the first release stored is still found", async () => {
      const db = await newDatabase();
      await migrate(db, migrations.slice(0, 1));
      const name = "n".repeat(1000);
      const row = { serial: 1, id: "a", owner: "ana", queue: "q", type: "t", state: "failed", record: '{"serial":1}' };
      await db
        .insertInto("apps")
        .values({ ...row, name, submitted_at: 1, finished_at: 2 })
        .execute();
      await migrate(db);
      expect(await serialsOf(db, { name })).toEqual([1]);
    });

    test("a search finds a name as it is written, whatever the database's locale", async () => {
      const store = await newStore();
      await store.commit(finishing([{ name: "Übersicht 100%" }, { name: "other" }]), []);
      for (const search of ["Übersicht", "SICHT", "0%"]) expect(await serialsOf(store.db, { search })).toEqual([1]);
    });

    test("one commit may hold more values than one statement can, and retention removes them in batches", async () => {
      const store = await newStore();
      const { db } = store;
      const journal = finishing(Array(1200).fill({}));
      for (let number = 1; number <= 12_000; number++)
        journal.containers.add({ id: `c${number}`, appId: "app-1", number, node: { id: "n" }, finishedAt: number });
      await store.commit(journal, [recordLogBlob(checksum(1), 5), recordLogBlob(checksum(2), 5)]);
      await store.commit(new Journal(), [recordLogBlob(checksum(2), 50)]);
      const page = await findContainers(db, "app-1", { after: 98, limit: 3 });
      expect(page.map(({ number }) => number)).toEqual([99, 100, 101]);

      const removed = [];
      const note = (remove, before) => async (db) => removed.push((await remove(db, before)).length);
      const apps = note(removeOldApps, 1701);
      await store.commit(new Journal(), [apps, apps, apps, note(removeOldContainers, 11), note(removeOldLogBlobs, 10)]);
      expect(removed).toEqual([500, 200, 0, 10, 1]);
      expect((await countFinishedApps(db)).succeeded).toBe(1200);
      const asked = Array.from({ length: 1100 }, (_, n) => checksum(n));
      expect(await findOrphans(db, asked)).toEqual(asked.toSpliced(2, 1));
    });

    test("each user's totals equal the rows' after any changes, and a migration counts the files that were there", async () => {
      const db = await newDatabase();
      await migrate(db, migrations.slice(0, migrations.indexOf(addUserSpace)));
      await db.updateTable("files").set({ owner: "ana", size: 7 }).where("name", "=", "tmp").execute();
      const store = await Store.open(db, 1000);
      const random = seededRandom(1);
      const [user, size] = [() => random.pick(["ana", "bo"]), () => random.pick([0, 1, 2 ** 35])];
      const path = () => [random.pick(["a", "b"]), random.pick(["x", "y"])].slice(0, 1 + Math.min(1, random.below(4)));
      const blob = () => ({ sha256: checksum(random.below(20)), size: size() });
      const steps = [
        (files) => files.create(path(), { ...newFile, overwrite: true }, blob(), {}),
        (files) => files.create(path(), newFile, blob(), { owner: user() }),
        async (files, _, at = path()) => files.append(at, (await files.checkAppend(at)).sha256, blob()),
        (files) => files.rename(path(), path(), true),
        (files) => files.setAttributes(path(), { owner: user() }),
        (files) => files.remove(path(), true),
        (_, db) => recordLogBlob(blob().sha256, random.below(10), user(), size())(db),
        (_, db) => removeOldLogBlobs(db, 3),
        (_, db) => recordOutputBlob(db, { source: user(), owner: user(), ...blob() }),
        (_, db) => reviewOutputSources(db),
      ];
      for (let round = 0; round < 15; round++) {
        const step = async (db) => {
          const files = new Changes(new Tree(db, { user: user(), role: "admin" }), 5);
          await random
            .pick(steps)(files, db)
            .catch((error) => expect(error).toBeInstanceOf(Rejection));
        };
        await store.commit(new Journal(), Array(10).fill(step));
        const expected = new Map();
        for (const [kind, table] of Object.entries({ files: "files", logs: "log_blobs", outputs: "output_blobs" })) {
          for (const row of await db.selectFrom(table).selectAll().execute()) {
            const space = getOrAdd(expected, row.owner, noSpace);
            space[kind] += row.size;
            space.items++;
          }
        }
        expect(await loadSpace(db)).toEqual(expected);
      }
    });

    test("outputs are listed by size and removed, and a queue of notifications loses those of its heaviest user", async () => {
      const store = await newStore();
      const journal = finishing([{}, { user: "bo" }]);
      for (const [index, appId] of ["app-1", "app-2", "app-2"].entries()) {
        const made = { manifest: "m", files: 1, bytes: 2 ** 35, storedAt: 1, succeeded: true, source: "c" };
        journal.outputs.set(String(index), { ...made, appId, index, mayReplace: false });
      }
      for (const user of ["bo", "ana", "ana", "ana", "cy"])
        journal.notifications.push({ target: "t", at: 1, user, message: "" });
      await store.commit(journal, []);
      expect(await findLargestOutputs(store.db, undefined, 1)).toEqual([{ app: "app-2", user: "bo", bytes: 2 ** 36 }]);
      await store.commit(new Journal(), [(db) => removeAllOutputsOf(db, "app-2"), (db) => trimQueue(db, "t", 3)]);
      expect(await findLargestOutputs(store.db, "bo", 1)).toEqual([]);
      const left = await store.db.selectFrom("notifications").select("number").orderBy("number").execute();
      expect(left.map(({ number }) => number)).toEqual([1, 4, 5]);
    });

    test("a folder lists by bytes, in pages, and its subtree is summed, moved and removed", async () => {
      const store = await newStore();
      const change = (step) => store.commit(new Journal(), [(db) => step(new Changes(new Tree(db, admin), 5))]);
      const names = ["a", "B", "_c", "a b", "a.b", "ab", "é", "Z", "10", "9", "ｚ", "😀"];
      for (const [n, name] of names.entries())
        await change((files) => files.create(["top", "in", name], newFile, { sha256: checksum(n), size: 2 ** 35 }, {}));
      const tree = new Tree(store.db, { user: "ana", role: "user" });
      const listed = [];
      for (const remaining of [7, 2, 0]) {
        const page = await tree.list(["top", "in"], listed.at(-1) ?? "", 5);
        expect(page.remaining).toBe(remaining);
        listed.push(...page.entries.map(({ name }) => name));
      }
      expect(listed).toEqual(names.toSorted((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))));
      expect((await tree.list(["top", "in"], "a\0", 1)).entries).toMatchObject([{ name: "a b", size: 2 ** 35 }]);

      await change((files) => files.rename(["top"], ["moved"], false));
      expect(await tree.totals(["moved"])).toEqual({ files: 12, folders: 2, bytes: 12 * 2 ** 35 });
      expect(await tree.status(["moved", "in"])).toMatchObject({ children: 12, sha256: null, modified_at: 5 });
      await change(async (files) => {
        await files.remove(["moved"], true);
        expect(files.dropped).toHaveLength(12);
      });
      await expect(tree.find(["moved"])).rejects.toMatchObject({ code: "notFound" });
    });
  });
}

import { describe, expect, test } from "vitest";
import { Journal } from "../../src/core/journal.ts";
import { inSameRun } from "../../src/model/container.ts";
import { formatContainerId } from "../../src/model/ids.ts";
import { addGrantedRuns } from "../../src/storage/state/granted-runs.ts";
import { findContainer, findContainers } from "../../src/storage/state/history.ts";
import { migrate, migrations } from "../../src/storage/state/migrations.ts";
import { removeOldContainers } from "../../src/storage/state/retention.ts";
import { Store } from "../../src/storage/state/store.ts";
import { seededRandom } from "./random.js";

const appId = "application_1000_0001";
const idOf = (number: number) => formatContainerId(appId, 1, number);
const ended = (number: number) => ({ id: idOf(number), appId, number, node: { id: "ash" }, finishedAt: 5 });

const granted = (number: number) =>
  inSameRun({ ...ended(0), attempt: 1, state: "granted", finishedAt: null, allocation: { launched: false } }, number);
const byNumber = (a, b) => a.number - b.number;

function journalOf(containers, logs = [], runs = []) {
  return Object.assign(new Journal(), { containers: new Set(containers), logs, runs });
}

/** How containers are stored, on either engine. */
export function containerStoreContract(engine: string, newDatabase) {
  const newStore = async () => Store.open(await newDatabase(), 1000);

  describe(`stored containers on ${engine}`, () => {
    test("the first logs from a container's own node stand, whether they come with its end or later", async () => {
      const store = await newStore();
      const logs = (text: string) => [{ name: "stdout", size: text.length, sha256: null, base64: btoa(text) }];
      const from = (nodeId: string, text: string) =>
        [1, 2].map((number) => ({ containerId: idOf(number), nodeId, logs: logs(text) }));
      await store.commit(journalOf([ended(2)]), []);
      const shipments = [...from("birch", "foreign"), ...from("ash", "first"), ...from("ash", "second")];
      await store.commit(journalOf([ended(1)], shipments), []);
      await store.commit(journalOf([ended(1)], from("ash", "third")), []);
      await store.commit(journalOf([ended(2)]), []);
      for (const number of [1, 2])
        expect(await findContainer(store.db, idOf(number))).toEqual({ container: ended(number), logs: logs("first") });
    });

    test("a run is one row, and its members are listed, found and loaded as if each had its own", async () => {
      const { below } = seededRandom(1);
      let store = await newStore();
      const { db } = store;
      const count = async (table: string) => (await db.selectFrom(table).selectAll().execute()).length;
      const grant = (from: number, length: number) => Array.from({ length }, (_, n) => granted(from + n));
      const all = grant(1, 30);
      await store.commit(journalOf(all, [], [[...all]]), []);
      expect([await count("granted_runs"), await count("containers")]).toEqual([1, 0]);
      for (let step = 0, made = all.length; step < 15; step++) {
        const run = step < 12 ? grant(made + 1, 2 + below(4)) : [];
        made += run.length;
        all.push(...run);
        const changed = all.filter(({ finishedAt }) => finishedAt === null && (step === 14 || below(4) === 0));
        for (const each of changed)
          Object.assign(each, step < 14 && below(2) ? { state: "starting" } : { state: "ended", finishedAt: 5 });
        await store.commit(journalOf([...run, ...changed], [], run.length > 0 ? [run] : []), []);
        const live = all.filter(({ finishedAt }) => finishedAt === null);
        const [after, limit, one] = [below(made), 1 + below(12), all[below(all.length)]];
        const page = (of) => of.filter(({ number }) => number > after).slice(0, limit);
        expect(await findContainers(db, appId, { after, limit })).toEqual(page(all));
        expect(await findContainers(db, appId, { after, limit, live: true })).toEqual(page(live));
        for (const before of [undefined, one.number]) {
          const newest = all.filter(({ number }) => number > after / 4 && number < (before ?? Infinity)).reverse();
          const wanted = { after: Math.floor(after / 4), before, limit, newestFirst: true };
          expect(await findContainers(db, appId, wanted)).toEqual(newest.slice(0, limit));
        }
        expect((await findContainer(db, one.id))?.container).toEqual(one);
        expect(await findContainer(db, formatContainerId(appId, 2, one.number))).toBeUndefined();
        if (step % 3 !== 1) continue;
        // A member must not come back when retention has taken its row.
        await removeOldContainers(db, 6);
        all.splice(0, all.length, ...live);
        store = await Store.open(db, 2000);
        expect((await store.load()).containers.sort(byNumber)).toEqual(live);
      }
      expect(await count("granted_runs")).toBe(0);
    });

    test("grants that were stored before there were runs are loaded beside new runs", async () => {
      const db = await newDatabase();
      await migrate(db, migrations.slice(0, migrations.indexOf(addGrantedRuns)));
      const row = { id: idOf(1), app_id: appId, number: 1, node_id: "ash", record: JSON.stringify(granted(1)) };
      await db.insertInto("containers").values(row).execute();
      const store = await Store.open(db, 1000);
      const run = [2, 3].map(granted);
      await store.commit(journalOf(run, [], [run]), []);
      expect((await store.load()).containers).toEqual([1, 2, 3].map(granted));
    });
  });
}

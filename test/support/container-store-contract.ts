import { describe, expect, test } from "vitest";
import { Journal } from "../../src/core/journal.ts";
import { formatContainerId } from "../../src/model/ids.ts";
import { findContainer } from "../../src/storage/state/history.ts";
import { Store } from "../../src/storage/state/store.ts";

const appId = "application_1000_0001";
const idOf = (number: number) => formatContainerId(appId, 1, number);
const ended = (number: number) => ({ id: idOf(number), appId, number, node: { id: "ash" }, finishedAt: 5 });

function journalOf(containers, logs = []) {
  return Object.assign(new Journal(), { containers: new Set(containers), logs });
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
  });
}

import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { openSqlite } from "../../src/storage/state/sqlite.ts";
import { newSandbox } from "../support/processes.ts";
import { stateStoreContract } from "../support/state-store-contract.ts";

async function newDatabase() {
  const db = openSqlite(newSandbox().path("state.sqlite"));
  onTestFinished(() => db.destroy());
  return db;
}

stateStoreContract("SQLite", newDatabase);

test("every commit is synced to the disk", async () => {
  expect((await sql`pragma synchronous`.execute(await newDatabase())).rows).toEqual([{ synchronous: 2 }]);
});

test("half of a surrogate pair is stored as the same bytes under every version of Node", async () => {
  const db = openSqlite(":memory:");
  const texts = sql`select '?' as mark, hex(${"é"}) as whole, hex(${"a\udc00😀\ud800"}) as half`;
  expect((await texts.execute(db)).rows).toEqual([{ mark: "?", whole: "C3A9", half: "61EDB080F09F9880EDA080" }]);
  await db.destroy();
});

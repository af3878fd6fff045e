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

import { createHash } from "node:crypto";
import { type Kysely, sql } from "kysely";
import { toParameter } from "../state/postgres/values.ts";
import type { Database } from "../state/tables.ts";

/** No table or column is named here, so that a new one needs nothing. */
type Row = Record<string, unknown>;
const untyped = (db: Database) => db as unknown as Kysely<Record<string, Row>>;

const rowsPerStatement = 100;

/** In the order in which they were made. */
async function tablesOf(sqlite: Database): Promise<string[]> {
  const query = sql<{ name: string }>`
    select name from sqlite_master where type = 'table' and name not glob 'sqlite_*' order by rowid`;
  return (await query.execute(sqlite)).rows.map(({ name }) => name);
}

const rowsInSqlite = (sqlite: Database, table: string) => untyped(sqlite).selectFrom(table).selectAll().stream();

async function* rowsInPostgres(transaction: Database, table: string): AsyncIterable<Row> {
  await sql`declare copied cursor for select * from ${sql.table(table)}`.execute(transaction);
  for (let isMore = true; isMore; ) {
    const { rows } = await sql<Row>`fetch ${sql.lit(rowsPerStatement)} from copied`.execute(transaction);
    yield* rows;
    isMore = rows.length > 0;
  }
  await sql`close copied`.execute(transaction);
}

/** Both must be at one format version. The rows that the migrations put in the target are replaced. */
export async function copyTables(sqlite: Database, transaction: Database): Promise<number> {
  const target = untyped(transaction);
  const tables = await tablesOf(sqlite);
  for (const table of tables.toReversed()) await target.deleteFrom(table).execute();
  let count = 0;
  for (const table of tables) {
    const batch: Row[] = [];
    const send = () => target.insertInto(table).values(batch.splice(0)).execute();
    for await (const row of rowsInSqlite(sqlite, table)) {
      count++;
      if (batch.push(row) === rowsPerStatement) await send();
    }
    if (batch.length > 0) await send();
    // Otherwise the first server would plan its queries for empty tables.
    await sql`analyze ${sql.table(table)}`.execute(transaction);
  }
  return count;
}

/** The first table whose rows are not the same in both, if there is one. */
export async function firstDifference(sqlite: Database, transaction: Database): Promise<string | undefined> {
  for (const table of await tablesOf(sqlite))
    if ((await digest(rowsInPostgres(transaction, table))) !== (await digest(rowsInSqlite(sqlite, table))))
      return table;
  return undefined;
}

/** A sum, so that the order of the rows does not matter. */
async function digest(rows: AsyncIterable<Row>): Promise<bigint> {
  let sum = 0n;
  for await (const row of rows) {
    const cells = Object.keys(row)
      .sort()
      .map((column) => [column, toParameter(row[column])]);
    sum += BigInt(`0x${createHash("sha256").update(JSON.stringify(cells)).digest("hex")}`);
  }
  return sum;
}

import type { Compilable, CompiledQuery } from "kysely";
import { getOrAdd } from "../../util/collections/maps.ts";
import { inBatches, type Write } from "./batches.ts";
import { isPostgres } from "./engine.ts";
import type { Database } from "./tables.ts";

/**
 * For the changes that every job makes, whose SQL costs more to build than to run. It is built once for each engine and
 * number of rows, so its parameters must be the rows' values, in their order, and nothing else.
 */
export function forRows<Row extends object | string>(
  build: (db: Database, rows: Row[]) => Compilable,
): (rows: Row[]) => Write[] {
  const [onSqlite, onPostgres] = [new Map<number, CompiledQuery>(), new Map<number, CompiledQuery>()];
  const write = (db: Database, rows: Row[]) => {
    const parameters: unknown[] = [];
    for (const row of rows) {
      if (typeof row === "string") parameters.push(row);
      else for (const column in row) parameters.push(row[column]);
    }
    const query = getOrAdd(isPostgres(db) ? onPostgres : onSqlite, rows.length, () => {
      const { parameters: found, sql, query, queryId } = build(db, rows).compile();
      if (found.length !== parameters.length || found.some((value, index) => value !== parameters[index]))
        throw new Error(`the parameters are not the rows' values in: ${sql}`);
      // The tree would keep these first rows in memory.
      return { sql, query: { kind: query.kind } as typeof query, queryId, parameters: [] };
    });
    return db.executeQuery({ ...query, parameters });
  };
  return (rows) => inBatches(rows, write);
}

/** The same, for a statement that takes one row. */
export function forRow<Row extends object>(build: (db: Database, row: Row) => Compilable): (row: Row) => Write {
  const writes = forRows<Row>((db, [row]) => build(db, row as Row));
  return (row) => writes([row])[0] as Write;
}

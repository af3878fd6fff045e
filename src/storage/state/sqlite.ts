import Sqlite from "better-sqlite3";
import { Kysely, SqliteDialect, type SqliteStatement } from "kysely";
import { getOrAdd } from "../../core/collections/maps.ts";
import { hasLoneSurrogate, withTextAsBytes } from "./lone-surrogates.ts";
import type { Database, Tables } from "./tables.ts";

const statementsKept = 500;

export function openSqlite(path: string): Database {
  const sqlite = new Sqlite(path);
  sqlite.pragma("journal_mode = WAL");
  // A commit is on the disk, not merely in the kernel, before anything is acknowledged.
  sqlite.pragma("synchronous = FULL");
  // Kysely prepares each query afresh, which costs more than running it.
  const statements = new Map<string, SqliteStatement>();
  const prepare = (text: string): SqliteStatement => {
    // On a full disk SQLite rolls back by itself, and the failure of a second rollback would hide that cause.
    if (text === "rollback" && !sqlite.inTransaction) return sqlite.prepare("select 1");
    if (statements.size > statementsKept) statements.clear();
    return getOrAdd(statements, text, () => forAnyText(sqlite.prepare(text)));
  };
  return new Kysely<Tables>({ dialect: new SqliteDialect({ database: { prepare, close: () => sqlite.close() } }) });
}

function forAnyText(statement: Sqlite.Statement): SqliteStatement {
  function bound(values: readonly unknown[]): Sqlite.Statement {
    const exact = withTextAsBytes(statement.source, values);
    return statement.database.prepare(exact.query).bind(exact.values);
  }
  return {
    reader: statement.reader,
    all: (values) => (values.some(hasLoneSurrogate) ? bound(values).all() : statement.all(values)),
    run: (values) => (values.some(hasLoneSurrogate) ? bound(values).run() : statement.run(values)),
    iterate: (values) => (values.some(hasLoneSurrogate) ? bound(values).iterate() : statement.iterate(values)),
  };
}

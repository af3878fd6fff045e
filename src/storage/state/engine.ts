import { PostgresIntrospector } from "kysely";
import type { Database } from "./tables.ts";

/** For the few statements that only one engine needs: SQLite has one writer, and so no locks to take. */
export function isPostgres(db: Database): boolean {
  return db.introspection instanceof PostgresIntrospector;
}

/** A transaction whose statements each see the latest commits, as one that waits for a lock must. */
export function inLockingTransaction<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return db.transaction().setIsolationLevel("read committed").execute(work);
}

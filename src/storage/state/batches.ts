import type { CompiledQuery, KyselyPlugin, QueryId } from "kysely";
import type { Database } from "./tables.ts";

/** One step of a commit. Its changes are not told how many rows they met; one that must know uses `returning`. */
export type Write = (transaction: Database) => Promise<unknown>;

const unanswered = new WeakSet<QueryId>();

/** Marks the changes that return nothing, so that a remote database can be sent them all in one round trip. */
export const withoutAnswers: KyselyPlugin = {
  transformQuery({ node, queryId }) {
    const isChange =
      node.kind === "InsertQueryNode" || node.kind === "UpdateQueryNode" || node.kind === "DeleteQueryNode";
    if (isChange && !node.returning) unanswered.add(queryId);
    return node;
  },
  // SQLite does answer, and code that came to rely on it would fail only on PostgreSQL.
  transformResult: async ({ result: { rows } }) => ({ rows }),
};

export function needsNoAnswer({ queryId }: CompiledQuery): boolean {
  return unanswered.has(queryId);
}

const rowsPerStatement = 100;

export function inBatches<Row>(rows: Row[], write: (transaction: Database, rows: Row[]) => Promise<unknown>): Write[] {
  const writes: Write[] = [];
  for (let from = 0; from < rows.length; from += rowsPerStatement) {
    writes.push((transaction) => write(transaction, rows.slice(from, from + rowsPerStatement)));
  }
  return writes;
}

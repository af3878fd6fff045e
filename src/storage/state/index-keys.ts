import { createHash } from "node:crypto";
import { sql } from "kysely";
import type { Database } from "./tables.ts";

/** PostgreSQL refuses an index entry above 2,704 bytes. A UTF-16 unit is stored in at most five. */
const longestKey = 500;

/** What stands for a user's text in an indexed column that is only ever compared for equality. */
export function indexKey(text: string): string {
  if (text.length <= longestKey) return text;
  // Longer than any text that stands for itself, so that it can equal none.
  return createHash("sha512")
    .update(text, "utf16le")
    .digest("hex")
    .padEnd(longestKey + 1, "#");
}

/** For rows from before there were such keys. */
export async function shortenIndexKeys(db: Database): Promise<void> {
  const places = [
    ["apps", "name"],
    ["apps", "queue"],
    ["apps", "type"],
    ["finished_counts", "type"],
  ] as const;
  for (const [table, column] of places) {
    const [from, key] = [sql.table(table), sql.ref(column)];
    // SQL counts a pair of surrogates as one.
    const long = sql<{
      text: string;
    }>`select distinct ${key} as text from ${from} where length(${key}) > ${longestKey / 2}`;
    for (const { text } of (await long.execute(db)).rows)
      await sql`update ${from} set ${key} = ${indexKey(text)} where ${key} = ${text}`.execute(db);
  }
}

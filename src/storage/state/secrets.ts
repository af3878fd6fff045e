import type { Database } from "./tables.ts";

/** The key with which Hadoop's tokens are signed. It is made with the table, and never changes. */
export async function loadSigningKey(db: Database): Promise<string> {
  return (await db.selectFrom("secrets").select("value").where("name", "=", "signing").executeTakeFirstOrThrow()).value;
}

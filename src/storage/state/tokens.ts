import type { Role } from "../../model/caller.ts";
import type { Write } from "./batches.ts";
import type { Database } from "./tables.ts";

export interface TokenRecord {
  id: string;
  user: string;
  role: Role;
  createdAt: number;
  /** A date. An expired token keeps its row until it is revoked, so that its holder can be told why it fails. */
  expiresAt?: number;
  /** The secret itself is never stored. */
  secretHash: string;
}

/** A migration. An older Creel must not open the state afterwards, since it would accept expired tokens. */
export async function addTokenExpiry(db: Database): Promise<void> {
  await db.schema.alterTable("tokens").addColumn("expires_at", "bigint").execute();
}

export async function loadTokens(db: Database): Promise<TokenRecord[]> {
  const rows = await db.selectFrom("tokens").selectAll().orderBy("created_at").execute();
  return rows.map((row) => ({
    id: row.id,
    user: row.owner,
    role: row.role as Role,
    createdAt: row.created_at,
    ...(row.expires_at !== null && { expiresAt: row.expires_at }),
    secretHash: row.secret_hash,
  }));
}

export function recordToken({ id, user, role, createdAt, expiresAt, secretHash }: TokenRecord): Write {
  const row = { id, owner: user, role, created_at: createdAt, expires_at: expiresAt, secret_hash: secretHash };
  return (db) => db.insertInto("tokens").values(row).execute();
}

export function removeToken(id: string): Write {
  return (db) => db.deleteFrom("tokens").where("id", "=", id).execute();
}

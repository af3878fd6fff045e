import { cachePath } from "../../model/cache.ts";
import type { Faults } from "../copy/blobs.ts";
import type { Database } from "../state/tables.ts";

/** A blob that a state names and a backup lacks. */
export interface Loss {
  sha256: string;
  fault: "missing" | "damaged";
  /** One of its paths in the file store. Null for a job's log or output. */
  path: string | null;
}

export async function describeLosses(db: Database, faults: Faults): Promise<Loss[]> {
  const losses: Loss[] = [];
  for (const [sha256, fault] of faults) losses.push({ sha256, fault, path: await pathOf(db, sha256) });
  return losses;
}

async function pathOf(db: Database, sha256: string): Promise<string | null> {
  const files = db.selectFrom("files").select(["id", "parent", "name"]);
  const names: string[] = [];
  let row = await files.where("sha256", "=", sha256).executeTakeFirst();
  // Only the root has no name.
  for (; row?.name; row = await files.where("id", "=", row.parent).executeTakeFirst()) names.unshift(row.name);
  if (names.length > 0) return `/${names.join("/")}`;
  const entry = await db.selectFrom("cache_entries").select("record").where("sha256", "=", sha256).executeTakeFirst();
  return entry ? cachePath(JSON.parse(entry.record)) : null;
}

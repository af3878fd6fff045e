import { createReadStream, statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { Kysely, SqliteDialect } from "kysely";
import { codeOf } from "../../util/errors.ts";
import { chunkBytes, fingerprintOf } from "../../util/streams.ts";
import { connectToLook, isCorruption } from "../state/integrity.ts";
import type { Database, Tables } from "../state/tables.ts";
import { type Position, readPosition } from "./position.ts";

/** A SQLite file, opened without the settings that a server gives it. */
export interface StateFile {
  sqlite: Sqlite.Database;
  db: Database;
}

/**
 * Opens a state for as long as `work` takes: "read" beside a server that may come and go, and "look" where the folder must
 * stay as it is. When root does so, SQLite gives the -wal and -shm files that it makes to the state's owner, so the
 * server's account is not locked out.
 */
export async function withStateFile<T>(
  path: string,
  access: "look" | "read" | "write",
  work: (state: StateFile) => Promise<T>,
): Promise<T> {
  const sqlite =
    access === "look" ? connectToLook(path) : new Sqlite(path, { readonly: access === "read", fileMustExist: true });
  try {
    return await work({ sqlite, db: new Kysely<Tables>({ dialect: new SqliteDialect({ database: sqlite }) }) });
  } finally {
    sqlite.close();
  }
}

/** SQLite deletes the -wal file beside an empty database as it opens it, and that may be all that is left of a state. */
export function hasBytes(path: string): boolean {
  return Boolean(statSync(path, { throwIfNoEntry: false })?.size);
}

/** Of a state that no server has open. Nothing, if the file is missing, empty or too damaged to say. */
export async function positionIn(path: string): Promise<Position | undefined> {
  if (!hasBytes(path)) return undefined;
  try {
    return await withStateFile(path, "look", ({ db }) => readPosition(db));
  } catch (error) {
    // A damaged schema shows as an ordinary error, such as "no such column".
    if (isCorruption(error) || codeOf(error) === "SQLITE_ERROR") return undefined;
    throw error;
  }
}

export async function checksumOf(path: string): Promise<string> {
  return (await fingerprintOf(createReadStream(path, { highWaterMark: chunkBytes }))).sha256;
}

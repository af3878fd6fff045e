import { randomBytes } from "node:crypto";
import { type ColumnDefinitionBuilder, type CreateTableBuilder, sql } from "kysely";
import { Rejection } from "../../model/errors.ts";
import { addBlobStore } from "../blobs/ownership.ts";
import { addAccessGroups, insertFixedFolders } from "../files/rows.ts";
import { addSecrets } from "../secrets/migration.ts";
import { addUsageRecord } from "../usage/migration.ts";
import { addClock } from "./clock.ts";
import { inLockingTransaction, isPostgres } from "./engine.ts";
import { addGrantedRuns } from "./granted-runs.ts";
import { shortenIndexKeys } from "./index-keys.ts";
import { addJobs } from "./jobs.ts";
import { isLeaseHeld } from "./lease.ts";
import { addNotifications } from "./notifications.ts";
import { addOutputs } from "./outputs.ts";
import { addRecentUse } from "./recent-use.ts";
import { addRestores } from "./restores.ts";
import { addSmallLogs } from "./small-logs.ts";
import { splitApplications } from "./split-applications.ts";
import type { Database } from "./tables.ts";
import { addTokenExpiry } from "./tokens.ts";
import { addUserIds } from "./user-ids.ts";
import { addUserSpace } from "./user-space.ts";

export type Migration = (db: Database) => Promise<void>;

/** Entry N takes the store from version N to N + 1. A released entry never changes. */
export const migrations: readonly Migration[] = [
  createFirstTables,
  addBlobStore,
  prepareForPostgres,
  addMastersAndFrameworks,
  indexEndings,
  addClock,
  addRestores,
  addBlobSafeguards,
  splitApplications,
  addUserIds,
  addSecrets,
  addOutputs,
  addJobs,
  addNotifications,
  addTokenExpiry,
  addAccessGroups,
  addUserSpace,
  addUsageRecord,
  addRecentUse,
  addSmallLogs,
  addGrantedRuns,
];

/**
 * Each step commits with its version number, so a crash leaves the store at one version or the next. A new store has nothing
 * that could make a step long, and takes them all in one commit.
 */
export async function migrate(db: Database, steps: readonly Migration[] = migrations): Promise<void> {
  const takeStep = async (transaction: Database): Promise<boolean> => {
    await transaction.schema.createTable("format").ifNotExists().addColumn("version", "integer").execute();
    const found = (await transaction.selectFrom("format").select("version").executeTakeFirst())?.version ?? 0;
    requireReadable(found, steps);
    const due = found === 0 ? steps : steps.slice(found, found + 1);
    if (due.length === 0) return false;
    if (isPostgres(db) && (await isLeaseHeld(transaction))) {
      const problem = "a server of an older release leads this cluster, and the stored state has to be migrated";
      throw new Rejection("conflict", `${problem}; stop all of the older servers first`);
    }
    for (const step of due) await step(transaction);
    await transaction.deleteFrom("format").execute();
    await transaction
      .insertInto("format")
      .values({ version: found + due.length })
      .execute();
    return found + due.length < steps.length;
  };
  while (await inTurn(db, takeStep));
}

/** Nothing, for a database that Creel has never written to. */
export async function formatOf(db: Database): Promise<number | undefined> {
  const exists = isPostgres(db)
    ? sql`select 1 where to_regclass('format') is not null`
    : sql`select 1 from sqlite_master where name = 'format'`;
  if ((await exists.execute(db)).rows.length === 0) return undefined;
  const version = (await db.selectFrom("format").select("version").executeTakeFirst())?.version;
  requireReadable(version ?? 0);
  return version;
}

export function requireReadable(version: number, steps = migrations): void {
  if (version <= steps.length) return;
  const problem = `the stored state has format version ${version}, and this Creel reads up to version ${steps.length}`;
  throw new Rejection("invalid", `${problem}; upgrade Creel`);
}

/** "creel" in ASCII. PostgreSQL keeps such locks apart for each database. */
const setupLock = 0x637265656c;

/** A transaction that servers which start together run one after another. */
export function inTurn<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return inLockingTransaction(db, async (transaction) => {
    if (isPostgres(db)) {
      // A server that freezes as it starts must not keep the others out for ever.
      await sql`set local idle_in_transaction_session_timeout = '30s'`.execute(transaction);
      await sql`select pg_advisory_xact_lock(${setupLock})`.execute(transaction);
    }
    return work(transaction);
  });
}

async function createFirstTables(db: Database): Promise<void> {
  const table = async (
    name: string,
    key: string[],
    columns: Record<string, "text" | "bigint" | "text?" | "bigint?">,
  ) => {
    let builder: CreateTableBuilder<string, string> = db.schema.createTable(name);
    for (const [column, type] of Object.entries(columns)) {
      builder = builder.addColumn(column, type.startsWith("text") ? "text" : "bigint", (c) =>
        type.endsWith("?") ? c : c.notNull(),
      );
    }
    await builder.addPrimaryKeyConstraint(`${name}_key`, key).execute();
  };
  const index = (name: string, ...columns: string[]) =>
    db.schema.createIndex(`${name}_by_${columns[0]}`).on(name).columns(columns);

  await table("cluster", ["id"], {
    id: "text",
    timestamp: "bigint",
    epoch: "bigint",
    last_sequence: "bigint",
    last_serial: "bigint",
    cache_counters: "text?",
  });
  await table("nodes", ["id"], { id: "text", record: "text" });
  await table("apps", ["serial"], {
    serial: "bigint",
    id: "text",
    owner: "text",
    queue: "text",
    name: "text",
    type: "text",
    state: "text",
    submitted_at: "bigint",
    finished_at: "bigint?",
    record: "text",
  });
  await index("apps", "id").unique().execute();
  for (const column of ["owner", "queue", "name", "type", "state"]) await index("apps", column, "serial").execute();
  for (const column of ["submitted_at", "finished_at"]) await index("apps", column).execute();
  await table("launches", ["serial"], { serial: "bigint", launch: "text" });
  await table("app_tags", ["tag", "serial"], { tag: "text", serial: "bigint" });
  await index("app_tags", "serial").execute();
  await table("finished_counts", ["type", "state"], { type: "text", state: "text", count: "bigint" });
  await table("containers", ["id"], {
    id: "text",
    app_id: "text",
    number: "bigint",
    node_id: "text",
    finished_at: "bigint?",
    record: "text",
    logs: "text?",
  });
  await index("containers", "app_id", "number").execute();
  await index("containers", "finished_at").execute();
  await table("issued_ids", ["id"], { id: "text", owner: "text?", issued_at: "bigint" });
  await table("cache_entries", ["sha256"], { sha256: "text", record: "text" });
  await table("cache_references", ["sha256", "app_id", "owner"], { sha256: "text", app_id: "text", owner: "text" });
  await table("log_blobs", ["sha256"], { sha256: "text", shipped_at: "bigint" });
  await index("log_blobs", "shipped_at").execute();
  await table("files", ["id"], {
    id: "bigint",
    parent: "bigint",
    name: "text",
    sha256: "text?",
    size: "bigint",
    owner: "text",
    group_name: "text",
    mode: "bigint",
    replication: "bigint",
    block_size: "bigint",
    modified_at: "bigint",
    accessed_at: "bigint",
  });
  await index("files", "parent", "name").unique().execute();
  await index("files", "sha256").execute();
  await insertFixedFolders(db, Date.now());
  await table("tokens", ["id"], { id: "text", secret_hash: "text", owner: "text", role: "text", created_at: "bigint" });
}

async function prepareForPostgres(db: Database): Promise<void> {
  await db.schema
    .createTable("lease")
    .addColumn("holder", "text")
    .addColumn("expires_at", "bigint", (column) => column.notNull())
    .execute();
  await db.insertInto("lease").values({ expires_at: 0 }).execute();
  await db.schema
    .createTable("servers")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("url", "text", (column) => column.notNull())
    .addColumn("addresses", "text", (column) => column.notNull())
    .addColumn("alone", "text")
    .addColumn("seen_at", "bigint", (column) => column.notNull())
    .execute();
  await shortenIndexKeys(db);
}

/** Records also gain members, and `apps.state` the endings that an AM reports, so an older Creel must not read them. */
async function addMastersAndFrameworks(db: Database): Promise<void> {
  for (const [table, key, value] of [
    ["secrets", "name", "value"],
    ["task_updates", "id", "record"],
  ] as const) {
    await db.schema
      .createTable(table)
      .addColumn(key, "text", (column) => column.primaryKey())
      .addColumn(value, "text", (column) => column.notNull())
      .execute();
  }
  await db
    .insertInto("secrets")
    .values({ name: "signing", value: randomBytes(32).toString("base64") })
    .execute();
}

/** For lists such as one user's failures. They hold only what has ended, so a submission writes to neither. */
async function indexEndings(db: Database): Promise<void> {
  for (const column of ["owner", "queue"]) {
    await db.schema
      .createIndex(`apps_by_${column}_and_ending`)
      .on("apps")
      .columns([column, "state", "serial"])
      .where(sql.ref("finished_at"), "is not", null)
      .execute();
  }
}

/** An older Creel must not open it either: it would remove orphans at once, and miss the blobs that have a new key. */
async function addBlobSafeguards(db: Database): Promise<void> {
  const required = (column: ColumnDefinitionBuilder) => column.notNull();
  await db.schema
    .alterTable("blob_store")
    .addColumn("served_ms", "bigint", (column) => column.notNull().defaultTo(0))
    .execute();
  await db.schema
    .createTable("orphans")
    .addColumn("sha256", "text", (column) => column.primaryKey())
    .addColumn("due_at", "bigint", required)
    .execute();
  await db.schema
    .createTable("blob_deletes")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("sha256", "text", required)
    .addColumn("expires_at", "bigint")
    .execute();
  for (const column of ["sha256", "expires_at"])
    await db.schema.createIndex(`blob_deletes_by_${column}`).on("blob_deletes").column(column).execute();
  await db.schema
    .createTable("block_sums")
    .addColumn("sha256", "text", required)
    .addColumn("page", "bigint", required)
    .addColumn("size", "bigint", required)
    .addColumn("sums", "text", required)
    .addPrimaryKeyConstraint("block_sums_key", ["sha256", "page"])
    .execute();
}

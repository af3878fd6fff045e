import { createHash } from "node:crypto";
import type { ColumnDefinitionBuilder } from "kysely";
import type { Journal } from "../../core/journal.ts";
import type { InstanceOutputs } from "../../model/outputs.ts";
import { inBatches, type Write } from "./batches.ts";
import type { Database, Tables } from "./tables.ts";
import { countRows } from "./user-space.ts";

/**
 * Several instances can have the outputs of one container, their `source`. Its blobs stay while any does. Whatever may
 * have left a source unused queues it in `output_reviews`, so that the janitor never has to look at them all.
 */

const batch = 500;

/** A migration. */
export async function addOutputs(db: Database): Promise<void> {
  const required = (column: ColumnDefinitionBuilder) => column.notNull();
  let outputs = db.schema
    .createTable("outputs")
    .addPrimaryKeyConstraint("outputs_key", ["app_id", "instance"] as never);
  for (const name of ["app_id", "source"]) outputs = outputs.addColumn(name, "text", required);
  for (const name of ["instance", "succeeded", "files", "bytes", "stored_at"])
    outputs = outputs.addColumn(name, "bigint", required);
  await outputs.addColumn("manifest", "text").addColumn("reuse_key", "text").execute();
  for (const column of ["source", "reuse_key", "stored_at"])
    await db.schema.createIndex(`outputs_by_${column}`).on("outputs").column(column).execute();
  await db.schema
    .createTable("output_blobs")
    .addColumn("source", "text", required)
    .addColumn("sha256", "text", required)
    .addPrimaryKeyConstraint("output_blobs_key", ["source", "sha256"])
    .execute();
  await db.schema.createIndex("output_blobs_by_sha256").on("output_blobs").column("sha256").execute();
  await db.schema
    .createTable("output_reviews")
    .addColumn("source", "text", (column) => column.primaryKey())
    .execute();
}

export const reuseKeyOf = (inputs: string): string => createHash("sha256").update(inputs).digest("hex");

export function outputWrites(outputs: Journal["outputs"]): Write[] {
  const rows = [...outputs.values()].map(
    ({ appId, index, succeeded, source, manifest, files, bytes, storedAt, inputs }): Tables["outputs"] => ({
      ...{ app_id: appId, instance: index, succeeded: Number(succeeded), source, manifest, files, bytes },
      ...{ stored_at: storedAt, reuse_key: inputs === undefined ? null : reuseKeyOf(inputs) },
    }),
  );
  const replaced = [...outputs.values()].filter(({ mayReplace }) => mayReplace);
  return [
    ...replaced.map(
      ({ appId, index }): Write =>
        async (db) => {
          const old = db.deleteFrom("outputs").where("app_id", "=", appId).where("instance", "=", index);
          await queueReviews(db, await old.returning("source").execute());
        },
    ),
    ...inBatches(rows, (db, some) => db.insertInto("outputs").values(some).execute()),
  ];
}

export async function recordOutputBlob(db: Database, row: Tables["output_blobs"]): Promise<void> {
  const added = await db
    .insertInto("output_blobs")
    .values(row)
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .execute();
  await countRows(db, "outputs", { added });
  await queueReviews(db, [{ source: row.source }]);
}

async function queueReviews(db: Database, rows: { source: string }[]): Promise<void> {
  if (rows.length === 0) return;
  await db
    .insertInto("output_reviews")
    .values(rows)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

function recordOf(row: Tables["outputs"]): InstanceOutputs {
  const { app_id: appId, instance: index, source, manifest, files, bytes, stored_at: storedAt } = row;
  return {
    appId,
    index,
    succeeded: row.succeeded === 1,
    source,
    manifest,
    files,
    bytes,
    storedAt,
    isReusable: row.reuse_key !== null,
  };
}

/** By index, with those that made nothing. */
export async function findOutputs(
  db: Database,
  appId: string,
  from: number,
  limit: number,
): Promise<InstanceOutputs[]> {
  const query = db.selectFrom("outputs").selectAll().where("app_id", "=", appId).where("instance", ">=", from);
  return (await query.orderBy("instance").limit(limit).execute()).map(recordOf);
}

export async function totalOutputs(db: Database, appId: string) {
  const totals = await db
    .selectFrom("outputs")
    .where("app_id", "=", appId)
    .select(({ fn }) => [
      fn.count("manifest").as("instances"),
      fn.sum("files").as("files"),
      fn.sum("bytes").as("bytes"),
    ])
    .executeTakeFirstOrThrow();
  const { instances, files, bytes } = totals;
  return { instances: Number(instances), files: Number(files), bytes: Number(bytes) };
}

/** The latest success for each of these keys. */
export async function findReusable(db: Database, keys: string[]): Promise<Map<string, InstanceOutputs>> {
  const rows = await db.selectFrom("outputs").selectAll().where("reuse_key", "in", keys).orderBy("stored_at").execute();
  return new Map(rows.map((row) => [row.reuse_key ?? "", recordOf(row)]));
}

/** Applications that have outputs and ended before that date, in the order of their ids. */
export async function findAppsWithOldOutputs(db: Database, endedBefore: number, afterId: string): Promise<string[]> {
  const rows = await db
    .selectFrom("outputs")
    .select("app_id")
    .distinct()
    .where("stored_at", "<", endedBefore)
    .where("app_id", ">", afterId)
    .where(({ not, exists, selectFrom }) =>
      not(
        exists(
          selectFrom("apps")
            .select("id")
            .whereRef("apps.id", "=", "outputs.app_id")
            .where(({ eb }) => eb("finished_at", "is", null).or("finished_at", ">=", endedBefore)),
        ),
      ),
    )
    .orderBy("app_id")
    .limit(batch)
    .execute();
  return rows.map((row) => row.app_id);
}

/** One batch. Returns how many rows it has removed. */
export async function removeOutputsOf(db: Database, appIds: string[]): Promise<number> {
  const query = db.selectFrom("outputs").select(["app_id", "instance", "source"]).where("app_id", "in", appIds);
  const rows = await query.orderBy("app_id").orderBy("instance").limit(batch).execute();
  for (const [appId, last] of new Map(rows.map((row) => [row.app_id, row.instance])))
    await db.deleteFrom("outputs").where("app_id", "=", appId).where("instance", "<=", last).execute();
  await queueReviews(
    db,
    [...new Set(rows.map(({ source }) => source))].map((source) => ({ source })),
  );
  return rows.length;
}

/** In one commit, since nothing would finish the work after a crash, and a job could then be given a part of them. */
export async function removeAllOutputsOf(db: Database, appId: string): Promise<void> {
  await db
    .insertInto("output_reviews")
    .columns(["source"])
    .expression(db.selectFrom("outputs").select("source").distinct().where("app_id", "=", appId))
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  await db.deleteFrom("outputs").where("app_id", "=", appId).execute();
}

/** The applications that have the most, of all users or of one. */
export async function findLargestOutputs(db: Database, user: string | undefined, limit: number) {
  const all = db.selectFrom("outputs").innerJoin("apps", "apps.id", "outputs.app_id").where("bytes", ">", 0);
  const rows = await (user === undefined ? all : all.where("apps.owner", "=", user))
    .select(({ fn }) => ["app_id", "apps.owner", fn.sum("bytes").as("total")])
    .groupBy(["app_id", "apps.owner"])
    .orderBy("total", "desc")
    .orderBy("app_id")
    .limit(limit)
    .execute();
  return rows.map((row) => ({ app: row.app_id, user: row.owner, bytes: Number(row.total) }));
}

/** One batch. Returns the blobs that have lost a name, or nothing when no source is due. */
export async function reviewOutputSources(db: Database): Promise<string[] | undefined> {
  const isLive = db.selectFrom("containers").select("id").where("finished_at", "is", null);
  const due = await db
    .selectFrom("output_reviews")
    .select("source")
    .where("source", "not in", isLive)
    .limit(batch)
    .execute();
  const sources = due.map(({ source }) => source);
  if (sources.length === 0) return undefined;
  await db.deleteFrom("output_reviews").where("source", "in", sources).execute();
  const inUse = db.selectFrom("outputs").select("source").where("source", "in", sources);
  const unused = db.deleteFrom("output_blobs").where("source", "in", sources).where("source", "not in", inUse);
  const removed = await unused.returningAll().execute();
  await countRows(db, "outputs", { removed });
  return removed.map(({ sha256 }) => sha256);
}

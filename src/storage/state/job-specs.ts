import { createHash } from "node:crypto";
import { sql } from "kysely";
import type { Journal } from "../../core/journal.ts";
import type { JobSpec } from "../../model/application.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { withoutCredentials } from "../secrets/app-credentials.ts";
import type { Write } from "./batches.ts";
import { forRows } from "./prepared.ts";
import type { Database, Tables } from "./tables.ts";

/** A spec is stored once under the SHA-256 of its JSON, and each application that has it names that digest. */

export function specWrites(specs: Journal["newSpecs"]): Write[] {
  const texts = new Map<string, string>();
  const uses = specs.map(({ serial, version, spec }) => {
    const text = JSON.stringify(withoutCredentials(spec));
    const digest = createHash("sha256").update(text).digest("hex");
    texts.set(digest, text);
    return { serial, version, digest };
  });
  return [...addSpecs([...texts].map(([digest, spec]) => ({ digest, spec }))), ...addUses(uses)];
}

/** The live applications' specs, by serial and version. Applications that have the same spec share one object. */
export async function loadSpecs(db: Database): Promise<Map<number, Map<number, JobSpec>>> {
  const live = db.selectFrom("apps").select("serial").where("finished_at", "is", null);
  const inUse = db.selectFrom("app_specs").where("serial", "in", live);
  const rows = await db.selectFrom("job_specs").selectAll().where("digest", "in", inUse.select("digest")).execute();
  const specs = new Map(rows.map(({ digest, spec }) => [digest, JSON.parse(spec)]));
  const bySerial = new Map<number, Map<number, JobSpec>>();
  for (const { serial, version, digest } of await inUse.selectAll().execute())
    getOrAdd(bySerial, serial, () => new Map()).set(version, specs.get(digest));
  return bySerial;
}

export async function findSpec(db: Database, serial: number, version: number): Promise<JobSpec | undefined> {
  const row = await db
    .selectFrom("app_specs")
    .innerJoin("job_specs", "job_specs.digest", "app_specs.digest")
    .select("spec")
    .where("serial", "=", serial)
    .where("version", "=", version)
    .executeTakeFirst();
  return row && JSON.parse(row.spec);
}

/** For a version that a live service no longer runs. */
export function specRemoval({ serial, version }: { serial: number; version: number }): Write {
  return async (db) => {
    const uses = db.selectFrom("app_specs").select("digest");
    await db
      .deleteFrom("job_specs")
      .where("digest", "in", uses.where("serial", "=", serial).where("version", "=", version))
      .where(sql<boolean>`(select count(*) from app_specs where app_specs.digest = job_specs.digest) = 1`)
      .execute();
    await db.deleteFrom("app_specs").where("serial", "=", serial).where("version", "=", version).execute();
  };
}

/** A spec goes with the last application that has it. */
export async function removeSpecsOf(db: Database, serials: number[]): Promise<void> {
  const uses = await db.deleteFrom("app_specs").where("serial", "in", serials).returning("digest").execute();
  if (uses.length === 0) return;
  await db
    .deleteFrom("job_specs")
    .where("digest", "in", [...new Set(uses.map(({ digest }) => digest))])
    .where(({ not, exists, selectFrom }) =>
      not(exists(selectFrom("app_specs").select("serial").whereRef("app_specs.digest", "=", "job_specs.digest"))),
    )
    .execute();
}

const addSpecs = forRows<Tables["job_specs"]>((db, rows) =>
  db
    .insertInto("job_specs")
    .values(rows)
    .onConflict((conflict) => conflict.column("digest").doNothing()),
);

const addUses = forRows<Tables["app_specs"]>((db, rows) => db.insertInto("app_specs").values(rows));

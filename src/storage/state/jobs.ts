import { sql } from "kysely";
import type { Journal } from "../../core/journal.ts";
import type { StoredJob } from "../../model/job.ts";
import { inBatches, type Write } from "./batches.ts";
import { forRows } from "./prepared.ts";
import type { Database, Tables } from "./tables.ts";

/** A job's record changes with each run. Its definitions can be large and never change, so they have rows of their own. */
export async function addJobs(db: Database): Promise<void> {
  await sql`create table jobs (name text primary key, record text not null)`.execute(db);
  await sql`create table job_versions (
    name text not null, version bigint not null, definition text not null, primary key (name, version))`.execute(db);
}

export function jobWrites({ jobs, jobDefinitions }: Journal): Write[] {
  const removed = [...jobs].flatMap(([name, record]) => (record ? [] : name));
  const versions = [...jobDefinitions.values()];
  return [
    ...inBatches(removed, (db, names) => db.deleteFrom("jobs").where("name", "in", names).execute()),
    ...putJobs([...jobs].flatMap(([name, record]) => (record ? { name, record: JSON.stringify(record) } : []))),
    ...versions.flatMap(({ name, version, definition }): Write[] =>
      definition
        ? []
        : [(db) => db.deleteFrom("job_versions").where("name", "=", name).where("version", "=", version).execute()],
    ),
    ...putVersions(
      versions.flatMap((row) => (row.definition ? { ...row, definition: JSON.stringify(row.definition) } : [])),
    ),
  ];
}

export async function loadJobs(db: Database): Promise<StoredJob[]> {
  const rows = await db.selectFrom("jobs").selectAll().execute();
  const jobs = new Map<string, StoredJob>(
    rows.map(({ name, record }) => [name, { record: JSON.parse(record), definitions: new Map() }]),
  );
  for (const { name, version, definition } of await db.selectFrom("job_versions").selectAll().execute())
    jobs.get(name)?.definitions.set(version, JSON.parse(definition));
  return [...jobs.values()];
}

const putJobs = forRows<Tables["jobs"]>((db, rows) =>
  db
    .insertInto("jobs")
    .values(rows)
    .onConflict((conflict) => conflict.column("name").doUpdateSet(({ ref }) => ({ record: ref("excluded.record") }))),
);

/** A job can be removed and made again within one commit. */
const putVersions = forRows<Tables["job_versions"]>((db, rows) =>
  db
    .insertInto("job_versions")
    .values(rows)
    .onConflict((conflict) =>
      conflict.columns(["name", "version"]).doUpdateSet(({ ref }) => ({ definition: ref("excluded.definition") })),
    ),
);

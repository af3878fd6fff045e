import { sql } from "kysely";
import type { AppRecord } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { byResource, sizeOf, UsageEntries } from "../../model/usage.ts";
import type { Database } from "../state/tables.ts";
import { figureColumns } from "./rows.ts";
import { usageWrites } from "./writes.ts";

const containersAtOnce = 5000;

export async function addUsageRecord(db: Database): Promise<void> {
  const table = async (name: string, texts: string[], numbers: string[], key: string[]): Promise<void> => {
    let builder = db.schema.createTable(name).addPrimaryKeyConstraint(`${name}_key`, key as never[]);
    for (const column of [...texts, ...numbers])
      builder = builder.addColumn(column, texts.includes(column) ? "text" : "bigint", (each) => each.notNull());
    await builder.execute();
  };
  await table(
    "usage_sums",
    ["kind", "name", "span", "queue"],
    ["at", "cost", ...figureColumns],
    ["kind", "name", "span", "at", "queue"],
  );
  await sql`create index usage_sums_by_date on usage_sums (kind, span, at, cost)`.execute(db);
  await table(
    "usage_sizings",
    ["owner", "name", "app_id"],
    ["cpus", "mem", "gpus", "day", "peak_cpus", "peak_mem", "peak_gpus", "ran_ms", "waste"],
    ["owner", "name", "cpus", "mem", "gpus", "day"],
  );
  await sql`create index usage_sizings_by_day on usage_sizings (day, waste) where waste > 0`.execute(db);
  await sql`create index usage_sizings_by_owner on usage_sizings (owner, day, waste) where waste > 0`.execute(db);
  await table("utilization", ["record"], ["at"], ["at"]);
  await carryContainersOver(db);
}

/**
 * The containers that the cluster still has say what was allocated, and when. Nobody measured their use. The live ones are
 * counted up to the state's last sign of life, since they may have ended while no server ran.
 */
async function carryContainersOver(db: Database): Promise<void> {
  const lastSeen = await lastSignOfLife(db);
  for (let after = ""; ; ) {
    const rows = await db
      .selectFrom("containers")
      .innerJoin("apps", "apps.id", "containers.app_id")
      .select(["containers.id", "containers.record as container", "apps.record as app"])
      .where("containers.id", ">", after)
      .orderBy("containers.id")
      .limit(containersAtOnce)
      .execute();
    if (rows.length === 0) return;
    const entries = new UsageEntries();
    for (const row of rows) {
      const container: ContainerRecord = JSON.parse(row.container);
      const { user, queue, tags }: AppRecord = JSON.parse(row.app);
      const from = container.placedAt;
      const to = Math.max(from, container.finishedAt ?? lastSeen);
      const size = sizeOf(container.resources);
      const usage = byResource((name) => ({ allocated: size[name] * (to - from), measured: 0, used: 0 }));
      entries.usage.push({ user, queue, tags, from, to, usage });
      after = row.id;
      if (container.finishedAt !== null) continue;
      const record = JSON.stringify({ ...container, accounted: { until: to - (container.skewMs ?? 0) } });
      await db.updateTable("containers").set({ record }).where("id", "=", row.id).execute();
    }
    for (const write of usageWrites(entries)) await write(db);
  }
}

async function lastSignOfLife(db: Database): Promise<number> {
  const { rows } = await sql<{ at: number | null }>`
    select max(submitted_at) as at from apps union all select max(finished_at) from containers`.execute(db);
  return Math.max(...rows.map(({ at }) => at ?? 0));
}

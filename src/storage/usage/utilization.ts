import type { UtilizationSample } from "../../model/overview.ts";
import { inBatches, type Write } from "../state/batches.ts";
import type { Database } from "../state/tables.ts";

/** Adds samples to the overview's history, and removes those from before `oldest`. */
export function utilizationWrites(samples: readonly UtilizationSample[], oldest: number): Write[] {
  const rows = samples.map((sample) => ({ at: sample.at, record: JSON.stringify(sample) }));
  return [
    ...inBatches(rows, (db, batch) =>
      db
        .insertInto("utilization")
        .values(batch)
        .onConflict((conflict) => conflict.doNothing())
        .execute(),
    ),
    (db) => db.deleteFrom("utilization").where("at", "<", oldest).execute(),
  ];
}

export async function loadUtilization(db: Database, { from, to }: { from: number; to: number }) {
  const rows = db.selectFrom("utilization").select("record").where("at", ">", from).where("at", "<", to);
  return (await rows.orderBy("at").execute()).map(({ record }): UtilizationSample => JSON.parse(record));
}

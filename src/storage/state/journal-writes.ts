import type { Journal } from "../../core/journal.ts";
import { type AppRecord, endingOf } from "../../core/model/application.ts";
import { inBatches, type Write } from "./batches.ts";
import { cacheWrites } from "./cache-rows.ts";
import { indexKey } from "./index-keys.ts";
import { taskUpdateWrites } from "./task-updates.ts";

/** Copies every record now, so that the writes do not see later changes. */
export function journalWrites(journal: Journal): Write[] {
  const counters = journal.counters
    ? [{ last_sequence: journal.counters.lastSequence, last_serial: journal.counters.lastSerial }]
    : [];
  const nodes = [...journal.nodes].map((node) => ({ id: node.id, record: JSON.stringify(node) }));
  const apps = [...journal.apps].map(appRow);
  const launches = [...journal.newApps].map(([{ serial }, launch]) => ({ serial, launch: JSON.stringify(launch) }));
  const tags = [...journal.newApps.keys()].flatMap(({ serial, tags }) =>
    [...new Set(tags)].map((tag) => ({ tag, serial })),
  );
  const containers = [...journal.containers].map((container) => ({
    id: container.id,
    app_id: container.appId,
    number: container.number,
    node_id: container.node.id,
    finished_at: container.finishedAt,
    record: JSON.stringify(container),
  }));
  return [
    ...counters.map(
      (row): Write =>
        (db) =>
          db.updateTable("cluster").set(row).execute(),
    ),
    ...inBatches([...journal.removedNodeIds], (db, ids) => db.deleteFrom("nodes").where("id", "in", ids).execute()),
    ...inBatches(nodes, (db, rows) =>
      db
        .insertInto("nodes")
        .values(rows)
        .onConflict((conflict) => conflict.column("id").doUpdateSet(({ ref }) => ({ record: ref("excluded.record") })))
        .execute(),
    ),
    ...inBatches(apps, (db, rows) =>
      db
        .insertInto("apps")
        .values(rows)
        .onConflict((conflict) =>
          conflict.column("serial").doUpdateSet(({ ref }) => ({
            queue: ref("excluded.queue"),
            state: ref("excluded.state"),
            finished_at: ref("excluded.finished_at"),
            record: ref("excluded.record"),
          })),
        )
        .execute(),
    ),
    ...inBatches(launches, (db, rows) => db.insertInto("launches").values(rows).execute()),
    ...inBatches(tags, (db, rows) => db.insertInto("app_tags").values(rows).execute()),
    ...inBatches(containers, (db, rows) =>
      db
        .insertInto("containers")
        .values(rows)
        .onConflict((conflict) =>
          conflict
            .column("id")
            .doUpdateSet(({ ref }) => ({ finished_at: ref("excluded.finished_at"), record: ref("excluded.record") })),
        )
        .execute(),
    ),
    ...cacheWrites(journal),
    ...taskUpdateWrites(journal),
    // An application leaves the core as it ends, so its final record is journalled exactly once.
    ...apps.filter((row) => row.finished_at !== null).map(countFinished),
  ];
}

function appRow(app: AppRecord) {
  return {
    serial: app.serial,
    id: app.id,
    owner: app.user,
    queue: indexKey(app.queue),
    name: indexKey(app.name),
    type: indexKey(app.applicationType.toLowerCase()),
    state: endingOf(app) ?? app.state,
    submitted_at: app.submittedAt,
    finished_at: app.finishedAt,
    record: JSON.stringify(app),
  };
}

function countFinished({ type, state }: { type: string; state: string }): Write {
  return (db) =>
    db
      .insertInto("finished_counts")
      .values({ type, state, count: 1 })
      .onConflict((conflict) =>
        conflict.columns(["type", "state"]).doUpdateSet((row) => ({ count: row("finished_counts.count", "+", 1) })),
      )
      .execute();
}

import type { Journal } from "../../core/journal.ts";
import { type AppRecord, endingOf } from "../../model/application.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { usageWrites } from "../usage/writes.ts";
import { appStateWrites } from "./app-state.ts";
import { inBatches, type Write } from "./batches.ts";
import { cacheWrites } from "./cache-rows.ts";
import { containerWrites } from "./container-rows.ts";
import type { GrantedRuns } from "./granted-runs.ts";
import { indexKey } from "./index-keys.ts";
import { specRemoval, specWrites } from "./job-specs.ts";
import { jobWrites } from "./jobs.ts";
import { notificationWrites } from "./notifications.ts";
import { outputWrites } from "./outputs.ts";
import { forRow, forRows } from "./prepared.ts";
import { recentUseWrites } from "./recent-use.ts";
import type { Tables } from "./tables.ts";
import { userIdWrites } from "./user-ids.ts";

/** Copies every record now, so that the writes do not see later changes. */
export function journalWrites(journal: Journal, grantedRuns: GrantedRuns): Write[] {
  const runs = grantedRuns.split(journal);
  const { counters } = journal;
  const apps = [...journal.apps].map(appRow);
  const tagged = [...new Set([...journal.newApps, ...journal.retagged])];
  const retagged = [...journal.retagged].map(({ serial }) => serial);
  return [
    ...(counters ? [putCounters({ last_sequence: counters.lastSequence, last_serial: counters.lastSerial })] : []),
    ...inBatches([...journal.removedNodeIds], (db, ids) => db.deleteFrom("nodes").where("id", "in", ids).execute()),
    ...putNodes([...journal.nodes].map((node) => ({ id: node.id, record: JSON.stringify(node) }))),
    ...putApps(apps),
    ...specWrites(journal.newSpecs),
    ...[...journal.droppedSpecs.values()].map(specRemoval),
    ...jobWrites(journal),
    ...appStateWrites(journal.appState.values(), journal.droppedAppState),
    ...inBatches(retagged, (db, serials) => db.deleteFrom("app_tags").where("serial", "in", serials).execute()),
    ...addTags(tagged.flatMap(({ serial, tags }) => [...new Set(tags)].map((tag) => ({ tag, serial })))),
    ...runs.writes,
    ...containerWrites(runs.single, journal.logs),
    ...outputWrites(journal.outputs),
    ...cacheWrites(journal),
    ...recentUseWrites(journal.recentUse),
    ...userIdWrites(journal.userIds),
    ...notificationWrites(journal.notifications),
    ...usageWrites(journal.usage),
    ...addCounts(countFinished(apps)),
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

/** An application leaves the core as it ends, so its final record is journalled exactly once. */
function countFinished(apps: ReturnType<typeof appRow>[]): Tables["finished_counts"][] {
  const counts = new Map<string, Tables["finished_counts"]>();
  for (const { type, state, finished_at } of apps)
    if (finished_at !== null) getOrAdd(counts, `${state} ${type}`, () => ({ type, state, count: 0 })).count++;
  return [...counts.values()];
}

const putCounters = forRow<{ last_sequence: number; last_serial: number }>((db, row) =>
  db.updateTable("cluster").set(row),
);

const putNodes = forRows<Tables["nodes"]>((db, rows) =>
  db
    .insertInto("nodes")
    .values(rows)
    .onConflict((conflict) => conflict.column("id").doUpdateSet(({ ref }) => ({ record: ref("excluded.record") }))),
);

const putApps = forRows<ReturnType<typeof appRow>>((db, rows) =>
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
    ),
);

const addTags = forRows<Tables["app_tags"]>((db, rows) => db.insertInto("app_tags").values(rows));

const addCounts = forRows<Tables["finished_counts"]>((db, rows) =>
  db
    .insertInto("finished_counts")
    .values(rows)
    .onConflict((conflict) =>
      conflict
        .columns(["type", "state"])
        .doUpdateSet((row) => ({ count: row("finished_counts.count", "+", row.ref("excluded.count")) })),
    ),
);

import { type AppRecord, advanceApp } from "../../model/application.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { identityOf } from "../cache/references.ts";
import { Journal, type Snapshot } from "../journal.ts";
import { traitsOf } from "../workloads/registry.ts";

/**
 * What becomes of the work that was live in a backup. Any of it may have run to its end since, so only long-running
 * work goes on. They number their further containers' ids from `containerIdOffset`. `skewMs` is that of the backup's
 * cluster time.
 */
export function settleRestoredWork(
  snapshot: Snapshot,
  containerIdOffset: number,
  date: number,
  skewMs: number,
): Journal {
  const journal = new Journal();
  const services = new Set<string>();
  for (const { record } of snapshot.apps) {
    if (traitsOf(record).isLongRunning && !record.outcome) {
      services.add(record.id);
      record.progress.containerIdOffset = containerIdOffset;
    } else {
      endApp(record, date, skewMs);
      journal.droppedAppState.add(record.serial);
    }
    record.revision++;
    journal.apps.add(record);
  }
  for (const container of snapshot.containers) {
    if (!services.has(container.appId)) endContainer(container, date);
    // The launch order of a starting container is repeated if its node does not have it, which would use its id twice.
    else if (container.state === "starting") container.state = "running";
    journal.containers.add(container);
  }
  for (const { record } of snapshot.jobs) {
    if (record.type !== "scheduled") continue;
    record.restoredAt = date;
    record.runs = record.runs.map((run) => {
      if (run.outcome === "queued") return { outcome: "missed", dueAt: run.dueAt, lastDueAt: run.dueAt, count: 1 };
      return run.outcome === "started" ? { ...run, state: run.state ?? "failed" } : run;
    });
    journal.jobs.set(record.name, record);
  }
  for (const { id } of snapshot.issuedIds) journal.issuedIds.set(id, null);
  for (const reference of snapshot.cache.references)
    if (!services.has(reference.appId)) journal.cacheReferences.set(identityOf(reference), { reference, held: false });
  return journal;
}

function endApp(record: AppRecord, date: number, skewMs: number): void {
  const message =
    `the cluster was restored from a backup in which this application was ${record.state}. ` +
    "It may have run since, so it is not started again; check its results, and submit it again if need be";
  record.outcome ??= { state: "failed", reason: "restored", message, exitCode: null };
  advanceApp(record, "emptied");
  record.finishedAt = date;
  record.deadline &&= record.deadline + skewMs;
}

function endContainer(container: ContainerRecord, date: number): void {
  container.state = "ended";
  container.finishedAt = date;
  container.exit = {
    cause: "lost",
    code: null,
    message: "the cluster was restored from a backup that does not have its end",
    peakMemoryMiB: null,
  };
}

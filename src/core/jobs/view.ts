import { nextDue } from "../../model/schedule.ts";
import type { JobView } from "../../model/views.ts";
import type { Inspector } from "../explain/inspector.ts";
import type { Job } from "./job.ts";

/** With so many of its next due times. */
export function viewOfJob({ record, current }: Job, inspector: Inspector, times: number): JobView {
  const { schedule = null, spec } = current;
  const app = inspector.app(record.appId ?? "") ?? null;
  const { workload } = app ?? spec;
  const nextTimes = record.nextAt === null ? [] : [record.nextAt];
  while (schedule && nextTimes.length > 0 && nextTimes.length < times)
    nextTimes.push(nextDue(schedule, nextTimes.at(-1) ?? 0));
  return {
    ...record,
    versions: record.versions.map((version) => ({ ...version })),
    runs: record.runs.map((run) => ({ ...run })),
    schedule,
    isPaused: schedule !== null && record.nextAt === null,
    nextTimes,
    expose: (workload.kind === "service" && workload.expose) || null,
    app,
  };
}

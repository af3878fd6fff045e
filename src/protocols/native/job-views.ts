import type { z } from "zod";
import type { Endpoints } from "../../hadoop/files/site-files.ts";
import type { Run } from "../../model/job.ts";
import type { JobView } from "../../model/views.ts";
import type * as schemas from "./job-schemas.ts";
import { showApp, time, timeOrNull } from "./views.ts";

export function showJob(job: JobView, server: Endpoints): z.infer<typeof schemas.namedJob> {
  const { name, user, type, version, appId, expose, schedule } = job;
  return {
    name,
    user,
    type,
    createdAt: time(job.createdAt),
    version,
    versions: job.versions.map((each) => ({ ...each, createdAt: time(each.createdAt) })),
    appId,
    app: job.app && showApp(job.app, server),
    expose,
    schedule,
    paused: job.isPaused,
    nextTimes: job.nextTimes.map(time),
    runs: job.runs.map(showRun),
  };
}

function showRun(run: Run): z.infer<typeof schemas.run> {
  const started = run.outcome === "started" ? run : undefined;
  return {
    outcome: run.outcome,
    dueAt: timeOrNull(run.dueAt),
    lastDueAt: timeOrNull("lastDueAt" in run ? run.lastDueAt : run.dueAt),
    count: "count" in run ? run.count : 1,
    startedAt: timeOrNull(started?.at ?? null),
    appId: started?.appId ?? null,
    version: started?.version ?? null,
    state: started?.state ?? null,
    message: "message" in run ? run.message : "",
  };
}

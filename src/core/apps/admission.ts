import { type AppRecord, type Submission, sizeOfRanges } from "../../model/application.ts";
import type { Timers } from "../timers.ts";

export function newRecord(submission: Submission, serial: number, { now, date }: Timers): AppRecord {
  const {
    id,
    user,
    name,
    applicationType,
    queue,
    priority,
    tags,
    acls,
    workload,
    resources,
    placement,
    timeoutMs,
    instances,
    launch: { image },
  } = submission;
  const reused = sizeOfRanges(submission.done);
  return {
    // Spelt out, because a spread would give every record a shape of its own, and slow all code that reads them.
    id,
    user,
    name,
    applicationType,
    queue,
    priority,
    tags,
    acls,
    workload,
    resources,
    placement,
    timeoutMs,
    serial,
    specVersion: submission.jobVersion ?? 1,
    isOfJob: submission.jobVersion === undefined ? undefined : true,
    revision: 0,
    state: "waiting",
    perNode: instances === "per-node",
    progress: {
      instances: instances === "per-node" ? 0 : instances,
      nextIndex: 0,
      succeeded: reused,
      reused: reused || undefined,
      failed: 0,
      containersMade: 0,
      doneOn: {},
      nodesJoined: 0,
    },
    outcome: null,
    failure: null,
    lead: null,
    submittedAt: date,
    startedAt: null,
    finishedAt: null,
    deadline: submission.lifetimeMs === undefined ? null : now + submission.lifetimeMs,
    usage: { milliCpuMs: 0, memoryMiBMs: 0 },
    preempted: { milliCpuMs: 0, memoryMiBMs: 0, containers: 0 },
    image: image && { name: image.name, digest: null },
    raised: submission.raised,
  };
}

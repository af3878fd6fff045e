import type { AppDescription, FinalState, JobSpec } from "./application.ts";
import { isAppName } from "./ids.ts";
import type { Schedule } from "./schedule.ts";

/** One version of a named job: a service, or a batch job with a schedule. Only its owner and admins may read it. */
export interface JobDefinition extends Pick<AppDescription, "queue" | "priority" | "tags"> {
  instances: number | "per-node";
  spec: JobSpec;
  schedule?: Schedule;
}

export const versionResults = ["deploying", "deployed", "superseded", "rolledBack", "failed"] as const;

export interface JobVersion {
  number: number;
  createdAt: number;
  /** Of the latest deploy of this version. */
  result: (typeof versionResults)[number];
  message: string;
}

/** What became of a due time. `dueAt` is null for a run that somebody has asked for. */
export type Run =
  /** `state` is set once it has ended. */
  | { outcome: "started"; dueAt: number | null; at: number; appId: string; version: number; state?: FinalState }
  | { outcome: "queued"; dueAt: number }
  | { outcome: "refused"; dueAt: number; message: string }
  /** It stands for all the due times from `dueAt` to `lastDueAt`. `count` is null when there are too many to count. */
  | { outcome: "skipped" | "missed"; dueAt: number; lastDueAt: number; count: number | null };

/** What every signed-in user may see of a named job. Its name is unique in the cluster. */
export interface JobRecord {
  name: string;
  user: string;
  type: "service" | "scheduled";
  createdAt: number;
  /** The one that runs, or is being deployed. */
  version: number;
  /** Those that are kept, the oldest first. */
  versions: JobVersion[];
  /** A service's application, or a schedule's latest run. It may have ended. */
  appId: string | null;
  /** The first due time that is not yet in `runs`. Null for a service, and while the schedule is paused. */
  nextAt: number | null;
  /** The date at which `nextAt` was worked out. */
  nextFoundAt?: number;
  /** The latest ones, the oldest first. */
  runs: Run[];
  /** The date of a restore. A time that fell due before it may have had its run since the backup. */
  restoredAt?: number;
  /** Of its latest changes, so that a repeated request does nothing. */
  requestIds?: string[];
}

export interface StoredJob {
  record: JobRecord;
  /** By version. */
  definitions: Map<number, JobDefinition>;
}

export const exposeOf = (definition: JobDefinition | undefined): number | undefined =>
  definition?.spec.workload.kind === "service" ? definition.spec.workload.expose : undefined;

/** What holds a version's files in the cache, in the place of an application's id. */
export const holderOf = (name: string, version: number): string => `${name}@${version}`;

/** It has to do in a URL, in a load balancer's configuration and in the place of an application's id. */
export function problemWithJobName(name: string): string | undefined {
  if (!/^[a-z\d][\w.-]{0,62}$/i.test(name) || !isAppName(name))
    return 'must have 1 to 63 letters, digits, ".", "_" or "-", begin with a letter or a digit, and not be a number';
  return ["run", "pause", "resume", "rm"].includes(name) ? "is a command of `creel jobs`; choose another" : undefined;
}

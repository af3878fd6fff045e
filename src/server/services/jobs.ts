import type { Job } from "../../config/job/job.ts";
import type { JobChange } from "../../config/job/job-definition.ts";
import type { Caller } from "../../model/caller.ts";
import type { ListedService, ReadyInstance } from "../../model/discovery.ts";
import type { JobDefinition } from "../../model/job.ts";
import type { JobFilter, JobView } from "../../model/views.ts";

export interface JobVersionView {
  job: Job;
  /** The version from which `changes` lead to this one. Null when no earlier one is kept. */
  against: number | null;
  changes: JobChange[];
}

/** What a deploy would do. */
export interface DeployPlan {
  /** The current one. Null when there is no such job yet. */
  version: number | null;
  isUnchanged: boolean;
  changes: JobChange[];
  /** How many running instances would be replaced. */
  replaces: number;
  /** False for a scheduled job, and for a service that is new or has been killed. */
  isRunning: boolean;
}

/**
 * Named jobs. Any signed-in user may list and get them. Only its owner may deploy one, and the rest is for its owner and admins.
 * A change returns at once: a service's `app.rollout` says how it goes on. With a `requestId`, it is made only once.
 */
export interface JobService {
  /** By name. */
  list(filter: JobFilter): Promise<JobView[]>;
  get(name: string): Promise<JobView>;
  find(name: string): Promise<JobView | undefined>;
  /** By default it is compared with the version before it. */
  version(caller: Caller, name: string, number: number, against?: number): Promise<JobVersionView>;
  /** The files need not have been uploaded. */
  plan(caller: Caller, name: string, definition: JobDefinition): Promise<DeployPlan>;
  deploy(
    caller: Caller,
    name: string,
    definition: JobDefinition,
    requestId?: string,
  ): Promise<{ job: JobView; isChanged: boolean }>;
  rollBack(caller: Caller, name: string, version?: number, requestId?: string): Promise<JobView>;
  promote(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  /** The run is the job's `appId`. */
  run(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  pause(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  resume(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  /** Gives the job as it last was. */
  remove(caller: Caller, name: string): Promise<JobView>;
}

export interface DiscoveryService {
  /** The named services that have a port, as last committed. A server that is not serving throws, and never gives a short list. */
  list(): { service: ListedService; instances: ReadyInstance[] }[];
}

import type { Attempt } from "../../hadoop/yarn/attempts.ts";
import type { AppRecord, Ending, JobSpec, Outcome, Submission } from "../../model/application.ts";
import type { Caller } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import type { Validated, ValidLaunch } from "../../model/launch-validation.ts";
import type { AppFilter, AppView, ContainerFilter, Explanation, FailureGroup, Plan } from "../../model/views.ts";
import type { AllocateRequest, AllocateResponse, Allocation, AttemptRef, Registration } from "../../model/yarn.ts";

/** A test that no index can make, such as one of a protocol's own states. It is applied before a list's limit. */
export interface AppPredicates {
  /** Narrows the live applications only. */
  live?(app: Readonly<AppRecord>): boolean;
  /** Narrows them all, so the list may have to read the whole history. */
  all?(app: Readonly<AppRecord>): boolean;
}

/** Reads of applications, which any signed-in user may make. */
export interface AppQueryService {
  get(id: string): Promise<AppView>;
  /** Answers when the application has ended or passed that revision, or else when the signal fires. */
  getAfter(id: string, revision: number, until: AbortSignal): Promise<AppView>;
  /** The newest first. */
  list(filter: AppFilter, predicates?: AppPredicates): Promise<AppView[]>;
  /** One page of a list. `next` is the `beforeSerial` of the page after it. The page of a search may be short. */
  page(filter: AppFilter): Promise<{ apps: AppView[]; next?: number }>;
  /** How many there are of each: finished ones by ending, and live ones by whatever `classify` calls them. */
  count<Class extends string>(
    classify: (app: Readonly<AppRecord>) => Class,
    lowerCaseType?: string,
  ): Promise<{ live: Partial<Record<Class, number>>; finished: Record<Ending, number> }>;
  why(id: string): Promise<{ app: AppView; waiting: Explanation | undefined }>;
  /** Rows are given only to those who may read its spec. */
  failures(caller: Caller, id: string): Promise<FailureGroup[]>;
  /** What its new containers run. Unlike the other reads, this is only for its owner and admins. */
  spec(caller: Caller, id: string): Promise<{ app: AppView; spec: JobSpec }>;
  attempts(app: AppView): Promise<Attempt[]>;
  /** In the order in which they were placed. `after` is a container's number. */
  containers(appId: string, page: ContainerFilter): Promise<ContainerRecord[]>;
  /** In the same order. Containers that the attempt has inherited keep the earlier attempt's number, and are not listed. */
  liveContainersOf(attempt: AttemptRef, limit: number): Promise<ContainerRecord[]>;
  container(id: string): Promise<ContainerRecord | undefined>;
}

/** YARN's clients learn of some mistakes from the report of an application that has failed, not from a Rejection. */
export interface SubmitOptions {
  failOnWrongQueue?: boolean;
  /** Stores the application as failed, with this message. */
  failWith?: string;
}

export interface SubmitResult {
  /** False when the id was taken already. Nothing is then started, and `owner` is whoever used it first. */
  created: boolean;
  owner: string;
  /** The one that took it, which the queue rules may have chosen. */
  queue?: string;
}

/** Everything that changes an application. Apart from `kill`, a change to one that has ended or is stopping is a `conflict`. */
export interface AppCommandService {
  issueId(caller: Caller): Promise<string>;
  submit(caller: Caller, submission: Validated<Submission>, options?: SubmitOptions): Promise<SubmitResult>;
  /** With `onlyFailed`, the instances that succeeded do not run, and keep their outputs. */
  rerun(caller: Caller, originalId: string, id: string, onlyFailed: boolean): Promise<SubmitResult>;
  plan(caller: Caller, submission: Submission): Promise<Plan>;
  /** `wasLive` is false when the application had ended before. */
  kill(caller: Caller, id: string, note?: string): Promise<{ app: AppView; wasLive: boolean }>;
  scale(caller: Caller, id: string, instances: number): Promise<AppView>;
  /** Replaces a service's instances, or one of them, as a deploy would. The view's `rollout` says how that goes on. */
  restart(caller: Caller, id: string, index?: number, requestId?: string): Promise<AppView>;
  move(caller: Caller, id: string, queue: string): Promise<AppView>;
  setPriority(caller: Caller, id: string, priority: number): Promise<AppView>;
  setDeadline(caller: Caller, id: string, deadline: number): Promise<AppView>;
}

/** What a YARN ApplicationMaster (AM) may do. The protocol has made sure that the caller is that attempt. */
export interface AmService {
  /** Gives the containers that the attempt inherits. */
  register(ref: AttemptRef, registration: Registration): Promise<Allocation[]>;
  allocate(ref: AttemptRef, request: AllocateRequest): Promise<AllocateResponse>;
  unregister(ref: AttemptRef, state: Outcome["state"], diagnostics: string, trackingUrl: string): Promise<void>;
  launch(ref: AttemptRef, containerId: string, launch: ValidLaunch): Promise<void>;
  /** Fails the application, with no further attempt. */
  giveUp(ref: AttemptRef, message: string): Promise<void>;
  stopContainer(ref: AttemptRef, containerId: string): Promise<void>;
}

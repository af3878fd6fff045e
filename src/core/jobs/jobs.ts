import type { AppRecord, JobSpec } from "../../model/application.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { requireHdfsFiles } from "../../model/hdfs.ts";
import { exposeOf, type JobDefinition, type JobRecord, type JobVersion, type StoredJob } from "../../model/job.ts";
import { limits } from "../../model/limits.ts";
import { isActive, type RolloutState } from "../../model/rollout.ts";
import { includingReserve, keptForOthers, mayTake, withReserve } from "../../model/shared-limits.ts";
import { bump } from "../../util/collections/maps.ts";
import { isSameJson } from "../../util/collections/same-json.ts";
import { present } from "../../util/errors.ts";
import { quote } from "../../util/wording.ts";
import { problemWithNewVersion, requireTimeLeftIn, requireWithinLimits } from "../apps/queue-limits.ts";
import type { AppObserver, Context } from "../context.ts";
import { requireTarget } from "../notifications.ts";
import { Job, type JobActions } from "./job.ts";
import { Schedules } from "./schedules.ts";

const results: Record<RolloutState, JobVersion["result"]> = {
  rolling: "deploying",
  awaitingPromotion: "deploying",
  rollingBack: "rolledBack",
  succeeded: "deployed",
  rolledBack: "rolledBack",
  failed: "failed",
};

/** A change to anything else leaves the running containers as they are. */
const containerOf = ({ launch, resources, placement }: JobSpec) => ({ launch, resources, placement });

/** The named jobs: services that are deployed in versions, and batch jobs with a schedule. */
export class Jobs implements AppObserver {
  readonly #context: Context;
  readonly #actions: JobActions;
  readonly #schedules: Schedules;
  readonly #byName = new Map<string, Job>();
  /** A name becomes a host name, in which case does not count. */
  readonly #byLowerCaseName = new Map<string, Job>();
  readonly #countByUser = new Map<string, number>();

  constructor(context: Context, stored: readonly StoredJob[], actions: JobActions) {
    this.#context = context;
    this.#actions = actions;
    this.#schedules = new Schedules(context, actions);
    context.observer = this;
    for (const each of stored) this.#schedules.restore(this.#enter(each));
  }

  get all(): Iterable<Job> {
    return this.#byName.values();
  }

  find(name: string): Job | undefined {
    return this.#byName.get(name);
  }

  named(name: string): Job {
    const job = this.find(name);
    if (!job) throw new Rejection("notFound", `there is no job named ${quote(name)}; \`creel jobs\` lists them`);
    return job;
  }

  /** Throws what `deploy` would, except for files that are not yet uploaded. Returns the definition as it would be stored. */
  check(user: string, name: string, given: JobDefinition): JobDefinition {
    const { ledger } = this.#context;
    const job = this.find(name);
    if (job && job.record.user !== user)
      throw new Rejection("forbidden", `the name ${name} belongs to a job of user ${job.record.user}; choose another`);
    const namesake = job ? undefined : this.#byLowerCaseName.get(name.toLowerCase());
    if (namesake)
      throw new Rejection(
        "conflict",
        `the name ${name} differs only in case from ${namesake.record.name}; choose another`,
      );
    if (!job) this.#requireBelowLimits(user);
    if (job && (job.record.type === "scheduled") !== (given.schedule !== undefined))
      throw this.#cannotBecome(name, given.schedule ? "a scheduled job" : "a service");
    if (job?.record.type === "service" && this.#running(job)?.perNode === (given.instances !== "per-node"))
      throw this.#cannotBecome(
        name,
        given.instances === "per-node" ? "per-node" : "a service with a number of instances",
      );
    requireTarget(ledger.settings, given.spec.notify);
    requireHdfsFiles(given.spec.launch, ledger.settings.hdfs);
    this.#requireFreePort(user, name, exposeOf(given));
    const queue = ledger.queues.route(given.queue, user);
    requireWithinLimits(queue, { ...given.spec, priority: given.priority }, { isLongRunning: !given.schedule });
    if (job?.record.type === "service" && job.app && this.#running(job)) {
      requireTimeLeftIn(queue, job.app, this.#context.timers);
      const problem = problemWithNewVersion(ledger, job.app, queue, given.spec.resources, given.instances);
      if (problem) throw invalid(`queue: ${problem}; ask for less, or raise that limit`);
    }
    const twin = job?.versionsInUse
      .map((version) => job.definition(version)?.spec)
      .find((spec) => spec && isSameJson(containerOf(spec), containerOf(given.spec)));
    const generation = given.schedule ? undefined : (twin?.generation ?? nextVersionOf(job));
    return { ...given, queue: queue.path, spec: { ...given.spec, generation } };
  }

  /** Whether deploying this checked definition would change nothing. `creel scale` and the like count as changes. */
  isDeployed(name: string, definition: JobDefinition): boolean {
    const job = this.find(name);
    if (!job || !isSameJson(job.current, definition)) return false;
    if (job.record.type === "scheduled") return true;
    const app = this.#running(job);
    if (!app || (isActive(app.rollout) && app.rollout?.kind === "deploy")) return app !== undefined;
    const { instances, queue, priority } = definition;
    return (app.perNode || app.progress.instances === instances) && app.queue === queue && app.priority === priority;
  }

  /** Returns whether anything has changed. */
  deploy(user: string, name: string, given: JobDefinition): boolean {
    const definition = this.check(user, name, given);
    if (this.isDeployed(name, definition)) return false;
    this.#context.specMemory.require(user, definition.spec);
    this.#context.cache.requireFiles(definition.spec.launch, user);
    const version = nextVersionOf(this.find(name));
    const job = this.find(name) ?? this.#create(user, name, definition);
    job.addVersion(definition, version, "deployed");
    this.#switchTo(job, version, true);
    return true;
  }

  /** Where a rollback goes by default: to what a deploy that is under way began with, or else to the last one deployed before this. */
  previousVersion(job: Job): number | undefined {
    const { versions, version: current } = job.record;
    const isEarlier = ({ number, result }: JobVersion) => number < current && result === "deployed";
    return this.#fallbackOf(job) ?? versions.findLast(isEarlier)?.number;
  }

  rollBack(name: string, wanted: number | undefined, user: string): void {
    const job = this.named(name);
    const { versions, version: current } = job.record;
    // Whoever asks while a failed deploy is going back by itself does not mean to go back further.
    if (wanted === undefined && this.#running(job)?.rollout?.state === "rollingBack") return;
    const version = wanted ?? this.previousVersion(job);
    if (version !== undefined && version === this.#fallbackOf(job)) {
      this.#actions.services.callOff(present(job.record.appId, "a service"), `user ${user} has called it off`);
      return;
    }
    if (version === undefined)
      throw new Rejection(
        "conflict",
        `${name} has no earlier version that was deployed; \`creel jobs ${name}\` lists its versions`,
      );
    const definition = job.definition(version);
    if (!definition)
      throw new Rejection(
        "notFound",
        `${name} has no version ${version}; it has ${versions.map(({ number }) => number).join(", ")}`,
      );
    this.check(job.record.user, name, definition);
    if (version === current && this.isDeployed(name, definition)) return;
    this.#context.cache.requireFiles(definition.spec.launch, job.record.user);
    this.#switchTo(job, version, false);
  }

  promote(name: string): void {
    const app = this.#running(this.#ofType(name, "service"));
    if (!app) throw new Rejection("conflict", `${name} is not running; deploy it again`);
    this.#actions.services.promote(app.id);
  }

  /** Returns the run's id. */
  run(name: string): string {
    const job = this.#ofType(name, "scheduled");
    if (job.app)
      throw new Rejection(
        "conflict",
        `${name} has a run that has not ended, ${job.record.appId}; wait for it, or kill it`,
      );
    if (job.record.runs.some(({ outcome }) => outcome === "queued"))
      throw new Rejection("conflict", `${name} has a run that is about to start; wait for it`);
    this.#schedules.note(job, this.#schedules.run(job, null));
    return present(job.record.appId, "a run");
  }

  /** A run that is live goes on. The times that pass meanwhile are not due. */
  pause(name: string): void {
    const job = this.#ofType(name, "scheduled");
    this.#schedules.catchUp(job);
    this.#schedules.stop(job);
  }

  resume(name: string): void {
    const job = this.#ofType(name, "scheduled");
    this.#schedules.catchUp(job);
    this.#schedules.start(job);
  }

  /** A service is killed, and a schedule's run is left to finish. */
  remove(name: string, user: string): void {
    const job = this.named(name);
    const service = job.record.type === "service" && this.#running(job);
    if (service) this.#actions.kill(service.id, `its job was removed by user ${user}`);
    this.#schedules.stop(job);
    job.drop();
    this.#byName.delete(name);
    this.#byLowerCaseName.delete(name.toLowerCase());
    bump(this.#countByUser, job.record.user, -1);
  }

  appFinished(app: AppRecord): void {
    const job = this.#jobOf(app);
    if (job?.record.type === "scheduled") this.#schedules.runEnded(job, app);
  }

  rolloutChanged(app: AppRecord): void {
    const [job, { rollout }] = [this.#jobOf(app), app];
    if (!job || rollout?.kind !== "deploy") return;
    const result = results[rollout.state];
    for (const version of job.record.versions) {
      if (version.number === rollout.version) Object.assign(version, { result, message: rollout.message });
      else if (version.result === "deploying")
        version.result = version.number === rollout.fallback ? "deployed" : "superseded";
    }
    if (result === "deployed") job.noteDeployed(rollout.version);
    if (result === "rolledBack") job.record.version = present(rollout.fallback, "a version to go back to");
    job.store();
  }

  #switchTo(job: Job, version: number, hasCanaries: boolean): void {
    const { record } = job;
    const isNew = record.version === 0;
    if (record.type === "scheduled") this.#schedules.catchUp(job);
    record.version = version;
    job.store();
    if (record.type === "scheduled") {
      job.noteDeployed(version);
      if (isNew || record.nextAt !== null) this.#schedules.start(job);
      return;
    }
    const running = this.#running(job);
    record.appId = running?.id ?? this.#actions.submit(job.submission());
    this.#actions.services.deploy(record.appId, version, job.current, { isFirst: !running, hasCanaries });
  }

  #create(user: string, name: string, { schedule }: JobDefinition): Job {
    const record: JobRecord = {
      name,
      user,
      type: schedule ? "scheduled" : "service",
      createdAt: this.#context.timers.date,
      version: 0,
      versions: [],
      appId: null,
      nextAt: null,
      runs: [],
    };
    return this.#enter({ record, definitions: new Map() });
  }

  #enter(stored: StoredJob): Job {
    const job = new Job(this.#context, stored);
    this.#byName.set(job.record.name, job);
    this.#byLowerCaseName.set(job.record.name.toLowerCase(), job);
    bump(this.#countByUser, job.record.user, 1);
    return job;
  }

  #jobOf({ id, name, isOfJob }: AppRecord): Job | undefined {
    const job = isOfJob && this.find(name);
    return job && job.record.appId === id ? job : undefined;
  }

  #running({ app }: Job): AppRecord | undefined {
    return app?.record.outcome ? undefined : app?.record;
  }

  #fallbackOf(job: Job): number | undefined {
    const rollout = this.#running(job)?.rollout;
    const isDeploying = rollout?.kind === "deploy" && results[rollout.state] === "deploying";
    return isDeploying ? (rollout.fallback ?? undefined) : undefined;
  }

  #ofType(name: string, type: JobRecord["type"]): Job {
    const job = this.named(name);
    if (job.record.type === type) return job;
    throw invalid(
      type === "service"
        ? `${name} is a scheduled job, and not a service`
        : `${name} is a service, and has no schedule`,
    );
  }

  #cannotBecome(name: string, what: string): Rejection {
    return new Rejection(
      "conflict",
      `${name} cannot become ${what}; remove it first with \`creel jobs rm ${name}\`, or choose another name`,
    );
  }

  #requireBelowLimits(user: string): void {
    const own = this.#countByUser.get(user) ?? 0;
    const isUsers = own >= limits.jobsOfUser;
    if (!isUsers && mayTake(withReserve(limits.jobs), this.#byName.size, own)) return;
    const problem = isUsers
      ? `user ${user} has the limit of ${limits.jobsOfUser} named jobs`
      : `the cluster has its limit of ${limits.jobs} named jobs, and user ${user} has ${own}; ${keptForOthers}`;
    throw new Rejection("conflict", `${problem}; remove some with \`creel jobs rm\``);
  }

  #requireFreePort(user: string, name: string, port: number | undefined): void {
    if (port === undefined) return;
    const [first, last] = this.#context.ledger.settings.exposePorts;
    if (port < first || port > last)
      throw invalid(`expose: port ${port} is outside the cluster's exposePorts; choose one from ${first} to ${last}`);
    const holders = new Map<number, JobRecord>();
    for (const job of this.all) {
      for (const version of job.record.type === "service" ? job.versionsInUse : []) {
        const taken = exposeOf(job.definition(version));
        if (taken !== undefined && taken >= first && taken <= last) holders.set(taken, job.record);
      }
    }
    const holder = holders.get(port);
    if (holder?.name === name) return;
    if (holder)
      throw new Rejection(
        "conflict",
        `expose: port ${port} belongs to the job ${holder.name}; choose another from ${first} to ${last}`,
      );
    // A job that moves to another port gives its present one back.
    const others = [...holders.values()].filter((each) => each.name !== name);
    const own = others.filter((each) => each.user === user).length;
    if (mayTake(includingReserve(last - first + 1), others.length, own)) return;
    throw new Rejection(
      "conflict",
      `expose: user ${user} has ${own} of the ports in exposePorts; ${keptForOthers}. Remove a service with \`creel jobs rm\``,
    );
  }
}

function nextVersionOf(job: Job | undefined): number {
  return (job?.record.versions.at(-1)?.number ?? 0) + 1;
}

import type { Submission } from "../../model/application.ts";
import { holderOf, type JobDefinition, type JobRecord, type JobVersion, type StoredJob } from "../../model/job.ts";
import { limits } from "../../model/limits.ts";
import { present } from "../../util/errors.ts";
import type { App } from "../apps/app.ts";
import type { Context } from "../context.ts";
import type { Deployer } from "../workloads/controller.ts";

/** What named jobs do to applications. */
export interface JobActions {
  services: Deployer;
  /** Returns the new application's id. */
  submit(submission: Omit<Submission, "id">): string;
  kill(id: string, message: string): void;
}

/** One named job, with the versions that are kept. */
export class Job {
  readonly record: JobRecord;
  readonly #context: Context;
  readonly #definitions: Map<number, JobDefinition>;

  constructor(context: Context, { record, definitions }: StoredJob) {
    this.#context = context;
    this.record = record;
    this.#definitions = definitions;
    for (const { spec } of definitions.values()) context.specMemory.count(record.user, spec, 1);
  }

  get current(): JobDefinition {
    return present(this.#definitions.get(this.record.version), "a job's current version");
  }

  /** Its service or its run, also while that is stopping. */
  get app(): App | undefined {
    return this.#context.ledger.apps.get(this.record.appId ?? "");
  }

  /** The current version, and any that its service still runs or may go back to. */
  get versionsInUse(): number[] {
    const { specVersion, rollout } = this.app?.record ?? {};
    const fallback = rollout?.finishedAt === null ? rollout.fallback : null;
    return [this.record.version, specVersion ?? [], fallback ?? []].flat();
  }

  definition(version: number): JobDefinition | undefined {
    return this.#definitions.get(version);
  }

  /** The caller has made sure that its files are in the cache. */
  addVersion(definition: JobDefinition, number: number, result: JobVersion["result"]): void {
    const { cache, timers } = this.#context;
    const { name, user, versions } = this.record;
    versions.push({ number, createdAt: timers.date, result, message: "" });
    cache.holdFiles(holderOf(name, number), user, definition.spec.launch);
    this.#put(number, definition);
    const needed = [...this.versionsInUse, number];
    const spare = versions.filter((each) => !needed.includes(each.number));
    // A row of failed deploys must not push out the version that somebody would roll back to.
    const oldest = spare.slice(0, -2).find(({ result }) => result !== "deployed") ?? spare[0];
    if (oldest && versions.length > limits.jobVersions) this.#dropVersion(oldest.number);
  }

  /** Any later version has been left behind on purpose, so the next rollback must not land on it. */
  noteDeployed(number: number): void {
    for (const version of this.record.versions) {
      if (version.number > number && version.result === "deployed")
        Object.assign(version, { result: "rolledBack", message: `the job has gone back to version ${number}` });
      else if (version.number === number && version.result !== "deployed")
        Object.assign(version, { result: "deployed", message: "" });
    }
  }

  submission(): Omit<Submission, "id"> {
    const { name, user, version } = this.record;
    const { spec, queue, priority, tags, instances } = this.current;
    const acls = { view: [], modify: [] };
    return {
      ...spec,
      name,
      user,
      queue,
      priority,
      tags,
      instances,
      acls,
      applicationType: "CREEL",
      jobVersion: version,
    };
  }

  store(): void {
    this.#context.journal.jobs.set(this.record.name, this.record);
  }

  drop(): void {
    for (const version of [...this.#definitions.keys()]) this.#dropVersion(version);
    this.#context.journal.jobs.set(this.record.name, null);
  }

  #dropVersion(version: number): void {
    this.record.versions = this.record.versions.filter(({ number }) => number !== version);
    this.#context.cache.releaseAll(holderOf(this.record.name, version));
    this.#put(version, null);
  }

  #put(version: number, definition: JobDefinition | null): void {
    const { name } = this.record;
    const earlier = this.#definitions.get(version);
    if (earlier) this.#context.specMemory.count(this.record.user, earlier.spec, -1);
    if (definition) this.#context.specMemory.count(this.record.user, definition.spec, 1);
    if (definition) this.#definitions.set(version, definition);
    else this.#definitions.delete(version);
    this.#context.journal.jobDefinitions.set(holderOf(name, version), { name, version, definition });
  }
}

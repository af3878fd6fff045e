import { forEachConcurrently } from "../util/concurrency.ts";
import { fileKeys } from "./cache-client.ts";
import type { CallOptions } from "./connection.ts";
import { type CreelApi, segment } from "./creel-api.ts";
import type { Deployment, DeployPlan, FileOptions, Job, JobVersion, NamedJob, WaitOptions } from "./creel-types.ts";
import { CreelError, refuseUnknownKeys, unlessNotFound } from "./errors.ts";
import { RetryPolicy } from "./retry-policy.ts";
import { callOnce, newId, releaseEntry } from "./shared-calls.ts";
import { type ApiRequest, isRecord } from "./transport.ts";

const jobsPerPage = 1000;
const waitKeys = ["signal", "maxOutageMs"];
const releaseTimeoutMs = 2000;

const jobPath = (name: string): string => `jobs/${segment("a job's name", name)}`;

function nameOf(job: Job): string {
  if (isRecord(job) && typeof job.name === "string") return job.name;
  throw new CreelError("invalid", "name: is missing; a job that is deployed needs one");
}

/**
 * Named jobs: services in versions, and batch jobs with a schedule. A change resolves once it is stored, and `waitForRollout`
 * waits for its result. After a first answer each rides out a restart of the server, and none is made twice.
 */
export class JobsClient {
  readonly #api: CreelApi;

  constructor(api: CreelApi) {
    this.#api = api;
  }

  /** All of them, by name. */
  async list(filter: { user?: string } = {}, { signal }: CallOptions = {}): Promise<NamedJob[]> {
    refuseUnknownKeys("a filter", filter, ["user"]);
    const jobs: NamedJob[] = [];
    let cursor: string | undefined;
    do {
      const call: ApiRequest = {
        method: "GET",
        path: "jobs",
        query: { ...filter, cursor, limit: jobsPerPage },
        signal,
      };
      const page = await this.#api.json<{ jobs: NamedJob[]; next: string | null }>(call, "jobs");
      jobs.push(...page.jobs);
      cursor = page.next ?? undefined;
    } while (cursor !== undefined);
    return jobs;
  }

  async get(name: string, { signal }: CallOptions = {}): Promise<NamedJob> {
    return this.#api.json<NamedJob>({ method: "GET", path: jobPath(name), signal }, "versions");
  }

  /** A version's job, and how it differs from `against`, by default the one before. Only the owner and admins may read it. */
  async version(name: string, version: number, options: CallOptions & { against?: number } = {}): Promise<JobVersion> {
    refuseUnknownKeys("the options", options, ["against", "signal"]);
    const { against, signal } = options;
    const path = `${jobPath(name)}/versions/${segment("a version", String(version))}`;
    return this.#api.json<JobVersion>({ method: "GET", path, query: { against }, signal }, "changes");
  }

  /** What `deploy` would change. It reads the local files, and uploads nothing. */
  async plan(job: Job, options: FileOptions = {}): Promise<DeployPlan> {
    refuseUnknownKeys("plan's options", options, fileKeys);
    const path = `${jobPath(nameOf(job))}/plan`;
    const { Uploads } = await import("./uploads.ts");
    const json = await Uploads.run(this.#api, options, new RetryPolicy(options), (uploads) => uploads.forPlan(job));
    const call: ApiRequest = { method: "POST", path, json, repeatable: true, signal: options.signal };
    return this.#api.json<DeployPlan>(call, "changes");
  }

  /** Creates or updates the job that has this one's `name`. Local files are uploaded as by `submit`. */
  async deploy(job: Job, options: FileOptions & WaitOptions = {}): Promise<Deployment> {
    refuseUnknownKeys("deploy's options", options, ["maxOutageMs", ...fileKeys]);
    const { signal } = options;
    const name = nameOf(job);
    const retryPolicy = new RetryPolicy(options);
    const put = (json: Job) =>
      callOnce<Deployment>(this.#api, retryPolicy, { method: "PUT", path: jobPath(name), json, signal }, "changed");
    if (!job.files) {
      // Only a server that has answered is waited for.
      await retryPolicy.call(() => this.get(name, { signal }).catch(unlessNotFound));
      return put(job);
    }
    // A spare id holds the files until the version does.
    const holder = await retryPolicy.call(() => newId(this.#api, { signal }));
    const { Uploads } = await import("./uploads.ts");
    const uploaded = await Uploads.run(this.#api, options, retryPolicy, (uploads) => uploads.forJob(holder, job));
    return put(uploaded).finally(() => this.#release(holder, uploaded));
  }

  /** Without a version, it calls off the deploy that is under way, or else goes to the last one that was deployed before. */
  async rollback(name: string, options: WaitOptions & { version?: number } = {}): Promise<NamedJob> {
    refuseUnknownKeys("rollback's options", options, ["version", ...waitKeys]);
    const { version, ...rest } = options;
    return this.#change(name, "rollback", rest, { version });
  }

  /** Lets a deploy go on from its canaries. */
  promote(name: string, options: WaitOptions = {}): Promise<NamedJob> {
    return this.#change(name, "promote", options);
  }

  /** Starts a run of a scheduled job now. It is the result's `appId`. */
  run(name: string, options: WaitOptions = {}): Promise<NamedJob> {
    return this.#change(name, "run", options);
  }

  pause(name: string, options: WaitOptions = {}): Promise<NamedJob> {
    return this.#change(name, "pause", options);
  }

  resume(name: string, options: WaitOptions = {}): Promise<NamedJob> {
    return this.#change(name, "resume", options);
  }

  /** Kills a service, and lets a schedule's run finish. Returns the job as it last was. */
  async remove(name: string, options: WaitOptions = {}): Promise<NamedJob> {
    const { retryPolicy, job } = await this.#find(name, options);
    const call: ApiRequest = { method: "DELETE", path: jobPath(name), signal: options.signal };
    // If it is gone now, an earlier try has removed it.
    return (await retryPolicy.call(() => this.#api.json<NamedJob>(call, "versions")).catch(unlessNotFound)) ?? job;
  }

  async #find(name: string, options: WaitOptions): Promise<{ retryPolicy: RetryPolicy; job: NamedJob }> {
    refuseUnknownKeys("the options", options, waitKeys);
    const retryPolicy = new RetryPolicy(options);
    return { retryPolicy, job: await retryPolicy.call(() => this.get(name, options)) };
  }

  async #change(name: string, action: string, options: WaitOptions, json?: object): Promise<NamedJob> {
    const { retryPolicy } = await this.#find(name, options);
    const call: ApiRequest = { method: "POST", path: `${jobPath(name)}/${action}`, json, signal: options.signal };
    return callOnce<NamedJob>(this.#api, retryPolicy, call, "versions");
  }

  /** If this fails, the id lets go of them after an hour. */
  async #release(holder: string, { files }: Job): Promise<void> {
    const keys = new Set(JSON.stringify(files).match(/(?<="sha256:)[0-9a-f]{64}/g));
    const signal = AbortSignal.timeout(releaseTimeoutMs);
    await forEachConcurrently([...keys], 4, (key) => releaseEntry(this.#api, holder, key, { signal })).catch(() => {});
  }
}

import { isAppName } from "../model/ids.ts";
import { limits } from "../model/limits.ts";
import { isSecretName, secretNameRule } from "../model/secrets.ts";
import { CacheClient, fileKeys } from "./cache-client.ts";
import type { CallOptions } from "./connection.ts";
import { appPath, CreelApi, containerPath, segment } from "./creel-api.ts";
import type {
  App,
  AppFilter,
  ClusterNode,
  Container,
  ContainerFilter,
  ContainerStats,
  CreelClientOptions,
  Exec,
  ExecOptions,
  FailureGroup,
  FileOptions,
  Job,
  LogFile,
  LogOptions,
  NewToken,
  Plan,
  Queue,
  RolloutOptions,
  RolloutResult,
  Secret,
  Space,
  StatsHistory,
  SubmitOptions,
  Token,
  WaitOptions,
  Why,
} from "./creel-types.ts";
import { CreelError, refuseUnknownKeys, unlessNotFound } from "./errors.ts";
import { JobsClient } from "./jobs-client.ts";
import { listLogs, readLog } from "./logs.ts";
import { OutputsClient } from "./outputs-client.ts";
import { pause, RetryPolicy } from "./retry-policy.ts";
import { waitForRollout } from "./rollouts.ts";
import { callOnce, newId, resolveName } from "./shared-calls.ts";
import { type ApiRequest, isRecord } from "./transport.ts";
import { UsageClient } from "./usage-client.ts";

const waitKeys = ["signal", "maxOutageMs"];
const containersPerPage = 10_000;

/** A wrong name may be a value, which must stay out of URLs and messages. */
function secretPath(name: string): string {
  if (typeof name === "string" && isSecretName(name)) return `secrets/${name}`;
  throw new CreelError("invalid", `a secret's name ${secretNameRule}`);
}

/** A client for Creel's own API. Wherever it takes an application's id, its last number or its name will do. */
export class CreelClient {
  readonly cache: CacheClient;
  readonly jobs: JobsClient;
  readonly outputs: OutputsClient;
  readonly usage: UsageClient;
  readonly #api: CreelApi;

  constructor(options: CreelClientOptions) {
    this.#api = new CreelApi(options);
    this.cache = new CacheClient(this.#api);
    this.jobs = new JobsClient(this.#api);
    this.outputs = new OutputsClient(this.#api);
    this.usage = new UsageClient(this.#api);
  }

  /** Reserves an id, for a caller that may have to repeat `submit`. */
  newId(options: CallOptions = {}): Promise<string> {
    return newId(this.#api, options);
  }

  /** The first half of `submit`: has the cache hold the local files for this id, and returns the job with their keys. */
  async upload(id: string, job: Job, options: FileOptions = {}): Promise<Job> {
    refuseUnknownKeys("upload's options", options, fileKeys);
    return this.#upload(id, job, options, new RetryPolicy(options));
  }

  /** Resolves once the job is stored. After a first answer it rides out a restart, and starts nothing twice. */
  async submit(job: Job, options: SubmitOptions = {}): Promise<App> {
    refuseUnknownKeys("submit's options", options, ["id", "maxOutageMs", ...fileKeys]);
    const { signal } = options;
    const retryPolicy = new RetryPolicy(options);
    const id = options.id ?? (await retryPolicy.call(() => this.newId({ signal })));
    const path = appPath(id);
    const json = await this.#upload(id, job, options, retryPolicy);
    return retryPolicy.call(() => this.#app({ method: "PUT", path, json, signal }));
  }

  /** Where the job would land now. It runs nothing and uploads nothing. */
  async plan(job: Job, options: FileOptions = {}): Promise<Plan> {
    const { signal } = options;
    const json = job?.reuse && job.files ? await this.#withKeys(job, options) : job;
    return this.#api.json<Plan>({ method: "POST", path: "plans", json, repeatable: true, signal }, "placements");
  }

  /** Submits an application's job again. With `failed`, the instances that succeeded do not run, and keep their outputs. */
  async rerun(id: string, options: WaitOptions & { failed?: boolean; id?: string } = {}): Promise<App> {
    refuseUnknownKeys("rerun's options", options, ["failed", "id", ...waitKeys]);
    const { failed, signal } = options;
    const retryPolicy = new RetryPolicy(options);
    // A name would mean the new application by the time of a second try.
    const path = `${appPath((await retryPolicy.call(() => this.get(id, { signal }))).id)}/reruns`;
    const json = { id: options.id ?? (await retryPolicy.call(() => this.newId({ signal }))), failed };
    return retryPolicy.call(() => this.#app({ method: "POST", path, json, repeatable: true, signal }));
  }

  /** The instances of a batch job that have failed for good, by their cause. */
  async failures(id: string, { signal }: CallOptions = {}): Promise<FailureGroup[]> {
    return this.#api.list({ method: "GET", path: `${appPath(id)}/failures`, signal }, "groups");
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<App> {
    return this.#app({ method: "GET", path: appPath(id), signal });
  }

  /** The newest first. */
  async list(filter: AppFilter = {}, { signal }: CallOptions = {}): Promise<App[]> {
    refuseUnknownKeys("a filter", filter, ["states", "user", "queue", "name", "tag", "since", "limit"]);
    const { states, limit = 100, ...rest } = filter;
    // An invalid date has no JSON, and is left for the server to refuse.
    const since = rest.since instanceof Date ? String(rest.since.toJSON()) : rest.since;
    const apps: App[] = [];
    let cursor: string | undefined;
    do {
      const query = { ...rest, state: states, since, cursor, limit: Math.min(limit - apps.length, limits.listedApps) };
      const call: ApiRequest = { method: "GET", path: "apps", query, signal };
      const page = await this.#api.json<{ apps: App[]; next: string | null }>(call, "apps");
      apps.push(...page.apps);
      cursor = page.next ?? undefined;
    } while (cursor !== undefined && apps.length < limit);
    return apps;
  }

  /** Yields the application now, and again when it has changed, up to its end. Quick changes may come as one. */
  async *watch(id: string, options: WaitOptions = {}): AsyncIterable<App> {
    refuseUnknownKeys("the options", options, waitKeys);
    const { signal } = options;
    const retryPolicy = new RetryPolicy(options);
    let app = await retryPolicy.call(() => this.get(id, { signal }));
    yield app;
    while (app.finishedAt === null) {
      // A large job changes all the time, and each look at it costs the server more.
      if (app.containers > 10) await pause(Math.min(250, app.containers), signal);
      // The reason for a wait can change with no new revision.
      const waitSeconds = app.reason === null ? 20 : 1;
      const query = { afterRevision: app.revision, waitSeconds };
      const call: ApiRequest = {
        method: "GET",
        path: appPath(app.id),
        query,
        timeoutMs: (waitSeconds + 20) * 1000,
        signal,
      };
      const before = app;
      app = await retryPolicy.call(() => this.#app(call));
      if (app.revision !== before.revision || app.diagnostics !== before.diagnostics) yield app;
    }
  }

  /** Returns the application once it has ended, however it ended. For a deadline, pass `AbortSignal.timeout(ms)`. */
  async wait(id: string, options: WaitOptions = {}): Promise<App> {
    let latest: App | undefined;
    for await (latest of this.watch(id, options));
    return latest as App;
  }

  /** Returns the application once it has ended. One that had ended already keeps its state. */
  async kill(id: string, options: WaitOptions = {}): Promise<App> {
    refuseUnknownKeys("the options", options, waitKeys);
    const path = `${await this.#fixedPath(id, options.signal)}/kill`;
    const app = await this.#app({ method: "POST", path, repeatable: true, signal: options.signal });
    return app.finishedAt === null ? this.wait(app.id, options) : app;
  }

  /** Sets a service's number of instances, and does not wait for them. */
  async scale(id: string, instances: number, { signal }: CallOptions = {}): Promise<App> {
    const path = `${appPath(isAppName(id) ? await this.#serviceId(id, signal) : id)}/scale`;
    return this.#app({ method: "POST", path, json: { instances }, repeatable: true, signal });
  }

  /** Begins to replace a service's instances, or the one with that `index`. A repeated request restarts nothing twice. */
  async restart(id: string, options: WaitOptions & { index?: number } = {}): Promise<App> {
    refuseUnknownKeys("restart's options", options, ["index", ...waitKeys]);
    const { index, signal } = options;
    const retryPolicy = new RetryPolicy(options);
    const path = `${appPath(await retryPolicy.call(() => this.#serviceId(id, signal)))}/restart`;
    return callOnce<App>(this.#api, retryPolicy, { method: "POST", path, json: { index }, signal }, "revision");
  }

  /**
   * Takes the application as a deploy, a rollback, a promotion or a restart has returned it, and waits until that has ended or
   * needs a promotion. A deploy that fails is waited for until it is rolled back.
   */
  waitForRollout(app: App, options: RolloutOptions = {}): Promise<RolloutResult> {
    return waitForRollout(this, app, options);
  }

  async why(id: string, { signal }: CallOptions = {}): Promise<Why> {
    return this.#api.json<Why>({ method: "GET", path: `${appPath(id)}/why`, signal }, "waiting");
  }

  /** Its job, which `submit` takes again. Only its owner and admins may read it. */
  async spec(id: string, { signal }: CallOptions = {}): Promise<Job> {
    return this.#api.json<Job>({ method: "GET", path: `${appPath(id)}/spec`, signal }, "resources");
  }

  /** In the order in which they were placed. Every attempt of every instance has one. */
  async containers(id: string, filter: ContainerFilter = {}, { signal }: CallOptions = {}): Promise<Container[]> {
    refuseUnknownKeys("a filter", filter, ["after", "live", "limit"]);
    return this.#pagesOfContainers(`${await this.#fixedPath(id, signal)}/containers`, filter, signal);
  }

  /** The CPU and memory that its live containers use now. */
  async stats(
    id: string,
    filter: Omit<ContainerFilter, "live"> = {},
    { signal }: CallOptions = {},
  ): Promise<ContainerStats[]> {
    refuseUnknownKeys("a filter", filter, ["after", "limit"]);
    return this.#pagesOfContainers(`${await this.#fixedPath(id, signal)}/stats`, filter, signal);
  }

  /** The same for one running container, over the last 10 minutes. */
  async statsHistory(containerId: string, { signal }: CallOptions = {}): Promise<StatsHistory> {
    const path = `${containerPath(containerId)}/stats`;
    return this.#api.json<StatsHistory>({ method: "GET", path, signal }, "samples");
  }

  /** Runs a command inside a running container, and resolves when it has started. */
  async exec(containerId: string, options: ExecOptions = {}): Promise<Exec> {
    refuseUnknownKeys("exec's options", options, ["command", "terminal", "signal"]);
    const { signal, ...json } = options;
    const { openExec } = await import("./exec.ts");
    // A ticket that is never used starts nothing.
    const call: ApiRequest = { method: "POST", path: `${containerPath(containerId)}/execs`, repeatable: true };
    const { ticket } = await this.#api.json<{ ticket: string }>({ ...call, json, signal }, "ticket");
    return openExec(this.#api.activeRoute(`execs/${segment("a ticket", ticket)}`), signal);
  }

  async logFiles(containerId: string, { signal }: CallOptions = {}): Promise<LogFile[]> {
    return listLogs(this.#api, containerId, signal);
  }

  /** The bytes of one log file. After a lost connection it resumes, with none lost or repeated. */
  async *logs(containerId: string, options: LogOptions = {}): AsyncIterable<Uint8Array> {
    refuseUnknownKeys("logs' options", options, ["file", "offset", "follow", "onGap", ...waitKeys]);
    yield* readLog(this.#api, containerId, options);
  }

  async nodes({ signal }: CallOptions = {}): Promise<ClusterNode[]> {
    return this.#api.list({ method: "GET", path: "nodes", signal }, "nodes");
  }

  /** Moves the node's services elsewhere, lets its batch work finish, and gives it no more. It does not wait. */
  drainNode(name: string, options: CallOptions = {}): Promise<ClusterNode> {
    return this.#changeNode(name, "drain", options);
  }

  /** Gives the node no new work, and leaves what it has. */
  freezeNode(name: string, options: CallOptions = {}): Promise<ClusterNode> {
    return this.#changeNode(name, "freeze", options);
  }

  activateNode(name: string, options: CallOptions = {}): Promise<ClusterNode> {
    return this.#changeNode(name, "activate", options);
  }

  /** Forgets a node whose machine is gone for good. `force` gives up the containers that it still has. */
  async removeNode(name: string, options: CallOptions & { force?: boolean } = {}): Promise<ClusterNode> {
    refuseUnknownKeys("the options", options, ["force", "signal"]);
    const { force, signal } = options;
    const path = `nodes/${segment("a node's name", name)}`;
    return this.#api.json<ClusterNode>({ method: "DELETE", path, query: { force }, signal }, "rack");
  }

  async queues({ signal }: CallOptions = {}): Promise<Queue[]> {
    return this.#api.list({ method: "GET", path: "queues", signal }, "queues");
  }

  /** Makes the server read its configuration file again, and returns the queues. A refusal changes nothing. */
  async reloadConfig({ signal }: CallOptions = {}): Promise<Queue[]> {
    return this.#api.list({ method: "POST", path: "config/reload", repeatable: true, signal }, "queues");
  }

  async tokens({ signal }: CallOptions = {}): Promise<Token[]> {
    return this.#api.list({ method: "GET", path: "tokens", signal }, "tokens");
  }

  /** The secret, in `token`, is never shown again. `expires` is a duration, such as "90d". */
  async createToken(
    holder: { user: string; role?: Token["role"]; expires?: string },
    { signal }: CallOptions = {},
  ): Promise<NewToken> {
    return this.#api.json<NewToken>({ method: "POST", path: "tokens", json: holder, signal }, "token");
  }

  async revokeToken(id: string, { signal }: CallOptions = {}): Promise<void> {
    const path = `tokens/${segment("a token's id", id)}`;
    await this.#api.json<{ id: string }>({ method: "DELETE", path, signal }, "id");
  }

  /** How much you keep on the server, and how much more you may. An admin gets every user's figures. */
  async space({ signal }: CallOptions = {}): Promise<Space> {
    return this.#api.json<Space>({ method: "GET", path: "space", signal }, "users");
  }

  /** The names of your secrets. Nothing gives a value. */
  async secrets({ signal }: CallOptions = {}): Promise<Secret[]> {
    return this.#api.list({ method: "GET", path: "secrets", signal }, "secrets");
  }

  /** Containers that start from now on get this value. */
  async setSecret(name: string, value: string | Uint8Array, { signal }: CallOptions = {}): Promise<Secret> {
    if (typeof value !== "string" && !(value instanceof Uint8Array))
      throw new CreelError("invalid", "a secret's value must be a string or a Uint8Array");
    const headers = { "content-type": "application/octet-stream" };
    const call: ApiRequest = { method: "PUT", path: secretPath(name), headers, body: Buffer.from(value), signal };
    return this.#api.json<Secret>(call, "updatedAt");
  }

  async removeSecret(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#api.json<{ name: string }>({ method: "DELETE", path: secretPath(name), signal }, "name");
  }

  async #pagesOfContainers<T extends { number: number }>(
    path: string,
    { after, live, limit = Number.POSITIVE_INFINITY }: ContainerFilter,
    signal: AbortSignal | undefined,
  ): Promise<T[]> {
    const containers: T[] = [];
    for (;;) {
      const wanted = Math.min(limit - containers.length, containersPerPage);
      const query = { after: containers.at(-1)?.number ?? after, live, limit: wanted };
      const page = await this.#api.list<T>({ method: "GET", path, query, signal }, "containers");
      containers.push(...page);
      if (page.length < wanted || containers.length >= limit) return containers;
    }
  }

  async #fixedPath(id: string, signal: AbortSignal | undefined): Promise<string> {
    return appPath(await resolveName(this.#api, id, { signal }));
  }

  /** As the server reads a name for a change to a service: an application that has ended does not hide a named job's. */
  async #serviceId(idOrName: string, signal: AbortSignal | undefined): Promise<string> {
    const { id, finishedAt } = await this.get(idOrName, { signal });
    if (finishedAt === null || !isAppName(idOrName)) return id;
    const job = await this.jobs.get(idOrName, { signal }).catch(unlessNotFound);
    return job?.app?.id ?? id;
  }

  #app(call: ApiRequest): Promise<App> {
    return this.#api.json<App>(call, "revision");
  }

  async #upload(id: string, job: Job, options: FileOptions, retryPolicy: RetryPolicy): Promise<Job> {
    if (!isRecord(job)) throw new CreelError("invalid", 'a job is an object, such as { command: "echo hello" }');
    if (!job.files) return job;
    const { Uploads } = await import("./uploads.ts");
    return Uploads.run(this.#api, options, retryPolicy, (uploads) => uploads.forJob(id, job));
  }

  async #withKeys(job: Job, options: FileOptions): Promise<Job> {
    const { Uploads } = await import("./uploads.ts");
    return Uploads.run(this.#api, options, new RetryPolicy(options), (uploads) => uploads.forPlan(job));
  }

  async #changeNode(name: string, action: string, { signal }: CallOptions): Promise<ClusterNode> {
    const path = `nodes/${segment("a node's name", name)}/${action}`;
    return this.#api.json<ClusterNode>({ method: "POST", path, repeatable: true, signal }, "rack");
  }
}

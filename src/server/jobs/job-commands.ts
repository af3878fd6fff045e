import { changesBetween, jobOfDefinition } from "../../config/job/job-definition.ts";
import type { Cluster } from "../../core/cluster.ts";
import type { Job } from "../../core/jobs/job.ts";
import { viewOfJob } from "../../core/jobs/view.ts";
import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { exposeOf, type JobDefinition } from "../../model/job.ts";
import { isActive } from "../../model/rollout.ts";
import { wordsOfSearch } from "../../model/search.ts";
import type { JobFilter, JobView } from "../../model/views.ts";
import { requireBelowAppLimit } from "../apps/backlog-limit.ts";
import { remember, unlessRepeated } from "../apps/repeated-requests.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AdmissionControl } from "../net/admission-control.ts";
import type { Audit, Details } from "../observe/audit.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { DeployPlan, JobService, JobVersionView } from "../services.ts";
import type { ExposedPorts } from "../traffic/exposed-ports.ts";

const timesShown = 5;

export class JobCommands implements JobService {
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #admissionControl: AdmissionControl;
  readonly #secrets: Secrets;
  readonly #exposedPorts: ExposedPorts;

  constructor(
    commitLoop: CommitLoop,
    audit: Audit,
    admissionControl: AdmissionControl,
    secrets: Secrets,
    exposedPorts: ExposedPorts,
  ) {
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#admissionControl = admissionControl;
    this.#secrets = secrets;
    this.#exposedPorts = exposedPorts;
  }

  list({ user, type, search, after = "", limit }: JobFilter): Promise<JobView[]> {
    const words = wordsOfSearch(search?.toLowerCase() ?? "");
    return this.#commitLoop.run((cluster) => {
      const inspector = cluster.inspect();
      const found = [...cluster.jobs.all].filter(
        ({ record }) =>
          record.name > after &&
          (user ?? record.user) === record.user &&
          (type ?? record.type) === record.type &&
          words.every((word) => [record.name, record.user].some((text) => text.toLowerCase().includes(word))),
      );
      const page = found.sort((a, b) => (a.record.name < b.record.name ? -1 : 1)).slice(0, limit);
      return page.map((job) => viewOfJob(job, inspector, 1));
    });
  }

  get(name: string): Promise<JobView> {
    return this.#commitLoop.run((cluster) => view(cluster, name));
  }

  find(name: string): Promise<JobView | undefined> {
    return this.#commitLoop.run((cluster) => cluster.jobs.find(name) && view(cluster, name));
  }

  version(caller: Caller, name: string, number: number, against?: number): Promise<JobVersionView> {
    return this.#commitLoop.run((cluster) => {
      const job = managed(cluster, caller, name);
      const written = (version: number) => {
        const definition = job.definition(version);
        if (!definition) throw new Rejection("notFound", `${name} has no version ${version}, or no longer keeps it`);
        return jobOfDefinition(name, definition);
      };
      const other = against ?? job.record.versions.findLast((each) => each.number < number)?.number ?? null;
      return {
        job: written(number),
        against: other,
        changes: other === null ? [] : changesBetween(written(other), written(number)),
      };
    });
  }

  plan({ user }: Caller, name: string, given: JobDefinition): Promise<DeployPlan> {
    return this.#withPortOf(user, name, given, (cluster) => {
      const definition = cluster.jobs.check(user, name, given);
      this.#secrets.resolve(user, definition.spec.launch);
      const job = cluster.jobs.find(name);
      const isUnchanged = cluster.jobs.isDeployed(name, definition);
      const running = job?.record.type === "service" && !job.app?.record.outcome ? job.app : undefined;
      const replaced = [...(running?.containers ?? [])].filter(
        (each) => running?.generationOf(each) !== definition.spec.generation && !each.superseded,
      );
      return {
        version: job?.record.version ?? null,
        isUnchanged,
        changes: job ? changesBetween(jobOfDefinition(name, asItRuns(job)), jobOfDefinition(name, definition)) : [],
        replaces: isUnchanged ? 0 : Math.min(replaced.length, Number(definition.instances) || replaced.length),
        isRunning: running !== undefined,
      };
    });
  }

  deploy(
    caller: Caller,
    name: string,
    definition: JobDefinition,
    requestId?: string,
  ): Promise<{ job: JobView; isChanged: boolean }> {
    const deployed = this.#withPortOf(caller.user, name, definition, (cluster) => {
      const known = cluster.jobs.find(name);
      // The version may have failed since the first request, and would then be deployed a second time.
      if (requestId && known?.record.user === caller.user && known.record.requestIds?.includes(requestId))
        return { job: view(cluster, name), isChanged: true };
      if (!known?.app) requireBelowAppLimit(cluster, caller.user, this.#admissionControl);
      this.#secrets.resolve(caller.user, definition.spec.launch);
      const isChanged = cluster.jobs.deploy(caller.user, name, definition);
      if (isChanged) remember(cluster.jobs.named(name).record, requestId);
      return { job: view(cluster, name), isChanged };
    });
    return this.#audit.record(
      caller,
      "job.deploy",
      { job: name },
      deployed,
      ({ job, isChanged }) => isChanged && { version: job.version },
    );
  }

  rollBack(caller: Caller, name: string, version?: number, requestId?: string): Promise<JobView> {
    const portWanted = (cluster: Cluster) => {
      const job = managed(cluster, caller, name);
      const definition = job.definition(version ?? cluster.jobs.previousVersion(job) ?? 0);
      return definition && exposeOf(cluster.jobs.check(job.record.user, name, definition));
    };
    const rollBack = ({ jobs }: Cluster) => {
      const job = jobs.named(name);
      const definition = job.definition(version ?? jobs.previousVersion(job) ?? 0);
      // Nothing may stand in the way of calling a deploy off.
      if (definition && !isActive(job.app?.record.rollout))
        this.#secrets.resolve(job.record.user, definition.spec.launch);
      jobs.rollBack(name, version, caller.user);
    };
    return this.#change(caller, name, requestId, "job.rollback", { version }, rollBack, portWanted);
  }

  promote(caller: Caller, name: string, requestId?: string): Promise<JobView> {
    return this.#change(caller, name, requestId, "job.promote", {}, ({ jobs }) => jobs.promote(name));
  }

  run(caller: Caller, name: string, requestId?: string): Promise<JobView> {
    return this.#change(caller, name, requestId, "job.run", {}, ({ jobs }) => jobs.run(name));
  }

  pause(caller: Caller, name: string, requestId?: string): Promise<JobView> {
    return this.#change(caller, name, requestId, "job.pause", {}, ({ jobs }) => jobs.pause(name));
  }

  resume(caller: Caller, name: string, requestId?: string): Promise<JobView> {
    return this.#change(caller, name, requestId, "job.resume", {}, ({ jobs }) => jobs.resume(name));
  }

  remove(caller: Caller, name: string): Promise<JobView> {
    const removed = this.#commitLoop.run((cluster) => {
      managed(cluster, caller, name);
      const last = view(cluster, name);
      cluster.jobs.remove(name, caller.user);
      return last;
    });
    return this.#audit.record(caller, "job.remove", { job: name }, removed, ({ user }) => ({ owner: user }));
  }

  #withPortOf<T>(user: string, name: string, definition: JobDefinition, step: (cluster: Cluster) => T): Promise<T> {
    const portWanted = ({ jobs }: Cluster) => exposeOf(jobs.check(user, name, definition));
    return this.#run(step, exposeOf(definition) === undefined ? undefined : portWanted);
  }

  /** A port is opened before the step, but only one that the core allows. A refusal of the core's is left to the step. */
  async #run<T>(step: (cluster: Cluster) => T, portWanted?: (cluster: Cluster) => number | undefined): Promise<T> {
    const port = portWanted && (await this.#commitLoop.run(portWanted).catch(() => undefined));
    return this.#exposedPorts.holding(port, () => this.#commitLoop.run(step));
  }

  #change(
    caller: Caller,
    name: string,
    requestId: string | undefined,
    action: string,
    details: Details,
    change: (cluster: Cluster) => void,
    portWanted?: (cluster: Cluster) => number | undefined,
  ): Promise<JobView> {
    const changed = this.#run((cluster) => {
      const job = managed(cluster, caller, name);
      if (unlessRepeated(job.record, requestId, () => change(cluster))) job.store();
      return view(cluster, name);
    }, portWanted);
    return this.#audit.record(caller, action, { job: name, ...details }, changed, ({ user }) => ({ owner: user }));
  }
}

function view(cluster: Cluster, name: string): JobView {
  return viewOfJob(cluster.jobs.named(name), cluster.inspect(), timesShown);
}

function managed(cluster: Cluster, caller: Caller, name: string): Job {
  const job = cluster.jobs.named(name);
  if (authorize(caller, "job.manage", job.record)) return job;
  throw new Rejection(
    "forbidden",
    `user ${caller.user} may neither change ${name} nor read its versions; it belongs to ${job.record.user}`,
  );
}

/** With what `creel scale` and the like have changed since. */
function asItRuns({ record, current, app }: Job): JobDefinition {
  if (record.type !== "service" || !app || isActive(app.record.rollout)) return current;
  const { queue, priority, perNode, progress } = app.record;
  return { ...current, queue, priority, instances: perNode ? "per-node" : progress.instances };
}

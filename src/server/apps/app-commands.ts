import { toSubmission } from "../../config/job/job.ts";
import { jobOf } from "../../config/job/job-of.ts";
import type { Cluster } from "../../core/cluster.ts";
import { dependenciesOf, type JobSpec, type Submission } from "../../model/application.ts";
import { authorize, requireAccess } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { Validated } from "../../model/launch-validation.ts";
import { type IdHistory, requireIssuedSinceRestore } from "../../model/restores.ts";
import type { AppView, Plan } from "../../model/views.ts";
import type { Database } from "../../storage/state/tables.ts";
import { present } from "../../util/errors.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AdmissionControl } from "../net/admission-control.ts";
import type { Audit, Details } from "../observe/audit.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { AppCommandService, SubmitOptions, SubmitResult } from "../services.ts";
import type { AppQueries } from "./app-queries.ts";
import { requireBelowAppLimit } from "./backlog-limit.ts";
import { checkDependencies } from "./dependencies.ts";
import { type EarlierResults, findReused, findSucceeded, reuseKeyFor } from "./earlier-results.ts";
import { unlessRepeated } from "./repeated-requests.ts";

/** With a kill, these are the changes that a queue's admins may make to other users' applications. */
const forQueueAdmins = ["app.move", "app.priority"];

const reuses = ({ workload }: Submission): boolean => workload.kind === "batch" && workload.reuses === true;

export class AppCommands implements AppCommandService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #audit: Audit;
  readonly #queries: AppQueries;
  readonly #admissionControl: AdmissionControl;
  readonly #ids: IdHistory;
  readonly #secrets: Secrets;
  readonly #outputs: Outputs;
  /** Submissions of one id run one at a time, so that each sees what the one before it did. */
  readonly #submitting = new KeyedMutex();

  constructor(
    commitLoop: CommitLoop,
    db: Database,
    queries: AppQueries,
    audit: Audit,
    admissionControl: AdmissionControl,
    ids: IdHistory,
    secrets: Secrets,
    outputs: Outputs,
  ) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#audit = audit;
    this.#queries = queries;
    this.#admissionControl = admissionControl;
    this.#ids = ids;
    this.#secrets = secrets;
    this.#outputs = outputs;
  }

  issueId({ user, role }: Caller): Promise<string> {
    return this.#commitLoop.run((cluster) => {
      requireBelowAppLimit(cluster, user, this.#admissionControl);
      // Without tokens a name is only a claim, and clients often give it in just one of the two calls.
      return cluster.issueId(role === "anyone" ? null : user, user);
    });
  }

  /**
   * For an application that the server submits in this same step. A client may use an id that was never issued, and
   * its submission is not in the core while the store is being asked about that id. Such an id is passed over.
   */
  unusedId(cluster: Cluster): string {
    for (;;) {
      const id = cluster.issueId();
      if (!this.#submitting.isLocked(id)) return id;
    }
  }

  submit(
    caller: Caller,
    submission: Validated<Submission>,
    options: SubmitOptions & { earlier?: { app: AppView; spec: JobSpec } } = {},
  ): Promise<SubmitResult> {
    const { id, queue, name } = submission;
    const { earlier, ...rest } = options;
    const needsOutputs = earlier !== undefined || reuses(submission) || dependenciesOf(submission).length > 0;
    const admit = async () => {
      const results = needsOutputs ? await this.#earlierResults(caller, submission, earlier) : undefined;
      return this.#admit(caller, results ? { ...submission, ...results } : submission, rest);
    };
    const submitted = this.#submitting.take(id, () => (needsOutputs ? this.#outputs.whileKept(admit) : admit()));
    const details = { app: id, queue: queue || undefined, name };
    const describe = (result: SubmitResult) => result.created && { queue: result.queue ?? details.queue };
    return this.#audit.record(caller, "app.submit", details, submitted, describe);
  }

  async rerun(caller: Caller, originalId: string, id: string, onlyFailed: boolean): Promise<SubmitResult> {
    const earlier = await this.#queries.spec(caller, originalId);
    const { app, spec } = earlier;
    if (!authorize(caller, "app.actAs", app))
      throw new Rejection("forbidden", `only ${app.user} may run ${app.id} again; \`creel spec\` gives you its job`);
    const submission = toSubmission(jobOf(app, spec), id, caller.user);
    const { failure } = await checkDependencies(caller, submission, this.#queries, this.#outputs);
    if (failure)
      throw new Rejection(
        "conflict",
        `${app.id} cannot be run again as it is, because ${failure}; write it out with \`creel spec\`, and name that one's rerun there`,
      );
    if (!onlyFailed) return this.submit(caller, submission);
    if (app.workload.kind !== "batch" || app.perNode)
      throw new Rejection(
        "invalid",
        `${app.id} has no numbered batch instances, so it can only be run again as a whole`,
      );
    if (app.finishedAt === null) throw new Rejection("conflict", `${app.id} has not ended; wait for it, or kill it`);
    if (app.state === "succeeded") throw new Rejection("conflict", `${app.id} has succeeded, so nothing has failed`);
    return this.submit(caller, submission, { earlier });
  }

  async plan(caller: Caller, given: Submission): Promise<Plan> {
    const { failure } = await checkDependencies(caller, given, this.#queries, this.#outputs);
    if (failure) throw new Rejection("conflict", `the job would fail at once, because ${failure}`);
    const submission = { ...given, ...(await this.#earlierResults(caller, given)) };
    return this.#commitLoop.run((cluster) => {
      this.#secrets.resolve(submission.user, submission.launch);
      return cluster.inspect().plan(submission);
    });
  }

  async kill(caller: Caller, id: string, note?: string): Promise<{ app: AppView; wasLive: boolean }> {
    const message = `killed by user ${caller.user}${note ? `: ${note}` : ""}`;
    const killed = this.#change(caller, id, "administer", (cluster) => cluster.kill(id, message));
    return this.#audit.record(
      caller,
      "app.kill",
      { app: id },
      killed,
      ({ app, wasLive }) => wasLive && { owner: app.user },
    );
  }

  scale(caller: Caller, id: string, instances: number): Promise<AppView> {
    return this.#changeLive(caller, id, "app.scale", { instances }, (cluster) => cluster.scale(id, instances));
  }

  restart(caller: Caller, id: string, index?: number, requestId?: string): Promise<AppView> {
    return this.#changeLive(caller, id, "app.restart", { index }, ({ ledger, services }) => {
      unlessRepeated(ledger.apps.get(id)?.record ?? {}, requestId, () => services.restart(id, index));
    });
  }

  move(caller: Caller, id: string, queue: string): Promise<AppView> {
    return this.#changeLive(caller, id, "app.move", { queue }, (cluster) => {
      const { apps, queues } = cluster.ledger;
      const isAsQueueAdmin = !authorize(caller, "app.modify", present(apps.get(id), "the application").record);
      // As in YARN, a queue's admin needs a right to the other queue too. The core asks whether the owner has one.
      if (isAsQueueAdmin && !authorize(caller, "queue.administer", queues.find(queue)))
        queues.admit(queue, caller.user);
      cluster.move(id, queue);
    });
  }

  setPriority(caller: Caller, id: string, priority: number): Promise<AppView> {
    return this.#changeLive(caller, id, "app.priority", { priority }, (cluster) => cluster.setPriority(id, priority));
  }

  setDeadline(caller: Caller, id: string, deadline: number): Promise<AppView> {
    return this.#changeLive(caller, id, "app.deadline", { deadline }, (cluster) => cluster.setDeadline(id, deadline));
  }

  async #earlierResults(
    caller: Caller,
    submission: Submission,
    earlier?: { app: AppView; spec: JobSpec },
  ): Promise<EarlierResults> {
    const secrets = reuses(submission) ? this.#secrets.list(caller) : undefined;
    if (!earlier) return secrets ? findReused(this.#db, submission, secrets) : {};
    const { app, spec } = earlier;
    // It throws if they have gone, and the new application would then lack them.
    await this.#outputs.totals(caller, app);
    // A secret that has changed makes two kinds of result, so neither is offered for reuse.
    const reuseKey = secrets && reuseKeyFor(submission, secrets) === spec.reuseKey ? spec.reuseKey : undefined;
    const results = await findSucceeded(this.#db, app, spec, this.#outputs.all(app.id));
    const { launch } = submission;
    const outputs =
      launch.outputs?.checkpoint === undefined ? launch.outputs : { ...launch.outputs, resumes: true as const };
    return { ...results, reuseKey, launch: { ...launch, outputs } };
  }

  async #admit(caller: Caller, submission: Submission, options: SubmitOptions): Promise<SubmitResult> {
    const { failOnWrongQueue, failWith } = options;
    const isFresh = this.#commitLoop.tell((cluster) => cluster.issued(submission.id));
    const existing = isFresh ? undefined : await this.#queries.find(submission.id);
    if (existing) return { created: false, owner: existing.user };
    requireIssuedSinceRestore(submission.id, this.#ids);
    const earlier = await checkDependencies(caller, submission, this.#queries, this.#outputs);
    const admitted = await this.#commitLoop.run((cluster) => {
      requireBelowAppLimit(cluster, submission.user, this.#admissionControl);
      // A schedule may have taken an id that was never issued, while the store was being asked about it.
      if (!earlier.isCurrent(cluster) || cluster.ledger.apps.has(submission.id)) return undefined;
      try {
        this.#secrets.resolve(submission.user, submission.launch);
        if (earlier.failure)
          cluster.submitRejected(submission, `it never ran, because ${earlier.failure}`, "dependencyFailed");
        else if (failWith === undefined) cluster.submit(submission);
        else cluster.submitRejected(submission, failWith);
      } catch (error) {
        if (!failOnWrongQueue || !(error instanceof Rejection) || error.code !== "unknownQueue") {
          // Or a mistyped queue would keep the job's files in the cache for an hour. The entries stay until the cache is full.
          if (error instanceof Rejection) cluster.cache.releaseUsedBy(submission.id, submission.user);
          throw error;
        }
        cluster.submitRejected(submission, error.message);
      }
      return { created: true, owner: submission.user, queue: cluster.ledger.apps.get(submission.id)?.record.queue };
    });
    return admitted ?? this.#admit(caller, submission, options);
  }

  async #change(
    caller: Caller,
    id: string,
    access: "administer" | "modify",
    change: (cluster: Cluster) => void,
  ): Promise<{ app: AppView; wasLive: boolean }> {
    const wasLive = await this.#commitLoop.run((cluster) => {
      const live = cluster.ledger.apps.get(id);
      if (!live) return false;
      requireAccess(caller, live.record, access);
      change(cluster);
      return true;
    });
    const app = await this.#queries.get(id);
    if (!wasLive) requireAccess(caller, app, access);
    // It was submitted between the two looks.
    return !wasLive && app.finishedAt === null ? this.#change(caller, id, access, change) : { app, wasLive };
  }

  /** An application that has ended, or is stopping, is a `conflict`. */
  #changeLive(
    caller: Caller,
    id: string,
    action: string,
    details: Details,
    change: (cluster: Cluster) => void,
  ): Promise<AppView> {
    const access = forQueueAdmins.includes(action) ? "administer" : "modify";
    const changed = this.#change(caller, id, access, change).then(({ app, wasLive }) => {
      if (!wasLive) throw new Rejection("conflict", `${id} has ended (${app.state}), and can no longer be changed`);
      return app;
    });
    return this.#audit.record(caller, action, { app: id, ...details }, changed, (app) => ({ owner: app.user }));
  }
}

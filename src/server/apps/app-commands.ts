import type { Cluster } from "../../core/cluster.ts";
import type { Submission } from "../../model/application.ts";
import { requireAccess } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { Validated } from "../../model/launch-validation.ts";
import { type IdHistory, requireIssuedSinceRestore } from "../../model/restores.ts";
import type { AppView, Plan } from "../../model/views.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AdmissionControl } from "../net/admission-control.ts";
import type { Audit, Details } from "../observe/audit.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { AppCommandService, SubmitOptions, SubmitResult } from "../services.ts";
import type { AppQueries } from "./app-queries.ts";
import { requireBelowAppLimit } from "./backlog-limit.ts";

export class AppCommands implements AppCommandService {
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #queries: AppQueries;
  readonly #admissionControl: AdmissionControl;
  readonly #ids: IdHistory;
  readonly #secrets: Secrets;
  /** Submissions of one id run one at a time, so that each sees what the one before it did. */
  readonly #submitting = new KeyedMutex();

  constructor(
    commitLoop: CommitLoop,
    queries: AppQueries,
    audit: Audit,
    admissionControl: AdmissionControl,
    ids: IdHistory,
    secrets: Secrets,
  ) {
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#queries = queries;
    this.#admissionControl = admissionControl;
    this.#ids = ids;
    this.#secrets = secrets;
  }

  issueId({ user, role }: Caller): Promise<string> {
    return this.#commitLoop.run((cluster) => {
      requireBelowAppLimit(cluster, this.#admissionControl);
      // Without tokens a name is only a claim, and clients often give it in just one of the two calls.
      return cluster.issueId(role === "anyone" ? null : user);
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

  submit(caller: Caller, submission: Validated<Submission>, options: SubmitOptions = {}): Promise<SubmitResult> {
    const { id, queue, name } = submission;
    const submitted = this.#submitting.take(id, () => this.#admit(submission, options));
    return this.#audit.record(caller, "app.submit", { app: id, queue, name }, submitted, ({ created }) => created);
  }

  plan(submission: Submission): Promise<Plan> {
    return this.#commitLoop.run((cluster) => {
      this.#secrets.resolve(submission.user, submission.launch);
      return cluster.inspect().plan(submission);
    });
  }

  async kill(caller: Caller, id: string, note?: string): Promise<{ app: AppView; wasLive: boolean }> {
    const message = `killed by user ${caller.user}${note ? `: ${note}` : ""}`;
    const killed = this.#change(caller, id, (cluster) => cluster.kill(id, message));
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

  move(caller: Caller, id: string, queue: string): Promise<AppView> {
    return this.#changeLive(caller, id, "app.move", { queue }, (cluster) => cluster.move(id, queue));
  }

  setPriority(caller: Caller, id: string, priority: number): Promise<AppView> {
    return this.#changeLive(caller, id, "app.priority", { priority }, (cluster) => cluster.setPriority(id, priority));
  }

  setDeadline(caller: Caller, id: string, deadline: number): Promise<AppView> {
    return this.#changeLive(caller, id, "app.deadline", { deadline }, (cluster) => cluster.setDeadline(id, deadline));
  }

  async #admit(submission: Submission, { failOnWrongQueue, failWith }: SubmitOptions): Promise<SubmitResult> {
    const isFresh = this.#commitLoop.tell((cluster) => cluster.issued(submission.id));
    const existing = isFresh ? undefined : await this.#queries.find(submission.id);
    if (existing) return { created: false, owner: existing.user };
    requireIssuedSinceRestore(submission.id, this.#ids);
    await this.#commitLoop.run((cluster) => {
      requireBelowAppLimit(cluster, this.#admissionControl);
      try {
        this.#secrets.resolve(submission.user, submission.launch);
        if (failWith === undefined) cluster.submit(submission);
        else cluster.submitRejected(submission, failWith);
      } catch (error) {
        if (!failOnWrongQueue || !(error instanceof Rejection) || error.code !== "unknownQueue") {
          // Or a mistyped queue would keep the job's files in the cache for an hour. The entries stay until the cache is full.
          if (error instanceof Rejection) cluster.cache.releaseUsedBy(submission.id, submission.user);
          throw error;
        }
        cluster.submitRejected(submission, error.message);
      }
    });
    return { created: true, owner: submission.user };
  }

  async #change(
    caller: Caller,
    id: string,
    change: (cluster: Cluster) => void,
  ): Promise<{ app: AppView; wasLive: boolean }> {
    const wasLive = await this.#commitLoop.run((cluster) => {
      const live = cluster.ledger.apps.get(id);
      if (!live) return false;
      requireAccess(caller, live.record, "modify");
      change(cluster);
      return true;
    });
    const app = await this.#queries.get(id);
    requireAccess(caller, app, "modify");
    // It was submitted between the two looks.
    return !wasLive && app.finishedAt === null ? this.#change(caller, id, change) : { app, wasLive };
  }

  /** An application that has ended, or is stopping, is a `conflict`. */
  #changeLive(
    caller: Caller,
    id: string,
    action: string,
    details: Details,
    change: (cluster: Cluster) => void,
  ): Promise<AppView> {
    const changed = this.#change(caller, id, change).then(({ app, wasLive }) => {
      if (!wasLive) throw new Rejection("conflict", `${id} has ended (${app.state}), and can no longer be changed`);
      return app;
    });
    return this.#audit.record(caller, action, { app: id, ...details }, changed, (app) => ({ owner: app.user }));
  }
}

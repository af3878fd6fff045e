import type { Cluster } from "../../core/cluster.ts";
import { type AppRecord, anywhere } from "../../model/application.ts";
import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { parseAppId } from "../../model/ids.ts";
import type { Validated } from "../../model/launch-validation.ts";
import { frameworkIdOf, type Task, type TaskQuestion, type TaskRefusal } from "../../model/mesos.ts";
import { noResources, type Resources } from "../../model/resources.ts";
import type { Tokens } from "../auth/tokens.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AdmissionControl } from "../net/admission-control.ts";
import type { Audit } from "../observe/audit.ts";
import type {
  AppQueryService,
  FrameworkListener,
  FrameworkRef,
  FrameworkService,
  SubscribeRequest,
} from "../services.ts";
import type { AppCommands } from "./app-commands.ts";
import { requireBelowAppLimit } from "./backlog-limit.ts";

export class FrameworkCalls implements FrameworkService {
  readonly #commitLoop: CommitLoop;
  readonly #apps: AppQueryService;
  readonly #commands: AppCommands;
  readonly #tokens: Tokens;
  readonly #audit: Audit;
  readonly #admissionControl: AdmissionControl;
  readonly #sessions = new Map<string, { caller: Caller; appId: string; listener: FrameworkListener }>();

  constructor(
    commitLoop: CommitLoop,
    apps: AppQueryService,
    commands: AppCommands,
    tokens: Tokens,
    audit: Audit,
    admissionControl: AdmissionControl,
  ) {
    this.#commitLoop = commitLoop;
    this.#apps = apps;
    this.#commands = commands;
    this.#tokens = tokens;
    this.#audit = audit;
    this.#admissionControl = admissionControl;
    commitLoop.on("committed", ({ notices }) => {
      for (const notice of notices) this.#sessions.get(notice.session)?.listener.hear(notice);
    });
    commitLoop.on("reset", () => this.hangUpAll());
    const hangUpRefused = (): void => {
      for (const [session, { caller, listener }] of this.#sessions) {
        const refusal = tokens.refusalOf(caller);
        if (!refusal) continue;
        this.disconnect(session);
        listener.hangUp(refusal.message);
      }
    };
    tokens.on("ended", hangUpRefused);
    commitLoop.on("reconfigured", hangUpRefused);
  }

  get outage(): Rejection | undefined {
    return this.#commitLoop.refusal;
  }

  async subscribe(caller: Caller, subscribeRequest: SubscribeRequest, listener: FrameworkListener): Promise<string> {
    const { frameworkId, name, queue, workload, subscription } = subscribeRequest;
    const earlier = frameworkId === undefined ? undefined : await this.#lastHolderOf(frameworkId);
    const subscribed = this.#commitLoop.run((cluster) => {
      // It may have happened while the request's body was on its way.
      this.#tokens.refresh(caller);
      const holder = frameworkId === undefined ? undefined : (cluster.mesos.recordOf(frameworkId) ?? earlier);
      let appId: string;
      if (holder && cluster.mesos.sessionOf(holder.id) !== undefined) {
        appId = readmit(cluster, caller, holder.id, subscribeRequest);
      } else {
        if (frameworkId !== undefined) requireFreeId(caller, workload.frameworkId, holder);
        requireBelowAppLimit(cluster, caller.user, this.#admissionControl);
        appId = submitFramework(cluster, this.#commands, caller, subscribeRequest);
      }
      cluster.mesos.subscribe(appId, workload, subscription);
      this.#sessions.set(subscription.session, { caller, appId, listener });
      return appId;
    });
    const known = earlier?.outcome ? undefined : earlier?.id;
    const action = known === undefined ? "app.submit" : "framework.resubscribe";
    return this.#audit.record(caller, action, { app: known, queue: queue || undefined, name }, subscribed, (app) => ({
      app,
    }));
  }

  appIdOf(frameworkId: string): string {
    const record = this.#commitLoop.tell(({ mesos }) => mesos.recordOf(frameworkId));
    if (!record) throw noSuchFramework();
    return record.id;
  }

  isConnected(appId: string): boolean {
    return this.#commitLoop.tell(({ mesos }) => typeof mesos.sessionOf(appId) === "string");
  }

  disconnect(session: string): void {
    const appId = this.#sessions.get(session)?.appId;
    this.#sessions.delete(session);
    if (appId !== undefined && this.#commitLoop.isServing)
      this.#commitLoop.run(({ mesos }) => mesos.disconnect(appId, session)).catch(() => {});
  }

  /** For a server that stops serving. That is not the frameworks' doing, so no failover timeout starts. */
  hangUpAll(): void {
    const sessions = [...this.#sessions.values()];
    this.#sessions.clear();
    for (const { listener } of sessions) listener.hangUp();
  }

  listenerOf(ref: FrameworkRef): FrameworkListener {
    return this.#commitLoop.tell((cluster) => this.#admit(cluster, ref));
  }

  accept(ref: FrameworkRef, offerIds: string[], tasks: Validated<Task>[], refuseMs: number): Promise<TaskRefusal[]> {
    const accepted = this.#run(ref, ({ mesos }) => mesos.accept(ref.appId, offerIds, tasks, refuseMs));
    if (tasks.length === 0) return accepted;
    const details = { app: ref.appId, tasks: tasks.map(({ id }) => id).join() };
    return this.#audit.record(ref.caller, "task.launch", details, accepted, ({ length }) => ({ refused: length }));
  }

  revive(ref: FrameworkRef): Promise<void> {
    return this.#run(ref, ({ mesos }) => mesos.revive(ref.appId));
  }

  request(ref: FrameworkRef, size: Resources | undefined): Promise<void> {
    return this.#run(ref, ({ mesos }) => mesos.request(ref.appId, size));
  }

  suppress(ref: FrameworkRef): Promise<void> {
    return this.#run(ref, ({ mesos }) => mesos.suppress(ref.appId));
  }

  kill(ref: FrameworkRef, task: TaskQuestion, graceMs?: number): Promise<boolean> {
    const killed = this.#run(ref, ({ mesos }) => {
      const wasLive = mesos.kill(ref.appId, task.taskId, graceMs);
      if (!wasLive) mesos.reconcileTasks(ref.appId, [task]);
      return wasLive;
    });
    const details = { app: ref.appId, task: task.taskId };
    return this.#audit.record(ref.caller, "task.kill", details, killed, (wasLive) => wasLive);
  }

  acknowledge(ref: FrameworkRef, taskId: string, number: number): Promise<void> {
    return this.#run(ref, ({ mesos }) => mesos.acknowledge(ref.appId, taskId, number));
  }

  reconcile(ref: FrameworkRef, tasks: TaskQuestion[]): Promise<void> {
    return this.#run(ref, ({ mesos }) => mesos.reconcileTasks(ref.appId, tasks));
  }

  tearDown(ref: FrameworkRef): Promise<void> {
    const ended = this.#run(ref, ({ mesos }) => mesos.tearDown(ref.appId));
    return this.#audit.record(ref.caller, "framework.teardown", { app: ref.appId }, ended);
  }

  /** The newest application with that id. The history is read only for an id that a framework can have chosen. */
  async #lastHolderOf(frameworkId: string): Promise<Readonly<AppRecord> | undefined> {
    const live = await this.#commitLoop.run(({ mesos }) => mesos.recordOf(frameworkId));
    if (live || parseAppId(frameworkId)) return live;
    const all = (app: Readonly<AppRecord>): boolean => frameworkIdOf(app) === frameworkId;
    return (await this.#apps.list({ applicationTypes: ["mesos"], limit: 1 }, { all }))[0];
  }

  #run<T>(ref: FrameworkRef, step: (cluster: Cluster) => T): Promise<T> {
    return this.#commitLoop.run((cluster) => {
      this.#admit(cluster, ref);
      return step(cluster);
    });
  }

  /** In the order in which Mesos checks. */
  #admit(cluster: Cluster, { caller, appId, session }: FrameworkRef): FrameworkListener {
    requireOwner(cluster, caller, appId);
    const current = cluster.mesos.sessionOf(appId);
    const listener = this.#sessions.get(current ?? "")?.listener;
    if (!listener) throw new Rejection("forbidden", "the framework is not subscribed; send SUBSCRIBE with its id");
    if (session === current) return listener;
    throw new Rejection(
      "invalid",
      "the Mesos-Stream-Id header must be the one from the answer to the latest SUBSCRIBE",
    );
  }
}

const noSuchFramework = (): Rejection => new Rejection("notFound", "there is no live framework with that id");

/**
 * As in Mesos, an id that was given up on purpose is not used again. Mesos also refuses one that has timed out, but only until
 * its master restarts, and a framework with a fixed id would here be locked out for as long as the history lasts.
 */
function requireFreeId(caller: Caller, chosenId: string | undefined, last: Readonly<AppRecord> | undefined): void {
  if (chosenId === undefined) throw noSuchFramework();
  if (!last) return;
  requireSameUser(caller, last.user);
  if (last.outcome?.state !== "failed") throw noSuchFramework();
}

function requireOwner({ mesos, ledger }: Cluster, caller: Caller, appId: string): void {
  if (mesos.sessionOf(appId) === undefined) throw noSuchFramework();
  requireSameUser(caller, ledger.apps.get(appId)?.record.user ?? "");
}

function requireSameUser(caller: Caller, owner: string): void {
  if (!authorize(caller, "app.actAs", { user: owner }))
    throw new Rejection("invalid", `the framework belongs to ${owner}, and the token to ${caller.user}`);
}

function submitFramework(
  cluster: Cluster,
  commands: AppCommands,
  { user }: Caller,
  { name, queue, workload }: SubscribeRequest,
): string {
  // A framework that is refused tries again and again, and should use up no ids.
  cluster.ledger.queues.route(queue, user);
  const id = commands.unusedId(cluster);
  cluster.submit({
    id,
    user,
    name,
    applicationType: "MESOS",
    queue,
    priority: 0,
    tags: [],
    acls: { view: [], modify: [] },
    workload,
    resources: noResources(),
    placement: anywhere,
    timeoutMs: null,
    instances: 0,
    launch: { command: { kind: "argv", argv: [] }, env: {}, files: [] },
  });
  return id;
}

/** One that an operator has moved stays in that queue, until it names another role. */
function readmit(cluster: Cluster, caller: Caller, appId: string, { queue, workload }: SubscribeRequest): string {
  requireOwner(cluster, caller, appId);
  const earlier = cluster.ledger.apps.get(appId)?.record.workload;
  if (earlier?.kind === "mesos" && earlier.role !== workload.role)
    cluster.move(appId, cluster.ledger.queues.route(queue, caller.user).path);
  return appId;
}

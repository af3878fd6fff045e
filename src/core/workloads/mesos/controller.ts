import type { AppRecord, Workload } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import { Rejection } from "../../../model/errors.ts";
import {
  frameworkIdOf,
  type Subscription,
  type Task,
  type TaskQuestion,
  type TaskRefusal,
  type TaskView,
  type UnknownTask,
} from "../../../model/mesos.ts";
import type { Resources } from "../../../model/resources.ts";
import { defaultStopTimeoutMs } from "../../../model/settings.ts";
import type { Explanation } from "../../../model/views.ts";
import { present } from "../../../util/errors.ts";
import { plural } from "../../../util/wording.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { orderStop } from "../../apps/containers.ts";
import type { Context } from "../../context.ts";
import type { Verdict } from "../../explain/verdict.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { UserShare } from "../../scheduling/ledger/user-share.ts";
import type { WorkloadController } from "../controller.ts";
import { defaultTraits, type Traits } from "../traits.ts";
import { Appetite } from "./appetite.ts";
import { Claims } from "./claims.ts";
import type { Framework } from "./framework.ts";
import { diskOf, OfferBook, sizeOf } from "./offer-book.ts";
import { limitOnOffers } from "./offer-limits.ts";
import { FrameworkSession } from "./session.ts";
import { launchTask, type OfferedCapacity } from "./task-launch.ts";
import { TaskUpdates } from "./task-updates.ts";

export type MesosWorkload = Extract<Workload, { kind: "mesos" }>;

export const mesosTraits: Traits = {
  ...defaultTraits,
  hasOwnInstances: false,
  stopTimeoutMs: defaultStopTimeoutMs.yarnAndMesos,
};

/** A framework asks a node where a task's sandbox is when it hears of the task, which may have ended by then. */
const endedTasksKept = 200;

/** Mesos' frameworks: their connections, their answers to offers, and their tasks. */
export class MesosController implements WorkloadController {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #byId = new Map<string, Framework>();
  /** By the id that the framework knows. One that is still stopping gives way to its successor. */
  readonly #byFrameworkId = new Map<string, App>();
  readonly #endedOn = new WeakMap<Node, ContainerRecord[]>();
  readonly #offers: OfferBook;
  readonly #claims: Claims;

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
    this.#offers = new OfferBook(context.ledger, context.timers, {
      notify: (notice) => context.journal.notices.push(notice),
      capacityReturned: (node, userShare) => {
        context.scheduler.capacityChanged(node);
        context.scheduler.limitsEased(userShare);
      },
    });
    this.#claims = new Claims(context, this.#offers, (container) => applications.preempt(container));
  }

  /** It may be stopping. */
  recordOf(frameworkId: string): Readonly<AppRecord> | undefined {
    return this.#byFrameworkId.get(frameworkId)?.record;
  }

  /** The live ones, and the latest that have ended. */
  tasksOn(node: Node): ContainerRecord[] {
    const all = [...(this.#endedOn.get(node) ?? []), ...node.containers];
    return all.filter(({ appId }) => this.#byId.has(appId));
  }

  /** Null while it is disconnected, and undefined when it is not a live framework. */
  sessionOf(appId: string): string | null | undefined {
    const framework = this.#byId.get(appId);
    return framework && !framework.app.record.outcome ? (framework.session?.subscription.session ?? null) : undefined;
  }

  subscribe(appId: string, workload: MesosWorkload, subscription: Subscription): void {
    const framework = this.#framework(appId);
    const { session } = subscription;
    this.#dismiss(framework, "replaced", "another connection has subscribed as this framework");
    framework.app.record.workload = workload;
    framework.session = new FrameworkSession(framework.app, { ...subscription }, framework.appetite);
    if (!subscription.suppressed) framework.appetite.show(this.#context.timers.now);
    this.#context.journal.notices.push({ session, kind: "subscribed", appId });
    this.#offers.join(framework.session);
    framework.updates.sendTo(session);
    this.#applications.markRunning(framework.app);
  }

  disconnect(appId: string, session: string): void {
    const framework = this.#byId.get(appId);
    if (framework?.session?.subscription.session !== session) return;
    this.#hangUp(framework);
    this.#awaitReturn(framework, 0);
  }

  /** With no tasks it declines the offers, which may then be of several nodes. */
  accept(appId: string, offerIds: readonly string[], tasks: readonly Task[], refuseMs: number): TaskRefusal[] {
    const framework = this.#framework(appId);
    const session = present(framework.session, "a connected framework");
    const standing = this.#offers.answer(session, offerIds);
    const offered = [...new Set(standing.map(({ node }) => node))].map((node): OfferedCapacity => {
      const here = standing.filter((open) => open.node === node);
      const portRanges = here.flatMap(({ offer }) => offer.portRanges);
      return { node, resources: sizeOf(here), portRanges, diskMiB: diskOf(here) };
    });
    const [spare] = offered;
    const isUsable = spare !== undefined && offered.length === 1 && standing.length === offerIds.length;
    const stale =
      offered.length > 1 ? "its offers are of more than one agent" : "an offer is unknown, or no longer stands";
    const refusals = tasks.flatMap((task): TaskRefusal[] => {
      const refusal = isUsable
        ? launchTask(this.#context, framework, spare, task)
        : { cause: "staleOffer" as const, message: stale };
      if (!refusal) this.#applications.record(framework.app);
      return refusal ? [{ taskId: task.id, nodeId: task.nodeId, ...refusal }] : [];
    });
    // A framework that came too late has refused nothing.
    const launched = tasks.length - refusals.length;
    for (const { node, resources } of isUsable || tasks.length === 0 ? offered : []) {
      this.#offers.refuse(session, node, resources, refuseMs, launched > 0);
      this.#claims.answered(session, node, launched, resources);
    }
    return refusals;
  }

  revive(appId: string): void {
    const session = this.#session(appId);
    this.#offers.revive(session);
    session.appetite.show(this.#context.timers.now);
  }

  /** A hint that the framework wants capacity, and perhaps for tasks of which size. */
  request(appId: string, size: Resources | undefined): void {
    this.#session(appId).appetite.show(this.#context.timers.now, size);
  }

  suppress(appId: string): void {
    const session = this.#session(appId);
    session.subscription.suppressed = true;
    this.#claims.abandon(session);
    session.appetite.sate();
  }

  /** Returns whether there was such a task to kill. A second kill can shorten the first one's grace period. */
  kill(appId: string, taskId: string, graceMs?: number): boolean {
    const { app, tasks } = this.#framework(appId);
    const container = tasks.get(taskId);
    if (!container) return false;
    const wasStopping = container.state === "stopping";
    if (graceMs !== undefined) {
      container.stopTimeoutMs = graceMs;
      this.#context.journal.containers.add(container);
    }
    this.#applications.stop(container, "taskKilled");
    if (wasStopping && graceMs !== undefined) orderStop(this.#context, container);
    this.#applications.changed(app);
    return true;
  }

  acknowledge(appId: string, taskId: string, number: number): void {
    this.#framework(appId).updates.acknowledge(taskId, number);
  }

  /** A task is known until its end has been acknowledged. Without ids, all that are live. */
  tasks(appId: string, taskIds?: readonly string[]): TaskView[] {
    const { tasks, updates } = this.#framework(appId);
    return (taskIds ?? [...tasks.keys()]).flatMap((taskId): TaskView[] => {
      const [live, last] = [tasks.get(taskId), updates.latest(taskId)];
      if (live)
        return [{ taskId, nodeId: live.node.id, state: live.state, exit: null, isHealthy: live.task?.isHealthy }];
      return last ? [{ taskId, nodeId: last.nodeId, state: "ended", exit: last.exit }] : [];
    });
  }

  /** The answer is a notice, so that no later update overtakes it. With no questions, it is about all live tasks. */
  reconcileTasks(appId: string, questions: readonly TaskQuestion[]): void {
    const { ledger, journal } = this.#context;
    const { session } = this.#session(appId).subscription;
    const answer = (question: TaskQuestion): TaskView | UnknownTask =>
      this.tasks(appId, [question.taskId])[0] ?? {
        ...question,
        state: ledger.nodes.has(question.nodeId ?? "") ? "gone" : "unknown",
      };
    const tasks = questions.length > 0 ? questions.map(answer) : this.tasks(appId);
    journal.notices.push({ session, kind: "reconciled", tasks });
  }

  tearDown(appId: string): void {
    const outcome = { state: "succeeded", reason: "completed", message: "", exitCode: 0 } as const;
    this.#applications.conclude(this.#framework(appId).app, outcome, "taskKilled");
  }

  adopt(app: App): void {
    const { id, outcome } = app.record;
    const tasks = new Map([...app.containers].map((container) => [present(container.task, "a task").id, container]));
    const framework = { app, tasks, updates: new TaskUpdates(this.#context, app.stored), appetite: new Appetite() };
    const latest = [...app.containers].at(-1);
    if (latest) framework.appetite.show(this.#context.timers.now, latest.resources);
    this.#byId.set(id, framework);
    const frameworkId = frameworkIdOf(app.record);
    if ((this.recordOf(frameworkId)?.serial ?? -1) < app.record.serial) this.#byFrameworkId.set(frameworkId, app);
    // It is not the framework's fault that the last server went away, so it gets as long to return as a node does.
    if (!outcome) this.#awaitReturn(framework, this.#context.ledger.settings.nodeTimeoutMs);
  }

  containerStarted(app: App, container: ContainerRecord): void {
    this.#report(app, container, null);
  }

  readinessChanged({ record }: App, container: ContainerRecord): void {
    const { id: containerId, node, checkProblem: problem } = container;
    const task = present(container.task, "a task");
    const isHealthy = problem === undefined;
    if (record.outcome || container.state !== "running" || task.isHealthy === isHealthy) return;
    task.isHealthy = isHealthy;
    const about = { appId: record.id, taskId: task.id, containerId, nodeId: node.id, at: this.#context.timers.date };
    this.#byId.get(record.id)?.updates.addHealth({ ...about, exit: null, health: { isHealthy, problem } });
  }

  containerEnded(app: App, container: ContainerRecord, exit: Exit): void {
    const framework = this.#byId.get(app.record.id);
    framework?.tasks.delete(present(container.task, "a task").id);
    // It will most likely want to run the task again.
    if (exit.cause === "lost" || exit.cause === "preempted")
      framework?.appetite.show(this.#context.timers.now, container.resources);
    this.#report(app, container, exit);
    const node = this.#context.ledger.nodes.get(container.node.id);
    if (node?.record.mesosPort)
      this.#endedOn.set(node, [...(this.#endedOn.get(node) ?? []), container].slice(-endedTasksKept));
  }

  reconcile(app: App): void {
    if (!app.record.outcome) return;
    const framework = present(this.#byId.get(app.record.id), "a framework");
    this.#dismiss(framework, "ended", app.record.outcome?.message ?? "");
    framework.updates.dropAll();
  }

  finished(app: App): void {
    this.#byId.delete(app.record.id);
    const frameworkId = frameworkIdOf(app.record);
    if (this.#byFrameworkId.get(frameworkId) === app) this.#byFrameworkId.delete(frameworkId);
  }

  runsElsewhere(): boolean {
    return true;
  }

  explainWithoutDemand({ record }: App): Verdict | undefined {
    const session = this.#byId.get(record.id)?.session;
    return session && limitOnOffers(session);
  }

  describe({ record, containers }: App, _: number, explanation: Explanation | undefined): string {
    const session = this.#byId.get(record.id)?.session;
    const claim = session && this.#claims.isUnderWay(session) && "room is being taken back for it";
    const note = session ? (explanation?.message ?? claim) : "its scheduler is not connected";
    const { frameworkId } = record.workload as MesosWorkload;
    return `${plural(containers.size, "task")} running${frameworkId ? ` for the framework ${frameworkId}` : ""}${note ? `; ${note}` : ""}`;
  }

  goesFirstOn(node: Node, rival: UserShare): boolean {
    return this.#offers.goesFirstOn(node, rival);
  }

  mayGoFirst(): boolean {
    return this.#offers.hasSessions;
  }

  beforePass(): void {
    this.#claims.advance();
  }

  afterPass(): void {
    this.#offers.review();
  }

  beforeNodeChange(node: Node): void {
    this.#claims.releaseOn(node);
    this.#offers.rescindOn(node);
  }

  nodeLost(node: Node): void {
    this.#offers.announceLoss(node);
  }

  beforeQueueChange(): void {
    this.#claims.releaseAll();
    this.#offers.rescindAll();
  }

  #report({ record }: App, container: ContainerRecord, exit: Exit | null): void {
    if (record.outcome) return;
    this.#byId.get(record.id)?.updates.add({
      appId: record.id,
      number: container.number * 2 + (exit ? 1 : 0),
      taskId: present(container.task, "a task").id,
      containerId: container.id,
      nodeId: container.node.id,
      at: (exit ? container.finishedAt : container.startedAt) ?? this.#context.timers.date,
      exit,
    });
  }

  #dismiss(framework: Framework, cause: "replaced" | "ended", message: string): void {
    const session = framework.session?.subscription.session;
    this.#hangUp(framework);
    if (session !== undefined) this.#context.journal.notices.push({ session, kind: "dismissed", cause, message });
  }

  #hangUp(framework: Framework): void {
    if (framework.session) {
      this.#claims.abandon(framework.session);
      this.#offers.leave(framework.session);
    }
    this.#context.timers.cancel(framework.failover);
    framework.session = framework.failover = undefined;
    framework.updates.sendTo(undefined);
  }

  #awaitReturn(framework: Framework, atLeastMs: number): void {
    const { timers } = this.#context;
    const waitMs = Math.max(atLeastMs, (framework.app.record.workload as MesosWorkload).failoverTimeoutMs);
    const message = `its scheduler went away, and did not subscribe again within ${waitMs / 1000} s`;
    framework.failover = timers.giveUpAt(timers.now + waitMs, () =>
      this.#applications.conclude(
        framework.app,
        { state: "failed", reason: "abandoned", message, exitCode: null },
        "killed",
      ),
    );
  }

  #session(appId: string): FrameworkSession {
    return present(this.#framework(appId).session, "a connected framework");
  }

  #framework(appId: string): Framework {
    const framework = this.#byId.get(appId);
    if (!framework || framework.app.record.outcome)
      throw new Rejection("notFound", `there is no live framework ${appId}`);
    return framework;
  }
}

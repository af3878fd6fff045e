import type { Outcome, Submission } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import { formatAttemptId } from "../../../model/ids.ts";
import type { LaunchSpec } from "../../../model/launch.ts";
import { leastMemoryMiB, raiseOf, withRaise } from "../../../model/minimum-allocation.ts";
import type { Explanation } from "../../../model/views.ts";
import {
  type AllocateRequest,
  type AllocateResponse,
  type Allocation,
  AmRefusal,
  type AttemptRef,
  type Registration,
} from "../../../model/yarn.ts";
import { awaitsUnmanagedAm, currentAttempt } from "../../../model/yarn-attempts.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import type { Context } from "../../context.ts";
import type { Survey } from "../../explain/survey.ts";
import type { Verdict } from "../../explain/verdict.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { Queue } from "../../scheduling/ledger/queues.ts";
import type { Review } from "../../scheduling/scheduler.ts";
import type { WorkloadController } from "../controller.ts";
import { breakAmDeadlock } from "./am-deadlock.ts";
import type { Ask } from "./ask.ts";
import { describeYarnApp, explainYarnDemand, noteRaisedMemory } from "./reports.ts";
import type { YarnWorkload } from "./traits.ts";
import { YarnApp } from "./yarn-app.ts";

/** YARN's applications: the calls of their ApplicationMasters (AMs), and the core's hooks. Each has a `YarnApp`. */
export class YarnController implements WorkloadController {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #apps = new Map<App, YarnApp>();
  /** Those whose AM has registered. They are few beside the submissions that may wait. */
  readonly #asking = new Set<YarnApp>();

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#applications = applications;
  }

  /** Doing so again is harmless. Returns the containers that earlier attempts have left to this one. */
  register(ref: AttemptRef, registration: Registration): Allocation[] {
    const yarnApp = this.#attempt(ref);
    const inherited = yarnApp.register(registration);
    this.#asking.add(yarnApp);
    return inherited;
  }

  /** Takes the AM's asks, places what can be placed now, and tells the AM all that is new. */
  allocate(ref: AttemptRef, request: AllocateRequest): AllocateResponse {
    return this.#attempt(ref).allocate(request);
  }

  unregister(ref: AttemptRef, state: Outcome["state"], diagnostics: string, trackingUrl: string): void {
    this.#attempt(ref).unregister(state, diagnostics, trackingUrl);
  }

  /** Says what to run in an allocated container. Doing so again starts nothing. */
  launch(ref: AttemptRef, containerId: string, launch: LaunchSpec): void {
    this.#attempt(ref).launch(containerId, launch);
  }

  /** For a request that can never be met, and that its AM would repeat for ever. */
  giveUp(ref: AttemptRef, message: string): void {
    this.#attempt(ref).abandon(message);
  }

  /** One that has ended is no error. */
  stopContainer({ appId }: AttemptRef, containerId: string): void {
    const app = this.#context.ledger.apps.get(appId);
    if (app && this.#apps.get(app)?.workers.stop(containerId, "stoppedByMaster")) this.#applications.changed(app);
  }

  admit(given: Submission, queue: Queue): Submission {
    const submission = { ...given, priority: queue.cappedPriority(given.priority) };
    if ((submission.workload as YarnWorkload).unmanaged) return submission;
    const raised = raiseOf(submission.resources, leastMemoryMiB(this.#context.ledger, queue.userLimits.max));
    return { ...submission, resources: withRaise(submission.resources, raised), raised };
  }

  adopt(app: App): void {
    const yarnApp = new YarnApp(this.#context, this.#applications, app);
    this.#apps.set(app, yarnApp);
    if (app.record.am) this.#asking.add(yarnApp);
  }

  placeWorker(demand: Demand, node: Node, count: number): void {
    const ask = demand as Ask;
    this.#of(ask.app).allocateOn(ask, node, count);
  }

  containerEnded(app: App, container: ContainerRecord, exit: Exit): void {
    this.#of(app).containerEnded(container, exit);
  }

  reconcile(app: App): void {
    if (app.record.outcome) this.#of(app).asks.clear();
  }

  finished(app: App): void {
    this.#of(app).finished();
    this.#asking.delete(this.#of(app));
    this.#apps.delete(app);
  }

  preempt(app: App, container: ContainerRecord): boolean {
    return this.#of(app).workers.giveNotice(container);
  }

  reviewWaiting(review: Review): void {
    const asks = [...this.#asking].flatMap(({ asks }) => asks.all);
    breakAmDeadlock(this.#context, review, asks);
  }

  nodeChanged(node: Node): void {
    for (const { nodes } of this.#asking) nodes.review(node);
  }

  runsElsewhere({ traits, record }: App): boolean {
    return !traits.hasOwnInstances && record.am !== undefined;
  }

  isHeldUp({ record }: App): boolean {
    return awaitsUnmanagedAm(record);
  }

  explain(demand: Demand, survey: Survey, given: Verdict): Verdict | undefined {
    return explainYarnDemand(this.#context.ledger, demand, survey, given);
  }

  noteOn(demand: Demand, explanation: Explanation): string | undefined {
    return noteRaisedMemory(demand, explanation);
  }

  describe(app: App, waiting: number, explanation: Explanation | undefined): string | undefined {
    return describeYarnApp(app, waiting, explanation);
  }

  progressOf(app: App): number | undefined {
    return app.record.am && this.#of(app).reportedProgress;
  }

  #of(app: App): YarnApp {
    return present(this.#apps.get(app), "a YARN application");
  }

  #attempt({ appId, attempt }: AttemptRef): YarnApp {
    const app = this.#context.ledger.apps.get(appId);
    const yarnApp = app && this.#apps.get(app);
    if (yarnApp && currentAttempt(app.record) === attempt && app.instances.pending.size === 0) return yarnApp;
    throw new AmRefusal("attemptOver", `${formatAttemptId(appId, attempt)} has ended`);
  }
}

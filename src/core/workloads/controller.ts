import type { Submission } from "../../model/application.ts";
import type { ContainerRecord, Exit } from "../../model/container.ts";
import type { JobDefinition } from "../../model/job.ts";
import type { OutputSet } from "../../model/outputs.ts";
import type { Explanation } from "../../model/views.ts";
import type { App } from "../apps/app.ts";
import type { Survey } from "../explain/survey.ts";
import type { Verdict } from "../explain/verdict.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import type { UserShare } from "../scheduling/ledger/user-share.ts";
import type { Review } from "../scheduling/scheduler.ts";

/**
 * Decides what the applications of one kind want next, and owns their part of the stored state (`app.stored`). Only
 * `containerEnded` has to be there: without the rest, an application places its instances and runs until it is killed.
 */
export interface WorkloadController extends AppHooks, Reporting, ClusterHooks {}

interface AppHooks {
  /** Returns what is to be stored and run in place of the submission. */
  admit?(submission: Submission, queue: Queue): Submission;
  /** The application has been admitted, or loaded with its containers. */
  adopt?(app: App): void;
  /** The scheduler has found a node for `count` workers of a demand that this controller added to `app.workerDemands`. */
  placeWorker?(demand: Demand, node: Node, count: number): void;
  instancePlaced?(app: App, container: ContainerRecord): void;
  /** With `hasEnded`, the same report tells of its end, and `containerEnded` follows at once. */
  containerStarted?(app: App, container: ContainerRecord, hasEnded: boolean): void;
  /** Its agent has reported another result of its health check. */
  readinessChanged?(app: App, container: ContainerRecord): void;
  /** The container has ended, and `containerEnded` follows. */
  outputsStored?(app: App, container: ContainerRecord, outputs: OutputSet): void;
  /** It is called once the application has an outcome, too. */
  containerEnded(app: App, container: ContainerRecord, exit: Exit): void;
  /** Follows every change. This is the place to give the application its outcome, or to act on one. */
  reconcile?(app: App): void;
  /** The application's last container has gone, and its stored maps go with this commit. */
  finished?(app: App): void;
  /** Returns true to take the preemption over. Otherwise the container is stopped at once. */
  preempt?(app: App, container: ContainerRecord): boolean;
  /** The container's node has begun or ceased to drain. Returns whether the application has changed. */
  nodeModeChanged?(app: App, container: ContainerRecord, node: Node): boolean;
  /** Without it, the application cannot be scaled. */
  scale?(app: App, instances: number): void;
}

interface Reporting {
  /** Whether it counts as running although it has no container. */
  runsElsewhere?(app: App): boolean;
  /** Whether it waits for something other than a node, which `explain` then names. */
  isHeldUp?(app: App): boolean;
  /** Replaces the scheduler's own reason why a demand waits. */
  explain?(demand: Demand, survey: Survey, given: Verdict): Verdict | undefined;
  /** What keeps capacity from an application that states no demand. */
  explainWithoutDemand?(app: App): Verdict | undefined;
  /** Adds what holds for this demand alone to an explanation, which equal demands share. */
  noteOn?(demand: Demand, explanation: Explanation): string | undefined;
  /** Replaces the usual line on how a live application is doing. */
  describe?(app: App, waiting: number, explanation: Explanation | undefined): string | undefined;
  /** From 0 to 1, in place of the part of its instances that have ended. */
  progressOf?(app: App): number | undefined;
}

/** These concern all the controller's applications at once. */
interface ClusterHooks {
  /** Asked before work is placed on the node. True means that the controller has reserved capacity there. */
  goesFirstOn?(node: Node, rival: UserShare): boolean;
  /** Required with `goesFirstOn`. While it is true, work is placed one container at a time. */
  mayGoFirst?(): boolean;
  beforePass?(): void;
  afterPass?(): void;
  /** For an application of any kind. */
  anyFinished?(app: App): void;
  /** About once a second, while any work waits. */
  reviewWaiting?(review: Review): void;
  beforeNodeChange?(node: Node): void;
  /** Its record has changed: it has joined, is lost or back, has another mode, or describes itself anew. */
  nodeChanged?(node: Node): void;
  nodeLost?(node: Node): void;
  /** The queues are about to change, or one of this controller's applications is about to move. */
  beforeQueueChange?(): void;
}

/** What named jobs ask of the services' controller. Each takes the id of a live service. */
export interface Deployer {
  /** `isFirst` is for the version with which it has just been submitted. A rollback has no canaries. */
  deploy(id: string, version: number, definition: JobDefinition, how: { isFirst: boolean; hasCanaries: boolean }): void;
  promote(id: string): void;
  /** Rolls the deploy that is under way back. */
  callOff(id: string, message: string): void;
}

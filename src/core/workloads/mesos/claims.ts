import { anywhere, type PendingInstance } from "../../../model/application.ts";
import type { ContainerRecord } from "../../../model/container.ts";
import {
  addTo,
  amountOf,
  fits,
  lesserOf,
  namesIn,
  noResources,
  type Resources,
  scaled,
  timesFitting,
} from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { App } from "../../apps/app.ts";
import type { Context } from "../../context.ts";
import { Demand } from "../../scheduling/demand.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import { plainWork } from "../../scheduling/ledger/queues.ts";
import { isInTheWay, planForGuarantee } from "../../scheduling/preemption/guarantees.ts";
import { entitlement } from "../../scheduling/preemption/victims.ts";
import type { Timer } from "../../timers.ts";
import { workerTraits } from "../traits.ts";
import type { OfferBook } from "./offer-book.ts";
import { leastOffer } from "./offer-limits.ts";
import type { FrameworkSession, OpenOffer } from "./session.ts";

const reviewEveryMs = 1000;
const holdMs = 60_000;
/** Each plan looks at every container, so a review serves only so many frameworks, and one that fails sits some out. */
const frameworksPerReview = 4;
const pauseAfterFailureMs = 5000;

/** The tasks that a framework is taken to want. Preemption plans with it, and the scheduler never sees it. */
class PresumedTasks extends Demand {
  readonly waitingInstances: number;

  constructor(app: App, size: Resources, count: number) {
    super(app, size, anywhere, workerTraits);
    this.waitingInstances = count;
  }

  nextInstance(): PendingInstance {
    return { index: 0, attempt: 1, failures: 0, notBefore: 0 };
  }
}

/** Capacity that is taken back for one framework, from the preemption until its answer. */
interface Claim {
  readonly tasks: PresumedTasks;
  /** What is reserved on each node, while it comes free. */
  readonly held: Map<Node, Resources>;
  readonly offered: Map<Node, { open: OpenOffer; claimed: Resources }>;
  readonly expiresAt: number;
  launched: number;
  isTurnedDown: boolean;
  /** Its offer was taken back before the answer, which leaves open whether the framework wants it. */
  isCutShort?: boolean;
}

/** Preempts for frameworks whose queue is below its guarantee, and brings the freed capacity to them. */
export class Claims {
  readonly #context: Context;
  readonly #offers: OfferBook;
  readonly #preempt: (container: ContainerRecord) => void;
  readonly #claims = new Map<FrameworkSession, Claim>();
  readonly #nextPlanAt = new WeakMap<FrameworkSession, number>();
  #review: Timer | undefined;
  #isDue = false;

  constructor(context: Context, offers: OfferBook, preempt: (container: ContainerRecord) => void) {
    this.#context = context;
    this.#offers = offers;
    this.#preempt = preempt;
  }

  isUnderWay(session: FrameworkSession): boolean {
    return this.#claims.has(session);
  }

  /** Call before each pass. */
  advance(): void {
    const { timers } = this.#context;
    for (const [session, claim] of this.#claims) this.#follow(session, claim);
    const hungry = [...this.#offers.sessions].filter((session) => Number.isFinite(this.#dueAt(session)));
    if (this.#isDue) {
      const due = hungry.filter((session) => this.#dueAt(session) <= timers.now);
      due.sort((a, b) => (this.#nextPlanAt.get(a) ?? 0) - (this.#nextPlanAt.get(b) ?? 0));
      for (const session of due.slice(0, frameworksPerReview)) this.#claim(session);
    }
    this.#isDue = false;
    const dueAt = this.#claims.size > 0 ? 0 : Math.min(...hungry.map((session) => this.#dueAt(session)));
    const at = Math.max(dueAt, timers.now + reviewEveryMs);
    if (at >= (this.#review?.at ?? Number.POSITIVE_INFINITY)) return;
    timers.cancel(this.#review);
    this.#review = timers.at(at, () => {
      this.#review = undefined;
      this.#isDue = true;
    });
  }

  /** The framework has answered its offers of the node. `spare` is what it has left of them. */
  answered(session: FrameworkSession, node: Node, launched: number, spare: Resources): void {
    const claim = this.#claims.get(session);
    const offered = claim?.offered.get(node);
    if (!claim) {
      const { appetite } = session;
      if (launched === 0 && appetite.since !== undefined && fits(this.#sizeFor(session), spare)) appetite.sate();
    }
    if (!claim || !offered || offered.open.turn || launched === 0) return;
    claim.offered.delete(node);
    claim.launched += launched;
    // Many frameworks launch one task for each offer.
    const size = this.#sizeFor(session);
    const left = Math.min(timesFitting(size, offered.claimed) - launched, timesFitting(size, spare));
    if (left > 0) this.#hold(claim, node, scaled(size, left));
  }

  /** The framework has gone or suppressed its offers, so what is left of its claim was for nothing. */
  abandon(session: FrameworkSession): void {
    const claim = this.#claims.get(session);
    if (!claim) return;
    claim.isTurnedDown = true;
    this.#end(session, claim);
  }

  /** Call before the node's record changes. */
  releaseOn(node: Node): void {
    for (const claim of this.#claims.values()) {
      this.#release(claim, node);
      if (claim.offered.delete(node)) claim.isCutShort = true;
    }
  }

  /** Call before queues, or a framework's place in them, change. */
  releaseAll(): void {
    for (const [session, claim] of this.#claims) {
      claim.isCutShort ||= claim.offered.size > 0;
      this.#end(session, claim);
    }
  }

  #dueAt(session: FrameworkSession): number {
    const { app, appetite, subscription } = session;
    if (appetite.since === undefined || subscription.suppressed || !app.queue.mayPreempt || this.#claims.has(session))
      return Number.POSITIVE_INFINITY;
    const waited = appetite.since + this.#context.ledger.settings.preemptAfterMs;
    return Math.max(waited, appetite.pausedUntil, this.#nextPlanAt.get(session) ?? 0);
  }

  #sizeFor({ app: { queue }, appetite }: FrameworkSession): Resources {
    if (appetite.taskSize) return appetite.taskSize;
    const size = lesserOf(appetite.guess, this.#context.ledger.largestNode ?? appetite.guess);
    const promised = queue.promisedFor(plainWork);
    // A queue that is guaranteed only GPUs, say, is there for work that needs them.
    if (!promised)
      return { ...size, counts: Object.fromEntries(Object.keys(queue.guaranteed.counts).map((name) => [name, 1])) };
    const { guaranteed, used, reserved } = promised;
    for (const key of ["milliCpu", "memoryMiB"] as const)
      if (guaranteed[key] > 0)
        size[key] = Math.max(leastOffer[key], Math.min(size[key], guaranteed[key] - used[key] - reserved[key]));
    return size;
  }

  #claim(session: FrameworkSession): void {
    const { ledger, scheduler, timers } = this.#context;
    const { app, appetite } = session;
    this.#nextPlanAt.set(session, timers.now + pauseAfterFailureMs);
    const size = this.#sizeFor(session);
    // A guess may be more than can be had.
    const sizes = appetite.taskSize ? [size] : [size, shrunk(size, 2), shrunk(size, 4)];
    for (const each of sizes) {
      const tasks = new PresumedTasks(app, each, appetite.batchAt(timers.now));
      if (entitlement(tasks) === 0) continue;
      if (this.#isFree(tasks)) return;
      const plan = planForGuarantee(ledger, scheduler.reservations, tasks);
      if (!plan) continue;
      const expiresAt = timers.now + holdMs;
      const claim = { tasks, held: new Map(), offered: new Map(), expiresAt, launched: 0, isTurnedDown: false };
      this.#claims.set(session, claim);
      this.#nextPlanAt.set(session, timers.now);
      for (const node of plan.nodes) this.#hold(claim, node, each);
      for (const victim of plan.victims) this.#preempt(victim);
      return;
    }
  }

  /** Such capacity has been offered in the usual way, or the framework's own filter keeps it away. */
  #isFree(tasks: PresumedTasks): boolean {
    const { resources, selector } = tasks;
    const nodes = [...this.#context.ledger.nodeSets.get(selector).members.keys()];
    return (
      tasks.userShare.consumers.every((each) => !each.overMax(resources, each.used, each.reserved)) &&
      nodes.some((node) => node.takesWork && fits(resources, node.available))
    );
  }

  #follow(session: FrameworkSession, claim: Claim): void {
    for (const [node, { open }] of claim.offered) {
      if (open.turn) continue;
      claim.offered.delete(node);
      claim.isTurnedDown = true;
    }
    for (const [node, claimed] of [...claim.held]) {
      const isFree = this.#hasComeFree(claim, node);
      if (!isFree && node.takesWork && this.#context.timers.now < claim.expiresAt) continue;
      this.#release(claim, node);
      const open = isFree && this.#offers.offerClaimed(session, node);
      if (open) claim.offered.set(node, { open, claimed });
      // Unless its victims are only slow to stop, this counts as a miss, or work would be killed for it again and again.
      else if (![...node.containers].some(({ stopCause }) => stopCause)) claim.isTurnedDown = true;
    }
    if (claim.held.size + claim.offered.size === 0) this.#end(session, claim);
  }

  /** Work that has only waited long may have reserved the same capacity since, and then makes way. */
  #hasComeFree({ tasks }: Claim, node: Node): boolean {
    const { reservations } = this.#context.scheduler;
    const outranked = reservations.all.filter((each) => each.purpose === "starving" && isInTheWay(each, tasks, [node]));
    // A victim on another node may be what keeps a queue above at its maximum.
    const isFree = (name: string): boolean =>
      amountOf(node.available, name) >= 0 &&
      tasks.userShare.consumers.every((each) => each.left(name, each.used, each.reserved) >= 0);
    if (!reservations.without(outranked, () => namesIn(tasks.resources).every(isFree))) return false;
    for (const { demand } of outranked) reservations.release(demand);
    return true;
  }

  #end(session: FrameworkSession, claim: Claim): void {
    const { appetite } = session;
    const { now } = this.#context.timers;
    for (const node of [...claim.held.keys()]) this.#release(claim, node);
    this.#claims.delete(session);
    if (claim.launched > 0) appetite.usedClaim(claim.launched, now);
    else if (claim.isTurnedDown || claim.isCutShort) appetite.backOff(now);
    if (claim.isTurnedDown) appetite.sate();
  }

  #hold({ tasks, held }: Claim, node: Node, resources: Resources): void {
    addTo(getOrAdd(held, node, noResources), resources);
    this.#reserve(tasks, node, resources, 1);
  }

  #reserve({ userShare }: Demand, node: Node, resources: Resources, change: 1 | -1): void {
    this.#context.ledger.reserveOnNode({ resources, userShare }, node, change);
    this.#context.ledger.reserveInQueue({ resources, userShare }, change);
  }

  #release(claim: Claim, node: Node): void {
    const resources = claim.held.get(node);
    if (!resources) return;
    claim.held.delete(node);
    this.#reserve(claim.tasks, node, resources, -1);
    this.#context.scheduler.capacityChanged(node);
    this.#context.scheduler.limitsEased(claim.tasks.userShare);
  }
}

function shrunk(size: Resources, by: number): Resources {
  const part = (key: "milliCpu" | "memoryMiB"): number => Math.max(leastOffer[key], Math.floor(size[key] / by));
  return { ...scaled(size), milliCpu: part("milliCpu"), memoryMiB: part("memoryMiB") };
}

import { type AppRecord, isIdle, type Submission, specOf } from "../../model/application.ts";
import { addTo, atLeastZero, dominantShare, noResources, type Resources, scaled } from "../../model/resources.ts";
import type { AppView, Explanation, NodeView, Plan, QueueView } from "../../model/views.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { newRecord } from "../apps/admission.ts";
import { App } from "../apps/app.ts";
import { followNodes } from "../apps/per-node.ts";
import { deadlineOf, requireWithinLimits } from "../apps/queue-limits.ts";
import { type Resizing, resizePools } from "../autoscale/autoscaler.ts";
import { withScaleUpStatus } from "../autoscale/scale-up-status.ts";
import type { Context } from "../context.ts";
import { Journal } from "../journal.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import { compareRanks } from "../scheduling/pending/rank.ts";
import { demandKey } from "../scheduling/pending/scheduling-classes.ts";
import { placeOnPaper } from "../scheduling/placement/placement.ts";
import { traitsOf } from "../workloads/registry.ts";
import { diagnose } from "./diagnostics.ts";
import { explain } from "./explain.ts";
import { withLoweredPriority } from "./limits.ts";
import { limitsReached } from "./limits-reached.ts";

/** It takes the record over: copying one costs a list as much as reading it did. */
export function finishedView(record: AppRecord): AppView {
  const diagnostics = record.outcome?.message ?? "";
  return Object.assign(record, {
    diagnostics,
    waitReason: null,
    allocated: noResources(),
    liveContainers: 0,
    readyContainers: 0,
    waitingInstances: 0,
    wanted: noResources(),
    asks: [],
    pulls: [],
    amAllocated: noResources(),
    done: 1,
    held: noResources(),
    share: { cluster: 0, queue: 0 },
  });
}

/** Answers questions about one settled moment of the cluster. It must not be kept across a change. */
export class Inspector {
  readonly #context: Context;
  /** An explanation looks at every node, so applications that want the same thing share one. */
  readonly #explanations = new Map<string, Explanation>();
  #isOutranked: ((demand: Demand) => boolean) | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  get liveRecords(): Readonly<AppRecord>[] {
    return [...this.#context.ledger.apps.values()].map((app) => app.record);
  }

  app(id: string): AppView | undefined {
    const app = this.#context.ledger.apps.get(id);
    if (!app) return undefined;
    const { record, containers } = app;
    const { now, skewMs } = this.#context.timers;
    const controller = this.#context.controllerOf(record);
    const explanation = this.why(id);
    const deadline = deadlineOf(record);
    const { used, amUsed, held, wanted, waitingInstances } = this.#tally([app]);
    const shareOf = (whole: Resources): number => dominantShare({ ...used, counts: {} }, whole);
    const { succeeded, failed, instances } = record.progress;
    return {
      ...record,
      progress: { ...record.progress },
      preempted: { ...record.preempted },
      rollout: record.rollout && { ...record.rollout },
      am: record.am && { ...record.am },
      usage: app.usageAt(now),
      deadline: deadline && deadline + skewMs,
      diagnostics: [diagnose(app, controller, explanation, waitingInstances), app.warning].filter(Boolean).join("; "),
      waitReason: explanation?.reason ?? null,
      allocated: used,
      liveContainers: containers.size,
      readyContainers: app.ready.size,
      waitingInstances,
      wanted,
      asks: app.demands.filter((demand) => demand.waitingInstances > 0).map((demand) => demand.view()),
      pulls: app.images.pulls,
      amAllocated: amUsed,
      done: controller.progressOf?.(app) ?? (succeeded + failed) / (instances || 1),
      held,
      share: { cluster: shareOf(this.#context.ledger.total), queue: shareOf(app.queue.max) },
    };
  }

  /** Nothing, when no instance of the application waits. Of several demands, it is about the most urgent. */
  why(id: string): Explanation | undefined {
    const { ledger, scheduler } = this.#context;
    const app = ledger.apps.get(id);
    const demand = app && this.#firstWaiting(app);
    if (!demand) {
      const verdict = app && this.#context.controllerOf(app.record).explainWithoutDemand?.(app);
      return verdict && { ...verdict, nodes: ledger.nodesNotLost, filters: [] };
    }
    const reservations = scheduler.reservations.openTo(demand);
    const isShared = reservations.length === 0 && demand.isPending;
    // Each kind has its own words for the same reason.
    const key = isShared ? app.record.workload.kind + demandKey(demand) : id;
    const shared = getOrAdd(this.#explanations, key, () => {
      const explanation = scheduler.reservations.without(reservations, () => this.#explain(demand));
      const own = scheduler.reservations.of(demand);
      if (!own) return explanation;
      const note =
        own.purpose === "preempting" ? "room is being taken back for it" : "room is being kept for it as it comes free";
      return { ...explanation, message: `${explanation.message} (${note})`, waitingHelps: true };
    });
    const found = withLoweredPriority(demand, shared);
    this.#isOutranked ??= scheduler.outranked();
    const notes = [
      found.waitingHelps && this.#isOutranked(demand) && "work of a higher priority in its queue goes first",
      this.#context.controllerOf(app.record).noteOn?.(demand, found),
    ].flatMap((note) => (note ? `(${note})` : []));
    return notes.length === 0 ? found : { ...found, message: [found.message, ...notes].join(" ") };
  }

  /** Runs the real placement on paper. */
  plan(submission: Submission): Plan {
    const { ledger, scheduler, timers } = this.#context;
    const queue = ledger.queues.route(submission.queue, submission.user);
    requireWithinLimits(queue, submission, traitsOf(submission));
    const record = newRecord({ ...submission, queue: queue.path }, Number.MAX_SAFE_INTEGER, timers);
    const stored = { record, specs: new Map([[record.specVersion, specOf(submission)]]), state: [] };
    // Nothing that the trial changes may reach the real journal.
    const app = new App(stored, traitsOf(record), ledger.shares.open(queue, record.user), {
      journal: new Journal(),
      timers,
    });
    try {
      if (record.perNode) followNodes(ledger, app, ledger.nodes.values());
      return scheduler.reservations.without(scheduler.reservations.openTo(app.instances), () => this.#planOf(app));
    } finally {
      ledger.shares.close(app.userShare);
    }
  }

  resizing(): Resizing {
    const { ledger, fleet, timers, budget, scheduler } = this.#context;
    const pausedPass = budget.isSpent ? scheduler : undefined;
    return resizePools(ledger, fleet, timers.now, pausedPass);
  }

  nodes(): NodeView[] {
    const views = [...this.#context.ledger.nodes.values()].map((node) => this.node(node));
    return views.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  node(node: Node): NodeView {
    const { rackAttribute } = this.#context.ledger.settings;
    return {
      ...node.record,
      state: node.state,
      rack: node.rack,
      attributes: Object.fromEntries(Object.entries(node.record.attributes).filter(([name]) => name !== rackAttribute)),
      used: scaled(node.used),
      free: node.record.lost ? noResources() : atLeastZero(node.free),
      held: scaled(node.reserved),
      takenPorts: [...node.foreignPorts],
      shuffleApps: [...node.shuffleApps].sort(),
      containers: node.containers.size,
      health: node.health && { ...node.health, problem: node.problem },
      lastHeardAt: node.record.lastHeard?.date ?? node.lastHeardAt + this.#context.timers.skewMs,
      isLastHeardExact: node.record.lastHeard?.isExact ?? node.hasBeenHeard,
      isLossPaused: node.isLossPaused,
    };
  }

  /** The paths of the named queue and of all below it. */
  queuePaths(name: string): string[] {
    const paths = (queue: Queue): string[] => [queue.path, ...queue.children.flatMap(paths)];
    return paths(this.#context.ledger.queues.find(name));
  }

  queues(): QueueView {
    const { ledger } = this.#context;
    const appsIn = new Map<Queue, App[]>();
    for (const app of ledger.apps.values()) {
      for (const queue of [ledger.queues.root, ...app.queue.lineage]) getOrAdd(appsIn, queue, () => []).push(app);
    }
    const reached = limitsReached(ledger.apps.values());
    const view = (queue: Queue): QueueView => {
      const apps = appsIn.get(queue) ?? [];
      const byUser = new Map<string, App[]>();
      if (queue.children.length === 0) for (const app of apps) getOrAdd(byUser, app.record.user, () => []).push(app);
      const figures = this.#tally(apps);
      return {
        settings: queue.settings,
        guaranteed: scaled(queue.guaranteed),
        max: scaled(queue.max),
        maxPerUser: scaled(queue.userLimits.max),
        maxPriority: queue.maxPriority?.value ?? null,
        maxTimeoutMs: queue.maxTimeout?.value ?? null,
        amLimit: scaled(queue.limits.coordinators),
        amLimitPerUser: scaled(queue.userLimits.coordinators),
        share: dominantShare(figures.used, ledger.total),
        ...figures,
        limitsReached: [...(reached.get(queue.path) ?? [])].map(([limit, apps]) => ({ limit, apps })),
        users: [...byUser].map(([user, own]) => {
          const { used, amUsed, held, wanted, waitingApps, runningApps, idleApps } = this.#tally(own);
          const recentShare = ledger.shares.get(queue, user)?.recentUse ?? 0;
          return { user, recentShare, used, amUsed, held, wanted, waitingApps, runningApps, idleApps };
        }),
        children: queue.children.map(view),
      };
    };
    return view(ledger.queues.root);
  }

  #tally(apps: readonly App[]) {
    const [used, amUsed, held, wanted] = [noResources(), noResources(), noResources(), noResources()];
    const counts = {
      containers: 0,
      heldContainers: 0,
      waitingInstances: 0,
      waitingApps: 0,
      runningApps: 0,
      idleApps: 0,
    };
    for (const app of apps) {
      for (const demand of app.demands) {
        const reservation = this.#context.scheduler.reservations.of(demand);
        const heldContainers = reservation && !reservation.limit ? reservation.instances : 0;
        addTo(held, demand.resources, heldContainers);
        addTo(wanted, demand.resources, demand.waitingInstances);
        counts.heldContainers += heldContainers;
        counts.waitingInstances += demand.waitingInstances;
      }
      addTo(used, app.used);
      if (app.traits.isCoordinator && this.#context.ledger.containers.has(app.record.lead?.containerId ?? ""))
        addTo(amUsed, app.instances.resources);
      counts.containers += app.containers.size;
      counts[app.record.state === "waiting" ? "waitingApps" : "runningApps"]++;
      if (isIdle(app.record)) counts.idleApps++;
    }
    return { used, amUsed, held, wanted, ...counts };
  }

  #planOf(app: App): Plan {
    const demand = app.instances;
    const { instances, reused = 0 } = app.record.progress;
    const summary = (nodes: readonly Node[], waiting: Explanation | null): Plan => {
      const placements = new Map<Node, Plan["placements"][number]>();
      for (const node of nodes)
        getOrAdd(placements, node, () => ({ node: node.record.name, rack: node.rack, instances: 0 })).instances++;
      return { queue: app.queue.path, instances, reused, placements: [...placements.values()], waiting };
    };
    const { startableInstances } = demand;
    const plan = placeOnPaper(this.#context.ledger, demand, startableInstances, (nodes) => {
      if (nodes.length === startableInstances && (instances > 0 || !app.record.perNode)) return summary(nodes, null);
      if (demand.placement.gang) return undefined;
      for (const { index } of nodes.flatMap(({ record }) => demand.pending.forNode(record.id) ?? []))
        demand.pending.take(index);
      return summary(nodes, this.#explain(demand));
    });
    return plan ?? summary([], this.#explain(demand));
  }

  #explain(demand: Demand): Explanation {
    const { ledger, fleet, timers } = this.#context;
    const controller = this.#context.controllerOf(demand.record);
    const given = explain(ledger, demand, timers.now, (survey, verdict) =>
      controller.explain?.(demand, survey, verdict),
    );
    return withScaleUpStatus(given, ledger, fleet, demand, timers.now);
  }

  #firstWaiting(app: App): Demand | undefined {
    const { record, instances, workerDemands } = app;
    const hasNoNode = record.perNode && record.progress.instances === 0;
    const isHeldUp = !record.outcome && (hasNoNode || this.#context.controllerOf(record).isHeldUp?.(app));
    if (instances.waitingInstances > 0 || isHeldUp) return instances;
    return [...workerDemands].filter((demand) => demand.waitingInstances > 0).sort(compareRanks)[0];
  }
}

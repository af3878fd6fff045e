import type { AppDescription, AppRecord, Workload } from "../model/application.ts";
import type { Fleet } from "../model/pods.ts";
import type { Settings } from "../model/settings.ts";
import { present } from "../util/errors.ts";
import { SpecMemory } from "./apps/spec-memory.ts";
import type { Budget } from "./budget.ts";
import { Cache } from "./cache/cache.ts";
import { Journal, type Snapshot } from "./journal.ts";
import { UserIds } from "./nodes/user-ids.ts";
import { Ledger } from "./scheduling/ledger/ledger.ts";
import { Scheduler, type SchedulerHooks } from "./scheduling/scheduler.ts";
import type { Timers } from "./timers.ts";
import { Accounting } from "./usage/accounting.ts";
import type { WorkloadController } from "./workloads/controller.ts";

export interface AppObserver {
  appFinished(record: AppRecord): void;
  /** Its rollout has come into another state. */
  rolloutChanged(record: AppRecord): void;
}

/** What the parts of the core share. The journal is replaced at each commit, and the scheduler at each reload. */
export class Context {
  readonly ledger: Ledger;
  readonly timers: Timers;
  readonly budget: Budget;
  readonly cache: Cache;
  readonly userIds: UserIds;
  readonly specMemory = new SpecMemory();
  readonly usage: Accounting = new Accounting(this);
  /** Filled in once, since each controller needs the context. */
  readonly controllers = new Map<Workload["kind"], WorkloadController>();
  /** The named jobs, which follow their applications. */
  observer: AppObserver | undefined;
  scheduler: Scheduler;
  journal = new Journal();
  fleet: Fleet = { pods: [], leaving: new Map(), problems: new Map() };

  constructor(settings: Settings, snapshot: Snapshot, timers: Timers, budget: Budget, hooks: SchedulerHooks) {
    this.timers = timers;
    this.ledger = new Ledger(settings, snapshot.recentUse, this);
    this.budget = budget;
    this.cache = new Cache(this, snapshot);
    this.userIds = new UserIds(snapshot);
    this.scheduler = new Scheduler(this.ledger, timers, budget, hooks);
  }

  controllerOf({ workload }: AppDescription): WorkloadController {
    return present(this.controllers.get(workload.kind), "a workload controller");
  }
}

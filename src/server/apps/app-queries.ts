import { EventEmitter } from "node:events";
import { finishedView } from "../../core/explain/inspector.ts";
import { type Attempt, attemptsOf } from "../../hadoop/yarn/attempts.ts";
import { type AppRecord, type Ending, isFinal, type JobSpec } from "../../model/application.ts";
import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import { parseContainerId } from "../../model/ids.ts";
import type { AppFilter, AppView, ContainerFilter, Explanation, FailureGroup } from "../../model/views.ts";
import type { AttemptRef } from "../../model/yarn.ts";
import { countFinishedApps, findAms, findApp, findContainer, findContainers } from "../../storage/state/history.ts";
import { findSpec } from "../../storage/state/job-specs.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AppPredicates, AppQueryService } from "../services.ts";
import { matchesLive } from "./app-filter.ts";
import { pageOfApps } from "./app-search.ts";
import { searchContainers } from "./container-search.ts";
import { latestContainersOf } from "./earlier-results.ts";
import { groupFailures } from "./failure-groups.ts";
import { FinishedViews } from "./finished-views.ts";

/**
 * Live applications come from memory and the rest from the store.
 * Memory is asked first: whatever has left it by then is in the store once the pending commit is through.
 */
export class AppQueries implements AppQueryService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  #finished: FinishedViews;
  /** Its events are named by application id. */
  readonly #changes = new EventEmitter().setMaxListeners(0);

  constructor(commitLoop: CommitLoop, db: Database) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#finished = new FinishedViews(db);
    // The store may have been restored from a backup meanwhile. A list that is under way fills only the old one.
    commitLoop.on("reset", () => {
      this.#finished = new FinishedViews(db);
    });
    commitLoop.on("committed", ({ apps }) => {
      for (const app of apps) this.#changes.emit(app.id, app);
    });
  }

  async find(id: string): Promise<AppView | undefined> {
    const live = await this.#commitLoop.run((cluster) => cluster.inspect().app(id));
    if (live) return live;
    const stored = await findApp(this.#db, id);
    // One that is stored but not finished was submitted after the look at memory.
    return stored && isFinal(stored.state) ? finishedView(stored) : undefined;
  }

  async get(id: string): Promise<AppView> {
    const app = await this.find(id);
    if (!app) throw new Rejection("notFound", `there is no application ${id}`);
    return app;
  }

  async getAfter(id: string, revision: number, until: AbortSignal): Promise<AppView> {
    let wake = (): void => {};
    const giveUp = (): void => wake();
    // A large array changes with every commit, and a view of it is dear.
    const onChange = (app: AppRecord): void => {
      if (app.revision > revision || isFinal(app.state)) wake();
    };
    until.addEventListener("abort", giveUp);
    this.#changes.on(id, onChange);
    try {
      for (;;) {
        const changed = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const app = await this.get(id);
        if (app.revision > revision || isFinal(app.state) || until.aborted) return app;
        await changed;
      }
    } finally {
      until.removeEventListener("abort", giveUp);
      this.#changes.off(id, onChange);
    }
  }

  async list(filter: AppFilter, predicates: AppPredicates = {}): Promise<AppView[]> {
    const isWanted = (app: Readonly<AppRecord>): boolean =>
      matchesLive(app, filter) && (predicates.live?.(app) ?? true) && (predicates.all?.(app) ?? true);
    const newestFirst = (a: AppRecord, b: AppRecord): number => b.serial - a.serial;
    const live = await this.#commitLoop.run((cluster) => {
      const inspector = cluster.inspect();
      return inspector.liveRecords
        .filter(isWanted)
        .sort(newestFirst)
        .slice(0, filter.limit)
        .flatMap((app) => inspector.app(app.id) ?? []);
    });
    const finished = await (predicates.all ? this.#finished.sift(filter, predicates.all) : this.#finished.list(filter));
    const byId = new Map([...live, ...finished].map((app) => [app.id, app]));
    return [...byId.values()].sort(newestFirst).slice(0, filter.limit);
  }

  page(filter: AppFilter): Promise<{ apps: AppView[]; next?: number }> {
    return pageOfApps(this, filter);
  }

  async count<Class extends string>(
    classify: (app: Readonly<AppRecord>) => Class,
    lowerCaseType?: string,
  ): Promise<{ live: Partial<Record<Class, number>>; finished: Record<Ending, number> }> {
    const live = await this.#commitLoop.run((cluster) => {
      const counts: Partial<Record<Class, number>> = {};
      for (const app of cluster.inspect().liveRecords) {
        if (lowerCaseType !== undefined && app.applicationType.toLowerCase() !== lowerCaseType) continue;
        const name = classify(app);
        counts[name] = (counts[name] ?? 0) + 1;
      }
      return counts;
    });
    return { live, finished: await countFinishedApps(this.#db, lowerCaseType) };
  }

  async why(id: string): Promise<{ app: AppView; waiting: Explanation | undefined }> {
    const [app, waiting] = await this.#commitLoop.run((cluster) => {
      const inspector = cluster.inspect();
      return [inspector.app(id), inspector.why(id)] as const;
    });
    return { app: app ?? (await this.get(id)), waiting };
  }

  async spec(caller: Caller, id: string): Promise<{ app: AppView; spec: JobSpec }> {
    const app = await this.get(id);
    if (!authorize(caller, "app.readSpec", app))
      throw new Rejection(
        "forbidden",
        `user ${caller.user} may not read the spec of ${id}, which belongs to ${app.user}`,
      );
    const spec = await findSpec(this.#db, app.serial, app.specVersion);
    // Retention may have removed it between the two reads.
    if (!spec) throw new Rejection("notFound", `there is no application ${id}`);
    return { app, spec };
  }

  async failures(caller: Caller, id: string): Promise<FailureGroup[]> {
    const app = await this.get(id);
    if (app.progress.failed === 0) return [];
    const spec = authorize(caller, "app.readSpec", app)
      ? await findSpec(this.#db, app.serial, app.specVersion)
      : undefined;
    return groupFailures(app, (await latestContainersOf(this.#db, id)).values(), spec);
  }

  async containers(appId: string, filter: ContainerFilter): Promise<ContainerRecord[]> {
    await this.get(appId);
    return searchContainers(this.#db, appId, filter);
  }

  async liveContainersOf({ appId, attempt }: AttemptRef, limit: number): Promise<ContainerRecord[]> {
    const found: ContainerRecord[] = [];
    for (let after = 0; found.length < limit; ) {
      const page = await findContainers(this.#db, appId, { live: true, after, limit });
      found.push(...page.filter(({ id }) => parseContainerId(id)?.attempt === attempt));
      const last = page[limit - 1];
      if (!last) break;
      after = last.number;
    }
    return found.slice(0, limit);
  }

  async attempts(app: AppView): Promise<Attempt[]> {
    return attemptsOf(app, await findAms(this.#db, app));
  }

  async container(id: string): Promise<ContainerRecord | undefined> {
    return (await findContainer(this.#db, id))?.container;
  }
}

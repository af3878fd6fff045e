import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { addUsage, allocatedCost, noUsage, type Period, type Usage } from "../../model/usage.ts";
import type { PeriodQuery, UsageGroup, UsageQuery, UsageReport, UsageService } from "../../model/usage-report.ts";
import type { Database } from "../../storage/state/tables.ts";
import { addToSums, firstRecorded, hasRecordOfQueue, type Selection, type Sums } from "../../storage/usage/reads.ts";
import { bump } from "../../util/collections/maps.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import { periodOf, stepsOf } from "./calendar.ts";
import { findOversized } from "./oversized.ts";
import { costsOfManyTags, largestTags, overlap, recentSums, settledSums, settledUntil } from "./sums.ts";
import { UnrecordedUsage } from "./unrecorded.ts";

/** A chart cannot tell more apart. */
const groupsInSteps = 8;

/** The rows that give a report's groups, and those that give its total. Tags overlap, so their sum is no total. */
interface Selections {
  groups: Selection;
  total: Selection;
}

/** The part of one step that is not settled yet. */
interface Recent {
  step: Period;
  groups: Sums;
  total: Sums;
}

/** Reads the usage record, together with what is running now. */
export class UsageReports implements UsageService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #unrecorded: UnrecordedUsage;

  constructor(commitLoop: CommitLoop, db: Database) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#unrecorded = new UnrecordedUsage(commitLoop);
  }

  async report(caller: Caller, query: UsageQuery): Promise<UsageReport> {
    if (!authorize(caller, "usage.read", null))
      throw new Rejection("forbidden", "only users may read the usage record");
    const db = this.#db;
    const selections = selectionsFor({ ...query, queue: await this.#pathOf(query.queue) });
    const { period, now } = await this.#resolve(query);
    const course = query.withSteps ? stepsOf(period, query.zone) : undefined;
    const { recent, until, recordedSince } = await this.#readRecent(selections, course?.steps ?? [period], now);
    const settled = overlap(period, { from: recordedSince ?? until, to: until });
    const sumsOf = async (selection: Selection, within: Period, recents: Sums[]): Promise<Sums> => {
      const sums = await settledSums(db, selection, overlap(within, settled));
      const only = selection.only && new Set(selection.only);
      for (const [name, usage] of recents.flatMap((each) => [...each]))
        if (only?.has(name) ?? true) addToSums(sums, name, usage);
      return sums;
    };
    const [recentGroups, recentTotals] = [recent.map(({ groups }) => groups), recent.map(({ total }) => total)];
    const only = query.by === "tag" && !query.tag ? await tagsToList(db, settled, recentGroups) : undefined;
    const groups = largestFirst(await sumsOf({ ...selections.groups, only }, period, recentGroups));
    const total = totalOf(await sumsOf(selections.total, period, recentTotals));
    const report = { ...period, recordedSince, total, groups, isComplete: !only };
    if (!course) return report;

    const charted = { ...selections.groups, only: groups.slice(0, groupsInSteps).map(({ name }) => name) };
    const steps = [];
    for (const { step, ...own } of recent) {
      const total = totalOf(await sumsOf(selections.total, step, [own.total]));
      steps.push({ ...step, total, groups: largestFirst(await sumsOf(charted, step, [own.groups])) });
    }
    return { ...report, course: { unit: course.unit, steps } };
  }

  async oversized(caller: Caller, query: PeriodQuery & { user?: string }) {
    const user = query.user ?? (authorize(caller, "usage.advise", null) ? undefined : caller.user);
    if (user !== undefined && !authorize(caller, "usage.advise", { user }))
      throw new Rejection("forbidden", `user ${caller.user} may not list the oversized jobs of ${user}; an admin may`);
    const { period } = await this.#resolve(query);
    const { sizings } = await this.#unrecorded.with(async (entries) => entries);
    const first = sizings.reduce((min, { date }) => Math.min(min, date), (await firstRecorded(this.#db)) ?? period.to);
    return {
      ...period,
      jobs: await findOversized(this.#db, sizings, overlap(period, { ...period, from: first }), user),
    };
  }

  #resolve(query: PeriodQuery) {
    return this.#commitLoop.run(() => {
      const now = this.#commitLoop.clock.date();
      return { now, period: periodOf(query, now) };
    });
  }

  /** A queue that is no longer configured can still be asked for, by its whole path. A misspelt one is refused. */
  async #pathOf(name: string | undefined): Promise<string | undefined> {
    const path = name?.replace(/^root(\.|$)/, "");
    if (!name || !path || (await hasRecordOfQueue(this.#db, path))) return path;
    return this.#commitLoop.run(({ ledger: { queues } }) => (queues.atPath(path) ?? queues.find(name)).path);
  }

  #readRecent({ groups, total }: Selections, steps: readonly Period[], now: number) {
    return this.#unrecorded.with(async (entries, db) => {
      const until = settledUntil(entries, now);
      const recent: Recent[] = [];
      for (const step of steps) {
        const part = { from: Math.max(step.from, until), to: step.to };
        const sums = (selection: Selection) => recentSums(db, entries, selection, part);
        recent.push({ step, groups: await sums(groups), total: await sums(total) });
      }
      const stored = await firstRecorded(db);
      const recordedSince = entries.usage.length > 0 ? Math.min(stored ?? until, until) : (stored ?? null);
      return { recent, until, recordedSince };
    });
  }
}

function selectionsFor({ by, user, queue, tag }: UsageQuery): Selections {
  if (by === "tag" || tag !== undefined) {
    if (by !== "tag" || user !== undefined || queue !== undefined)
      throw invalid(
        "tags are summed over all users and queues, so a report by tag or for a tag cannot be split by those",
      );
    const groups: Selection = { kind: "tag", by: "name", name: tag };
    return { groups, total: tag === undefined ? { kind: "queue", by: "name" } : groups };
  }
  const total: Selection =
    user === undefined ? { kind: "queue", by: "name", queue } : { kind: "user", by: "queue", name: user, queue };
  return { groups: by === "queue" ? total : { kind: "user", by: "name", name: user, queue }, total };
}

/** Nothing, when all can be listed. */
async function tagsToList(db: Database, settled: Period, recents: Sums[]): Promise<string[] | undefined> {
  const costs = await costsOfManyTags(db, settled);
  if (!costs) return undefined;
  for (const [name, usage] of recents.flatMap((each) => [...each])) bump(costs, name, allocatedCost(usage));
  return [...costs]
    .sort(([, a], [, b]) => b - a)
    .slice(0, largestTags)
    .map(([name]) => name);
}

const totalOf = (sums: Sums): Usage => [...sums.values()].reduce(addUsage, noUsage());

function largestFirst(sums: Sums): UsageGroup[] {
  const groups = [...sums].map(([name, usage]) => ({ name, usage, cost: allocatedCost(usage) }));
  return groups.sort((a, b) => b.cost - a.cost || (a.name < b.name ? -1 : 1));
}

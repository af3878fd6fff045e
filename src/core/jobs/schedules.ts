import type { AppRecord, FinalState } from "../../model/application.ts";
import { Rejection } from "../../model/errors.ts";
import type { Run } from "../../model/job.ts";
import { limits } from "../../model/limits.ts";
import { lastDue, nextDue, type Schedule } from "../../model/schedule.ts";
import { Heap } from "../../util/collections/heap.ts";
import { present } from "../../util/errors.ts";
import { plural } from "../../util/wording.ts";
import { whyBacklogIsFull } from "../apps/backlog-limit.ts";
import type { Context } from "../context.ts";
import { notify } from "../notifications.ts";
import type { Timer } from "../timers.ts";
import type { Job, JobActions } from "./job.ts";

/** Due times are dates, and timers are not. This is how late a jump of the date may be noticed. */
const longestSleepMs = 30_000;
const mostCounted = 100;
const dayMs = 86_400_000;
/** Just under an hour, so that an hourly schedule's first skip counts. */
const longRunMs = 3_540_000;

type Passed = Extract<Run, { count: unknown }>;

const scheduleOf = (job: Job): Schedule => present(job.current.schedule, "a schedule");

/**
 * Starts the runs of scheduled jobs. A run and the job's next due time are stored in one commit, so no restart or takeover can
 * lose a time or run it twice. All the jobs share one timer.
 */
export class Schedules {
  readonly #context: Context;
  readonly #actions: JobActions;
  readonly #byTime = new Heap<Job>((a, b) => (a.record.nextAt ?? 0) - (b.record.nextAt ?? 0));
  /** Those whose last run has ended while another waits. */
  readonly #freed = new Set<Job>();
  #timer: Timer | undefined;
  /** As when the timer last fired. */
  #skewMs: number;

  constructor(context: Context, actions: JobActions) {
    this.#context = context;
    this.#actions = actions;
    this.#skewMs = context.timers.skewMs;
  }

  restore(job: Job): void {
    if (job.record.nextAt !== null) this.#byTime.put(job);
    this.#forgetFalseDate(job);
    if (job.record.runs.some(({ outcome }) => outcome === "queued")) this.#freed.add(job);
    this.#setTimer();
  }

  /** Counts from now. A date that was set back a little does not bring a time again, but one that was far ahead is forgotten. */
  start(job: Job): void {
    const { date } = this.#context.timers;
    const handled = job.record.runs.map((run) => ("lastDueAt" in run ? run.lastDueAt : (run.dueAt ?? 0)));
    this.#setNext(job, nextDue(scheduleOf(job), Math.max(date, ...handled.filter((time) => time < date + dayMs))));
    this.#setTimer();
  }

  /** Call before its schedule changes or stops, so that a time which has just fallen due is not lost. */
  catchUp(job: Job): void {
    if (job.record.nextAt !== null && job.record.nextAt <= this.#context.timers.date) this.#fire(job);
  }

  stop(job: Job): void {
    this.#skipQueued(job);
    this.#setNext(job, null);
    this.#freed.delete(job);
  }

  /** Throws if the run is not admitted. */
  run(job: Job, dueAt: number | null): Run {
    const problem = whyBacklogIsFull(this.#context.ledger, job.record.user);
    if (problem) throw new Rejection("unavailable", problem);
    const appId = this.#actions.submit(job.submission());
    job.record.appId = appId;
    return { outcome: "started", dueAt, at: this.#context.timers.date, appId, version: job.record.version };
  }

  note(job: Job, run: Run): void {
    const { runs } = job.record;
    const last = runs.at(-1);
    if (run.outcome === "skipped" && last?.outcome === "skipped")
      Object.assign(last, { lastDueAt: run.lastDueAt, count: (last.count ?? 0) + 1 });
    else runs.push(run);
    const isOver = (each: Run): boolean =>
      each.outcome !== "queued" && (each.outcome !== "started" || each.state !== undefined);
    if (runs.length > limits.jobRuns) runs.splice(runs.findIndex(isOver), 1);
    job.store();
  }

  runEnded(job: Job, { id, state }: AppRecord): void {
    const run = job.record.runs.findLast((each) => each.outcome === "started" && each.appId === id);
    if (run) Object.assign(run, { state: state as FinalState });
    job.store();
    this.#freed.add(job);
    this.#setTimer();
  }

  /** A date that was far ahead for a moment must not leave the schedule waiting until that date has really come. */
  #forgetFalseDate(job: Job): void {
    const { record } = job;
    const limit = this.#context.timers.date + dayMs;
    if ((record.restoredAt ?? 0) > limit) record.restoredAt = this.#context.timers.date;
    if (record.nextAt !== null && (record.nextFoundAt ?? 0) > limit) this.start(job);
  }

  #setNext(job: Job, nextAt: number | null): void {
    this.#byTime.remove(job);
    Object.assign(job.record, { nextAt, nextFoundAt: this.#context.timers.date });
    if (nextAt !== null) this.#byTime.put(job);
    job.store();
  }

  #setTimer(): void {
    const { timers, budget } = this.#context;
    const dueInMs = this.#freed.size > 0 ? 0 : (this.#byTime.peek()?.record.nextAt ?? Number.NaN) - timers.date;
    if (Number.isNaN(dueInMs)) return;
    const at = timers.now + Math.min(Math.max(0, dueInMs), longestSleepMs);
    // One that has fired stays here until its work is done, which can take several commits.
    if (this.#timer && this.#timer.at <= at) return;
    timers.cancel(this.#timer);
    this.#timer = timers.at(at, () => budget.run(this.#work()));
  }

  *#work(): Generator<void> {
    const { skewMs } = this.#context.timers;
    const isSetBack = skewMs < this.#skewMs - dayMs;
    this.#skewMs = skewMs;
    for (const job of isSetBack ? [...this.#byTime.items] : []) {
      this.#forgetFalseDate(job);
      yield;
    }
    for (;;) {
      const [freed] = this.#freed;
      const first = this.#byTime.peek();
      if (freed) this.#startQueued(freed);
      else if (first && (first.record.nextAt ?? 0) <= this.#context.timers.date) this.#fire(first);
      else break;
      yield;
    }
    this.#timer = undefined;
    this.#setTimer();
  }

  /** Of several times that have passed, only the latest runs. */
  #fire(job: Job): void {
    const { date } = this.#context.timers;
    const schedule = scheduleOf(job);
    const first = present(job.record.nextAt, "a due time");
    const latest = lastDue(schedule, first, date);
    const mayHaveRun = latest <= (job.record.restoredAt ?? 0);
    if (mayHaveRun) this.#miss(job, first, latest);
    else if (latest > first) this.#miss(job, first, lastDue(schedule, first, latest - 1));
    this.#setNext(job, nextDue(schedule, latest));
    if (mayHaveRun) return;

    const live = job.app?.record;
    const queued = job.record.runs.filter(({ outcome }) => outcome === "queued").length;
    if (!live && queued === 0) this.note(job, this.#tryToRun(job, latest));
    else if (schedule.overlap === "replace") this.#replace(job, live, latest);
    else if (schedule.overlap === "queue" && queued < limits.queuedRuns)
      this.note(job, { outcome: "queued", dueAt: latest });
    else this.#skip(job, live, latest);
  }

  /** A run that is a little late is no news. One that may hang is told of once. */
  #skip(job: Job, live: AppRecord | undefined, dueAt: number): void {
    const since = (live?.submittedAt ?? dueAt) + longRunMs;
    const wasTold = job.record.runs.some((run) => run.outcome === "skipped" && run.lastDueAt >= since);
    if (live && dueAt >= since && !wasTold)
      this.#tell(job, `skips its runs, because ${live.id} has not ended after an hour`);
    this.note(job, passed("skipped", dueAt));
  }

  /** The new run starts only when the old one's containers are gone. */
  #replace(job: Job, live: AppRecord | undefined, dueAt: number): void {
    this.#skipQueued(job);
    this.note(job, { outcome: "queued", dueAt });
    if (live) this.#actions.kill(live.id, "killed by the next run of its schedule");
  }

  #skipQueued({ record }: Job): void {
    record.runs = record.runs.map((run) => (run.outcome === "queued" ? passed("skipped", run.dueAt) : run));
  }

  #startQueued(job: Job): void {
    const { runs } = job.record;
    const at = runs.findIndex(({ outcome }) => outcome === "queued");
    if (at < 0 || job.app) {
      this.#freed.delete(job);
      return;
    }
    runs[at] = this.#tryToRun(job, present(runs[at]?.dueAt, "a due time"));
    job.store();
  }

  #tryToRun(job: Job, dueAt: number): Run {
    try {
      return this.run(job, dueAt);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      this.#tell(job, `could not start its run of ${new Date(dueAt).toISOString()}: ${error.message}`);
      return { outcome: "refused", dueAt, message: error.message };
    }
  }

  #miss(job: Job, dueAt: number, lastDueAt: number): void {
    let [count, time] = [1, dueAt];
    for (; time < lastDueAt && count < mostCounted; count++) time = nextDue(scheduleOf(job), time);
    const isCounted = time >= lastDueAt;
    this.note(job, { outcome: "missed", dueAt, lastDueAt, count: isCounted ? count : null });
    const runs = isCounted ? plural(count, "run") : `more than ${mostCounted} runs`;
    this.#tell(job, `has missed ${runs}, the first of which was due at ${new Date(dueAt).toISOString()}`);
  }

  #tell({ record: { name, user }, current }: Job, message: string): void {
    notify(this.#context, current.spec.notify, { kind: "missed", name, user, appId: null, message });
  }
}

function passed(outcome: Passed["outcome"], dueAt: number): Passed {
  return { outcome, dueAt, lastDueAt: dueAt, count: 1 };
}

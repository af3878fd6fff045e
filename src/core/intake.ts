import {
  type AppRecord,
  advanceApp,
  type Outcome,
  reuseInputsOf,
  type Submission,
  specOf,
} from "../model/application.ts";
import type { IssuedId } from "../model/cache.ts";
import { Rejection } from "../model/errors.ts";
import { requireHdfsFiles } from "../model/hdfs.ts";
import { formatAppId, parseAppId, parseContainerId } from "../model/ids.ts";
import { defaultQueue } from "../model/settings.ts";
import { present } from "../util/errors.ts";
import { newRecord } from "./apps/admission.ts";
import { App } from "./apps/app.ts";
import type { Applications } from "./apps/applications.ts";
import { IssuedIds } from "./apps/issued-ids.ts";
import { requireWithinLimits } from "./apps/queue-limits.ts";
import type { Context } from "./context.ts";
import type { Counters, Snapshot, StoredApp } from "./journal.ts";
import { notifyEnd, requireTarget } from "./notifications.ts";
import { traitsOf } from "./workloads/registry.ts";

/** A caller may make up an id, as in YARN, but not one so far ahead that it uses up the cluster's own. */
const furthestIdAhead = 10_000;

/** How applications come into the core: their ids, the checks at submission, and their first records. */
export class Intake {
  readonly #context: Context;
  readonly #applications: Applications;
  readonly #counters: Counters;
  readonly #issuedIds: IssuedIds;

  constructor(context: Context, applications: Applications, snapshot: Snapshot) {
    this.#context = context;
    this.#applications = applications;
    this.#counters = { ...snapshot.counters };
    this.#issuedIds = new IssuedIds(context, snapshot.issuedIds);
  }

  /** With a user, nobody else may submit it. It counts among the ids of `asker`. */
  issueId(user: string | null, asker: string | null): string {
    return this.#issuedIds.issue(user, asker, () => this.newId());
  }

  /** An id that is found here has never been submitted. */
  issued(id: string): IssuedId | undefined {
    return this.#issuedIds.get(id);
  }

  /** The caller has made sure that the id is neither live nor stored. */
  submit(given: Submission): void {
    const { ledger } = this.#context;
    const queue = ledger.queues.route(given.queue, given.user);
    const submission = this.#context.controllerOf(given).admit?.(given, queue) ?? given;
    requireHdfsFiles(submission.launch, ledger.settings.hdfs);
    this.#context.cache.requireFiles(submission.launch, submission.user);
    // A schedule goes on when the operator has removed its target or lowered a limit.
    if (submission.jobVersion === undefined) {
      requireTarget(ledger.settings, submission.notify);
      requireWithinLimits(queue, submission, traitsOf(submission));
      this.#context.specMemory.require(submission.user, submission);
    }
    const record = this.#enrol({ ...submission, queue: queue.path });
    if (!record.isOfJob) this.#context.cache.countNamedFiles(record.id, submission.launch);
    if (!(record.isOfJob && record.workload.kind === "service"))
      this.#context.cache.holdFiles(record.id, record.user, submission.launch);
    const app = this.enter({ record, specs: new Map([[record.specVersion, specOf(submission)]]), state: [] });
    this.#context.journal.events.push({ kind: "appSubmitted", appId: record.id, queue: record.queue });
    this.#applications.adopt(app);
    if (record.progress.reused || submission.inherited?.length) this.#inherit(app, submission);
    if (record.perNode) this.#applications.nodesChanged([...ledger.nodes.values()], [app]);
  }

  /** YARN's clients learn of a wrong queue from the application's report, so one is stored that failed at birth. */
  submitRejected(submission: Submission, message: string, reason: Outcome["reason"]): void {
    const record = this.#enrol({ ...submission, queue: submission.queue || defaultQueue });
    record.finishedAt = record.submittedAt;
    record.deadline &&= record.deadline + this.#context.timers.skewMs;
    record.outcome = { state: "failed", reason, message, exitCode: null };
    advanceApp(record, "emptied");
    this.#context.cache.releaseAll(record.id);
    notifyEnd(this.#context, submission.notify, record);
    const about = { appId: record.id, queue: null };
    this.#context.journal.events.push(
      { kind: "appSubmitted", ...about },
      { kind: "appFinished", ...about, ending: "failed" },
    );
  }

  /** Adds a new or a loaded application to the ledger. */
  enter(stored: StoredApp): App {
    const { ledger } = this.#context;
    const { record } = stored;
    const queue = present(ledger.queues.atPath(record.queue), "a queue");
    const app = new App(stored, traitsOf(record), ledger.shares.open(queue, record.user), this.#context);
    ledger.addApp(app);
    return app;
  }

  /** The outputs' time starts afresh, so that they last as long as this application's own. */
  #inherit(app: App, submission: Submission): void {
    const { journal, timers } = this.#context;
    const { record } = app;
    for (const outputs of submission.inherited ?? []) {
      const inputs = outputs.isReusable ? reuseInputsOf(submission, outputs.index) : undefined;
      const own = { appId: record.id, storedAt: timers.date, inputs };
      journal.outputs.set(`${record.id} ${outputs.index}`, { ...outputs, ...own, mayReplace: false });
      if (outputs.manifest) record.hasOutputs = true;
    }
    // Nothing may be left to run.
    this.#applications.changed(app);
  }

  newId(): string {
    this.#context.journal.counters = this.#counters;
    return formatAppId(this.#counters.clusterTimestamp, ++this.#counters.lastSequence);
  }

  #enrol(submission: Submission): AppRecord {
    const { journal, timers } = this.#context;
    const counters = this.#counters;
    const { clusterTimestamp, sequence } = present(parseAppId(submission.id), "a well-formed id");
    if ((this.issued(submission.id)?.user ?? submission.user) !== submission.user) {
      throw new Rejection("forbidden", `the id ${submission.id} was issued to another user; ask for a new one`);
    }
    if (clusterTimestamp === counters.clusterTimestamp) {
      if (sequence > counters.lastSequence + furthestIdAhead) {
        throw new Rejection("invalid", `the id ${submission.id} was never issued; ask for a new one`);
      }
      counters.lastSequence = Math.max(counters.lastSequence, sequence);
    }
    const instances = traitsOf(submission).hasOwnInstances ? submission.instances : 0;
    const record = newRecord({ ...submission, instances }, ++counters.lastSerial, timers);
    const wasIssued = this.#issuedIds.get(record.id);
    this.#issuedIds.remove(record.id);
    if (wasIssued) this.#issuedIds.keepSpare(wasIssued.user, () => this.newId());
    journal.counters = counters;
    journal.newApps.add(record);
    journal.newSpecs.push({ serial: record.serial, version: record.specVersion, spec: specOf(submission) });
    journal.apps.add(record);
    return record;
  }

  /**
   * An id is stored before any agent hears of it. A state that lacks one would kill that job, and run older ones again.
   */
  requireIssued(containerId: string): void {
    const app = parseAppId(parseContainerId(containerId)?.appId ?? "");
    const { clusterTimestamp, lastSequence } = this.#counters;
    if (app?.clusterTimestamp !== clusterTimestamp || app.sequence <= lastSequence) return;
    throw new Rejection(
      "unavailable",
      `the agent has a container of ${app.id}, which is newer than the server's state, so that state has gone back in time; stop the server and use creel restore`,
    );
  }
}

import {
  type AppRecord,
  type Outcome,
  reuseInputsOf,
  shortName,
  timedOutCode,
  type Workload,
} from "../../../model/application.ts";
import { type ContainerRecord, type Exit, succeeded } from "../../../model/container.ts";
import type { OutputSet } from "../../../model/outputs.ts";
import { plural } from "../../../util/wording.ts";
import type { App } from "../../apps/app.ts";
import type { Applications } from "../../apps/applications.ts";
import { stopContainer } from "../../apps/containers.ts";
import { deadlineOf } from "../../apps/queue-limits.ts";
import type { Context } from "../../context.ts";
import type { Verdict } from "../../explain/verdict.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { WorkloadController } from "../controller.ts";
import { describeFailure } from "../failures.ts";
import { isBlameless, nextAttempt } from "../retries.ts";
import { defaultTraits, type Traits } from "../traits.ts";
import { Dependencies } from "./dependencies.ts";
import { InstanceTimeouts } from "./instance-timeouts.ts";

type BatchWorkload = Extract<Workload, { kind: "batch" }>;

const withRetries: Traits = { ...defaultTraits, mayRunTwice: true };

export function batchTraits({ retries, maxRunning }: BatchWorkload): Traits {
  const traits = retries > 0 ? withRetries : defaultTraits;
  return maxRunning === undefined ? traits : { ...traits, maxRunning };
}

const workloadOf = ({ record }: App): BatchWorkload => record.workload as BatchWorkload;

const leads = (app: App, { index }: ContainerRecord): boolean => index === 0 && workloadOf(app).hasLeader === true;

/**
 * Runs each instance of a batch job until it succeeds or has used its retries. A gang fails and starts again as one.
 */
export class BatchController implements WorkloadController {
  readonly #context: Context;

  readonly #dependencies: Dependencies;
  readonly #timeouts: InstanceTimeouts;

  constructor(context: Context, applications: Applications) {
    this.#context = context;
    this.#dependencies = new Dependencies(context, applications);
    this.#timeouts = new InstanceTimeouts(context, applications);
  }

  adopt(app: App): void {
    this.#dependencies.adopt(app);
    for (const container of app.containers) this.containerStarted(app, container);
  }

  anyFinished(app: App): void {
    this.#dependencies.finished(app);
  }

  containerStarted(app: App, container: ContainerRecord): void {
    this.#timeouts.start(app, container, workloadOf(app).instanceTimeoutMs);
  }

  outputsStored(app: App, { id, index, attempt, exit, specVersion }: ContainerRecord, outputs: OutputSet): void {
    const { record } = app;
    const { journal, timers } = this.#context;
    const spec = app.spec(specVersion);
    // A later attempt that made nothing has to take an earlier one's files away.
    const mayReplace = (attempt > 1 || spec.launch.outputs?.resumes === true) && record.hasOutputs === true;
    const hasSucceeded = exit !== null && succeeded(exit);
    // One that has lost files must not pass that loss on in silence.
    const inputs = hasSucceeded && !exit.missingFiles ? reuseInputsOf(spec, index) : undefined;
    if (!outputs.manifest && !mayReplace && inputs === undefined) return;
    if (outputs.manifest) record.hasOutputs = true;
    const made = { source: id, succeeded: hasSucceeded, storedAt: timers.date, inputs };
    journal.outputs.set(`${record.id} ${index}`, { appId: record.id, index, ...outputs, ...made, mayReplace });
  }

  explain({ record }: Demand): Verdict | undefined {
    const app = this.#context.ledger.apps.get(record.id);
    const [first, ...others] = app?.instances.awaited ?? [];
    if (first !== undefined) {
      const more = others.length > 0 ? ` and ${plural(others.length, "other")} have` : " has";
      return {
        reason: "dependency",
        message: `it starts when ${shortName(first)}${more} succeeded`,
        waitingHelps: true,
      };
    }
    if (!app || app.containers.size < app.traits.maxRunning) return undefined;
    const message = `maxRunning is ${app.traits.maxRunning}, so the next starts when one has ended`;
    return { reason: "maxRunning", message, waitingHelps: true };
  }

  containerEnded(app: App, container: ContainerRecord, exit: Exit): void {
    this.#timeouts.cancel(container);
    const who = app.record.progress.instances > 1 ? `of instance ${container.index}, ` : "";
    const { progress, outcome } = app.record;
    const isLast = outcome || succeeded(exit) || (!isBlameless(exit) && container.failures >= workloadOf(app).retries);
    if (exit.missingFiles && isLast) app.record.missingFiles ??= who + exit.missingFiles;
    const { placement, pending } = app.instances;
    if (outcome?.reason === "timeout") this.#afterTimeout(app, container, exit);
    // Its workers may fail because it has gone, and that news comes first, since its own waits for its outputs.
    if (leads(app, container) && succeeded(exit) && (!outcome || outcome.reason === "instanceFailed")) {
      this.#afterLeader(app);
      return;
    }
    // The rest of a gang that has already failed, or is about to start again, no longer counts.
    if (outcome || (placement.gang && (pending.size > 0 || progress.failed > 0))) return;
    if (succeeded(exit)) {
      progress.succeeded++;
      this.#countTowardMinimums(app, container);
      return;
    }
    this.#afterFailure(app, container, exit);
    if (placement.gang) for (const other of app.containers) stopContainer(this.#context, other, "gangFailed");
  }

  reconcile({ record, instances }: App): void {
    // Even with nothing left to run, it ends after those that it comes after.
    if (instances.awaited.length === 0) record.outcome ??= outcomeOf(record) ?? null;
  }

  /** The leader's success is the gang's, whatever has become of the others. */
  #afterLeader({ record, instances, containers }: App): void {
    const { progress } = record;
    for (let index = 0; instances.pending.size > 0; index++) instances.pending.take(index);
    progress.succeeded = progress.instances;
    progress.failed = 0;
    record.failure = null;
    record.outcome = outcomeOf(record) ?? null;
    for (const other of containers) stopContainer(this.#context, other, "leaderEnded");
  }

  #afterFailure(app: App, container: ContainerRecord, exit: Exit): void {
    const { record } = app;
    const { progress } = record;
    const { placement, pending } = app.instances;
    const failures = container.failures + (isBlameless(exit) ? 0 : 1);
    const again = nextAttempt(container, exit, failures, this.#context.timers.now);
    const failure = { index: container.index, nodeName: container.node.name, exit };
    if (failures > workloadOf(app).retries) {
      progress.failed++;
      record.failure ??= failure;
      this.#countTowardMinimums(app, container);
    } else if (placement.gang) {
      progress.succeeded = 0;
      for (let index = progress.instances - 1; index >= 0; index--)
        pending.add({ ...again, failedOn: undefined, index });
    } else if (record.perNode) {
      // Should the node leave, an instance that it could not even start has not failed.
      const stands = exit.cause === "nodeFault" && failures === 0 ? undefined : failure;
      pending.add({ ...again, nodeId: container.node.id, failure: stands });
    } else {
      pending.add(again);
    }
  }

  #countTowardMinimums({ record, instances }: App, container: ContainerRecord): void {
    const { ledger } = this.#context;
    const { hasMinimums, placement, footprint } = instances;
    if (!hasMinimums || placement.gang) return;
    footprint
      .minimums(placement.minimums, ledger.nodeSets.version)
      .recordDone(ledger.nodeOf(container), record.progress);
  }

  /**
   * The news of an end can be late, when the server was away or frozen. A job that succeeded in time has not timed out.
   */
  #afterTimeout(app: App, container: ContainerRecord, exit: Exit): void {
    const { record } = app;
    if (!succeeded(exit) || (container.finishedAt ?? 0) - this.#context.timers.skewMs > (deadlineOf(record) ?? 0))
      return;
    if (leads(app, container)) this.#afterLeader(app);
    else if (++record.progress.succeeded === record.progress.instances)
      record.outcome = outcomeOf(record) ?? record.outcome;
  }
}

function outcomeOf(record: AppRecord): Outcome | undefined {
  const { instances, succeeded, failed } = record.progress;
  const done = (record.placement.gang && failed > 0) || (instances > 0 && succeeded + failed === instances);
  if (!done) return undefined;
  if (!record.failure) return { state: "succeeded", reason: "completed", message: "", exitCode: 0 };
  const { cause, code } = record.failure.exit;
  const count = failed > 1 ? `${failed} of ${plural(instances, "instance")} failed; first, ` : "";
  return {
    state: "failed",
    reason: "instanceFailed",
    message: count + describeFailure(record),
    // The code of a lost command is that of its SIGTERM handler, which may well be 0.
    exitCode: cause === "lost" ? null : cause === "instanceTimeout" ? timedOutCode : code,
  };
}

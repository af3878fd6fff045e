import type { App, NamedJob, RolloutResult } from "../../client/creel-types.ts";
import { isActive } from "../../model/rollout.ts";
import { printable } from "../../util/wording.ts";
import type { JobFlags } from "../commands/flags.ts";
import { withLocalFiles } from "../local-files.ts";
import { describeNextTimes } from "../output/jobs.ts";
import { note, report } from "../output/streams.ts";
import { type RolloutFlags, RolloutWatch } from "./rollout-watch.ts";

export async function deploy(words: string[], flags: JobFlags & RolloutFlags): Promise<void> {
  const [{ readJob }, { deployableName }] = await Promise.all([
    import("../run/job.ts"),
    import("../../config/job/job-definition.ts"),
  ]);
  const { job: wanted, baseDir } = await readJob(words, flags);
  await RolloutWatch.run(`jobs ${deployableName(wanted)}`, flags, async (watch, { client, signal }) => {
    const { job, changed } = await withLocalFiles(flags, (options) =>
      client.jobs.deploy(wanted, { ...options, baseDir, signal }),
    );
    await conclude(watch, flags, job, changed);
    // Nobody would be watching when its first run begins to wait for ever. It is deployed, whatever comes of this look.
    const plan = job.schedule ? await client.plan(wanted, { signal }).catch(() => undefined) : undefined;
    if (plan?.waiting?.waitingHelps === false)
      note(`warning: a run could not start now: ${printable(plan.waiting.message)}`);
  });
}

export function rollback(name: string, version: number | undefined, flags: RolloutFlags): Promise<void> {
  return RolloutWatch.run(`jobs ${name}`, flags, async (watch, { client, signal }) => {
    const before = await client.jobs.get(name, { signal });
    const job = await client.jobs.rollback(name, { version, signal });
    // Going to the current version starts a service that was killed, or undoes a scale.
    const hasNewRollout = job.app?.rollout?.startedAt !== before.app?.rollout?.startedAt;
    await conclude(watch, flags, job, job.version !== before.version || hasNewRollout);
  });
}

export function promote(name: string, flags: RolloutFlags): Promise<void> {
  return RolloutWatch.run(`jobs ${name}`, flags, async (watch, { client, signal }) =>
    conclude(watch, flags, await client.jobs.promote(name, { signal }), true),
  );
}

export function restart(id: string, flags: RolloutFlags & { instance?: number }): Promise<void> {
  return RolloutWatch.run(`status ${id}`, flags, async (watch, { client, signal }) => {
    const started = await client.restart(id, { index: flags.instance, signal });
    const { app, result } = flags.detach ? { app: started, result: null } : await watch.follow(started);
    const what = `${flags.instance === undefined ? "" : `instance ${flags.instance} of `}${app.job ?? app.id}`;
    if (result === null || result === "succeeded")
      return report(flags, { app, result }, () => [`${what} is ${result ? "restarted" : "being restarted"}`]);
    await watch.fail({ app, result }, `the restart of ${what} ${howItEnded({ app, result })}`);
  });
}

/** Waits for the job's version, if that is still on its way, and says what has come of it. */
async function conclude(watch: RolloutWatch, flags: RolloutFlags, started: NamedJob, changed: boolean): Promise<void> {
  const { name, version, schedule, app: first } = started;
  const isUnderWay = first?.rollout?.kind === "deploy" && isActive(first.rollout);
  if (schedule || !first || !(changed || isUnderWay) || flags.detach) {
    const state = !changed ? "is unchanged, at" : isUnderWay ? "is going to" : "is at";
    return report(flags, { job: started, changed, result: null }, () => [
      `${name} ${state} version ${version}`,
      ...(started.paused ? [`It is paused; \`creel jobs resume ${name}\` starts its schedule again.`] : []),
      ...(schedule && !started.paused ? describeNextTimes(started.nextTimes, schedule.zone) : []),
    ]);
  }
  const { app, result } = await watch.follow(first);
  const outcome = { job: { ...(await watch.latest(started)), app }, changed, result };
  const { replaced, toReplace, fallback, message } = app.rollout ?? {};
  if (result === "awaitingPromotion")
    return report(flags, outcome, () => [
      `version ${version} of ${name} is ready on ${replaced} of ${toReplace} instances`,
      `Go on with \`creel promote ${name}\`, or back with \`creel rollback ${name}\`.`,
    ]);
  // To `creel rollback`, a deploy that has been called off is a success.
  if (result === "succeeded" || (result === "rolledBack" && fallback === version)) {
    if (result === "succeeded" && message) watch.progress(message);
    return report(flags, outcome, () => [`${name} runs version ${version}, with ${readiness(app)}`]);
  }
  await watch.fail(outcome, `version ${version} of ${name} ${howItEnded({ app, result })}`);
}

function readiness({ ready, instances: { total } }: App): string {
  return `${Math.min(ready, total)} of ${total} instances ready`;
}

function howItEnded({ app, result }: RolloutResult): string {
  const { kind, version, message, fallback, failedContainerId } = app.rollout ?? {};
  if (result === "superseded")
    return `was superseded by a ${kind === "deploy" ? `deploy of version ${version}` : "restart"}`;
  if (result === "rolledBack") return `was rolled back; version ${app.version} runs, with ${readiness(app)}`;
  if (kind === "restart" || fallback !== null || !failedContainerId) return `has failed: ${message}`;
  return "has failed; there is no earlier version to go back to, so the service is stopped";
}

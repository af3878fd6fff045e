import type { CreelClient } from "../../client/creel-client.ts";
import type { App, Container, Job } from "../../client/creel-types.ts";
import { requireOneOff } from "../../config/job/job.ts";
import { invalid } from "../../model/errors.ts";
import { defaultQueue } from "../../model/settings.ts";
import { printable } from "../../util/wording.ts";
import type { ClusterFlags, JobFlags } from "../commands/flags.ts";
import { describeFailure, ownFailureCode } from "../failure.ts";
import { withLocalFiles } from "../local-files.ts";
import { follow } from "../logs/follow.ts";
import { LogPrinter } from "../logs/printer.ts";
import { Reconnector } from "../logs/reconnector.ts";
import { describeExit } from "../output/figures.ts";
import { note, print, stdout, toJson } from "../output/streams.ts";
import { adviceOnFailure } from "./advice.ts";
import { withCluster } from "./cluster.ts";
import { Interruption, onAbort } from "./interruption.ts";
import { readJob } from "./job.ts";
import { describeOutcome, exitCodeOf } from "./outcome.ts";
import { deliverOutputs, type OutFlags, prepareOutFolder } from "./outputs.ts";
import { ProgressBar } from "./progress-bar.ts";
import { PullProgress } from "./pull-progress.ts";

type RunFlags = JobFlags & ClusterFlags & OutFlags & { detach?: boolean; json?: boolean };

export async function run(words: string[], flags: RunFlags): Promise<void> {
  if (flags.local && flags.detach) {
    throw invalid("--local ends its cluster with this command, so it cannot go with --detach; use `creel up` for that");
  }
  const { job, baseDir } = await readJob(words, flags);
  requireOneOff(job);
  prepareOutFolder(flags);
  const prepare: Prepare = async (client, id, signal) => {
    const uploaded = await withLocalFiles(flags, (options) => client.upload(id, job, { ...options, baseDir, signal }));
    return () => client.submit(uploaded, { id });
  };
  process.exitCode = await new Run(job, prepare, flags, baseDir).exitCode();
}

export async function rerun(name: string, flags: RunFlags & { failed?: boolean }): Promise<void> {
  prepareOutFolder(flags);
  const prepare: Prepare = async (client, id, signal) => {
    const original = await client.get(name, { signal });
    return () => client.rerun(original.id, { id, failed: flags.failed });
  };
  process.exitCode = await new Run({}, prepare, flags).exitCode();
}

/** Does what Ctrl-C may cut short, and returns the call that submits. That call may be repeated. */
type Prepare = (client: CreelClient, id: string, signal: AbortSignal) => Promise<() => Promise<App>>;

/** One job, from its upload to its last line of output. */
class Run {
  readonly #job: Job;
  readonly #prepare: Prepare;
  readonly #flags: RunFlags;
  readonly #baseDir: string;
  readonly #interruption = new Interruption(() => this.#sayItMayGoOn());
  /** Set from the moment that the job may exist, until it is known to have ended. */
  #liveId: string | undefined;
  #lastWait: string | undefined;
  #isSingle = true;
  readonly #bar = new ProgressBar();
  readonly #pulls = new PullProgress((text) => this.#progress(text));

  constructor(job: Job, prepare: Prepare, flags: RunFlags, baseDir = ".") {
    this.#job = job;
    this.#prepare = prepare;
    this.#flags = flags;
    this.#baseDir = baseDir;
  }

  async exitCode(): Promise<number> {
    try {
      const code = await withCluster(this.#flags, this.#job, (client, gone) => this.#submitAndFollow(client, gone));
      return this.#interruption.exitCode ?? code;
    } catch (error) {
      this.#bar.end();
      const isInterruption = this.#interruption.signal.aborted && (this.#liveId === undefined || this.#flags.local);
      note(isInterruption ? "interrupted" : describeFailure(error));
      this.#sayItMayGoOn();
      return this.#interruption.exitCode ?? ownFailureCode;
    }
  }

  async #submitAndFollow(client: CreelClient, gone: AbortSignal | undefined): Promise<number> {
    const reconnector = new Reconnector(gone);
    const submitted = await this.#submit(client, reconnector);
    const { id } = submitted;
    if (this.#flags.detach && !this.#interruption.signal.aborted)
      return print(this.#flags.json ? toJson({ app: submitted }) : id).then(() => 0);
    const { reused, instances } = submitted;
    this.#isSingle = instances.total === 1;
    // The cluster's queueRules may have chosen it.
    const where =
      submitted.queue === (this.#job.queue ?? defaultQueue) ? "" : ` to queue ${printable(submitted.queue)}`;
    this.#progress(
      `submitted ${id}${where}${reused > 0 ? `; ${reused} of its ${instances.total} instances have succeeded before, and do not run` : ""}`,
    );

    const killFailure = new Promise<never>((_, reject) => {
      onAbort(this.#interruption.signal, () => {
        if (this.#liveId === undefined) return;
        note(`killing ${id}; press Ctrl-C again to leave without waiting`);
        reconnector.retry(() => client.kill(id, { maxOutageMs: 0, signal: gone })).catch(reject);
      });
    });
    onAbort(stdout.closed, () => this.#progress("stdout is closed; the job goes on, and Ctrl-C kills it"));
    const following = follow(client, submitted, reconnector, {
      printer: new LogPrinter({
        prefixed: !this.#isSingle || this.#job.instances === "per-node",
        json: this.#flags.json,
      }),
      signal: gone,
      onChange: (app) => this.#changed(client, app),
      onRetry: (container, previous) => this.#retried(container, previous),
    });
    const { app, isComplete } = await Promise.race([following, killFailure]);
    if (this.#flags.json) await print(toJson({ app }));

    if (app.state === "succeeded") this.#progress(describeOutcome(app));
    else note(describeOutcome(app));
    const advice = adviceOnFailure(this.#job, this.#baseDir, app);
    if (advice) this.#progress(advice);
    if (app.instances.failed > 0 && app.instances.total > 1 && !this.#flags.local)
      note(`\`creel status ${id}\` groups the failures, and \`creel rerun ${id} --failed\` runs them again`);
    await reconnector.retry(() => deliverOutputs(client, app, this.#flags));
    // A script that keeps the output must not take a part of it for the whole.
    return exitCodeOf(app) || (isComplete ? 0 : ownFailureCode);
  }

  async #submit(client: CreelClient, reconnector: Reconnector): Promise<App> {
    const { signal } = this.#interruption;
    const id = await client.newId({ signal });
    const submit = await this.#prepare(client, id, signal);
    // Ctrl-C does not cut this short: only its answer tells whether there is a job to kill.
    this.#liveId = id;
    return reconnector.retry(submit).catch((error) => {
      this.#liveId = undefined;
      throw error;
    });
  }

  async #changed(client: CreelClient, app: App): Promise<void> {
    if (app.finishedAt !== null) this.#liveId = undefined;
    this.#pulls.update(app.pulls);
    if (!this.#flags.quiet) this.#bar.update(app);
    // That is what the user has asked for.
    if (app.reason === "maxRunning") return;
    const waits = app.reason !== null && (app.state === "waiting" || app.state === "running");
    // Nothing will join a temporary cluster, so there a wait that has turned hopeless must not be missed.
    if (!waits || (app.reason === this.#lastWait && !this.#flags.local)) return;
    const { waiting } = await client.why(app.id);
    if (!waiting) return;
    if (this.#flags.local && !waiting.waitingHelps) {
      throw invalid(`the job cannot run on this machine alone: ${waiting.message}`);
    }
    if (waiting.reason === this.#lastWait) return;
    this.#lastWait = waiting.reason;
    const lead = app.instances.running > 0 ? "some instances wait" : "waiting";
    this.#progress(
      `${lead}: ${printable(waiting.message)}${waiting.waitingHelps ? "" : " (waiting alone cannot help)"}`,
    );
  }

  #retried(container: Container, previous: Container): void {
    const who = this.#isSingle ? "the command" : `instance ${container.index}`;
    const next = `attempt ${container.attempt} is on node ${container.node}`;
    this.#progress(printable(`${who} ${describeExit(previous)}; ${next}`));
  }

  #progress(text: string): void {
    if (!this.#flags.quiet) note(text);
  }

  #sayItMayGoOn(): void {
    if (this.#liveId === undefined || this.#flags.local) return;
    note(`${this.#liveId} may still be running; \`creel status\` shows it, and \`creel kill\` ends it`);
  }
}

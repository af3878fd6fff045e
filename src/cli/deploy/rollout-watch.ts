import type { CreelClient } from "../../client/creel-client.ts";
import type { App, NamedJob, RolloutResult } from "../../client/creel-types.ts";
import { unlessNotFound } from "../../client/errors.ts";
import { printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { Reconnector } from "../logs/reconnector.ts";
import { note, print, toJson } from "../output/streams.ts";
import { Interruption } from "../run/interruption.ts";
import { showFailedInstance } from "./failed-instance.ts";

export type RolloutFlags = ReadFlags & { detach?: boolean; quiet?: boolean };

/** A larger service gets a line of figures only now and then. */
const smallService = 20;
const figuresEveryMs = 5000;

const withoutFigures = (text: string): string => text.replace(/\d+/g, "");

/** Follows a deploy or a restart on stderr, through any outage of the server. */
export class RolloutWatch {
  readonly #client: CreelClient;
  readonly #flags: RolloutFlags;
  readonly #signal: AbortSignal;
  readonly #reconnector: Reconnector;
  readonly #toldProblems = new Set<string>();
  #last = { text: "", at: 0 };
  #kind: string | undefined;
  #hasToldFailure = false;

  /** `lookAt` is the command that shows how it goes on. Ctrl-C ends only the watching. */
  static async run(
    lookAt: string,
    flags: RolloutFlags,
    work: (watch: RolloutWatch, tools: { client: CreelClient; signal: AbortSignal }) => Promise<void>,
  ): Promise<void> {
    const interruption = new Interruption(() => {});
    const tools = { client: connect(flags), signal: interruption.signal };
    const watch = new RolloutWatch(tools.client, flags, tools.signal);
    try {
      await work(watch, tools);
    } catch (error) {
      if (!tools.signal.aborted) throw error;
      const command = `\`creel ${printable(lookAt)}\``;
      note(
        watch.#kind
          ? `stopped watching; the ${watch.#kind} goes on, and ${command} shows how`
          : `interrupted; ${command} shows whether anything has changed`,
      );
      process.exitCode = interruption.exitCode;
    }
  }

  private constructor(client: CreelClient, flags: RolloutFlags, signal: AbortSignal) {
    this.#client = client;
    this.#flags = flags;
    this.#signal = signal;
    this.#reconnector = new Reconnector(signal);
  }

  follow(started: App): Promise<RolloutResult> {
    this.#kind = started.rollout?.state === "rollingBack" ? "rollback" : started.rollout?.kind;
    // Whoever has asked for a rollback knows why.
    this.#hasToldFailure = this.#kind === "rollback";
    const options = { maxOutageMs: 0, signal: this.#signal, onChange: (app: App) => this.#changed(app) };
    return this.#reconnector.retry(() => this.#client.waitForRollout(started, options));
  }

  /** As it was, if it has been removed since. */
  async latest(job: NamedJob): Promise<NamedJob> {
    const get = () => this.#client.jobs.get(job.name, { signal: this.#signal });
    return (await this.#reconnector.retry(get).catch(unlessNotFound)) ?? job;
  }

  async fail(outcome: object, message: string): Promise<void> {
    if (this.#flags.json) await print(toJson(outcome, 2));
    note(printable(message));
    process.exitCode = 1;
  }

  progress(text: string): void {
    if (!this.#flags.quiet && !this.#last.text.includes(text)) note(printable(text));
  }

  async #changed(app: App): Promise<void> {
    this.#reconnector.answered();
    const { state, failedContainerId, message } = app.rollout ?? {};
    const hasFailed = state === "rollingBack" || state === "rolledBack" || (state === "failed" && failedContainerId);
    if (hasFailed && !this.#hasToldFailure) {
      this.#hasToldFailure = true;
      note(printable(String(message)));
      if (failedContainerId) await showFailedInstance(this.#client, app, failedContainerId);
    }
    if (this.#flags.quiet || (state !== "rolling" && state !== "rollingBack")) return;
    const { diagnostics: text } = app;
    const isDue = app.instances.total <= smallService || performance.now() - this.#last.at >= figuresEveryMs;
    if (isDue ? text !== this.#last.text : withoutFigures(text) !== withoutFigures(this.#last.text)) {
      note(printable(text));
      this.#last = { text, at: performance.now() };
    }
    if (isDue) await this.#tellProblems(app);
  }

  /** Or a wrong path in a health check would be minutes of silence. */
  async #tellProblems({ id, containers }: App): Promise<void> {
    const filter = { live: true, after: Math.max(0, containers - smallService) };
    for (const { index, health, healthProblem } of await this.#client.containers(id, filter, {
      signal: this.#signal,
    })) {
      // Each instance has a port of its own.
      const kind = healthProblem?.replace(/\d{4,}/g, "");
      if (health !== "starting" || !kind || this.#toldProblems.has(kind)) continue;
      this.#toldProblems.add(kind);
      note(printable(`instance ${index} is not ready yet: ${healthProblem}`));
    }
  }
}

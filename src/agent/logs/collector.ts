import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { execPath, pid } from "node:process";
import { fileURLToPath } from "node:url";
import type { Logger } from "pino";
import { getOrAdd } from "../../util/collections/maps.ts";
import { messageOf } from "../../util/errors.ts";
import { type ProcessInfo, readProcess } from "../node/processes.ts";
import type {
  CaptureState,
  CollectorOrder,
  CollectorReport,
  CollectorTask,
  OutputPipes,
} from "./collector-messages.ts";
import { JsonLinesWriter, readJsonLines } from "./json-lines.ts";
import { openPipes, type PipeDescriptors, pipesAt } from "./pipes.ts";

const restartMs = 1000;
/** A collector with nothing to do ends after this long, since it has the memory of a whole Node. A command never waits for the next. */
const idleMs = 5000;

interface Running {
  child: ChildProcess;
  process: ProcessInfo;
  orders: JsonLinesWriter<CollectorOrder>;
  hasAnswered: boolean;
}

/** The agent's end of its log collector, which is collector-main.ts. */
export class LogCollector {
  readonly #log: Logger;
  readonly #listeners = new Map<string, (output: CaptureState) => void>();
  /** By the container's folder. */
  readonly #held = new Map<string, PipeDescriptors>();
  #running: Running | undefined;
  #startedAt = Number.NEGATIVE_INFINITY;
  readonly #idle = setTimeout(() => this.#dismissIfIdle(), idleMs).unref();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** A collector that has ended is replaced here. After a start that failed, there is none for a moment. */
  get process(): ProcessInfo | undefined {
    if (!this.#running && performance.now() - this.#startedAt > restartMs) this.#start();
    return this.#running?.process;
  }

  /** For a launch, which cannot wait. */
  require(): ProcessInfo {
    this.#idle.refresh();
    if (!this.#running) this.#start();
    if (!this.#running) throw new Error("the node's log collector could not be started");
    return this.#running.process;
  }

  /** Resolves once the task will be done whatever becomes of this agent, or the collector has ended. */
  collect(task: CollectorTask, onReport: (output: CaptureState) => void): Promise<unknown> | undefined {
    this.#listeners.set(task.folder, onReport);
    const held = this.#running?.hasAnswered === false ? this.#hold(task) : undefined;
    return this.#running?.orders.write({ kind: "collect", ...task, held });
  }

  finish(kind: "drain" | "cutOff", folder: string): void {
    void this.#running?.orders.write({ kind, folder });
  }

  /** While the collector starts, a job may kill its supervisor, as `kill -9 0` does, and its output would go with the pipes. */
  #hold({ folder, pipes }: CollectorTask): OutputPipes | undefined {
    const self = readProcess(pid);
    if (!self) return undefined;
    try {
      return pipesAt(
        self,
        getOrAdd(this.#held, folder, () => openPipes(pipes)),
      );
    } catch {
      // The collector says so, if it cannot open them either.
      return undefined;
    }
  }

  #letGo(folder: string): void {
    const held = this.#held.get(folder);
    if (!held) return;
    this.#held.delete(folder);
    for (const pipe of Object.values(held)) closeSync(pipe);
  }

  #dismissIfIdle(): void {
    if (this.#listeners.size > 0) return;
    this.#running?.child.stdin?.end();
    this.#running = undefined;
  }

  #start(): void {
    this.#startedAt = performance.now();
    this.#idle.refresh();
    try {
      const child = spawn(execPath, [fileURLToPath(new URL("./collector-main.js", import.meta.url))], {
        cwd: "/",
        detached: true,
        env: {},
        stdio: ["pipe", "pipe", "ignore"],
      });
      child.on("error", (error) => this.#log.warn(`could not start the log collector: ${messageOf(error)}`));
      child.on("exit", (code, signal) => {
        if (this.#running?.child !== child) return;
        this.#log.warn(`the log collector ended with ${signal ?? `code ${code}`}; another takes its place`);
        this.#running = undefined;
        this.#listeners.clear();
        for (const folder of this.#held.keys()) this.#letGo(folder);
      });
      const process = child.pid === undefined ? undefined : readProcess(child.pid);
      if (!process || !child.stdin || !child.stdout) return;
      const running: Running = { child, process, orders: new JsonLinesWriter(child.stdin), hasAnswered: false };
      readJsonLines<CollectorReport>(child.stdout, (reports) => {
        running.hasAnswered = true;
        for (const { folder, output } of reports) {
          this.#letGo(folder);
          if (!output) continue;
          this.#listeners.get(folder)?.(output);
          if (output.isDone) this.#listeners.delete(folder);
        }
        this.#idle.refresh();
      });
      this.#running = running;
    } catch (error) {
      this.#log.warn(`could not start the log collector: ${messageOf(error)}`);
    }
  }
}

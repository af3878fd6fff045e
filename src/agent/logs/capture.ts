import type { ContainerFolder } from "../containers/container-folder.ts";
import { isAlive, type ProcessInfo } from "../node/processes.ts";
import type { LogCollector } from "./collector.ts";
import type { CaptureState, OutputPipes } from "./collector-messages.ts";
import { standardLogs } from "./log-files.ts";
import { diskWaitMs, type OutputLoss } from "./log-writer.ts";

const pollMs = 100;
/** A collector that has not finished by then will not, unless somebody has stopped it and lets it go on. */
const giveUpMs = diskWaitMs + 30_000;

/** Makes sure that some collector copies one container's output, and knows what has been lost. */
export class LogCapture {
  readonly #folder: ContainerFolder;
  readonly #collector: LogCollector;
  readonly #mostBytes: number | null;
  /** The collector that has the container. It may be an earlier agent's, which tells only the container's records. */
  #holder: ProcessInfo | undefined;
  #isOwn = false;
  #pipes: OutputPipes | undefined;
  #output: CaptureState = { isDone: false, isClean: false, losses: {} };
  #onReport = (): void => {};

  constructor(folder: ContainerFolder, collector: LogCollector, mostBytes: number | null) {
    this.#folder = folder;
    this.#collector = collector;
    this.#mostBytes = mostBytes;
  }

  get losses(): Record<string, OutputLoss> {
    return this.#output.losses;
  }

  /** Whether the pipes may serve another container. */
  get isClean(): boolean {
    return this.#output.isClean;
  }

  /** Call before the command starts, when the pipes are ready. The collector of its start record may have ended by now. */
  async attach(pipes: OutputPipes): Promise<ProcessInfo> {
    const holder = this.#collector.require();
    this.#pipes = pipes;
    await this.#handTo(holder);
    return holder;
  }

  resume(holder: ProcessInfo | undefined, pipes: OutputPipes | undefined): void {
    this.#holder = holder;
    this.#pipes = pipes;
    this.#output = this.#folder.read("output") ?? this.#output;
  }

  /** Called a few times a second. The pipes keep what a collector that was killed had not yet read. */
  check(): void {
    if (this.#output.isDone || !this.#holder) return;
    const lives = this.#isOwn ? this.#collector.process === this.#holder : isAlive(this.#holder);
    if (!this.#isOwn || !lives) this.#output = this.#folder.read("output") ?? this.#output;
    const own = lives || this.#output.isDone ? undefined : this.#collector.process;
    if (!own) return;
    this.#doubt("the node's log collector was killed", !this.#pipes);
    if (!this.#pipes) return;
    this.#folder.note("collector", own);
    void this.#handTo(own);
  }

  /** Call when the container is empty. Resolves when the log files are complete. */
  async finish(): Promise<void> {
    const began = performance.now();
    for (let looks = 0; this.#holder && !this.#output.isDone; looks++) {
      if (performance.now() - began > giveUpMs) return this.#doubt("the node's log collector did not answer", true);
      if (this.#isOwn) this.#collector.finish(looks === 0 ? "drain" : "cutOff", this.#folder.path);
      if (looks === 1 && !this.#isOwn) this.#folder.note("emptied", true);
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, pollMs);
        this.#onReport = () => {
          clearTimeout(timer);
          resolve();
        };
      });
      this.check();
    }
  }

  async #handTo(holder: ProcessInfo): Promise<void> {
    this.#holder = holder;
    this.#isOwn = true;
    if (!this.#pipes) return;
    const { path: folder, logs } = this.#folder;
    const task = { folder, logs, pipes: this.#pipes, mostBytes: this.#mostBytes, losses: this.losses };
    await this.#collector.collect(task, (output) => {
      this.#output = output;
      this.#onReport();
    });
  }

  #doubt(cause: string, isDone: boolean): void {
    const loss = { reason: `output may have been lost because ${cause}`, isMarked: true };
    const losses = { ...Object.fromEntries(standardLogs.map((name) => [name, loss])), ...this.losses };
    this.#output = { isDone, isClean: false, losses };
    this.#folder.note("output", this.#output);
  }
}

import { closeSync, constants, existsSync, lstatSync, readFileSync, readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";
import { messageOf } from "../../util/errors.ts";
import { appendLateRecord, lateRecordIn, lateRecordsFile } from "../containers/late-records.ts";
import { isAlive } from "../node/processes.ts";
import type { CaptureState, CollectorTask, OutputPipes } from "./collector-messages.ts";
import { openLog } from "./log-files.ts";
import { LogWriter, lossByRemoval, type OutputLoss } from "./log-writer.ts";
import { openPipes, type PipeDescriptors } from "./pipes.ts";

const { O_WRONLY, O_APPEND } = constants;
/** The most that a process without privileges can make a pipe hold. */
const largestPipeBytes = 1024 * 1024;
const space = Buffer.allocUnsafe(64 * 1024);

class Stream {
  readonly #pipe: number;
  readonly #openLog: () => LogWriter;
  #socket: Socket | undefined;
  /** Nothing until the pipe is watched or has had bytes. */
  writer: LogWriter | undefined;
  isAtEnd = false;
  /** A process outside the container still has the pipe. */
  isHeldOpen = false;

  constructor(pipe: number, openLog: () => LogWriter) {
    this.#pipe = pipe;
    this.#openLog = openLog;
  }

  /** Copies one piece. Returns its length, or nothing when the pipe is empty and has a writer. */
  readOnce(): number | undefined {
    let length: number;
    try {
      length = readSync(this.#pipe, space);
    } catch {
      return undefined;
    }
    if (length > 0) this.#opened.write(space.subarray(0, length));
    return length;
  }

  watch(onEnd: () => void): void {
    const writer = this.#opened;
    const callback = (length: number): boolean => {
      writer.write(space.subarray(0, length));
      return !writer.isFull;
    };
    // With `onread` the socket has no buffer of its own, in which bytes could wait unseen.
    const options = { fd: this.#pipe, readable: true, writable: false, onread: { buffer: space, callback } };
    this.#socket = new Socket(options as SocketConstructorOpts);
    this.#socket.resume().on("error", () => {});
    this.#socket.on("close", () => {
      this.isAtEnd = true;
      onEnd();
    });
  }

  retry(): void {
    if (!this.writer?.isStalled) return;
    this.writer.retry();
    if (!this.writer.isFull) this.#socket?.resume();
  }

  /** Copies what is in the pipe now, and says whether that was its end. */
  drain(): boolean {
    let length = this.readOnce();
    for (let total = 0; length && total < largestPipeBytes; length = this.readOnce()) total += length;
    return length === 0;
  }

  /** Takes what is in the pipe now, and does not wait for more. */
  cutOff(): void {
    if (this.isAtEnd || this.#socket?.destroyed) return;
    this.isHeldOpen = !this.drain();
    this.close();
  }

  close(): void {
    this.isAtEnd = true;
    if (this.#socket) this.#socket.destroy();
    else closeSync(this.#pipe);
  }

  get #opened(): LogWriter {
    this.writer ??= this.#openLog();
    return this.writer;
  }
}

function openEither(pipes: OutputPipes, held: OutputPipes | undefined): PipeDescriptors {
  try {
    return openPipes(pipes);
  } catch (error) {
    if (!held) throw error;
    return openPipes(held);
  }
}

/**
 * One container's output in the log collector. The pipes are not watched at first: they hold all that a short task prints,
 * which is then copied in one step at its end.
 */
export class Collection {
  readonly #task: CollectorTask;
  readonly #report: (output: CaptureState) => void;
  readonly #streams = new Map<string, Stream>();
  readonly #losses: Record<string, OutputLoss>;
  #toldOf = 0;
  #isYoung = true;
  #isDone = false;

  constructor(task: CollectorTask, report: (output: CaptureState) => void) {
    const { pipes, held, losses } = task;
    this.#task = task;
    this.#report = report;
    this.#losses = losses;
    try {
      for (const [name, pipe] of Object.entries(openEither(pipes, held)))
        this.#streams.set(name, new Stream(pipe, () => this.#openLog(name)));
    } catch (error) {
      const cause = isAlive(pipes.owner) ? messageOf(error) : "the process that had its pipes was killed";
      for (const name of Object.keys(pipes.paths))
        this.#losses[name] = { reason: `output may have been lost (${cause})`, isMarked: true };
    }
  }

  /** A pipe that has no writer yet looks as if it had ended, so watching waits for a sign that the command has started. */
  watchIfStarted(): void {
    if (!this.#isYoung) return;
    const [stdout, stderr] = [this.#streams.get("stdout"), this.#streams.get("stderr")];
    const { folder, pipes } = this.#task;
    // The write end of stderr is opened last.
    const hasStarted = stdout?.readOnce() || stderr?.readOnce() !== 0 || existsSync(join(folder, lateRecordsFile));
    if (hasStarted || !isAlive(pipes.owner)) this.#watch();
  }

  drain(): void {
    if (!this.#isYoung) return;
    const streams = [...this.#streams.values()];
    if (streams.every((stream) => stream.drain())) {
      this.#isYoung = false;
      for (const stream of streams) stream.close();
      this.review();
    } else this.#watch();
  }

  tick(): void {
    for (const stream of this.#streams.values()) stream.retry();
    this.review();
  }

  cutOff(): void {
    this.#isYoung = false;
    for (const stream of this.#streams.values()) stream.cutOff();
    this.review();
  }

  /** A later agent has no connection to this process, and asks through the container's records. */
  get isAbandoned(): boolean {
    if (!existsSync(this.#task.folder)) return true;
    const path = join(this.#task.folder, lateRecordsFile);
    try {
      return lstatSync(path).isFile() && lateRecordIn(readFileSync(path, "utf8"), "emptied") !== "";
    } catch {
      return false;
    }
  }

  /** Tells of the first loss of each stream, and of the end. */
  review(): void {
    if (this.#isDone) return;
    const streams = [...this.#streams.values()];
    const isDone = streams.every(({ isAtEnd, writer }) => isAtEnd && !writer?.isWaiting);
    for (const [name, { writer }] of this.#streams) {
      if (isDone) writer?.close();
      if (writer?.loss) this.#losses[name] = writer.loss;
    }
    const count = Object.keys(this.#losses).length;
    if (!isDone && count === this.#toldOf) return;
    this.#toldOf = count;
    this.#isDone = isDone;
    const isClean = streams.length === 2 && !streams.some(({ isHeldOpen }) => isHeldOpen);
    const output: CaptureState = { isDone, isClean, losses: this.#losses };
    appendLateRecord(this.#task.folder, "output", output);
    this.#report(output);
  }

  #watch(): void {
    this.#isYoung = false;
    for (const stream of this.#streams.values()) stream.watch(() => this.review());
  }

  /** A job owns its log folder. If it has taken the file away, its output still has to be read, or the job would hang. */
  #openLog(name: string): LogWriter {
    const { logs, mostBytes } = this.#task;
    try {
      const file = openLog(logs, name, O_WRONLY | O_APPEND);
      if (file !== undefined) return new LogWriter(file, mostBytes ?? Number.POSITIVE_INFINITY);
      this.#losses[name] = lossByRemoval;
    } catch (error) {
      this.#losses[name] = { reason: `output may have been lost (${messageOf(error)})`, isMarked: true };
    }
    return new LogWriter(undefined, 0);
  }
}

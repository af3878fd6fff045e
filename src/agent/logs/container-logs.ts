import { closeSync, constants, createReadStream, readSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { LogFile, ShippedLog } from "../../link/agent-messages.ts";
import { logChunkBytes } from "../../link/protocol.ts";
import { smallLogBytes } from "../../link/small-logs.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { plural } from "../../util/wording.ts";
import type { ContainerFolder, StartRecord } from "../containers/container-folder.ts";
import { type ServerAccess, storeLog } from "../link/server-access.ts";
import { LogCapture } from "./capture.ts";
import type { LogCollector } from "./collector.ts";
import {
  type LogEntry,
  listLogs,
  logExcess,
  onlyStandardLogs,
  openLog,
  standardLogs,
  tooManyFiles,
} from "./log-files.ts";
import { Rotation } from "./rotation.ts";

/** Enough for the agent to see that the limit is passed. */
const overshootBytes = 64 * 1024;

/** A log as its readers get it: the file's bytes from `start` to `end`, and then `lastLine`. */
interface View {
  name: string;
  start: number;
  end: number;
  lastLine: Buffer;
  missing: string[];
}

const fullDiskDoubt = "output may have been lost because the node's disk was full while the command ran";
const nothing = Buffer.alloc(0);

/** One container's logs on its node: their limits, what is missing from them, and their bytes. */
export class ContainerLogs {
  readonly #folder: ContainerFolder;
  #maxBytes = Number.MAX_SAFE_INTEGER;
  #rotation: Rotation | undefined;
  #capture: LogCapture | undefined;
  /** Why any of the files may lack something. */
  #doubt: string | undefined;
  #isYarn = false;
  #wasDiskFull = false;
  #final: View[] | undefined;
  #settled: LogEntry[] | undefined;

  constructor(folder: ContainerFolder) {
    this.#folder = folder;
  }

  /** Nothing when the command writes to the files itself. */
  get capture(): LogCapture | undefined {
    return this.#capture;
  }

  get files(): LogFile[] {
    return this.#views.map(describe);
  }

  /** Which limit has been passed; empty when none. A service's logs rotate instead. */
  get excess(): string {
    return this.#rotation ? "" : logExcess(this.#folder.logs, this.#maxBytes, this.#settled);
  }

  configure(
    { maxLogBytes, rotatesLogs, collector, isYarn = false }: StartRecord,
    own: LogCollector,
    isNew: boolean,
  ): void {
    this.#maxBytes = maxLogBytes;
    this.#isYarn = isYarn;
    if (rotatesLogs) this.#rotation = new Rotation(this.#folder, maxLogBytes, isNew);
    if (collector) this.#capture = new LogCapture(this.#folder, own, rotatesLogs ? null : maxLogBytes + overshootBytes);
    if (isNew) return;
    this.#doubt = this.#folder.read("doubt");
    this.#wasDiskFull = this.#folder.read("diskWasFull") ?? false;
    if (rotatesLogs && this.#folder.damaged.includes("rotation.json"))
      this.doubt("the record of its rotations was damaged");
  }

  /** Called a few times a second while the container lives. */
  maintain(): void {
    this.#capture?.check();
    this.#rotation?.run();
    if (this.#wasDiskFull || !this.#folder.isDiskFull) return;
    this.#wasDiskFull = true;
    this.#folder.note("diskWasFull", true);
  }

  /** Call when the container is empty and its output is in the files. One look at a plain folder then serves for all. */
  settle(): void {
    this.maintain();
    if (!this.#rotation) this.#settled = onlyStandardLogs(this.#folder.logs);
  }

  doubt(cause: string): void {
    if (this.#doubt) return;
    this.#doubt = `output may have been lost because ${cause}`;
    this.#folder.note("doubt", this.#doubt);
  }

  /**
   * Call when nothing more will be written. It decides what is kept: `maxLogSize` in all, the smallest files first, so that
   * one flood does not cost the others. Returns what is missing, in a sentence, or "".
   */
  seal(): string {
    this.#rotation?.finish();
    const views = this.#views;
    let left = this.#maxBytes;
    for (const view of views.toSorted((a, b) => a.end - a.start - (b.end - b.start))) {
      const kept = Math.min(left, view.end - view.start);
      const loss = this.#capture?.losses[view.name];
      let lastLine = loss?.isMarked === false ? loss.reason : "";
      if (kept < view.end - view.start) {
        lastLine = `the log was cut when the container's logs passed maxLogSize (${formatBytes(this.#maxBytes)})`;
        view.missing.push(lastLine);
      }
      if (lastLine && standardLogs.includes(view.name)) view.lastLine = Buffer.from(`\ncreel: ${lastLine}\n`);
      view.end = view.start + kept;
      left -= kept;
    }
    this.#final = views;
    return this.#summary(views);
  }

  /** Empty at the end of the file, and before its start. */
  async read(name: string, offset: number): Promise<Buffer> {
    const find = (): View | undefined => this.#views.find((each) => each.name === name && each.start <= offset);
    const view = find();
    const bytes = view ? await buffer(this.#open(view, offset, offset + logChunkBytes) ?? Readable.from([])) : nothing;
    // A rotation during the read may have turned them into zeros.
    return !this.#rotation || find() ? bytes : nothing;
  }

  /** The logs with their bytes, if they are small enough to go with the end, and can be read whole. */
  get ifSmall(): ShippedLog[] | undefined {
    const views = this.#views;
    if (views.reduce((sum, view) => sum + view.end - view.start + view.lastLine.length, 0) > smallLogBytes)
      return undefined;
    const logs: ShippedLog[] = [];
    for (const view of views) {
      const bytes = this.#readWhole(view);
      if (!bytes) return undefined;
      logs.push({ ...describe(view), sha256: null, ...(bytes.length > 0 && { base64: bytes.toString("base64") }) });
    }
    return logs;
  }

  async ship(server: ServerAccess): Promise<ShippedLog[]> {
    const shipped: ShippedLog[] = [];
    for (const view of this.#views) {
      const log = describe(view);
      const bytes = log.size > view.start ? this.#open(view, view.start, log.size) : undefined;
      const { sha256, size } = bytes ? await storeLog(server, this.#folder.id, bytes) : { sha256: null, size: 0 };
      if (view.start + size < log.size) log.missing ??= "output was lost because the node could not read the file";
      shipped.push({ ...log, size: view.start + size, sha256 });
    }
    return shipped;
  }

  get #views(): View[] {
    return (
      this.#final ??
      (this.#settled ?? listLogs(this.#folder.logs)).map(({ name, stats }) => ({
        name,
        start: this.#rotation?.startOf(stats) ?? 0,
        // A sparse file can claim any size.
        end: Math.min(stats.size, Number.MAX_SAFE_INTEGER),
        lastLine: nothing,
        missing: [this.#lossOf(name) ?? []].flat(),
      }))
    );
  }

  #readWhole({ name, start, end, lastLine }: View): Buffer | undefined {
    if (start === end) return lastLine;
    const bytes = Buffer.alloc(end - start);
    let file: number | undefined;
    try {
      file = openLog(this.#folder.logs, name, constants.O_RDONLY);
      const isWhole = file !== undefined && readSync(file, bytes, 0, bytes.length, start) === bytes.length;
      return isWhole ? Buffer.concat([bytes, lastLine]) : undefined;
    } catch {
      // The upload tries again, and says what is missing.
      return undefined;
    } finally {
      if (file !== undefined) closeSync(file);
    }
  }

  #lossOf(name: string): string | undefined {
    const capture = standardLogs.includes(name) ? this.#capture : undefined;
    // A command that writes to a file itself may ignore its errors.
    const isInDoubt = this.#wasDiskFull && (!capture || this.#isYarn);
    return capture?.losses[name]?.reason ?? this.#doubt ?? (isInDoubt ? fullDiskDoubt : undefined);
  }

  #open({ name, end, lastLine }: View, from: number, to: number): Readable | undefined {
    const tail = lastLine.subarray(Math.max(0, from - end), Math.max(0, to - end));
    if (from >= end) return Readable.from([tail]);
    const fd = openLog(this.#folder.logs, name, constants.O_RDONLY);
    if (fd === undefined) return undefined;
    const file = createReadStream("", { fd, start: from, end: Math.min(to, end) - 1, highWaterMark: logChunkBytes });
    if (tail.length === 0) return file;
    async function* withTail(): AsyncIterable<Buffer> {
      yield* file;
      yield tail;
    }
    return Readable.from(withTail()).on("close", () => file.destroy());
  }

  #summary(views: readonly View[]): string {
    const namesByReason = new Map<string, string[]>();
    for (const { name, start, missing } of views) {
      for (const reason of start > 0 ? [...missing, "the oldest output was dropped at maxLogSize"] : missing)
        namesByReason.set(reason, [...(namesByReason.get(reason) ?? []), name]);
    }
    const parts = [...namesByReason].map(([reason, names]) => {
      const more = names.length > 3 ? ` and ${names.length - 3} more` : "";
      return `${names.slice(0, 3).join(", ")}${more}: ${reason}`;
    });
    for (const name of standardLogs)
      if (!views.some((view) => view.name === name)) parts.push(`${name}: the job removed it`);
    if (views.length === limits.logFiles && logExcess(this.#folder.logs, 0) === tooManyFiles) parts.push(tooManyFiles);
    const removed = this.#rotation?.removedFiles;
    if (removed) parts.push(`the ${plural(removed, "oldest log file")} gave way to the limit of ${limits.logFiles}`);
    return parts.join("; ");
  }
}

function describe({ name, start, end, lastLine, missing }: View): LogFile {
  return { name, start, size: end + lastLine.length, ...(missing.length > 0 && { missing: missing.join("; ") }) };
}

import { randomUUID } from "node:crypto";
import {
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statfsSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import type { AgentCause, ContainerEnd } from "../../model/container.ts";
import type { OutputPlan } from "../../model/outputs.ts";
import { isDiskFull } from "../../system/errors.ts";
import type { HealthPlan } from "../health/health-checks.ts";
import type { CaptureState } from "../logs/collector-messages.ts";
import type { ProcessInfo } from "../node/processes.ts";
import type { RunAsAccount } from "../node/run-as.ts";
import { appendLateRecord, lateRecordIn, lateRecordsFile } from "./late-records.ts";

/** Written just before the command starts. */
export interface StartRecord {
  bootId: string;
  startedAt: number;
  /** Null when the record was damaged, and this one stands in for it. */
  memoryMiB: number | null;
  /** Release 0.1.0 set no limit. */
  maxProcesses?: number;
  /** Their positions among the node's. Release 0.1.0 did not record them. */
  gpus?: number[];
  disk?: DiskLimit;
  outputs?: OutputPlan;
  /** It stands in for a record that is damaged or gone, and is never written. */
  isGuessed?: true;
  health?: HealthPlan;
  maxLogBytes: number;
  rotatesLogs?: boolean;
  /** Left out when the command writes to its log files itself, or through the first release's `cat`s. */
  collector?: ProcessInfo;
  /** YARN's programs often write to the files `stdout` and `stderr` themselves, past the collector. */
  isYarn?: boolean;
  /** The first release recorded none. */
  stopTimeoutMs?: number;
  /** The driver's own. The first release had the handle's members in this record itself. */
  handle?: object;
  /** The entries of the node's cache that its files are links to. */
  cacheEntries: string[];
  filesMs: number;
}

export interface DiskLimit {
  limitMiB: number;
  /** What its links into the node's cache take, which is not the job's. */
  linkedBytes: number;
}

export interface StopReason {
  cause: AgentCause;
  message: string;
}

const largestRecordBytes = 1024 * 1024;

interface Records {
  start: StartRecord;
  /** Its health check has passed. */
  ready: true;
  /** Why the agent is stopping the container. */
  stop: StopReason;
  /** It came with the order to stop, and takes the place of the start record's. */
  stopTimeoutMs: number;
  /** When SIGTERM went out, on the machine's monotonic clock. */
  term: { atMs: number };
  end: ContainerEnd;
  /** The same, once its outputs have been stored. */
  kept: ContainerEnd;
  /** Each rotated file's inode, with the first byte that is kept. */
  rotation: { starts: [number, number][]; removedFiles: number };
  /** The log collector that has the container now. */
  collector: ProcessInfo;
  output: CaptureState;
  /** Asks an earlier agent's collector not to wait for the end of the pipes. */
  emptied: true;
  /** Why any of the log files may lack something. */
  doubt: string;
  /** A full disk casts doubt on the files that the command writes itself. */
  diskWasFull: true;
}

/**
 * The records that may have a file of their own, each with the members without which it is damaged. All but `start` and
 * `rotation` get one only if they cannot be late records, or are from release 0.1.0.
 */
const requiredMembers: { [Name in keyof Records]?: (keyof Records[Name])[] } = {
  start: ["bootId", "startedAt", "memoryMiB", "maxLogBytes", "cacheEntries"],
  stop: ["cause", "message"],
  term: ["atMs"],
  end: ["cause", "code", "message", "peakMemoryMiB", "at"],
  rotation: ["starts", "removedFiles"],
};

/** Below this, a file system refuses most writes. */
const fullDiskBytes = 256 * 1024;

/**
 * All that is known of a container, so that a new agent can take it back. Nothing here is synced: these files have to
 * outlast the agent, not the machine, whose restart the server learns of from the boot id.
 */
export class ContainerFolder {
  readonly id: string;
  readonly path: string;
  readonly work: string;
  readonly logs: string;
  /** Where TMPDIR leads. */
  readonly scratch: string;
  #account: RunAsAccount | undefined;
  #local: string | undefined;
  #isTmpOwn = false;
  readonly #unwritten = new Map<keyof Records, Records[keyof Records]>();

  constructor(path: string) {
    this.id = basename(path);
    this.path = path;
    this.work = `${path}/work`;
    this.logs = `${path}/logs`;
    this.scratch = `${path}/local`;
  }

  /** A YARN command has none, and shares its application's folder instead. */
  get local(): string | undefined {
    return this.#local;
  }

  /** Whether the agent has made `work/tmp`. Otherwise a job file has the name, which the next instance needs to be free. */
  get isTmpOwn(): boolean {
    return this.#isTmpOwn;
  }

  /** With `isThere`, an earlier container has left the folder as this would make it. */
  create(isYarn: boolean, account?: RunAsAccount, isThere = false): void {
    this.#account = account;
    if (!isYarn) this.#local = this.scratch;
    this.#isTmpOwn = isThere;
    if (isThere) return;
    mkdirSync(this.path, { mode: 0o711 });
    for (const folder of this.#jobFolders) mkdirSync(folder, { mode: 0o700 });
    for (const name of ["stdout", "stderr"]) this.writeForJob(join(this.logs, name), "");
  }

  /** Call when the job's files are in place: once the account owns a folder, the job could swap what is inside for a link. */
  openToJob(): void {
    // Spark expects this folder. A job file may have taken the name, even with a link that leads nowhere.
    const tmp = join(this.work, "tmp");
    if (!lstatSync(tmp, { throwIfNoEntry: false })) {
      mkdirSync(tmp);
      this.#isTmpOwn = true;
    }
    if (this.#account) for (const folder of this.#jobFolders) this.#handOverFolders(folder);
  }

  /** Returns the file's path. YARN has it in the working folder, unless a job file has taken the name. */
  writeCredentials(base64: string, inWork: boolean): string {
    const name = "container_tokens";
    const path = join(
      inWork && !lstatSync(join(this.work, name), { throwIfNoEntry: false }) ? this.work : this.path,
      name,
    );
    this.writeForJob(path, Buffer.from(base64, "base64"));
    return path;
  }

  /** A file that only the job's account may read. */
  writeForJob(path: string, content: string | Buffer): void {
    writeFileSync(path, content, { mode: 0o600 });
    this.#handOver(path);
  }

  writeStart(record: StartRecord): void {
    this.#create("start.json", record);
  }

  /**
   * These records only help a later agent, so a full disk must not keep this one from going on. Returns false when the
   * record has to wait for `retryUnwritten`.
   */
  note<Name extends keyof Records>(name: Name, record: Records[Name]): boolean {
    const isWritten =
      name === "rotation"
        ? this.#replace(`${name}.json`, record)
        : appendLateRecord(this.path, name, record) ||
          (name in requiredMembers && this.#tryToCreate(`${name}.json`, record));
    if (isWritten) this.#unwritten.delete(name);
    else this.#unwritten.set(name, record);
    return isWritten;
  }

  retryUnwritten(): void {
    for (const [name, record] of [...this.#unwritten]) this.note(name, record);
  }

  /** A record that is damaged counts as never written. */
  read<Name extends keyof Records>(name: Name): Records[Name] | undefined {
    const members = requiredMembers[name];
    const parse = (text: string): Records[Name] | undefined => {
      try {
        const record = JSON.parse(text);
        return (members ?? []).every((member) => member in record) ? record : undefined;
      } catch {
        return undefined;
      }
    };
    return (members && parse(this.text(`${name}.json`))) ?? parse(lateRecordIn(this.text(lateRecordsFile), name));
  }

  /** The names of the records' files that are there, and cannot be understood. */
  get damaged(): string[] {
    return (Object.keys(requiredMembers) as (keyof Records)[]).flatMap((name) =>
      !this.read(name) && existsSync(join(this.path, `${name}.json`)) ? `${name}.json` : [],
    );
  }

  /** A job with the agent's account can put anything here, and what is not a small plain file counts as absent. */
  text(name: string): string {
    try {
      const found = lstatSync(join(this.path, name), { throwIfNoEntry: false });
      return found?.isFile() && found.size < largestRecordBytes ? readFileSync(join(this.path, name), "utf8") : "";
    } catch {
      return "";
    }
  }

  /** For the job's account: root may also use the blocks that are reserved. */
  get isDiskFull(): boolean {
    try {
      const { blocks, bfree, bavail, bsize } = statfsSync(this.path);
      return blocks > 0 && (lstatSync(this.work).uid === 0 ? bfree : bavail) * bsize < fullDiskBytes;
    } catch {
      return false;
    }
  }

  /** Without its start record, a half-removed folder is swept away by the next agent. */
  disown(): void {
    unlinkIfThere(join(this.path, "start.json"));
  }

  /**
   * For a folder that is to be removed, though its container may be ordered again. An `rm` outlives a killed agent, and
   * under the old name it could remove the new folder. Returns the path to remove.
   */
  setAside(): string {
    this.disown();
    const aside = join(dirname(this.path), `swept-${randomUUID()}`);
    try {
      renameSync(this.path, aside);
      return aside;
    } catch {
      return this.path;
    }
  }

  get #jobFolders(): string[] {
    return [this.work, this.logs, this.scratch];
  }

  /** Whatever a job may have put in the file's place is not opened. */
  #create(name: string, record: unknown): void {
    writeFileSync(join(this.path, name), JSON.stringify(record), { mode: 0o600, flag: "wx" });
  }

  #tryToCreate(name: string, record: unknown): boolean {
    try {
      this.#create(name, record);
      return true;
    } catch (error) {
      // What a full disk has left of the record would pass for damage.
      if (isDiskFull(error)) unlinkIfThere(join(this.path, name));
      return false;
    }
  }

  #replace(name: string, record: unknown): boolean {
    const draft = `${name}.new`;
    try {
      unlinkIfThere(join(this.path, draft));
      this.#create(draft, record);
      renameSync(join(this.path, draft), join(this.path, name));
      return true;
    } catch {
      return false;
    }
  }

  #handOverFolders(path: string): void {
    for (const entry of readdirSync(path, { withFileTypes: true }))
      if (entry.isDirectory()) this.#handOverFolders(join(path, entry.name));
    this.#handOver(path);
  }

  #handOver(path: string): void {
    if (this.#account) chownSync(path, this.#account.uid, this.#account.gid);
  }
}

function unlinkIfThere(path: string): void {
  try {
    unlinkSync(path);
  } catch {}
}

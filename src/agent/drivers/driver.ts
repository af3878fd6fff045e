import type { AgentCause, LaunchOrder } from "../../model/container.ts";
import type { NodeDescription, Separation } from "../../model/node.ts";
import type { ContainerFolder } from "../containers/container-folder.ts";
import type { Image } from "../images/images.ts";
import type { OutputPipes } from "../logs/collector-messages.ts";
import type { ProcessInfo } from "../node/processes.ts";
import type { RunAsAccount } from "../node/run-as.ts";
import type { Entry, EntryRequest } from "./entry.ts";

/**
 * How the agent runs a container. A driver starts the command, keeps it within its limits and ends its processes. The agent
 * does the rest: it fetches files beforehand, keeps the records and logs, and decides when to stop.
 */
export interface Driver {
  /** What the node reports. */
  readonly isolation: NodeDescription["isolation"];
  /** It can rise while the agent runs, once the containers of an earlier agent have ended. */
  readonly separation: Separation;

  /** Who the order's container will be on this machine. The agent asks before it makes the container's folder. */
  identify(order: LaunchOrder): Promise<JobIdentity>;

  /**
   * Does what has to precede the start, and gives up when `stopping` fires. The handle is not yet on record, so whatever
   * this step makes for one container must be inside its folder, or go by itself when the agent does.
   */
  prepare(config: ContainerConfig, stopping: AbortSignal): Promise<PreparedContainer>;

  /**
   * Takes back a container of an earlier agent. If the command has not started, the driver makes sure that it never will,
   * frees what the container had, and returns nothing.
   */
  recover(recovery: Recovery): Promise<RecoveredContainer | undefined>;

  /** Frees what an earlier agent had kept for containers to come. `ids` are those that have been taken back. */
  keepOnly(ids: ReadonlySet<string>): void;

  /** Whether a command runs in a folder that has no start record. A job with the agent's account can remove the record. */
  isRunningIn(folder: ContainerFolder): Promise<boolean>;

  /** Takes the steps of a launch with nothing of any job's, and works in `folder`. Throws what went wrong. */
  selfTest(folder: string): Promise<void>;
}

export interface JobIdentity {
  /** Nothing, when the job has the agent's own account. */
  account: RunAsAccount | undefined;
  /** For its `file:` sources: runs the command that follows it so that it can read no more than the job. Empty when the job can read all that the agent can. */
  reader: readonly string[];
  /** Set when the user's copies in the node's cache are theirs alone. With a `gid`, only that group may enter them. */
  cacheOwner?: { user: string; gid?: number };
}

export interface ContainerConfig {
  order: LaunchOrder;
  identity: JobIdentity;
  /** The job's files are in place. */
  folder: ContainerFolder;
  /** Creel's own variables. The job's `env` overrides them. */
  variables: Record<string, string>;
  /** More of them, whose values must reach neither the disk nor a command line. */
  secrets: Record<string, string>;
  /** What else the container uses in the agent's folder: its entries in the node's cache, and its application's folder. */
  sharedFolders: { readOnly: string[]; writable: string[] };
  /** Device files that a sandbox must keep it from opening. */
  closedDevices: string[];
  /** For a launch that has one. Its variables are among `variables`. */
  image?: Image;
  /** The start waits for a slow answer, and may be called off. Meanwhile the driver may do all but run the job's or the image's code. */
  isTentative?: boolean;
  /** For each of its GPUs, the names by which a CDI file may know it. */
  gpuNames?: string[][];
  /** The most processes and threads that it may have at once. */
  maxProcesses?: number;
}

export interface Recovery {
  folder: ContainerFolder;
  /** As `PreparedContainer.handle` gave it. Nothing, when the start record is damaged. */
  handle: object | undefined;
  /** Null when the start record is damaged. */
  memoryMiB: number | null;
  /** Left out when it was started with no limit. */
  maxProcesses?: number;
  stopTimeoutMs: number;
  /** After a restart of the machine, nothing that the handle names may be touched: it may be anybody's by now. */
  isSameBoot: boolean;
  /** Output proves that the command has started, whatever the driver's own records say. */
  hasOutput: boolean;
}

export interface PreparedContainer {
  /** All that `recover` needs, as JSON. The agent stores it before the start, and never looks inside. */
  handle: object;
  /** False when the command writes both of its log files itself, and needs no log collector. */
  usesPipes: boolean;
  /** Starts the command so that it outlives the agent. If this throws, nothing is left to destroy. */
  start(capture: OutputCapture | undefined): RuntimeContainer;
  /** For a container that will not be started after all. It may be prepared again once this has resolved. */
  cancel(): void | Promise<void>;
}

/** With `nodeOutOfMemory` the limit was not the container's own, but the machine's or one around the agent. */
export type BrokenLimit = Extract<AgentCause, "outOfMemory" | "nodeOutOfMemory" | "processLimit">;

/** A container that has been started, as its driver has it. */
export interface RuntimeContainer {
  /** Resolves when the command will start even if the agent dies, or when it has failed to, which `wait` then tells. */
  readonly started: Promise<void>;
  /** Whether the command itself has ended. Other processes of the container may still run. */
  readonly hasExited: boolean;
  /** Stays once it is set. The agent asks a few times a second. */
  readonly brokenLimit: BrokenLimit | undefined;

  /**
   * Resolves when the last process is gone. What the command leaves behind is stopped as by `signal`. `onOutputCut` is told
   * why, if that costs some output.
   */
  wait(onOutputCut: (cause: string) => void): Promise<ExitStatus>;

  /**
   * Sends SIGTERM, and SIGKILL when the stop timeout is over or at `killAt`, by `performance.now()`, if that is sooner. A
   * second call can only bring `killAt` forward. In the first, `stopTimeoutMs` takes the place of the container's own.
   */
  signal(killAt?: number, stopTimeoutMs?: number): void;

  stats(): ContainerStats;

  /** Says how to start one more process that has all that the job has. Throws a Rejection if that cannot be done. */
  enter(request: EntryRequest): Promise<Entry>;

  /**
   * Frees all that the container has outside its folder. `mayReuse` says that its end is on record and its pipes are
   * empty, so that whatever served this container may serve another.
   */
  destroy(mayReuse: boolean): Promise<void>;
}

export interface RecoveredContainer {
  runtime: RuntimeContainer;
  /** Where a log collector can find the output, if the pipes still exist. */
  pipes: OutputPipes | undefined;
  /** The driver's files in the container's folder that cannot be understood. */
  damaged: string[];
}

export interface OutputCapture {
  /** Gives the log collector that has the pipes, and the command must not start before that. Until it does, they may have no writer. */
  attach(pipes: OutputPipes): Promise<ProcessInfo>;
}

export interface ContainerStats {
  residentBytes: number;
  /** What counts against its limit, which page cache does not. */
  heldBytes: number;
  /** It only grows, so the difference between two readings is the use between them. */
  cpuMs: number;
  /** The most that it has held so far, as of the last look at its limits. */
  peakBytes?: number | null;
}

export interface ExitStatus {
  /** The command's exit code, or 128 plus its signal. Null when it is not known. */
  code: number | null;
  at: number;
  /** Without page cache. */
  peakBytes: number | null;
  /** All its CPU time, where the kernel has counted that. */
  cpuMs?: number;
  brokenLimit: BrokenLimit | undefined;
  /** Set when the command did not run, or its end was not seen. */
  failure?: { cause: "nodeFault" | "launchFailed" | "lost"; message: string };
}

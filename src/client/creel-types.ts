import type { Readable, Writable } from "node:stream";
import type { z } from "zod";
import type { TerminalSize } from "../model/exec.ts";
import type { containerStats, statsHistory } from "../protocols/native/container-schemas.ts";
import type * as jobSchemas from "../protocols/native/job-schemas.ts";
import type { failures, outputListing, outputPage } from "../protocols/native/output-schemas.ts";
import type * as schemas from "../protocols/native/schemas.ts";
import type { secret } from "../protocols/native/secret-schemas.ts";
import type { space } from "../protocols/native/space-schemas.ts";
import type { CallOptions, ConnectionOptions } from "./connection.ts";

export type { Job } from "../config/job/job.ts";

export type App = z.infer<typeof schemas.app>;
export type Container = z.infer<typeof schemas.container>;
export type ContainerStats = z.infer<typeof containerStats>;
export type StatsHistory = z.infer<typeof statsHistory>;
export type OutputSummary = z.infer<typeof outputPage>;
export type OutputListing = z.infer<typeof outputListing>;
export type FailureGroup = z.infer<typeof failures>[number];
export type LogFile = z.infer<typeof schemas.logFile>;
export type Why = z.infer<typeof schemas.why>;
export type Plan = z.infer<typeof schemas.plan>;
export type ClusterNode = z.infer<typeof schemas.node>;
export type Queue = z.infer<typeof schemas.queue>;
export type CacheEntry = z.infer<typeof schemas.cacheEntry>;
export type CacheListing = Omit<z.infer<typeof schemas.cachePage>, "next">;
export type CachedFile = Pick<CacheEntry, "key" | "path">;
export type Token = z.infer<typeof schemas.token>;
export type Space = z.infer<typeof space>;
export type Secret = z.infer<typeof secret>;
export type NewToken = z.infer<typeof schemas.newToken>;
export type NamedJob = z.infer<typeof jobSchemas.namedJob>;
export type JobVersion = z.infer<typeof jobSchemas.jobVersion>;
export type Deployment = z.infer<typeof jobSchemas.deployment>;
export type DeployPlan = z.infer<typeof jobSchemas.deployPlan>;

export interface CreelClientOptions extends ConnectionOptions {
  /** Who to act as on a server without tokens. The default is the operating system's user. */
  user?: string;
  /** The user for whom every call is made. With tokens on, the server's `proxyUsers` must allow it. */
  actAs?: string;
}

export interface WaitOptions extends CallOptions {
  /** For how long to keep trying after losing a server that had answered. The default is five minutes. */
  maxOutageMs?: number;
}

export interface RolloutOptions extends WaitOptions {
  /** Called with the application at first, and when it has changed. */
  onChange?: (app: App) => void | Promise<void>;
}

export interface RolloutResult {
  /** `superseded` when a later deploy has taken its place. `app.rollout` is then that one. */
  result: "succeeded" | "awaitingPromotion" | "rolledBack" | "failed" | "superseded";
  app: App;
}

export interface FileProgress {
  /** The path as it was given. */
  source: string;
  step: "hashing" | "uploading";
  /** 0 at the start of a step, and `totalBytes` only at its end. */
  bytes: number;
  totalBytes: number;
}

/** For the calls that read local files. */
export interface FileOptions extends CallOptions {
  /** The folder that relative paths start from. The default is the working folder. */
  baseDir?: string;
  /** Where to keep checksums between calls, so that unchanged files are not read again. The default is nowhere. */
  checksumFile?: string;
  /** Called as a file or folder is read. One that the cluster has is not uploaded. */
  onProgress?: (progress: FileProgress) => void;
  /** Called for a folder that may not work on a node, because it has a link to an absolute path. */
  onWarning?: (message: string) => void;
}

export interface PutOptions extends FileOptions {
  /** The last part of the entry's path, if the entry is new. The default is the file's own name. */
  name?: string;
  /** Let every user use and read it. */
  public?: boolean;
  /** An application that holds it from now on. */
  app?: string;
}

export interface SubmitOptions extends FileOptions, WaitOptions {
  /** From `newId`. However often a job is submitted under one id, it starts once. */
  id?: string;
}

export interface DownloadOptions extends WaitOptions {
  /** Only this instance. */
  index?: number;
  /** Replace files that differ. Without it, one such file fails the call before anything is written. */
  overwrite?: boolean;
}

export interface Downloaded {
  /** With those that the folder had already. */
  files: number;
  bytes: number;
  /** What the job made and the folder lacks. Each cause is in words that follow the path. */
  missing: { path: string; cause: string }[];
}

/** An application must pass all that are given. */
export interface AppFilter {
  /** Any of these. */
  states?: readonly App["state"][];
  user?: string;
  /** A parent stands for all the queues below it. */
  queue?: string;
  name?: string;
  tag?: string;
  /** Only those submitted then or later. Text is an ISO 8601 time with its zone, as in `submittedAt`. */
  since?: Date | string;
  /** The default is 100. `Infinity` lists all. */
  limit?: number;
}

export interface ContainerFilter {
  /** Only those with a higher `number`. */
  after?: number;
  /** Only those that have not ended. */
  live?: boolean;
  /** The default is all. */
  limit?: number;
}

export interface LogOptions extends WaitOptions {
  /** The default is `stdout`. */
  file?: string;
  /** In bytes. A negative one counts from the end. */
  offset?: number;
  /** Go on until the container has ended. */
  follow?: boolean;
  /** Called when the bytes are not the whole log. Without it, the process gets a warning. */
  onGap?(gap: LogGap): void;
}

export interface LogGap {
  /** `rotated`: a service's oldest output was dropped, and the bytes skip it. `missing`: the file was cut, or lost some. */
  kind: "rotated" | "missing";
  message: string;
  /** Of the next byte that is delivered. */
  offset: number;
}

/** Its `signal` ends the command at any time. */
export interface ExecOptions extends CallOptions {
  /** The program and its arguments. The default is a shell. */
  command?: readonly string[];
  /** Gives the command a terminal in place of pipes. `type` is its `TERM`, by default `xterm-256color`. */
  terminal?: TerminalSize & { type?: string };
}

/** A command that runs inside a container. */
export interface Exec {
  stdin: Writable;
  /** The command waits while either of these has output that nobody reads. With a terminal, all of it is on `stdout`. */
  stdout: Readable;
  stderr: Readable;
  resize(size: TerminalSize): void;
  /** Its exit code, or 128 plus its signal. Rejects if the container or the connection ends first. */
  exitCode: Promise<number>;
}

import type { ProcessInfo } from "../node/processes.ts";
import type { OutputLoss } from "./log-writer.ts";

/** What an agent and its log collector say to each other. */

/** Where a driver offers a command's output. */
export interface OutputPipes {
  /** The process that keeps the read ends open. The paths mean nothing once it has gone. */
  owner: ProcessInfo;
  paths: { stdout: string; stderr: string };
}

export interface CollectorTask {
  /** The container's, which also names the task. */
  folder: string;
  logs: string;
  pipes: OutputPipes;
  /** The same pipes in the agent, which keeps them open until it gets a report of this task. */
  held?: OutputPipes;
  /** Of each stream. Null for a log that rotates. */
  mostBytes: number | null;
  /** Those that an earlier collector recorded. */
  losses: Record<string, OutputLoss>;
}

export type CollectorOrder =
  | ({ kind: "collect" } & CollectorTask)
  /** The container is empty, so its pipes are likely to have reached their end. */
  | { kind: "drain"; folder: string }
  /** It has been empty for a while, so whatever still holds its pipes is not waited for. */
  | { kind: "cutOff"; folder: string };

export interface CaptureState {
  /** All that will ever be in the log files is there. This member comes first, because shell scripts look for it there. */
  isDone: boolean;
  /** The pipes are empty and no process can write to them, so they may serve another container. */
  isClean: boolean;
  /** By the name of the log file. */
  losses: Record<string, OutputLoss>;
}

export interface CollectorReport {
  folder: string;
  /** Left out when it only says that `held` is no longer needed. */
  output?: CaptureState;
}

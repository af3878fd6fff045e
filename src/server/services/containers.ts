import type { LogFile } from "../../link/agent-messages.ts";
import type { Caller } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import type { ExecCommand } from "../../model/exec.ts";
import type { StatsSample } from "../../model/stats.ts";

export interface LogRead {
  /** A negative one counts back from the present end. */
  offset: number;
  /** Goes on until the container has ended, through any absence of its agent. */
  follow: boolean;
  signal: AbortSignal;
}

export interface OpenLog extends Pick<LogFile, "start" | "missing"> {
  /** Of the first byte. It is never before `start`. */
  offset: number;
  /** They break off when a gap opens that `start` and `missing` did not tell of. A reader that resumes is then told. */
  bytes: AsyncIterable<Buffer>;
}

export interface LogService {
  list(caller: Caller, containerId: string): Promise<LogFile[]>;
  /** Whatever is wrong with the request is thrown here, before the first byte. */
  open(caller: Caller, containerId: string, name: string, read: LogRead): Promise<OpenLog>;
}

export interface ExecService {
  /** Gives a ticket. The command starts when a WebSocket is opened with it. */
  create(caller: Caller, containerId: string, command: ExecCommand): Promise<string>;
}

export interface StatsService {
  /** By container id, the oldest first. One that does not run, or whose node does not answer, has none. */
  read(containers: readonly ContainerRecord[], withHistory: boolean): Promise<Map<string, StatsSample[]>>;
}

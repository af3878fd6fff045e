import { type ChildProcess, spawn } from "node:child_process";
import { chownSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { constants, getPriority } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { unlessMissing } from "../../../system/errors.ts";
import { messageOf } from "../../../util/errors.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import type { OutputPipes } from "../../logs/collector-messages.ts";
import { pipesAt } from "../../logs/pipes.ts";
import {
  isAlive,
  type ProcessInfo,
  readAllProcesses,
  readProcess,
  readProcFile,
  readProcLink,
} from "../../node/processes.ts";
import type { RunAsAccount } from "../../node/run-as.ts";
import type { OutputCapture } from "../driver.ts";
import { HeldVariables } from "./held-variables.ts";
import { quoted, secretCarrier } from "./launch-script.ts";
import { SupervisorRecords } from "./supervisor-records.ts";
import {
  type ChildSetting,
  childText,
  framed,
  heldDescriptor,
  scriptWith,
  startOrder,
  supervisorName,
} from "./supervisor-script.ts";

const adoptedPollMs = 100;

let knownLimits: string | undefined;

/** They are read once for all the launches of one turn of the event loop. */
function ownLimits(): string {
  if (knownLimits === undefined) setImmediate(() => (knownLimits = undefined)).unref();
  knownLimits ??= readProcFile("self", "limits");
  return knownLimits;
}

/** How a command ended, as this agent's own supervisor told it. Without `at`, its records come first: the code may be its own. */
export type SupervisorReport = { code: number; at?: number } | { failed: string };

/** The time is the supervisor's, because the agent may read the line much later. Before version 5, bash gives none. */
function reportIn(line: string): SupervisorReport {
  const [code, seconds] = line.split(" ");
  return { code: Number(code), at: seconds ? Math.floor(Number(seconds) * 1000) : undefined };
}

/** The supervisor's identity is kept in memory, because a job with the agent's account can remove the `pid` file. */
export interface Supervision {
  process: ProcessInfo | undefined;
  /** Resolves when the command has ended. */
  report: Promise<SupervisorReport | undefined>;
  /** Resolves when the command will start even if this agent dies, or when it has failed to. */
  ordered: Promise<void>;
  /** Set when the supervisor is from this agent's pool, and was not started by an earlier agent. */
  borrowed?: Supervisor;
}

/** For a container whose supervisor has gone. */
export const unsupervised: Supervision = {
  process: undefined,
  report: Promise.resolve(undefined),
  ordered: Promise.resolve(),
};

/** The read ends, which a supervisor keeps open for as long as it lives. */
export const pipeDescriptors = { stdout: 3, stderr: 4 };

export function pipesOf(supervisor: ProcessInfo): OutputPipes {
  return pipesAt(supervisor, pipeDescriptors);
}

export interface SupervisedCommand {
  folder: ContainerFolder;
  key: string;
  cgroupFiles: readonly string[];
  script: ChildSetting["script"];
  /** Those that the script expects to find exported. */
  variables?: Record<string, string>;
  account: RunAsAccount | undefined;
  /** The values, in the order in which the launch script names them. */
  secrets: readonly string[];
  /** For a command that writes to the supervisor's pipes. */
  capture: OutputCapture | undefined;
}

export interface SupervisorOptions {
  /** Shell functions, for a subclass's orders. */
  functions?: string;
  /** Each command then gets new pipes, since a job can open its own for reading and hand that to a process that outlives it. */
  servesStrangers?: boolean;
  /** A descriptor of the agent's, which the functions get as `heldDescriptor`. */
  heldFile?: number;
}

/**
 * The parent of one command at a time, in a session of its own. It outlives the agent until that command has ended, and
 * leaves the exit code in a file. It stays outside the cgroup, so a memory kill spares it, and it ignores the signals that
 * a job may send to its own process group.
 */
export class Supervisor {
  readonly #child: ChildProcess;
  readonly #process: ProcessInfo | undefined;
  #onReport: (report: SupervisorReport) => void = () => {};
  readonly #variables = new HeldVariables();
  readonly #limits = ownLimits();
  #isGone = false;
  /** Its present command may have started. The `pid` file says so too, unless somebody has removed it. */
  #hasClaimed = false;
  /** Resolves when the next command's pipes exist, or the supervisor has gone. */
  #pipes: Promise<void> | undefined;
  #onReady = (): void => {};

  readonly #servesStrangers: boolean;
  #hasUsedPipes = false;
  #onAnswer: (answer: string) => void = () => {};

  constructor(bash: string, { functions = "", servesStrangers = false, heldFile }: SupervisorOptions = {}) {
    this.#servesStrangers = servesStrangers;
    // With a socket for its input, bash would take itself for a remote login and read ~/.bashrc.
    const child = spawn(bash, ["--norc", "-c", scriptWith(functions, heldFile !== undefined), supervisorName], {
      cwd: "/",
      detached: true,
      stdio: ["pipe", "pipe", ...Array<"ignore">(heldDescriptor - 2).fill("ignore"), heldFile ?? "ignore"],
      env: { SHELL: bash },
    });
    const end = (report: SupervisorReport): void => {
      this.#isGone = true;
      this.#onReady();
      this.#onAnswer("");
      this.#onReport(report);
    };
    child.on("error", (error) => end({ failed: messageOf(error) }));
    child.on("exit", (code, signal) => end({ code: code ?? 128 + constants.signals[signal ?? "SIGKILL"] }));
    child.unref();
    // A spawn that has run out of descriptors has no pipes.
    for (const pipe of [child.stdin, child.stdout]) (pipe as Socket | undefined)?.on("error", () => {}).unref();
    child.stdout?.on("data", (lines) => {
      for (const line of String(lines).trim().split("\n"))
        if (line === "ready") this.#onReady();
        else if (line === "claimed") this.#hasClaimed = true;
        else if (line.startsWith("answer")) this.#onAnswer(line.slice("answer ".length));
        else this.#onReport(reportIn(line));
    });
    this.#child = child;
    this.#process = child.pid === undefined ? undefined : readProcess(child.pid);
  }

  /** Whether its child would get what a new one's would: a job can renice its process group, and the agent's limits can change. */
  get isFit(): boolean {
    const pid = this.#process?.pid;
    if (this.#isGone || pid === undefined) return false;
    try {
      return getPriority(pid) === getPriority() && this.#limits === ownLimits();
    } catch {
      return false;
    }
  }

  /** Whether it has finished what `prepare` began. */
  get isReady(): boolean {
    return true;
  }

  /** Makes the supervisor ready for a command ahead of time, which keeps that off the launch path. */
  prepare(): void {
    void this.#openPipes();
  }

  /** Calls one of the shell functions, and gives its line after "answer". That is empty if the supervisor has gone. */
  protected ask(words: readonly string[]): Promise<string> {
    return new Promise((resolve) => {
      if (this.#isGone) return resolve("");
      this.#onAnswer = resolve;
      this.call(words);
    });
  }

  protected call(words: readonly string[]): void {
    if (this.#process) this.#child.kill("SIGCONT");
    this.#child.stdin?.write(framed(words.map(quoted).join(" ")));
  }

  #openPipes(): Promise<void> {
    this.#pipes ??= new Promise((resolve) => {
      this.#onReady = resolve;
      this.#child.stdin?.write(framed(`${this.#hasUsedPipes ? "new_pipes; " : ""}open_pipes; echo ready`));
    });
    return this.#pipes;
  }

  supervise(command: SupervisedCommand): Supervision {
    const records = new SupervisorRecords(command.folder);
    this.#hasClaimed = false;
    // What the last job left behind may have stopped the supervisor.
    if (this.#process) this.#child.kill("SIGCONT");
    const report = new Promise<SupervisorReport>((resolve) => {
      this.#onReport = (said) => {
        if ("failed" in said || !(this.#isGone || said.code === 125) || this.#hasClaimed || records.supervisor)
          return resolve(said);
        // Without a claim the command never started, so the code is not its own.
        resolve({
          failed: this.#isGone
            ? `its supervisor ended first, with code ${said.code}; check that the node has bash 4.1 or later`
            : "nothing could be written to the node's disk, which may be full",
        });
      };
    });
    const ordered = this.#order(command).catch((error) => this.#onReport({ failed: messageOf(error) }));
    return { process: this.#process, report, ordered, borrowed: this };
  }

  async #order(command: SupervisedCommand): Promise<void> {
    const { folder, key, cgroupFiles, script, variables = {}, account, secrets, capture } = command;
    const ready = this.#openPipes();
    let record = "";
    if (capture && this.#process) {
      if (this.#servesStrangers) this.#pipes = undefined;
      this.#hasUsedPipes = true;
      await ready;
      if (this.#isGone) return;
      const pipes = pipesOf(this.#process);
      // Opening /dev/stderr opens the pipe again, which only its owner may do.
      if (account) for (const path of Object.values(pipes.paths)) chownSync(path, account.uid, account.gid);
      record = `\ncollector ${JSON.stringify(await capture.attach(pipes))}`;
    }
    const carried = secrets.map((value, index) => `${secretCarrier}${index}=${value}`);
    const run = this.runText(folder.path, { key, cgroupFiles, secrets: carried, script });
    this.#child.stdin?.write(
      framed(this.#variables.changeTo(variables) + startOrder(folder.path, record, run, cgroupFiles[0])),
    );
  }

  /** Shell text that runs the command in its container's folder, and has its exit code as its status. */
  protected runText(_folder: string, child: ChildSetting): string {
    return childText(child);
  }

  dismiss(): void {
    this.#child.stdin?.end();
    if (this.#process) this.#child.kill("SIGCONT");
  }
}

/** A supervisor leads its session, and works in its container's folder. This finds it without any record. */
export function findSupervisor(folder: ContainerFolder): ProcessInfo | undefined {
  const path = unlessMissing(() => realpathSync(folder.path));
  return readAllProcesses().find(
    ({ pid, session }) =>
      pid === session &&
      readProcLink(pid, "cwd") === path &&
      readProcFile(pid, "cmdline").endsWith(`\0${supervisorName}\0`),
  );
}

/** For a supervisor that an earlier agent started. Its `pid` file means nothing unless it is known to be of this boot. */
export function adoptSupervisor(folder: ContainerFolder, trustsRecord: boolean): Supervision {
  const records = new SupervisorRecords(folder);
  // The supervisor may also have created its pid file and not yet filled it.
  const process = (trustsRecord ? records.supervisor : undefined) ?? findSupervisor(folder);
  const watch = async (): Promise<undefined> => {
    while (process && isAlive(process) && !records.exit) await sleep(adoptedPollMs);
    return undefined;
  };
  return { process, report: watch(), ordered: Promise.resolve() };
}

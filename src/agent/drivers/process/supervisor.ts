import { type ChildProcess, spawn } from "node:child_process";
import { chownSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { constants, getPriority } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { unlessMissing } from "../../../system/errors.ts";
import { messageOf } from "../../../util/errors.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import type { OutputPipes } from "../../logs/collector-messages.ts";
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
import { markerVariable } from "./isolation/polling.ts";
import { quoted, secretCarrier } from "./launch-script.ts";
import { SupervisorRecords } from "./supervisor-records.ts";

export const supervisorName = "creel-supervisor";

/** Above those that bash takes for itself. */
export const heldDescriptor = 20;

/**
 * Shell text for the child that becomes the command. It begins with the words of a `start` order as its arguments: the
 * container's folder, its key, a record, the cgroup's files, the secrets, and the interpreter.
 */
export const commandSteps = {
  joinCgroup: `export ${markerVariable}="$2"
    shift 3
    while [ "$1" != -- ]; do echo 0 >|"$1" || exit 125; shift; done
    shift`,
  /** In the container's folder. */
  runScript: `while [ "$1" != -- ]; do export "$1"; shift; done
    shift
    cd work && unset OLDPWD || exit 125
    [ $# = 0 ] || exec "$@" ../launch.sh
    . ../launch.sh`,
};

const runAsChild = `
run() {
  (
    set +C
    ${commandSteps.joinCgroup}
    ${commandSteps.runScript}
  ) </dev/null >/dev/null 2>launch-error 3<&- 4<&-
}`;

/**
 * An order is its length and then its quoted words. The answer to `start` is the exit code. Creating `pid` with noclobber is the
 * claim on the right to start: see SupervisorRecords.preventStart. The evidence of a memory kill is copied, because systemd removes
 * the cgroups that a stopped agent has left as soon as they are empty.
 *
 * The supervisor first closes whatever the agent has inherited, since Node passes descriptors with high numbers on.
 *
 * Descriptors 3 and 4 are the read ends of two pipes, which the log collector opens through /proc. Since they stay open
 * here, no command gets SIGPIPE. An empty order opens the write ends as 5 and 6, and they are closed after a command that
 * used them, so that the collector sees the end of its output.
 *
 * Descriptors 7 and 8 are for the functions that it is given, and last until the end of one command.
 *
 * When its agent has gone, a supervisor stays until the exit code is recorded and the collector has emptied the pipes.
 */
const scriptWith = (functions: string, holdsFile: boolean): string => `${functions}
trap : HUP INT QUIT TERM USR1 USR2 PIPE
set -C
for fd in /proc/$$/fd/*; do fd=\${fd##*/}; ((fd < 3${holdsFile ? ` || fd == ${heldDescriptor}` : ""})) || exec {fd}>&-; done
read -r self </proc/$$/stat
new_pipes() { exec 3< <(:) 4< <(:); }
new_pipes
record_exit() {
  echo $code >exit || { [ -f pid ] && printf '\\nexit %s\\n' $code >>pid; } && code=
}
supervise() {
  code= collector=
  cd "$1" && echo "$self$3" >pid || return 125
  echo claimed
  collector=$3
  run "$@"
  local status=$?
  code=$status
  [ -z "$collector" ] || exec 5>&- 6>&-
  [ $code = 137 ] && mapfile <"\${4%/*}/memory.events" && printf %s "\${MAPFILE[@]}" >memory-events
  record_exit
  return $status
}
start() {
  supervise "$@"
  echo $?
  exec 7>&- 8<&-
}
is_needed() {
  [ -f pid ] && [ ! -s end.json ] || return 1
  [ -z "$code" ] || record_exit || return 0
  [ -n "$collector" ] && mapfile <pid && [[ \${MAPFILE[*]} != *'output {"isDone":true'* ]]
}
while read -r length && read -rN "$length" order; do
  if [ -n "$order" ]; then
    eval "$order"
  else
    exec 5>/proc/$$/fd/3 6>/proc/$$/fd/4 && echo ready || exit 125
  fi
done
exec 5>&- 6>&- 7>&-
is_needed && exec 7<> <(:) && while is_needed; do read -t 1 -u 7; done`;

const adoptedPollMs = 100;

/** How a command ended, as this agent's own supervisor told it. That matters when no `exit` file could be written. */
export type SupervisorReport = { code: number } | { failed: string };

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
  const pathOf = (descriptor: number): string => `/proc/${supervisor.pid}/fd/${descriptor}`;
  return {
    owner: supervisor,
    paths: { stdout: pathOf(pipeDescriptors.stdout), stderr: pathOf(pipeDescriptors.stderr) },
  };
}

export interface SupervisedCommand {
  folder: ContainerFolder;
  key: string;
  cgroupFiles: readonly string[];
  /** The command that runs the launch script. Without one the supervisor's child reads it, which saves starting a shell. */
  interpreter: readonly string[];
  account: RunAsAccount | undefined;
  /** The values, in the order in which the launch script names them. */
  secrets: readonly string[];
  /** For a command that writes to the supervisor's pipes. */
  capture: OutputCapture | undefined;
}

export interface SupervisorOptions {
  /** Shell functions, among them `run`, which returns the command's exit code. */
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
  #isGone = false;
  /** Its present command may have started. The `pid` file says so too, unless somebody has removed it. */
  #hasClaimed = false;
  /** Resolves when the pipes' write ends are open, or the supervisor has gone. It is unset once a command has used them. */
  #pipes: Promise<void> | undefined;
  #onReady = (): void => {};

  readonly #servesStrangers: boolean;
  #hasUsedPipes = false;
  #onAnswer: (answer: string) => void = () => {};

  constructor(bash: string, { functions = runAsChild, servesStrangers = false, heldFile }: SupervisorOptions = {}) {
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
        else this.#onReport({ code: Number(line) });
    });
    this.#child = child;
    this.#process = child.pid === undefined ? undefined : readProcess(child.pid);
  }

  /** Whether its child would get what a new one's would: a job can renice its process group, and limits can change. */
  get isFit(): boolean {
    const pid = this.#process?.pid;
    if (this.#isGone || pid === undefined) return false;
    try {
      return getPriority(pid) === getPriority() && readProcFile(pid, "limits") === readProcFile("self", "limits");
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
    this.#send(words);
  }

  #send(words: readonly string[]): void {
    const text = words.map(quoted).join(" ");
    this.#child.stdin?.write(`${Buffer.byteLength(text)}\n${text}`);
  }

  #openPipes(): Promise<void> {
    this.#pipes ??= new Promise((resolve) => {
      this.#onReady = resolve;
      if (this.#servesStrangers && this.#hasUsedPipes) this.#send(["new_pipes"]);
      this.#child.stdin?.write("0\n");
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

  async #order({ folder, key, cgroupFiles, interpreter, account, secrets, capture }: SupervisedCommand): Promise<void> {
    const ready = this.#openPipes();
    if (capture && this.#process) {
      this.#pipes = undefined;
      this.#hasUsedPipes = true;
      await ready;
      if (this.#isGone) return;
      const pipes = pipesOf(this.#process);
      // Opening /dev/stderr opens the pipe again, which only its owner may do.
      if (account) for (const path of Object.values(pipes.paths)) chownSync(path, account.uid, account.gid);
      await capture.attach(pipes);
    }
    const record = capture ? `\ncollector ${JSON.stringify(capture.collector)}` : "";
    const carried = secrets.map((value, index) => `${secretCarrier}${index}=${value}`);
    this.#send(["start", folder.path, key, record, ...cgroupFiles, "--", ...carried, "--", ...interpreter]);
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

import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { constants, getPriority } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../core/model/errors.ts";
import type { ContainerFolder } from "./container-folder.ts";
import { markerVariable } from "./isolation/polling.ts";
import { isAlive, type ProcessInfo, readProcess, readProcFile } from "./isolation/processes.ts";
import { quoted } from "./launch-script.ts";

/**
 * An order is its length and then its quoted words, and the answer is the exit code. Creating `pid` with noclobber is the
 * claim on the right to start: see ContainerFolder.forestall. The evidence of a memory kill is copied, because systemd removes
 * the cgroups that a stopped agent has left as soon as they are empty.
 */
const script = `
trap : HUP INT QUIT TERM USR1 USR2 PIPE
set -C
read -r self </proc/$$/stat
supervise() {
  cd "$1" && echo "$self" >pid || return 125
  (
    set +C
    export ${markerVariable}="$2"
    shift 2
    while [ "$1" != -- ]; do echo 0 >"$1" || exit 125; shift; done
    shift
    cd work && unset OLDPWD || exit 125
    [ $# = 0 ] || exec "$@" ../launch.sh
    . ../launch.sh
  ) </dev/null >/dev/null 2>launch-error
  code=$?
  [ $code = 137 ] && mapfile <"\${3%/*}/memory.events" && printf %s "\${MAPFILE[@]}" >memory-events
  echo $code >exit
  return $code
}
while read -r length && read -rN "$length" order; do
  eval "supervise $order"
  echo $?
  cd /
done`;

const adoptedPollMs = 100;

/** How a command ended, where this agent could see that. It matters when no `exit` file could be written. */
export type Farewell = { code: number } | { failed: string } | undefined;

/** Who it is, is kept in memory: a job with the agent's account can remove the `pid` file. */
export interface Supervision {
  process: ProcessInfo | undefined;
  farewell: Promise<Farewell>;
  /** It is from this agent's pool, and not one that an earlier agent started. */
  borrowed?: Supervisor;
}

export interface Charge {
  folder: ContainerFolder;
  key: string;
  cgroupFiles: readonly string[];
  /** The command that runs the launch script. Without one the supervisor's child reads it, which saves starting a shell. */
  interpreter: readonly string[];
}

/**
 * The parent of one command at a time, in a session of its own. It outlives the agent until that command has ended, and
 * leaves the exit code in a file. It stays outside the cgroup, so a memory kill spares it, and it ignores the signals that
 * a job may send to its own process group.
 */
export class Supervisor {
  readonly #child: ChildProcess;
  readonly #process: ProcessInfo | undefined;
  #onFarewell: (farewell: NonNullable<Farewell>) => void = () => {};
  #isGone = false;

  constructor(bash: string) {
    // With a socket for its input, bash would take itself for a remote login and read ~/.bashrc.
    const child = spawn(bash, ["--norc", "-c", script, "creel-supervisor"], {
      cwd: "/",
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
      env: { SHELL: bash },
    });
    const end = (farewell: NonNullable<Farewell>): void => {
      this.#isGone = true;
      this.#onFarewell(farewell);
    };
    child.on("error", (error) => end({ failed: messageOf(error) }));
    child.on("exit", (code, signal) => end({ code: code ?? 128 + constants.signals[signal ?? "SIGKILL"] }));
    child.unref();
    // A spawn that has run out of descriptors has no pipes.
    for (const pipe of [child.stdin, child.stdout]) (pipe as Socket | undefined)?.on("error", () => {}).unref();
    child.stdout?.on("data", (line) => this.#onFarewell({ code: Number(String(line)) }));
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

  supervise({ folder, key, cgroupFiles, interpreter }: Charge): Supervision {
    const words = [folder.path, key, ...cgroupFiles, "--", ...interpreter].map(quoted).join(" ");
    this.#child.stdin?.write(`${Buffer.byteLength(words)}\n${words}`);
    // What the last job left behind may have stopped it.
    if (this.#process) this.#child.kill("SIGCONT");
    const farewell = new Promise<Farewell>((resolve) => {
      this.#onFarewell = (said) => {
        if ("failed" in said || !(this.#isGone || said.code === 125) || folder.supervisor) return resolve(said);
        // Without a pid file the command never started, so the code is not its own.
        resolve({
          failed: this.#isGone
            ? `its supervisor ended first, with code ${said.code}; check that the node has bash 4.1 or later`
            : "nothing could be written to the node's disk, which may be full",
        });
      };
    });
    return { process: this.#process, farewell, borrowed: this };
  }

  dismiss(): void {
    this.#child.stdin?.end();
    if (this.#process) this.#child.kill("SIGCONT");
  }
}

/** For a supervisor that an earlier agent started. */
export async function adoptSupervisor(folder: ContainerFolder): Promise<Supervision> {
  // It may have created its pid file and not yet filled it.
  for (let looks = 0; !folder.supervisor && looks < 20; looks++) await sleep(adoptedPollMs);
  const process = folder.supervisor;
  const watch = async (): Promise<Farewell> => {
    while (process && isAlive(process)) await sleep(adoptedPollMs);
    return undefined;
  };
  return { process, farewell: watch() };
}

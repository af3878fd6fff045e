import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import { type ProcessInfo, readProcess, readProcFile, readProcLink } from "../../node/processes.ts";
import type { Relay } from "../process/stop-sequence.ts";
import { sandboxFolderName } from "../sandbox/layout.ts";
import { parts } from "./runtime.ts";

/** Each sandbox has a state folder of its own, with one container in it. */
const containerName = "job";

/** The path by which the agent reaches the bundle, which is mounted only in the sandbox. */
export const bundleOf = ({ pid }: ProcessInfo): string => `/proc/${pid}/cwd/${parts.bundle}`;

/** The sandbox's folder is renamed while runc waits, and this path follows it. */
const bundleInSandbox = `/proc/1/cwd/${parts.bundle}`;

/** For running in the sandbox's folder. */
export const runcWords = {
  /** Without the program. */
  run: [
    ...[`--root=${bundleInSandbox}/state`, `--log=${parts.log}`, "--log-format=json", "--rootless=true"],
    ...["run", `--bundle=${parts.bundle}`, `--pid-file=${bundleInSandbox}/pid`, "--no-new-keyring", containerName],
  ],
  exec: (runc: string, flags: readonly string[]): string[] => [
    ...[runc, `--root=${parts.bundle}/state`, "--log=/dev/null", "--rootless=true", "exec", ...flags, containerName],
  ],
};

/** The runc that stays in the foreground of a container, to pass its output and its exit code on. */
export class RuncProcess implements Relay {
  readonly #init: ProcessInfo;
  readonly #folder: ContainerFolder;
  readonly #state: string;

  readonly #stopSignal: number | undefined;

  constructor(init: ProcessInfo, folder: ContainerFolder, stopSignal: number | undefined) {
    this.#stopSignal = stopSignal;
    this.#init = init;
    this.#folder = folder;
    this.#state = join(bundleOf(init), "state", containerName, "state.json");
  }

  /** In the sandbox's own numbers. Nothing before the command has been made. */
  get commandPid(): number | undefined {
    return Number(readProcFile(this.#init.pid, `cwd/${parts.bundle}/pid`)) || undefined;
  }

  /** runc itself stays for as long as any process has the command's output. */
  get hasCommandEnded(): boolean {
    return this.commandPid !== undefined && !existsSync(this.#state);
  }

  /** Why it could not start the command. */
  get failure(): string | undefined {
    const lines = this.#folder.text(join(sandboxFolderName, parts.log)).split("\n");
    const message = lines.map((line) => /^\{"level":"error","msg":(".*"),"time"/.exec(line)?.[1]).findLast(Boolean);
    return (
      message &&
      String(JSON.parse(message)).replace(
        /^(runc run failed: )?(unable to start container process: )?(error during container init: )?/,
        "",
      )
    );
  }

  find(pids: readonly number[]): number | undefined {
    return pids.find((pid) => readProcess(pid)?.parent === this.#init.pid && readProcFile(pid, "comm") === "runc\n");
  }

  askToStop(pids: readonly number[]): boolean {
    const own = new RegExp(`^NSpid:.*\\t${this.commandPid}$`, "m");
    // runc does not pass every signal on.
    const command = this.#stopSignal && pids.find((pid) => own.test(readProcFile(pid, "status")));
    if (command) attempt(() => process.kill(command, this.#stopSignal));
    return Boolean(command);
  }

  streams(pid: number): ReturnType<Relay["streams"]> {
    const held = attempt(() => readdirSync(`/proc/${pid}/fd`))?.map((fd) => readProcLink(pid, `fd/${fd}`)) ?? [];
    const state = attempt(() => JSON.parse(readFileSync(this.#state, "utf8")));
    return { input: state?.external_descriptors?.[0], outputs: held.filter((link) => link?.startsWith("pipe:")) };
  }
}

/** The process can go at any moment. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

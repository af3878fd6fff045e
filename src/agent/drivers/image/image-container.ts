import { setTimeout as sleep } from "node:timers/promises";
import { Rejection } from "../../../model/errors.ts";
import { isAlive, type ProcessInfo } from "../../node/processes.ts";
import type { ExitStatus } from "../driver.ts";
import { type Entry, type EntryRequest, wordsOf } from "../entry.ts";
import { joiningFiles } from "../process/isolation/cgroup.ts";
import { type ContainerParts, ProcessContainer } from "../process/process-container.ts";
import { type ExecSetting, startingIn } from "./bundle.ts";
import { RuncProcess, runcWords } from "./runc-process.ts";
import { Runtime } from "./runtime.ts";

const startsWithinMs = 10_000;

/** The image driver's part of a container's handle. */
export interface ImageHandle extends ExecSetting {
  init: ProcessInfo;
  owner: Entry["owner"];
  stopSignal: number | undefined;
}

/** A command that runc runs in an image. */
export class ImageContainer extends ProcessContainer {
  readonly #handle: ImageHandle;
  readonly #runc: RuncProcess;
  readonly #cgroupFiles: string[];
  readonly #bash: string;

  constructor(parts: ContainerParts, handle: ImageHandle) {
    const runc = new RuncProcess(handle.init, parts.folder, handle.stopSignal);
    // After a restart of the machine, the pid of its PID 1 may be anybody's.
    super({ ...parts, relay: parts.isolator && runc });
    this.#handle = handle;
    this.#runc = runc;
    this.#bash = parts.bash;
    this.#cgroupFiles = parts.job.cgroup ? joiningFiles(parts.job.cgroup) : [];
  }

  override async wait(onOutputCut: (cause: string) => void): Promise<ExitStatus> {
    const status = await super.wait(onOutputCut);
    const message = status.code === 1 && this.#runc.failure;
    if (!message) return status;
    // As a shell has it. runc has put the reason in the job's stderr.
    if (message.startsWith("exec: "))
      return { ...status, code: /permission denied|is a directory/.test(message) ? 126 : 127 };
    // An image or a job can make runc fail in many ways, and must not be able to take its node out of service by that.
    return { ...status, failure: { cause: "launchFailed", message: `runc: ${message}` } };
  }

  override async enter(request: EntryRequest): Promise<Entry> {
    const { command, hasTerminal, variables } = request;
    const { init, shell, prefix, cwd, owner } = this.#handle;
    if (!shell && (typeof command === "string" || command.length === 0))
      throw new Rejection("invalid", "its image has no shell; name a program of the image's");
    for (const giveUpAt = performance.now() + startsWithinMs; isAlive(init) && !this.#runc.commandPid; await sleep(20))
      if (performance.now() > giveUpAt) break;
    const { commandPid } = this.#runc;
    if (!isAlive(init) || !commandPid) throw new Rejection("conflict", "the container's command is not running");
    const runtime = new Runtime();
    // runc would copy the streams, and stay for as long as a process that the command has left behind holds them.
    const passesStreams = shell !== undefined && !hasTerminal;
    const flags = [
      // A running job can put a link in the place of any folder, and runc would follow that with its own rights.
      `--cwd=${shell ? "/" : `/proc/${commandPid}/cwd`}`,
      ...Object.entries(variables).map(([name, value]) => `--env=${name}=${value}`),
      ...(hasTerminal ? ["--tty"] : []),
      ...(passesStreams ? ["--preserve-fds=3"] : []),
    ];
    const argv = [
      ...(passesStreams ? [this.#bash, "--norc", "-c", 'exec -c "$@" 3<&0 4>&1 5>&2 </dev/null', "creel"] : []),
      ...runtime.enter(init.pid),
      // runc makes a terminal inside the image, and has to hear when this one is resized.
      ...[runtime.setsid, ...(hasTerminal ? ["--ctty"] : [])],
      ...runcWords.exec(runtime.runc, flags),
      ...(shell ? startingIn(shell, cwd, passesStreams ? "exec <&3 >&4 2>&5 3<&- 4>&- 5>&-; " : "") : []),
      ...prefix,
      ...wordsOf(request, shell ?? ""),
    ];
    return { argv, cgroupFiles: this.#cgroupFiles, descriptors: [], owner };
  }
}

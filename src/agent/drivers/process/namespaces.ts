import { closeSync, openSync } from "node:fs";
import { Rejection } from "../../../model/errors.ts";
import { isAlive, type ProcessInfo, readProcFile, readProcLink } from "../../node/processes.ts";
import { findProgram } from "../../node/run-as.ts";

const find = (name: string): string => findProgram(name, "entering a sandbox needs it; install util-linux");

/**
 * The sandbox's command, once it has left the shell that makes the last mounts and, under an unprivileged agent, the user
 * namespace that may undo them. Before that, nobody may be let in.
 */
export function confinedCommand(init: ProcessInfo, members: readonly ProcessInfo[]): ProcessInfo | undefined {
  const hasLeftInit = ({ pid }: ProcessInfo): boolean =>
    process.getuid?.() === 0
      ? readProcFile(pid, "cmdline") !== readProcFile(init.pid, "cmdline")
      : readProcLink(pid, "ns/user") !== readProcLink(init.pid, "ns/user");
  return members.find((member) => member.parent === init.pid && hasLeftInit(member));
}

/**
 * Words that run the command after them in a sandbox, in a session of its own and with the job's rights. The caller passes
 * `files` on as descriptors from `first` up. Namespaces are held open and not named by pid, which could be reused meanwhile.
 */
export function intoSandbox(
  { init, command, prefix }: { init: ProcessInfo; command: ProcessInfo; prefix: readonly string[] },
  first: number,
): { words: string[]; files: number[] } {
  const [nsenter, setsid, setpriv] = [find("nsenter"), find("setsid"), find("setpriv")];
  const files: number[] = [];
  const join = (flag: string, owner: ProcessInfo, name: string): string => {
    files.push(openSync(`/proc/${owner.pid}/ns/${name}`, "r"));
    if (!isAlive(owner)) throw new Rejection("conflict", "the container has just ended");
    return `--${flag}=/proc/self/fd/${first + files.length - 1}`;
  };
  try {
    const enter = [nsenter, join("mount", init, "mnt"), join("pid", init, "pid"), join("ipc", init, "ipc")];
    if (process.getuid?.() === 0) return { words: [...enter, "--", setsid, ...prefix], files };
    const asUser = (owner: ProcessInfo): string[] => [join("user", owner, "user"), "--preserve-credentials", "--"];
    // The job's own user namespace, and not a new one like it, from which a debugger could not look into the job.
    return {
      words: [...enter, ...asUser(init), setsid, setpriv, "--no-new-privs", nsenter, ...asUser(command)],
      files,
    };
  } catch (error) {
    for (const file of files) closeSync(file);
    throw error;
  }
}

import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { Rejection } from "../../../model/errors.ts";
import { type ProcessInfo, readProcess, readProcFile } from "../../node/processes.ts";
import { type Entry, type EntryRequest, wordsOf } from "../entry.ts";
import { type CgroupFolders, joiningFiles } from "./isolation/cgroup.ts";
import { markerVariable } from "./isolation/polling.ts";
import { exportLines, quoted } from "./launch-script.ts";
import { confinedCommand, intoSandbox } from "./namespaces.ts";

/** What a later process needs in order to be as the job is. It is part of the handle, so it has none of the job's variables. */
export interface JobSetting {
  prefix: readonly string[];
  owner?: Entry["owner"];
  workdir: string;
  umask?: number;
  /** For RLIMIT_NPROC. */
  accountProcesses?: number;
  /** PID 1 of its sandbox. */
  init?: ProcessInfo;
}

export interface EnteredJob {
  /** Release 0.1.0 recorded none, and a damaged record has none. */
  setting: JobSetting | undefined;
  cgroup: CgroupFolders | null;
  key: string;
  /** Shell lines that export the job's variables. Only the agent that started the job has them, since secrets are not stored. */
  variableLines?: () => string[];
}

const confinedWithinMs = 5000;
const scriptDescriptor = 3;

const variablesLost =
  "creel: this command lacks the job's variables: the agent has restarted, and the job has overwritten its own copy";

/**
 * The job's variables as `NAME=value` in latin1, from the oldest process that still has them. A server that changes its
 * title in `ps` overwrites them.
 */
export function variablesInUse(members: readonly ProcessInfo[], id: string): string[] | undefined {
  for (const { pid } of members) {
    const variables = variablesIn(readProcFile(pid, "environ"), id);
    if (variables) return variables;
  }
  return undefined;
}

function variablesIn(environ: string, id: string): string[] | undefined {
  const variables = environ.split("\0");
  return variables.includes(`CONTAINER_ID=${id}`) ? variables.filter((each) => /^[A-Za-z_]\w*=/.test(each)) : undefined;
}

/** In a pod, root may not read the variables of another account's processes, and that account may. */
async function readAsJob(prefix: readonly string[], members: readonly ProcessInfo[], id: string) {
  const [program, ...flags] = prefix;
  if (!program) return undefined;
  const options = { cwd: "/", env: {}, encoding: "latin1", maxBuffer: 8 * 1024 * 1024, timeout: 2000 } as const;
  for (const { pid } of members.slice(0, 8)) {
    const environ = await new Promise<string>((resolve) =>
      execFile(program, [...flags, "cat", `/proc/${pid}/environ`], { ...options, killSignal: "SIGKILL" }, (_, text) =>
        resolve(text),
      ),
    );
    const variables = variablesIn(environ, id);
    if (variables) return variables;
  }
  return undefined;
}

/** A new shell becomes the job's account first, and only then reads a script with the variables and the command. */
export async function entryInto(
  { setting, cgroup, key, variableLines }: EnteredJob,
  { id, bash, pids }: { id: string; bash: string; pids(): number[] },
  request: EntryRequest,
): Promise<Entry> {
  if (!setting)
    throw new Rejection("conflict", "an earlier release started this container, or its record is damaged; restart it");
  const { prefix, owner, init } = setting;
  const members = (): ProcessInfo[] =>
    pids()
      .flatMap((pid) => readProcess(pid) ?? [])
      .sort((a, b) => a.startedAt - b.startedAt || a.pid - b.pid);
  const command = init && (await untilConfined(init, members));
  const inUse = variableLines
    ? undefined
    : (variablesInUse(members(), id) ?? (init ? undefined : await readAsJob(prefix, members(), id)));
  const variables = variableLines ? Buffer.from(variableLines().join("\n")) : recoveredVariables(inUse);
  const script = Buffer.concat([
    Buffer.from(`${settingLines(setting, request.hasTerminal).join("\n")}\n`),
    variables,
    Buffer.from(`\n${exportLines({ ...request.variables, [markerVariable]: key }).join("\n")}\n`),
    Buffer.from(`exec -- ${wordsOf(request, bash).map(quoted).join(" ")}`),
  ]);
  const { words, files } = command
    ? intoSandbox({ init, command, prefix }, scriptDescriptor + 1)
    : { words: prefix, files: [] };
  const descriptors = [script, ...files];
  const closing = descriptors.map((_, index) => `${scriptDescriptor + index}<&-`).join(" ");
  const reader = `read -rN ${script.length} -u ${scriptDescriptor} && exec ${closing} && eval "$REPLY"`;
  return {
    argv: [...words, bash, "--norc", "-c", reader, "creel"],
    cgroupFiles: cgroup ? joiningFiles(cgroup) : [],
    descriptors,
    owner,
    lacksVariables: !variableLines && !inUse,
  };
}

async function untilConfined(init: ProcessInfo, members: () => ProcessInfo[]): Promise<ProcessInfo> {
  for (const giveUpAt = performance.now() + confinedWithinMs; performance.now() < giveUpAt; await sleep(20)) {
    const command = confinedCommand(init, members());
    if (command) return command;
    if (!readProcess(init.pid)) break;
  }
  throw new Rejection("conflict", "the container's command is not running");
}

function settingLines({ workdir, umask, accountProcesses }: JobSetting, hasTerminal: boolean): string[] {
  return [
    // A session's leader that opens a terminal makes it the controlling one.
    ...(hasTerminal ? [": <>/proc/self/fd/0"] : []),
    ...(umask === undefined ? [] : [`umask ${umask.toString(8)}`]),
    ...(accountProcesses ? [`ulimit -u ${accountProcesses} 2>/dev/null`] : []),
    `cd ${quoted(workdir)} && unset OLDPWD || exit 125`,
  ];
}

function recoveredVariables(variables: string[] | undefined): Buffer {
  if (!variables) return Buffer.from(`echo ${quoted(variablesLost)} >&2`);
  // The process may have gone to another folder before it last ran a program.
  const kept = variables.filter((each) => !/^(OLD)?PWD=/.test(each));
  return Buffer.from(`export ${kept.map(quoted).join(" ")} 2>/dev/null`, "latin1");
}

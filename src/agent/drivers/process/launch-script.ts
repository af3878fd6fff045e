import type { LaunchSpec } from "../../../model/launch.ts";
import { expandPlaceholders, inDependencyOrder } from "../../hadoop/yarn-expansion.ts";
import { standardLogs } from "../../logs/log-files.ts";

export interface ScriptPaths {
  bash: string;
  logs: string;
  /** The script's own. */
  script: string;
}

/** A longer script empties its own file once it has been read, so that a large `env` is not on disk once for each container. */
const longestKeptScript = 64 * 1024;

/**
 * With a number after it, this carries a secret from the supervisor to the script, which gives it its real name. A name
 * such as LD_PRELOAD would otherwise act on the programs in between, which may be root's.
 */
export const secretCarrier = "CREEL_SECRET_";

export const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export function exportLines(values: Record<string, string>): string[] {
  let line = "";
  for (const name in values) line += ` ${name}=${quoted(values[name] as string)}`;
  return line ? [`export${line}`] : [];
}

/** For the job's own `env`. */
export function envLines({ command, env }: LaunchSpec, logs: string): string[] {
  if (command.kind !== "yarn") return exportLines(env);
  // YARN puts values and the command between double quotes with no escaping, and its clients escape for exactly that.
  return inDependencyOrder(env).map((name) => `export ${name}="${expandPlaceholders(env[name] as string, logs)}"`);
}

/**
 * A stream is one of the supervisor's pipes, because `echo failed >/dev/stderr` would reopen a log file and so empty it. A YARN
 * command that names the file gets the file, as in YARN: bytes that came through a pipe could land out of order among its own.
 */
function isPiped({ command, env }: LaunchSpec, stream: string): boolean {
  const file = new RegExp(`LOG_DIRS?[>}"'\\\\]*/${stream}(?![\\w.-])`);
  return command.kind !== "yarn" || ![command.text, ...Object.values(env)].some((text) => file.test(text));
}

export function usesPipes(launch: LaunchSpec): boolean {
  return standardLogs.some((stream) => isPiped(launch, stream));
}

/**
 * The script expands YARN's text, which may ask for `$$`. Only in a shell of its own is that the command's pid. A long script
 * would stay in its supervisor's memory, and make every later fork slower.
 */
export function needsOwnShell({ command, env }: LaunchSpec): boolean {
  const texts = [
    ...("argv" in command ? command.argv : "text" in command ? [command.text] : []),
    ...Object.entries(env).flat(),
  ];
  if (texts.reduce((sum, { length }) => sum + length + 4, 0) > longestKeptScript / 4) return true;
  return command.kind === "yarn" && texts.some((text) => /[$`]|\{\{/.test(text));
}

/** Until the script has redirected it, stderr is where the driver looks for why a launch has failed. */
function enter(workdir: string): string[] {
  const problem = `workdir ${JSON.stringify(workdir)} is not a folder on this node that the job may enter`;
  return [`cd ${quoted(workdir)} 2>/dev/null || { printf %s ${quoted(problem)} >&2; exit 125; }`, "unset OLDPWD"];
}

/** A bash script. It runs as the job's account, in the working folder. `accountProcesses` is for RLIMIT_NPROC. */
export function launchScript(
  launch: LaunchSpec,
  variables: Record<string, string>,
  secretNames: readonly string[],
  paths: ScriptPaths,
  { isInFile, accountProcesses }: { isInFile: boolean; accountProcesses: number | undefined },
): string {
  const { command } = launch;
  const redirection = (stream: string, pipe: number): string =>
    isPiped(launch, stream) ? `>&${pipe}` : `>>${quoted(`${paths.logs}/${stream}`)}`;
  const lines = [
    // Not exported. It spares this shell the loading of a locale, which takes as long as all the rest.
    ...(isInFile && needsOwnShell(launch) ? [] : ["LC_ALL=C"]),
    ...(accountProcesses ? [`ulimit -u ${accountProcesses} 2>/dev/null`] : []),
    ...(launch.workdir === undefined ? [] : enter(launch.workdir)),
    `exec 1${redirection("stdout", 5)} 2${redirection("stderr", 6)} 5>&- 6>&-`,
    ...exportLines(variables),
    // Two steps, because a secret's own name may be a carrier's.
    ...(secretNames.length === 0
      ? []
      : [
          `set -- ${secretNames.map((name, index) => `${name}="$${secretCarrier}${index}"`).join(" ")}`,
          `unset \${!${secretCarrier}*}; export "$@"; set --`,
        ]),
    "export JVM_PID=$BASHPID",
  ];
  for (const line of envLines(launch, paths.logs)) lines.push(line);
  const endingWith = (exec: string): string => {
    const head = lines.join("\n");
    const isLong = isInFile && head.length + exec.length > longestKeptScript;
    // Bash reads a whole line before it runs any of it.
    const emptying = isLong ? `true >${quoted(paths.script)}; ` : "";
    return `${head}\n${emptying}${exec}\n`;
  };
  if (command.kind !== "yarn") {
    if (command.kind === "entrypoint") throw new Error("only an image has an entry point");
    const argv = command.kind === "argv" ? command.argv : [paths.bash, "-c", command.text];
    const name = command.kind === "argv" && command.name !== undefined ? `-a ${quoted(command.name)} ` : "";
    return endingWith(`exec ${name}-- ${argv.map(quoted).join(" ")}`);
  }
  return endingWith(yarnExec(command.text, paths.bash, paths.logs));
}

/** For the image's own bash, which has Creel's variables already. With arguments it runs those, in the place of the command. */
export function yarnScriptInImage(launch: LaunchSpec, text: string, bash: string, logs: string): string {
  const redirections = standardLogs.flatMap((stream, index) =>
    isPiped(launch, stream) ? [] : `exec ${index + 1}>>${quoted(`${logs}/${stream}`)}`,
  );
  const lines = ["export JVM_PID=$$", ...envLines(launch, logs), '[ $# = 0 ] || exec -- "$@"', ...redirections];
  return `${lines.join("\n")}\n${yarnExec(text, bash, logs)}\n`;
}

function yarnExec(text: string, bash: string, logs: string): string {
  if (!/^[\w/.+@:,=%-]+$/.test(logs)) {
    throw new Error(
      "YARN commands use the agent's data folder as shell text, so its path must have no spaces or special characters",
    );
  }
  return `exec ${quoted(bash)} -c "${expandPlaceholders(text, logs)}"`;
}

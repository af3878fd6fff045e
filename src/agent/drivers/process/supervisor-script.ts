import { markerVariable } from "./isolation/polling.ts";
import { quoted } from "./launch-script.ts";

/** The shell text of a supervisor. Supervisor is the agent's side of it. */

export const supervisorName = "creel-supervisor";

/** Above those that bash takes for itself. */
export const heldDescriptor = 20;

const lengthDigits = 8;

/** An order is shell text after its length. With a fixed width for that, bash does not read byte by byte. */
export const framed = (order: string): string => String(Buffer.byteLength(order)).padEnd(lengthDigits) + order;

/** What the supervisor's child needs in order to become the command. */
export interface ChildSetting {
  key: string;
  cgroupFiles: readonly string[];
  /** As `NAME=value`. */
  secrets: readonly string[];
  /** The command that runs `launch.sh`, or else the script's own text, which saves starting a shell. */
  script: readonly string[] | string;
}

/** It has no loop or function call, since each page that a forked shell writes to has to be copied. */
export function childText({ key, cgroupFiles, secrets, script }: ChildSetting): string {
  const steps = [...cgroupFiles.map((file) => `echo 0 >${quoted(file)}`), "cd work"];
  return `(set +C
${steps.join(" && ")} || exit 125
unset OLDPWD
export ${[`${markerVariable}=${key}`, ...secrets].map(quoted).join(" ")}
${typeof script === "string" ? script : `exec ${script.map(quoted).join(" ")} ../launch.sh`}
) </dev/null >|/dev/null 2>|launch-error 3<&- 4<&-`;
}

/** `run` is shell text, whose status is the command's exit code. `record` is for the `pid` file. */
export function startOrder(folder: string, record: string, run: string, memoryFile = ""): string {
  return `if claim ${quoted(folder)} ${quoted(record)}; then ${run}; finish $? ${quoted(memoryFile)}; fi`;
}

/**
 * The answer to a `startOrder` is the exit code and the time. Creating `pid` with noclobber is the claim on the right to start: see
 * SupervisorRecords.preventStart. The evidence of a memory kill is copied, because systemd removes the cgroups that a stopped
 * agent has left as soon as they are empty. Once the exit code is on record, the supervisor leaves the folder, which another
 * container may get. Before version 5, bash cannot tell the time, so the exit code gets a file of its own, which has one.
 *
 * The supervisor first closes whatever the agent has inherited, since Node passes descriptors with high numbers on.
 *
 * Descriptors 3 and 4 are the read ends of two pipes, which the log collector opens through /proc. Since they stay open
 * here, no command gets SIGPIPE. The write ends are 5 and 6, and they are closed after a command that used them, so that the
 * collector sees the end of its output.
 *
 * Descriptors 7 and 8 are for the functions that it is given, and last until the end of one command.
 *
 * When its agent has gone, a supervisor stays until the exit code is recorded and the collector has emptied the pipes.
 */
export const scriptWith = (functions: string, holdsFile: boolean): string => `${functions}
trap : HUP INT QUIT TERM USR1 USR2 PIPE
set -C
for fd in /proc/$$/fd/*; do fd=\${fd##*/}; ((fd < 3${holdsFile ? ` || fd == ${heldDescriptor}` : ""})) || exec {fd}>&-; done
read -r self </proc/$$/stat
new_pipes() { exec 3< <(:) 4< <(:); }
new_pipes
open_pipes() { exec 5>|/proc/$$/fd/3 6>|/proc/$$/fd/4 && are_open=1 || exit 125; }
append_exit() { [[ -f pid ]] && printf '\\nexit %s %s\\n' $code $EPOCHREALTIME >>pid; }
record_exit() {
  { [[ $EPOCHREALTIME ]] && append_exit || echo $code >exit || append_exit; } && code= && cd /
}
claim() {
  code= collector= folder=$1
  [[ $are_open ]] || open_pipes
  cd "$1" && echo "$self$2" >pid || { echo 125; exec 7>&- 8<&-; return 1; }
  echo claimed
  collector=$2
}
finish() {
  code=$1
  [[ -z $collector ]] || { exec 5>&- 6>&- && are_open=; }
  [[ $code = 137 ]] && mapfile <"\${2%/*}/memory.events" && printf %s "\${MAPFILE[@]}" >memory-events
  record_exit
  echo $1 $EPOCHREALTIME
  ${functions && "exec 7>&- 8<&-"}
}
is_needed() {
  [[ -f $folder/pid && ! -s $folder/end.json ]] && mapfile <"$folder/pid" && [[ \${MAPFILE[*]} != *$'\\n end {'* ]] || return 1
  [[ -z $code ]] || record_exit || return 0
  [[ $collector && \${MAPFILE[*]} != *'output {"isDone":true'* ]]
}
while read -rN ${lengthDigits} length && read -rN $length order; do eval "$order"; done
exec 5>&- 6>&- 7>&-
is_needed && exec 7<> <(:) && while is_needed; do read -t 1 -u 7; done`;

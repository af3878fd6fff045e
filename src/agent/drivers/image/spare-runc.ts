import { type CgroupFolders, joiningFiles } from "../process/isolation/cgroup.ts";
import { quoted } from "../process/launch-script.ts";
import { heldDescriptor } from "../process/supervisor-script.ts";
import {
  agentFolderDescriptor,
  type InitSteps,
  mountsAtStart,
  outsideDescriptor,
} from "../sandbox/sandbox-supervisor.ts";
import { runcWords } from "./runc-process.ts";
import { parts } from "./runtime.ts";

const outside = `/proc/self/fd/${outsideDescriptor}`;
const spec = `${parts.bundle}/${parts.spec}`;
const closed = [outsideDescriptor, 5, 6, 7, agentFolderDescriptor, heldDescriptor];
const wordsOf = (list: readonly string[]): string => list.map(quoted).join(" ");

/** It has the form of a `start` order, and lets runc go only as far as `gateHook`. The `start` order itself then follows. */
export const tentativeOrder = (cgroupFiles: readonly string[]): string[] => ["tentative", "", "", ...cgroupFiles, "--"];

/**
 * runc runs this once the mounts are made, and before anything of the image's. It waits for the line that PID 1 writes at
 * the `start` order, and fails without one.
 *
 * It first reads its input, or else runc could get SIGPIPE and pass that on to the command. And runc 1.1 would give a hook
 * that has no variables the job's.
 */
export const gateHook = {
  path: "/bin/sh",
  args: ["sh", "-c", "while read line; do :; done; read line </proc/1/fd/7"],
  env: ["LC_ALL=C"],
};

/**
 * Has PID 1 start runc ahead of time, which keeps Go's start-up off the launch path. runc then waits for its config.json.
 *
 * That is a link to descriptor 4 of PID 1, which is a pipe until an order comes. PID 1 copies the configuration into the
 * pipe, and then opens the file itself as that descriptor: for `runc exec`, and for a runc that has not got so far yet.
 * Only runc holds the pipe's read end, so the write cannot wait for a runc that has gone.
 *
 * With a `cgroup` the spare waits in that, and the agent renames it to the container's. Otherwise the order moves the spare.
 * One that has been killed is replaced at the order. With `isSealed`, the supervisor holds a `SealedRunc` for the spare.
 *
 * Without `set -m`, runc would begin with SIGINT and SIGQUIT ignored.
 */
export function spareRuncSteps(runc: string, isSealed: boolean, cgroup: CgroupFolders | undefined): InitSteps {
  const spareFiles = wordsOf(cgroup ? joiningFiles(cgroup) : []);
  // A process is named after the last part of its program's path.
  const spare = isSealed ? `${parts.bundle}/runc` : quoted(runc);
  const move = cgroup ? "" : `[ "$1" = -- ] || echo $runc >"${outside}$1" || return`;
  return {
    // Each function's arguments are a cgroup's files, up to any `--`.
    ahead: `start_runc() {
    set -m
    (
      for file; do [ "$file" = -- ] && break; echo 0 >"${outside}$file" || exit 125; done
      # Go would otherwise start threads for each of the machine's CPUs.
      export GOMAXPROCS=2
      exec "$program" ${wordsOf(runcWords.run)} >&5 2>&6 ${closed.map((descriptor) => `${descriptor}>&-`).join(" ")}
    ) </dev/null >/dev/null &
    runc=$!
    set +m
  }
  end_runc() { kill -KILL $runc; wait $runc; } 2>/dev/null
  release_runc() {
    ${mountsAtStart} || return
    if [ /proc/$runc/exe -ef ${spare} ]; then
      ${move}
      IFS= read -r text <${spec}
      printf %s "$text" >&4 2>/dev/null
      exec 4<${spec}
    else
      end_runc
      exec 4<${spec} && : >${parts.log} && program=${quoted(runc)} && start_runc "$@"
    fi
  }
  give_up() {
    end_runc
    exec 7>&-
    until_alone
    for file; do [ "$file" = -- ] && break; rmdir "${outside}\${file%/*}"; done
  }
  ln -s /proc/1/fd/4 ${parts.bundle}/config.json && exec 4< <(:) && exec 7>/proc/self/fd/4 || exit
  ${isSealed ? `ln -s /proc/1/fd/${heldDescriptor} ${spare}` : ""}
  program=${spare}
  start_runc ${spareFiles} 2>/dev/null
  exec 4>&7 7<> <(:)`,
    unused: `give_up ${spareFiles}`,
    run: `release_runc "\${@:4}" 2>../launch-error
  released=$?
  [ "$1" != tentative ] || read_order || { give_up "\${@:4}"; exit; }
  if [ $released = 0 ]; then
    echo >&7
    trap '' INT
    wait $runc
  else
    end_runc
    (exit 125)
  fi`,
  };
}

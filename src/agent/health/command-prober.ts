import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { Rejection } from "../../model/errors.ts";
import type { Entry } from "../drivers/entry.ts";
import { type ExecTarget, exitCodeOf, spawnEntry } from "../exec/entered-command.ts";
import { ExecProcesses, execVariable } from "../exec/exec-processes.ts";
import { readProcess } from "../node/processes.ts";
import type { Prober } from "./finding.ts";

const name = "the check's command";
const hints: Record<number, string> = { 126: " (not executable)", 127: " (not found)" };

/** Runs the command as an exec would, with its output thrown away. `idPrefix` is that of the node's execs. */
export function commandProber(
  command: string | string[],
  target: ExecTarget,
  { idPrefix, bash }: { idPrefix: string; bash: string },
): Prober {
  let passesWithoutVariables = false;
  return {
    name,
    async probe(signal) {
      const id = idPrefix + randomUUID();
      let entry: Entry;
      try {
        entry = await target.enter({ command, hasTerminal: false, variables: { [execVariable]: id } });
      } catch (error) {
        if (error instanceof Rejection) return { problem: `${name} could not be run: ${error.message}` };
        throw error;
      }
      const code = await run(entry, id, bash, signal);
      if (code === 0) passesWithoutVariables ||= entry.lacksVariables === true;
      if (code === 0) return {};
      // Otherwise a restart of the agent would take down every instance whose check needs $PORT0.
      if (entry.lacksVariables && !passesWithoutVariables)
        return {
          problem: `${name} fails without the job's variables, which a restart of the agent has lost; restart the instance`,
          isExcused: true,
        };
      return { problem: `${name} exited with code ${code}${hints[code] ?? ""}` };
    },
  };
}

/** Resolves when all of its processes have gone. */
async function run(entry: Entry, id: string, bash: string, signal: AbortSignal): Promise<number> {
  const nowhere = openSync("/dev/null", "r+");
  let child: ChildProcess;
  try {
    // With an owner, the job's account would be given /dev/null.
    child = spawnEntry({ ...entry, owner: undefined }, { theirs: [nowhere, nowhere, nowhere] }, bash);
  } finally {
    closeSync(nowhere);
  }
  await once(child, "spawn");
  const processes = new ExecProcesses(id, readProcess(child.pid as number));
  try {
    const [code, killedBy] = await once(child, "exit", { signal });
    return exitCodeOf(code, killedBy);
  } finally {
    await processes.end(() => true);
  }
}

import { spawnSync } from "node:child_process";
import { closeSync, constants, statSync } from "node:fs";
import { openIf } from "../../files/open-if.ts";
import { readProcLink } from "../../node/processes.ts";

/** Where a process's standard streams lead, as /proc names that. Null for one that this agent may not look at. */
interface Streams {
  pid: number;
  input: string | null;
  outputs: (string | null)[];
}

/** A snapshot of how a container's processes are connected to its logs. */
export class PipeGraph {
  readonly #processes: Streams[];
  /** The pipes that lead to a log through a filter, such as `tee`, each with the processes that read it. */
  readonly filters = new Map<string, number[]>();
  readonly #isLog: (link: string) => boolean;

  /** `emptyInput` is a pipe that stands for /dev/null. */
  constructor(pids: readonly number[], isLog: (link: string) => boolean, emptyInput?: string) {
    this.#isLog = isLog;
    this.#processes = pids.map((pid) => {
      const [input = null, ...outputs] = [0, 1, 2].map((fd) => readProcLink(pid, `fd/${fd}`));
      return { pid, input, outputs };
    });
    let candidates = this.#processes.filter((each) => each.input !== emptyInput && readsPipe(each));
    for (;;) {
      const found = new Set(candidates.filter(({ outputs }) => outputs.some((link) => this.#leadsToLog(link))));
      if (found.size === 0) return;
      for (const { pid, input } of found) if (input) this.filters.set(input, [...(this.filters.get(input) ?? []), pid]);
      candidates = candidates.filter((each) => !found.has(each));
    }
  }

  /** Whether any process may still write to a log. */
  get hasWriters(): boolean {
    return this.#processes.some(({ outputs }) => outputs.some((link) => link === null || this.#leadsToLog(link)));
  }

  /** Whether the pipe is some process's stdout or stderr. Its readers see its end once it is not. */
  isFed(pipe: string): boolean {
    return this.#processes.some(({ input, outputs }) => input !== pipe && outputs.includes(pipe));
  }

  /** Whether bytes are still waiting for any filter. */
  hasBacklog(bash: string): boolean {
    return [...this.filters.values()].some(([pid]) => pid !== undefined && hasUnreadInput(pid, bash));
  }

  #leadsToLog(link: string | null): boolean {
    return link !== null && (this.#isLog(link) || this.filters.has(link));
  }
}

/** A script for a plain `sh` has to make its pipe with `mkfifo`. */
function readsPipe({ pid, input }: Streams): boolean {
  if (!input || input === "/dev/null") return false;
  try {
    return input.startsWith("pipe:") || statSync(`/proc/${pid}/fd/0`).isFIFO();
  } catch {
    return false;
  }
}

/** Node cannot look into a pipe without taking from it, and bash can. With a write end open, the pipe's end does not count. */
function hasUnreadInput(pid: number, bash: string): boolean {
  let pipe: number | undefined;
  try {
    pipe = openIf(`/proc/${pid}/fd/0`, constants.O_RDWR, (found) => found.isFIFO());
    if (pipe === undefined) return false;
    return spawnSync(bash, ["--norc", "-c", "read -t 0"], { env: {}, stdio: [pipe, "ignore", "ignore"] }).status === 0;
  } catch {
    return false;
  } finally {
    if (pipe !== undefined) closeSync(pipe);
  }
}

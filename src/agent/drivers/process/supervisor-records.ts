import { existsSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../../util/errors.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import { lateRecordIn, lateRecordsFile } from "../../containers/late-records.ts";
import { type ProcessInfo, parseStat } from "../../node/processes.ts";
import type { BrokenLimit } from "../driver.ts";
import { memoryKillIn } from "./isolation/cgroup.ts";

/** The files that a supervisor reads and writes in its container's folder. */
export class SupervisorRecords {
  readonly script: string;
  readonly #folder: ContainerFolder;

  constructor(folder: ContainerFolder) {
    this.script = join(folder.path, "launch.sh");
    this.#folder = folder;
  }

  /** The supervisor creates the file of late records, with its own line of /proc at the top. */
  get supervisor(): ProcessInfo | undefined {
    return parseStat(/^.*\n/.exec(this.#folder.text(lateRecordsFile))?.[0] ?? "");
  }

  /** It has a file of its own when it could not be added to `pid`, under bash 4, and in a container of release 0.1.0. */
  get exit(): { code: number; at: number } | undefined {
    const folder = this.#folder;
    const late = /^(\d{1,3})(?: (\d+\.\d+)?)?$/.exec(lateRecordIn(folder.text(lateRecordsFile), "exit"));
    const [, code, seconds] = late ?? /^(\d{1,3})\n$/.exec(folder.text("exit")) ?? [];
    if (code === undefined) return undefined;
    // Before version 5, bash cannot tell the time.
    const written = statSync(join(folder.path, late ? lateRecordsFile : "exit"), { throwIfNoEntry: false });
    const at = seconds ? Number(seconds) * 1000 : (written?.mtimeMs ?? Date.now());
    return { code: Number(code), at: Math.max(0, Math.round(at)) };
  }

  /** By the supervisor's copy of its cgroup's events. */
  get memoryKill(): BrokenLimit | undefined {
    return memoryKillIn(this.#folder.text("memory-events"));
  }

  /** What went wrong between the supervisor and the script. */
  get launchError(): string {
    return this.#folder.text("launch-error").trim();
  }

  /** The names of the files that are there, and cannot be understood. */
  get damaged(): string[] {
    return Object.entries({ [lateRecordsFile]: this.supervisor, exit: this.exit }).flatMap(([name, record]) =>
      !record && existsSync(join(this.#folder.path, name)) ? name : [],
    );
  }

  /** Makes sure that a command which has not started never will. Returns false when a supervisor was there first. */
  preventStart(): boolean {
    try {
      writeFileSync(join(this.#folder.path, lateRecordsFile), "", { flag: "wx" });
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
    }
    rmSync(this.script, { force: true });
    return true;
  }
}

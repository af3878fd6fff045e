import { lstatSync, readdirSync, renameSync, truncateSync, unlinkSync } from "node:fs";
import { standardLogs } from "../logs/log-files.ts";
import type { ContainerFolder } from "./container-folder.ts";
import { lateRecordsFile } from "./late-records.ts";
import { Spares } from "./spares.ts";
import type { Sweeper } from "./sweeper.ts";

/** A folder with more than this is left to `rm`, which does not hold up the agent. */
const most = { entries: 16, bytes: 1024 * 1024 };

/** The folders of forgotten containers, which are emptied for the next of their kind, or else removed. */
export class UsedFolders {
  readonly #sweeper: Sweeper;
  readonly #spares: Spares<ContainerFolder>;

  constructor(sweeper: Sweeper) {
    this.#sweeper = sweeper;
    this.#spares = new Spares(({ path }) => void sweeper.remove(path));
  }

  /** `kind` only for a job that had the agent's own account: another could swap what is being emptied for a link. */
  release(folder: ContainerFolder, kind: string | undefined): void {
    folder.disown();
    if (kind !== undefined && folder.isTmpOwn && tryToEmpty(folder)) this.#spares.keep(kind, folder);
    else void this.#sweeper.remove(folder.path);
  }

  /** Returns false when the folder has to be made. */
  moveTo({ path }: ContainerFolder, kind: string | undefined): boolean {
    const used = kind === undefined ? undefined : this.#spares.take(kind);
    if (!used) return false;
    try {
      renameSync(used.path, path);
      return true;
    } catch {
      void this.#sweeper.remove(used.path);
      return false;
    }
  }
}

/** Makes it as `create` and `openToJob` would have. */
function tryToEmpty({ path, work, logs, scratch }: ContainerFolder): boolean {
  try {
    unlinkSync(`${path}/${lateRecordsFile}`);
    return (
      emptyBut(path, ["work", "logs", "local", "launch-error"]) &&
      emptyBut(work, ["tmp"]) &&
      emptyBut(`${work}/tmp`, []) &&
      emptyBut(scratch, []) &&
      emptyBut(logs, standardLogs) &&
      standardLogs.every((name) => emptyLog(`${logs}/${name}`))
    );
  } catch {
    return false;
  }
}

function emptyBut(folder: string, kept: readonly string[]): boolean {
  const found = lstatSync(folder);
  // A folder's own size grows with its entries.
  if (!found.isDirectory() || found.size > 4096 || (found.mode & 0o700) !== 0o700) return false;
  const others = readdirSync(folder).filter((name) => !kept.includes(name));
  if (others.length > most.entries) return false;
  for (const name of others) {
    const { size, nlink } = lstatSync(`${folder}/${name}`);
    if (size > most.bytes && nlink === 1) return false;
    unlinkSync(`${folder}/${name}`);
  }
  return true;
}

function emptyLog(path: string): boolean {
  const found = lstatSync(path);
  // Under a second name, the bytes are the job's to keep.
  if (!found.isFile() || found.nlink > 1 || found.size > most.bytes || (found.mode & 0o777) !== 0o600) return false;
  if (found.size > 0) truncateSync(path);
  return true;
}

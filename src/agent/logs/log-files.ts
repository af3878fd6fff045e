import { constants, lstatSync, opendirSync, readdirSync, type Stats } from "node:fs";
import { join } from "node:path";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { codeOf } from "../../util/errors.ts";
import { openIf } from "../files/open-if.ts";

/** The job owns its log folder, so only plain files count, and nothing in it is followed or waited for. */

export const standardLogs = ["stdout", "stderr"];
/** A folder's own size grows with its entries, so one this small can be read in one go, which is far quicker. */
const smallFolderBytes = 4096;

export interface LogEntry {
  /** Its path below the log folder. */
  name: string;
  stats: Stats;
}

/** An agent with more rights than the job touches only the job's own files: it can move others' into its folder. */
function isLog(file: Stats, folder: Stats): boolean {
  return file.isFile() && (file.uid === folder.uid || folder.uid === process.getuid?.());
}

/** The listing stops at `most`, so that a folder of millions costs no more than a full one. */
function namesIn(folder: string, most: number): string[] {
  if (lstatSync(folder).size <= smallFolderBytes) return readdirSync(folder).slice(0, most);
  const names: string[] = [];
  const listing = opendirSync(folder);
  try {
    for (let entry = listing.readSync(); entry && names.length < most; entry = listing.readSync())
      names.push(entry.name);
  } finally {
    listing.closeSync();
  }
  return names;
}

/** The files that readers are offered. */
export function listLogs(folder: string): LogEntry[] {
  try {
    const parent = lstatSync(folder);
    const others = namesIn(folder, limits.logFiles + 1).filter((name) => !standardLogs.includes(name));
    return [...standardLogs.toSorted(), ...others.sort()].slice(0, limits.logFiles).flatMap((name) => {
      const stats = lstatSync(join(folder, name), { throwIfNoEntry: false });
      return stats && isLog(stats, parent) ? { name, stats } : [];
    });
  } catch {
    return [];
  }
}

/** The two standard logs, if the folder has them and nothing else, as most do. */
export function onlyStandardLogs(folder: string): LogEntry[] | undefined {
  try {
    const parent = lstatSync(folder);
    if (parent.size > smallFolderBytes || readdirSync(folder).length !== standardLogs.length) return undefined;
    const entries = standardLogs.toSorted().map((name) => ({ name, stats: lstatSync(`${folder}/${name}`) }));
    return entries.every(({ stats }) => isLog(stats, parent)) ? entries : undefined;
  } catch {
    return undefined;
  }
}

/** Up to `most` of all that is in the log folder and below it, those at the top first. */
export function walkLogs(folder: string, most: number): LogEntry[] {
  const entries: LogEntry[] = [];
  const folders = [""];
  for (let next = folders.pop(); next !== undefined && entries.length < most; next = folders.pop()) {
    try {
      for (const each of namesIn(join(folder, next), most - entries.length)) {
        const name = join(next, each);
        const stats = lstatSync(join(folder, name), { throwIfNoEntry: false });
        if (stats) entries.push({ name, stats });
        if (stats?.isDirectory()) folders.push(name);
      }
    } catch {
      // The job has removed or closed this part.
    }
  }
  return entries;
}

export const tooManyFiles = `its log folder passed the limit of ${limits.logFiles} files, and the rest are dropped`;

/** Which limit the log folder, with all below it, has passed; empty when none. */
export function logExcess(folder: string, maxBytes: number, entries = walkLogs(folder, limits.logFiles + 1)): string {
  if (entries.length > limits.logFiles) return tooManyFiles;
  return entries.reduce((sum, { stats }) => sum + (stats.isDirectory() ? 0 : stats.size), 0) > maxBytes
    ? `its logs passed the limit of ${formatBytes(maxBytes)}, and are cut there; write less, or raise maxLogSize`
    : "";
}

/** Nothing, when the job has removed the file, closed it, or put something else in its place. */
export function openLog(folder: string, name: string, flags: number): number | undefined {
  try {
    return openIf(join(folder, name), flags | constants.O_NOFOLLOW, (found) => isLog(found, lstatSync(folder)));
  } catch (error) {
    // Having no descriptor left says nothing about the file, and will pass.
    if (["EMFILE", "ENFILE"].includes(codeOf(error) ?? "")) throw error;
    return undefined;
  }
}

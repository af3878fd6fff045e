import { requireFitsInCache, totalsOnly } from "../../client/cache-capacity.ts";
import { isLocalPath } from "../../client/local-path.ts";
import { call, path } from "../api.ts";
import type { Job } from "../types.ts";
import { archiveOf } from "./folder-archive.ts";

/** A browser can hash only what it holds in memory whole. */
const largestUpload = 1024 ** 3;

type FileEntry = Exclude<NonNullable<Job["files"]>[number], string>;

const entriesOf = (job: Job): FileEntry[] =>
  job.files?.map((file) => (typeof file === "string" ? { source: file } : file)) ?? [];

/** The paths in `files` that are on the user's machine. A page can read only those that the user then picks. */
export function localSources(job: Job): string[] {
  return [...new Set(entriesOf(job).map(({ source }) => source))].filter(isLocalPath);
}

/** A folder's `file` is its archive, and has the folder's name. */
export interface Picked {
  file: File;
  isFolder: boolean;
}

export interface Upload extends Picked {
  key: string;
}

/** What each picker of the form holds, in the order of `localSources`. */
export function picksIn(form: HTMLFormElement): Picked[] {
  return [...form.querySelectorAll<HTMLInputElement>("input[type=file]")].map(
    ({ files, webkitdirectory: isFolder }) => {
      const all = [...(files ?? [])];
      return { file: isFolder ? archiveOf(all) : (all[0] as File), isFolder };
    },
  );
}

/** Such a path can only be a folder's. */
export const namesFolder = (source: string): boolean => /(^|\/)\.{0,2}$/.test(source);

/** By name, in whichever picker it was picked. Its own comes first, since two sources may have the same name. */
function pickFor(source: string, own: Picked | undefined, picks: readonly Picked[]): Picked {
  const name = source.split("/").findLast((part) => part !== "" && part !== ".");
  const isNameless = name === undefined || name === "..";
  const found = isNameless ? own : [own, ...picks].find((each) => each?.file.name.normalize() === name.normalize());
  if (!found) throw new Error(`${own?.file.name} was picked for ${source}; pick the file or the folder of that name`);
  if (namesFolder(source) && !found.isFolder) throw new Error(`${source} is a folder, and a file was picked for it`);
  return found;
}

async function checksumOf(file: File): Promise<string> {
  if (!isSecureContext) throw new Error("a browser can upload files only over https or to localhost; use creel run");
  if (file.size > largestUpload) throw new Error(`${file.name} is above the page's limit of 1 GiB; use creel run`);
  await requireFitsInCache(file.size, () => call("cache", { query: totalsOnly })).catch((error) => {
    throw error.code === "cacheFull" ? new Error(`${file.name}: ${error.message}`) : error;
  });
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} has changed since it was picked, or cannot be read; pick it again`);
  });
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Refuses a pick that is not what the job names. The result is by source. */
export async function checkPickedFiles(job: Job, picks: readonly Picked[]): Promise<Map<string, Upload>> {
  const [sources, uploads] = [localSources(job), new Map<string, Upload>()];
  for (const { source, sha256 } of entriesOf(job).filter((entry) => sources.includes(entry.source))) {
    const picked = pickFor(source, picks[sources.indexOf(source)], picks);
    const key = uploads.get(source)?.key ?? (await checksumOf(picked.file));
    if (sha256 !== undefined && sha256.toLowerCase() !== key)
      throw new Error(`${source} has the SHA-256 ${key}, and the job's sha256 says ${sha256}`);
    uploads.set(source, { ...picked, key });
  }
  return uploads;
}

/** Uploads the files that the cache lacks, and holds them all for application `app`. */
export async function uploadAll(uploads: ReadonlyMap<string, Upload>, app: string): Promise<void> {
  for (const { file, key, isFolder } of uploads.values()) {
    const held = await call<{ path: string | null }>(path`cache/${key}/use`, {
      method: "POST",
      body: { app },
      changesNothing: true,
    });
    if (held.path === null)
      await call(path`cache/${key}`, {
        method: "PUT",
        query: { app, name: isFolder ? `${file.name}.tar` : file.name },
        body: file,
        noTimeout: true,
      });
  }
}

/** The job with the picked files named by their checksums. */
export function withChecksums(job: Job, uploads: ReadonlyMap<string, Upload>): Job {
  const files = entriesOf(job).map((entry) => {
    const upload = uploads.get(entry.source);
    if (!upload) return entry;
    const { file, key, isFolder } = upload;
    return {
      ...entry,
      as: entry.as ?? file.name.normalize(),
      source: `sha256:${key}`,
      ...(isFolder && { unpack: true }),
    };
  });
  return { ...job, files };
}

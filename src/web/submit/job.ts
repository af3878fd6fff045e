import { isLocalPath } from "../../client/local-path.ts";
import { call, path } from "../api.ts";
import { Store } from "../store.ts";
import type { Job } from "../types.ts";

/** A browser can hash only what it holds in memory whole. */
const largestUpload = 1024 ** 3;

const blank = { command: "", name: "", type: "batch", queue: "", instances: "", cpus: "", mem: "", gpus: "", yaml: "" };
export type Draft = typeof blank;

/** It outlasts a look at another view, but is not stored: a job may hold a secret. */
export const draft = new Store(blank);

/** What is not a number goes as it was typed, so that the server can say what is wrong with it. */
const numeric = (text: string): number | string | undefined =>
  text.trim() === "" ? undefined : /^\s*\d*\.?\d+\s*$/.test(text) ? Number(text) : text.trim();

export function jobFromFields({ command, name, type, queue, instances, cpus, mem, gpus }: Draft): Job {
  const resources = { cpus: numeric(cpus), mem: numeric(mem), gpus: numeric(gpus) };
  return {
    command,
    name: name || undefined,
    type,
    queue: queue || undefined,
    instances: numeric(instances),
    resources,
  } as Job;
}

type FileEntry = Exclude<NonNullable<Job["files"]>[number], string>;

const entriesOf = (job: Job): FileEntry[] =>
  job.files?.map((file) => (typeof file === "string" ? { source: file } : file)) ?? [];

/** The paths in `files` that are on the user's machine. A page can read only those that the user then picks. */
export function localSources(job: Job): string[] {
  return [...new Set(entriesOf(job).map(({ source }) => source))].filter(isLocalPath);
}

/** Returns the source by which a job names it. */
async function upload(file: File, app: string): Promise<string> {
  if (!isSecureContext) throw new Error("a browser can upload files only over https or to localhost; use creel run");
  if (file.size > largestUpload) throw new Error(`${file.name} is above the page's limit of 1 GiB; use creel run`);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const key = [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const held = await call<{ path: string | null }>(path`cache/${key}/use`, { method: "POST", body: { app } });
  if (held.path === null)
    await call(path`cache/${key}`, { method: "PUT", query: { app, name: file.name }, body: file, patient: true });
  return `sha256:${key}`;
}

/** The job with the picked files uploaded, held for application `id`, and named by their checksums. */
export async function withUploads(id: string, job: Job, picked: ReadonlyMap<string, File>): Promise<Job> {
  const files: FileEntry[] = [];
  for (const entry of entriesOf(job)) {
    const file = picked.get(entry.source);
    const as = entry.as ?? entry.source.split("/").findLast(Boolean);
    files.push(file ? { ...entry, as, source: await upload(file, id) } : entry);
  }
  return { ...job, files };
}

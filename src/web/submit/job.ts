import { requireFitsInCache, totalsOnly } from "../../client/cache-capacity.ts";
import { isLocalPath } from "../../client/local-path.ts";
import { parseSecretWord } from "../../model/secrets.ts";
import { call, path } from "../api.ts";
import { Store } from "../store.ts";
import type { Job } from "../types.ts";

/** A browser can hash only what it holds in memory whole. */
const largestUpload = 1024 ** 3;

const blank = {
  command: "",
  image: "",
  imageSecret: "",
  mounts: "",
  name: "",
  type: "batch",
  queue: "",
  instances: "",
  cpus: "",
  mem: "",
  gpus: "",
  disk: "",
  workdir: "",
  secrets: "",
  cron: "",
  zone: "",
  ports: "",
  healthPath: "",
  expose: "",
  yaml: "",
};
export type Draft = typeof blank;

/** It outlasts a look at another view, but is not stored: a job may hold a secret. */
export const draft = new Store(blank);

/** The draft's job.yaml as a version has it, so that nothing is lost if another takes its place. */
export const savedYaml = new Store("");

/** What is not a number goes as it was typed, so that the server can say what is wrong with it. */
const numeric = (text: string): number | string | undefined =>
  text.trim() === "" ? undefined : /^\s*\d*\.?\d+\s*$/.test(text) ? Number(text) : text.trim();

export function jobFromFields({
  command,
  image,
  imageSecret,
  mounts,
  name,
  type,
  queue,
  instances,
  cpus,
  mem,
  gpus,
  disk,
  workdir,
  secrets,
}: Draft): Job {
  const resources = { cpus: numeric(cpus), mem: numeric(mem), gpus: numeric(gpus), disk: numeric(disk) };
  return {
    command: command === "" && image.trim() !== "" ? undefined : command,
    image: image.trim() || undefined,
    imageSecret: imageSecret.trim() || undefined,
    mounts: mounts.match(/[^\s,]+/g) ?? undefined,
    name: name || undefined,
    type,
    queue: queue || undefined,
    instances: numeric(instances),
    resources,
    workdir: workdir || undefined,
    secrets: secrets.match(/[^\s,]+/g)?.map(parseSecretWord),
  } as Job;
}

/** With the fields that the form has only for a deploy. Those of the other type of job are not in view. */
export function namedJobFromFields(typed: Draft): Job {
  const { type, cron, zone, ports, healthPath, expose } = typed;
  const job = jobFromFields(typed);
  if (type === "batch") return { ...job, schedule: { cron, zone: zone.trim() || undefined } };
  const health = healthPath.trim() === "" ? undefined : { http: healthPath.trim() };
  return { ...job, resources: { ...job.resources, ports: numeric(ports) }, health, expose: numeric(expose) } as Job;
}

type FileEntry = Exclude<NonNullable<Job["files"]>[number], string>;

const entriesOf = (job: Job): FileEntry[] =>
  job.files?.map((file) => (typeof file === "string" ? { source: file } : file)) ?? [];

/** The paths in `files` that are on the user's machine. A page can read only those that the user then picks. */
export function localSources(job: Job): string[] {
  return [...new Set(entriesOf(job).map(({ source }) => source))].filter(isLocalPath);
}

export interface Upload {
  file: File;
  key: string;
}

const baseName = (source: string): string | undefined => source.split("/").findLast(Boolean);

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

/** Refuses a picked file that is not the one which the job names. Both maps are by source. */
export async function checkPickedFiles(job: Job, picked: ReadonlyMap<string, File>): Promise<Map<string, Upload>> {
  const uploads = new Map<string, Upload>();
  for (const { source, sha256 } of entriesOf(job)) {
    const file = picked.get(source);
    if (!file) continue;
    if (/(^|\/)\.{0,2}$/.test(source)) throw new Error(`${source} is a folder; use creel run`);
    if (file.name.normalize() !== baseName(source)?.normalize())
      throw new Error(
        `${file.name} was picked for ${source}; pick the file of that name or, for a folder, use creel run`,
      );
    const key = uploads.get(source)?.key ?? (await checksumOf(file));
    if (sha256 !== undefined && sha256.toLowerCase() !== key)
      throw new Error(`${source} has the SHA-256 ${key}, and the job's sha256 says ${sha256}`);
    uploads.set(source, { file, key });
  }
  return uploads;
}

/** Uploads the files that the cache lacks, and holds them all for application `app`. */
export async function uploadAll(uploads: ReadonlyMap<string, Upload>, app: string): Promise<void> {
  for (const { file, key } of uploads.values()) {
    const held = await call<{ path: string | null }>(path`cache/${key}/use`, { method: "POST", body: { app } });
    if (held.path === null)
      await call(path`cache/${key}`, { method: "PUT", query: { app, name: file.name }, body: file, noTimeout: true });
  }
}

/** The job with the picked files named by their checksums. */
export function withChecksums(job: Job, uploads: ReadonlyMap<string, Upload>): Job {
  const files = entriesOf(job).map((entry) => {
    const key = uploads.get(entry.source)?.key;
    return key ? { ...entry, as: entry.as ?? baseName(entry.source), source: `sha256:${key}` } : entry;
  });
  return { ...job, files };
}

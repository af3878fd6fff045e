import { createReadStream } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isLocalPath } from "../../client/local-path.ts";
import { type Job, jobSchema, partialJobSchema } from "../../config/job/job.ts";
import { check } from "../../config/reader/check.ts";
import type { Path } from "../../config/reader/shape.ts";
import { invalid } from "../../model/errors.ts";
import { formatBytes } from "../../model/resources.ts";
import { parseSecretWord } from "../../model/secrets.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { firstBytes } from "../../util/streams.ts";
import { quote } from "../../util/wording.ts";
import { flagGivenFor, type JobFlags, type Pair } from "../commands/flags.ts";

const largestRowsFile = 32 * 1024 * 1024;

/** The job that a command line describes, and the folder that its relative paths start from. */
export async function readJob(words: string[], flags: JobFlags): Promise<{ job: Job; baseDir: string }> {
  // Without the `--`, a flag meant for the command could be taken for one of Creel's.
  const [first] = words;
  if (first !== undefined && process.argv.at(-words.length - 1) !== "--") {
    throw invalid(`${quote(first)} stands alone; put a job file after -f, or a command after --`);
  }
  if (first === undefined && flags.file === undefined && flags.image === undefined) {
    throw invalid("give a job file with -f job.yaml, or a command after --, such as -- echo hello");
  }
  const file =
    flags.file === undefined ? {} : await readFile(flags.file, first !== undefined || flags.image !== undefined);

  const { name, type, queue, timeout, stopTimeout, image, imageSecret, mem, disk, gang } = flags;
  const job = merged(file, {
    name,
    type,
    queue,
    timeout,
    stopTimeout,
    image,
    imageSecret,
    mounts: flags.mount && [...(file.mounts ?? []), ...flags.mount.map(toMount)],
    // This machine's folders are not the image's.
    workdir: flags.workdir && ((image ?? file.image) === undefined ? resolve(flags.workdir) : flags.workdir),
    command: first === undefined ? undefined : words,
    instances: numeric(flags.instances),
    retries: numeric(flags.retries),
    each:
      flags.each === undefined
        ? await readRows(file.each, dirname(flags.file ?? "."))
        : await readRows(flags.each, "."),
    reuse: flags.reuse,
    checkpoint: flags.checkpoint,
    instanceTimeout: flags.instanceTimeout,
    maxRunning: numeric(flags.maxRunning),
    after: flags.after && [...(file.after ?? []), ...flags.after],
    outputs: flags.output && [...(file.outputs ?? []), ...flags.output],
    priority: numeric(flags.priority),
    tags: flags.tag && [...(file.tags ?? []), ...flags.tag],
    files: flags.upload && [
      ...(file.files ?? []),
      ...flags.upload.map((path) => (isLocalPath(path) ? resolve(path) : path)),
    ],
    secrets: flags.secret && [...(file.secrets ?? []), ...flags.secret.map(parseSecretWord)],
    env: flags.env && merged(file.env, Object.fromEntries(flags.env)),
    health: healthOf(file.health, flags),
    update: amended(file.update, {
      parallel: numeric(flags.parallel),
      canary: numeric(flags.canary),
      drain: flags.drain,
    }),
    expose: numeric(flags.expose),
    schedule: amended(file.schedule, { cron: flags.cron, zone: flags.zone, overlap: flags.overlap }),
    notify: amended(file.notify, { to: flags.notify }),
    resources: merged(file.resources, {
      mem,
      disk,
      cpus: numeric(flags.cpus),
      gpus: numeric(flags.gpus),
      ports: numeric(flags.ports),
    }),
    placement: merged(file.placement, {
      gang,
      leader: flags.leader,
      require: flags.require && merged(file.placement?.require, choices(flags.require)),
      allow: flags.allow && merged(file.placement?.allow, choices(flags.allow)),
      spread: flags.spread === undefined ? undefined : { ...file.placement?.spread, by: flags.spread },
      maxPerNode: numeric(flags.maxPerNode),
    }),
  });

  // The file was good by itself, so whatever is wrong now comes from a flag, or from the two together.
  const locate = ([top, inner]: Path): string => {
    const flag = flagGivenFor(`${String(top)}.${String(inner)}`, flags) ?? flagGivenFor(String(top), flags);
    if (flag) return flag;
    if (top === "command") return "after --";
    return flags.file === undefined ? "" : `${flags.file} with these flags`;
  };
  return { job: check(jobSchema, job, locate), baseDir: dirname(flags.file ?? ".") };
}

/** A file needs no command or image of its own when the command line gives one. */
async function readFile(path: string, isPartial: boolean): Promise<Partial<Job>> {
  const { readDocument } = await import("../../config/reader/document.ts");
  return readDocument(path, isPartial ? partialJobSchema : jobSchema).value;
}

function toMount(word: string): string {
  return word.replace(/^[^:]+/, (source) => resolve(source));
}

async function readRows(each: Job["each"], folder: string): Promise<Job["each"]> {
  if (typeof each !== "string") return each;
  const { parseRowsFile } = await import("../../config/job/rows-file.ts");
  const path = isAbsolute(each) ? each : join(folder, each);
  const parts: Buffer[] = [];
  try {
    // It may be a pipe, as from `<(…)`, whose size is not known beforehand.
    for await (const part of firstBytes(createReadStream(path), largestRowsFile + 1)) parts.push(part);
  } catch (error) {
    throw invalid(`${path}: ${codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error)}`);
  }
  const bytes = Buffer.concat(parts);
  if (bytes.length > largestRowsFile) throw invalid(`${path}: is above the limit of ${formatBytes(largestRowsFile)}`);
  return parseRowsFile(path, bytes);
}

function merged(base: object | undefined, overrides: object): object {
  return { ...base, ...Object.fromEntries(Object.entries(overrides).filter(([, value]) => value !== undefined)) };
}

/** Undefined when no flag has a value for that section. */
function amended(base: object | undefined, overrides: object): object | undefined {
  return Object.values(overrides).some((value) => value !== undefined) ? merged(base, overrides) : undefined;
}

/** A probe from a flag takes the place of the file's, whatever its kind. */
function healthOf(written: Job["health"], flags: JobFlags): object | undefined {
  const probe = amended({}, { http: flags.healthHttp, tcp: flags.healthTcp, command: flags.healthCommand });
  const { http, tcp, command, ...timing } = written ?? {};
  return amended(probe ? timing : written, {
    ...probe,
    every: flags.healthEvery,
    timeout: flags.healthTimeout,
    failures: numeric(flags.healthFailures),
    startWithin: flags.startWithin,
  });
}

/** Anything else stays text, so that the refusal can show it. */
function numeric(text: string | undefined): number | string | undefined {
  return text !== undefined && /^-?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text) : text;
}

function choices(pairs: Pair[]): Record<string, string[]> {
  const valuesOf = (wanted: string): string[] => pairs.flatMap(([name, value]) => (name === wanted ? [value] : []));
  return Object.fromEntries(pairs.map(([name]) => [name, valuesOf(name)]));
}

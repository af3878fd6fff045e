import { z } from "zod";
import type { Submission } from "../../model/application.ts";
import { imageNameOf } from "../../model/image-name.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { envNamePattern, type Validated } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import type { Resources } from "../../model/resources.ts";
import { unnamedQueue } from "../../model/settings.ts";
import { builtInResource, problemWithResourceName } from "../names.ts";
import { check, type Problem, refusal } from "../reader/check.ts";
import { duration, label, mapOf, rule, section, size, wholeNumber } from "../reader/fields.ts";
import { largestCount, mostCpus, parseDurationMs, parseMemoryMiB, toMilliCpu } from "../reader/units.ts";
import { type BatchKeys, batchFields, toBatchWorkload } from "./job-batch.ts";
import { filesSchema } from "./job-files.ts";
import { problemsWithLaunch, toLaunch } from "./job-launch.ts";
import { mountsSchema } from "./job-mounts.ts";
import { placementSchema, problemsWithMinimums, toPlacement } from "./job-placement.ts";
import { notifySchema, scheduleSchema, toNotifyRule } from "./job-schedule.ts";
import { secretName, secretsSchema } from "./job-secrets.ts";
import { problemsWithService, type ServiceKeys, serviceFields, toUpdatePolicy } from "./job-service.ts";

/** What a word may hold is for the launch's validator to say. */
const word = z.string({ error: "must be text (in quotes)" });

const command = z.union([word, z.array(word)], { error: "must be a line for the shell, or a list of words" });

export function problemWithCustomName(name: string): string | undefined {
  const builtIn = builtInResource(name);
  return builtIn ? `is not a custom resource; set resources.${builtIn} instead` : problemWithResourceName(name);
}

const cpusError = `must be a number from 0.01 to ${mostCpus}`;
const resources = section(
  {
    cpus: z.number({ error: cpusError }).min(0.01, cpusError).max(mostCpus, cpusError).optional(),
    mem: size(4).optional(),
    disk: size(1).optional(),
    gpus: wholeNumber(0, 1024).optional(),
    ports: wholeNumber(0, 1024).optional(),
    custom: mapOf(problemWithCustomName, wholeNumber(0, largestCount), "{ licence: 1 }").optional(),
  },
  "{ cpus: 0.5, mem: 2G }",
);

const workdir = word.check(
  rule((path) => {
    if (!path.startsWith("/")) return "must be an absolute path on the node, such as /data/project";
    if (Buffer.byteLength(path) > 4095) return "is too long; a path may have at most 4095 bytes";
    return /[\0\p{Cs}]/u.test(path) && "holds a NUL byte or half of a surrogate pair; remove it";
  }),
);

const instancesError = `must be a whole number up to ${limits.instances}, or per-node`;
const tag = label(limits.tagLength).check(
  rule((value) => value.includes(",") && "holds a comma, which separates tags in YARN's API; list each tag by itself"),
);

const jobFields = z.strictObject(
  {
    name: label().optional(),
    type: z.enum(["batch", "service"], { error: "must be batch or service" }).optional(),
    queue: label().optional(),
    image: word.optional(),
    imageSecret: secretName.optional(),
    mounts: mountsSchema.optional(),
    command: command.optional(),
    workdir: workdir.optional(),
    instances: z
      .union([wholeNumber(0, limits.instances, instancesError), z.literal("per-node")], { error: instancesError })
      .optional(),
    ...batchFields,
    schedule: scheduleSchema.optional(),
    ...serviceFields,
    notify: notifySchema.optional(),
    timeout: duration(1, "1ms").optional(),
    stopTimeout: duration(0, "0s").optional(),
    priority: wholeNumber(-(2 ** 31), 2 ** 31 - 1).optional(),
    tags: z
      .array(tag, { error: "must be a list, such as [nightly]" })
      .max(limits.tags, `has more than ${limits.tags} tags; remove some`)
      .optional(),
    resources: resources.optional(),
    env: mapOf(() => undefined, word, "{ MODE: fast }", envNamePattern).optional(),
    secrets: secretsSchema.optional(),
    files: filesSchema.optional(),
    placement: placementSchema.optional(),
  },
  { error: "must be a map that describes a job, such as { command: echo hello }" },
);

/** A job as a user writes it, in a file or in a request. */
export type Job = z.input<typeof jobFields>;

export const instancesOf = ({ each, instances = 1 }: Job): number | "per-node" =>
  typeof each === "object" ? each.rows.length : instances;

function* contradictions(job: Job): Generator<Problem> {
  const placement = toPlacement(job.placement);
  const gang = ["placement", "gang"];
  if (job.type === "service") {
    for (const key of Object.keys(batchFields) as (keyof BatchKeys)[]) {
      const reason = key === "retries" ? ", as a service always restarts" : "";
      if (job[key] !== undefined) yield { path: [key], message: `is only for batch jobs${reason}; remove it` };
    }
    if (placement.gang) yield { path: gang, message: "is only for batch jobs; remove it, or set type: batch" };
    if (job.schedule) yield { path: ["schedule"], message: "is only for batch jobs; remove it, or set type: batch" };
    yield* problemsWithService(job);
  } else {
    for (const key of Object.keys(serviceFields) as (keyof ServiceKeys)[])
      if (job[key] !== undefined)
        yield { path: [key], message: "is only for a service; remove it, or set type: service" };
    if (job.instances === 0)
      yield { path: ["instances"], message: "must be at least 1 for a batch job; only a service may have 0" };
  }
  const never = job.type === "service" ? ["missed"] : ["rolledBack", "crashLoop"];
  if (job.notify?.on?.length && job.notify.on.every((kind) => never.includes(kind)))
    yield { path: ["notify", "on"], message: "names nothing that can happen to this type of job; add failed" };
  if (job.instances === "per-node") {
    const { minimums } = placement;
    // With 1, a service's new instance never runs beside the one that it replaces.
    const maxPerNode = job.type === "service" && placement.maxPerNode === 1 ? null : placement.maxPerNode;
    const used = { ...placement, maxPerNode, minimums: Object.keys(minimums).length > 0 };
    for (const key of ["gang", "spread", "minimums", "maxPerNode"] as const) {
      const message = "cannot go with instances: per-node, which puts one on each matching node; remove one of the two";
      if (used[key]) yield { path: ["placement", key], message };
    }
  } else if (placement.gang && Number(instancesOf(job)) > limits.gangInstances) {
    yield { path: ["instances"], message: `must be at most ${limits.gangInstances} for a gang` };
  }
  if (job.placement?.leader && !placement.gang)
    yield { path: ["placement", "leader"], message: "is only for a gang; set placement.gang, or remove it" };
  if (job.maxRunning !== undefined && placement.gang)
    yield {
      path: ["maxRunning"],
      message: "cannot go with a gang, whose instances all run at once; remove one of the two",
    };
  if (job.each !== undefined && job.instances !== undefined)
    yield { path: ["instances"], message: "cannot go with each, which makes one for each row; remove one of the two" };
  if (job.reuse && (placement.gang || job.instances === "per-node"))
    yield {
      path: ["reuse"],
      message: "cannot go with a gang or per-node instances, whose results depend on more than their inputs",
    };
  yield* problemsWithMinimums(placement);
  yield* problemsWithLaunch(job);
}

function* omissions(job: Job): Generator<Problem> {
  if (job.image !== undefined) return;
  if (job.command === undefined)
    yield {
      path: ["command"],
      message: "is missing; it must be a line for the shell, or a list of words, unless the job has an image",
    };
  for (const key of ["imageSecret", "mounts"] as const)
    if (job[key] !== undefined)
      yield { path: [key], message: "is only for a job with an image; set image, or remove it" };
}

const fieldsWith = (...rules: ((job: Job) => Iterable<Problem>)[]) =>
  jobFields.superRefine((job, context) => {
    for (const problemsOf of rules) {
      const [first] = context.issues.length > 0 ? [] : problemsOf(job);
      if (first) context.addIssue({ code: "custom", path: [...first.path], message: first.message });
    }
  });

export const jobSchema = fieldsWith(omissions, contradictions).meta({
  if: { required: ["image"] },
  else: { required: ["command"] },
});
/** For a file whose command or image the command line gives. */
export const partialJobSchema = fieldsWith(contradictions);

export function parseJob(value: unknown): Job {
  return check(jobSchema, value);
}

function toResources({ cpus = 1, mem = 512, gpus = 0, ports = 0, custom }: Job["resources"] & {}): Resources {
  const counts = Object.entries({ gpus, ports, ...custom }).filter(([, count]) => count > 0);
  return { milliCpu: toMilliCpu(cpus), memoryMiB: parseMemoryMiB(mem), counts: Object.fromEntries(counts) };
}

function defaultName({ command, image }: LaunchSpec): string {
  if (command.kind === "entrypoint") return imageNameOf(image?.name ?? "").repository.replace(/.*\//, "");
  const [firstWord = ""] = command.kind === "argv" ? command.argv : command.text.trim().split(/\s/, 1);
  // Every user sees the name, and a line that starts with an assignment may start with a password.
  return firstWord.includes("=") ? "bash" : firstWord;
}

/** Throws if the job has a key that only a named job can honour. */
export function requireOneOff(job: Job): void {
  const key = (["schedule", "expose"] as const).find((each) => job[each] !== undefined);
  const path = key ? [key] : job.update?.canary ? ["update", "canary"] : undefined;
  if (path) throw refusal({ path, message: "is only for a named job; use creel deploy" });
}

/** `job` has passed `jobSchema`, and its local files have been replaced by uploads, and other applications' names by ids. */
export function toSubmission(job: Job, id: string, user: string): Validated<Submission> {
  requireOneOff(job);
  return toAnySubmission(job, id, user);
}

export function toAnySubmission(job: Job, id: string, user: string): Validated<Submission> {
  if (typeof job.each === "string")
    throw refusal({
      path: ["each"],
      message: "is a local path, which the server cannot read; use creel run, or give { columns, rows }",
    });
  const launch = toLaunch(job);
  const needsOutputsOf = launch.files.flatMap(({ source }) => (source.kind === "output" ? source.appId : []));
  return {
    id,
    user,
    name: job.name ?? defaultName(launch).slice(0, limits.nameLength),
    applicationType: "CREEL",
    queue: job.queue ?? unnamedQueue,
    priority: job.priority ?? 0,
    tags: [...new Set(job.tags?.map((tag) => tag.toLowerCase()))],
    acls: { view: [], modify: [] },
    workload:
      job.type === "service"
        ? { kind: "service", update: job.update && toUpdatePolicy(job.update), expose: job.expose }
        : toBatchWorkload(job, { leader: job.placement?.leader ?? false, needsOutputsOf }),
    resources: toResources(job.resources ?? {}),
    placement: toPlacement(job.placement),
    timeoutMs: job.timeout === undefined ? null : parseDurationMs(job.timeout),
    instances: instancesOf(job),
    ...(job.each && { rows: job.each }),
    ...(job.notify && { notify: toNotifyRule(job.notify) }),
    launch,
  };
}

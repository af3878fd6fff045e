import type { ImageField } from "../../model/image-validation.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { type LaunchProblem, launchProblems, type ValidLaunch, validateLaunch } from "../../model/launch-validation.ts";
import { type Problem, refusal } from "../reader/check.ts";
import { parseDurationMs, parseMemoryMiB } from "../reader/units.ts";
import { type BatchKeys, problemsWithCheckpoint, toOutputRules, unpinnedInput } from "./job-batch.ts";
import { type JobFile, toDraftFile, toLaunchFile } from "./job-files.ts";
import { type JobMount, toImageMount } from "./job-mounts.ts";
import { problemsWithRows } from "./job-rows.ts";
import { type JobSecret, toSecretUse } from "./job-secrets.ts";
import { type ServiceKeys, toHealthCheck } from "./job-service.ts";

/** The keys of a job that say what to start. A job file may leave `command` to the command line. */
interface LaunchKeys extends BatchKeys, ServiceKeys {
  type?: "batch" | "service";
  command?: string | string[];
  image?: string;
  imageSecret?: string;
  mounts?: JobMount[];
  env?: Record<string, string>;
  files?: JobFile[];
  secrets?: JobSecret[];
  stopTimeout?: string;
  workdir?: string;
  resources?: { disk?: string | number };
}

/** For a job whose local files have not been uploaded yet. */
export function* problemsWithLaunch(job: LaunchKeys): Generator<Problem> {
  const { command, env = {}, files = [], secrets } = job;
  const draft = { ...toProgram(job), env, files: files.map(toDraftFile), secrets: secrets?.map(toSecretUse) };
  const unnamed = draft.files.findIndex(({ path }) => path === "");
  if (unnamed >= 0)
    yield { path: ["files", unnamed], message: "has no name in the working folder; write { source: …, as: NAME }" };
  const fromJob = draft.files.findIndex(({ source }) => source?.kind === "output");
  if (fromJob >= 0 && job.type === "service")
    yield {
      path: ["files", fromJob],
      message: "can be another job's outputs only in a batch job; fetch them with creel get",
    };
  const checksums = files.map((file) => typeof file !== "string" && file.sha256);
  const unpinned = job.reuse && unpinnedInput(draft, job.workdir, checksums);
  if (unpinned) yield { path: ["reuse"], message: `cannot go with ${unpinned}` };
  const variables = [
    ...Object.keys(env),
    ...(draft.secrets ?? []).flatMap(({ name, path }) => (path === undefined ? name : [])),
  ];
  if (typeof job.each === "object") yield* problemsWithRows(job.each, variables);
  yield* problemsWithCheckpoint(
    job,
    [...draft.files, ...(draft.secrets ?? [])].flatMap(({ path }) => path ?? []),
  );
  for (const problem of launchProblems(draft, { commandOptional: command === undefined })) yield inJobKeys(problem);
}

export function toLaunch(job: LaunchKeys): ValidLaunch {
  const { env, files = [], secrets, stopTimeout, workdir, resources } = job;
  const outputs = job.type === "service" ? undefined : toOutputRules(job);
  const launch = {
    ...toProgram(job),
    env: { ...env },
    files: files.map(toLaunchFile),
    ...(secrets && { secrets: secrets.map(toSecretUse) }),
    ...(stopTimeout !== undefined && { stopTimeoutMs: parseDurationMs(stopTimeout) }),
    ...(outputs && { outputs }),
    ...(job.health && { health: toHealthCheck(job.health) }),
    ...(workdir !== undefined && { workdir }),
    ...(resources?.disk !== undefined && { diskMiB: parseMemoryMiB(resources.disk) }),
  };
  return validateLaunch(launch, (problem) => refusal(inJobKeys(problem)));
}

function toProgram({
  command = [],
  image,
  imageSecret,
  mounts = [],
}: LaunchKeys): Pick<LaunchSpec, "command" | "image"> {
  const inImage = image !== undefined && {
    image: { name: image, ...(imageSecret !== undefined && { secret: imageSecret }), mounts: mounts.map(toImageMount) },
  };
  if (typeof command === "string") return { command: { kind: "shell", text: command }, ...inImage };
  // No program's name begins with a dash, so such words can only be meant for the image's entry point.
  if (inImage && (command[0]?.startsWith("-") ?? true))
    return { command: { kind: "entrypoint", args: [...command] }, ...inImage };
  return { command: { kind: "argv", argv: [...command] }, ...inImage };
}

function imageKeyOf(part: ImageField): Problem["path"] {
  if (!("index" in part)) return [part.kind];
  return ["mounts", part.index, part.kind === "mountSource" ? "source" : "target"];
}

function inJobKeys({ field, rule, message }: LaunchProblem): Problem {
  switch (field.kind) {
    case "command":
      return { path: field.word === undefined ? ["command"] : ["command", field.word], message };
    case "env":
    case "files":
      return { path: [field.kind], message: rule === "pathClash" ? `${message}; rename one with "as"` : message };
    case "envName":
    case "envValue":
      return { path: ["env", field.name], message };
    case "image":
      return { path: imageKeyOf(field.part), message };
    case "filePath":
      return { path: ["files", field.index, "as"], message };
    case "secret":
      return { path: ["secrets", field.index], message };
    case "fileSource":
      return { path: ["files", field.index], message };
  }
}

import { z } from "zod";
import type { Workload } from "../../model/application.ts";
import { isWithin } from "../../model/image.ts";
import type { LaunchDraft } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import { isPlainPath, type OutputRules } from "../../model/outputs.ts";
import type { Problem } from "../reader/check.ts";
import { duration, flag, label, rule, wholeNumber } from "../reader/fields.ts";
import { parseDurationMs } from "../reader/units.ts";
import { eachSchema } from "./job-rows.ts";

/** Without a leading `./` or a trailing slash. */
const plain = (path: string): string => path.replace(/^(\.\/)+|\/+$/g, "");

const pathInWork = label().check(
  rule((path) => {
    if (!isPlainPath(plain(path))) return 'must be a path inside the working folder, without "." or ".." parts';
    return /[*?]/.test(path) && "cannot have a wildcard; name the file, or a folder that holds the files";
  }),
);

/** The keys that only a batch job may have. */
export const batchFields = {
  retries: wholeNumber(0, limits.retries).optional(),
  outputs: z
    .array(pathInWork, { error: "must be a list, such as [model.pkl, plots/]" })
    .max(limits.declaredOutputs, `has more than ${limits.declaredOutputs} entries; name a folder that holds them`)
    .optional(),
  checkpoint: pathInWork.optional(),
  each: eachSchema.optional(),
  reuse: flag().optional(),
  maxRunning: wholeNumber(1, limits.instances).optional(),
  instanceTimeout: duration(1, "1ms").optional(),
  after: z
    .array(z.union([label(), z.int().positive()], { error: "must be an application's id, number or name" }), {
      error: "must be a list, such as [12]",
    })
    .max(limits.dependencies, `has more than ${limits.dependencies} entries; put a job between them`)
    .optional(),
};

export type BatchKeys = z.input<z.ZodObject<typeof batchFields>>;

export function toBatchWorkload(job: BatchKeys, more: { leader: boolean; needsOutputsOf: string[] }): Workload {
  const { retries = 0, maxRunning, instanceTimeout } = job;
  const after = [...new Set([...(job.after ?? []).map(String), ...more.needsOutputsOf])];
  return {
    kind: "batch",
    retries,
    ...(maxRunning !== undefined && { maxRunning }),
    ...(instanceTimeout !== undefined && { instanceTimeoutMs: parseDurationMs(instanceTimeout) }),
    ...(after.length > 0 && { after }),
    ...(job.reuse && { reuses: true }),
    ...(more.leader && { hasLeader: true }),
  };
}

/** Nothing, when the end of an instance has nothing to store. */
export function toOutputRules({
  outputs,
  checkpoint,
  reuse,
  placement,
}: BatchKeys & { placement?: { gang?: boolean } }): OutputRules | undefined {
  if (outputs?.length === 0 && checkpoint === undefined && !reuse) return undefined;
  return {
    declared: outputs?.map(plain) ?? null,
    ...(checkpoint !== undefined && { checkpoint: plain(checkpoint), ...(placement?.gang && { isGang: true }) }),
  };
}

/** `given` are the paths of the job's files and secret files. */
export function* problemsWithCheckpoint({ checkpoint }: BatchKeys, given: readonly string[]): Generator<Problem> {
  if (checkpoint === undefined) return;
  if (given.some((path) => isWithin(path, plain(checkpoint)) || isWithin(plain(checkpoint), path)))
    yield { path: ["checkpoint"], message: "must be a folder of its own, apart from the job's files and secrets" };
}

/** A job may be skipped only if Creel can tell that none of its inputs has changed. */
export function unpinnedInput(
  { image, files }: LaunchDraft,
  workdir: string | undefined,
  checksums: readonly unknown[],
): string | undefined {
  if (image && !image.name.includes("@")) return "an image's tag, which can move; name the image by its digest";
  if (image?.mounts.length) return "mounts, whose files can change";
  if (!image && workdir !== undefined) return "a workdir, whose files can change";
  const loose = files.find(
    ({ source }, index) => source && !["cache", "output"].includes(source.kind) && !checksums[index],
  );
  return loose && `the file ${JSON.stringify(loose.path)}, which can change; give its sha256`;
}

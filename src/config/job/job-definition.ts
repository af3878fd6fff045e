import { specOf } from "../../model/application.ts";
import { type JobDefinition, problemWithJobName } from "../../model/job.ts";
import { isSameJson } from "../../util/collections/same-json.ts";
import { refusal } from "../reader/check.ts";
import { type Job, toAnySubmission } from "./job.ts";
import { jobOf } from "./job-of.ts";
import { toSchedule } from "./job-schedule.ts";

/** Throws unless `creel deploy` can take the job. Returns its name. */
export function deployableName({ name, type, schedule, timeout, after, reuse, files = [] }: Job): string {
  if (name === undefined) throw refusal({ path: ["name"], message: "is missing; a job that is deployed needs one" });
  const message = problemWithJobName(name);
  if (message) throw refusal({ path: ["name"], message });
  if (type !== "service" && !schedule)
    throw refusal({
      path: [],
      message: "only a service or a scheduled job is deployed; set type: service, add a schedule, or use creel run",
    });
  if (type === "service" && timeout !== undefined)
    throw refusal({
      path: ["timeout"],
      message: "is not for a service that is deployed, which runs until it is removed",
    });
  const usesOutputs = files.some((file) => (typeof file === "string" ? file : file.source).startsWith("output:"));
  const [key] = Object.entries({ after, reuse, files: usesOutputs }).find(([, value]) => value) ?? [];
  if (key)
    throw refusal({
      path: [key],
      message: "cannot depend on other applications in a job with a schedule; have its command submit those jobs",
    });
  return name;
}

/** `job` is as for `toSubmission`. */
export function toDefinition(job: Job): { name: string; definition: JobDefinition } {
  const name = deployableName(job);
  const { queue, priority, tags, instances, ...spec } = toAnySubmission(job, "", "");
  const schedule = job.schedule && toSchedule(job.schedule);
  return { name, definition: { queue, priority, tags, instances, spec: specOf(spec), schedule } };
}

/** The inverse of `toDefinition`. */
export function jobOfDefinition(name: string, { spec, schedule, instances, ...settings }: JobDefinition): Job {
  const progress = { instances: instances === "per-node" ? 0 : instances };
  const job = jobOf({ ...settings, id: name, name, perNode: instances === "per-node", progress }, spec);
  if (!schedule) return job;
  const { cron, zone, overlap } = schedule;
  return { ...job, schedule: { cron, ...(zone !== "UTC" && { zone }), ...(overlap !== "skip" && { overlap }) } };
}

/** One key of job.yaml, such as `env.MODE`. A side on which it is left out has no value. */
export interface JobChange {
  key: string;
  before?: unknown;
  after?: unknown;
}

const isMap = (value: unknown): value is object => typeof value === "object" && value !== null && !Array.isArray(value);

/** Maps are compared key by key, and lists as a whole. */
export function changesBetween(before: unknown, after: unknown, key = ""): JobChange[] {
  if (isSameJson(before, after)) return [];
  if (![before ?? {}, after ?? {}].every(isMap)) return [{ key, before, after }];
  const [left, right] = [before, after].map((each) => new Map(Object.entries(each ?? {})));
  const names = new Set([...(right?.keys() ?? []), ...(left?.keys() ?? [])]);
  return [...names].flatMap((name) => changesBetween(left?.get(name), right?.get(name), key ? `${key}.${name}` : name));
}

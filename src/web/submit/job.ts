import { parseSecretWord } from "../../model/secrets.ts";
import { Store } from "../store.ts";
import type { Job } from "../types.ts";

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

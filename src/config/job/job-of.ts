import type { AppRecord, JobSpec, Placement, Progress } from "../../model/application.ts";
import { invalid } from "../../model/errors.ts";
import { type HealthCheck, healthDefaults } from "../../model/health.ts";
import type { Command, FileSource, LaunchFile } from "../../model/launch.ts";
import { defaultNotificationKinds } from "../../model/notifications.ts";
import type { Resources } from "../../model/resources.ts";
import type { UpdatePolicy } from "../../model/rollout.ts";
import { unnamedQueue } from "../../model/settings.ts";
import { writeDuration } from "../../util/wording.ts";
import { mapValues } from "../reader/fields.ts";
import { writeSize } from "../reader/units.ts";
import type { Job } from "./job.ts";

type Described = Pick<AppRecord, "id" | "name" | "queue" | "priority" | "tags" | "perNode"> & {
  progress: Pick<Progress, "instances">;
};

/** Names every key, so that one which is added to the schema and not here does not compile. */
type EveryKey<Section> = { [Key in keyof Required<NonNullable<Section>>]: NonNullable<Section>[Key] | undefined };

/**
 * The inverse of `toSubmission`. It leaves out what has its default, and gives the queue, the priority and the number of
 * instances as they are now.
 */
export function jobOf(
  app: Described,
  { workload, resources, placement, timeoutMs, launch, rows, notify }: JobSpec,
): Job {
  if (workload.kind === "yarn" || workload.kind === "mesos") {
    const what = workload.kind === "yarn" ? "a YARN application" : "a Mesos framework";
    throw invalid(`${app.id} is ${what}, so it has no job.yaml; only a batch job or a service has one`);
  }
  const { image, stopTimeoutMs, outputs } = launch;
  const batch = workload.kind === "batch" ? workload : undefined;
  const service = workload.kind === "service" ? workload : undefined;
  return withoutUnset<Job>({
    // A name that comes from the command's first word may be blank, which a written one may not.
    name: app.name.trim() === "" ? undefined : app.name,
    type: unless("batch", workload.kind),
    // Left out, it would be for the queue rules to choose.
    queue: unless(unnamedQueue, app.queue),
    image: image?.name,
    imageSecret: image?.secret,
    mounts: unlessEmpty(
      image?.mounts.map(({ source, target, readOnly }) => ({ source, target, ...(readOnly && { readOnly }) })),
    ),
    command: commandOf(launch.command),
    workdir: launch.workdir,
    instances: app.perNode ? "per-node" : unless(1, rows ? 1 : app.progress.instances),
    retries: unless(0, batch?.retries),
    maxRunning: batch?.maxRunning,
    instanceTimeout: batch?.instanceTimeoutMs === undefined ? undefined : writeDuration(batch.instanceTimeoutMs),
    after: batch?.after,
    reuse: batch?.reuses,
    outputs: batch && (outputs ? (outputs.declared ?? undefined) : []),
    checkpoint: outputs?.checkpoint,
    // It belongs to the named job, and not to any one run.
    schedule: undefined,
    health: launch.health && healthOf(launch.health),
    update: service?.update && updateOf(service.update),
    expose: service?.expose,
    notify: notify && { to: notify.to, ...(notify.on.join() !== defaultNotificationKinds.join() && { on: notify.on }) },
    timeout: timeoutMs === null ? undefined : writeDuration(timeoutMs),
    stopTimeout: stopTimeoutMs === undefined ? undefined : writeDuration(stopTimeoutMs),
    priority: unless(0, app.priority),
    tags: unlessEmpty(app.tags),
    resources: resourcesOf(resources, launch.diskMiB),
    env: unlessEmpty(launch.env),
    secrets: launch.secrets?.map(({ name, path }) => (path === undefined ? name : { name, as: path })),
    files: unlessEmpty(launch.files.map(fileOf)),
    placement: unlessEmpty(placementOf(placement, batch?.hasLeader)),
    each: rows,
  });
}

function withoutUnset<Section>(section: EveryKey<Section>): NonNullable<Section> {
  return Object.fromEntries(Object.entries(section).filter(([, value]) => value !== undefined)) as NonNullable<Section>;
}

function unless<Value>(usual: Value, value: Value): Value | undefined {
  return value === usual ? undefined : value;
}

function unlessEmpty<Value extends object>(value: Value | undefined): Value | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}

function commandOf(command: Command): Job["command"] {
  if (command.kind === "entrypoint") return unlessEmpty(command.args);
  return command.kind === "argv" ? command.argv : command.text;
}

/** CPUs and memory are always there, since they are what a reader looks for and changes most. */
function resourcesOf({ milliCpu, memoryMiB, counts }: Resources, diskMiB: number | undefined) {
  const { gpus, ports, ...custom } = counts;
  return withoutUnset<Job["resources"]>({
    cpus: milliCpu / 1000,
    mem: writeSize(memoryMiB),
    disk: diskMiB === undefined ? undefined : writeSize(diskMiB),
    gpus,
    ports,
    custom: unlessEmpty(custom),
  });
}

function placementOf({ require, allow, minimums, spread, maxPerNode, gang }: Placement, leader: true | undefined) {
  const choices = (all: Placement["require"]) =>
    unlessEmpty(mapValues(all, (values) => (values.length === 1 ? String(values[0]) : [...values])));
  return withoutUnset<Job["placement"]>({
    require: choices(require),
    allow: choices(allow),
    minimums: unlessEmpty(minimums),
    spread: spread ? { by: spread.by, ...(spread.strict && { strict: true }) } : undefined,
    maxPerNode: maxPerNode ?? undefined,
    gang: unless(false, gang),
    leader,
  });
}

function healthOf({ probe, everyMs, timeoutMs, failures, startWithinMs }: HealthCheck) {
  const duration = (usual: number, ms: number) => (ms === usual ? undefined : writeDuration(ms));
  return withoutUnset<Job["health"]>({
    http: probe.kind === "http" ? probe.path : undefined,
    tcp: probe.kind === "tcp" || undefined,
    command: probe.kind === "command" ? probe.command : undefined,
    every: duration(healthDefaults.everyMs, everyMs),
    timeout: duration(healthDefaults.timeoutMs, timeoutMs),
    failures: unless<number | undefined>(healthDefaults.failures, failures ?? undefined),
    startWithin: duration(healthDefaults.startWithinMs, startWithinMs),
  });
}

function updateOf({ parallel, canary, drainMs }: UpdatePolicy) {
  return withoutUnset<Job["update"]>({
    parallel,
    canary,
    drain: drainMs === undefined ? undefined : writeDuration(drainMs),
  });
}

function fileOf({ source, path, unpack, sha256 }: LaunchFile) {
  return {
    source: sourceOf(source),
    as: path,
    ...(unpack.kind === "archive" && { unpack: true }),
    ...(sha256 !== null && { sha256 }),
  };
}

function sourceOf(source: FileSource): string {
  const encoded = (path: string): string => path.replace(/[%?#\\\p{Cc}]/gu, encodeURIComponent);
  switch (source.kind) {
    case "cache":
      return `sha256:${source.key}`;
    case "output":
      return `output:${source.appId}`;
    case "nodeFile":
      return `file://${encoded(source.path)}`;
    case "webhdfs":
      return `${source.secure ? "s" : ""}webhdfs://${source.authority ?? ""}${encoded(source.path)}`;
    case "hdfs":
      return `hdfs://${source.authority ?? ""}${encoded(source.path)}`;
    case "s3":
      return `s3://${source.bucket}/${encoded(source.key)}`;
    case "http":
      return source.url;
  }
}

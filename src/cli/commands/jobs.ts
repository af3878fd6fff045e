import type { App, Container, NamedJob } from "../../client/creel-types.ts";
import { unlessNotFound } from "../../client/errors.ts";
import { invalid } from "../../model/errors.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { describeState, timeBetween } from "../output/figures.ts";
import { describeChanges, describeFailingChecks, describeNextTimes, formatInZone, timeUntil } from "../output/jobs.ts";
import { note, report } from "../output/streams.ts";
import { type Column, facts, table } from "../output/table.ts";

type Run = NamedJob["runs"][number];
type JobsFlags = ReadFlags & { user?: string; diff?: true | number; all?: boolean };

const rowsShown = 20;

const versionResults: Record<NamedJob["versions"][number]["result"], string> = {
  deploying: "deploying",
  deployed: "deployed",
  superseded: "superseded",
  rolledBack: "rolled back",
  failed: "failed",
};

const rolloutWords: Partial<Record<NonNullable<App["rollout"]>["state"], string>> = {
  rolling: "rolling",
  awaitingPromotion: "awaits promotion",
  rollingBack: "rolling back",
};

function stateOf({ type, app, paused }: NamedJob): string {
  if (type === "scheduled") return paused ? "paused" : (app?.state ?? "idle");
  return app ? ((app.rollout && rolloutWords[app.rollout.state]) ?? app.state) : "stopped";
}

function resultOf({ outcome, count, state }: Run): string {
  if (outcome === "started") return state ?? "live";
  return count === 1 ? outcome : `${outcome} ${count ?? "many"} times`;
}

const readyOf = ({ type, app }: NamedJob): string =>
  type === "service" && app ? `${app.ready}/${app.instances.total}` : "";

const jobColumns: Column<NamedJob>[] = [
  { title: "NAME", cell: (job) => job.name, narrow: "cut" },
  { title: "TYPE", cell: (job) => job.type },
  { title: "STATE", cell: stateOf },
  { title: "VERSION", cell: (job) => job.version },
  { title: "READY", cell: readyOf },
  {
    title: "NEXT",
    cell: ({ nextTimes: [next], schedule }) => (next && schedule ? formatInZone(next, schedule.zone) : ""),
    brief: ({ nextTimes: [next] }) => (next ? timeUntil(next) : ""),
  },
  { title: "LAST RUN", cell: ({ runs }) => runs.slice(-1).map(resultOf).join(), narrow: "drop" },
  { title: "USER", cell: (job) => job.user, narrow: "drop" },
];

const versionColumns = (current: number): Column<NamedJob["versions"][number]>[] => [
  { title: "VERSION", cell: ({ number }) => (number === current ? `${number} (current)` : number) },
  { title: "RESULT", cell: ({ result }) => versionResults[result] },
  { title: "AGE", cell: ({ createdAt }) => timeBetween(createdAt) },
  { title: "MESSAGE", cell: ({ message }) => message, narrow: "cut" },
];

const instanceColumns: Column<Container>[] = [
  { title: "INSTANCE", cell: (each) => each.index },
  { title: "VERSION", cell: (each) => each.version },
  { title: "HEALTH", cell: (each) => each.health ?? "" },
  { title: "NODE", cell: (each) => each.node, narrow: "cut" },
  { title: "ADDRESS", cell: ({ host, ports: [port] }) => (port ? `${host}:${port}` : ""), narrow: "drop" },
  { title: "TIME", cell: (each) => timeBetween(each.startedAt), narrow: "drop" },
];

const runColumns = (zone: string): Column<Run>[] => [
  { title: "DUE", cell: ({ dueAt }) => (dueAt ? formatInZone(dueAt, zone) : "on request") },
  { title: "RESULT", cell: resultOf },
  { title: "VERSION", cell: (run) => run.version ?? "", narrow: "drop" },
  { title: "APPLICATION", cell: (run) => run.appId ?? "", brief: (run) => Number(run.appId?.split("_").at(-1)) || "" },
  {
    title: "NOTE",
    cell: ({ dueAt, lastDueAt, message }) =>
      lastDueAt && lastDueAt !== dueAt ? `up to ${formatInZone(lastDueAt, zone)}` : message,
    narrow: "cut",
  },
];

export async function jobs(name: string | undefined, version: number | undefined, flags: JobsFlags): Promise<void> {
  if (name === undefined) {
    if (flags.diff) throw invalid("--diff needs a job's name, as in `creel jobs web --diff`");
    return report(flags, await connect(flags).jobs.list({ user: flags.user }), (all) => table(all, jobColumns));
  }
  if (flags.user !== undefined) throw invalid("--user narrows the list of jobs, so it takes no name");
  return version === undefined && !flags.diff ? showJob(name, flags) : showVersion(name, version, flags);
}

async function showJob(name: string, flags: JobsFlags): Promise<void> {
  const client = connect(flags);
  const job = await client.jobs.get(name);
  const { schedule, runs } = job;
  const containers = job.app ? await client.containers(job.app.id, { live: true }) : [];
  const app = job.app ?? (!schedule && job.appId && (await client.get(job.appId).catch(unlessNotFound)));
  const most = flags.all ? Number.POSITIVE_INFINITY : rowsShown;
  const instances = containers.toSorted((a, b) => a.index - b.index || a.number - b.number).slice(0, most);
  const section = (lines: string[], isShown: unknown): string[] => (isShown ? ["", ...lines] : []);
  await report(flags, { job, containers }, () => [
    ...facts({
      Name: job.name,
      Type: job.type,
      User: job.user,
      State: !schedule && app ? describeState(app) : stateOf(job),
      Application: !schedule && app ? app.id : null,
      Ready: readyOf(job),
      Exposed: job.expose && `on port ${job.expose} of the server`,
      Schedule: schedule && `${schedule.cron} in ${schedule.zone}, overlap: ${schedule.overlap}`,
    }),
    ...section(table(job.versions, versionColumns(job.version)), true),
    ...(schedule
      ? [
          ...section(table(runs.slice(-most), runColumns(schedule.zone)), runs.length),
          ...section(describeNextTimes(job.nextTimes, schedule.zone), !job.paused),
        ]
      : [...section(table(instances, instanceColumns), instances.length), ...describeFailingChecks(containers)]),
  ]);
  const total = schedule ? runs.length : containers.length;
  if (!flags.json && total > most) note(`these are ${most} of ${total}; --all lists the rest`);
}

async function showVersion(name: string, wanted: number | undefined, flags: JobsFlags): Promise<void> {
  const client = connect(flags);
  const number = wanted ?? (await client.jobs.get(name)).version;
  const found = await client.jobs.version(name, number, { against: flags.diff === true ? undefined : flags.diff });
  await report(flags, found, ({ yaml, against, changes }) => {
    if (!flags.diff) return [yaml.replace(/\n$/, "")];
    if (against === null) return [`No version before ${number} is kept.`];
    if (changes.length === 0) return [`Versions ${against} and ${number} are the same.`];
    return [`From version ${against} to ${number}:`, ...describeChanges(changes)];
  });
}

export async function run(name: string, flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).jobs.run(name), ({ appId }) => [String(appId)]);
}

export async function pause(name: string, flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).jobs.pause(name), ({ app }) => [
    `${name} is paused${app ? `; its run ${app.id} goes on` : ""}`,
  ]);
}

export async function resume(name: string, flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).jobs.resume(name), ({ nextTimes, schedule }) => [
    `${name} is resumed`,
    ...describeNextTimes(nextTimes, String(schedule?.zone)),
  ]);
}

/** It waits for a service's end, as `creel kill` does. */
export async function rm(name: string, flags: ReadFlags): Promise<void> {
  const client = connect(flags);
  const job = await client.jobs.remove(name);
  if (job.type === "service" && job.app) await client.wait(job.app.id);
  await report(flags, job, ({ schedule, app }) => [
    `${name} is removed${schedule && app ? `; its run ${app.id} goes on` : ""}`,
  ]);
}

import type { CreelClient } from "../../client/creel-client.ts";
import type { App, AppFilter, Container, ContainerStats } from "../../client/creel-types.ts";
import { isOutage } from "../../client/errors.ts";
import { forEachConcurrently } from "../../util/concurrency.ts";
import { plural } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { describeFailure } from "../failure.ts";
import { findGaps } from "../logs/gaps.ts";
import { describeResources, describeState, formatDuration, formatMem, timeBetween } from "../output/figures.ts";
import { describeFailingChecks } from "../output/jobs.ts";
import { note, print, report, toJson } from "../output/streams.ts";
import { type Column, facts, table } from "../output/table.ts";
import { describeFailures } from "./failures.ts";
import { parseMoment } from "./moment.ts";

const containersShown = 50;
const killsAtOnce = 64;

type ListFlags = ReadFlags &
  Omit<AppFilter, "states" | "since"> & { since?: string; state?: App["state"][]; limit: number };

const appColumns: Column<App>[] = [
  { title: "ID", cell: (app) => app.id, brief: (app) => Number(app.id.split("_").at(-1)) },
  { title: "NAME", cell: (app) => app.name, narrow: "cut" },
  { title: "STATE", cell: (app) => app.state },
  { title: "USER", cell: (app) => app.user, narrow: "cut" },
  { title: "AGE", cell: (app) => timeBetween(app.submittedAt), narrow: "drop" },
  { title: "QUEUE", cell: (app) => app.queue, narrow: "drop" },
  { title: "RUNNING", cell: ({ instances }) => `${instances.running}/${instances.total}`, narrow: "drop" },
  {
    title: "REASON",
    cell: (app) => (app.finishedAt && app.state !== "failed" ? "" : (app.reason ?? "")),
    narrow: "drop",
  },
];

export async function ls(flags: ListFlags): Promise<void> {
  const { state: states, user, queue, name, tag, limit } = flags;
  const since = flags.since === undefined ? undefined : parseMoment(flags.since);
  const apps = await connect(flags).list({ states, user, queue, name, tag, since, limit: limit + 1 });
  await report(flags, apps.slice(0, limit), (shown) => table(shown, appColumns));
  if (apps.length > limit) note(`there are more than these ${limit}; raise --limit to see them`);
}

const instanceColumns: Column<Container>[] = [
  { title: "INSTANCE", cell: (each) => each.index },
  { title: "ATTEMPT", cell: (each) => each.attempt },
];
const taskColumns: Column<Container>[] = [{ title: "TASK", cell: (each) => each.task?.id ?? "", narrow: "cut" }];

const useColumns = (stats: ReadonlyMap<string, ContainerStats>): Column<Container>[] => [
  { title: "CPU", cell: ({ id }) => describeUse(stats.get(id), "cpus") },
  { title: "MEM", cell: ({ id }) => describeUse(stats.get(id), "mem") },
];

const versionColumn: Column<Container> = { title: "VERSION", cell: (each) => each.version };
const healthColumn: Column<Container> = { title: "HEALTH", cell: (each) => each.health ?? "" };

const containerColumns = (stats: ReadonlyMap<string, ContainerStats>, hasHealth: boolean): Column<Container>[] => [
  { title: "STATE", cell: (each) => each.state },
  ...(hasHealth ? [healthColumn] : []),
  { title: "NODE", cell: (each) => each.node, narrow: "cut" },
  { title: "PORTS", cell: (each) => each.ports.join(","), narrow: "cut" },
  ...(stats.size > 0 ? useColumns(stats) : []),
  { title: "EXIT", cell: ({ exit }) => [exit?.code, exit?.cause === "exited" ? "" : exit?.cause].join(" ").trim() },
  { title: "PEAK MEM", cell: ({ exit }) => (typeof exit?.peakMem === "number" ? formatMem(exit.peakMem) : "") },
  { title: "TIME", cell: (each) => timeBetween(each.startedAt, each.finishedAt), narrow: "drop" },
  {
    title: "FETCHING",
    cell: ({ filesSeconds }) => (filesSeconds === null ? "" : formatDuration(filesSeconds * 1000)),
    narrow: "drop",
  },
  { title: "RACK", cell: (each) => each.rack, narrow: "drop" },
  { title: "CONTAINER", cell: (each) => each.id, narrow: "drop" },
];

function describeUse(stats: ContainerStats | undefined, resource: "cpus" | "mem"): string {
  const used = stats?.[resource] ?? null;
  if (!stats || used === null) return "";
  const { cpus, mem } = stats.limits;
  return resource === "cpus" ? `${used.toFixed(2)}/${cpus}` : `${formatMem(used)}/${formatMem(mem)}`;
}

/** Only the nodes of the containers that are shown are asked. */
async function statsOf(client: CreelClient, app: App, shown: Container[]): Promise<ContainerStats[]> {
  const first = shown.reduce((least, each) => (each.exit ? least : Math.min(least, each.number)), Infinity);
  return first === Infinity ? [] : client.stats(app.id, { after: first - 1 });
}

export async function status(id: string, flags: ReadFlags & { all?: boolean }): Promise<void> {
  const client = connect(flags);
  const app = await client.get(id);
  const containers = await client.containers(app.id);
  const shown = flags.all || flags.json ? containers : mostTelling(containers);
  const stats = await statsOf(client, app, shown);
  const byId = new Map(stats.map((each) => [each.id, each]));
  const columns = [
    ...(app.type === "mesos" ? taskColumns : instanceColumns),
    ...(app.job && app.type === "service" ? [versionColumn] : []),
    ...containerColumns(
      byId,
      shown.some(({ health }) => health),
    ),
  ];
  const gaps = flags.json ? [] : await findGaps(client, mostTelling(containers));
  const failures =
    app.instances.failed > 0 && app.instances.total > 1 && app.type === "batch" ? await client.failures(app.id) : [];
  await report(flags, { app, failures, containers, stats }, () => [
    ...describeFailures(failures),
    ...describeApp(app),
    ...(shown.length > 0 ? ["", ...table(shown, columns)] : []),
    ...describeFailingChecks(containers),
    ...(gaps.length > 0 ? ["", "Missing output:", ...gaps.map((gap) => `  ${gap}`)] : []),
  ]);
  if (shown.length < containers.length) note(`these are ${shown.length} of ${containers.length}; --all lists the rest`);
}

/** Live containers come before failed ones and those that lack output, those before the rest, and newer before older. */
function mostTelling(containers: Container[]): Container[] {
  const rank = ({ exit }: Container): number => (!exit ? 0 : exit.code === 0 && !exit.missingOutput ? 2 : 1);
  return containers
    .toSorted((a, b) => rank(a) - rank(b) || b.number - a.number)
    .slice(0, containersShown)
    .sort((a, b) => a.index - b.index || a.number - b.number);
}

function describeApp(app: App): string[] {
  const { total, ...counts } = app.instances;
  const parts = Object.entries(counts).flatMap(([state, count]) => (count > 0 ? `${count} ${state}` : []));
  return facts({
    Id: app.id,
    Name: app.name,
    State: describeState(app),
    "Exit code": app.exitCode,
    Type: app.type,
    Job: app.job && `${app.job}, version ${app.version}`,
    User: app.user,
    Queue: app.queue,
    Priority: app.priority || null,
    Tags: app.tags.join(", "),
    ...(app.type === "mesos"
      ? { Tasks: `${app.containers} so far` }
      : {
          Instances: parts.length > 0 ? `${total} (${parts.join(", ")})` : total,
          Ready: app.type === "service" && !app.finishedAt ? app.ready : null,
          "Each gets": describeResources(app.resources),
        }),
    Raised:
      app.raisedMem &&
      `a request for ${formatMem(app.raisedMem.from)} gets ${formatMem(app.raisedMem.to)}, by minimumAllocation`,
    Image: app.image && [app.image.name, app.image.digest ?? []].flat().join(", "),
    Reused: app.reused || null,
    After: app.after.join(", "),
    Outputs: app.hasOutputs ? `\`creel get ${app.id} --list\` shows them` : null,
    "Not kept": app.missingFiles,
    Page: app.url,
    Submitted: `${app.submittedAt} (${timeBetween(app.submittedAt)} ago)`,
    Started: app.startedAt,
    Finished: app.finishedAt && `${app.finishedAt} (after ${timeBetween(app.submittedAt, app.finishedAt)})`,
    Deadline: app.finishedAt ? null : app.deadline,
  });
}

/** One wrong id does not spare the others. */
export async function kill(ids: string[], flags: ReadFlags): Promise<void> {
  const client = connect(flags);
  const ended: App[] = [];
  await forEachConcurrently(ids.entries(), killsAtOnce, async ([position, id]) => {
    try {
      const app = await client.kill(id);
      ended[position] = app;
      if (!flags.json) await print(`${app.id} ${app.state === "killed" ? "killed" : `had already ${app.state}`}`);
    } catch (error) {
      if (isOutage(error)) throw error;
      note(describeFailure(error));
      process.exitCode = 1;
    }
  });
  if (flags.json) await print(toJson(ended.filter(Boolean), 2));
}

export async function scale(id: string, instances: number, flags: ReadFlags): Promise<void> {
  const app = await connect(flags).scale(id, instances);
  await report(flags, app, () => [`${app.id} scaled to ${plural(app.instances.total, "instance")}`]);
}

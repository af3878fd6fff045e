import type { CreelClient } from "../../client/creel-client.ts";
import type { DeployPlan, FileOptions, Job, Plan, Why } from "../../client/creel-types.ts";
import { unlessNotFound } from "../../client/errors.ts";
import { problemWithJobName } from "../../model/job.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { plural, printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { describeChanges, describeNextTimes } from "../output/jobs.ts";
import { note, report } from "../output/streams.ts";
import { table } from "../output/table.ts";
import type { ClusterFlags, JobFlags } from "./flags.ts";

type Explanation = NonNullable<Why["waiting"]>;

const filterMeanings: Record<Explanation["filters"][number]["filter"], string> = {
  require: "lacks a required attribute",
  reserved: "reserved for other work",
  image: "cannot run the image",
  tooSmall: "too small even when empty",
  perNode: "not one that lacks an instance",
  blacklist: "its master has blacklisted it",
  locality: "not where its master insists",
  unavailable: "takes no new work",
  avoided: "the job keeps failing there",
  minimums: "would break a minimum",
  maxPerNode: "has its most instances",
  spread: "would make the spread uneven",
  busy: "too little is free now",
  held: "its room is kept for other work",
};

function explain(who: string, { message, waitingHelps, nodes, filters }: Explanation): string[] {
  const verdict = waitingHelps
    ? "Waiting can help."
    : "Waiting cannot help: the job, its queue or the nodes have to change.";
  const lines = [`${who}: ${printable(message)}`, verdict];
  if (filters.length === 0) return lines;
  const counts = table(filters, [
    { title: "FILTER", cell: (each) => each.filter },
    { title: "NODES", cell: (each) => `${each.nodes} of ${nodes}` },
    { title: "DETAIL", cell: (each) => each.detail, narrow: "cut" },
    { title: "MEANING", cell: (each) => filterMeanings[each.filter] ?? "", narrow: "drop" },
  ]);
  return [...lines, "", ...counts];
}

export async function why(id: string, flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).why(id), ({ app, waiting }) => {
    if (!waiting)
      return [printable(`${app.id} does not wait (${[app.state, app.diagnostics || []].flat().join(": ")})`)];
    const { total, waiting: count } = app.instances;
    return explain(count < total ? `${app.id} waits with ${count} of ${total} instances` : `${app.id} waits`, waiting);
  });
}

export async function plan(words: string[], flags: JobFlags & ClusterFlags & ReadFlags): Promise<void> {
  const [{ readJob }, { withCluster }] = await Promise.all([import("../run/job.ts"), import("../run/cluster.ts")]);
  const { job, baseDir } = await readJob(words, flags);
  const { withLocalFiles } = await import("../local-files.ts");
  const found = await withCluster(flags, job, (client) =>
    withLocalFiles({}, async (options) => {
      const deploy = await planDeploy(client, job, { ...options, baseDir });
      return { ...(deploy?.placement ?? (await client.plan(job, { ...options, baseDir }))), ...(deploy && { deploy }) };
    }),
  );
  await report(flags, found, ({ deploy }) => (deploy ? describeDeploy(job, deploy) : describePlan(found)));
}

/** A service that `creel run` could also start counts as a deploy only when the caller has a job of its name. */
async function planDeploy(client: CreelClient, job: Job, options: FileOptions): Promise<DeployPlan | undefined> {
  if (job.schedule || job.expose !== undefined || job.update?.canary) return client.jobs.plan(job, options);
  if (job.type !== "service" || job.name === undefined || problemWithJobName(job.name)) return undefined;
  if (!(await client.jobs.get(job.name).catch(unlessNotFound))) return undefined;
  return client.jobs.plan(job, options).catch((error) => {
    if (codeOf(error) !== "forbidden") throw error;
    note(`it could be run, but not deployed: ${printable(messageOf(error))}`);
    return undefined;
  });
}

function describeDeploy({ name, schedule }: Job, deploy: DeployPlan): string[] {
  const { version, changed, changes, replaces, placement, nextTimes } = deploy;
  if (!changed) return [`A deploy would change nothing: this is version ${version} of ${name}.`];
  const what =
    version === null
      ? `A deploy would create ${name}.`
      : changes.length > 0
        ? `A deploy would change ${name} from version ${version}:`
        : `A deploy would start ${name} again, as it was in version ${version}.`;
  const instances =
    replaces > 0
      ? `It would replace ${plural(replaces, "running instance")}.`
      : "No running instance would be replaced.";
  return [
    what,
    ...describeChanges(changes),
    "",
    ...(placement ? describePlan(placement) : [instances]),
    ...(schedule ? ["", ...describeNextTimes(nextTimes, schedule.zone ?? "UTC")] : []),
  ];
}

function describePlan({ queue, instances, reused, placements, waiting }: Plan): string[] {
  const placed = placements.reduce((sum, each) => sum + each.instances, 0);
  const nodes = table(placements, [
    { title: "NODE", cell: (each) => each.node, narrow: "cut" },
    { title: "RACK", cell: (each) => each.rack, narrow: "cut" },
    { title: "INSTANCES", cell: (each) => each.instances },
  ]);
  return [
    `${placed} of ${plural(instances, "instance")} would start now, in queue ${printable(queue)}.`,
    ...(reused > 0 ? [`${reused} would be reused from earlier runs, and ${instances - reused} would run.`] : []),
    ...(placed > 0 ? ["", ...nodes] : []),
    ...(waiting ? ["", ...explain(placed > 0 ? "The rest would wait" : "It would wait", waiting)] : []),
  ];
}

import type { Plan, Why } from "../../client/creel-types.ts";
import { plural, printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { report } from "../output/streams.ts";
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
  await report(
    flags,
    await withCluster(flags, job, (client) =>
      withLocalFiles({}, (options) => client.plan(job, { ...options, baseDir })),
    ),
    describePlan,
  );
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

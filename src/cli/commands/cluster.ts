import type { ClusterNode } from "../../client/creel-types.ts";
import { describeShuffleWait, describeTakenPorts } from "../../model/node.ts";
import { plural, printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { formatMem } from "../output/figures.ts";
import { note, report } from "../output/streams.ts";
import { type Column, table } from "../output/table.ts";

function otherResources({ used, capacity }: ClusterNode): string {
  const inUse = new Map(Object.entries({ gpus: used.gpus, ...used.custom }));
  return Object.entries({ gpus: capacity.gpus, ...capacity.custom })
    .flatMap(([name, count]) => (count > 0 ? `${name}:${inUse.get(name) ?? 0}/${count}` : []))
    .join(";");
}

function attributesOf(node: ClusterNode): string {
  return Object.entries(node.attributes)
    .map((pair) => pair.join(":"))
    .join(";");
}

const nodeColumns: Column<ClusterNode>[] = [
  { title: "NAME", cell: (node) => node.name, narrow: "cut" },
  { title: "STATE", cell: (node) => node.state },
  { title: "RACK", cell: (node) => node.rack, narrow: "cut" },
  { title: "CPUS", cell: ({ used, capacity }) => `${used.cpus}/${capacity.cpus}` },
  { title: "MEM", cell: ({ used, capacity }) => `${formatMem(used.mem)}/${formatMem(capacity.mem)}` },
  { title: "OTHER", cell: otherResources, narrow: "drop" },
  { title: "CONTAINERS", cell: (node) => node.containers, narrow: "drop" },
  { title: "SEPARATION", cell: (node) => node.separation, narrow: "drop" },
  { title: "IMAGES", cell: ({ images }) => (images.problem === null ? "yes" : "no"), narrow: "drop" },
  { title: "ATTRIBUTES", cell: attributesOf, narrow: "cut" },
];

export async function nodes(flags: ReadFlags): Promise<void> {
  const all = await connect(flags).nodes();
  await report(flags, all, () => table(all, nodeColumns));
  if (flags.json) return;
  if (all.length === 0) note("no node has joined; start one with `creel agent`");
  for (const node of all) {
    const { name, problem, takenPorts } = node;
    if (problem) note(printable(`node ${name}: ${problem}`));
    if (takenPorts.length > 0) note(printable(`node ${name}: ${describeTakenPorts(takenPorts)}`));
    noteShuffleWait(node);
  }
}

function noteShuffleWait({ name, state, shuffleApps }: ClusterNode): void {
  if (state === "draining" && shuffleApps.length > 0)
    note(printable(`node ${name}: ${describeShuffleWait(shuffleApps)}`));
}

export async function changeNode(
  action: "drain" | "freeze" | "activate",
  name: string,
  flags: ReadFlags,
): Promise<void> {
  const node = await connect(flags)[`${action}Node`](name);
  await report(flags, node, () => [
    `${printable(node.name)} is ${node.state}, with ${plural(node.containers, "container")}`,
  ]);
  if (!flags.json) noteShuffleWait(node);
}

export async function removeNode(name: string, flags: ReadFlags & { force?: boolean }): Promise<void> {
  const node = await connect(flags).removeNode(name, { force: flags.force });
  const givenUp = node.containers > 0 ? `, and its ${plural(node.containers, "container")} given up` : "";
  await report(flags, node, () => [`${printable(node.name)} is removed${givenUp}`]);
}

export async function checkConfig(file: string, flags: { json?: boolean }): Promise<void> {
  const { readSettingsFile } = await import("../../config/cluster/settings-file.ts");
  await report(flags, { queues: readSettingsFile(file).queues.map(({ path }) => path) }, ({ queues }) => [
    `${printable(file)} is valid, with ${plural(queues.length, "queue")}`,
  ]);
}

export async function reloadConfig(flags: ReadFlags): Promise<void> {
  const all = await connect(flags).reloadConfig();
  await report(flags, all, () => [`the configuration is reloaded, with ${plural(all.length, "queue")}`]);
}

import type { Queue } from "../../client/creel-types.ts";
import { writeDuration } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { formatMem } from "../output/figures.ts";
import { note, report } from "../output/streams.ts";
import { type Column, table } from "../output/table.ts";

type Amounts = Queue["max"];

const countsOf = ({ gpus, custom }: Amounts): Record<string, number> => ({ gpus, ...custom });

/** The counts in `always` are shown even where there is none, since a maximum of no GPUs is worth seeing. */
function amount(amounts: Amounts, always: readonly string[] = []): string {
  const { cpus, mem } = amounts;
  const counts = Object.entries({ ...Object.fromEntries(always.map((name) => [name, 0])), ...countsOf(amounts) })
    .filter(([name, count]) => count > 0 || always.includes(name))
    .map(([name, count]) => `${count} ${name === "gpus" ? "gpu" : name}`);
  return [...(cpus + mem > 0 ? [`${cpus} cpu ${formatMem(mem)}`] : []), ...counts].join(" ");
}

const percent = (fraction: number): string => `${Math.round(fraction * 100)}%`;

function describeQueues(all: Queue[]): string[] {
  const counted = all.flatMap(({ max }) => Object.entries(countsOf(max)).filter(([, count]) => count > 0));
  const names = counted.map(([name]) => name);
  const use = table(all, [
    { title: "QUEUE", cell: (queue) => queue.name, narrow: "cut" },
    { title: "RUNNING", cell: (queue) => queue.runningApps },
    { title: "WAITING", cell: (queue) => queue.waitingApps },
    { title: "USED", cell: (queue) => amount(queue.used) },
    { title: "MAX", cell: (queue) => amount(queue.max, names), narrow: "drop" },
    { title: "GUARANTEED", cell: (queue) => amount(queue.guaranteed), narrow: "drop" },
    { title: "SHARE", cell: (queue) => percent(queue.share), narrow: "drop" },
    { title: "WEIGHT", cell: (queue) => queue.weight, narrow: "drop" },
    { title: "WANTED", cell: (queue) => amount(queue.wanted), narrow: "drop" },
  ]);
  const limits: Column<Queue>[] = [
    { title: "MAX PER USER", cell: ({ maxPerUser }) => (maxPerUser ? amount(maxPerUser, names) : "") },
    { title: "MAX APPS", cell: (queue) => queue.maxRunningApps ?? "" },
    { title: "APPS PER USER", cell: (queue) => queue.maxRunningAppsPerUser ?? "" },
    { title: "MAX PRIORITY", cell: (queue) => queue.maxPriority ?? "" },
    {
      title: "MAX TIMEOUT",
      cell: ({ maxTimeoutSeconds: seconds }) => (seconds === null ? "" : writeDuration(seconds * 1000)),
    },
  ];
  const limited = all.filter((queue) => limits.some(({ cell }) => cell(queue) !== ""));
  if (limited.length === 0) return use;
  const set = limits.filter(({ cell }) => limited.some((queue) => cell(queue) !== ""));
  return [...use, "", ...table(limited, [{ title: "QUEUE", cell: (queue) => queue.name, narrow: "cut" }, ...set])];
}

function describeUsers(all: Queue[]): string[] {
  return table(
    all.flatMap(({ name, users }) => users.map((user) => ({ queue: name, ...user }))),
    [
      { title: "QUEUE", cell: (row) => row.queue, narrow: "cut" },
      { title: "USER", cell: (row) => row.user, narrow: "cut" },
      { title: "RUNNING", cell: (row) => row.runningApps },
      { title: "WAITING", cell: (row) => row.waitingApps },
      { title: "USED", cell: (row) => amount(row.used) },
      { title: "RECENT SHARE", cell: (row) => percent(row.recentShare), narrow: "drop" },
      { title: "WANTED", cell: (row) => amount(row.wanted), narrow: "drop" },
    ],
  );
}

export async function queues(flags: ReadFlags & { users?: boolean }): Promise<void> {
  const all = await connect(flags).queues();
  await report(flags, all, flags.users ? describeUsers : describeQueues);
  if (!flags.json && all.every(({ max }) => !amount(max)))
    note("shares are of the nodes' room, and no node has joined");
}

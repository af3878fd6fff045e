import { median, percentile } from "../figures.js";

const peers = ["yarn", "nomad", "slurm", "srun", "hyperqueue"];
const p99 = (values) => percentile(values, 0.99);

/** `target` is how many times better Creel must be than the best of `against`, and `targets` than certain peers. */
const rows = [
  {
    title: "submit to first instruction, p50",
    of: "latency",
    unit: "ms",
    against: peers,
    target: 1,
    targets: { srun: 4 },
  },
  { title: "the same, p99 of 300 jobs", of: "latency", pick: p99, unit: "ms", against: peers, target: 1 },
  { title: "300 jobs from 16 submitters", of: "burst", unit: "ms", against: peers, target: 1 },
  {
    title: "an array of 2,000 tiny tasks",
    of: "array",
    unit: "a second",
    moreIsBetter: true,
    against: ["hyperqueue"],
    target: 1.2,
  },
  { title: "cold start to the first job", of: "start", unit: "ms", against: peers, target: 2 },
  { title: "idle memory", of: "memory", unit: "MiB", against: ["yarn"], target: 3 },
  {
    title: "containers allocated",
    of: "allocations",
    unit: "a second",
    moreIsBetter: true,
    against: ["yarn"],
    target: 3,
  },
  { title: "a small Spark job, run again", of: "spark", unit: "ms", against: ["yarn"], target: 1.3 },
  { title: "the same, with the same client settings", of: "spark-same", unit: "ms", against: ["yarn"], target: 1 },
  { title: "a list of 1,000 applications", of: "list", unit: "ms", against: ["yarn"], target: 5 },
  {
    title: "submit to first instruction in an image, warm",
    of: "image-warm",
    unit: "ms",
    against: ["podman"],
    target: 3,
  },
  { title: "the same, by a tag that Creel looks up", of: "image-tag", unit: "ms", against: ["podman"], target: 3 },
  { title: "the same, with the pull", of: "image-cold", unit: "ms", against: ["podman"], target: 1 },
];

const figure = (amount) => amount.toFixed(amount < 100 ? 1 : 0);

function spread(values) {
  if (values.length < 20) return `${figure(Math.min(...values))} to ${figure(Math.max(...values))}, min to max`;
  return `${figure(percentile(values, 0.1))} to ${figure(percentile(values, 0.9))}, p10 to p90`;
}

/** `samples` has the values of each measure, by system. */
export function printReport(samples) {
  const table = {};
  for (const { title, of, pick = median, unit, moreIsBetter, against, target, targets } of rows) {
    const measured = samples[of] ?? {};
    const lead = (system) => (pick(measured[system]) / pick(measured.creel)) ** (moreIsBetter ? -1 : 1);
    const rivals = measured.creel ? against.filter((peer) => measured[peer]) : [];
    const [best] = rivals.toSorted((a, b) => lead(a) - lead(b));
    for (const [system, values] of Object.entries(measured)) {
      const aim = measured.creel && (targets?.[system] ?? (system === best && target));
      table[`${title}: ${system}`] = {
        figure: `${figure(pick(values))} ${unit}`,
        spread: pick === median ? spread(values) : `max ${figure(Math.max(...values))}`,
        samples: values.length,
        "Creel's lead": measured.creel && system !== "creel" ? `${lead(system).toFixed(2)}×` : "",
        target: aim ? `${lead(system) >= aim ? "at least" : "BELOW"} ${aim}×` : "",
      };
    }
  }
  if (Object.keys(table).length > 0) console.table(table);
}

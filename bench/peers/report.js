import { median, percentile } from "../figures.js";

const p99 = (values) => percentile(values, 0.99);
const isPeer = (system) => !["creel", "creel-tokens", "baseline"].includes(system);
const rate = { unit: "a second", moreIsBetter: true };

/** `target` is how many times better Creel must be than the best of all peers, and `targets` than certain ones. */
const rows = [
  { title: "submit to first instruction, p50", of: "latency", target: 1, targets: { srun: 4 } },
  { title: "the same, p99 of 300 jobs", of: "latency", pick: p99, target: 1 },
  { title: "the same, p99 while a job writes hard", of: "latency-busy-disk", pick: p99, target: 1 },
  { title: "the same, p50 while a job writes hard", of: "latency-busy-disk" },
  { title: "300 jobs from 16 submitters", of: "burst", target: 1 },
  { title: "an array of 2,000 tiny tasks", of: "array", ...rate, target: 1.2 },
  { title: "cold start to the first job", of: "start", target: 2 },
  { title: "idle memory", of: "memory", unit: "MiB", targets: { yarn: 3 } },
  { title: "containers allocated", of: "allocations", ...rate, target: 3 },
  { title: "a small Spark job, run again", of: "spark", target: 1.3 },
  { title: "the same, with the same client settings", of: "spark-same", target: 1 },
  { title: "a word count, run again", of: "wordcount", target: 1.2 },
  { title: "TeraSort of 1 GB", of: "terasort", target: 1.2 },
  { title: "a list of 1,000 applications", of: "list", target: 5 },
  { title: "submit to first instruction in an image, warm", of: "image-warm", target: 3 },
  { title: "the same, by a tag that Creel looks up", of: "image-tag", target: 3 },
  { title: "the same, with the pull", of: "image-cold", target: 1 },
];

const figure = (amount) => amount.toFixed(amount < 100 ? 1 : 0);

function spread(values) {
  if (values.length < 20) return `${figure(Math.min(...values))} to ${figure(Math.max(...values))}, min to max`;
  return `${figure(percentile(values, 0.1))} to ${figure(percentile(values, 0.9))}, p10 to p90`;
}

/** `samples` has the values of each measure, by system. */
export function printReport(samples) {
  const table = {};
  for (const { title, of, pick = median, unit = "ms", moreIsBetter, target, targets } of rows) {
    const measured = samples[of] ?? {};
    const cost = (system) => pick(measured[system]) ** (moreIsBetter ? -1 : 1);
    const ranked = Object.keys(measured).toSorted((a, b) => cost(a) - cost(b));
    const best = ranked.find(isPeer);
    for (const system of ranked) {
      const values = measured[system];
      const lead = (creel) => cost(system) / cost(creel);
      const shown = (creel) => (measured[creel] && !system.startsWith("creel") ? `${lead(creel).toFixed(2)}×` : "");
      const aim = measured.creel && (targets?.[system] ?? (system === best && target));
      table[`${title}: ${system}${system === best ? ", the best peer" : ""}`] = {
        figure: `${figure(pick(values))} ${unit}`,
        spread: pick === median ? spread(values) : `max ${figure(Math.max(...values))}`,
        samples: values.length,
        "Creel's lead": shown("creel"),
        target: aim ? `${lead("creel") >= aim ? "at least" : "BELOW"} ${aim}×` : "",
        "with tokens": shown("creel-tokens"),
      };
    }
  }
  if (Object.keys(table).length > 0) console.table(table);
}

import { mkdirSync, statSync } from "node:fs";
import { Journal } from "../dist/core/journal.js";
import { byResource } from "../dist/model/usage.js";
import { openSqlite } from "../dist/storage/state/sqlite.js";
import { Store } from "../dist/storage/state/store.js";
import { seededRandom } from "../test/support/random.js";
import { Sandbox } from "../test/support/sandbox.js";
import { comparison, median, reading } from "./figures.js";
import { counted, sized } from "./sizes.js";

// Two servers take turns at a month's reports. Each has a month of applications, whose usage went through the store's own
// commits. Every one has a team's tag, and every other one also has a tag and a name of its own, as under Livy.

const sizes = sized([1_000_000, 100_000], [1000, 100]);
const rounds = sized(21, 1);
const [since, until] = ["2025-03-01T00:00+05:30", "2025-04-01T00:00+05:30"].map(Date.parse);
const month = { since: new Date(since).toISOString(), until: new Date(until).toISOString(), zone: "Asia/Kolkata" };
const appsInCommit = 2000;

async function writeUsage(folder, apps) {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const db = openSqlite(`${folder}/state.sqlite`);
  const store = await Store.open(db, since);
  const random = seededRandom(1);
  let [journal, cpuHours] = [new Journal(), 0];
  for (let n = 1; n <= apps; n++) {
    const ranMs = random.pick([2000, 20_000, 60_000, 600_000]);
    const from = since + Math.floor(((n - 1) * (until - since - 600_000)) / apps);
    const user = `user-${random.below(100)}`;
    const [name, ...ownTags] = n % 2 ? [`job-${random.below(5)}`] : [`session-${n}`, `livy-batch-${n}`];
    const labels = { user, queue: `queue-${random.below(3)}`, tags: [`team-${random.below(7)}`, ...ownTags] };
    const asked = { cpus: 4000, mem: 8192, gpus: 0 };
    // A job's runs are alike, but not equal.
    const need = n % 2 ? 1 + Number(name.at(-1)) : 1 + random.below(5);
    const peaks = { cpus: need * 500 + random.below(1000), mem: need * 1000 + random.below(1000), gpus: null };
    const usage = byResource((resource) => {
      const allocated = asked[resource] * ranMs;
      return { allocated, measured: allocated, used: allocated / 4 };
    });
    journal.usage.usage.push({ ...labels, from, to: from + ranMs, usage });
    journal.usage.sizings.push({ user, name, asked, peaks, ranMs, appId: `application_1_${n}`, date: from + ranMs });
    cpuHours += (4 * ranMs) / 3_600_000;
    if (n % appsInCommit !== 0 && n < apps) continue;
    await store.commit(journal, []);
    journal = new Journal();
  }
  await db.destroy();
  return cpuHours;
}

const reports = {
  "by user": ["report", { by: "user" }],
  "by queue": ["report", { by: "queue" }],
  "by tag": ["report", { by: "tag" }],
  "by user, day by day": ["report", { by: "user", steps: true }],
  "the oversized jobs": ["oversized", {}],
};

export async function benchUsage() {
  const clusters = sizes.map((apps) => ({ apps, box: new Sandbox() }));
  try {
    for (const cluster of clusters) {
      cluster.cpuHours = await writeUsage(cluster.box.path("data/server"), cluster.apps);
      await cluster.box.startServer();
    }
    const rows = [];
    for (const [name, [route, query]] of Object.entries(reports)) {
      const samples = clusters.map(() => []);
      for (let round = 0; round < rounds; round++) {
        for (const [n, { box, cpuHours }] of clusters.entries()) {
          const before = performance.now();
          const { total, jobs } = await box.api(
            "GET",
            `/usage/${route}?${new URLSearchParams({ ...month, ...query })}`,
          );
          samples[n].push(performance.now() - before);
          if (jobs ? jobs.length === 0 : Math.abs(total.cpuHours.allocated / cpuHours - 1) > 1e-9)
            throw new Error(`the report ${name} is wrong`);
        }
      }
      const [value, base] = samples.map(median);
      const measure = `a month's usage, ${counted(sizes[0])} applications against ${counted(sizes[1])}: ${name}`;
      rows.push(comparison(measure, { value, base, unit: "ms", atMost: 2 }));
    }
    const bytes = statSync(clusters[0].box.path("data/server/state.sqlite")).size;
    return [...rows, reading("the record's size for each application", { value: bytes / sizes[0], unit: "bytes" })];
  } finally {
    for (const { box } of clusters) await box.close();
  }
}

import { mkdirSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { parseJob, toSubmission } from "../dist/config/job/job.js";
import { Cluster } from "../dist/core/cluster.js";
import { defaultSettings, plainQueue } from "../dist/model/settings.js";
import { openSqlite } from "../dist/storage/state/sqlite.js";
import { Store } from "../dist/storage/state/store.js";

// The real core runs the first jobs and the real store keeps them. SQL then repeats their rows, each time with new ids
// and names and at a later time, so that the history fills the last 30 days. One job in ten has failed.

export const queues = ["default", "etl", "adhoc", "services"];
export const settingsText = `queues: { ${queues.map((name) => `${name}: {}`).join(", ")} }`;
export const historyMs = 30 * 86_400_000;
const mostRun = 500;

async function runJobs(file, apps, now) {
  const db = openSqlite(file);
  const store = await Store.open(db, now);
  const core = new Cluster({ ...defaultSettings, queues: queues.map(plainQueue) }, await store.load(), now);
  const capacity = { milliCpu: apps * 1000, memoryMiB: apps * 512, counts: {} };
  const node = { id: "past", name: "past", host: "past", port: 1, capacity, portRanges: [], attributes: {} };
  core.connectNode({ ...node, bootId: "past", version: "past", isolation: "polling" }, [], { problem: null }, 1);
  const job = toSubmission(parseJob({ command: "work" }), "", "");
  for (let n = 0; n < apps; n++) {
    const facts = { user: `user-${n % 20}`, name: `job-${n + 1}`, queue: queues[n % 3], tags: [`team-${n % 7}`] };
    core.submit({ ...job, ...facts, id: core.issueId(), ...(n === 0 && { name: "the oldest" }) });
  }
  await store.commit(core.takeJournal(), []);
  for (const { id, appId } of [...core.ledger.containers.values()]) {
    const end = { cause: "exited", code: appId.endsWith("0") ? 1 : 0, message: "", peakMemoryMiB: 100, at: now };
    core.reportContainer(node.id, { id, startedAt: now, end });
  }
  await store.commit(core.takeJournal(), []);
  await db.deleteFrom("nodes").execute();
  await db.destroy();
}

function repeatRows(file, run, times, start) {
  const db = new Sqlite(file);
  for (const setting of ["journal_mode = OFF", "synchronous = OFF", "cache_size = -1000000"]) db.pragma(setting);
  // A serial is its id's last number here, and every time in the first rows is `start`, as is the middle of each id.
  const serial = "(a.serial + @shift)";
  const renumbered = (text) =>
    `replace(${text}, printf('${start}_%04d', a.serial), printf('${start}_%04d', ${serial}))`;
  const copied = (record) => `replace(${renumbered(record)}, ':${start}', ':' || @at)`;
  const first = `a.serial <= ${run}`;
  const statements = [
    `insert into app_specs select ${serial}, version, digest from app_specs a where ${first}`,
    `insert into app_tags select tag, ${serial} from app_tags a where ${first}`,
    `insert into containers
       select ${renumbered("c.id")}, ${renumbered("app_id")}, number, node_id, @at, ${copied("c.record")}, '[]', null
       from apps a cross join containers c on app_id = a.id where ${first}`,
    `insert into apps
       select ${serial}, ${renumbered("id")}, owner, queue, 'job-' || ${serial}, type, state, @at, @at,
         json_set(${copied("record")}, '$.serial', ${serial}, '$.name', 'job-' || ${serial})
       from apps a where ${first}`,
  ].map((text) => db.prepare(text));
  db.transaction(() => {
    for (let n = 1; n < times; n++) {
      const values = { shift: BigInt(n * run), at: BigInt(start + Math.floor((n * historyMs) / times)) };
      for (const statement of statements) statement.run(values);
    }
    db.exec(`update finished_counts set count = count * ${times}`);
    db.exec(`update cluster set last_sequence = ${run * times}, last_serial = ${run * times}`);
  })();
  db.pragma("journal_mode = WAL");
  db.close();
}

/** Into a server's folder, before its first start. Above 500, `apps` must be a multiple of that. */
export async function writeHistory(folder, apps) {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const [file, run, start] = [`${folder}/state.sqlite`, Math.min(apps, mostRun), Date.now() - historyMs];
  await runJobs(file, run, start);
  repeatRows(file, run, apps / run, start);
}

import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { CreelClient } from "../../../../dist/client/index.js";
import { forEachConcurrently } from "../../../../dist/util/concurrency.js";
import { seededRandom } from "../../../support/random.js";

// The drill's users: a process inside the cluster's network that tells its parent all that it sees.

const { servers, token, file, seed, bareNode } = JSON.parse(process.argv[2]);
const random = seededRandom(seed);
const client = new CreelClient({ url: Object.values(servers), token });
const record = (event) => process.send({ ...event, at: Date.now() });
const resources = { cpus: 0.1, mem: 64 };
const acknowledged = [];
let isFinishing = false;

const journal = (kind, workload) => `echo ${kind} ${workload} $id $CREEL_NODE >> /srv/journal`;

/** Every instance prints its id, and every fourth also leaves it in an output. */
const task = (workload, seconds = 0) => `id=$CREEL_APP_ID/$CREEL_INDEX; ${journal("ran", workload)}
  ${seconds > 0 ? `sleep ${seconds}` : ""}
  echo $id; ((CREEL_INDEX % 4)) || echo $id > result`;

const singleJob = () => ({
  command: task("job", random.below(10) === 0 ? random.below(15) : 0),
  resources,
  files: random.below(4) === 0 ? [file] : [],
});

/** It has more instances than can run at once, so that a node starts one as another ends. */
const array = () => ({
  command: task("array"),
  instances: 10 + random.below(20),
  resources: { ...resources, cpus: 1 },
  placement: random.below(4) === 0 ? {} : { require: { node: bareNode } },
});

function acknowledge(id, instances = 1) {
  acknowledged.push(id);
  record({ kind: "acknowledged", id, instances });
}

async function submit(nextJob, longestPauseMs) {
  while (!isFinishing) {
    const job = nextJob();
    try {
      acknowledge((await client.submit(job)).id, job.instances);
    } catch (error) {
      record({ kind: "refused", message: error.message });
    }
    await sleep(random.below(longestPauseMs));
  }
}

/** A client does not wait for a cluster that has yet to answer it. */
async function whenAnswered(call) {
  for (; ; await sleep(250)) {
    try {
      return await call();
    } catch (error) {
      if (!["unreachable", "unavailable"].includes(error.code)) throw error;
    }
  }
}

async function deployVersions() {
  const service = {
    name: "web",
    type: "service",
    instances: 2,
    command: `id=web/$VERSION/$CREEL_INDEX; trap '${journal("stopped", "service")}; exit' TERM
      ${journal("ran", "service")}; touch up; sleep 86400 & wait`,
    resources,
    health: { command: "test -e up", every: "1s", timeout: "30s" },
    update: { drain: "0s" },
  };
  let app;
  for (let number = 1; !isFinishing; number++) {
    const { job } = await whenAnswered(() => client.jobs.deploy({ ...service, env: { VERSION: `${number}` } }));
    // A repeated deploy may find its rollout over, and the application still shows it.
    app = job.app;
    const { result } = await client.waitForRollout(app);
    record({ kind: "deployed", number, version: job.version, result, instances: service.instances });
    await sleep(random.below(2000));
  }
  await client.jobs.remove(service.name);
  await client.wait(app.id);
}

/** A job lists only its latest runs, so they are gathered all the while. */
async function followSchedule() {
  const [name, everySeconds] = ["report", 2];
  const job = { name, command: task("schedule"), resources, schedule: { cron: `*/${everySeconds} * * * * *` } };
  const listed = new Map();
  // An entry for skipped times grows, and any other change to a due time makes a second entry.
  const gather = ({ runs }) => {
    for (const run of runs) listed.set(`${run.dueAt} ${run.outcome} ${run.appId}`, run);
  };
  await whenAnswered(() => client.jobs.deploy(job));
  for (; !isFinishing; await sleep(1000)) gather(await whenAnswered(() => client.jobs.get(name)));
  gather(await client.jobs.pause(name));
  for (const { outcome, dueAt, lastDueAt, appId } of listed.values()) {
    const [from, until] = [Date.parse(dueAt), Date.parse(lastDueAt ?? dueAt) + everySeconds * 1000];
    record({ kind: "due", outcome, from, until, id: appId });
    if (appId) acknowledge(appId);
  }
}

/** Asks one server alone, with no failover, and records only what it serves. */
async function probe(server, kind, method, path) {
  while (!isFinishing) {
    const sentAt = Date.now();
    const ask = () =>
      fetch(`${servers[server]}/creel/v1/${path}`, {
        method,
        redirect: "manual",
        headers: { authorization: `Bearer ${token}` },
        signal: AbortSignal.timeout(2000),
      });
    try {
      // One id may have been stored ahead, but two cannot be had without a commit.
      if (kind === "write" && !(await (await ask()).json()).id) throw new Error("refused");
      const response = await ask();
      const { nodes, id } = await response.json();
      const connected = nodes?.filter((node) => node.state === "active").map((node) => node.name);
      if (response.ok) record({ kind, server, sentAt, connected, id });
    } catch {}
    await sleep(250);
  }
}

async function outcomeOf(id) {
  const { state } = await client.wait(id, { signal: AbortSignal.timeout(120_000) });
  const [printed, outputs] = [[], []];
  for (const container of (await client.containers(id)).toSorted((a, b) => a.index - b.index))
    printed.push(await text(client.logs(container.id, { follow: true })));
  for (const { index } of (await client.outputs.list(id)).instances)
    for (const { path } of (await client.outputs.files(id, index)).entries)
      outputs.push(`${path}: ${await text(client.outputs.read(id, index, path))}`);
  return { state, printed, outputs };
}

process.on("disconnect", () => process.exit());
process.once("message", () => {
  isFinishing = true;
});
await Promise.all([
  submit(singleJob, 800),
  submit(singleJob, 800),
  submit(array, 8000),
  deployVersions(),
  followSchedule(),
  ...Object.keys(servers).flatMap((name) => [
    probe(name, "read", "GET", "nodes"),
    probe(name, "write", "POST", "app-ids"),
  ]),
]);
await forEachConcurrently(acknowledged, 8, async (id) => {
  record({ kind: "outcome", id, ...(await outcomeOf(id).catch((error) => ({ state: error.message }))) });
});
const nodes = await client.nodes();
record({ kind: "finished", separations: Object.fromEntries(nodes.map((node) => [node.name, node.separation])) });

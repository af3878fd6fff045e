import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { CreelClient } from "../../../../dist/client/index.js";
import { seededRandom } from "../../../support/random.js";

// The drill's users: a process inside the cluster's network that tells its parent all that it sees.

const { servers, token, runs, file, seed } = JSON.parse(process.argv[2]);
const random = seededRandom(seed);
const client = new CreelClient({ url: Object.values(servers), token });
const record = (event) => process.send({ ...event, at: Date.now() });
const acknowledged = [];
let isFinishing = false;

async function submitJobs() {
  while (!isFinishing) {
    const seconds = random.below(10) === 0 ? random.below(15) : 0;
    const command = `echo $CREEL_APP_ID >> ${runs}; sleep ${seconds}; echo $CREEL_APP_ID`;
    const job = { command, resources: { cpus: 0.1, mem: 64 }, files: random.below(4) === 0 ? [file] : [] };
    try {
      const { id } = await client.submit(job);
      acknowledged.push(id);
      record({ kind: "acknowledged", id });
    } catch (error) {
      record({ kind: "refused", message: error.message });
    }
    await sleep(random.below(800));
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
  const containers = await client.containers(id);
  return { state, containers: containers.length, stdout: await text(client.logs(containers[0].id, { follow: true })) };
}

process.on("disconnect", () => process.exit());
process.once("message", () => {
  isFinishing = true;
});
await Promise.all([
  submitJobs(),
  submitJobs(),
  ...Object.keys(servers).flatMap((name) => [
    probe(name, "read", "GET", "nodes"),
    probe(name, "write", "POST", "app-ids"),
  ]),
]);
for (const id of acknowledged)
  record({ kind: "outcome", id, ...(await outcomeOf(id).catch((error) => ({ state: error.message }))) });
record({ kind: "finished" });

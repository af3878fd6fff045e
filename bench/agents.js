import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "../test/support/sandbox.js";
import { comparison, median } from "./figures.js";
import { LightClient } from "./light-client.js";
import { cpuMs, residentMiB } from "./process-readings.js";
import { forkSimulatedAgents } from "./simulated-agents.js";

// All of the server's CPU time counts, that of its pings too, from the first submission until the last job has ended.

const [rounds, submitters, nodesPerRack, idleMs] = [3, 16, 40, 6000];
const shapes = {
  "jobs of 1 instance": { jobs: 2000, instances: 1 },
  "jobs of 50, spread over racks": { jobs: 100, instances: 50, placement: { spread: { by: "rack" } } },
};

async function until(box, isReached) {
  while (!isReached((await box.api("GET", "/usage?seconds=0")).now)) await sleep(200);
}

async function cpuPerPlacement(box, pid, { jobs, ...shape }) {
  const client = new LightClient(box.url);
  const job = JSON.stringify({ command: "work", env: { PRETEND_RUN_MS: "100" }, ...shape });
  const before = cpuMs(pid);
  let left = jobs;
  const submitter = async () => {
    while (left-- > 0) {
      const { status, body } = await client.submit(job);
      if (status !== 200) throw new Error(`${status} ${body}`);
    }
  };
  await Promise.all(Array.from({ length: submitters }, submitter));
  await until(box, ({ runningApps, waitingApps }) => runningApps + waitingApps === 1);
  client.close();
  return ((cpuMs(pid) - before) * 1000) / (jobs * shape.instances);
}

async function measure(count) {
  const box = new Sandbox();
  let agents;
  try {
    const server = await box.startServer();
    const { pid } = server.child;
    const nodes = Array.from({ length: count }, (_, n) => ({
      name: `node-${n}`,
      attributes: { rackid: `rack-${Math.floor(n / nodesPerRack)}` },
    }));
    agents = await forkSimulatedAgents({ url: box.url, nodes });
    await box.submit({ type: "service", command: "work", instances: "per-node", resources: { cpus: 4 } });
    await until(box, ({ containers }) => containers === count);
    const perPlacement = {};
    for (const [name, shape] of Object.entries(shapes)) {
      const samples = [];
      for (let round = 0; round < rounds; round++) samples.push(await cpuPerPlacement(box, pid, shape));
      perPlacement[name] = median(samples);
    }
    const before = cpuMs(pid);
    await sleep(idleMs);
    if (server.stderr.includes("disconnected")) throw new Error("the server has dropped an agent");
    return { perPlacement, idle: ((cpuMs(pid) - before) * 100) / idleMs, memory: residentMiB(pid) };
  } finally {
    await agents?.stop();
    await box.close();
  }
}

export async function benchAgents() {
  const [few, many] = [await measure(500), await measure(5000)];
  const row = (name, pick, unit, atMost) =>
    comparison(`5,000 agents against 500: ${name}`, { value: pick(many), base: pick(few), unit, atMost });
  return [
    ...Object.keys(shapes).map((name) => row(`CPU per placement, ${name}`, (each) => each.perPlacement[name], "µs", 2)),
    row("CPU when idle", (each) => each.idle, "%"),
    row("memory", (each) => each.memory, "MiB"),
  ];
}

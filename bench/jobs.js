import { setTimeout as sleep } from "node:timers/promises";
import { comparison, median, reading } from "./figures.js";
import { cpuMs } from "./process-readings.js";
import { withSimulatedCluster } from "./simulated-cluster.js";
import { counted, sized } from "./sizes.js";

const [small, large, schedules] = sized([1000, 10_000, 10_000], [10, 100, 20]);
const [rounds, idleMs] = sized([3, 65_000], [1, 200]);
const [instancesPerNode, parallel, callers] = [10, 100, 50];

/** As `creel deploy` does, it follows each change of the application. */
async function cpuToDeploy({ box, pid }, job) {
  const before = cpuMs(pid);
  let { app } = (await box.api("PUT", "/jobs/web", job)).job;
  while (app.rollout.finishedAt === null) app = await box.api("GET", `/apps/${app.id}?afterRevision=${app.revision}`);
  if (app.rollout.state !== "succeeded") throw new Error(`the deploy has failed: ${app.rollout.message}`);
  return cpuMs(pid) - before;
}

function measureDeploys(instances) {
  return withSimulatedCluster(async (cluster) => {
    await cluster.addNodes(instances / instancesPerNode, (n) => ({ name: `n${n}`, cpus: instancesPerNode * 2 }));
    const service = { name: "web", type: "service", instances, resources: { ports: 1 }, health: { tcp: true } };
    const version = (number) => ({ ...service, command: `serve ${number}`, update: { parallel, drain: "0s" } });
    await cpuToDeploy(cluster, version(0));
    const samples = [];
    for (let round = 1; round <= rounds; round++) samples.push(await cpuToDeploy(cluster, version(round)));
    console.error(`deploys of ${counted(instances)} instances: ${samples.join(", ")} ms of CPU`);
    return median(samples);
  });
}

/** In percent of one CPU, with all else that an idle server does. */
function measureIdleSchedules() {
  return withSimulatedCluster(async ({ box, pid }) => {
    const hour = (new Date().getUTCHours() + 12) % 24;
    const left = Array.from({ length: schedules }, (_, n) => ({
      name: `job-${n}`,
      command: "work",
      schedule: { cron: `${n % 60} ${hour} * * *` },
    }));
    const caller = async () => {
      for (let job = left.pop(); job; job = left.pop()) await box.api("PUT", `/jobs/${job.name}`, job);
    };
    await Promise.all(Array.from({ length: callers }, caller));
    const [cpuBefore, before] = [cpuMs(pid), performance.now()];
    await sleep(idleMs);
    return (100 * (cpuMs(pid) - cpuBefore)) / (performance.now() - before);
  });
}

export async function benchJobs() {
  const [base, value] = [await measureDeploys(small), await measureDeploys(large)];
  const name = `the server's CPU for a rolling deploy of ${counted(large)} instances, against ${counted(small)}`;
  const idle = { value: await measureIdleSchedules(), unit: "%", atMost: 1 };
  return [
    comparison(name, { value, base, unit: "ms", atMost: 12 }),
    reading(`the server's CPU with ${counted(schedules)} idle schedules`, idle),
  ];
}

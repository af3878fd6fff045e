import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "../test/support/sandbox.js";
import { comparison, median } from "./figures.js";
import { childrenOf, openFiles, residentMiB } from "./process-readings.js";
import { sized } from "./sizes.js";

// A steady stream of jobs on `creel up` with tokens, and so in sandboxes. A second agent has none, and runs only arrays.
// Records, logs, outputs and files are kept for a minute, so that nothing should grow.

const seconds = sized(Number(process.env.SOAK_MINUTES ?? 20) * 60, 2);
const [jobsPerSecond, samples] = [5, sized(120, 4)];
const settings = "{ retention: { apps: 1m, logs: 1m, outputs: 1m }, cache: { staleAfter: 1m } }";
const inSandbox = { resources: { cpus: 0.25, mem: 128 }, placement: { require: { node: "ash" } } };

/** Its instances run two at a time, and the last one makes an output. */
const arrayOn = (node, instances) => async (box) => {
  const command = `echo $CREEL_INDEX; [ $CREEL_INDEX != ${instances - 1} ] || echo last > result`;
  const id = await box.submit({ ...inSandbox, command, instances, maxRunning: 2, placement: { require: { node } } });
  const app = await box.finished(id);
  assert.equal(await box.api("GET", `/apps/${id}/outputs/${instances - 1}/content?path=result`), "last\n");
  return [app, "succeeded"];
};

/** Each runs one job to its end, and names the state that it should end in. */
const kinds = [
  async (box) => [await box.run({ command: "true", ...inSandbox }), "succeeded"],
  async (box) => [await box.run({ command: "head -c 15000 /dev/urandom | base64", ...inSandbox }), "succeeded"],
  async (box) => {
    const files = [{ source: await box.upload(randomBytes(20_000)), as: "input" }];
    return [await box.run({ command: "wc -c input", files, ...inSandbox }), "succeeded"];
  },
  async (box) => {
    const files = [{ source: await box.upload("the same for all"), as: "input" }];
    return [await box.run({ command: "cat input; sleep 1; exit 3", files, ...inSandbox }), "failed"];
  },
  async (box) => {
    const app = await box.run({
      command: "head -c 30000 /dev/urandom | base64 | tee result | sha256sum",
      ...inSandbox,
    });
    const output = await box.api("GET", `/apps/${app.id}/outputs/0/content?path=result`);
    assert.equal(`${hash("sha256", output)}  -\n`, app.stdout);
    return [app, "succeeded"];
  },
  arrayOn("ash", 4),
  arrayOn("birch", 16),
  async (box) => {
    const id = await box.submit({ command: "sleep 600 & echo $CREEL_APP_ID; wait", ...inSandbox });
    await sleep(500);
    return [await box.kill(id), "killed"];
  },
];

/** Both commands complain of what vanishes while they look, and still count the rest. */
const outputOf = (program, ...args) => spawnSync(program, args, { encoding: "utf8" }).stdout;
const diskMiB = (folder) => Number.parseInt(outputOf("du", "-sk", folder), 10) / 1024;

/** The log collector and the supervisors, any of which may end meanwhile. */
function helpersMiB(agent) {
  let sum = 0;
  for (const pid of childrenOf(agent)) {
    try {
      sum += residentMiB(pid);
    } catch {}
  }
  return sum;
}

const daemonReadings = (name, pid, folder) => [
  [`${name}: memory`, "MiB", () => residentMiB(pid)],
  [`${name}: open files`, "files", () => openFiles(pid)],
  [`${name}: disk`, "MiB", () => diskMiB(folder)],
];

function agentReadings(name, pid, folder, node) {
  const cgroups = () => outputOf("find", "/sys/fs/cgroup", "-type", "d", "-name", `creel-${node.id.slice(0, 8)}-*`);
  return [
    ...daemonReadings(name, pid, folder),
    [`${name}: child processes`, "processes", () => childrenOf(pid).length],
    [`${name}: their memory`, "MiB", () => helpersMiB(pid)],
    [`${name}: cgroups`, "folders", () => cgroups().split("\n").length - 1],
  ];
}

/** Returns what is to be read of it. The box then acts as an ordinary user. */
async function startCluster(box) {
  const size = ["--resources", "cpus:16;mem:16384", "--cache-size", "2M"];
  const flags = ["--name", "ash", "--auth", "token", "--sandbox", "on", "--config", box.write("creel.yaml", settings)];
  const up = await box.startServer([...size, ...flags], { command: "up" });
  console.error((await up.printed(/agent: (.*(?:cgroup|polled).*)/))[1]);
  await up.printed(/joined/);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const tokenFor = async (user, role) => (await box.api("POST", "/tokens", { user, role })).token;
  const env = { CREEL_TOKEN: await tokenFor("birch", "agent") };
  const bare = await box.startAgent("birch", [...size, "--run-as", userInfo().username], { env });
  box.token = await tokenFor("bench", "user");
  const [ash, birch] = [await box.node("ash"), await box.node("birch")];
  console.error(`separation: ${ash.separation}, and ${birch.separation}`);
  return [
    ...daemonReadings("the server", up.child.pid, box.path("data/server")),
    ...agentReadings("the agent with sandboxes", childrenOf(up.child.pid)[0], box.path("data/agent"), ash),
    ...agentReadings("the agent without", bare.child.pid, box.path("birch/agent"), birch),
  ].map(([name, unit, read]) => ({ name, unit, read, values: [] }));
}

/** Jobs start by the clock, whether or not the earlier ones have ended. Returns what went wrong. */
async function streamJobs(box, count) {
  const [problems, underWay, start] = [[], new Set(), performance.now()];
  for (let n = 0; n < count; n++) {
    await sleep(Math.max(0, start + (n * 1000) / jobsPerSecond - performance.now()));
    const job = kinds[n % kinds.length](box)
      .then(([app, state]) => app.state === state || problems.push(`${app.id} ${app.state}: ${app.diagnostics}`))
      .catch((error) => problems.push(error.message))
      .finally(() => underWay.delete(job));
    underWay.add(job);
  }
  await Promise.all(underWay);
  return problems;
}

export async function benchSoak() {
  const box = new Sandbox();
  try {
    const readings = await startCluster(box);
    const jobs = seconds * jobsPerSecond;
    const streamed = streamJobs(box, jobs);
    const start = performance.now();
    for (let n = 1; n <= samples; n++) {
      await sleep(Math.max(0, start + (n * seconds * 1000) / samples - performance.now()));
      for (const { read, values } of readings) values.push(read());
      if (n % 6 === 0) console.error(`${n / 6}/20:`, ...readings.map(({ values }) => values.at(-1).toFixed(1)));
    }
    const problems = await streamed;
    if (problems.length > 0) {
      console.error(problems.slice(0, 10).join("\n"));
      process.exitCode = 1;
    }
    // The first quarter is for the heaps and caches to fill.
    const quarter = (values, n) => median(values.slice(((n - 1) * samples) / 4, (n * samples) / 4));
    return [
      { measure: "soak: jobs that ended as they should", figure: `${jobs - problems.length}`, against: `${jobs}` },
      ...readings.map(({ name, unit, values }) =>
        comparison(`soak, last quarter against second: ${name}`, {
          value: quarter(values, 4),
          base: quarter(values, 2),
          unit,
        }),
      ),
    ];
  } finally {
    await box.close();
  }
}

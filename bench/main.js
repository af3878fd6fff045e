import { availableParallelism, cpus } from "node:os";
import { hasFigure } from "./figures.js";
import { sized } from "./sizes.js";

// The launch benchmark goes first: the scheduler's leaves this process large, and so slow to fork the baseline.
const benchmarks = {
  launch: async () => (await import("./launch.js")).benchLaunch(),
  "cold-start": async () => (await import("./cold-start.js")).benchColdStart(),
  sandbox: async () => (await import("./sandbox.js")).benchSandbox(),
  cli: async () => (await import("./cli.js")).benchCli(),
  owner: async () => (await import("./owner.js")).benchOwner(),
  mesos: async () => (await import("./mesos.js")).benchMesos(),
  postgres: async () => (await import("./postgres.js")).benchPostgres(),
  files: async () => (await import("./files.js")).benchFiles(),
  shuffle: async () => (await import("./shuffle.js")).benchShuffle(),
  web: async () => (await import("./web.js")).benchWeb(),
  scheduler: async () => (await import("./scheduler.js")).benchScheduler(),
  users: async () => (await import("./scheduler.js")).benchUsers(),
  overload: async () => (await import("./overload.js")).benchOverload(),
  connections: async () => (await import("./connections.js")).benchConnections(),
  agents: async () => (await import("./agents.js")).benchAgents(),
  drain: async () => (await import("./drain.js")).benchDrain(),
  jobs: async () => (await import("./jobs.js")).benchJobs(),
  allocate: async () => (await import("./allocate.js")).benchAllocate(),
  "event-loop": async () => (await import("./event-loop.js")).benchEventLoop(),
  "large-spec": async () => (await import("./large-spec.js")).benchLargeSpec(),
  batch: async () => (await import("./batch.js")).benchBatch(),
  history: async () => (await import("./history.js")).benchHistory(),
  usage: async () => (await import("./usage.js")).benchUsage(),
  soak: async () => (await import("./soak.js")).benchSoak(),
};
const onlyWhenAsked = sized(["soak"], []);

const asked = process.argv.slice(2).filter((word) => word !== "--tiny");
const machine = `Node ${process.version}, ${availableParallelism()} × ${cpus()[0].model}`;
if (asked.includes("--peers")) process.exit(await (await import("./peers/main.js")).benchPeers(asked, machine));

const unknown = asked.find((name) => !Object.hasOwn(benchmarks, name));
if (unknown) {
  console.error(`there is no benchmark "${unknown}"; choose among ${Object.keys(benchmarks).join(", ")}`);
  process.exit(2);
}

console.log(machine);
const rows = [];
const problems = [];
for (const [name, run] of Object.entries(benchmarks)) {
  if (asked.length === 0 ? onlyWhenAsked.includes(name) : !asked.includes(name)) continue;
  const before = performance.now();
  const measured = await run();
  console.error(`${name} took ${((performance.now() - before) / 1000).toFixed(0)} s`);
  if (measured.length === 0) problems.push(`${name} has measured nothing`);
  for (const row of measured) if (!hasFigure(row)) problems.push(`${name} has no figure for "${row.measure}"`);
  rows.push(...measured);
}
console.table(Object.fromEntries(rows.map(({ measure, ...figures }) => [measure, figures])));
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 1;

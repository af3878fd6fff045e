import { availableParallelism, cpus } from "node:os";

// The launch benchmark goes first: the scheduler's leaves this process large, and so slow to fork the floor.
const benchmarks = {
  launch: async () => (await import("./launch.js")).benchLaunch(),
  cli: async () => (await import("./cli.js")).benchCli(),
  mesos: async () => (await import("./mesos.js")).benchMesos(),
  postgres: async () => (await import("./postgres.js")).benchPostgres(),
  files: async () => (await import("./files.js")).benchFiles(),
  web: async () => (await import("./web.js")).benchWeb(),
  scheduler: async () => (await import("./scheduler.js")).benchScheduler(),
  overload: async () => (await import("./overload.js")).benchOverload(),
  agents: async () => (await import("./agents.js")).benchAgents(),
  history: async () => (await import("./history.js")).benchHistory(),
  soak: async () => (await import("./soak.js")).benchSoak(),
};
const onlyWhenAsked = ["soak"];

const asked = process.argv.slice(2);
const machine = `Node ${process.version}, ${availableParallelism()} × ${cpus()[0].model}`;
if (asked.includes("--peers")) process.exit(await (await import("./peers/main.js")).benchPeers(asked, machine));

const unknown = asked.find((name) => !Object.hasOwn(benchmarks, name));
if (unknown) {
  console.error(`there is no benchmark "${unknown}"; choose among ${Object.keys(benchmarks).join(", ")}`);
  process.exit(2);
}

console.log(machine);
const rows = [];
for (const [name, run] of Object.entries(benchmarks))
  if (asked.length === 0 ? !onlyWhenAsked.includes(name) : asked.includes(name)) rows.push(...(await run()));
console.table(Object.fromEntries(rows.map(({ measure, ...figures }) => [measure, figures])));

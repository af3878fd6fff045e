import { once } from "node:events";
import { commandFor, timestampIn, wallClockMs } from "../first-instruction.js";
import { inMemory, printLogs } from "./daemons.js";
import { mapReduceMeasures } from "./mapreduce.js";
import { measures } from "./measures.js";
import { systems } from "./systems.js";

// One system's run, inside the namespaces and the folder that session.js has made.

function fail(error) {
  console.error(error.message);
  printLogs();
  process.exit(1);
}
process.on("disconnect", () => process.exit(1)).on("uncaughtException", fail);
setTimeout(() => fail(new Error("the session has taken over 15 minutes")), 900_000);

const [{ system: name, measures: names, installed, isTrial, nodeFlags }] = await once(process, "message");
const cpus = Math.max(...names.map((measure) => measures[measure].cpus ?? 16));
const system = await systems[name].configure({
  installed: installed[name],
  cpus,
  memoryMiB: cpus * 1024,
  measures: names,
  nodeFlags,
  mapReduce: installed[names.find((measure) => measure in mapReduceMeasures)],
});

const startedAt = wallClockMs();
await system.start();
await system.submit(commandFor(inMemory("first")));
const coldStartMs = (await timestampIn(inMemory("first"))) - startedAt;

const samples = {};
for (const measure of names)
  samples[measure] = await measures[measure].run(system, { installed: installed[measure], isTrial, coldStartMs, cpus });
const description = await system.describe();
await system.stop?.();
process.send({ samples, description }, () => process.exit(0));

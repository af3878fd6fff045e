import { readdirSync } from "node:fs";
import { readProcFile } from "../node/processes.ts";
import { Collection } from "./collection.ts";
import type { CollectorOrder, CollectorReport, CollectorTask } from "./collector-messages.ts";
import { JsonLinesWriter, readJsonLines } from "./json-lines.ts";

/**
 * The process that copies the output of all of one agent's containers from their pipes to their log files. It is not the
 * agent, so that a crash of the agent loses no byte that is on its way, and it stays until its last container has ended.
 */

const tickMs = 100;
/** A command that fills a pipe in less time than this waits for the rest of it. */
const watchAfterMs = 20;
/** A pipe and a file for each stream. */
const descriptorsEach = 4;

const reports = new JsonLinesWriter<CollectorReport>(process.stdout);
const collections = new Map<string, Collection>();
/** Their output stays in the pipes until there are descriptors for them. */
const waiting = new Map<string, CollectorTask>();
let isConnected = true;

readJsonLines<CollectorOrder>(process.stdin, (orders) => {
  if (collections.size === 0) ticker.refresh();
  // A container that starts while one collector replaces another can be handed over twice.
  for (const order of orders)
    if (order.kind === "collect" && !collections.has(order.folder)) waiting.set(order.folder, order);
  admit();
  for (const order of orders) if (order.kind !== "collect") collections.get(order.folder)?.[order.kind]();
});
process.stdin
  .on("error", () => {})
  .on("close", () => {
    isConnected = false;
  });

/** Those that Node has open, and some to spare for reading /proc and writing records. */
const ownDescriptors = readdirSync("/proc/self/fd").length + 4;

function admit(): void {
  if (waiting.size === 0) return;
  const limit = Number(/^Max open files +(\d+)/m.exec(readProcFile("self", "limits"))?.[1] ?? 0);
  const folders = [...waiting.keys()];
  for (const [folder, task] of waiting) {
    if (ownDescriptors + (collections.size + 1) * descriptorsEach > limit) break;
    waiting.delete(folder);
    const collection = new Collection(task, (output) => {
      if (isConnected) void reports.write({ folder, output });
      if (output.isDone) collections.delete(folder);
    });
    collections.set(folder, collection);
    if (task.held && isConnected) void reports.write({ folder });
    collection.review();
  }
  setTimeout(() => {
    for (const folder of folders) collections.get(folder)?.watchIfStarted();
  }, watchAfterMs);
}

let ticks = 0;
const tick = (): void => {
  const looksAtRecords = !isConnected && ++ticks % 10 === 0;
  for (const collection of collections.values()) {
    if (looksAtRecords && collection.isAbandoned) collection.cutOff();
    collection.watchIfStarted();
    collection.tick();
  }
  admit();
  if (collections.size + waiting.size > 0) ticker.refresh();
};
// Once the agent has gone and the last container has ended, nothing keeps this process alive.
const ticker = setTimeout(tick, tickMs);

// Like the containers, this process outlasts a signal that is meant for the agent.
for (const name of ["SIGHUP", "SIGINT", "SIGTERM"]) process.on(name, () => {});

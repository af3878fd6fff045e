import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { Sandbox } from "../test/support/sandbox.js";
import { comparison } from "./figures.js";
import { peakResidentMiB, residentMiB } from "./process-readings.js";
import { withSimulatedCluster } from "./simulated-cluster.js";
import { counted, sized } from "./sizes.js";

// Each size has a new cluster. Memory is the peak of its daemons, less what they held before the job.

async function measure(pids, work) {
  const total = (read) => pids.reduce((sum, pid) => sum + read(pid), 0);
  const [idleMiB, before] = [total(residentMiB), performance.now()];
  await work();
  return { ms: performance.now() - before, MiB: total(peakResidentMiB) - idleMiB };
}

async function creel(box, ...args) {
  const { code, stderr } = await box.creel(args);
  assert.equal(code, 0, stderr);
}

const sweep = (rows) =>
  withSimulatedCluster(async (cluster) => {
    const { box } = cluster;
    await cluster.addNodes(10, (n) => ({ name: `node-${n}`, cpus: 100 }));
    box.write("rows.csv", `SEED,RATE\n${Array.from({ length: rows }, (_, n) => `${n},0.${n}\n`).join("")}`);
    return measure([cluster.pid], async () => {
      await creel(box, "run", "-d", "--each", "rows.csv", "--reuse", "-e", "PRETEND_RUN_MS=0", "--", "work");
      await creel(box, "wait", "1");
    });
  });

async function outputs(files) {
  const box = new Sandbox();
  try {
    const daemons = [await box.startServer(), await box.startAgent()];
    const make = `head -c ${files}K /dev/urandom | split -b 1K -a 4`;
    const figures = await measure(
      daemons.map(({ child }) => child.pid),
      () => creel(box, "run", "--out", "results", "--", "bash", "-c", make),
    );
    assert.equal(readdirSync(box.path("results")).length, files);
    return figures;
  } finally {
    await box.close();
  }
}

async function compare(what, run, size) {
  const [small, large] = [await run(size / 10), await run(size)];
  return Object.entries({ time: "ms", memory: "MiB" }).map(([name, unit]) =>
    comparison(`${name} of ${counted(size)} ${what}, against ${counted(size / 10)}`, {
      value: large[unit],
      base: small[unit],
      unit,
      atMost: 12,
    }),
  );
}

export async function benchBatch() {
  return [
    ...(await compare("rows", sweep, sized(100_000, 100))),
    ...(await compare("output files", outputs, sized(10_000, 100))),
  ];
}

import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { expect } from "vitest";

/** What a site has in its spark-defaults.conf, and what makes a test's two executors come and go quickly. */
export const withShuffleService = {
  "spark.shuffle.service.enabled": true,
  "spark.dynamicAllocation.enabled": true,
  "spark.dynamicAllocation.maxExecutors": 2,
  "spark.dynamicAllocation.executorIdleTimeout": "8s",
  "spark.dynamicAllocation.cachedExecutorIdleTimeout": "8s",
  "spark.executor.instances": 2,
  "spark.executor.cores": 3,
};

/** Waits until the phase `hold` is over and its executors have been removed. Returns its report. */
export async function heldWithoutExecutors(box, job) {
  const held = await job.until(async () => (await job.reports()).find(({ phase }) => phase === "hold"));
  await job.until(async () => (await job.executors()).length === 0);
  const writers = (await box.containers(job.id)).filter(({ id }) => held.shuffledBy.includes(id));
  expect(writers.map(({ node }) => node).sort()).toEqual(["ash", "birch"]);
  return held;
}

/** The data files of shuffles, and the cached blocks, in an application's folders on both nodes. */
export const blockFiles = (box, id: string) =>
  ["ash", "birch"]
    .flatMap((node) => readdirSync(box.path(node, "agent/apps", id), { recursive: true }))
    .map((path) => basename(path))
    .filter((name) => /^(shuffle_.*\.data|rdd_.*)$/.test(name));

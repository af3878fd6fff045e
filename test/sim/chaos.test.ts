import { expect, test } from "vitest";
import { runChaos } from "./support/chaos.ts";

// SEED=17 replays one run, and SEEDS=5000 makes more.
const { SEED, SEEDS = 300 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(SEEDS) }, (_, index) => index + 1);

test.each(seeds)("seed %i is safe under faults, and runs all placeable work once healed", (seed) => {
  expect(runChaos(seed).core.ledger.containers.size).toBe(0);
});

test("a seed replays exactly", () => {
  expect(runChaos(7).store).toEqual(runChaos(7).store);
});

test("the seeds reach every way in which the core ends a container", () => {
  // Every fifth seed has named jobs, and only a few of those let a health check run out of time.
  const some = Array.from({ length: 200 }, (_, index) => index + 1).filter((seed) => seed <= 40 || seed % 5 === 0);
  const containers = some.flatMap((seed) => [...runChaos(seed).store.containers.values()]);
  expect([...new Set(containers.map((text) => JSON.parse(text).exit.cause))].sort()).toEqual([
    "exited",
    "gangFailed",
    "killed",
    "lost",
    "masterEnded",
    "nodeFault",
    "preempted",
    "redeployed",
    "released",
    "replaced",
    "scaledDown",
    "stoppedByMaster",
    "taskKilled",
    "timeout",
    "unhealthy",
  ]);
});

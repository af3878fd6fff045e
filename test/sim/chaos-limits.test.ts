import { expect, test } from "vitest";
import { runChaos } from "./support/chaos.ts";

// SEED=17 replays one run, and SEEDS=5000 makes more.
const { SEED, SEEDS = 100 } = process.env;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(SEEDS) }, (_, index) => index + 1);

test.each(seeds)("seed %i keeps every limit under faults, and runs all work that they allow once healed", (seed) => {
  expect(runChaos(seed, { isLimited: true }).core.ledger.containers.size).toBe(0);
});

import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { example } from "../compat/support/manual/examples.ts";
import { runScript } from "../support/commands.ts";
import { newSandbox } from "../support/processes.ts";

test("the examples of the guide to batch work do what it says", async () => {
  const box = newSandbox();
  await box.startServer();
  await box.startAgent();
  const stdout = await runScript(box, [example.results, example.sweep, example.pipeline, example.schedule]);

  const read = (...path) => readFileSync(box.path(...path), "utf8");
  expect(readdirSync(box.path("results"))).toEqual(["count.txt"]);
  expect(read("results", "count.txt")).toBe("6\n");
  expect(stdout).toContain("instance 1 on ash: RATE=0 STEPS=10");
  const { app } = JSON.parse((await box.creel(["status", "--json", "sweep"])).stdout);
  expect(app).toMatchObject({ reused: 2, containers: 1 });
  expect(["0", "1", "2"].map((index) => read("scores", index, "score.txt"))).toEqual(["10\n", "20\n", "60\n"]);
  expect(read("joined", "all.txt")).toBe("1\n2\n3\n");
  expect(stdout).toMatch(/02:30 \+0[12]:00.*^on request +succeeded/ms);
  expect(read("reports", "report.txt")).toMatch(/\d\d:\d\d/);
});

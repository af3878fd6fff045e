import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { projectRoot } from "../support/sandbox.js";
import { installFromCondaForge, runProgram } from "./support/install.js";
import { example } from "./support/manual/examples.ts";
import { onOneMachine } from "./support/manual/one-machine.ts";
import { runOnline, useFreshClone, useThisBuild } from "./support/manual/readers.ts";
import { onSeveralMachines } from "./support/manual/several-machines.ts";
import { withSparkAndFlink } from "./support/manual/spark-and-flink.ts";

describe("[quick] with this build:", () => {
  const reader = useThisBuild();
  test.for(Object.entries({ ...onOneMachine, ...onSeveralMachines }))("%s", ([, follow]) => follow(reader));
});

describe.for([
  ["20", "root"],
  ["20", "ana"],
  ["24", "root"],
  ["24", "ana"],
] as const)("on a fresh clone, with Node %s, as %s:", ([version, account]) => {
  const reader = useFreshClone(account, version);

  test("the README's first job", async () => {
    expect(reader.installPrinted.match(/^\[\d\] texts\/part-\d.txt: \d+ words/gm)).toHaveLength(3);
    expect(reader.installPrinted).not.toContain("EBADENGINE");
    expect(await runOnline(reader, "echo $(id -un) $(node --version)")).toMatch(`${account} v${version}.`);
  });

  test.for(Object.entries({ ...onOneMachine, ...onSeveralMachines, ...withSparkAndFlink }))("%s", ([, follow]) =>
    follow(reader),
  );

  test("the README's tests, and a contributor's checks", { timeout: 1_800_000 }, async () => {
    expect(await runOnline(reader, example.install.split("\n")[1])).toMatch(/Tests .*\d+ passed/);
    // The install and the whole suite have just run.
    const checks = example.contribute.replace("npm ci\n", "").replace("&& npm test", "");
    const oneTest = checks.replace("FILE", "test/e2e/cli-local.test.ts").replace("NAME", "exit");
    expect(await runOnline(reader, `${oneTest}(exit $?); git diff --exit-code`)).toMatch(
      /passed.*no dependency violations/s,
    );
  });
});

test("under another version of Node than it was installed with, Creel says what to do", async () => {
  const other = process.version.startsWith("v24.") ? "20" : "24";
  const node = join(await installFromCondaForge("node", [`nodejs=${other}`]), "node");
  const ran = runProgram(node, [join(projectRoot, "bin/creel.js"), "run", "--local", "--", "true"]);
  await expect(ran).rejects.toThrow(/creel: it was installed with another version of Node .*npm rebuild/);
});

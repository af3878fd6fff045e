import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { runProgram, unpackFromDebian } from "./support/install.js";

async function promtool(args: string[], input?: string) {
  // Later releases of Debian give it a package of its own.
  const isApart = (await runProgram("apt-cache", ["pkgnames", "promtool"])) !== "";
  const programs = await unpackFromDebian(isApart ? "promtool" : "prometheus");
  const { status, stdout, stderr } = spawnSync(join(programs, "promtool"), args, { input, encoding: "utf8" });
  return { status, printed: stdout + stderr };
}

test("[quick] promtool finds nothing wrong with the metrics, and the docs name each of them", async () => {
  const box = newSandbox();
  await box.startServer(["--config", join(projectRoot, "examples/creel.yaml")]);
  const scrape = async () => (await box.request("GET", "/metrics")).text;
  expect(await promtool(["check", "metrics"], await scrape())).toEqual({ status: 0, printed: "" });

  await box.startAgent("ash", ["--attributes", 'rackid:ü"} 1 \\n #']);
  await box.run({ command: "true" });
  const metrics = await scrape();
  expect(await promtool(["check", "metrics"], metrics)).toEqual({ status: 0, printed: "" });

  const page = readFileSync(join(projectRoot, "docs/monitoring.md"), "utf8");
  const expand = (name) =>
    /{(.*?)}/
      .exec(name)?.[1]
      .split(",")
      .flatMap((part) => expand(name.replace(/{.*?}/, part))) ?? name;
  const documented = page.match(/(?<=`)(creel|process)_[\w{},]+(?=`)/g).flatMap(expand);
  expect(new Set(documented)).toEqual(new Set(metrics.match(/(?<=^# TYPE )\w+/gm)));
});

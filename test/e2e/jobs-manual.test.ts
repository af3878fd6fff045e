import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { example } from "../compat/support/manual/examples.ts";
import { runScript } from "../support/commands.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";

test("the examples of the pages on services and schedules do what they say", async () => {
  const [box, port] = [newSandbox(), await freePort()];
  await box.startServer(["--config", box.write("creel.yaml", `exposePorts: ${port}-${port}`)]);
  await box.startAgent();
  box.write("server.mjs", example.serviceProgram);
  box.write("web.yaml", `${example.serviceJob.replace("8000", port)}update: { drain: 0s }`);
  box.write("nightly.yaml", example.scheduledJob);
  // These tests need no program but Node.
  const curl = `curl() { node -e 'fetch(process.argv[1]).then((r) => r.text()).then(console.log)' "$2"; }`;
  const stdout = await runScript(box, [curl, example.service.replaceAll("8000", port), example.schedule]);

  expect(stdout).toMatch(/^Hello$.*^\+ env.GREETING: "Howdy"$.*^Howdy$.*^web runs version 1.*^web is removed$/ms);
  expect(stdout).toMatch(/02:30 \+0[12]:00.*^on request +succeeded/ms);
  expect(readFileSync(box.path("reports/report.txt"), "utf8")).toMatch(/\d\d:\d\d/);
});

import { expect, test } from "vitest";
import { example } from "../compat/support/manual/examples.ts";
import { curlInNode, runScript } from "../support/commands.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { agentWithOwnPorts } from "../support/traffic.ts";

test("the examples of the guide to services do what it says", async () => {
  const [box, port] = [newSandbox(), await freePort()];
  await box.startServer(["--config", box.write("creel.yaml", `exposePorts: ${port}-${port}`)]);
  await agentWithOwnPorts(box);
  box.write("server.mjs", example.serviceProgram + example.onSigterm);
  box.write("web.yaml", `${example.serviceJob.replace("8000", port)}update: { drain: 0s }`);
  const follow = (text: string) => runScript(box, [curlInNode, text.replaceAll("8000", port)]);

  expect(await follow(example.service)).toMatch(/^Hello$/m);
  expect(await follow(example.serviceUpdate)).toMatch(/^\+ env.GREETING: "Howdy"$.*^Howdy$/ms);
  expect(await follow(example.serviceRollback)).toMatch(/^web runs version 1.*^Hello$/ms);
  expect(await follow(example.serviceCanary)).toMatch(/ready on 1 of 2 instances.*^web runs version 3, with 2 of 2/ms);
  const inside = "creel exec web -- printenv DB_PASSWORD";
  expect(await follow(example.serviceSecret + inside)).toMatch(/^not a real password$/m);
});

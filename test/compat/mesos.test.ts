import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { buildWithGo, installFromPyPI, unpackFromDebian } from "./support/install.js";

// Each framework wants three tasks: "text" on rack r1, "scalar" where level is above 2, and "ranges" where vlans has 15.
// It kills the last once that runs, and reconciles all three whenever it has subscribed again.

const sources = join(import.meta.dirname, "support/mesos");
const agents = {
  ash: "rackid:r1;level:1;vlans:[1-9]",
  beech: "rackid:r2;level:2.5;vlans:[1-9];site:Zürich",
  cedar: "rackid:r3;level:2;vlans:[1-4,10-19]",
};

async function drive(program: string, ...args: string[]) {
  const box = newSandbox();
  const server = await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const env = { CREEL_TOKEN: (await box.api("POST", "/tokens", { user: "node", role: "agent" })).token };
  await Promise.all(
    Object.entries(agents).map(([name, attributes]) =>
      box.startAgent(name, ["--attributes", attributes, "--run-as", userInfo().username], { env }),
    ),
  );
  const { token } = await box.api("POST", "/tokens", { user: "ana", role: "user" });
  const gate = box.gate();
  const framework = spawn(program, [...args, box.url, "ana", token, gate.wait]);
  onTestFinished(() => void framework.kill("SIGKILL"));
  let output = "";
  for (const stream of [framework.stdout, framework.stderr])
    stream.on("data", (text) => {
      output += text;
    });
  const printed = async (...lines: string[]) => {
    for (const line of lines) await expect.poll(() => output).toContain(`${line}\n`);
  };

  await printed("update text TASK_RUNNING", "update scalar TASK_RUNNING", "update ranges TASK_KILLED");
  const [, id] = /subscribed (\S+)/.exec(output);
  const placed = (await box.containers(id)).map(({ task, node }) => [task.id, node]);
  expect(Object.fromEntries(placed)).toEqual({ text: "ash", scalar: "beech", ranges: "cedar" });
  await server.kill("SIGTERM");
  await box.startServer(["--auth", "token"]);
  await printed("reconciled text TASK_RUNNING", "reconciled scalar TASK_RUNNING");
  // It is forgotten once its end has been acknowledged, which the stop may have cut short.
  await expect.poll(() => output).toMatch(/reconciled ranges TASK_(LOST|KILLED)/);
  expect((await box.api("GET", "/apps")).apps).toMatchObject([{ id, user: "ana", state: "running" }]);

  return async () => {
    const since = output.length;
    gate.open();
    await printed("update text TASK_FINISHED", "update scalar TASK_FINISHED");
    return output.slice(since);
  };
}

test("mesos-go places, kills and reconciles its tasks over protobuf [quick]", async () => {
  const finish = await drive(await buildWithGo("mesos-go", sources));
  await finish();
});

test("mesoshttp does so over JSON [quick]", async () => {
  const python = await installFromPyPI("mesoshttp", ["mesoshttp==0.4.2"]);
  const finish = await drive(python, "-B", join(sources, "on_mesoshttp.py"));
  await finish();
});

test("mesoshttp gets its queue's guarantee on a full cluster, and little is killed once it only declines", async () => {
  const python = await installFromPyPI("mesoshttp", ["mesoshttp==0.4.2"]);
  const box = newSandbox();
  const config = "{ preemptAfter: 1s, queues: { default: { guaranteed: 75%, preempt: true }, batch: {} } }";
  await box.startServer(["--config", box.write("creel.yaml", config)]);
  await box.startAgent("ash", ["--resources", "cpus:8;mem:8192", "--attributes", "rackid:r1;level:3;vlans:[1-9]"]);
  const batch = await box.submit({ queue: "batch", instances: 20, command: "exec sleep 300" });
  const words = ["-B", join(sources, "on_mesoshttp.py"), box.url, "ana", "none", box.gate().wait];
  const framework = spawn(python, words, { stdio: "ignore" });
  onTestFinished(() => void framework.kill("SIGKILL"));

  // Two of its tasks suit the node. They have half a CPU each, so the job ends up with seven.
  const weaver = async () => (await box.api("GET", "/apps")).apps.find(({ type }) => type === "mesos");
  await expect.poll(weaver).toMatchObject({ containers: 2, diagnostics: "2 tasks running" });
  await expect.poll(() => box.app(batch)).toMatchObject({ instances: { running: 7 } });
  const killed = async () => (await box.containers(batch)).filter(({ exit }) => exit?.cause === "preempted").length;
  await sleep(15_000);
  expect(await killed()).toBeLessThanOrEqual(3);
  expect(await box.app(batch)).toMatchObject({ instances: { running: 7 } });
});

test("pymesos does so too, and can still call after its connection has been idle", async () => {
  // PyPI's http-parser, which it needs, does not build on Python 3.11 or later.
  const parser = join(await unpackFromDebian("python3-http-parser"), "../lib/python3/dist-packages");
  const python = await installFromPyPI("pymesos", ["--no-deps", "pymesos==0.3.15", "addict==2.4.0", "six==1.17.0"]);
  const finish = await drive("env", `PYTHONPATH=${parser}`, python, "-B", join(sources, "on_pymesos.py"));
  // Other connections are closed after 72 s.
  await sleep(80_000);
  expect(await finish()).not.toMatch(/Traceback|subscribed/);
});

import { expect, test } from "vitest";
import { readAllProcesses, readProcFile } from "../../src/agent/node/processes.ts";
import { execIn } from "../support/exec.ts";
import { newValue, setSecret } from "../support/secrets.ts";
import { newAccountsMachine } from "./support/accounts-machine.ts";
import { busyboxImage, startRegistry } from "./support/images.ts";

const describeSelf =
  "echo $(id -u; pwd; cat /proc/self/cgroup; readlink /proc/self/ns/mnt; readlink /proc/self/ns/pid) $KEY";

test.for(["a sandbox", "an image"])("in %s, a check's command is as the job is", async (place, { onTestFinished }) => {
  const machine = await newAccountsMachine();
  const { box } = machine;
  await machine.startServer();
  const agent = await machine.startAgent();
  box.token = (await box.api("POST", "/tokens", { user: "ana" })).token;
  await setSecret(box, "KEY", newValue());
  const registry = place === "an image" ? await startRegistry() : undefined;
  onTestFinished(() => registry?.close());
  const marker = `600.${process.pid}`;
  const check = `[ "$(${describeSelf})" = "$(cat /tmp/self)" ] && echo >>/tmp/passes || exit 1
    [ ! -e /tmp/hang ] || { trap '' HUP TERM; setsid sleep ${marker} & sleep ${marker}; }`;
  const id = await box.submit({
    type: "service",
    image: registry && (await registry.push(await busyboxImage(), "busybox:1")).name,
    command: `${describeSelf} >/tmp/self; trap '' TERM; until [ -e /tmp/never ]; do sleep 0.2; done`,
    secrets: ["KEY"],
    stopTimeout: "3s",
    health: { command: check, every: "100ms", timeout: "5s", failures: 1 },
  });
  const first = async () => (await box.containers(id)).find(({ attempt }) => attempt === 1);
  await expect.poll(first).toMatchObject({ health: "ready" });

  await agent.kill();
  await machine.startAgent();
  const { id: container } = await first();
  const passAgain = "rm /tmp/passes; until [ -e /tmp/passes ]; do sleep 0.1; done; touch /tmp/hang";
  expect(await execIn(box, container, "", { command: ["sh", "-c", passAgain] })).toMatchObject({ code: 0 });
  const hanging = () => readAllProcesses().filter(({ pid }) => readProcFile(pid, "cmdline") === `sleep\0${marker}\0`);
  await expect.poll(hanging).toHaveLength(2);
  await expect.poll(first).toMatchObject({ health: "unhealthy" });
  expect(hanging()).toEqual([]);
  const message = "its health check failed: the check's command took longer than 5s";
  await expect.poll(first).toMatchObject({ exit: { cause: "unhealthy", message } });
});

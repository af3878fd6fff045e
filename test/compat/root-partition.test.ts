import { chmodSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { isRunning, newSandbox, runningContainers } from "../support/processes.ts";
import { selfSigned } from "../support/self-signed.ts";
import { newNamespace, startRelay } from "./support/root.ts";

const serverAddress = "192.0.2.1";

test("a service across three racks is whole again after one is cut off, and the old copy ends with the cut", async () => {
  const box = newSandbox();
  chmodSync(box.dir, 0o755);
  const hub = await newNamespace("net");
  hub.sh(`ip link set lo up; ip link add hub up type bridge; ip address add ${serverAddress}/24 dev hub`);
  const { cert, key } = selfSigned(serverAddress);
  const tls = ["--tls-cert", box.write("cert.pem", cert), "--tls-key", box.write("key.pem", key)];
  const config = ["--config", box.write("creel.yaml", "nodeTimeout: 4s")];
  await box.startServer(["--host", serverAddress, "--port", "8088", "--auth", "token", ...tls, ...config], hub);
  await startRelay(hub.prefix, box.path("relay"), serverAddress);
  box.connection = { ca: cert, socketPath: box.path("relay") };
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();

  for (const [n, name] of ["ash", "birch", "cedar"].entries()) {
    const machine = await newNamespace("net");
    const address = `192.0.2.${n + 11}`;
    hub.sh(`ip link add ${name} type veth peer name eth0 netns ${machine.pid}; ip link set ${name} master hub up`);
    machine.sh(`ip link set eth0 up; ip address add ${address}/24 dev eth0`);
    const { token } = await box.api("POST", "/tokens", { user: name, role: "agent" });
    await box.startAgent(name, ["--advertise", address, "--attributes", `rackid:r${n + 1}`, "--run-as", "nobody"], {
      prefix: machine.prefix,
      env: { CREEL_TOKEN: token, NODE_EXTRA_CA_CERTS: box.path("cert.pem") },
    });
  }

  const id = await box.submit({
    type: "service",
    command: ["./serve"],
    files: [{ source: await box.upload("#!/bin/sh\necho $$; exec sleep 300"), as: "serve" }],
    instances: 3,
    placement: { spread: { by: "rack" } },
  });
  const pidOf = async (container) => Number(await box.api("GET", `/containers/${container.id}/logs/stdout`));
  const before = await runningContainers(box, id, 3);
  expect(before.map(({ rack }) => rack).sort()).toEqual(["r1", "r2", "r3"]);
  const cutOff = before.find(({ node }) => node === "cedar");
  await expect.poll(() => pidOf(cutOff)).toBeGreaterThan(0);
  const oldCopy = await pidOf(cutOff);

  // Off the bridge, packets vanish and neither end is told.
  hub.sh("ip link set cedar nomaster");
  await expect.poll(() => box.node("cedar")).toMatchObject({ state: "lost" });
  const after = await runningContainers(box, id, 3);
  expect(after.map(({ index }) => index).sort()).toEqual([0, 1, 2]);
  expect(new Set(after.map(({ rack }) => rack))).toEqual(new Set(["r1", "r2"]));
  expect(after).toEqual(expect.arrayContaining(before.filter((container) => container !== cutOff)));
  expect(isRunning(oldCopy)).toBe(true);

  hub.sh("ip link set cedar master hub");
  await expect.poll(() => isRunning(oldCopy)).toBe(false);
  await expect.poll(() => box.node("cedar")).toMatchObject({ state: "active" });
  await expect.poll(() => pidOf(cutOff)).toBe(oldCopy);
  expect((await Promise.all((await runningContainers(box, id, 3)).map(pidOf))).filter(isRunning)).toHaveLength(3);
});

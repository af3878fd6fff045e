import { Agent } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/ports.js";
import { limitFileSize, liveContainers, newSandbox } from "../support/processes.ts";
import { agentWithOwnPorts, anyPort, ask, deployed, occupy, rolledOut, webService } from "../support/traffic.ts";

async function exposed(more = {}) {
  const box = newSandbox();
  const server = await box.startServer(anyPort(box));
  await agentWithOwnPorts(box);
  const expose = await freePort();
  const id = await deployed(box, "shop", webService({ expose, ...more }));
  const metric = async (name: string, labels = "") => {
    const { text } = await box.request("GET", "/metrics");
    return Number(text.split(`creel_expose_${name}{port="${expose}"${labels}} `)[1]?.split("\n")[0]);
  };
  return { box, server, expose, id, metric };
}

test("the port leads to each ready instance, and no connection comes to one after its SIGTERM", async () => {
  const { box, expose, id, metric } = await exposed({ instances: 2 });
  const answers = await Promise.all([0, 1].map(() => ask(expose, { ms: 1000 })));
  expect(answers.map(({ port }) => port).sort()).toEqual(
    (await liveContainers(box, id)).map(({ ports }) => ports[0]).sort(),
  );
  expect([await metric("ready_instances"), await metric("connections_total", ',outcome="forwarded"')]).toEqual([2, 2]);

  let isRolling = true;
  await box.api("PUT", "/jobs/shop", webService({ expose, instances: 2, env: { VERSION: "2" } }));
  const rollout = rolledOut(box, "shop").finally(() => {
    isRolling = false;
  });
  while (isRolling) expect(await ask(expose, { ms: 20 })).toMatchObject({ cameAfterSigterm: false });
  expect([await rollout, (await ask(expose)).version]).toEqual(["succeeded", "2"]);
  await expect.poll(() => metric("open_connections")).toBe(0);

  await box.kill(id);
  await expect(ask(expose)).rejects.toThrow();
  expect([await metric("listening"), await metric("connections_total", ',outcome="noInstance"')]).toEqual([1, 1]);
  await box.api("DELETE", "/jobs/shop");
  await occupy(expose);
});

test("a port that another program has is refused at a deploy, a plan and a rollback", async () => {
  const { box, expose } = await exposed();
  const [other, unused] = [await freePort(), await freePort()];
  const free = await occupy(other);
  const taken = (port: number) => new RegExp(`^400 .*expose: port ${port} on 127.0.0.1 is taken; choose another`);
  await expect(box.api("PUT", "/jobs/shop", webService({ expose: other }))).rejects.toThrow(taken(other));
  await expect(box.api("POST", "/jobs/shop/plan", webService({ expose: other }))).rejects.toThrow(taken(other));
  await expect(box.api("PUT", "/jobs/blog", webService({ expose }))).rejects.toThrow(/belongs to the job shop/);
  await expect(box.api("PUT", "/jobs/blog", webService({ expose: 1023 }))).rejects.toThrow(/outside .* exposePorts/);
  // A deploy that is refused for another cause leaves no port open.
  await expect(box.api("PUT", "/jobs/blog", webService({ expose: unused, secrets: ["NONE"] }))).rejects.toThrow(/NONE/);
  await occupy(unused);
  expect((await box.api("GET", "/jobs")).jobs).toMatchObject([{ name: "shop", versions: [{ number: 1 }], expose }]);

  const { port } = await ask(expose);
  await free();
  await deployed(box, "shop", webService({ expose: other }));
  expect(await ask(other)).toMatchObject({ port });
  const freeFirst = await occupy(expose);
  await expect(box.api("POST", "/jobs/shop/rollback", {})).rejects.toThrow(taken(expose));
  expect(await box.api("GET", "/jobs/shop")).toMatchObject({ version: 2 });
  await freeFirst();
  await box.api("POST", "/jobs/shop/rollback", {});
  expect(await ask(expose)).toMatchObject({ port });
});

test("a failed commit neither changes nor cuts traffic, and a new server opens the port as soon as it can", async () => {
  const { box, server, expose, id, metric } = await exposed();
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  const slow = ask(expose, { agent, ms: 2000 });
  await expect.poll(() => metric("connections_total", ',outcome="forwarded"')).toBe(1);
  limitFileSize(server, 1);
  await expect(box.api("DELETE", "/jobs/shop")).rejects.toThrow(/disk/);
  expect([await ask(expose), await slow]).toMatchObject([{ version: "1" }, { version: "1" }]);
  limitFileSize(server, "unlimited");
  await expect.poll(() => box.api("GET", "/discovery/prometheus")).toHaveLength(1);

  await server.kill();
  const free = await occupy(expose);
  await box.startServer(anyPort(box));
  expect(await box.api("GET", "/discovery/prometheus")).toHaveLength(1);
  const diagnostics = async () => (await box.app(id)).diagnostics;
  await expect.poll(diagnostics).toContain(`its exposed port is closed: port ${expose} on 127.0.0.1 is taken`);
  expect(await metric("listening")).toBe(0);
  await free();
  await expect.poll(diagnostics).not.toContain("exposed port");
  expect(await ask(expose)).toMatchObject({ version: "1" });
});

test("a service that is ready on its node, and that the server cannot reach, says so", async () => {
  const box = newSandbox();
  await box.startServer(anyPort(box));
  await agentWithOwnPorts(box, "ash", ["--advertise", "127.0.0.2"]);
  const expose = await freePort();
  await deployed(box, "shop", webService({ expose }));
  await expect(ask(expose)).rejects.toThrow();
  await expect
    .poll(async () => (await box.creel(["status", "shop"])).stdout)
    .toMatch(/could not connect to 127\.0\.0\.2:\d+.*--advertise/s);
});

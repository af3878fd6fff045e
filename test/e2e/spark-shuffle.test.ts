import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { endedExecutor, startExecutor } from "../support/spark-executor.ts";
import { ShuffleClient } from "../support/spark-shuffle.ts";
import { hadoopEnv, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const secret = "5".repeat(64);

async function listenOn(port: number) {
  const listener = createServer();
  onTestFinished(() => void listener.close());
  await once(listener.listen(port, "127.0.0.1"), "listening");
  return listener;
}

test("an executor is told its node's port, and its blocks are served there and on the driver's, across crashes", async () => {
  const box = newSandbox();
  const server = await box.startServer();
  const agent = await box.startAgent("ash");
  const driverPort = await freePort();
  const app = await endedExecutor(box, await YarnRpc.of(box), { "spark.shuffle.service.port": driverPort }, "");
  expect(app.words.filter((word) => word.includes("service.port"))).toEqual(
    [driverPort, app.port].map((port) => `-Dspark.shuffle.service.port=${port}`),
  );
  await (await ShuffleClient.connect(app.port)).call(app.register);

  await agent.kill();
  await box.startAgent("ash");
  await server.kill();
  for (const port of [app.port, driverPort])
    expect(await app.read(await ShuffleClient.connect(port))).toEqual(["block"]);

  await box.startServer();
  const client = await ShuffleClient.connect(driverPort);
  await app.read(client);
  await box.creel(["kill", app.id]);
  await expect(client.receive()).rejects.toThrow("has closed");
  await listenOn(driverPort);
});

test("--node-port is the node's port, and an agent does not start without it", async () => {
  const box = newSandbox();
  await box.startServer();
  const taken = await listenOn(0);
  const { port } = taken.address();
  expect(await box.launchAgent("ash", ["--node-port", String(port)]).ended).toMatchObject({
    code: expect.toSatisfy((code) => code > 0),
    stderr: expect.stringContaining(`port ${port} on 127.0.0.1 is taken; check --node-port`),
  });
  await once(taken.close(), "close");
  await box.startAgent("ash", ["--node-port", String(port)]);
  const app = await endedExecutor(box, await YarnRpc.of(box), { "spark.shuffle.service.port": port }, "");
  expect(app.port).toBe(port);
});

describe("with tokens", () => {
  const box = new Sandbox();
  let agent;
  let rpc;

  beforeAll(async () => {
    await box.startServer(["--auth", "token"]);
    box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
    const { token } = await box.api("POST", "/tokens", { user: "agent", role: "agent" });
    agent = await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: token } });
    const { credentials } = await hadoopEnv(box, box.token);
    rpc = (await YarnRpc.of(box)).as({ token: tokenOfKind(credentials, "RM_DELEGATION_TOKEN") });
  });
  afterAll(() => box.close());

  test("blocks need the secret that the AM has sent, and a driver's port that is taken stops nothing", async () => {
    const { port } = (await listenOn(0)).address();
    const app = await endedExecutor(
      box,
      rpc,
      { "spark.authenticate": true, "spark.shuffle.service.port": port },
      secret,
    );
    await agent.printed(new RegExp(`port=${port}, which this agent cannot open`));
    const client = await (await ShuffleClient.connect(app.port)).aes(app.id, secret);
    await client.call(app.register);
    expect(await app.read(client)).toEqual(["block"]);
    await expect(app.read(await ShuffleClient.connect(app.port))).rejects.toThrow("must authenticate first");
  });

  const aes = { "spark.network.crypto.enabled": true };
  const noRecovery = "spark.yarn.shuffle.server.recovery.disabled";
  test.each([
    ["spark.authenticate", false, {}, ""],
    ["spark.authenticate.enableSaslEncryption", true, {}, secret],
    ["spark.ssl.rpc.enabled", true, {}, secret],
    ["spark.network.crypto.cipher", "AES/GCM/NoPadding", aes, secret],
    ["spark.network.crypto.authEngineVersion", 2, aes, secret],
    [noRecovery, true, {}, JSON.stringify({ [noRecovery]: true, secret })],
  ])("an application with %s=%s fails at its first executor, and is told why", async (name, value, more, data) => {
    // With port 0, an executor that was wrongly started would have the agent open no other.
    const settings = { "spark.shuffle.service.port": 0, "spark.authenticate": true, ...more, [name]: value };
    const { am, failures } = await startExecutor(rpc, settings, data);
    expect(failures).toHaveLength(1);
    expect(await box.finished(am.id)).toMatchObject({ state: "failed", diagnostics: expect.stringContaining(name) });
  });
});

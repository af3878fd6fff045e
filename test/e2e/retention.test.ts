import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { smallLogBytes } from "../../src/link/small-logs.ts";
import { hasBlob, sha256 } from "../support/caches.ts";
import { runningContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
const flags = ["--config", box.write("creel.yaml", "")];
let server;
beforeAll(async () => {
  server = await box.startServer(flags);
  await box.startAgent();
});
afterAll(() => box.close());

function configure(text: string) {
  box.write("creel.yaml", text);
  return box.api("POST", "/config/reload");
}

/** Too large to be stored in its container's row. */
const large = (text: string) => text.padEnd(smallLogBytes + 1, ".");

async function runAndShip(text: string) {
  const app = await box.run({ command: ["printf", text] });
  // The agent drops the folder only when the log's rows are stored, as well as its blob.
  const [{ id }] = await box.containers(app.id);
  await expect.poll(() => existsSync(box.path("ash/agent/containers", id))).toBe(false);
  expect(hasBlob(box, text)).toBe(true);
  return app;
}

const statusOf = async (path: string) => (await box.request("GET", `/creel/v1${path}`)).status;

test("old logs go before their application, but not a blob that the cache also names", async () => {
  await box.upload(large("also a file"));
  const apps = [await runAndShip(large("also a file")), await runAndShip(large("only a log"))];
  await configure("retention: { logs: 1s }");
  await expect.poll(() => hasBlob(box, large("only a log"))).toBe(false);
  expect(hasBlob(box, large("also a file"))).toBe(true);
  for (const { id } of apps) {
    await expect(box.log(id)).rejects.toThrow(/^404.*older than retention.logs/);
    expect(await box.app(id)).toMatchObject({ state: "succeeded" });
  }
});

test("a small log is stored with its container's end, outlasts a crash, and goes at retention.logs too", async () => {
  await configure("{}");
  const { id } = await box.run({
    command: `printf 'a\\0\\377'; head -c ${smallLogBytes - 3} /dev/zero | tr '\\0' e >&2`,
  });
  const [container] = await box.containers(id);
  await expect.poll(() => existsSync(box.path("ash/agent/containers", container.id))).toBe(false);
  await server.kill();
  server = await box.startServer(flags);
  const read = (name: string) => fetch(`${box.url}/creel/v1/containers/${container.id}/logs/${name}`);
  const bytesOf = async (name: string) => Buffer.from(await (await read(name)).arrayBuffer());
  expect([...(await bytesOf("stdout"))]).toEqual([97, 0, 255]);
  expect([...(await bytesOf("stdout?offset=1"))]).toEqual([0, 255]);
  expect(String(await bytesOf("stderr"))).toBe("e".repeat(smallLogBytes - 3));
  expect(hasBlob(box, "e".repeat(smallLogBytes - 3))).toBe(false);

  await configure("retention: { logs: 1s }");
  // With the usual retention again, a log that was only hidden would come back.
  const isRemoved = async () => {
    await configure("{}");
    const text = await (await read("stderr")).text();
    await configure("retention: { logs: 1s }");
    return /have been removed/.test(text);
  };
  await expect.poll(isRemoved, { interval: 500 }).toBe(true);
});

test("stale entries go by themselves, but not one in use, nor a blob that a log also names", async () => {
  await configure("{}");
  const { id } = await runAndShip(large("also a log"));
  const source = await box.upload("in use");
  const waiting = await box.submit({ command: "true", files: [{ source, as: "f" }], resources: { gpus: 1 } });
  for (const text of [large("also a log"), "stale"]) await box.upload(text);
  await configure("cache: { staleAfter: 1s }");
  await expect.poll(() => hasBlob(box, "stale")).toBe(false);
  expect((await box.api("GET", "/cache")).entries).toMatchObject([{ key: sha256("in use") }]);
  expect(await box.log(id)).toBe(large("also a log"));
  await box.kill(waiting);
  await expect.poll(() => hasBlob(box, "in use")).toBe(false);
});

test("old applications and containers go, and live ones stay whole through a restart", async () => {
  await configure("{}");
  const gate = box.gate();
  const live = await box.submit({ command: `echo live; ((CREEL_INDEX)) || exit 0; ${gate.wait}`, instances: 2 });
  const [running] = await runningContainers(box, live);
  const old = await runAndShip(large("of an old one"));
  const [container] = await box.containers(old.id);

  await configure("retention: { apps: 1s }");
  await expect.poll(() => statusOf(`/apps/${old.id}`)).toBe(404);
  await expect.poll(() => hasBlob(box, large("of an old one"))).toBe(false);
  expect(await statusOf(`/containers/${container.id}/logs/stdout`)).toBe(404);
  expect((await box.api("GET", "/apps")).apps).toMatchObject([{ id: live }]);
  expect(await box.containers(live)).toMatchObject([{ id: running.id }]);
  expect(await box.log(live)).toBe("live\n");

  await configure("{}");
  await server.kill();
  server = await box.startServer(flags);
  gate.open();
  expect(await box.finished(live)).toMatchObject({ state: "succeeded", containers: 2 });
  expect((await box.run({ command: "true" })).id > old.id).toBe(true);
});

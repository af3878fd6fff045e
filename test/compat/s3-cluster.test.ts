import { randomBytes, randomUUID } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { outputOf, sha256 } from "../support/caches.ts";
import { expectRefusal, newSandbox, runningContainers } from "../support/processes.ts";
import { WebHdfs } from "../support/webhdfs.ts";
import { type S3Server, startS3 } from "./support/s3.ts";

let s3: S3Server;
beforeAll(async () => {
  s3 = await startS3();
});
afterAll(() => s3?.close());

async function newCluster() {
  const box = newSandbox();
  const prefix = randomUUID();
  const url = `s3://creel/${prefix}`;
  const start = () => box.startServer(["--blobs", url], { env: s3.env });
  const keyOf = (content) => `${prefix}/${sha256(content).slice(0, 2)}/${sha256(content)}`;
  return { box, prefix, url, start, keyOf, server: await start(), files: new WebHdfs(box, "ana") };
}

const write = (Key: string, Body) => s3.client.send(new PutObjectCommand({ Bucket: "creel", Key, Body }));
const cached = async (box) => (await box.api("GET", "/cache")).entries.map((entry) => `sha256:${entry.key}`);

test("[quick] the cache, the file store and logs are in the bucket, and damage and orphans are found", async () => {
  const { box, prefix, start, keyOf, server, files } = await newCluster();
  await box.startAgent();
  const large = randomBytes(5 * 1024 ** 2).toString("hex");
  await files.write("/user/ana/large", large);
  await files.must("APPEND", "/user/ana/large", {}, "end");
  expect(await files.read("/user/ana/large", { offset: large.length - 2, length: 4 })).toBe(`${large.slice(-2)}en`);
  const source = await box.upload("cached ");
  const app = await box.run({
    command: "cat a; tail -c3000 large",
    files: [{ source, as: "a" }, "webhdfs:///user/ana/large"],
  });
  const log = `cached ${large.slice(-2997)}end`;
  const kept = [`${prefix}/creel-cluster.json`, ...["cached ", `${large}end`, log].map(keyOf)].sort();
  await expect.poll(() => s3.keys(prefix)).toEqual(kept);
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  expect(await box.log(app.id)).toBe(log);
  expect(readdirSync(box.path("data/server"))).not.toContain("blobs");

  await server.kill();
  await write(keyOf("orphan"), "orphan");
  await write(`${prefix}/drafts/${randomUUID()}`, "half");
  await write(keyOf("cached "), "changed");
  await (await start()).printed(/the state does not name 1 of the blobs/);
  await expect(box.api("GET", `/cache/${source.slice(7)}`)).rejects.toMatchObject({ status: 404 });
  const waiting = [keyOf("orphan"), `${prefix}/damaged/${sha256("cached ")}`];
  await expect
    .poll(() => s3.keys(prefix))
    .toEqual([...kept.filter((key) => key !== keyOf("cached ")), ...waiting].sort());
});

test("[quick] while S3 is away containers go on and nothing is forgotten, and then all resumes", async () => {
  const { box, server, files } = await newCluster();
  const agent = await box.startAgent();
  const source = await box.upload("cached");
  await files.write("/user/ana/a", "stored");
  const gate = box.gate();
  const running = await box.submit({ command: `${gate.wait}; echo lasted; head -c 4096 /dev/zero >&2` });
  await runningContainers(box, running);

  await s3.stop();
  await expect(box.upload("new")).rejects.toThrow(/^503 .*S3 cannot be reached.*Try again/);
  await expect(box.api("GET", `/cache/${source.slice(7)}`)).rejects.toMatchObject({ status: 503 });
  expect(await files.send("OPEN", "/user/ana/a")).toMatchObject({ status: 503 });
  expect(await files.send("CREATE", "/user/ana/b", {}, "x")).toMatchObject({ status: 503 });
  const waiting = await box.submit({ command: "cat a", files: [{ source, as: "a" }] });
  gate.open();
  await agent.printed(/could not ship the logs/);
  expect(await box.finished(running)).toMatchObject({ state: "succeeded" });
  expect(await box.log(running)).toBe("lasted\n");
  expect(await cached(box)).toEqual([source]);

  await s3.start();
  expect(await box.finished(waiting)).toMatchObject({ state: "succeeded" });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  expect([await box.log(running), await box.log(waiting)]).toEqual(["lasted\n", "cached"]);
  expect(await outputOf(box, "cat a", "webhdfs:///user/ana/a")).toBe("stored");
  expect(server.stderr + agent.stderr).not.toContain(s3.env.AWS_SECRET_ACCESS_KEY);
});

test("a silent S3 gets a write a retryable error, and does not hold up the server's stop", async () => {
  const { box, server } = await newCluster();
  s3.signal("SIGSTOP");
  onTestFinished(() => void s3.signal("SIGCONT"));
  await expect(box.upload("new")).rejects.toThrow(/^503 .*S3 does not answer/);
  const cut = box.upload("newer").catch(() => "cut");
  await box.api("GET", "/nodes");
  expect(await server.kill("SIGTERM")).toMatchObject({ code: 0 });
  expect(await cut).toBe("cut");
});

test("a wrong address, key or bucket is named at the start, with no secret", async () => {
  const box = newSandbox();
  await box.startServer();
  const secret = s3.env.AWS_SECRET_ACCESS_KEY;
  const cases = [
    [`s3://key:${secret}@creel/x`, {}, /--blobs must be s3:\/\/BUCKET/],
    ["s3://absent/x", {}, /cannot list s3:\/\/absent\/x: there is no such bucket/],
    ["s3://creel/x", { AWS_ACCESS_KEY_ID: "other" }, /check AWS_ACCESS_KEY_ID/],
    ["s3://creel/x", { AWS_SECRET_ACCESS_KEY: `${secret}x` }, /check AWS_SECRET_ACCESS_KEY/],
    ["s3://creel/x", { AWS_ACCESS_KEY_ID: undefined }, /no AWS credentials were found/],
    ["s3://creel/x", { AWS_ENDPOINT_URL: `http://key:${secret}@127.0.0.1:1` }, /AWS_ENDPOINT_URL must be like/],
    ["s3://creel/x", { AWS_ENDPOINT_URL: box.url }, /not one of S3's; check AWS_ENDPOINT_URL/],
  ] as const;
  for (const [url, env, reason] of cases) {
    const ended = await box.creel(["server", "--port", "0", "--blobs", url], { env: { ...s3.env, ...env } });
    expectRefusal(ended, reason);
    expect(ended.stderr.trimEnd()).not.toMatch(new RegExp(`${secret}|\n`));
  }
});

test("a state and its blobs cannot be parted, or shared with another cluster", async () => {
  const { box, prefix, url, start, server } = await newCluster();
  const source = await box.upload("cached");
  await server.kill();
  const refused = async (data: string, blobs: string[], reason: RegExp) => {
    const ended = await box.creel(["server", "--port", "0", "--data", box.path(data), ...blobs], { env: s3.env });
    expectRefusal(ended, reason);
    return ended.stderr;
  };
  await refused("other", ["--blobs", url], /belongs to another cluster/);
  await refused("data", [], new RegExp(`are in ${url}, not in /.*add --blobs ${url}`));
  await refused("data", ["--blobs", `${url}-typo`], new RegExp(`are in ${url}, not in ${url}-typo`));
  const onDisk = box.start(["server", "--port", "0", "--data", box.path("other")]);
  await onDisk.printed(/listening/);
  await onDisk.kill();
  await refused("other", ["--blobs", `${url}-new`], /are in its data folder.*creel copy-cluster/);

  await s3.client.send(new DeleteObjectCommand({ Bucket: "creel", Key: `${prefix}/creel-cluster.json` }));
  rmSync(box.path("other"), { recursive: true });
  await refused("other", ["--blobs", url], /holds blobs that are not this cluster's/);
  const advice = await refused("data", ["--blobs", url], /does not hold this cluster's files and logs/);
  await write(`${prefix}/creel-cluster.json`, /\{.*\}/.exec(advice)[0]);
  await start();
  expect(await cached(box)).toEqual([source]);
});

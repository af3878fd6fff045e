import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, statSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { CreelClient } from "../../dist/client/index.js";
import { draftsName } from "../../src/system/blob-layout.ts";
import { hasBlob } from "../support/caches.ts";
import { scheduled } from "../support/jobs.ts";
import { withLimits } from "../support/limits.ts";
import { Framework } from "../support/mesos.js";
import { expectRefusal, newSandbox, patience } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { startWithTokens } from "../support/secrets.ts";
import { apiOf, sharedDiskSuite } from "../support/shared-disk.ts";
import { blobOf, WebHdfs } from "../support/webhdfs.ts";

const kibibyte = 1024;
const mebibyte = 1024 * kibibyte;
const unplaceable = { command: "true", resources: { cpus: 999 } };

/** How often it works before it is refused, and the refusal. */
async function untilRefused(act: () => Promise<unknown>): Promise<[number, string]> {
  for (let count = 0; ; count++) {
    const refusal = await act().then(() => undefined, String);
    if (refusal) return [count, refusal];
  }
}

test("ana queues the whole backlog with jobs that fit nowhere, and bo's job still runs on the idle cluster", async () => {
  const box = newSandbox();
  const options = withLimits(box, { liveApps: 60 });
  const server = await box.startServer([], options);
  await box.startAgent();
  const [ana, bo, cy] = ["ana", "bo", "cy"].map((user) => apiOf(box, user));
  for (const [name, user] of Object.entries({ ana, bo })) await user.call("PUT", `/jobs/${name}`, scheduled({ name }));
  expect(await untilRefused(() => ana.submit(unplaceable))).toEqual([
    60,
    expect.stringMatching(/429.*limit of 60 applications.*user ana has 60.*creel kill/),
  ]);
  await expect(ana.call("POST", "/jobs/ana/run", {})).rejects.toThrow(/user ana has 60/);
  expect((await untilRefused(() => cy.submit(unplaceable)))[0]).toBe(3);

  await server.kill();
  await box.startServer([], options);
  for (const user of [ana, cy]) await expect(user.submit(unplaceable)).rejects.toThrow(/^429/);
  expect(await box.finished(await bo.submit({ command: "true" }))).toMatchObject({ state: "succeeded" });
  await bo.call("POST", "/jobs/bo/run", {});
  await expect(Framework.subscribe(box, { user: "ana" })).rejects.toThrow(/user ana has 60/);
  await Framework.subscribe(box, { user: "di" });
});

test("a few very large jobs cannot fill the server's memory, and give their part back when they end", async () => {
  const box = newSandbox();
  const options = withLimits(box, { liveSpecBytes: 350_000 });
  const server = await box.startServer([], options);
  const [ana, bo] = ["ana", "bo"].map((user) => apiOf(box, user));
  const env = { LARGE: "x".repeat(100_000) };
  const first = await ana.submit({ command: "true", env });
  await ana.call("PUT", "/jobs/large", scheduled({ name: "large", env }));
  const refusal = expect.stringMatching(/may have 341.8 KiB in all, and those of user ana have 29\d/);
  expect(await untilRefused(() => ana.submit({ command: "true", env }))).toEqual([1, refusal]);

  await server.kill();
  await box.startServer([], options);
  await expect(ana.call("PUT", "/jobs/more", scheduled({ name: "more", env }))).rejects.toThrow(/user ana have/);
  await bo.submit({ command: "true" });
  await box.kill(first);
  await ana.call("DELETE", "/jobs/large");
  expect(await untilRefused(() => ana.submit({ command: "true", env }))).toEqual([2, refusal]);
});

test("two users fill the named jobs together, and a third can still deploy one", async () => {
  const box = newSandbox();
  await box.startServer([], withLimits(box, { jobs: 10, jobsOfUser: 6 }));
  let count = 0;
  const deployAs = (user: string) => () =>
    apiOf(box, user).call("PUT", `/jobs/j${++count}`, scheduled({ name: `j${count}` }));
  expect(await untilRefused(deployAs("ana"))).toEqual([6, expect.stringMatching(/user ana has the limit of 6/)]);
  expect(await untilRefused(deployAs("cy"))).toEqual([4, expect.stringMatching(/limit of 10 named jobs.*cy has 4/)]);
  await deployAs("bo")();
});

test("ana's ids, held entries and floods of idle ones take nothing of bo's from the cache", async () => {
  const box = newSandbox();
  const config = box.write("creel.yaml", "cache: { maxSize: 2M }");
  await box.startServer(["--config", config], withLimits(box, { issuedIds: 20, cacheEntries: 20 }));
  const [ana, bo] = ["ana", "bo"].map((user) => apiOf(box, user));
  const bosId = await bo.newId();
  const idle = await bo.upload(randomBytes(10 * kibibyte));
  for (let count = 0; count < 25; count++) await ana.upload(randomBytes(10), `?name=${await ana.newId()}`);
  for (let count = 0; count < 5; count++) await ana.upload(randomBytes(mebibyte));

  const anasId = await ana.newId();
  const whole = await ana.upload(randomBytes(2 * mebibyte), `?app=${anasId}`);
  await expect(ana.upload(Buffer.from("1"))).rejects.toThrow(/^507.*those of user ana hold 2 MiB.*cache.maxSize/);
  const uploads = [await bo.upload(Buffer.from("1"), `?app=${bosId}`), await bo.upload(randomBytes(50 * kibibyte))];
  await box.api("POST", "/cache/clean");
  const files = [idle, ...uploads].map(({ key }, index) => ({ source: `sha256:${key}`, as: `file-${index}` }));
  await bo.call("PUT", `/apps/${bosId}`, { command: "true", files });

  await ana.call("POST", `/cache/${whole.key}/release`, { app: anasId });
  const [count, refusal] = await untilRefused(() => ana.upload(randomBytes(10), `?app=${anasId}`));
  expect([count, refusal]).toEqual([17, expect.stringMatching(/limit of 20 cache entries.*user ana hold 17/)]);
  await apiOf(box, "cy").upload(Buffer.from("2"));
});

test("a user frees their own idle cache entries, and none that is held or is another's", async () => {
  const box = newSandbox();
  await box.startServer();
  const [ana, bo] = ["ana", "bo"].map((user) => apiOf(box, user));
  await ana.upload(Buffer.from("idle"));
  const held = await ana.upload(Buffer.from("held"), `?app=${await ana.newId()}`);
  const [shared, bos] = [await ana.upload(Buffer.from("shared")), await bo.upload(Buffer.from("bo's"))];
  await bo.upload(Buffer.from("shared"));

  const cleaned = await box.creel(["cache", "clean", "--mine", "--as", "ana"]);
  expect(cleaned.stdout).toBe("removed 2 entries (10 B)\n");
  const { entries } = await box.api("GET", "/cache");
  expect(entries.map(({ key }) => key)).toEqual([held.key, shared.key, bos.key].sort());
  expect(await ana.call("POST", "/cache/clean-mine")).toEqual({ entries: 0, bytes: 0 });
  expect(["idle", "shared"].map((text) => hasBlob(box, text))).toEqual([false, true]);
});

describe("on a small disk", () => {
  const preload = `--import=${projectRoot}test/support/small-blob-disk.js`;
  sharedDiskSuite(async () => ({ env: { NODE_OPTIONS: preload } }));
});

describe("fileStore.maxPerUser", () => {
  async function start() {
    const box = newSandbox();
    const flags = ["--config", box.write("creel.yaml", "fileStore: { maxPerUser: 2M }")];
    return { box, flags, server: await box.startServer(flags), ana: new WebHdfs(box, "ana") };
  }
  const refused = { outcome: "403 DSQuotaExceededException" };

  test("follows a user's files through overwrites, appends, renames, chown, a restart and a lower limit", async () => {
    const { box, flags, server, ana } = await start();
    const whole = Buffer.alloc(mebibyte);
    const quota = async () => (await ana.must("GETQUOTAUSAGE", "/user/ana")).json.QuotaUsage;
    await ana.write("/user/ana/a", whole);
    await ana.write("/tmp/same-bytes", whole);
    expect(await ana.send("CREATE", "/user/ana/b", {}, "1")).toMatchObject({
      ...refused,
      message: expect.stringMatching(/user ana would pass fileStore.maxPerUser, which is 2 MiB; they have 2 MiB.*-rm/),
    });
    expect(await ana.send("APPEND", "/user/ana/a", {}, "1")).toMatchObject(refused);
    expect(await quota()).toMatchObject({ spaceQuota: mebibyte, spaceConsumed: mebibyte });
    await new WebHdfs(box, "bo").write("/user/bo/a", whole);
    await ana.write("/user/ana/a", randomBytes(mebibyte), { overwrite: true });
    await ana.must("RENAME", "/tmp/same-bytes", { destination: "/user/ana/b" });
    expect(await quota()).toMatchObject({ spaceQuota: 2 * mebibyte, spaceConsumed: 2 * mebibyte });

    await server.kill();
    await box.startServer(flags);
    expect(await ana.send("CREATE", "/user/ana/c", {}, "1")).toMatchObject(refused);
    await ana.must("SETOWNER", "/user/ana/b", { owner: "bo" });
    await ana.must("APPEND", "/user/ana/a", {}, whole);
    expect(await ana.send("APPEND", "/user/ana/b", {}, "1")).toMatchObject({
      message: expect.stringContaining("user bo would pass"),
    });

    box.write("creel.yaml", "fileStore: { maxPerUser: 1M }");
    await box.api("POST", "/config/reload");
    expect(await ana.status("/user/ana/a")).toMatchObject({ length: 2 * mebibyte });
    await ana.write("/user/ana/a", Buffer.alloc(1.5 * mebibyte), { overwrite: true });
    await ana.must("DELETE", "/user/ana", { recursive: true });
    expect([(await apiOf(box, "ana").space()).files, (await apiOf(box, "bo").space()).files]).toEqual([0, mebibyte]);
  });

  test("holds against uploads that race, and counts those that are under way", async () => {
    const { box, ana } = await start();
    const race = (size: number) =>
      Promise.all(Array.from({ length: 16 }, (_, n) => ana.send("CREATE", `/race/${n}`, {}, randomBytes(size))));
    const stored = (await race(200 * kibibyte)).filter(({ status }) => status === 201).length;
    expect([stored > 0, stored <= 10, (await ana.names("/race")).length]).toEqual([true, true, stored]);
    await ana.must("DELETE", "/race", { recursive: true });
    expect((await race(128 * kibibyte)).map(({ status }) => status)).toEqual(Array(16).fill(201));
    await ana.must("DELETE", "/race", { recursive: true });

    const drafts = box.path("data/server/blobs", draftsName);
    const draftSizes = () => readdirSync(drafts).map((name) => statSync(join(drafts, name)).size);
    const begin = async (path: string) => {
      const upload = request(box.url + ana.url("CREATE", path, { data: true, overwrite: true }), { method: "PUT" });
      upload.on("error", () => {}).write(Buffer.alloc(1.5 * mebibyte));
      await expect.poll(draftSizes, patience).toEqual([1.5 * mebibyte]);
      return upload;
    };
    await ana.write("/race/replaced", Buffer.alloc(1.5 * mebibyte));
    const replacing = await begin("/race/replaced");
    await ana.write("/race/beside", "1");
    expect((await once(replacing.end(), "response"))[0].resume().statusCode).toBe(201);
    await ana.must("DELETE", "/race", { recursive: true });

    const endless = await begin("/open");
    const answered = once(endless, "response");
    expect(await ana.send("CREATE", "/late", {}, Buffer.alloc(mebibyte))).toMatchObject(refused);
    endless.write(Buffer.alloc(mebibyte));
    expect((await answered)[0].statusCode).toBe(403);
    endless.destroy();
    await ana.write("/late", Buffer.alloc(2 * mebibyte));
  });
});

test("outputs are removed by their owner once nothing needs them, and a rerun keeps what it has reused", async () => {
  const box = newSandbox();
  const { admin, tokenOf } = await startWithTokens(box);
  const [ana, bo] = [box.token, await tokenOf("bo")].map((token) => new CreelClient({ url: box.url, token }));
  const content = Buffer.alloc(100_000);
  const gate = box.gate();
  const job = { command: `head -c 100000 /dev/zero >result; ${gate.wait}`, reuse: true };
  const first = await box.submit(job);
  await expect(ana.outputs.remove(first)).rejects.toThrow(/has not ended/);
  gate.open();
  await box.finished(first);
  const second = (await box.finished(await box.submit(job))).id;
  const reader = await box.submit({ ...unplaceable, files: [{ source: `output:${first}`, as: "in" }] });
  await expect(bo.outputs.remove(first)).rejects.toMatchObject({ code: "forbidden" });
  expectRefusal(await box.creel(["outputs", "rm", first]), new RegExp(`${reader} comes after ${first}`));
  await box.kill(reader);

  expect(await bo.space()).toMatchObject({ users: [{ user: "bo", outputs: 0 }], largestOutputs: [] });
  expect((await box.api("GET", "/space", undefined, admin)).largestOutputs).toHaveLength(2);
  expectRefusal(await box.creel(["outputs", "rm", second, "999"]), /999/);
  expect(await ana.outputs.remove(first)).toEqual({ instances: 1, files: 1, bytes: 100_000 });
  expect(await ana.outputs.remove(first)).toEqual({ instances: 0, files: 0, bytes: 0 });
  await expect(ana.outputs.list(first)).rejects.toThrow(/have been removed/);
  expect(Buffer.concat(await Readable.from(ana.outputs.read(second, 0, "result")).toArray())).toEqual(content);
  await ana.outputs.remove(second);
  expect([(await ana.space()).users[0].outputs, existsSync(blobOf(box, content))]).toEqual([0, false]);
});

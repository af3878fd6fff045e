import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { blobPath, draftsIn, hasBlob, sha256 } from "../support/caches.ts";
import { Sandbox } from "../support/sandbox.js";

// No node joins, so a job that is submitted stays live until it is killed.

const box = new Sandbox();
const mebibyte = 1024 ** 2;
const flags = ["--auth", "token", "--config", box.write("creel.yaml", "cache: { maxSize: 4M }")];
let server;
let ana: string;
let bo: string;
beforeAll(async () => {
  server = await box.startServer(flags);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  ana = (await box.api("POST", "/tokens", { user: "ana" })).token;
  bo = (await box.api("POST", "/tokens", { user: "bo" })).token;
});
afterEach(async () => {
  for (const { key, references } of (await box.api("GET", "/cache")).entries)
    for (const { app, user } of references) await box.api("POST", `/cache/${key}/release`, { app }, { ana, bo }[user]);
  for (const { id } of (await box.api("GET", "/apps")).apps) await box.kill(id);
  await cleanAll();
});
afterAll(() => box.close());

const newId = async (token = ana) => (await box.api("POST", "/app-ids", undefined, token)).id;
const put = (content, query = "", token = ana) =>
  box.api("PUT", `/cache/${sha256(content)}${query}`, Buffer.from(content), token);
const use = async (app, content, token = ana) =>
  (await box.api("POST", `/cache/${sha256(content)}/use`, { app }, token)).path;
const release = (app, content, token = ana) => box.api("POST", `/cache/${sha256(content)}/release`, { app }, token);
const entry = (content, token = ana) => box.api("GET", `/cache/${sha256(content)}`, undefined, token);
const keys = async (token = ana) => (await box.api("GET", "/cache", undefined, token)).entries.map(({ key }) => key);
const totals = async () => (await box.api("GET", "/cache")).totals;
const cleanAll = () => box.api("POST", "/cache/clean?all=true");
const jobWith = (content) => ({ command: "true", files: [{ source: `sha256:${sha256(content)}`, as: "f" }] });

async function crash() {
  await server.kill();
  server = await box.startServer(flags);
}

/** Sends the first byte of an upload with no declared length. */
function beginUpload(content: Buffer, query = "") {
  const sent = request(`${box.url}/creel/v1/cache/${sha256(content)}${query}`, {
    method: "PUT",
    headers: { authorization: `Bearer ${ana}` },
    agent: false,
  });
  sent.on("error", () => {}).write(content.subarray(0, 1));
  const reply = once(sent, "response").then(([response]) => json(response));
  reply.catch(() => {});
  return { reply, finish: () => sent.end(content.subarray(1)), cut: () => sent.destroy() };
}

test("a miss, an upload, hits and a release are answered as YARN would, and counted", async () => {
  const [app, key, before] = [await newId(), sha256("jar"), await totals()];
  expect(await use(app, "jar")).toBeNull();
  const path = `/sharedcache/${key[0]}/${key[1]}/${key[2]}/${key}/job.jar`;
  expect(await put("jar", "?name=job.jar")).toMatchObject({ key, path, size: 3, public: false, references: [] });
  expect(await put("jar", "?name=other.jar")).toMatchObject({ path });

  expect([await use(app, "jar"), await use(app, "jar")]).toEqual([path, path]);
  expect((await entry("jar")).references).toEqual([{ app, user: "ana" }]);
  for (const content of ["jar", "jar", "never uploaded"]) expect(await release(app, content)).toEqual({});
  expect((await entry("jar")).references).toEqual([]);
  expect(await totals()).toEqual({
    entries: 1,
    bytesHeld: 3,
    maxBytes: 4 * mebibyte,
    hits: before.hits + 1,
    misses: before.misses + 1,
    releases: before.releases + 1,
    bytesSaved: before.bytesSaved + 3,
  });
});

test("the list comes in pages, by key", async () => {
  const contents = ["a", "b", "c"];
  for (const content of contents) await put(content);
  const first = await box.api("GET", "/cache?limit=2");
  const second = await box.api("GET", `/cache?limit=2&cursor=${first.next}`);
  expect([...first.entries, ...second.entries].map(({ key }) => key)).toEqual(contents.map(sha256).sort());
  expect(second.next).toBeNull();
});

describe("a reference", () => {
  test("belongs to one user, and ends with its application", async () => {
    await put("shared", "?public=true");
    const app = await box.submit({ command: "true" }, ana);
    for (const token of [ana, bo]) await use(app, "shared", token);
    await release(app, "shared", bo);
    expect((await entry("shared")).references).toEqual([{ app, user: "ana" }]);
    expect(await cleanAll()).toEqual({ entries: 0, bytes: 0 });

    await box.kill(app);
    await expect(use(app, "shared")).rejects.toThrow(/^409.*neither live nor/);
    expect(await release(app, "shared")).toEqual({});
    expect(await cleanAll()).toEqual({ entries: 1, bytes: 6 });
    expect(hasBlob(box, "shared")).toBe(false);
  });

  test("that a stranger made can be released by an admin", async () => {
    const app = await box.submit({ command: "true" }, ana);
    await put("pinned", `?app=${app}`, bo);
    await release(app, "pinned", box.token);
    expect((await entry("pinned", bo)).references).toEqual([]);
    await box.kill(app);
  });

  test("to one of a live job's own files cannot be released", async () => {
    await put("needed");
    await release(await box.submit(jobWith("needed"), ana), "needed");
    await cleanAll();
    expect(await keys()).toEqual([sha256("needed")]);
  });

  test("outlasts a crash, which keeps no other entry from going and leaves no half upload", async () => {
    const [issued, live] = [await newId(), await box.submit({ command: "true" }, ana)];
    await put("of an id", `?app=${issued}`);
    for (const content of ["used", "of a job", "idle"]) await put(content);
    await use(live, "used");
    await box.submit(jobWith("of a job"), ana);
    beginUpload(Buffer.from("half"));
    await expect.poll(() => draftsIn(box)).toHaveLength(1);
    const before = await box.api("GET", "/cache");

    await crash();
    expect(await box.api("GET", "/cache")).toEqual(before);
    expect(draftsIn(box)).toEqual([]);
    expect(await cleanAll()).toEqual({ entries: 1, bytes: 4 });
    expect(await keys()).toEqual(["of an id", "used", "of a job"].map(sha256).sort());
    await box.api("PUT", `/apps/${issued}`, jobWith("of an id"), ana);
  });
});

describe("the cleaner", () => {
  test("never takes what a use or an upload that races with it was promised", async () => {
    const app = await newId();
    for (let round = 0; round < 40; round++) {
      const [used, uploaded] = [`used ${round}`, `uploaded ${round}`];
      await Promise.all([put(used), put(uploaded)]);
      const later = (call, ms) => new Promise((resolve) => setTimeout(resolve, ms)).then(call);
      const [path] = await Promise.all([
        later(() => use(app, used), round % 3),
        later(() => put(uploaded, `?app=${app}`), round % 2),
        later(cleanAll, round % 5),
      ]);
      await cleanAll();
      expect([hasBlob(box, used), hasBlob(box, uploaded)]).toEqual([path !== null, true]);
      expect((await keys()).includes(sha256(used))).toBe(path !== null);
    }
  });

  test("makes room by the least recent use, and an upload is refused when nothing can go", async () => {
    const [a, b, c, d] = [1, 2, 3, 4].map(() => randomBytes(1.5 * mebibyte));
    const app = await newId();
    for (const content of [a, b]) await put(content);
    await use(app, a);
    await release(app, a);
    await put(c, `?app=${app}`);
    expect(await keys()).toEqual([a, c].map(sha256).sort());
    await expect.poll(() => hasBlob(box, b)).toBe(false);

    await use(app, a);
    const refusal = /could not cache \\?"d.jar\\?": it needs 1.5 MiB, but live applications hold 3 MiB.*cache.maxSize/;
    await expect(put(d, "?name=d.jar")).rejects.toThrow(refusal);
    const unsized = beginUpload(d, "?name=d.jar");
    unsized.finish();
    expect((await unsized.reply).error).toEqual({ code: "cacheFull", message: expect.stringMatching(refusal) });
    expect([hasBlob(box, d), draftsIn(box)]).toEqual([false, []]);
    await put(a);

    await release(app, a);
    await put(d);
    expect(await totals()).toMatchObject({ entries: 2, bytesHeld: 3 * mebibyte });
  });

  test("leaves fresh entries unless it is told to take all, and obeys only an admin", async () => {
    await put("fresh");
    expect(await box.api("POST", "/cache/clean")).toEqual({ entries: 0, bytes: 0 });
    await expect(box.api("POST", "/cache/clean?all=true", undefined, ana)).rejects.toThrow(/^403/);
    expect(hasBlob(box, "fresh")).toBe(true);
  });
});

describe("an entry", () => {
  test("is closed to those without a token", async () => {
    await put("open", "?public=true");
    await expect(use(await newId(), "open", null)).rejects.toThrow(/^401/);
    await expect(put("planted", "", null)).rejects.toThrow(/^401/);
  });

  test("that is private is as good as absent for others, until they send the same bytes", async () => {
    await put("secret");
    const app = await newId(bo);
    expect(await use(app, "secret", bo)).toBeNull();
    expect(await keys(bo)).toEqual([]);
    await expect(entry("secret", bo)).rejects.toThrow(/^404/);
    await expect(box.submit(jobWith("secret"), bo)).rejects.toThrow(/^400.*upload it first/);
    const wrongBytes = box.api("PUT", `/cache/${sha256("secret")}?public=true`, Buffer.from("guess"), bo);
    await expect(wrongBytes).rejects.toThrow(/^400.*SHA-256/);
    expect(await entry("secret", box.token)).toMatchObject({ public: false });

    await put("secret", "", bo);
    expect(await use(app, "secret", bo)).not.toBeNull();
    expect(await totals()).toMatchObject({ entries: 1, bytesHeld: 6 });
  });

  test("that is public serves everybody, and stays so", async () => {
    await put("open", "?public=true");
    expect(await put("open")).toMatchObject({ public: true });
    expect(await keys(bo)).toEqual([sha256("open")]);
    expect(await use(await newId(bo), "open", bo)).not.toBeNull();
    await box.submit(jobWith("open"), bo);
  });

  test.each([
    ["changed", (blob: string) => writeFileSync(blob, "evil")],
    ["truncated", (blob: string) => writeFileSync(blob, "go")],
    ["removed", rmSync],
  ])("whose bytes were %s is a miss, and the next upload mends it for those who hold it", async (_, spoil) => {
    const app = await newId();
    await put("good", `?app=${app}`);
    spoil(blobPath(box, sha256("good")));
    expect(await use(await newId(), "good")).toBeNull();
    expect([await keys(), hasBlob(box, "good")]).toEqual([[], false]);
    expect((await put("good")).references).toEqual([{ app, user: "ana" }]);
    expect(readFileSync(blobPath(box, sha256("good")), "utf8")).toBe("good");
  });

  test("that was only copied, as by a restore from backup, is still a hit", async () => {
    await put("good");
    utimesSync(blobPath(box, sha256("good")), 5, 5);
    expect(await use(await newId(), "good")).not.toBeNull();
    expect(statSync(blobPath(box, sha256("good"))).size).toBe(4);
  });
});

describe("an upload", () => {
  test("of what its user is uploading already is answered without its bytes", async () => {
    const [content, app] = [randomBytes(mebibyte), await newId()];
    const first = beginUpload(content);
    await expect.poll(() => draftsIn(box)).toHaveLength(1);
    const second = beginUpload(content, `?app=${app}`);
    await put("lets the second one arrive");
    first.finish();
    expect(await second.reply).toMatchObject({ size: mebibyte, references: [{ app, user: "ana" }] });
    second.cut();
  });

  test("does not depend on an earlier one of the same bytes that is cut, or stalls", async () => {
    for (const cut of [true, false]) {
      const content = randomBytes(100);
      const first = beginUpload(content);
      await expect.poll(() => draftsIn(box)).toHaveLength(1);
      const second = put(content);
      await put("lets the second one arrive");
      if (cut) first.cut();
      expect(await second).toMatchObject({ size: 100 });
      first.cut();
      await expect.poll(() => draftsIn(box)).toEqual([]);
    }
  });

  test("that is larger than the whole cache is refused, with or without a declared length", async () => {
    const content = randomBytes(5 * mebibyte);
    await expect(put(content)).rejects.toThrow(/^507.*it is 5 MiB, and the whole cache only 4 MiB/);
    const unsized = beginUpload(content);
    unsized.finish();
    expect((await unsized.reply).error.message).toMatch(/above the limit of 4 MiB/);
    expect([await keys(), draftsIn(box)]).toEqual([[], []]);
  });

  test.each(["a%2Fb", "..", "a%0Ab", "x".repeat(256)])("may not have the name number %#", async (name) => {
    await expect(put("named", `?name=${name}`)).rejects.toThrow(/^400.*a name has 1 to 255 bytes/);
  });
});

import { createHash, randomBytes } from "node:crypto";
import { readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { scriptedServer } from "../support/scripted-server.ts";

const box = new Sandbox();
const mebibyte = 1024 ** 2;
const large = Buffer.alloc(24 * mebibyte, "large");
const keyOf = (bytes) => createHash("sha256").update(bytes).digest("hex");
const creel = (line, options?) => box.creel(line.split(" "), options);
const totals = async () => (await box.api("GET", "/cache")).totals;
const entryOf = (bytes) => box.api("GET", `/cache/${keyOf(bytes)}`);

beforeAll(async () => {
  box.write("large.bin", large);
  box.write("tree/deep/large.bin", large);
  box.write("edited.txt", "before");
  utimesSync(box.path("edited.txt"), 1, 1);
  const newest = box.write("misremembered.txt", "the true bytes");
  await box.startServer(["--config", box.write("creel.yaml", "cache: { maxSize: 64M }")]);
  await box.startAgent();
  // The checksum of a file that has only just changed is not kept.
  await vi.waitUntil(() => Date.now() - statSync(newest).ctimeMs > 2100, { timeout: 60_000 });
});
afterAll(() => box.close());

describe("creel run", () => {
  test("a second run of the same files uploads nothing and reads nothing", async () => {
    const run = async () => {
      const gate = box.gate();
      const script = `cmp large.bin tree/deep/large.bin && echo same; ${gate.wait}`;
      const running = box.start(["run", "--upload", "large.bin", "--upload", "tree", "--", "bash", "-c", script]);
      await running.printed(/same/);
      const bytesRead = Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${running.child.pid}/io`, "utf8"))[1]);
      gate.open();
      return { ...(await running.ended), bytesRead };
    };
    const first = await run();
    expect(first.bytesRead).toBeGreaterThan(4 * large.length);
    expect(first.stderr).toMatch(/^creel: hashing large.bin: 0% of 24 MiB$/m);
    expect(first.stderr).toMatch(/^creel: uploading tree: 0% of 24 MiB$/m);
    const before = await totals();

    const second = await run();
    expect(second.bytesRead).toBeLessThan(large.length / 2);
    expect(second.stderr).toMatch(/^creel: submitted \S+\ncreel: \S+ succeeded in \S+\n$/);
    expect(await totals()).toMatchObject({ hits: before.hits + 2, misses: before.misses });
  });

  test("an edit is noticed even if it keeps the size and the modification time", async () => {
    const run = () => creel("run --upload edited.txt -- cat edited.txt");
    expect(await run()).toMatchObject({ stdout: "before", stderr: expect.not.stringMatching(/hashing|uploading/) });
    utimesSync(box.write("edited.txt", "after!"), 1, 1);
    expect((await run()).stdout).toBe("after!");
  });

  test("a checksum that the server finds wrong is forgotten, and the file is sent again", async () => {
    const key = keyOf("the true bytes");
    const store = box.path("cache-home/creel/checksums");
    await creel("cache put misremembered.txt");
    writeFileSync(store, readFileSync(store, "utf8").replace(key, keyOf("other bytes")));
    expect(readFileSync(store, "utf8")).not.toContain(key);
    expect((await creel("run --upload misremembered.txt -- cat misremembered.txt")).stdout).toBe("the true bytes");
    expect(readFileSync(store, "utf8")).toContain(key);
  });

  test("a store of checksums that cannot be written is passed over", async () => {
    const env = { XDG_CACHE_HOME: box.path("large.bin") };
    expect(await creel("run -q --upload misremembered.txt -- true", { env })).toMatchObject({ code: 0, stderr: "" });
  });

  test("a full cache's refusal is shown, though the file was still being sent", async () => {
    const { id } = await box.api("POST", "/app-ids");
    await box.api("PUT", `/cache/${keyOf(large)}?app=${id}`, large);
    box.write("big.bin", Buffer.alloc(48 * mebibyte));
    const refused = await creel("run -q --upload big.bin -- true");
    await box.api("POST", `/cache/${keyOf(large)}/release`, { app: id });
    expect(refused).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/^creel: files\[0\]: .*big.bin": it needs 48 MiB.*raise cache.maxSize\n$/),
    });
  });

  test("a file that is larger than the cache is refused before it is hashed", async () => {
    box.write("huge.bin", Buffer.alloc(80 * mebibyte));
    // Without -q, hashing would print its progress first.
    expect(await creel("run --upload huge.bin -- true")).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/^creel: files\[0\]: .*huge.bin": it is 80 MiB.*raise cache.maxSize\n$/),
    });
  });

  test("a job that is refused, or whose later file is, holds none of its uploads", async () => {
    box.write("refused.txt", "refused");
    box.write("wrong.yaml", `{ command: x, files: [refused.txt, { source: large.bin, sha256: "${keyOf("other")}" }] }`);
    for (const line of ["run --queue typo --upload refused.txt -- true", "run -f wrong.yaml"]) {
      expect((await creel(line)).code).toBe(125);
      expect((await entryOf("refused")).references).toEqual([]);
    }
  });

  test("--upload takes a URL, and status shows the time spent on files", async () => {
    const { url } = await scriptedServer(() => ({ body: "fetched" }));
    const { stdout, stderr } = await creel(`run --upload ${url}/data.txt -- cat data.txt`);
    expect(stdout).toBe("fetched");
    const status = await creel(`status ${/submitted (\S+)/.exec(stderr)[1]}`);
    const [titles, row] = status.stdout.trimEnd().split("\n").slice(-2);
    expect(row.slice(titles.indexOf("FETCHING"))).toMatch(/^[\d.]+s /);
    expect((await creel("run --upload ftp://nn/data.txt -- true")).stderr).toMatch(/--upload: .*ftp: sources are not/);
  });

  test("a job file needs no command when one follows --, and its other mistakes keep their line", async () => {
    box.write("partial.yaml", "env: { GREETING: hello }");
    expect((await creel("run -f partial.yaml -- printenv GREETING")).stdout).toBe("hello\n");
    expect((await creel("run -f partial.yaml")).stderr).toMatch(/partial.yaml: command: is missing/);
    box.write("wrong.yaml", "type: service\nretries: 1");
    expect((await creel("run -f wrong.yaml -- true")).stderr).toMatch(/wrong.yaml line 2: retries: is only for batch/);
  });
});

describe("creel cache", () => {
  test("put prints the key, and sends the file again only to make it public", async () => {
    const bytes = randomBytes(17 * mebibyte);
    box.write("model.bin", bytes);
    const put = async (flags = "") => {
      const { code, stdout, stderr } = await creel(`cache put model.bin${flags}`);
      expect({ code, stdout }).toEqual({ code: 0, stdout: `${keyOf(bytes)}\n` });
      return stderr.includes("uploading");
    };
    expect([await put(" --name weights"), await put()]).toEqual([true, false]);
    expect(await entryOf(bytes)).toMatchObject({ public: false, path: expect.stringMatching(/\/weights$/) });
    expect([await put(" --public"), await put(" --public")]).toEqual([true, false]);
    expect(await entryOf(bytes)).toMatchObject({ public: true, references: [] });
  });

  test("an entry is used, listed, kept from the cleaner, released and cleaned", async () => {
    const { id } = await box.api("POST", "/app-ids");
    const key = keyOf("held");
    box.write("held.txt", "held");
    const miss = { code: 1, stdout: "", stderr: expect.stringMatching(/^creel: the cache has no held.txt .*\n$/) };
    expect(await creel(`cache use ${id} held.txt`)).toMatchObject(miss);
    await creel(`cache put held.txt --app ${id}`);
    await creel("cache clean --all");

    const path = `/sharedcache/${key[0]}/${key[1]}/${key[2]}/${key}/held.txt`;
    expect(await creel(`cache use ${id} held.txt`)).toMatchObject({ code: 0, stdout: `${path}\n` });
    expect(JSON.parse((await creel(`cache use ${id} ${key} --json`)).stdout)).toEqual({ path });
    const { username } = userInfo();
    expect(JSON.parse((await creel("cache ls --json")).stdout)).toMatchObject({
      totals: { entries: 1, bytesHeld: 4 },
      entries: [{ key, references: [{ app: id, user: username }] }],
    });
    const { stdout } = await creel("cache ls");
    expect(stdout).toMatch(/Held +4 B of 64 MiB\nSaved .*\nHits +\d+\nMisses +\d+\nReleases +\d+\n/);
    expect(stdout).toContain(`${key}  held.txt  4 B   private  -     ${Number(id.split("_")[2])} (${username})\n`);

    expect(await creel(`cache release ${id} sha256:${key}`)).toMatchObject({ code: 0, stdout: "", stderr: "" });
    expect((await creel("cache clean")).stdout).toBe("removed 0 entries (0 B)\n");
    expect((await creel("cache clean --all")).stdout).toBe("removed 1 entry (4 B)\n");
  });
});

test("logs of many containers come in the order of their instances", async () => {
  const id = await box.submit({ command: "echo $CREEL_INDEX", instances: 20, resources: { cpus: 0.1, mem: 64 } });
  await box.finished(id);
  const expected = Array.from({ length: 20 }, (_, index) => `[${index}] ${index}\n`).join("");
  expect(await creel(`logs ${id}`)).toMatchObject({ code: 0, stdout: expected });
});

import { randomBytes } from "node:crypto";
import {
  chmodSync,
  existsSync,
  linkSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { tarOf, zipOf } from "../support/archives.ts";
import {
  archiveFile,
  blobPath,
  expectLaunchFailure,
  halfCopies,
  hasBlob,
  nodeCopies,
  outputOf,
} from "../support/caches.ts";
import { limitFileSize, runningContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { scriptedServer } from "../support/scripted-server.ts";

const box = new Sandbox();
const startAgent = (size = "1M") => box.startAgent("ash", ["--cache-size", size]);
let server;
let agent;
beforeAll(async () => {
  server = await box.startServer();
  agent = await startAgent();
});
afterAll(() => box.close());

const file = async (content) => ({ source: await box.upload(content), as: "f" });
const copyOf = (content, member = "") =>
  nodeCopies(box)
    .map((folder) => `${folder}/content${member}`)
    .find((path) => {
      try {
        return readFileSync(path).equals(Buffer.from(content));
      } catch {
        return false;
      }
    });

/** A job that has the archive, and reads it only once `finish` is called. */
async function startHolder(text: string) {
  const gate = box.gate();
  const files = [await archiveFile(box, tarOf([{ path: "member", text }]))];
  const id = await box.submit({ command: `${gate.wait}; cat env/member`, files });
  const [container] = await runningContainers(box, id);
  const finish = async () => {
    gate.open();
    await box.finished(id);
    return box.log(id);
  };
  return { files, container, gate, finish };
}

describe("eviction", () => {
  test("takes the least recently used copy, and never one that is in use", async () => {
    const holder = await startHolder("held");
    const [a, b, c] = [1, 2, 3].map(() => randomBytes(400_000));
    for (const content of [a, b, a, c]) await outputOf(box, "true", await file(content));
    await expect.poll(() => [a, b, c].map((content) => copyOf(content) !== undefined)).toEqual([true, false, true]);

    const large = randomBytes(2_000_000);
    expect(await outputOf(box, "wc -c <f", await file(large))).toBe("2000000\n");
    await expect.poll(() => nodeCopies(box)).toHaveLength(1);
    expect(await holder.finish()).toBe("held");
  });

  test("spares the copies of the containers that a new agent takes back", async () => {
    const [ended, running] = [await startHolder("ended"), await startHolder("running")];
    await server.kill();
    ended.gate.open();
    await expect
      .poll(() => readFileSync(box.path("ash/agent/containers", ended.container.id, "pid"), "utf8"))
      .toMatch(/^end /m);
    await agent.kill();
    server = await box.startServer();
    agent = await startAgent("1K");
    await expect.poll(() => nodeCopies(box).length).toBeLessThan(2);
    expect(await running.finish()).toBe("running");
    await expect.poll(() => nodeCopies(box)).toEqual([]);
    await agent.kill();
    agent = await startAgent("1G");
  });
});

describe.each([
  ["changed", (path: string) => writeFileSync(path, readFileSync(path).reverse())],
  ["truncated", (path: string) => truncateSync(path, 1)],
  ["removed", rmSync],
])("a node's copy that was %s", (what, spoil) => {
  test.each(["file", "zip"])("is dropped, and the %s fetched again", async (kind) => {
    const text = `${kind} to be ${what}`;
    const [source, member] =
      kind === "file" ? [await file(text), ""] : [await archiveFile(box, zipOf([{ path: "m", text }])), "/m"];
    const read = () => outputOf(box, `cat ${source.as}${member}`, source);
    expect(await read()).toBe(text);
    const [copy, count] = [copyOf(text, member), nodeCopies(box).length];
    chmodSync(dirname(copy), 0o755);
    const { mode } = statSync(copy);
    chmodSync(copy, 0o755);
    spoil(copy);
    if (existsSync(copy)) chmodSync(copy, mode);
    expect(await read()).toBe(text);
    await expect.poll(() => nodeCopies(box)).toHaveLength(count);
  });
});

test("a damaged copy stays for the container that has it, while others get a new one", async () => {
  const holder = await startHolder("in use");
  const copy = copyOf("in use", "/member");
  utimesSync(copy, 5, 5);
  expect(await outputOf(box, "readlink env", ...holder.files)).not.toContain(dirname(copy));
  expect(await holder.finish()).toBe("in use");
  await expect.poll(() => existsSync(dirname(copy))).toBe(false);
});

test.each([100, 3_000_000])("%i bytes that rot on the server with no sign are never run", async (size) => {
  const content = randomBytes(size);
  const source = await file(content);
  const blob = blobPath(box, source.source);
  const { atime, mtime } = statSync(blob);
  writeFileSync(blob, Buffer.alloc(size));
  utimesSync(blob, atime, mtime);
  expectLaunchFailure(await box.run({ command: "echo ran", files: [source] }), /"f".*damaged.*upload it again/);
  expect([hasBlob(box, content), halfCopies(box)]).toEqual([false, []]);
  expect(await outputOf(box, "wc -c <f", await file(content))).toBe(`${size}\n`);
});

test("a full disk, in a download or an unpacking, is named, leaves nothing and uses no retry", async () => {
  const members = [{ path: "zeros", text: Buffer.alloc(3_000_000) }];
  const sources = [await file(randomBytes(3_000_000)), await archiveFile(box, gzipSync(tarOf(members)))];
  const before = nodeCopies(box);
  limitFileSize(agent, 1_000_000);
  for (const source of sources) {
    const id = await box.submit({ command: "true", files: [source] });
    const message = expect.stringMatching(new RegExp(`could not get "${source.as}".*the node's disk is full`));
    await expect.poll(async () => (await box.containers(id))[0]?.exit).toMatchObject({ cause: "nodeFault", message });
    await box.kill(id);
  }
  await expect.poll(() => nodeCopies(box)).toEqual(before);
  const id = await box.submit({ command: "test $(cat f env/zeros | wc -c) = 6000000", files: sources });
  await expect.poll(async () => (await box.containers(id))[0]?.exit).toMatchObject({ cause: "nodeFault" });
  limitFileSize(agent, "unlimited");
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
});

test("after a crash during a download, the job starts with whole files, and the older copies still serve", async () => {
  const kept = await file("kept");
  await outputOf(box, "true", kept);
  const { url } = await scriptedServer((_, response, count) =>
    count === 1 ? void response.writeHead(200).write("wh") : { body: "whole " },
  );
  const id = await box.submit({ command: "cat g f", files: [`${url}/g`, kept] });
  await expect.poll(() => halfCopies(box)).toHaveLength(1);
  await agent.kill();
  rmSync(blobPath(box, kept.source));
  agent = await startAgent("1G");
  expect(await box.finished(id)).toMatchObject({ state: "succeeded", containers: 1 });
  expect(await box.log(id)).toBe("whole kept");
  await expect.poll(() => halfCopies(box)).toEqual([]);
});

test("an unpacking that is cut by a kill of its job, or of the agent, leaves nothing", async () => {
  const count = 2000;
  const archive = gzipSync(tarOf(Array.from({ length: count }, (_, n) => ({ path: `${n}`, text: "x" }))));
  const job = { command: "cat env/* | wc -c", files: [await archiveFile(box, archive)] };
  const isUnpacking = () => halfCopies(box).some((folder) => existsSync(`${folder}/content/0`));
  const before = nodeCopies(box);

  const killed = await box.submit(job);
  await expect.poll(isUnpacking, { interval: 2 }).toBe(true);
  await box.kill(killed);
  await expect.poll(() => nodeCopies(box)).toEqual(before);

  const id = await box.submit(job);
  await expect.poll(isUnpacking, { interval: 2 }).toBe(true);
  await agent.kill();
  agent = await startAgent("1G");
  await box.finished(id);
  expect(await box.log(id)).toBe(`${count}\n`);
  await expect.poll(() => nodeCopies(box)).toHaveLength(before.length + 1);
});

test("a file can be given to more containers than it can have hard links", async () => {
  const source = await file("popular");
  await outputOf(box, "true", source);
  const copy = copyOf("popular");
  mkdirSync(box.path("links"));
  try {
    // ext4 allows 65,000.
    for (let n = 0; n < 65_000; n++) linkSync(copy, box.path("links", String(n)));
  } catch (error) {
    expect(error.code).toBe("EMLINK");
  }
  expect(await outputOf(box, "cat f; stat -c %a f", source)).toBe("popular555\n");
});

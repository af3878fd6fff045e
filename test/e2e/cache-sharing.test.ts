import { once } from "node:events";
import { chmodSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { create as createTar } from "tar";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { blobPath } from "../support/caches.ts";
import { Sandbox } from "../support/sandbox.js";
import { sha256, WebHdfs } from "../support/webhdfs.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
const ana = new WebHdfs(box, "ana");
const [publicly, privately, archive] = [{ visibility: 1 }, { visibility: 2 }, { type: 1 }];
let agent;
let rpc;
beforeAll(async () => {
  await box.startServer(["--config", box.write("creel.yaml", "cache: { maxSize: 1M }")]);
  agent = await box.startAgent();
  rpc = await YarnRpc.of(box, { user: "ana" });
});
afterAll(() => box.close());

async function runSharing(url, more) {
  const files = [{ path: "f", resource: { url, share: true, ...more } }];
  expect(await box.finished(await rpc.submit("test -e f", { launch: { files } }))).toMatchObject({
    state: "succeeded",
  });
}

async function entryOf(content) {
  const find = () => box.api("GET", `/cache/${sha256(content)}`).catch(() => undefined);
  await expect.poll(find).toBeDefined();
  return find();
}

test.each([
  ["/open/a.jar", 644, publicly, true],
  ["/open/b.jar", 644, privately, false],
  ["/open/c.jar", 600, publicly, false],
  ["/shut/d.jar", 644, publicly, false],
])("the stored %s with mode %i and %j is shared as it lies, public: %s", async (path, permission, flag, isPublic) => {
  await ana.must("MKDIRS", "/shut", { permission: 700 });
  await ana.write(path, path, { permission });
  const blob = () => statSync(blobPath(box, sha256(path))).ino;
  const before = blob();
  await runSharing({ path }, flag);
  const entry = await entryOf(path);
  expect(entry).toMatchObject({ public: isPublic, path: expect.stringContaining(path.slice(5)), size: path.length });
  await ana.must("DELETE", path);
  expect([await ana.read(entry.path), blob()]).toEqual([path, before]);
});

test("a node's file is sent, for its job's user alone unless everybody may read it", async () => {
  await runSharing({ scheme: "file", path: box.write("closed.txt", "closed") }, publicly);
  expect(await entryOf("closed")).toMatchObject({ public: false });
  const use = async (user: string) => {
    const client = rpc.as({ user });
    const { id } = await client.call("getNewApplication");
    return (await client.call("use", { id, text: sha256("closed") })).path;
  };
  expect([await use("ana"), await use("bo")]).toEqual([expect.stringMatching(/closed.txt$/), ""]);
  chmodSync(box.dir, 0o711);
  await runSharing({ scheme: "file", path: box.write("open.txt", "open", { mode: 0o644 }) }, publicly);
  expect(await entryOf("open")).toMatchObject({ public: true });
});

test("an archive is shared whole, and its container does not wait for that", async () => {
  box.write("member", "inside");
  const bytes = gzipSync(await createTar({ cwd: box.dir }, ["member"]).concat());
  const replies = [];
  const web = createServer((_request, reply) => replies.push(reply) === 1 && reply.end(bytes));
  await once(web.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void web.close());
  const url = { scheme: "http", host: "127.0.0.1", port: web.address().port, path: "/env.tgz" };
  await runSharing(url, { ...publicly, ...archive });
  await expect.poll(() => replies.length).toBe(2);
  replies[1].end(bytes);
  expect(await entryOf(bytes)).toMatchObject({
    public: true,
    path: expect.stringMatching(/\/env.tgz$/),
    size: bytes.length,
  });
});

test("a file that the cache refuses is only logged", async () => {
  await runSharing({ scheme: "file", path: box.write("large", Buffer.alloc(2 * 1024 ** 2)) }, privately);
  await agent.printed(/did not put file:.*large .* in the shared cache: .*raise cache.maxSize/);
});

import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync, truncateSync, utimesSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { sha256 } from "../support/caches.ts";
import { newSandbox } from "../support/processes.ts";
import { overwrite, withState } from "../support/stored-data.ts";
import { blobOf, WebHdfs } from "../support/webhdfs.ts";

const MiB = 1024 ** 2;
const textOf = (size: number) => randomBytes(size / 2).toString("hex");
const rot = (box, content: string, offset: number) => overwrite(blobOf(box, content), offset, Buffer.from("rot"));

async function newCluster() {
  const box = newSandbox();
  return { box, server: await box.startServer(), files: new WebHdfs(box, "ana") };
}

test.each([100, 3 * MiB])(
  "a part of a rotted file of %i bytes is refused, and its bytes are set aside",
  async (size) => {
    const { box, files } = await newCluster();
    const content = textOf(size);
    await files.write("/a", content);
    rot(box, content, size / 2);
    const rotted = readFileSync(blobOf(box, content));
    const part = { offset: size / 2, length: 10 };
    expect(await files.send("OPEN", "/a", part)).toMatchObject({
      status: 403,
      message: expect.stringMatching(/write the file again/),
    });
    expect(sha256(readFileSync(box.path("data/server/blobs/damaged", sha256(content))))).toBe(sha256(rotted));
    await files.write("/a", content, { overwrite: true });
    expect(await files.read("/a", part)).toBe(content.slice(size / 2, size / 2 + 10));
  },
);

test("a client that asks for a whole file and stops early, as Hadoop's does, gets no wrong byte", async () => {
  const { box, files } = await newCluster();
  const content = textOf(3 * MiB);
  await files.write("/a", content);
  rot(box, content, 0);
  expect((await fetch(box.url + files.url("OPEN", "/a"))).status).toBe(403);
});

test.each([MiB, MiB + 7])("a file that was cut to %i bytes under its seal gives no short part", async (left) => {
  const { box, files } = await newCluster();
  const content = textOf(2 * MiB);
  await files.write("/a", content);
  const { atime, mtime } = statSync(blobOf(box, content));
  truncateSync(blobOf(box, content), left);
  utimesSync(blobOf(box, content), atime, mtime);
  expect(await files.send("OPEN", "/a", { offset: MiB, length: 100 })).toMatchObject({ status: 403 });
});

test("nor does a part of a cache entry, or the tail of a log", async () => {
  const { box, files } = await newCluster();
  const content = textOf(MiB);
  const key = (await box.upload(content)).slice(7);
  const folder = `/sharedcache/${[...key.slice(0, 3)].join("/")}/${key}`;
  const [name] = await files.names(folder);
  rot(box, content, 5);
  expect(await files.send("OPEN", `${folder}/${name}`, { offset: 1, length: 10 })).toMatchObject({ status: 403 });
  await expect.poll(async () => (await box.api("GET", "/cache")).entries).toEqual([]);

  await box.startAgent();
  const { id } = await box.run({ command: "yes accuracy=0.93 | head -n 200" });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  rot(box, "accuracy=0.93\n".repeat(200), 9);
  const [container] = await box.containers(id);
  await expect(box.api("GET", `/containers/${container.id}/logs/stdout?offset=-5`)).rejects.toThrow(/damaged|aborted/);
});

test("nor does a small log, which is in the state", async () => {
  const { box, server } = await newCluster();
  await box.startAgent();
  const { id } = await box.run({ command: "echo accuracy=0.93" });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  await server.kill();
  const [right, wrong] = ["accuracy=0.93\n", "accuracy=0.98\n"].map(btoa);
  const state = new Sqlite(box.path("data/server/state.sqlite"));
  state.prepare("update containers set small_logs = replace(small_logs, ?, ?)").run(right, wrong);
  state.close();
  await box.startServer();
  await expect(box.log(id)).rejects.toThrow(/damaged/);
});

test("a part costs its blocks, and a file of an older release is read whole only once", async () => {
  const { box, server, files } = await newCluster();
  const contents = { fresh: textOf(16 * MiB), old: textOf(16 * MiB), rotted: textOf(MiB) };
  for (const [name, content] of Object.entries(contents)) await files.write(`/${name}`, content);
  await server.kill();
  withState(box, (db) => db.prepare("delete from block_sums where sha256 <> ?").run(sha256(contents.fresh)));
  rot(box, contents.rotted, 0);
  const second = await box.startServer();
  expect(await files.send("OPEN", "/rotted", { length: 10 })).toMatchObject({ status: 403 });
  expect(await files.read("/old", { length: 4 })).toBe(contents.old.slice(0, 4));
  await second.kill();

  const { child } = await box.startServer();
  const bytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${child.pid}/io`, "utf8"))[1]);
  const before = bytesRead();
  for (const name of ["fresh", "old"])
    for (const offset of [16 * MiB - 8, 5 * MiB - 3, 17])
      expect(await files.read(`/${name}`, { offset, length: 8 })).toBe(contents[name].slice(offset, offset + 8));
  expect(bytesRead() - before).toBeLessThan(4 * MiB);

  for (const name of Object.keys(contents)) await files.must("DELETE", `/${name}`);
  await expect.poll(() => withState(box, (db) => db.prepare("select page from block_sums").all())).toEqual([]);
});

import { randomBytes, randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { GetObjectCommand, ListMultipartUploadsCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sha256 } from "../support/caches.ts";
import { expectRefusal, newSandbox } from "../support/processes.ts";
import { withState } from "../support/stored-data.ts";
import { WebHdfs } from "../support/webhdfs.ts";
import { TestPostgres } from "./support/postgres.js";
import { startS3 } from "./support/s3.ts";
import { startGateway } from "./support/s3-gateway.ts";

let postgres;
let s3;
beforeAll(async () => {
  [postgres, s3] = await Promise.all([TestPostgres.start(), startS3()]);
});
afterAll(() => Promise.all([postgres?.close(), s3?.close()]));

const MiB = 1024 ** 2;
const textOf = (size: number) => randomBytes(size / 2).toString("hex");
const write = (Key, Body, Metadata?) => s3.client.send(new PutObjectCommand({ Bucket: "creel", Key, Body, Metadata }));
const read = async (Key) => buffer((await s3.client.send(new GetObjectCommand({ Bucket: "creel", Key }))).Body);

async function newCluster(moreEnv = {}) {
  const [box, gateway, prefix] = [newSandbox(), await startGateway(s3), randomUUID()];
  const env = { ...gateway.env, ...moreEnv };
  const flags = ["--blobs", `s3://creel/${prefix}`];
  const keyOf = (content) => `${prefix}/${sha256(content).slice(0, 2)}/${sha256(content)}`;
  return {
    box,
    gateway,
    prefix,
    keyOf,
    files: new WebHdfs(box, "ana"),
    start: (more: string[] = []) => box.startServer([...flags, ...more], { env }),
    launch: (data: string, more = {}) =>
      box.start(["server", "--port", "0", "--data", box.path(data), ...flags], { env: { ...env, ...more } }),
    /** Meets the next delete of these bytes, and no other request. */
    meetDelete(content, fate) {
      gateway.fateOf = ({ method, url }) =>
        method === "DELETE" && url.includes(sha256(content)) && gateway.kept.length === 0 ? fate : undefined;
    },
    untilMet: () => expect.poll(() => gateway.kept.length).toBe(1),
    async deliver() {
      gateway.fateOf = () => undefined;
      expect(await gateway.deliver()).toEqual([204]);
    },
  };
}

describe("a delete that arrives late spares bytes that were stored again", () => {
  test.each([
    ["timed out", "hold"],
    ["was sent a second time", "fail"],
    ["was repeated by a gateway", "repeat"],
  ])("when it %s", async (_, fate) => {
    const { files, start, meetDelete, untilMet, deliver, keyOf } = await newCluster();
    await start();
    await files.write("/a", "precious");
    // The second round meets the key that the first has made.
    for (const _ of fate === "hold" ? [1] : [1, 2]) {
      meetDelete("precious", fate);
      await files.must("DELETE", "/a");
      await untilMet();
      await files.write("/a", "precious");
      await files.write("/b", "precious");
      await deliver();
      expect(await files.read("/a")).toBe("precious");
      expect(await s3.keys(keyOf("precious"))).toHaveLength(1);
      await files.must("DELETE", "/b");
    }
    await files.must("DELETE", "/a");
    await expect.poll(() => s3.keys(keyOf("precious"))).toEqual([]);
  });

  // Each has a cluster of its own, because a server that has just found an orphan puts removals off for a moment.
  test.each(["cache", "file store"])(
    "when its sender has crashed, for a large upload to the %s, and in a copy of the prefix",
    async (place) => {
      const { box, files, start, meetDelete, untilMet, deliver, prefix } = await newCluster();
      const content = textOf(9 * MiB);
      const inCache = {
        store: () => box.upload(content),
        remove: () => void box.api("POST", "/cache/clean?all=true").catch(() => {}),
      };
      const inFiles = { store: () => files.write("/a", content), remove: () => files.must("DELETE", "/a") };
      const [first, second] = place === "cache" ? [inFiles, inCache] : [inCache, inFiles];
      const expectStored = async () =>
        expect(sha256((await box.request("GET", `/agent/blobs/${sha256(content)}`)).text)).toBe(sha256(content));
      let server = await start();
      await first.store();
      meetDelete(content, "hold");
      await first.remove();
      await untilMet();
      await server.kill();
      server = await start();
      await second.store();
      await deliver();
      await expectStored();
      await server.kill();
      for (const key of await s3.keys(`${prefix}/`)) await write(`copy-${key}`, await read(key));
      await start(["--blobs", `s3://creel/copy-${prefix}`]);
      await expectStored();
    },
  );

  test("when another server has taken over", async () => {
    const cluster = await newCluster({ CREEL_DATABASE: await postgres.newDatabase() });
    const { box, files, start, launch, meetDelete, untilMet, deliver } = cluster;
    const content = textOf(MiB);
    const first = await start();
    const [, second] = await launch("second").printed(/listening on (\S+)\n/);
    await files.write("/a", content);
    meetDelete(content, "hold");
    await files.must("DELETE", "/a");
    await untilMet();
    await first.kill("SIGTERM");
    box.url = second;
    await expect.poll(async () => (await box.request("GET", "/readyz")).status).toBe(200);
    await files.write("/a", content);
    await deliver();
    expect(await files.read("/a", { offset: MiB - 5 })).toBe(content.slice(-5));
  });

  test("when it was for a damaged copy", async () => {
    const { files, start, meetDelete, deliver, keyOf } = await newCluster();
    await start();
    await files.write("/a", "precious");
    await write(keyOf("precious"), "damaged");
    meetDelete("precious", "fail");
    expect(await files.send("OPEN", "/a")).toMatchObject({ status: 403 });
    await files.write("/a", "precious", { overwrite: true });
    await deliver();
    expect(await files.read("/a")).toBe("precious");
  });
});

test("only a delete that got no answer stays on record", async () => {
  const { box, files, start, meetDelete, untilMet } = await newCluster();
  const flags = ["--config", box.write("creel.yaml", "cache: { staleAfter: 1s }")];
  const server = await start(flags);
  meetDelete("unanswered", "hold");
  for (const content of ["answered", "unanswered"]) {
    await files.write("/a", content);
    await files.must("DELETE", "/a");
  }
  await untilMet();
  const recorded = (where = "") =>
    withState(box, (db) => db.prepare(`select sha256 from blob_deletes ${where}`).pluck().all());
  await expect.poll(() => recorded("where expires_at > 0")).toEqual([sha256("answered")]);
  await server.kill();
  withState(box, (db) => db.exec("update blob_store set served_ms = served_ms + 30 * 86400000"));
  await start(flags);
  await expect.poll(() => recorded()).toEqual([sha256("unanswered")]);
});

test("[quick] a part of a file costs its blocks, and rot under the seal is refused, set aside and written over", async () => {
  const { files, start, gateway, keyOf, prefix } = await newCluster();
  const content = textOf(9 * MiB);
  const rotted = Buffer.from(content).fill("x", 5 * MiB, 5 * MiB + 1);
  const rot = () => write(keyOf(content), rotted, { "creel-sha256": sha256(content) });
  const part = { offset: 5 * MiB, length: 8 };
  const server = await start();
  await files.write("/a", content);
  gateway.bytesOut = 0;
  expect(await files.read("/a", part)).toBe(content.slice(5 * MiB, 5 * MiB + 8));
  expect(gateway.bytesOut).toBeLessThan(MiB / 2);

  await server.kill();
  await rot();
  await start();
  await files.write("/b", content);
  expect(await files.read("/b", part)).toBe(content.slice(5 * MiB, 5 * MiB + 8));

  await rot();
  expect(await files.send("OPEN", "/a", part)).toMatchObject({ status: 403 });
  expect(sha256(await read(`${prefix}/damaged/${sha256(content)}`))).toBe(sha256(rotted));
});

test("[quick] an empty database is left empty beside a cluster's blobs, so that a dump can be restored into it", async () => {
  const { files, start, launch } = await newCluster({ CREEL_DATABASE: await postgres.newDatabase() });
  const server = await start();
  await files.write("/a", "kept");
  await server.kill("SIGTERM");
  const empty = await postgres.newDatabase();
  const ended = await launch("data", { CREEL_DATABASE: empty }).ended;
  expect(await postgres.query("select tablename from pg_tables where schemaname = 'public'", empty)).toEqual([]);
  expectRefusal(ended, /the state is empty.*Put the right state back/);
  await start();
  expect(await files.read("/a")).toBe("kept");
});

// Amazon's S3 asks KMS for kms:Decrypt at each of the first three, and not at a single PUT.
test.each([
  ["UploadPart", /cannot upload in parts to .*S3 denies access.*kms:Decrypt/],
  ["UploadPartCopy", /cannot copy an object in .*kms:Decrypt/],
  ["GetObject", /cannot read from .*kms:Decrypt/],
  ["AbortMultipartUpload", /cannot abort an upload to .*S3 denies access/],
])("[quick] a policy that denies %s stops the server at its start", async (call, reason) => {
  const { gateway, launch, prefix } = await newCluster();
  gateway.fateOf = ({ url }) =>
    new URL(url, "s3://s3").searchParams.get("x-id") === call && url.includes("/drafts/") ? "deny" : undefined;
  const server = launch("data");
  await expect(server.printed(/listening on/)).rejects.toThrow(/ended without printing/);
  expectRefusal(await server.ended, reason);
  expect(await s3.keys(prefix)).toEqual([]);
  const { Uploads = [] } = await s3.client.send(new ListMultipartUploadsCommand({ Bucket: "creel" }));
  expect(Uploads.filter(({ Key }) => Key.startsWith(prefix))).toHaveLength(call.startsWith("Abort") ? 1 : 0);
});

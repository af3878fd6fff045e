import { randomBytes, randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { DeleteObjectCommand, ListMultipartUploadsCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openBucket } from "../../src/storage/blobs/open.ts";
import { blobStoreSuite, inChunks, put } from "../support/blob-store-suite.ts";
import { sha256 } from "../support/caches.ts";
import { type S3Server, startS3 } from "./support/s3.ts";

let s3: S3Server;
beforeAll(async () => {
  s3 = await startS3();
  // Given an IP address, the SDK would put the bucket in the path without being told.
  Object.assign(process.env, s3.env, { AWS_ENDPOINT_URL: s3.env.AWS_ENDPOINT_URL.replace("127.0.0.1", "localhost") });
});
afterAll(() => s3?.close());

async function open(prefix = `${randomUUID()}/`) {
  const Bucket = "creel";
  const reopen = async () => {
    const store = await openBucket(`s3://creel/${prefix}`);
    onTestFinished(() => store.close());
    return store;
  };
  const write = async (path, Body) =>
    void (await s3.client.send(new PutObjectCommand({ Bucket, Key: prefix + path, Body })));
  const contents = async () => {
    const { Uploads = [] } = await s3.client.send(new ListMultipartUploadsCommand({ Bucket }));
    const keys = [...(await s3.keys(prefix)), ...Uploads.map((upload) => upload.Key)];
    return keys.filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
  };
  return { store: await reopen(), reopen, write, contents, prefix };
}

describe("[quick] blobs in S3", () => {
  blobStoreSuite(open);

  test("a file that is copied in several parts is whole", async () => {
    const { store } = await open();
    expect(await store.check(await put(store, randomBytes(65 * 1024 ** 2)), true)).toBe("intact");
  });

  test("the uploads of a cluster further down the prefix are left alone", async () => {
    const outer = await open();
    const inner = await open(`${outer.prefix}drafts/`);
    const draft = await inner.store.draft(inChunks(randomBytes(9 * 1024 ** 2)), { maxBytes: 2 ** 30 });
    const key = await put(inner.store, Buffer.from("inner"));
    await outer.store.dropAbandoned();
    await draft.keep();
    expect(await inner.store.check(key, true)).toBe("intact");
  });

  test("an outage is never a missing blob, and a read goes on where it was cut", async () => {
    const { store } = await open();
    const bytes = randomBytes(40 * 1024 ** 2);
    const key = await put(store, bytes, { sha256: sha256(bytes) });
    const reading = await store.read(key);
    await s3.stop();
    const calls = [
      store.check(key, false),
      store.read(key),
      store.remove(key),
      put(store, bytes),
      store.dropAbandoned(),
    ];
    const outcomes = await Promise.allSettled(calls);
    await s3.start();
    for (const outcome of outcomes)
      expect(outcome).toMatchObject({
        reason: { code: "unavailable", message: expect.stringMatching(/cannot be reached/) },
      });
    expect(sha256(await buffer(reading))).toBe(key);
  });

  test("nor is a bucket that has lost its label", async () => {
    const { store, prefix } = await open();
    await store.writeLabel("mine", false);
    expect(await store.check(sha256("absent"), false)).toBe("missing");
    await s3.client.send(new DeleteObjectCommand({ Bucket: "creel", Key: `${prefix}creel-cluster.json` }));
    await expect(store.check(sha256("absent"), false)).rejects.toMatchObject({ code: "unavailable" });
  });
});

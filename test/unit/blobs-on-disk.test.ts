import { readdirSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { DiskBlobs } from "../../src/storage/blobs/disk.ts";
import { blobStoreSuite, put } from "../support/blob-store-suite.ts";
import { newSandbox } from "../support/processes.ts";

blobStoreSuite(async () => {
  const box = newSandbox();
  const reopen = async () => new DiskBlobs(box.dir);
  return {
    store: await reopen(),
    reopen,
    write: async (path, bytes) => void box.write(path, bytes),
    contents: async () =>
      readdirSync(box.dir, { recursive: true, encoding: "utf8" }).filter((path) => statSync(box.path(path)).isFile()),
  };
});

test("an upload is not kept before the folder that another has just made for it is on the disk", async () => {
  const { dir } = newSandbox();
  const store = new DiskBlobs(dir);
  const handle = await open(dir);
  await handle.close();
  let endSync: (() => void) | undefined;
  const sync = vi.spyOn(Object.getPrototypeOf(handle), "sync").mockResolvedValue(undefined);
  onTestFinished(() => sync.mockRestore());
  sync.mockImplementationOnce(
    () =>
      new Promise((resolve) => {
        endSync = resolve;
      }),
  );
  const first = put(store, Buffer.from("same"));
  await vi.waitUntil(() => endSync, { timeout: 20_000 });
  const kept = vi.fn();
  const second = put(store, Buffer.from("same")).then(kept);
  // Time enough for the second, and these two belong in other folders.
  for (const text of ["one", "two"]) await put(store, Buffer.from(text));
  expect(kept).not.toHaveBeenCalled();
  endSync();
  await second;
  expect(kept).toHaveBeenCalledWith(await first);
});

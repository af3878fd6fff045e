import { readdirSync, statSync } from "node:fs";
import { DiskBlobs } from "../../src/storage/blobs/disk.ts";
import { blobStoreSuite } from "../support/blob-store-suite.ts";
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

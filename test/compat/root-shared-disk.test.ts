import { mkdirSync } from "node:fs";
import { sharedDiskSuite } from "../support/shared-disk.ts";
import { smallDisk } from "./support/small-disk.ts";

sharedDiskSuite(async (box) => {
  mkdirSync(box.path("data/server"), { recursive: true, mode: 0o700 });
  return smallDisk(box.path("data/server/blobs"));
});

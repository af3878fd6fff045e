import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";

// Loaded into a server, so that its blobs seem to have a disk of 16 MiB. A real one needs root.

const [bsize, blocks] = [4096, 4096];
const { statfsSync } = fs;

fs.statfsSync = (path) => {
  if (!path.endsWith("/blobs")) return statfsSync(path);
  let bavail = blocks;
  for (const name of fs.readdirSync(path, { recursive: true })) {
    const found = fs.statSync(join(path, name), { throwIfNoEntry: false });
    if (found?.isFile()) bavail -= Math.ceil(found.size / bsize);
  }
  return { bsize, blocks, bavail };
};
syncBuiltinESMExports();

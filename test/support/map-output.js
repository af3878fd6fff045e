import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { crc32 } from "node:zlib";

// MapReduce's side of the shuffle. Plain JavaScript, so that the benchmarks can use it without a loader.

const sized = (text) => Buffer.concat([Buffer.of(text.length), Buffer.from(text)]);

/** The service data with which an AM starts a task. */
export const jobToken = (key) => Buffer.concat(["job", key, "mapreduce.job", ""].map(sized));

export const sign = (key, text) => createHmac("sha1", key).update(text).digest("base64");

/** A record for each `[offset, length]`. The raw length is made to differ. */
export function indexOf(records) {
  const index = Buffer.alloc(records.length * 24 + 8);
  for (const [reduce, [offset, length]] of records.entries())
    for (const [at, value] of [offset, length + 1000, length].entries())
      index.writeBigInt64BE(BigInt(value), reduce * 24 + at * 8);
  index.writeBigInt64BE(BigInt(crc32(index.subarray(0, -8))), index.length - 8);
  return index;
}

/** Writes one map's two files, with a part for each reducer. */
export function writeMapOutput([indexDisk, dataDisk = indexDisk], map, parts) {
  const [index, data] = [indexDisk, dataDisk].map((disk) => join(disk, "output", map));
  for (const folder of [index, data]) mkdirSync(folder, { recursive: true });
  const offsetOf = (reduce) => parts.slice(0, reduce).reduce((sum, part) => sum + part.length, 0);
  writeFileSync(join(index, "file.out.index"), indexOf(parts.map((part, reduce) => [offsetOf(reduce), part.length])));
  writeFileSync(join(data, "file.out"), Buffer.concat(parts.map((part) => Buffer.from(part))));
}

export const mapOutputPath = (appId, reduce, maps) =>
  `/mapOutput?job=${appId.replace("application", "job")}&reduce=${reduce}&map=${maps}`;

/** Resolves when the reply's headers have come. */
export async function fetchMapOutput(port, path, key, { headers = {}, ...more } = {}) {
  const usual = { name: "mapreduce", version: "1.0.0", UrlHash: sign(key, `${port}${path}`) };
  const sent = request({ host: "127.0.0.1", port, path, agent: false, headers: { ...usual, ...headers }, ...more });
  return (await once(sent.end(), "response"))[0];
}

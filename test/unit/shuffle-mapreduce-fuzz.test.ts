import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { findPartition } from "../../src/agent/hadoop/shuffle/mapreduce/map-output.ts";
import { readFetchRequest, ShuffleRefusal } from "../../src/agent/hadoop/shuffle/mapreduce/request.ts";
import { ShuffleApps } from "../../src/agent/hadoop/shuffle/shuffle-apps.ts";
import { indexOf, mapOutputPath, sign, writeMapOutput } from "../support/map-output.js";
import { newSandbox } from "../support/processes.ts";

const seed = 20_270_101;
const [appId, key, port] = ["application_17_0004", "the key", 4000];
const url = mapOutputPath(appId, 3, "m0,m1");
const piece = fc.oneof(
  fc.string({ unit: "binary", maxLength: 4 }),
  fc.constantFrom("&", "=", "%", "%00", "?", ",", "&job=", "&map=..", "&reduce=-", "9".repeat(30)),
);
const damaged = fc
  .array(fc.tuple(fc.nat(url.length), fc.nat(5), piece), { minLength: 1, maxLength: 3 })
  .map((edits) => edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), url));

function read(path: string, signed: string) {
  const headers = { name: "mapreduce", version: "1.0.0", urlhash: sign(key, `${port}${signed}`) };
  try {
    return readFetchRequest({ method: "GET", url: path, headers }, port, (id) =>
      id === appId ? Buffer.from(key) : undefined,
    );
  } catch (error) {
    if (!(error instanceof ShuffleRefusal)) throw error;
    expect(error.status).toBeOneOf([400, 401]);
  }
}

test("no changed request passes with the hash of the first, and one that is signed anew is refused or names its own job", () => {
  expect(read(url, url)).toMatchObject({ appId, reduce: 3, maps: ["m0", "m1"] });
  const property = fc.property(damaged, (path) => {
    if (path !== url) expect(read(path, url)).toBeUndefined();
    const wanted = read(path, path);
    if (wanted) expect([wanted.appId, Number.isSafeInteger(wanted.reduce)]).toEqual([appId, true]);
  });
  fc.assert(property, { seed, numRuns: 3000 });
});

test.each([1, 5000])("an index of zeros does not pass for %i empty partitions", async (reducers) => {
  const box = newSandbox();
  const folder = box.path("app");
  writeMapOutput([folder], "m", Array(reducers).fill(""));
  const apps = new ShuffleApps(box.dir, { of: () => [folder] }, { async remove() {} });
  expect(await findPartition(apps, appId, "m", 0)).toMatchObject({ length: 0 });
  writeFileSync(`${folder}/output/m/file.out.index`, Buffer.alloc(reducers * 24 + 8));
  await expect(findPartition(apps, appId, "m", 0)).rejects.toMatchObject({ status: 500 });
});

test("whatever an index says, a partition lies inside its map's own file", async () => {
  const box = newSandbox();
  const folder = box.path("app");
  writeMapOutput([folder], "m", ["0123456789"]);
  const apps = new ShuffleApps(box.dir, { of: () => [folder] }, { async remove() {} });
  const number = fc.oneof(fc.integer({ min: -2, max: 12 }), fc.constantFrom(2 ** 53, 2 ** 62, -(2 ** 62)));
  const index = fc.oneof(
    fc.array(fc.tuple(number, number), { maxLength: 3 }).map(indexOf),
    fc.uint8Array({ maxLength: 60 }),
  );
  let served = 0;
  const property = fc.asyncProperty(index, fc.integer({ min: -1, max: 2 }), async (bytes, reduce) => {
    writeFileSync(`${folder}/output/m/file.out.index`, bytes);
    const found = await findPartition(apps, appId, "m", reduce).catch((error) => void expect(error.status).toBe(500));
    if (!found) return;
    served++;
    expect(Math.min(found.offset, found.length, 10 - found.offset - found.length)).toBeGreaterThanOrEqual(0);
  });
  await fc.assert(property, { seed, numRuns: 500 });
  expect(served).toBeGreaterThan(0);
});

import { readdirSync, symlinkSync } from "node:fs";
import { text } from "node:stream/consumers";
import { pino } from "pino";
import { afterEach, expect, test, vi } from "vitest";
import { Localiser } from "../../src/agent/files/localiser.ts";
import { NodeCache } from "../../src/agent/files/node-cache.ts";
import { accessTo } from "../../src/agent/link/server-access.ts";
import { bodyOf, requestExternal } from "../../src/system/http/download.ts";
import { retryAfterMsIn, TransientFault } from "../../src/system/http/retries.ts";
import { blocksOf, flakyFile } from "../support/flaky-file.ts";
import { newSandbox } from "../support/processes.ts";
import { useEnvironment } from "../support/proxy.ts";
import { deadAddress, scriptedServer } from "../support/scripted-server.ts";

/** Pauses take no time, but the monotonic clock counts them. */
const pauses = vi.hoisted(() => [] as number[]);
vi.mock("node:timers/promises", async (original) => ({
  ...(await original()),
  setTimeout: async (ms: number) => void pauses.push(ms),
}));
const waitedMs = () => pauses.reduce((sum, ms) => sum + ms, 0);
afterEach(() => {
  pauses.length = 0;
  vi.restoreAllMocks();
});

const { signal } = new AbortController();

function node(serverUrl = "") {
  useEnvironment({});
  vi.spyOn(performance, "now").mockImplementation(waitedMs);
  const [box, log] = [newSandbox(), pino({ level: "silent" })];
  const cache = new NodeCache(box.dir, "boot", 1e9, log);
  const localiser = new Localiser(cache, accessTo(serverUrl), log);
  const fetch = (url?: string) => {
    const source = url ? { kind: "http", url, modifiedAt: null } : { kind: "cache", key: "0".repeat(64) };
    const file = { path: "f", source, unpack: { kind: "none" }, sha256: null };
    const order = { id: "c", appId: "a", user: "ana", launch: { command: { kind: "shell" }, files: [file] } };
    return localiser.localise(order, { reader: [] }, { secrets: {}, hdfs: {} }, box.path("work"), signal, signal).then(
      () => undefined,
      (error) => error,
    );
  };
  return { cache, fetch, copies: () => readdirSync(box.path("cache")) };
}

test.each([
  ["ECONNREFUSED", async () => (await deadAddress()).replace("127.0.0.1", "localhost")],
  ["ENOTFOUND", async () => "http://unknown.test"],
  ["answered 503", async () => (await scriptedServer(() => ({ status: 503 }))).url],
  [
    "cut short",
    async () => (await scriptedServer(flakyFile("half", { cuts: Array(99).fill(1e-5), hasRanges: false }).answer)).url,
  ],
])("a fault that stays (%s) is given up after two minutes of growing pauses", async (cause, start) => {
  const { fetch, copies } = node();
  const { message } = await fetch(`${(await start()).replace("//", "//ana:hush@")}/f?sig=hush`);
  expect(message).toMatch(new RegExp(`^could not get "f" from .*${cause}.* \\(tried for 1[23]\\d s\\)$`));
  expect(message).not.toContain("hush");
  expect(pauses[0]).toBeLessThanOrEqual(250);
  expect(pauses.at(-1)).toBeGreaterThan(4000);
  expect(Math.max(...pauses)).toBeLessThanOrEqual(10_000);
  expect(copies()).toEqual([]);
});

test("the two minutes start again whenever the download gets further", async () => {
  const file = flakyFile(blocksOf("abcde"), { cuts: [1, 1, 1, 1] });
  const busy = { status: 503, headers: { "retry-after": 100 } };
  const web = await scriptedServer((request, response, count) => (count % 2 ? file.answer(request, response) : busy));
  expect(await node().fetch(web.url)).toBeUndefined();
  expect(waitedMs()).toBeGreaterThan(400_000);
});

test("a server that asks for an hour's pause is not waited for", async () => {
  const web = await scriptedServer(() => ({ status: 429, headers: { "retry-after": 3600 } }));
  expect((await node().fetch(web.url)).message).toMatch(/answered 429, and asks for a pause of 3600 s/);
  expect(pauses).toEqual([]);
});

test("Retry-After's date is measured on the server's own clock", () => {
  const date = "Sun, 06 Nov 1994 08:49:37 GMT";
  expect(retryAfterMsIn({ date, "retry-after": "Sun, 06 Nov 1994 08:50:07 GMT" })).toBe(30_000);
  for (const asked of ["Sun, 06 Nov 1994 08:00:00 GMT", "soon", ""])
    expect(retryAfterMsIn({ date, "retry-after": asked })).toBe(0);
});

test.each([
  ["before its answer", () => {}],
  ["in its answer", (_, response) => void response.write("some")],
])("a server that stalls %s is a passing fault", async (_, answer) => {
  const { url } = await scriptedServer(answer);
  const read = requestExternal(url, signal, { silenceMs: 200 }).then(({ response }) => text(bodyOf(response)));
  await expect(read).rejects.toBeInstanceOf(TransientFault);
});

test.each([
  ["ENOSPC", "/dev/full", "a URL"],
  ["ENOSPC", "/dev/full", "the server"],
  ["ENOENT", "absent/file", "a URL"],
])("%s in writing to %s from %s keeps its code, is not waited out, and leaves nothing", async (code, target, from) => {
  let isClosed = false;
  const web = await scriptedServer(
    (_, response) => void response.on("close", () => (isClosed = true)).write("more to come"),
  );
  const { cache, fetch, copies } = node(web.url);
  const folder = cache.newFolder();
  symlinkSync(target, `${folder}/download`);
  cache.newFolder = () => folder;
  expect(await fetch(from === "a URL" ? web.url : undefined)).toMatchObject({ code });
  await expect.poll(() => isClosed, { timeout: 30_000 }).toBe(true);
  expect([pauses, copies()]).toEqual([[], []]);
});

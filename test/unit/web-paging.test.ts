import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { searchLog } from "../../src/protocols/native/log-search.ts";
import { pageOfApps } from "../../src/server/apps/app-search.ts";
import { around, earlier, follow, later, legible, tail } from "../../src/web/logs/excerpt.ts";

async function searchAll(log: Buffer, text: string, { chunk = 65_536, limit = 100, mostBytes = 1e9 } = {}) {
  const found = [];
  for (let offset = 0; offset !== null; ) {
    const starts = Array.from({ length: Math.ceil((log.length - offset) / chunk) }, (_, n) => offset + n * chunk);
    const chunks = Readable.from(starts.map((start) => log.subarray(start, start + chunk)));
    const { matches, next } = await searchLog(chunks, { text, offset, limit, mostBytes });
    found.push(...matches);
    offset = next;
  }
  return found;
}

test("a search finds each matching line once, however the log is cut into chunks and requests", async () => {
  const words = (letters, options) => fc.string({ unit: fc.constantFrom(...letters), ...options });
  const cuts = fc.record({
    chunk: fc.nat(8).map((n) => n + 1),
    limit: fc.constantFrom(1, 2, 9),
    mostBytes: fc.constantFrom(1, 20),
  });
  const property = fc.asyncProperty(
    words("aAö.🐟\n", { maxLength: 35, size: "max" }),
    words("aö.", { minLength: 1, maxLength: 2 }),
    cuts,
    async (log, text, options) => {
      const bytes = Buffer.from(log);
      const found = await searchAll(bytes, text, options);
      expect(found.map(({ line }) => line)).toEqual(
        log.split("\n").filter((line) => line.toLowerCase().includes(text)),
      );
      for (const { offset } of found)
        expect(bytes.subarray(offset).toString().toLowerCase().startsWith(text)).toBe(true);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  ["ERROR: red", "\x1b[1mERROR:\x1b[0m \x1b[31mred\x1b[0m", 4],
  ["échec", "un Échec", 3],
  ["ÉCHEC", "un e\u0301chec", 3],
  ["31m", "\x1b[31mred", undefined],
  ["title", "\x1b]0;title\x07title", 10],
])("a search for %j sees what the page shows of %j", async (text, line, offset) => {
  expect((await searchAll(Buffer.from(`${line}\n`), text))[0]?.offset).toBe(offset);
});

test("a match is found across the pieces of an endless line", async () => {
  for (let offset = 126_968; offset < 126_978; offset++) {
    const log = Buffer.from(`${"x".repeat(offset)}needle${"x".repeat(200_000)}`);
    const line = expect.stringMatching(/^x{0,160}needlex{0,160}$/);
    expect(await searchAll(log, "needle", { mostBytes: 1 })).toEqual([{ offset, line }]);
  }
});

const reader = (log: Buffer) => async (offset, length) => log.subarray(offset, offset + length);

test.each([
  ["ordinary lines", Array.from({ length: 9000 }, (_, n) => `line ${n} ${"größe ".repeat(n % 40)}\n`).join("")],
  ["tiny lines", "x\n".repeat(9000)],
  ["one endless line", "größe🐟".repeat(100_000)],
])("stepping through a log of %s shows all of it, a little at a time", async (_, text) => {
  const log = Buffer.from(text);
  const read = reader(log);
  const check = (lines) => {
    expect(lines.length).toBeLessThanOrEqual(2000);
    expect(lines.at(-1).end - lines[0].offset).toBeLessThanOrEqual(512 * 1024);
    const shown = lines.map((line) => line.text).join("");
    expect(shown === log.subarray(lines[0].offset, lines.at(-1).end).toString().replaceAll("\n", "")).toBe(true);
    expect(shown.indexOf("\ufffd")).toBe(-1);
    return lines;
  };
  let lines = check(await tail(read, log.length));
  expect(lines.at(-1).end).toBe(log.length);
  while (lines[0].offset > 0) lines = check(await earlier(read, lines));
  while (lines.at(-1).end < log.length) lines = check(await later(read, lines));
  for (const at of [0, 9001, log.length - 1])
    expect((await around(read, at, log.length)).filter(({ offset, end }) => offset <= at && at < end)).toHaveLength(1);
});

test("following mends a line that was cut, even within a character, and skips a flood", async () => {
  const log = Buffer.from(`one\ngröße\n${"flood\n".repeat(100_000)}last\n`);
  let lines = [];
  for (const size of [0, 2, 7, 12]) lines = await follow(reader(log.subarray(0, size)), lines, size);
  expect(lines.map(({ text }) => text)).toEqual(["one", "größe"]);
  lines = await follow(reader(log), lines, log.length);
  expect([lines.length, lines.at(-1).text]).toEqual([500, "last"]);
});

test("a terminal's escapes are dropped, and hidden characters are spelled out", () => {
  expect(legible("\x1b[1;31mred\x1b[0m\x1b]0;title\x07\t\0 \u202e 1%\r2%\r\n")).toBe("red\t\\u{0} \\u{202e} 1%\n2%");
});

test("a search of a long history looks at a stretch at a time, and misses nothing", async () => {
  const serials = [90_000, 80_001, 80_000, 79_999, 5];
  const list = async ({ beforeSerial = 1e9, fromSerial = 0, limit }) => {
    const found = serials.filter((serial) => serial < beforeSerial && serial >= fromSerial);
    return found.slice(0, limit).map((serial) => ({ serial }));
  };
  const pages = [];
  for (let page = { next: 1e9 }; page.next !== undefined; ) {
    page = await pageOfApps({ list }, { search: "x", beforeSerial: page.next, limit: 50 });
    pages.push(page.apps.map(({ serial }) => serial));
  }
  expect(pages).toEqual([[90_000, 80_001], [80_000, 79_999], [5]]);
});

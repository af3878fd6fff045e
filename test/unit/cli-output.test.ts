import fc from "fast-check";
import { expect, test } from "vitest";
import { describeFailure } from "../../src/cli/failure.ts";
import { LineSplitter } from "../../src/cli/logs/printer.ts";
import { TerminalFilter } from "../../src/cli/logs/terminal-filter.ts";
import { table, widthOf } from "../../src/cli/output/table.ts";
import { exitCodeOf } from "../../src/cli/run/outcome.ts";
import { CreelError } from "../../src/client/errors.ts";

const seeded = { seed: 1, numRuns: 200 };
const columns = [
  { title: "NAME", cell: (row) => row, narrow: "cut" },
  { title: "STATE", cell: () => "running" },
  { title: "QUEUE", cell: () => "default", narrow: "drop" },
];

test("a table lines up wide and combining characters", () => {
  expect(table(["日本", "e\u0301", ""], columns, 80)).toEqual([
    "NAME  STATE    QUEUE",
    "日本  running  default",
    "e\u0301     running  default",
    "-     running  default",
  ]);
});

test.each([
  ["größe Ελ яж", 11],
  ["❤️", 2],
  ["👍🏽", 2],
  ["🇩🇪", 2],
])("%s takes %i cells", (text, cells) => {
  expect(widthOf(text)).toBe(cells);
});

test("a narrow table cuts cells before it drops columns", () => {
  const name = "abcdefghijklmnopqrstuvwxyz";
  expect(table([name], columns, 30)[1]).toBe("abcdefghijk…  running  default");
  expect(table([name], columns, 24)[1]).toBe("abcdefghijklmn…  running");
});

test("any text fits a table, and none of it can steer a terminal", () => {
  const property = fc.property(
    fc.array(fc.string({ unit: "binary" })),
    fc.integer({ min: 19, max: 90 }),
    (rows, room) => {
      for (const line of table(rows, columns, room)) {
        expect(widthOf(line)).toBeLessThanOrEqual(room);
        expect(line).not.toMatch(/[\p{Cc}\p{Cf}]/u);
      }
    },
  );
  fc.assert(property, seeded);
});

test("lines are the same however their bytes were cut", () => {
  const chunk = fc.array(fc.constantFrom(0x0a, 0x0d, 0x61, 0xc3, 0)).map((bytes) => Buffer.from(bytes));
  const property = fc.property(fc.array(chunk), (chunks) => {
    const splitter = new LineSplitter();
    const lines = [...chunks.flatMap((bytes) => splitter.split(bytes)), ...splitter.rest()];
    const expected = Buffer.concat(chunks).toString("latin1").split("\n");
    if (expected.at(-1) === "") expected.pop();
    expect(lines.map((line) => line.toString("latin1"))).toEqual(expected);
  });
  fc.assert(property, seeded);
});

test("a line with no end is not held without bound", () => {
  const splitter = new LineSplitter();
  const sizes = [1, 2, 3].flatMap(() => splitter.split(Buffer.alloc(600_000)).map((line) => line.length));
  expect(sizes).toEqual([1_200_000]);
});

test.each([
  [0, 1],
  [null, 125],
])("a failed job whose instance's code is %s exits with %i", (exitCode, expected) => {
  expect(exitCodeOf({ state: "failed", reason: "instanceFailed", exitCode })).toBe(expected);
});

test("a table fits a terminal that is too narrow even for the columns that must stay", () => {
  expect(table(["a-long-name"], columns, 15)).toEqual(["NAME        ST…", "a-long-na…  ru…"]);
});

test.each([
  [true, "\x1b[1;31mé\r\x1b[K\\u{1b}]52;c;eA==\\u{7}\\u{9b}2J\t\\u{1b}[2J\n\\u{1b}[\x1b[0m"],
  [false, "é\r\x1b[K\\u{1b}]52;c;eA==\\u{7}\\u{9b}2J\t\\u{1b}[2J\n\\u{1b}["],
])("a log keeps its colours (%s) and no other escape, however its bytes were cut", (keepsColour, expected) => {
  const bytes = Buffer.from("\x1b[1;31mé\r\x1b[K\x1b]52;c;eA==\x07\u009b2J\t\x1b[2J\n\x1b[");
  for (let cut = 0; cut <= bytes.length; cut++) {
    const filter = new TerminalFilter(keepsColour);
    const parts = [filter.pass(bytes.subarray(0, cut)), filter.pass(bytes.subarray(cut)), filter.rest()];
    expect(parts.join("")).toBe(expected);
  }
});

test("a log that broke off is not blamed on the address", () => {
  const error = new CreelError("unreachable", "stdout of c broke off", { cause: { code: "ECONNRESET" } });
  expect(describeFailure(error)).toBe("stdout of c broke off; the server's log may say why");
});

import { expect, test } from "vitest";
import { parseRowsFile } from "../../src/config/job/rows-file.ts";

const read = (content: string | Buffer, name = "p.csv") => parseRowsFile(name, Buffer.from(content));
const clean = {
  columns: ["rate", "note"],
  rows: [
    ["0.10", "a, b"],
    ["007", "é $(x)"],
  ],
};

test.each([
  ["commas", 'rate,note\n0.10,"a, b"\n007,é $(x)\n'],
  ["semicolons, a byte-order mark and CRLF", "\ufeffrate;note\r\n0.10;a, b\r\n007;é $(x)"],
  ["tabs in UTF-16", Buffer.from("\ufeffrate\tnote\r\n0.10\ta, b\r\n007\té $(x)\r\n", "utf16le")],
  ["old Mac line ends and a spaced header", '"rate",note \r0.10,"a, b"\r007,é $(x)\r'],
  ["empty rows and columns", ";;;\n;rate;note;\n\n;0.10;a, b;\n;;;\n;007;é $(x);\n \n"],
  ["a space after each comma", '"rate", "note"\n0.10, "a, b"\n007, é $(x)\n'],
  ["a title", 'Sweep\n\nrate,note\n0.10,"a, b"\n007,é $(x)\n'],
  ["a title with a comma in a padded row", "Rates, March;\nrate;note\n0.10;a, b\n007;é $(x)\n"],
  ["Excel's line for the separator", "sep=|\r\nrate|note\r\n0.10|a, b\r\n007|é $(x)\r\n"],
  ["JSON Lines", '{"rate": 0.10, "note": "a, b"}\r\n\n{"note": "é $(x)", "rate": "007"}'],
])("a file with %s reads as a clean one", (_, content) => {
  expect(read(content)).toEqual(clean);
});

test("values stay exactly as they are written", () => {
  expect(read('a,b\r\n"x\r\ny"," ""q"" "\r\n 5" disk,\r\n').rows).toEqual([
    ["x\r\ny", ' "q" '],
    [' 5" disk', ""],
  ]);
  expect(read('{"a": 12345678901234567890, "b": null, "c": true, "d": "-1e3"}').rows).toEqual([
    ["12345678901234567890", "", "true", "-1e3"],
  ]);
  expect(read("name\nresnet\nvit;large").rows).toEqual([["resnet"], ["vit;large"]]);
  expect(read("name\nadam\nsgd\n")).toEqual({ columns: ["name"], rows: [["adam"], ["sgd"]] });
});

test.each([
  ["", /p.csv: has no rows/],
  ["a,b\n", /has no rows/],
  ["PATTERN\nfoo|bar\nbaz|qux", /p.csv:2: may be a header below a title, or a value that holds "\|"/],
  ["learning rate,b\n1,2", /p.csv:1: the column "learning rate" cannot be a variable/],
  ["0.1,2\n0.2,3", /p.csv:1: the column "0.1" cannot be a variable/],
  ["\na,a\n1,2", /p.csv:2: the column "a" is there twice/],
  ["a,CREEL_INDEX\n1,2", /Creel sets this variable/],
  ["a,RANDOM\n1,2", /bash sets it itself/],
  ['a,b\n"1\n",2\n3\n', /p.csv:4: has 1 value, and the header has 2 columns/],
  ["a\n0,1\n", /p.csv:2: has 2 values, and the header has 1 column; put a value that holds "," in double quotes/],
  ["a,,b\n1,2,3", /p.csv:2: column 2 has a value, and no name/],
  ['a,b\n1,2\n"3,4\n5,6', /p.csv:3: has a double quote that is not closed/],
  ["a,b;c\n1,2;3", /p.csv:1: the column .* cannot be a variable/],
  ['{"a": 1}\n{"b": 2}', /p.csv:2: has "b", unlike the first line/],
  ['{"a": [1]}', /p.csv:1: "a" is a list or a map/],
  ['{"a": 1}\n{"a": 01}', /p.csv:2: is not one JSON object/],
  [Buffer.from("a\ncaf\xe9", "latin1"), /UTF-8/],
  ["PK\x03\x04", /save its sheet as CSV/],
])("%j is refused", (content, message) => {
  expect(() => read(content)).toThrow(message);
});

test("a file of too many rows is refused", () => {
  expect(() => read(`a\n${"1\n".repeat(100_001)}`)).toThrow(/more than 100000 rows/);
});

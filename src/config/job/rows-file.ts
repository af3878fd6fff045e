import Papa from "papaparse";
import type { Rows } from "../../model/application.ts";
import { invalid } from "../../model/errors.ts";
import { envNamePattern } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { messageOf } from "../../util/errors.ts";
import { decodeText } from "../../util/text.ts";
import { plural, quote } from "../../util/wording.ts";
import { problemWithColumn, problemWithSize } from "./job-rows.ts";

interface Line {
  number: number;
  cells: string[];
}

const separators = [",", ";", "\t", "|"];
/** A file may mix its line ends, and those within a value are the value's own. */
const quotedOrLineEnd = /(?<=^|[\r\n,;\t|] ?)("[^"]*(?:""[^"]*)*")|\r\n?/g;
/** A header is looked for among so many lines that are not empty. */
const mostTitleLines = 5;

const isBlank = (cell: string): boolean => cell.trim() === "";
const filled = ({ cells }: Line): string[] => cells.filter((cell) => !isBlank(cell));
const isName = (cell: string): boolean => envNamePattern.test(cell.trim());
/** It could be the header of a single column. */
const isLoneName = ({ cells }: Line): boolean => cells.length === 1 && cells.every(isName);

/** Reads the file of `each`: CSV or TSV as spreadsheets save them, or JSON Lines. Values stay exactly as they are written. */
export function parseRowsFile(name: string, bytes: Uint8Array): Rows {
  const refuse = (problem: string, line?: number): Error => invalid(`${name}${line ? `:${line}` : ""}: ${problem}`);
  if (Buffer.from(bytes.subarray(0, 2)).toString() === "PK" && bytes[2] === 3)
    throw refuse("is a workbook or another zip; save its sheet as CSV");
  let text: string;
  try {
    text = decodeText(bytes);
  } catch (error) {
    throw refuse(messageOf(error));
  }
  if (/^\s*\[/.test(text) && /\.json/i.test(name)) throw refuse("is one JSON list; write one object on each line");
  const isJson = /^\s*\{/.test(text) || /\.(jsonl|ndjson)$/i.test(name);
  const table = isJson ? readJsonLines(text, refuse) : readDelimited(text, refuse);
  const problem = problemWithSize(table);
  if (problem) throw refuse(problem);
  if (Buffer.byteLength(JSON.stringify(table)) > limits.rowsBytes)
    throw refuse(`has more than ${formatBytes(limits.rowsBytes)} of values; put long ones in a file of the job's`);
  return table;
}

type Refuse = (problem: string, line?: number) => Error;

function checkedColumns(names: string[], line: number, refuse: Refuse): string[] {
  for (const [index, name] of names.slice(0, limits.columns + 1).entries()) {
    const problem = problemWithColumn(name, names.slice(0, index));
    if (problem) throw refuse(`the column ${quote(name)} ${problem}`, line);
  }
  return names;
}

function readDelimited(whole: string, refuse: Refuse): Rows {
  // Excel's own way to name the separator. Its line stays, empty, so that the others keep their numbers.
  const [hint = "", named] = /^"?sep=(.)"?(?=[\r\n])/i.exec(whole) ?? [];
  const text = whole.slice(hint.length).replace(quotedOrLineEnd, (_, quoted) => quoted ?? "\n");
  const headerWith = (separator: string): Line | undefined =>
    findHeader(splitLines(text, separator, mostTitleLines + 1));
  const { separator: mark, header } = (named ? [named] : separators)
    .map((separator) => ({ separator, header: headerWith(separator) }))
    .reduce((best, each) => (likelihood(each.header) > likelihood(best.header) ? each : best));
  if (!header) throw refuse("has no rows");
  const [top] = splitLines(text, mark, 1);
  if (top && isLoneName(top) && header.number === top.number + 1)
    throw refuse(
      `may be a header below a title, or a value that holds ${quote(mark)}; remove the title, or put the value in double quotes`,
      header.number,
    );
  // People who type a table put a space after each comma. The first lines have to agree on that.
  const spaced = splitLines(text, `${mark} `, 100).filter(({ number }) => number >= header.number);
  const isSpaced =
    header.cells.length > 1 && spaced.length > 1 && spaced.every(({ cells }) => cells.length === header.cells.length);
  const separator = isSpaced ? `${mark} ` : mark;
  if (isSpaced) header.cells = spaced[0]?.cells ?? [];

  const lines = splitLines(text, separator, limits.instances + mostTitleLines + 2, refuse).filter(
    ({ number }) => number > header.number,
  );
  const places = header.cells.flatMap((cell, place) => (isBlank(cell) ? [] : place));
  const columns = checkedColumns(
    filled(header).map((cell) => cell.trim()),
    header.number,
    refuse,
  );
  const [first, last] = [places[0] ?? 0, places.at(-1) ?? 0];
  const rows = lines.map(({ number, cells }) => {
    const stray = cells.findIndex(
      (cell, place) => !isBlank(cell) && (place > last || isBlank(header.cells[place] ?? "")),
    );
    if (stray >= 0 && stray < header.cells.length)
      throw refuse(`column ${stray + 1} has a value, and no name in the header`, number);
    if (stray >= 0 || cells.length <= last) {
      const advice = stray >= 0 ? `; put a value that holds ${quote(separator)} in double quotes` : "";
      throw refuse(
        `has ${plural(cells.length - first, "value")}, and the header has ${plural(columns.length, "column")}${advice}`,
        number,
      );
    }
    return places.map((place) => cells[place] as string);
  });
  return { columns, rows };
}

/** Several good names beat any number of cells, which a value with commas in a file with semicolons also yields. */
function likelihood(header: Line | undefined): number {
  const cells = header ? filled(header) : [];
  return cells.length > 1 && cells.every(isName) ? limits.rowsBytes + cells.length : cells.length;
}

/** Above a header of several columns, lines with one cell are a title. Above one of a single column that cannot be told. */
function findHeader(lines: Line[]): Line | undefined {
  const wide = lines.find((line) => filled(line).length > 1);
  const isBelowTitle = wide && filled(wide).filter(isName).length * 2 >= filled(wide).length;
  const [first, second] = lines;
  const isOneColumn = first && isLoneName(first) && second?.number === first.number + 1 && second !== wide;
  return isBelowTitle && !isOneColumn ? wide : first;
}

/** Leaves the empty ones out. Without `refuse`, it stops at bad quotes, which another separator may explain. */
function splitLines(text: string, delimiter: string, most: number, refuse?: Refuse): Line[] {
  const lines: Line[] = [];
  let [number, start] = [1, 0];
  Papa.parse<string[]>(text, {
    delimiter,
    newline: "\n",
    step({ data: cells, errors: [error], meta: { cursor } }, parser) {
      if (error && refuse) throw refuse("has a double quote that is not closed, or text after one that is", number);
      if (error || (!cells.every(isBlank) && lines.push({ number, cells }) === most)) parser.abort();
      number += text.slice(start, cursor).split("\n").length - 1;
      start = cursor;
    },
  });
  return lines;
}

function readJsonLines(text: string, refuse: Refuse): Rows {
  let columns: string[] | undefined;
  const rows = text.split(/\r\n?|\n/).flatMap((line, index) => {
    if (isBlank(line)) return [];
    const row = objectIn(line);
    if (!row) throw refuse("is not one JSON object", index + 1);
    const known = columns ?? checkedColumns(Object.keys(row), index + 1, refuse);
    columns = known;
    const odd =
      Object.keys(row).find((name) => !known.includes(name)) ?? known.find((name) => !Object.hasOwn(row, name));
    if (odd !== undefined)
      throw refuse(`${known.includes(odd) ? "lacks" : "has"} ${quote(odd)}, unlike the first line`, index + 1);
    const nested = known.find((name) => typeof row[name] === "object" && row[name] !== null);
    if (nested) throw refuse(`${quote(nested)} is a list or a map; put it in quotes, as text`, index + 1);
    return [known.map((name) => String(row[name] ?? ""))];
  });
  return { columns: columns ?? [], rows };
}

/** Numbers come as their text, since 0.10 and a long id would not survive as numbers. */
function objectIn(line: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(line);
    if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
    return JSON.parse(
      line.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.eE+-]*)/g, (token, number) => (number ? `"${number}"` : token)),
    );
  } catch {
    return undefined;
  }
}

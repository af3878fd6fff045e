/** The few lines of a log that are on the page. However large the log is, an excerpt is small and has no gap. */

import { terminalEscape } from "../../util/log-text.ts";

export interface Line {
  /** Its bytes are from `offset` up to, but not including, `end`. */
  offset: number;
  end: number;
  text: string;
}

export interface ReadBytes {
  (offset: number, length: number): Promise<Uint8Array>;
  /** The first byte that is kept, in a log that has rotated. */
  start?: number;
}

const stepBytes = 64 * 1024;
const stepLines = 500;
const most = { lines: 2000, bytes: 512 * 1024, lineBytes: 16 * 1024 };
const newline = 10;
const decoder = new TextDecoder();

const terminalEscapes = new RegExp(terminalEscape, "g");
const hidden = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** Colour codes are dropped, and whatever else would be hidden, or would reorder the text, is spelled out. */
export function legible(text: string): string {
  const plain = text
    .replace(terminalEscapes, "")
    .replace(/\r*\n?$/, "")
    .replace(/\r+/g, "\n");
  return plain.replace(hidden, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

const continuesCharacter = (byte = 0): boolean => (byte & 0xc0) === 0x80;

function linesOf(bytes: Uint8Array, offset: number): Line[] {
  const lines: Line[] = [];
  for (let from = 0, to = 0; from < bytes.length; from = to) {
    to = Math.min(bytes.indexOf(newline, from) + 1 || bytes.length, from + most.lineBytes);
    for (let extra = 0; extra < 3 && bytes[to - 1] !== newline && continuesCharacter(bytes[to]); extra++) to++;
    lines.push({ offset: offset + from, end: offset + to, text: legible(decoder.decode(bytes.subarray(from, to))) });
  }
  return lines;
}

/** Leaves out the first line if it may have begun earlier, unless it is the one that is wanted. */
async function linesBetween(read: ReadBytes, from: number, to: number, wanted = to - 1): Promise<Line[]> {
  const { start = 0 } = read;
  const offset = Math.max(start, from);
  const lines = to > offset ? linesOf(await read(offset, to - offset), offset) : [];
  return offset > start && (lines[0]?.end ?? 0) <= wanted ? lines.slice(1) : lines;
}

export async function tail(read: ReadBytes, size: number): Promise<Line[]> {
  return (await linesBetween(read, size - stepBytes, size)).slice(-stepLines);
}

export async function around(read: ReadBytes, wantedAt: number, size: number): Promise<Line[]> {
  const at = Math.max(read.start ?? 0, wantedAt);
  if (at >= size) return tail(read, size);
  const lines = await linesBetween(read, at - stepBytes / 2, Math.min(size, at + stepBytes / 2), at);
  const wanted = lines.findIndex(({ end }) => end > at);
  return lines
    .slice(Math.max(0, wanted - stepLines / 2), wanted + stepLines / 2)
    .filter(({ end }) => end < at + stepBytes / 2);
}

export async function earlier(read: ReadBytes, lines: readonly Line[]): Promise<Line[]> {
  const joined = [...(await tail(read, lines[0]?.offset ?? 0)), ...lines].slice(0, most.lines);
  return joined.filter(({ end }) => end - (joined[0]?.offset ?? 0) <= most.bytes);
}

/** The last line is read again, as it may have grown. One that the read itself has cut is left for the next step. */
export async function later(read: ReadBytes, lines: readonly Line[], limit = stepLines): Promise<Line[]> {
  const last = lines.at(-1)?.offset ?? 0;
  const from = Math.max(read.start ?? 0, last);
  const more = linesOf(await read(from, stepBytes), from)
    .filter(({ end }) => end < from + stepBytes)
    .slice(0, limit);
  const joined = [...(from === last ? lines.slice(0, -1) : []), ...more].slice(-most.lines);
  return joined.filter(({ offset }) => (joined.at(-1)?.end ?? 0) - offset <= most.bytes);
}

/** Keeps up with the end. What is written faster than anybody could read it is skipped. */
export async function follow(read: ReadBytes, lines: Line[], size: number): Promise<Line[]> {
  const last = lines.at(-1);
  if (last?.end === size) return lines;
  const isNear = last !== undefined && last.end < size && size - last.offset < stepBytes;
  return isNear ? later(read, lines, stepBytes) : tail(read, size);
}

import { callForBytes } from "../api.ts";
import type { ReadBytes } from "./excerpt.ts";

/** Reads one log file, of which the bytes before `start` are gone. */
export function readerOf(route: string, start: number, signal: AbortSignal): ReadBytes {
  const read: ReadBytes = async (offset, length) =>
    new Uint8Array(await (await callForBytes(route, { query: { offset, length }, signal })).arrayBuffer());
  return Object.assign(read, { start });
}

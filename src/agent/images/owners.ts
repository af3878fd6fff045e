import { readFileSync } from "node:fs";
import { unlessMissing } from "../../system/errors.ts";

export interface Owner {
  uid: number;
  gid: number;
}

/** Only root can give files to others. Any other agent keeps all of an image's files itself. */
export const mayChown = process.getuid?.() === 0;

/** An id that the agent's user namespace lacks can own nothing, so root stands in for it. */
function usableIdBy(mapFile: string): (id: number) => number {
  const map = unlessMissing(() => readFileSync(mapFile, "latin1")) ?? "0 0 4294967295";
  const ranges = map
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/).map(Number));
  return (id) =>
    Number.isInteger(id) && ranges.some(([first = 0, , count = 0]) => first <= id && id < first + count) ? id : 0;
}

export const usableUid = usableIdBy("/proc/self/uid_map");
export const usableGid = usableIdBy("/proc/self/gid_map");

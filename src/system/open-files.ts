import { readFileSync } from "node:fs";
import { unlessMissing } from "./errors.ts";

/** How many descriptors this process may have. */
export function mostOpenFiles(): number {
  const table = unlessMissing(() => readFileSync("/proc/self/limits", "latin1")) ?? "";
  return Number(/^Max open files +(\d+)/m.exec(table)?.[1] ?? Number.POSITIVE_INFINITY);
}

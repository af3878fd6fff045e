import type { z } from "zod";
import { ownValue } from "../../model/attributes.ts";
import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { meantBy } from "../../util/spelling.ts";
import { quote } from "../../util/wording.ts";
import { keysOf, type Path, type Shape, shapeAt, shapeOf } from "./shape.ts";

export interface Problem {
  path: Path;
  message: string;
}

/** Says where a path is in a file, such as `job.yaml line 3`. */
export type Locate = (path: Path) => string;

/** A URL that stands in the wrong place can be a secret, as a webhook's is, and messages end up in logs. */
const withoutAddress = (text: string): string => text.replace(/(https?:\/\/).+/is, "$1…");

function formatPath(path: Path): string {
  return path
    .map((key, depth) => {
      if (typeof key !== "string") return `[${String(key)}]`;
      return /^[\w-]{1,100}$/.test(key) ? `${depth > 0 ? "." : ""}${key}` : `[${quote(withoutAddress(key))}]`;
    })
    .join("");
}

export function refusal({ path, message }: Problem, locate?: Locate): Error {
  return invalid([locate?.(path), formatPath(path), message].filter(Boolean).join(": "));
}

/** Parses, or throws the one message that is most likely to name the user's mistake. */
export function check<Schema extends z.ZodType>(schema: Schema, value: unknown, locate?: Locate): z.output<Schema> {
  // zod would describe every bad item of a list, which takes hundreds of times the memory of the list itself.
  const longList = findLongList(value);
  if (longList)
    throw refusal({ path: longList, message: `has more than ${limits.listItems} items; remove some` }, locate);
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issues = result.error.issues.flatMap(intendedBranch);
  // A misspelt key also leaves the right one missing.
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? (issues[0] as z.core.$ZodIssue);
  throw refusal(explain(issue, shapeOf(schema), value), locate);
}

function findLongList(value: unknown, depth = 0): Path | undefined {
  if (typeof value !== "object" || value === null || depth > limits.nesting) return undefined;
  if (Array.isArray(value) && value.length > limits.listItems) return [];
  for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const path = findLongList(item, depth + 1);
    if (path) return [key, ...path];
  }
  return undefined;
}

/** Of a union's branches, the one that has the value's type says best what is wrong. */
function intendedBranch(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== "invalid_union") return [issue];
  const wrongType = ({ code, path }: z.core.$ZodIssue) =>
    path.length === 0 && (code === "invalid_type" || code === "invalid_value");
  const branch = issue.errors.find((issues) => !issues.some(wrongType));
  return branch?.flatMap((inner) => intendedBranch({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue];
}

function explain(issue: z.core.$ZodIssue, root: Shape, document: unknown): Problem {
  const { path, message } = issue;
  if (issue.code === "unrecognized_keys") {
    const key = issue.keys[0] as string;
    return { path: [...path, key], message: `unknown key; ${suggestKey(key, path.reduce(shapeAt, root))}` };
  }
  if (issue.code === "custom" || !message.startsWith("must ")) return { path, message };
  const value = path.reduce((parent, key) => ownValue(Object(parent), String(key)), document);
  if (value === undefined && path.length > 0) return { path, message: `is missing; it ${message}` };
  const quotedByMistake = typeof value === "string" && /^(-?\d+(\.\d+)?|true|false)$/.test(value);
  const hint = quotedByMistake && /number|true/.test(message) ? " (a number, true or false takes no quotes)" : "";
  return { path, message: `${message}, not ${describe(value)}${hint}` };
}

function suggestKey(key: string, shape: Shape): string {
  const valid = keysOf(shape);
  const inner = valid.flatMap((parent) => keysOf(shapeAt(shape, parent)).map((name) => ({ parent, name })));
  const misplaced = inner.find(({ name }) => name === key);
  if (misplaced) return `it belongs under "${misplaced.parent}"`;
  const meant = meantBy(key, [...valid, ...inner.map(({ name }) => name)]);
  if (!meant) return `the keys here are ${valid.join(", ")}`;
  const home = valid.includes(meant) ? undefined : inner.find(({ name }) => name === meant);
  return `did you mean "${meant}"${home ? ` under "${home.parent}"` : ""}?`;
}

function describe(value: unknown): string {
  if (value === null || value === undefined || value === "") return "empty";
  if (typeof value === "string") return quote(withoutAddress(value));
  if (Array.isArray(value)) return value.length === 0 ? "an empty list" : "a list";
  return typeof value === "object" ? "a map" : String(value);
}

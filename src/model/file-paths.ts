import { quote } from "../util/wording.ts";
import { cacheRoot } from "./cache.ts";
import { Rejection } from "./errors.ts";
import { FileConflict, InvalidPath } from "./file-store.ts";
import { limits } from "./limits.ts";

/** The names below the root. */
export type Path = readonly string[];

export const homesFolder = "user";
/** Where MapReduce stages each user's jobs, unless it is told otherwise. */
export const stagingFolder: Path = ["tmp", "hadoop-yarn", "staging"];
export const cacheFolder = cacheRoot.slice(1);

export function parsePath(text: string): Path {
  const wrong = (problem: string) => new InvalidPath(`the path ${quote(text)} ${problem}`);
  const names = text.split("/").filter((name) => name !== "");
  if (!text.startsWith("/")) throw wrong("must start with a slash");
  if (/[\p{Cc}\p{Cs}]/u.test(text)) throw wrong("may not hold a control character");
  if (names.includes(".") || names.includes("..")) throw wrong('may not hold "." or ".." as a name');
  if (names.some((name) => Buffer.byteLength(name) > limits.fileNameBytes))
    throw wrong(`has a name above the limit of ${limits.fileNameBytes} bytes`);
  if (names.length > limits.pathDepth) throw wrong(`is more than ${limits.pathDepth} names deep`);
  if (Buffer.byteLength(text) > limits.pathBytes) throw wrong(`is above the limit of ${limits.pathBytes} bytes`);
  return names;
}

export function showPath(path: Path): string {
  return `/${path.join("/")}`;
}

/** A path is within itself. */
export function isWithin(path: Path, folder: Path): boolean {
  return folder.every((name, index) => path[index] === name);
}

export function notThere(path: Path): Rejection {
  return new Rejection("notFound", `${showPath(path)} is not there`);
}

export function bytesLost(path: Path): Rejection {
  return new FileConflict(
    "impossible",
    `the server's copy of ${showPath(path)} is missing, or was damaged and has been set aside; write the file again`,
  );
}

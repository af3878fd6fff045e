import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Rejection } from "../../model/errors.ts";

export interface OwnFile {
  path: string;
  content: string | Buffer;
  mode: number;
  /** What every version of it that Creel has written contains. */
  mark: string;
}

/** All are checked first, so that a refusal leaves no folder that is half one cluster's and half another's. */
export function writeOwnFiles(files: OwnFile[]): void {
  files.forEach(requireReplaceable);
  files.forEach(replace);
}

/** An empty file is what a crash leaves, and holds nothing to lose. A link is the user's, wherever it leads. */
export function isReplaceable({ path, mark }: Pick<OwnFile, "path" | "mark">): boolean {
  const found = lstatSync(path, { throwIfNoEntry: false });
  return !found || (found.isFile() && (found.size === 0 || readFileSync(path).includes(mark)));
}

function requireReplaceable({ path, mark }: OwnFile): void {
  if (isReplaceable({ path, mark })) return;
  throw new Rejection(
    "conflict",
    `Creel did not write ${path}, and will not replace it; choose another folder with --dir, or move the file away`,
  );
}

/** A client that starts meanwhile reads the old file or the new one. */
function replace({ path, content, mode }: OwnFile): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = `${path}.${randomUUID()}`;
  try {
    writeFileSync(draft, content, { mode, flag: "wx" });
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

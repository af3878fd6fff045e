import { authorize, type FileRights } from "../../model/authorize.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { type Path, showPath } from "../../model/file-paths.ts";
import { sharedFolderAt } from "./shared-folders.ts";

export const access = { read: 4, write: 2, search: 1, list: 5, all: 7 } as const;

export function denied({ user }: Principal, what: string): Rejection {
  return new Rejection("forbidden", `Permission denied: user ${user} may not ${what}`);
}

export function requireRight(principal: Principal, wanted: number, file: FileRights, path: Path): void {
  if (authorize(principal, "file.access", { file, wanted })) return;
  const verb = wanted & access.write ? "write to" : wanted & access.read ? "read" : "enter";
  const rights = `belongs to ${file.owner} and has mode ${file.mode.toString(8)}`;
  throw denied(principal, `${verb} ${showPath(path)}, which ${rights}`);
}

/**
 * With tokens on, what arrives directly in /tmp or in a folder of users' folders, such as /user, is closed to others, and so is all below it. The request's mode
 * says nothing of the user's wish, since Hadoop's client always sends 644 or 755. One that lets others write is no
 * default, and Hive needs it for the scratch folder that it makes in /tmp.
 */
export function modeOnArrival({ role }: Principal, path: Path, mode: number): number {
  if (role === "anyone") return mode;
  const isInTmp = path.length === 2 && path[0] === "tmp";
  const isClosed = isInTmp ? !(mode & access.write) : sharedFolderAt(path.slice(0, -1))?.isByUser;
  return isClosed ? mode & ~0o077 : mode;
}

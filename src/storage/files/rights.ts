import { authorize, type FileRights } from "../../model/authorize.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { type Path, showPath } from "../../model/file-paths.ts";
import { defaultGroup, type FileAttributes } from "../../model/file-store.ts";
import type { Groups } from "../../model/groups.ts";
import { sharedFolderAt } from "./shared-folders.ts";

export const access = { read: 4, write: 2, search: 1, list: 5, all: 7 } as const;

export function denied({ user }: Principal, what: string): Rejection {
  return new Rejection("forbidden", `Permission denied: user ${user} may not ${what}`);
}

export function requireRight(
  principal: Principal,
  wanted: number,
  file: FileRights & { group_name?: string },
  path: Path,
): void {
  if (authorize(principal, "file.access", { file, wanted })) return;
  const verb = wanted & access.write ? "write to" : wanted & access.read ? "read" : "enter";
  const group = file.access_group ? ` and the group ${file.access_group},` : "";
  const isLabel = !file.access_group && principal.groups?.includes(file.group_name ?? "");
  const label = isLabel ? `; its group is only a label until it is set again with \`chgrp ${file.group_name}\`` : "";
  const rights = `belongs to ${file.owner}${group} and has mode ${file.mode.toString(8)}${label}`;
  throw denied(principal, `${verb} ${showPath(path)}, which ${rights}`);
}

/**
 * What a chgrp stores. As in HDFS, a user may choose only a group of their own. A label opens nothing, and is allowed
 * where it cannot be a slip for a real group, since programs that copy files copy their groups too.
 */
export function groupAttributes(principal: Principal, group: string, groups: Groups): FileAttributes {
  const isReal = Object.hasOwn(groups, group);
  const isPlainLabel = !isReal && (group === defaultGroup || Object.keys(groups).length === 0);
  if (!isPlainLabel && !authorize(principal, "file.chgrp", { group }))
    throw denied(principal, `give anything to the group ${group}, and is not a member of it`);
  return { group_name: group, access_group: isReal ? group : null };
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

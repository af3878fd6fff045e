import { homesFolder, isWithin, type Path, stagingFolder } from "../../model/file-paths.ts";

/** A folder that all users need. It belongs to the admin whoever makes it, or its first user could lock the others out. */
export interface SharedFolder {
  path: Path;
  mode: number;
  /** Each user may make the folder of their own name in it, and nothing else. */
  isByUser: boolean;
}

export const sharedOwner = "admin";

/** From the top down. */
const sharedFolders: SharedFolder[] = [
  { path: [homesFolder], mode: 0o755, isByUser: true },
  { path: stagingFolder.slice(0, -1), mode: 0o755, isByUser: false },
  { path: stagingFolder, mode: 0o1777, isByUser: true },
  { path: [...stagingFolder, "history"], mode: 0o755, isByUser: false },
  // MapReduce's AM fails if it has made this folder, and then can neither find nor set this mode.
  { path: [...stagingFolder, "history", "done_intermediate"], mode: 0o1777, isByUser: true },
];

/** The innermost one that is the path or holds it. */
export function sharedFolderAround(path: Path): SharedFolder | undefined {
  return sharedFolders.findLast((folder) => isWithin(path, folder.path));
}

export function sharedFolderAt(path: Path): SharedFolder | undefined {
  const folder = sharedFolderAround(path);
  return folder?.path.length === path.length ? folder : undefined;
}

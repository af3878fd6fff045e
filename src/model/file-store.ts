import { Rejection } from "./errors.ts";

/** A file in the file store, or a folder when it has no `sha256`. The members are named as the columns that store them. */
export interface FileRow {
  id: number;
  parent: number;
  name: string;
  sha256: string | null;
  size: number;
  owner: string;
  /** What is shown. It may be only a label: `supergroup`, or a name that was no group when it was given. */
  group_name: string;
  /** The group of creel.yaml whose members get the mode's middle digit. A label never becomes one by itself. */
  access_group?: string | null;
  mode: number;
  replication: number;
  block_size: number;
  modified_at: number;
  accessed_at: number;
}

/** What may be changed without touching a file's name or bytes. */
export type FileAttributes = Partial<
  Pick<FileRow, "owner" | "group_name" | "access_group" | "mode" | "replication" | "modified_at" | "accessed_at">
>;

export type ListedRow = FileRow & { children?: number };

export interface Listing {
  entries: ListedRow[];
  remaining: number;
}

export interface Totals {
  files: number;
  folders: number;
  bytes: number;
  /** Of a user's home: what it may hold, given the files that the user has elsewhere. */
  maxBytes?: number;
}

export interface NewFile {
  overwrite: boolean;
  makeParents: boolean;
  mode: number;
  replication: number;
  blockSize: number;
}

/** HDFS's name for the group of what nobody has given one. */
export const defaultGroup = "supergroup";

export const defaultBlockSize = 128 * 1024 ** 2;

export type Clash = "exists" | "parentIsFile" | "notEmpty" | "impossible";

/** A change that does not fit what the tree holds. Hadoop's clients act on the kind. */
export class FileConflict extends Rejection {
  readonly clash: Clash;

  constructor(clash: Clash, message: string) {
    super("conflict", message);
    this.clash = clash;
  }
}

export class InvalidPath extends Rejection {
  constructor(message: string) {
    super("invalid", message);
  }
}

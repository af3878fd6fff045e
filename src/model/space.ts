import { Rejection } from "./errors.ts";
import { formatBytes } from "./resources.ts";

/** What one user keeps on the server. Equal bytes count each time, although they are stored once. */
export interface UserSpace {
  /** These are in bytes. */
  files: number;
  outputs: number;
  logs: number;
  cache: number;
  /** The files, folders and blobs that hold the first three. */
  items: number;
}

/** The disk that holds the blobs. `free` is what uploads may still take. */
export interface DiskSpace {
  size: number;
  free: number;
}

export interface SpaceReport {
  /** Null with S3. */
  disk: DiskSpace | null;
  maxFileBytesPerUser: number | null;
  /** Those who keep the most come first. `available` is how much more of the disk each may have. */
  users: (UserSpace & { user: string; available: number | null })[];
  largestOutputs: { app: string; user: string; bytes: number }[];
}

/** The least that a file takes of a disk, with its row. Without it, a million empty files would count as nothing. */
export const itemBytes = 4096;

export function bytesOnDisk({ files, outputs, logs, cache, items }: UserSpace): number {
  return files + outputs + logs + cache + items * itemBytes;
}

/** The user has as much as they may, although others could still store something. */
export class QuotaExceeded extends Rejection {
  constructor(message: string) {
    super("diskFull", message);
  }
}

/** A change that adds nothing is always allowed, so that a user whose quota has been lowered can tidy up. */
export function requireFileQuota(user: string, owned: number, growth: number, maxBytes: number | null): void {
  if (maxBytes === null || growth <= 0 || owned + growth <= maxBytes) return;
  throw new QuotaExceeded(
    `the files of user ${user} would pass fileStore.maxPerUser, which is ${formatBytes(maxBytes)}; ` +
      `they have ${formatBytes(owned)} now. Delete some, as with \`hadoop fs -rm\`, or ask for a higher limit`,
  );
}

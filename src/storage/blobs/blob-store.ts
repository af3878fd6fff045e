import { isChecksum } from "../../model/cache.ts";
import { Rejection } from "../../model/errors.ts";
import { formatBytes } from "../../model/resources.ts";
import type { DiskSpace } from "../../model/space.ts";
import { labelName } from "../../system/blob-layout.ts";

export interface Blob {
  sha256: string;
  size: number;
}

/** Bytes that have arrived, and are not yet a blob. */
export interface Draft extends Blob {
  /** `underNewKey` is for a store that `mayDeleteLate`: the bytes go where no earlier delete can reach them. */
  keep(underNewKey?: boolean): Promise<void>;
  /** Harmless after `keep`. */
  discard(): Promise<void>;
}

export interface Expected {
  maxBytes: number;
  /** Bytes with any other checksum are refused. */
  sha256?: string;
  /** A hint that saves a copy: the draft will be kept under a new key. */
  newKey?: boolean;
}

/** Asked once the store has chosen the objects to delete, and before it deletes any. */
export type Permit = () => Promise<boolean>;

/** `end` is included. */
export interface Range {
  start?: number;
  end?: number;
}

/**
 * Immutable bytes, named by their SHA-256. A blob appears whole and durable, or not at all. A store that cannot tell
 * whether it has a blob throws: "missing" makes the cluster forget the file.
 */
export interface BlobStore {
  /** An s3:// URL, or a folder's absolute path. */
  readonly location: string;
  /** Whether a delete can take effect after its call has failed, or its process has ended. */
  readonly mayDeleteLate: boolean;
  /** Nothing, for a store that has no end that can be known. */
  space(): DiskSpace | undefined;
  draft(bytes: AsyncIterable<Buffer>, expected: Expected): Promise<Draft>;
  /** Nothing, when there is no such blob. */
  read(sha256: string, range?: Range): Promise<AsyncIterable<Buffer> | undefined>;
  /** Reads the bytes only when something else has written to the blob, or with `thorough`. */
  check(sha256: string, thorough: boolean): Promise<"intact" | "missing" | "damaged">;
  /** False when one of its requests may still be on its way. */
  remove(sha256: string, permit?: Permit): Promise<boolean>;
  /** Like `remove`, for a damaged blob. What is left of its bytes is kept for the operator. */
  setAside(sha256: string, permit: Permit): Promise<boolean>;
  /** In batches, so that neither memory nor a query grows with their number. */
  list(): AsyncIterable<string[]>;
  /** Removes every unfinished upload that is not this process's own. */
  dropAbandoned(): Promise<void>;
  /** The label says whose blobs these are. Once it has been read, a store that loses it throws, and misses no blob. */
  readLabel(): Promise<string | undefined>;
  /** Without `replace`, a label that is there already stays. */
  writeLabel(text: string, replace: boolean): Promise<void>;
  /** Fails all that is under way, so that a stop does not wait for a store that is silent. */
  close(): void;
}

/** The same in a folder and in a bucket. */
export function blobPath(sha256: string): string {
  if (!isChecksum(sha256)) throw new Rejection("invalid", "a SHA-256 is 64 lower-case hex digits");
  return `${sha256.slice(0, 2)}/${sha256}`;
}

export function labelGone(): Error {
  return new Error(`its ${labelName} is gone or has changed, so these may not be the cluster's blobs`);
}

export function cannotUse(location: string, problem: string): Rejection {
  return new Rejection("unavailable", `the server cannot use ${location}: ${problem}. Try again`);
}

export function requireAtMost(size: number, maxBytes: number): void {
  if (size > maxBytes) throw new Rejection("tooLarge", `the file is above the limit of ${formatBytes(maxBytes)}`);
}

export function requireChecksum(actual: string, expected: string | undefined): void {
  if (expected === undefined || expected === actual) return;
  throw new Rejection(
    "invalid",
    `its bytes have the SHA-256 ${actual}, not ${expected}; did it change during the upload?`,
  );
}

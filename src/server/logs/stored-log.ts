import { Readable } from "node:stream";
import type { ShippedLog } from "../../link/agent-messages.ts";
import type { Blobs } from "../blobs/blobs.ts";

export type StoredBytes = Pick<ShippedLog, "sha256" | "base64">;

/** `end` is included. Nothing, if the bytes have been removed or were damaged. */
export async function openStoredLog(
  blobs: Pick<Blobs, "open">,
  { sha256, base64 }: StoredBytes,
  range: { start?: number; end?: number },
): Promise<AsyncIterable<Buffer> | undefined> {
  if (base64 === undefined) return sha256 ? blobs.open(sha256, range) : undefined;
  return Readable.from([Buffer.from(base64, "base64").subarray(range.start, (range.end ?? Infinity) + 1)]);
}

import { Rejection } from "../../core/model/errors.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { namedBlobs } from "../state/blob-names.ts";
import type { Database } from "../state/tables.ts";

const blobsAtOnce = 8;
const reportEveryMs = 5000;

/**
 * Copies those that the state names and the target lacks, and reads each one back. One that the source has lost is
 * reported and left out: the copy then behaves as the source would have.
 */
export async function copyBlobs(
  db: Database,
  source: BlobStore,
  target: BlobStore,
  report: (news: string) => void,
): Promise<number> {
  const copy = async (sha256: string): Promise<boolean> => {
    if ((await target.check(sha256, true)) === "intact") return true;
    const found = await source.check(sha256, true);
    const bytes = found === "intact" && (await source.read(sha256));
    if (!bytes) {
      report(`warning: blob ${sha256} is ${found} in ${source.location}, and is left out`);
      return false;
    }
    const draft = await target.draft(bytes, { maxBytes: Number.MAX_SAFE_INTEGER, sha256 });
    await draft.keep().finally(() => draft.discard());
    if ((await target.check(sha256, true)) === "intact") return true;
    throw new Rejection("unavailable", `blob ${sha256} did not come back from ${target.location} as it was sent`);
  };
  const left = namedBlobs(db);
  let [count, reportedAt] = [0, performance.now()];
  // The first failure closes `left`, which ends the others' loops too.
  const work = async (): Promise<void> => {
    for await (const sha256 of left) {
      if (await copy(sha256)) count++;
      if (performance.now() - reportedAt < reportEveryMs) continue;
      reportedAt = performance.now();
      report(`${count} blobs so far`);
    }
  };
  for (const outcome of await Promise.allSettled(Array.from({ length: blobsAtOnce }, work)))
    if (outcome.status === "rejected") throw outcome.reason;
  return count;
}

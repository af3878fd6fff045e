import { resolve } from "node:path";
import { formatBytes } from "../../model/resources.ts";
import { backUp } from "../../storage/backup/backup.ts";
import type { NeededKey } from "../../storage/backup/key.ts";
import type { Loss } from "../../storage/backup/losses.ts";
import { plural, printable } from "../../util/wording.ts";
import { note, report } from "../output/streams.ts";
import { type CommonFlags, dataFolder } from "./flags.ts";

/** So that a script can tell a backup that lacks something from one that failed. */
const incompleteCode = 3;
const lossesShown = 20;

export async function backup(dir: string, flags: CommonFlags & { json?: boolean }): Promise<void> {
  process.umask(0o077);
  const result = await backUp({ data: dataFolder(flags), folder: resolve(dir), report: note });
  const { folder, stateBytes, blobs, copiedBlobs, lost, key } = result;
  warnOfLosses(lost, "in the cluster, so the backup lacks it");
  await report(flags, { ...result, takenAt: new Date(result.takenAt).toISOString() }, () => [
    `The backup in ${printable(folder)} is written and checked${lost.length > 0 ? `, but lacks ${plural(lost.length, "blob")}` : ""}.`,
    `It has ${formatBytes(stateBytes)} of state and ${plural(blobs, "blob")}, of which ${copiedBlobs} had to be copied.`,
    ...(key ? [describeKey(key)] : []),
  ]);
  if (lost.length > 0) process.exitCode = incompleteCode;
}

function describeKey({ id, isIncluded }: NeededKey): string {
  return isIncluded
    ? "It also has the key to users' secrets, so guard it as you would them."
    : `It does not have the key to users' secrets, ${id}. Keep a copy of the server's --key-file, or they cannot be restored.`;
}

export function warnOfLosses(lost: readonly Loss[], consequence: string): void {
  for (const { sha256, path, fault } of lost.slice(0, lossesShown))
    note(`warning: blob ${sha256} (${printable(path ?? "a job's log or output")}) is ${fault} ${consequence}`);
  if (lost.length > lossesShown) note(`warning: so are ${lost.length - lossesShown} more; --json lists them all`);
}

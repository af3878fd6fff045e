import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";

export interface Amounts {
  bytes: number;
  members: number;
  pathBytes: number;
}

/** Counts what a layer or an image unpacks to, and throws as soon as that is above a limit. */
export class UnpackedSize {
  readonly amounts: Amounts = { bytes: 0, members: 0, pathBytes: 0 };

  add({ bytes = 0, members = 0, pathBytes = 0 }: Partial<Amounts>): void {
    const { amounts } = this;
    amounts.bytes += bytes;
    amounts.members += members;
    amounts.pathBytes += pathBytes;
    if (amounts.bytes > limits.unpackedBytes) throw aboveLimit(formatBytes(limits.unpackedBytes));
    if (amounts.members > limits.archiveMembers)
      throw aboveLimit(`${limits.archiveMembers.toLocaleString("en-US")} files and folders`);
    if (amounts.pathBytes > limits.imagePathBytes) throw aboveLimit(`${formatBytes(limits.imagePathBytes)} of paths`);
  }
}

const aboveLimit = (limit: string): Error => new Error(`unpacked, it is above the limit of ${limit}`);

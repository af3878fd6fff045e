import { copyCluster } from "../../storage/copy/copy-cluster.ts";
import { note, report } from "../output/streams.ts";
import { type CommonFlags, dataFolder } from "./flags.ts";

export async function copy(flags: CommonFlags & { database: string; blobs: string; json?: boolean }): Promise<void> {
  const places = await copyCluster({ ...flags, data: dataFolder(flags), report: note });
  await report(flags, places, ({ database, blobs }) => [
    `The cluster is now in ${database} and ${blobs}. Start its servers with this --database and --blobs.`,
  ]);
}

import { copyCluster } from "../../storage/copy/copy-cluster.ts";
import { type CommonFlags, dataFolder } from "./flags.ts";

export async function copy(flags: CommonFlags & { database: string; blobs: string }): Promise<void> {
  const report = (news: string): void => void process.stderr.write(`creel: ${news}\n`);
  const places = await copyCluster({ ...flags, data: dataFolder(flags), report });
  process.stdout.write(`The cluster is now in ${places}. Start its servers with this --database and --blobs.\n`);
}

import { constants } from "node:fs";
import { access, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { CreelApi } from "../../client/creel-api.ts";
import type { FileSnapshot, SnapshotEntry } from "../../client/local-files.ts";
import { RetryPolicy } from "../../client/retry-policy.ts";
import { Uploads } from "../../client/uploads.ts";
import { sparkJarsName } from "../../hadoop/yarn/spark-jars.ts";
import { cachePath } from "../../model/cache.ts";
import { messageOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { type ConnectionFlags, serversOf, tokenOf } from "../credentials.ts";
import { withLocalFiles } from "../local-files.ts";
import { note, print } from "../output/streams.ts";

/** For Spark's hook. Prints the jars' path in the file store, or nothing if Spark has to upload them itself. */
export async function storeSparkJars(flags: ConnectionFlags & { sparkJars: string }): Promise<void> {
  try {
    const api = new CreelApi({ url: serversOf(flags), token: tokenOf(flags), actAs: flags.as });
    // The hook names a user only with tokens on. Without them, Spark may go by any name.
    const upload = { name: sparkJarsName, public: flags.as === undefined };
    const { key, path } = await withLocalFiles({}, (options) =>
      Uploads.run(api, options, new RetryPolicy(options), (uploads) => uploads.put(flags.sparkJars, upload, jarsIn)),
    );
    if (path !== cachePath({ key, name: sparkJarsName })) throw new Error("the cache has them under another name");
    await print(path);
  } catch (error) {
    note(`warning: Spark will upload its jars itself, since they could not be cached: ${printable(messageOf(error))}`);
  }
}

/** What Spark itself would send: each readable jar directly in the folder, through any link. */
async function jarsIn(folder: string): Promise<FileSnapshot> {
  const startedAt = Date.now();
  const names = (await readdir(folder)).filter((name) => /\.jar$/i.test(name)).sort();
  const found = await Promise.all(names.map((name) => readableFile(join(folder, name), name)));
  const members = found.filter((member) => member !== undefined);
  if (members.length === 0) throw new Error("it has no jars");
  const size = members.reduce((sum, { stats }) => sum + Number(stats.size), 0);
  return { path: folder, isFolder: true, members, size, startedAt };
}

async function readableFile(path: string, name: string): Promise<SnapshotEntry | undefined> {
  const stats = await access(path, constants.R_OK).then(
    () => stat(path, { bigint: true }),
    () => undefined,
  );
  return stats?.isFile() ? { path, name: `./${name}`, stats } : undefined;
}

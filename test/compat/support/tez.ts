import { linkSync, mkdirSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { installFromMaven, installOnce, runProgram } from "./install.js";

const packages = ["tez-dag", "tez-examples"].map((name) => `org.apache.tez:${name}:0.10.4`);
/** What Tez needs beyond Hadoop's own jars. */
const own =
  /^(tez-|hadoop-shim|hadoop-mapreduce-client-co|RoaringBitmap|shims|async-http-client|.*reactive-streams|commons-lang-2|commons-collections-3|protobuf-java)/;

/** Returns a folder with Tez's `jars`, and the same in `tez.tar.gz`, as in Tez's own minimal archive. */
export function installTez(): Promise<string> {
  return installOnce("tez-home", [...packages, own.source], async (draft) => {
    mkdirSync(join(draft, "jars"));
    for (const jar of (await installFromMaven("tez", packages)).split(delimiter))
      if (own.test(basename(jar))) linkSync(jar, join(draft, "jars", basename(jar)));
    await runProgram("tar", ["-czf", "tez.tar.gz", "-C", "jars", "."], draft);
  });
}

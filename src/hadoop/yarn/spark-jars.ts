import { cacheRoot } from "../../model/cache.ts";
import type { LaunchFile } from "../../model/launch.ts";

/** The cache's name for a tar of Spark's jars. */
export const sparkJarsName = "creel-spark-jars.tar";

const libraryFolder = "__spark_libs__";
const keyInPath = new RegExp(`^${cacheRoot}/./././([0-9a-f]{64})/`);

/**
 * A default for spark.yarn.archive would override a user's own spark.yarn.jars, even one that is set in code. So `creel env`
 * gives the tar as the default of spark.yarn.jars. Spark takes it for one jar, and here it becomes the archive that it is.
 */
export function withSparkJarsUnpacked(file: LaunchFile): LaunchFile {
  if (file.path !== `${libraryFolder}/${sparkJarsName}`) return file;
  const key = file.source.kind === "webhdfs" ? keyInPath.exec(file.source.path)?.[1] : undefined;
  return { ...file, path: libraryFolder, unpack: { kind: "archive" }, ...(key && { cacheKey: key }) };
}

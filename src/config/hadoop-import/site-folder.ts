import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { siteFileMark, sslClientName, storeNameService, trustStoreName } from "../../hadoop/files/site-files.ts";
import type { SiteSettings } from "../../hadoop/files/site-merge.ts";
import { invalid } from "../../model/errors.ts";
import { messageOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { Configuration } from "./configuration.ts";
import { isFile, PropertyFiles } from "./property-files.ts";
import { badValue, ImportReport, listOf } from "./setting.ts";

/** A site's own Hadoop configuration, as --from names it. */
export interface SiteFolder {
  path: string;
  /** The files into which Creel merges its own settings. */
  settings: SiteSettings;
  /** The paths of those, and of what they include. */
  sources: string[];
  /** The names of the files that jobs get as they are, unless Creel has its own. */
  otherFiles: string[];
  warnings: string[];
}

const mergedFiles = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml", "mapred-site.xml"];
/** Hadoop reads the first after yarn-site.xml, so it would hide the nodes' own resources. */
const droppedFiles = ["resource-types.xml", trustStoreName];

const isOpenToAll = (path: string): boolean => (statSync(path).mode & 0o004) !== 0;

export function readSiteFolder(given: string, environment: NodeJS.ProcessEnv): SiteFolder {
  const path = resolve(given);
  const refuse = (problem: string): Error =>
    invalid(`--from ${printable(given)}: ${problem}; name the site's Hadoop configuration, such as /etc/hadoop/conf`);
  let names: string[];
  try {
    names = readdirSync(path).filter((name) => isFile(join(path, name)));
  } catch (error) {
    throw refuse(messageOf(error));
  }
  if (!mergedFiles.some((name) => names.includes(name))) throw refuse("it has no core-site.xml or other site file");

  const report = new ImportReport();
  const files = new PropertyFiles(path, report);
  const merged = mergedFiles.filter((name) => names.includes(name));
  // It may hold a key's password, and a site then closes it. Hadoop does without one that it cannot read.
  if (names.includes(sslClientName) && isOpenToAll(join(path, sslClientName))) merged.push(sslClientName);
  const settings = Object.fromEntries(merged.map((name) => [name, [...files.read(join(path, name))]]));
  if (merged.some((name) => readFileSync(join(path, name)).includes(siteFileMark))) throw refuse("Creel wrote it");
  // What one file repeats of another is the site's affair, and is carried over as it is.
  const conf = new Configuration(environment, new ImportReport());
  for (const properties of Object.values(settings)) conf.add(properties);
  checkSupport(conf);
  return {
    path: realpathSync(path),
    settings,
    sources: [...files.paths],
    otherFiles: names.filter((name) => !merged.includes(name) && !droppedFiles.includes(name)),
    warnings: [...report.warnings],
  };
}

function checkSupport(conf: Configuration): void {
  const authentication = conf.peek("hadoop.security.authentication");
  if (authentication && /kerberos/i.test(authentication.value))
    throw badValue(authentication, "is not supported: Creel has no Kerberos, and so its jobs cannot use such an HDFS");
  const services = conf.peek("dfs.nameservices");
  if (services && listOf(services).includes(storeNameService))
    throw badValue(services, `has the name of Creel's own store, ${storeNameService}; rename that name service`);
  const shuffleTls = conf.peek("mapreduce.shuffle.ssl.enabled");
  if (shuffleTls?.value.trim().toLowerCase() === "true")
    throw badValue(
      shuffleTls,
      "is not supported: a node has no certificate. Set mapreduce.job.encrypted-intermediate-data in its place",
    );
}

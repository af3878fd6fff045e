/** Merges Creel's settings into a site's own Hadoop configuration. */

export type Properties = Record<string, string | number | boolean>;

export interface SiteProperty {
  key: string;
  value: string;
  final?: boolean;
}

/** By file name, each in the order in which Hadoop reads it. */
export type SiteSettings = Record<string, readonly SiteProperty[]>;

const defaultFsKeys = ["fs.defaultFS", "fs.default.name"];
const nameServicesKey = "dfs.nameservices";

/** Creel's value for these is only a default. */
const siteChooses = /^(fs\.defaultFS|tez\.|yarn\.app\.mapreduce\.am\.scheduler\.|mapreduce\.(?!framework\.name))/;

/** They would lead a client to the old cluster's daemons or logs, or make it speak what Creel's daemons do not. */
const ofOldCluster = [
  /^yarn\.resourcemanager\.(hostname|ha\.|cluster-id|([\w-]+\.)*address(\.|$)|connect\.)/,
  /^yarn\.(client\.failover-|web-proxy\.|http\.policy|timeline-service\.enabled|federation\.enabled)/,
  /^yarn\.nodemanager\.(amrmproxy\.enabled|remote-app-log-dir)/,
  /^yarn\.log-aggregation\.(file-formats|\w+\.remote-app-log-dir)/,
  /^yarn\.resource-types/,
  /^hadoop\.rpc\.protection$/,
];

export function hasOwnDefaultFs(site: SiteSettings): boolean {
  return Object.values(site).some((file) => file.some(({ key, value }) => defaultFsKeys.includes(key) && value !== ""));
}

/**
 * MapReduce's client drops the scheme of a -libjars file that it has found in the shared cache, looks for it on the default file
 * system, and fails. So those files can be cached only where that is Creel's store.
 */
function withoutCachedLibjars(property: SiteProperty): SiteProperty {
  if (property.key !== "mapreduce.job.sharedcache.mode") return property;
  const value = property.value.replace(/\b(enabled|true)\b/g, "jobjar,files,archives").replace(/\blibjars\b/g, "");
  return { ...property, value: /\w/.test(value) ? value : "disabled" };
}

/** Whichever file a setting is in, since a client reads them all, and a later or a final one would win. */
export function mergeSettings(own: Record<string, Properties>, site: SiteSettings): Record<string, SiteProperty[]> {
  const ours = new Map(Object.values(own).flatMap((properties) => Object.entries(properties)));
  const theirs = new Set(Object.values(site).flatMap((file) => file.flatMap(({ key, value }) => (value ? key : []))));
  const isStoreDefault = !hasOwnDefaultFs(site);
  if (!isStoreDefault) theirs.add("fs.defaultFS");
  const ownService = ours.get(nameServicesKey);

  const carry = (property: SiteProperty): SiteProperty[] => {
    const { key, value } = property;
    if (key === nameServicesKey && value !== "")
      return [ownService ? { ...property, value: `${value.trim()},${ownService}` } : property];
    // The password and type of the site's trust store do not fit Creel's.
    if (key.startsWith("ssl.client.truststore.") && ours.has("ssl.client.truststore.location")) return [];
    const isReplaced = ours.has(key) && !(siteChooses.test(key) && theirs.has(key));
    return isReplaced || ofOldCluster.some((pattern) => pattern.test(key)) ? [] : [property];
  };
  const add = ([key, value]: [string, Properties[string]]): SiteProperty[] =>
    siteChooses.test(key) && theirs.has(key) ? [] : [{ key, value: String(value) }];

  // Creel's come first, so that the site's longer list of name services replaces its short one.
  return Object.fromEntries(
    Object.keys({ ...own, ...site }).map((name) => [
      name,
      [...Object.entries(own[name] ?? {}).flatMap(add), ...(site[name] ?? []).flatMap(carry)].map((property) =>
        isStoreDefault ? property : withoutCachedLibjars(property),
      ),
    ]),
  );
}

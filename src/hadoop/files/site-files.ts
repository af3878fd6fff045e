import { showPath, stagingFolder } from "../../model/file-paths.ts";
import { defaultAmAttempts } from "../../model/limits.ts";
import { hostAndPort } from "../../system/hosts.ts";
import { defaultShufflePort } from "../yarn/spark-executor.ts";
import { hasOwnDefaultFs, mergeSettings, type Properties, type SiteProperty, type SiteSettings } from "./site-merge.ts";

/** Where one server listens, under the name by which a client should dial it. */
export interface Endpoints {
  host: string;
  secure: boolean;
  httpPort: number;
  proxyPort: number;
  /** For clients, AMs and the shared cache, in that order. With fewer, the first stands in. */
  rpcPorts: number[];
}

/** The host in the file store's URLs when several servers can lead. */
export const storeNameService = "creel";
/** Where `yarn logs` looks for the logs of an application that has ended. */
export const appLogsFolder = "/app-logs";
export const gpuResource = "yarn.io/gpu";
/** By this line `creel env` knows a file that it may replace, also one from an earlier release. */
export const siteFileMark = "<!-- Creel writes this file, and replaces any change to it. -->";

/** Lies beside the site files, where there is a private authority to trust. */
export const trustStoreName = "creel-trust.jks";
export const sslClientName = "ssl-client.xml";

const sparkAttempts = "spark.yarn.maxAppAttempts";

export const storeScheme = ({ secure }: Endpoints): string => (secure ? "swebhdfs" : "webhdfs");

/** The root of the file store, without a slash at its end. */
export function storeUrl([first, ...others]: readonly [Endpoints, ...Endpoints[]]): string {
  return `${storeScheme(first)}://${others.length > 0 ? storeNameService : hostAndPort(first.host, first.httpPort)}`;
}

export function originOf({ secure, host }: Endpoints, port: number): string {
  return `${secure ? "https" : "http"}://${hostAndPort(host, port)}`;
}

/** One name that Hadoop does not accept would stop every client. */
const isYarnResourceName = (name: string): boolean =>
  /^(([a-z\d]([a-z\d-]*[a-z\d])?\.)*[a-z\d]([a-z\d-]*[a-z\d])?\/)?[a-z][\w.-]*$/i.test(name) &&
  !["memory", "memory-mb", "vcores"].includes(name);

/** Besides memory and vcores. Spark drops a request for any other, with only a line in its log. */
export function resourceTypes(customResources: readonly string[]): string[] {
  return [...new Set([gpuResource, ...customResources.filter(isYarnResourceName).sort()])];
}

/** A Hadoop configuration folder for these servers, by file name, with the settings of the `site` merged in. */
export function siteFiles(
  servers: readonly [Endpoints, ...Endpoints[]],
  customResources: readonly string[] = [],
  hasTrustStore = false,
  site: SiteSettings = {},
  user = "",
): Record<string, string> {
  const isStoreDefault = !hasOwnDefaultFs(site);
  const yarn = {
    ...yarnProperties(servers),
    "yarn.nodemanager.remote-app-log-dir": (isStoreDefault ? "" : storeUrl(servers)) + appLogsFolder,
    "yarn.resource-types": resourceTypes(customResources).join(),
  };
  // Spark takes the client's files to the nodes, where the variable leads to the agent's store.
  const trust = hasTrustStore && { "ssl.client.truststore.location": `\${env.HADOOP_CONF_DIR}/${trustStoreName}` };
  const core = {
    ...storeProperties(servers),
    // Any user could take Tez's own choice, /tmp/USER, first. Tez reads this file too, and a tez-site.xml would hide the site's.
    ...(isStoreDefault && {
      "tez.staging-dir": `${showPath(stagingFolder)}/\${env.HADOOP_USER_NAME:-\${user.name}}/tez`,
    }),
    ...(servers[0].secure && { "hadoop.rpc.protection": "privacy", ...trust }),
  };
  const own = {
    "core-site.xml": core,
    "yarn-site.xml": yarn,
    "mapred-site.xml": { ...mapReduceProperties(servers[0]), ...(isStoreDefault && stagingProperties(user)) },
    // The Hadoop of Spark 3.5 looks only here. Later ones fall back on core-site.xml, where the folder is not on the class path.
    ...(trust && { [sslClientName]: trust }),
  };
  return Object.fromEntries(Object.entries(mergeSettings(own, site)).map(([name, file]) => [name, asXml(file)]));
}

function storeProperties(servers: readonly [Endpoints, ...Endpoints[]]): Properties {
  const [first] = servers;
  if (servers.length === 1) {
    return {
      "fs.defaultFS": storeUrl(servers),
      // Pairs of a pause and a count, so that a job outlasts a restart of the server.
      "dfs.http.client.retry.policy.enabled": true,
      "dfs.http.client.retry.policy.spec": "500,20,3000,40",
    };
  }
  const address = `dfs.namenode.${first.secure ? "https" : "http"}-address.${storeNameService}`;
  return {
    "fs.defaultFS": storeUrl(servers),
    "dfs.nameservices": storeNameService,
    [`dfs.ha.namenodes.${storeNameService}`]: servers.map((_, index) => serverId(index)).join(),
    ...Object.fromEntries(
      servers.map(({ host, httpPort }, index) => [`${address}.${serverId(index)}`, hostAndPort(host, httpPort)]),
    ),
    [`dfs.client.failover.proxy.provider.${storeNameService}`]:
      "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
    // A standby takes a second to refuse, so with one server down these last two minutes or more.
    "dfs.http.client.retry.max.attempts": 240,
    "dfs.http.client.failover.sleep.max.millis": 2000,
  };
}

function yarnProperties(servers: readonly [Endpoints, ...Endpoints[]]): Properties {
  const [first] = servers;
  const rpcAddress = ({ host, rpcPorts }: Endpoints, index: number): string =>
    hostAndPort(host, rpcPorts[index] ?? rpcPorts[0] ?? 0);
  const addresses = (server: Endpoints, suffix: string): Properties => ({
    [`yarn.resourcemanager.hostname${suffix}`]: server.host,
    [`yarn.resourcemanager.address${suffix}`]: rpcAddress(server, 0),
    [`yarn.resourcemanager.scheduler.address${suffix}`]: rpcAddress(server, 1),
    [`yarn.resourcemanager.webapp${server.secure ? ".https" : ""}.address${suffix}`]: hostAndPort(
      server.host,
      server.httpPort,
    ),
  });
  const several: Properties = {
    "yarn.resourcemanager.ha.enabled": true,
    "yarn.resourcemanager.cluster-id": storeNameService,
    "yarn.resourcemanager.ha.rm-ids": servers.map((_, index) => serverId(index)).join(),
    ...Object.assign({}, ...servers.map((server, index) => addresses(server, `.${serverId(index)}`))),
    "yarn.client.failover-sleep-base-ms": 500,
    "yarn.client.failover-sleep-max-ms": 2000,
  };
  const single = { ...addresses(first, ""), "yarn.web-proxy.address": hostAndPort(first.host, first.proxyPort) };
  return {
    ...(servers.length === 1 ? single : several),
    ...(first.secure && { "yarn.http.policy": "HTTPS_ONLY" }),
    // A Creel daemon is back within a second or two, and Hadoop would wait 30 s and 10 s.
    "yarn.resourcemanager.connect.retry-interval.ms": 1000,
    "yarn.client.nodemanager-connect.retry-interval-ms": 1000,
    // MapReduce runs a lost node's task again only once it has given up on stopping it there, which takes Hadoop 3 minutes.
    "yarn.client.nodemanager-connect.max-wait-ms": 30_000,
    // Its client cannot send a token, and so cannot encrypt.
    "yarn.sharedcache.enabled": !first.secure,
    "yarn.sharedcache.client-server.address": rpcAddress(first, 2),
    "yarn.log-aggregation-enable": true,
    // Spark's AM takes the lesser of these two for its last attempt, on which it gives up and removes its staging folder.
    // Hadoop looks a variable up in Java's properties, where the AM has put the job's own value, and only then here.
    "yarn.resourcemanager.am.max-attempts": `\${${sparkAttempts}}`,
    [sparkAttempts]: defaultAmAttempts,
    // Spark's driver falls back on this one. Agents see only Spark's own setting, and without that they open its default.
    "spark.shuffle.service.port": defaultShufflePort,
    // Flink takes this for the step to which all sizes are rounded up, and Creel's minimumAllocation is no such step.
    "yarn.scheduler.minimum-allocation-mb": 128,
  };
}

function mapReduceProperties({ secure }: Endpoints): Properties {
  return {
    // Hadoop's default runs the whole job on the client.
    "mapreduce.framework.name": "yarn",
    ...(!secure && {
      "mapreduce.job.sharedcache.mode": "enabled",
      // The client marks each jar for the cache by its own path, and with the wildcard sends only their folder.
      "mapreduce.client.libjars.wildcard": false,
    }),
    // A node has no certificate, so without this the shuffle would cross the network in clear.
    ...(secure && { "mapreduce.job.encrypted-intermediate-data": true }),
    // The AM asks for containers, and hears of them, only at a heartbeat. At Hadoop's one a second, each phase of a job waits.
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 250,
    // A reducer waits for an agent that restarts, and does not count that against the map.
    "mapreduce.reduce.shuffle.fetch.retry.enabled": true,
  };
}

/** MapReduce shortens ana@corp to ana, and would stage and leave its history in another user's folders. */
function stagingProperties(user: string): Properties {
  return user.includes("@") ? { "yarn.app.mapreduce.am.staging-dir": showPath([...stagingFolder, user]) } : {};
}

const serverId = (index: number): string => `s${index + 1}`;

function asXml(properties: readonly SiteProperty[]): string {
  const escaped = (text: string): string => text.replace(/[<>&\r]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const lines = properties.map(
    ({ key, value, final }) =>
      `  <property><name>${escaped(key)}</name><value>${escaped(value)}</value>${final ? "<final>true</final>" : ""}</property>\n`,
  );
  return `<?xml version="1.0"?>\n${siteFileMark}\n<configuration>\n${lines.join("")}</configuration>\n`;
}

import { type HdfsMap, nameNodePorts } from "../../model/hdfs.ts";
import { hostAndPort } from "../../system/hosts.ts";
import { printable } from "../../util/wording.ts";
import type { Configuration } from "./configuration.ts";
import { describeSetting, type ImportReport, listOf, type Setting } from "./setting.ts";
import { parseAddress } from "./site.ts";

/** The NameNodes that hdfs-site.xml and core-site.xml name. */

const isAnyHost = (host: string | undefined): boolean => host === "0.0.0.0" || host === "::";

export function readHdfsMap(conf: Configuration, report: ImportReport): HdfsMap {
  const isSecure = conf.take("dfs.http.policy")?.value.trim().toUpperCase() === "HTTPS_ONLY";
  const scheme = isSecure ? "https" : "http";
  const takeList = (key: string): string[] => listOf(conf.take(key) ?? { value: "" });
  const rpcAddress = (suffix: string) => parseAddress(conf.take(`dfs.namenode.rpc-address${suffix}`));
  /** As a NameNode does, it takes the most particular key. An address for all interfaces says nothing of the host. */
  const webAddress = (suffixes: string[], rpcHost: string | undefined): string[] => {
    const key = suffixes.map((suffix) => `dfs.namenode.${scheme}-address${suffix}`).find((each) => conf.peek(each));
    const { host, port = nameNodePorts[scheme] } = parseAddress(key ? conf.take(key) : undefined);
    const name = host === undefined || isAnyHost(host) ? rpcHost : host;
    return name === undefined || isAnyHost(name) ? [] : [`${scheme}://${hostAndPort(name, port)}`];
  };
  const map = new Map<string, string[]>();
  /** Without HA, clients name the NameNode itself. */
  const addSingle = ({ host, port = nameNodePorts.rpc }: ReturnType<typeof parseAddress>, suffixes: string[]) => {
    const addresses = webAddress(suffixes, host);
    if (host === undefined || isAnyHost(host)) return addresses;
    const name = hostAndPort(host, port).toLowerCase();
    if (!map.has(name)) map.set(name, addresses);
    return addresses;
  };

  const services = takeList("dfs.nameservices");
  for (const service of services) {
    const ids = takeList(`dfs.ha.namenodes.${service}`).map((id) => `.${service}.${id}`);
    const addresses = ids.length
      ? ids.flatMap((id) => webAddress([id, `.${service}`, ""], rpcAddress(id).host))
      : addSingle(rpcAddress(`.${service}`), [`.${service}`, ""]);
    if (addresses.length > 0) map.set(service.toLowerCase(), [...new Set(addresses)]);
    if (addresses.length < (ids.length || 1))
      report.warn(`a NameNode of ${printable(service)} has no address; add its web address under hdfs`);
  }
  const defaultFs = conf.peek("fs.defaultFS") ?? conf.peek("fs.default.name");
  const own = defaultFs && hdfsAddressIn(defaultFs);
  if (defaultFs && own) conf.take(defaultFs.key);
  if (own && !services.some((service) => service.toLowerCase() === own.host?.toLowerCase())) addSingle(own, [""]);
  if (services.length === 0) addSingle(rpcAddress(""), [""]);

  if (map.size > 0) warnOfLimits(conf, report);
  return Object.fromEntries(map);
}

function hdfsAddressIn(setting: Setting): ReturnType<typeof parseAddress> | undefined {
  const value = /^hdfs:\/\/([^/]+)/i.exec(setting.value.trim())?.[1];
  return value === undefined ? undefined : parseAddress({ ...setting, value });
}

function warnOfLimits(conf: Configuration, report: ImportReport): void {
  const webHdfs = conf.peek("dfs.webhdfs.enabled");
  if (webHdfs?.value.trim().toLowerCase() === "false")
    report.warn(`${describeSetting(webHdfs)}: nodes fetch hdfs: files over WebHDFS, so turn it on`);
  const kerberos = conf.peek("hadoop.security.authentication");
  if (kerberos && /kerberos/i.test(kerberos.value))
    report.warn(`${describeSetting(kerberos)}: Creel does not support Kerberos, so jobs cannot use this HDFS`);
}

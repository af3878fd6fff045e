import { isLoopback } from "../../system/hosts.ts";
import { largestCount, mostCpus, toMilliCpu } from "../reader/units.ts";
import type { Configuration } from "./configuration.ts";
import { isCount, largestAmount, resourceNamed, type Size } from "./resource-types.ts";
import { badValue, type ImportReport, listOf, type Setting, wholeNumberOf } from "./setting.ts";

/** What yarn-site.xml says that is not about queues. */

const manager = "yarn.resourcemanager.";
const node = "yarn.nodemanager.";
const longestMs = 3650 * 86_400_000;

/** Zero is no more usable than -1 in any of these. */
function positive(conf: Configuration, key: string, most: number): number | undefined {
  const setting = conf.take(key);
  const number = setting && wholeNumberOf(setting, most);
  if (number === 0) conf.leaveOut(key, "Creel cannot use 0 here, and keeps its default");
  return number || undefined;
}

export interface SiteSettings {
  nodeTimeoutMs?: number;
  hardCpuLimits?: true;
  maxLogMiB?: number;
  stopTimeoutMs?: number;
  staleAfterMs?: number;
  logsMs?: number;
}

export function readSiteSettings(conf: Configuration, report: ImportReport): SiteSettings {
  const period = (key: string, unitMs: number): number | undefined => {
    const count = positive(conf, key, Number.MAX_SAFE_INTEGER);
    return count && Math.max(1000, Math.min(longestMs, count * unitMs));
  };
  const [shipped, local] = ["yarn.log-aggregation.retain-seconds", `${node}log.retain-seconds`];
  const aggregates = conf.isOn("yarn.log-aggregation-enable");
  const logsMs = period(aggregates || !conf.peek(local) ? shipped : local, 1000);
  if (aggregates && logsMs === undefined)
    report.warn(`YARN kept logs for ever, since ${shipped} sets no limit; Creel removes them after retention.logs`);
  const logBytes = conf.isOn(`${node}container-log-monitor.enable`)
    ? (positive(conf, `${node}container-log-monitor.total-size-limit-bytes`, 1024 ** 5) ?? 1e10)
    : undefined;
  const killDelay = conf.take(`${node}sleep-delay-before-sigkill.ms`);
  return {
    nodeTimeoutMs: period("yarn.nm.liveness-monitor.expiry-interval-ms", 1),
    hardCpuLimits: conf.isOn(`${node}linux-container-executor.cgroups.strict-resource-usage`) || undefined,
    maxLogMiB: logBytes && Math.ceil(logBytes / 2 ** 20),
    stopTimeoutMs: killDelay && wholeNumberOf(killDelay, longestMs),
    staleAfterMs: period("yarn.sharedcache.store.in-memory.staleness-period-mins", 60_000),
    logsMs,
  };
}

export function readNodeSize(conf: Configuration): Size {
  const cores = positive(conf, `${node}resource.cpu-vcores`, mostCpus);
  const size: Size = {
    cpus: cores && toMilliCpu(cores),
    mem: positive(conf, `${node}resource.memory-mb`, largestAmount("mem")),
  };
  const prefix = `${node}resource-type.`;
  for (const key of conf.keysUnder(prefix)) {
    const name = resourceNamed(key.slice(prefix.length));
    if (name && isCount(name) && /^\d{1,9}$/.test(conf.peek(key)?.value.trim() ?? ""))
      size[name] = wholeNumberOf(conf.take(key) as Setting, largestCount);
  }
  return size;
}

export function parseAddress(setting: Setting | undefined): { host?: string; port?: number } {
  if (!setting) return {};
  const address = /^(?:https?:\/\/)?(?:(\w[\w.-]{0,252})|\[([\da-f.]*:[\da-f.]*:[\da-f:.]*)\])(?::(\d{1,5}))?\/?$/i;
  const [, name, ipv6, port] = address.exec(setting.value.trim()) ?? [];
  const host = name ?? ipv6;
  if (host === undefined || Number(port) > 65535) throw badValue(setting, "must be a host, or host:port");
  return { host, port: port === undefined ? undefined : Number(port) };
}

/** The flags of `creel up`, each ready for a shell. */
export function readFlags(conf: Configuration, namesUsers: boolean, report: ImportReport): string[] {
  const ids = conf.isOn(`${manager}ha.enabled`)
    ? (conf.take(`${manager}ha.id`) ?? conf.peek(`${manager}ha.rm-ids`))
    : undefined;
  const [id] = ids ? listOf(ids) : [];
  const address = (name: string) =>
    parseAddress((id ? conf.take(`${manager}${name}.${id}`) : undefined) ?? conf.take(manager + name));
  const usesTls = conf.take("yarn.http.policy")?.value.trim().toUpperCase() === "HTTPS_ONLY";
  const web = address(usesTls ? "webapp.https.address" : "webapp.address");
  const rpc = [
    address("address"),
    address("scheduler.address"),
    parseAddress(conf.take("yarn.sharedcache.client-server.address")),
  ];
  const names = [web, address("hostname"), ...rpc.slice(0, 2)].flatMap(({ host }) => host ?? []);
  const host = address("bind-host").host ?? names[0];
  const advertised = names.find((name) => name !== "0.0.0.0" && name !== "::");
  const ports = [8032, 8030, 8045].map((usual, index) => rpc[index]?.port ?? usual);
  const needsTokens = hasOtherGuards(conf, report) || namesUsers || (host !== undefined && !isLoopback(host));
  const cacheMiB = positive(conf, `${node}localizer.cache.target-size-mb`, largestAmount("mem"));
  const port = web.port ?? (usesTls ? 8090 : undefined);
  const proxyPort = parseAddress(conf.take("yarn.web-proxy.address")).port;
  const flags = {
    host,
    advertise: advertised === host ? undefined : advertised,
    port,
    "rpc-ports": rpc.some((each) => each.port !== undefined) ? [...new Set(ports)].join(",") : undefined,
    // YARN can serve both on one port. Creel keeps applications' pages on an origin of their own.
    "proxy-port": proxyPort === (port ?? 8088) ? undefined : proxyPort,
    auth: needsTokens ? "token" : undefined,
    ...(usesTls && { "tls-cert": "cert.pem", "tls-key": "key.pem" }),
    resources: resourcesFlag(conf),
    "cache-size": cacheMiB && `${cacheMiB}M`,
    "run-as": runAs(conf),
  };
  const words = Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : `--${name} ${value}`));
  const isPlain = !usesTls && host !== undefined && !isLoopback(host);
  if (isPlain)
    report.warn(
      "yarn.http.policy is not HTTPS_ONLY, so tokens would cross the network in clear: put --tls-cert and --tls-key in place of --plain-http",
    );
  return isPlain ? [...words, "--plain-http"] : words;
}

/** Checks on who may submit that are kept outside the files that Creel reads. */
function hasOtherGuards(conf: Configuration, report: ImportReport): boolean {
  const guards = [
    ["hadoop.security.authentication", /kerberos/i, "Creel has tokens in place of Kerberos"],
    ["hadoop.security.authorization", /true/i, "the ACLs in hadoop-policy.xml are not read"],
    ["yarn.authorization-provider", /^(?!.*ConfiguredYarnAuthorizer)/s, "that provider's policies are not read"],
  ] as const;
  const found = guards.filter(([key, pattern]) => {
    const value = conf.peek(key)?.value.trim();
    return value && pattern.test(value);
  });
  for (const [key, , loss] of found)
    report.warn(`${key} is set, and ${loss}: whoever has a token may use every queue that has no submit list`);
  return found.length > 0;
}

function resourcesFlag(conf: Configuration): string | undefined {
  const items = Object.entries(readNodeSize(conf)).flatMap(([name, amount]) =>
    amount === undefined ? [] : `${name}:${name === "cpus" ? amount / 1000 : amount}`,
  );
  return items.length > 0 ? `'${items.join(";")}'` : undefined;
}

function runAs(conf: Configuration): string | undefined {
  const mode = `${node}linux-container-executor.nonsecure-mode.`;
  if (!conf.peek(`${node}container-executor.class`)?.value.includes("LinuxContainerExecutor")) return undefined;
  conf.leaveOut(`${node}container-executor.class`, "all containers of an agent run as its --run-as user");
  const user = conf.take(`${mode}local-user`);
  if (user && !/^\w[\w.-]*$/.test(user.value.trim())) throw badValue(user, "must be the name of an account");
  return user?.value.trim() ?? "nobody";
}

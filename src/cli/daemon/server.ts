import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { settingsReader } from "../../config/cluster/settings-file.ts";
import { Rejection } from "../../model/errors.ts";
import { webProtocol } from "../../protocols/web/index.ts";
import { webHdfsProtocol } from "../../protocols/webhdfs/index.ts";
import { yarnRestProtocol } from "../../protocols/yarn-rest/index.ts";
import { Certificate } from "../../server/net/certificate.ts";
import { type RunningServer, startServer } from "../../server/server.ts";
import { isLoopback } from "../../system/hosts.ts";
import { dataFolder, type ServerFlags } from "./flags.ts";
import { setUpDaemon } from "./set-up.ts";
import { untilSignalled } from "./signals.ts";

const protocols = [webProtocol, yarnRestProtocol, webHdfsProtocol];
const lateProtocols = [
  { paths: /^\/creel\/v1\//, load: async () => (await import("../../protocols/native/index.ts")).nativeProtocol },
  {
    paths: /^\/(api\/v1\/scheduler|master\/|state|slaves|metrics\/snapshot|agent\/sandboxes\/)/,
    load: async () => (await import("../../protocols/mesos/index.ts")).mesosProtocol,
  },
];

export async function serve(flags: ServerFlags): Promise<never> {
  const signalled = untilSignalled();
  const server = await startServerFrom(flags, setUpDaemon("server", "info", flags.logFormat));
  process.stdout.write(`Creel is listening on ${server.url}\n`);
  await signalled;
  await server.stop();
  process.exit(0);
}

export async function startServerFrom(flags: ServerFlags, log: Logger, hasLocalAgent = false): Promise<RunningServer> {
  const { host, port, advertise, auth, config, blobs, proxyPort, rpcPorts } = flags;
  const data = dataFolder(flags);
  const tls = await openCertificate(flags, log);
  const readSettings = config === undefined ? undefined : settingsReader(config);
  const database = flags.database || undefined;
  const server = await startServer({
    host,
    port,
    advertise,
    auth,
    data,
    database,
    blobs,
    hasLocalAgent,
    keyFile: flags.keyFile,
    forgetKey: flags.forgetKey,
    tls,
    privateFiles: [flags.tlsKey, flags.keyFile, config].flatMap((file) => (file === undefined ? [] : resolve(file))),
    readSettings,
    proxyPort,
    rpcPorts,
    protocols,
    lateProtocols,
    loadRpc: async () => (await import("../../protocols/hadoop-rpc/index.ts")).hadoopRpcProtocol,
    loadProxy: async () => (await import("../../protocols/proxy/index.ts")).trackingProxy,
    loadSupplier: async (...args) => (await import("../../kubernetes/index.ts")).kubernetesSupplier(...args),
    log,
  });
  log.info(`state is kept in ${server.database ?? data}`);
  if (blobs) log.info(`files and logs are kept in ${blobs}`);
  if (auth === "token" && server.services.servers.isLeader)
    log.info(`every request needs a token; an admin's is in ${join(data, "admin.token")}`);
  if (!tls && !isLoopback(host)) log.warn("with --plain-http, Creel does not encrypt tokens, secrets or logs");
  const { ports } = server.services.addresses;
  log.info(`Hadoop's RPC is on port ${ports.rpcPorts.join(", ")}, and applications' pages on ${ports.proxyPort}`);
  return server;
}

async function openCertificate(flags: ServerFlags, log: Logger): Promise<Certificate | undefined> {
  const { tlsCert, tlsKey, plainHttp, host, auth } = flags;
  if (tlsCert === undefined && tlsKey === undefined) {
    // Without tokens the server itself refuses that address, and says what comes first.
    if (plainHttp || isLoopback(host) || auth === "none") return undefined;
    const wayOut =
      "add --tls-cert and --tls-key, or --plain-http if something else encrypts it, as a service mesh does";
    throw new Rejection("invalid", `on ${host}, tokens and secrets would cross the network in clear; ${wayOut}`);
  }
  if (plainHttp) throw new Rejection("invalid", "--plain-http is for a server without a certificate; give only one");
  if (tlsCert === undefined || tlsKey === undefined)
    throw new Rejection("invalid", "--tls-cert and --tls-key go together; give both");
  return Certificate.open({ cert: tlsCert, key: tlsKey }, log);
}

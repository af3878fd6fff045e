import { createHash } from "node:crypto";
import { lookup } from "node:dns/promises";
import { rmSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { z } from "zod";
import { CreelApi } from "../../client/creel-api.ts";
import { readSiteFolder } from "../../config/hadoop-import/site-folder.ts";
import {
  type Endpoints,
  siteFileMark,
  siteFiles,
  sslClientName,
  storeUrl,
  trustStoreName,
} from "../../hadoop/files/site-files.ts";
import { hasOwnDefaultFs } from "../../hadoop/files/site-merge.ts";
import { formatCredentials } from "../../hadoop/security/credentials.ts";
import { delegationTokens, rpcTokenAlias } from "../../hadoop/security/delegation.ts";
import { userKeyStore } from "../../hadoop/security/key-store.ts";
import { ownTrustStore, trustStoreMark } from "../../hadoop/security/trust-store.ts";
import { Rejection } from "../../model/errors.ts";
import type { hadoopAccess } from "../../protocols/native/schemas.ts";
import { messageOf } from "../../util/errors.ts";
import type { ReadFlags } from "../connect.ts";
import { serversOf, tokenOf } from "../credentials.ts";
import { note, print } from "../output/streams.ts";
import { flinkStandIn, linkOtherFiles, planFlinkFolder } from "./flink.ts";
import { linkFiles, removeLinksBut } from "./links.ts";
import { logSettings, logSettingsName } from "./log-settings.ts";
import { isReplaceable, type OwnFile, writeOwnFiles } from "./own-files.ts";
import { hadoopHook, shellWord } from "./proxy-user.ts";
import { withoutUiTls, withSparkDefaults } from "./spark.ts";
import { linkSparkFiles, planSparkFolder, sparkStandIn } from "./spark-folder.ts";

type Access = z.infer<typeof hadoopAccess> & { servers: [Endpoints, ...Endpoints[]] };

const hdfsSiteName = "hdfs-site.xml";
const credentialsName = "creel.credentials";

export async function env(flags: ReadFlags & { dir?: string; from?: string }): Promise<void> {
  const [servers, token] = [serversOf(flags), tokenOf(flags)];
  // Without tokens, Hadoop's client sends that name itself.
  const actAs = flags.as ?? ((token && process.env.HADOOP_PROXY_USER) || undefined);
  const api = new CreelApi({ url: servers, token, actAs });
  const access = await api.json<Access>({ method: "GET", path: "hadoop-access" }, "servers");
  const addresses = new Map(
    await Promise.all(access.servers.map(async ({ host }) => [host, await addressesOf(host)] as const)),
  );
  const folder = resolve(flags.dir ?? usualFolder(access));
  const { secure } = access.servers[0];
  const trustStore = secure ? ownTrustStore() : undefined;
  const site = flags.from === undefined ? undefined : readSiteFolder(flags.from, process.env);
  for (const warning of site?.warnings ?? []) note(warning);
  // One for each site, so that a shell which uses one is not disturbed by another.
  const conf = join(folder, site ? `creel-hadoop-${shortHash(site.path)}` : "conf");
  // Spark uploads every file of the configuration folder, so the credentials lie outside it.
  const credentials = join(folder, credentialsName);
  const written = siteFiles(
    access.servers,
    access.customResources,
    !!trustStore,
    site?.settings,
    access.tokens ? access.user : undefined,
  );
  const files: OwnFile[] = Object.entries(written).map(([name, content]) => ({
    path: join(conf, name),
    content,
    // A site's settings often hold passwords.
    mode: site ? 0o600 : 0o644,
    mark: siteFileMark,
  }));
  if (trustStore)
    files.unshift({ path: join(conf, trustStoreName), content: trustStore, mode: 0o644, mark: trustStoreMark });
  if (access.tokens) {
    const content = credentialsFile(access.tokens, access.servers, addresses);
    files.push({ path: credentials, content, mode: 0o600, mark: rpcTokenAlias });
  }
  const keyStore = join(folder, userKeyStore.name);
  if (access.keyStore) {
    const content = Buffer.from(access.keyStore, "base64");
    files.push({ path: keyStore, content, mode: 0o600, mark: userKeyStore.alias });
  }
  const hookSettings = { folder, user: access.user, servers, tokenFile: flags.tokenFile, from: flags.from };
  if (access.tokens) files.push(hadoopHook(conf, hookSettings));
  const spark = planSparkFolder({
    ...hookSettings,
    conf,
    store: site && hasOwnDefaultFs(site.settings) ? undefined : storeUrl(access.servers),
    hasTokens: !!access.tokens,
    isProxyUser: !!access.tokens && access.isProxyUser,
  });
  if (spark) files.push(spark.hook);
  const flink = access.keyStore ? await planFlinkFolder(folder, keyStore) : undefined;
  try {
    const linked = site?.otherFiles.filter((name) => !Object.hasOwn(written, name)) ?? [];
    if (site) removeLinksBut(linked, conf);
    // The user's own choice of a trust store stands.
    const sslClient = join(conf, sslClientName);
    const isUsers = !isReplaceable({ path: sslClient, mark: siteFileMark });
    writeOwnFiles([...files.filter(({ path }) => !isUsers || path !== sslClient), ...(flink ? [flink.config] : [])]);
    if (!written[sslClientName] && !isUsers) rmSync(sslClient, { force: true });
    // So do the site's log settings, and the user's.
    const log = logSettings(conf);
    if (isReplaceable(log)) {
      if (linked.includes(logSettingsName)) rmSync(log.path, { force: true });
      else writeOwnFiles([log]);
    }
    if (site) {
      // The site no longer has it.
      if (!written[hdfsSiteName]) rmSync(join(conf, hdfsSiteName), { force: true });
      linkFiles(site.path, linked, conf);
    }
    if (flink) linkOtherFiles(flink);
    if (spark) linkSparkFiles(spark);
  } catch (error) {
    if (error instanceof Rejection) throw error;
    throw new Rejection(
      "invalid",
      `could not write to ${folder} (${messageOf(error)}); choose another folder with --dir`,
    );
  }
  const { SPARK_SUBMIT_OPTS = "", HADOOP_TOKEN_FILE_LOCATION } = process.env;
  const sparkOptions = access.tokens
    ? withSparkDefaults(SPARK_SUBMIT_OPTS, access.user, secure)
    : withoutUiTls(SPARK_SUBMIT_OPTS);
  const hasStaleTokens = !access.tokens && HADOOP_TOKEN_FILE_LOCATION?.endsWith(`/${credentialsName}`);
  const variables = {
    HADOOP_CONF_DIR: conf,
    // Spark and the `yarn` command read this one too, and an earlier cluster's could still be set.
    YARN_CONF_DIR: conf,
    ...(access.tokens && { HADOOP_USER_NAME: access.user, HADOOP_TOKEN_FILE_LOCATION: credentials }),
    ...(hasStaleTokens && { HADOOP_TOKEN_FILE_LOCATION: undefined, HADOOP_USER_NAME: undefined }),
    [userKeyStore.variable]: access.keyStore ? keyStore : undefined,
    ...((access.tokens || sparkOptions !== SPARK_SUBMIT_OPTS) && { SPARK_SUBMIT_OPTS: sparkOptions }),
    ...flinkStandIn.variables(flink?.path),
    ...sparkStandIn.variables(spark?.path),
    ...(!access.tokens && flags.as !== undefined && { HADOOP_PROXY_USER: flags.as }),
  };
  await print(flags.json ? JSON.stringify(variables) : forShell(variables));
}

function forShell(variables: Record<string, string | undefined>): string {
  const entries = Object.entries(variables);
  const lines = entries.flatMap(([name, value]) => (value === undefined ? [] : `export ${name}=${shellWord(value)}`));
  const stale = entries.flatMap(([name, value]) => (value === undefined && name in process.env ? name : []));
  return [...lines, ...(stale.length > 0 ? [`unset ${stale.join(" ")}`] : [])].join("\n");
}

const shortHash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 12);

/** One for each cluster and token, so that a shell which uses one is not disturbed by another. */
function usualFolder({ servers, tokens }: Access): string {
  const places = servers.map(({ host, httpPort }) => `${host}:${httpPort}`).sort();
  const name = shortHash(JSON.stringify([places, tokens?.rpc.identifier]));
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "creel-env", name);
}

async function addressesOf(host: string): Promise<string[]> {
  const found = await lookup(host, { all: true }).catch(() => []);
  if (found.length === 0)
    note(`the server's name, ${host}, does not resolve here; start the server with an --advertise name that does`);
  return found.map(({ address }) => address);
}

function credentialsFile(
  { rpc, store }: NonNullable<Access["tokens"]>,
  servers: Access["servers"],
  addresses: Map<string, string[]>,
): Buffer {
  const bytes = ({ identifier, password }: typeof rpc) => ({
    identifier: Buffer.from(identifier, "base64"),
    password: Buffer.from(password, "base64"),
  });
  const tokens = delegationTokens({ rpc: bytes(rpc), store: bytes(store) }, servers, ({ host }) => [
    host,
    ...(addresses.get(host) ?? []),
  ]);
  return formatCredentials({ tokens, secrets: new Map() });
}

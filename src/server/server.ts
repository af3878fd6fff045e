import type { AddressInfo } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Logger } from "pino";
import { messageOf, Rejection } from "../core/model/errors.ts";
import { defaultSettings, type Settings } from "../core/model/settings.ts";
import { DiskBlobs } from "../storage/blobs/disk.ts";
import { openBucket } from "../storage/blobs/open.ts";
import { BlobOwnership } from "../storage/blobs/ownership.ts";
import { openSqlite } from "../storage/state/sqlite.ts";
import { Store } from "../storage/state/store.ts";
import { loadTokens } from "../storage/state/tokens.ts";
import { claimFolder } from "../system/data-folder.ts";
import { codeOf, isDiskFull, listenFailure, storageFailure } from "../system/errors.ts";
import { hostAndPort, isLoopback } from "../system/hosts.ts";
import { Agents } from "./agents.ts";
import { AppCommands } from "./app-commands.ts";
import { AppQueries } from "./app-queries.ts";
import { Blobs } from "./blobs.ts";
import { ClusterAdmin } from "./cluster-admin.ts";
import { FileStore } from "./file-store/file-store.ts";
import { addAgentDoors } from "./http/agent-doors.ts";
import { createHttp, type Route, type Tls } from "./http/app.ts";
import { Gate } from "./http/gate.ts";
import { Janitor } from "./janitor.ts";
import { Logs } from "./logs.ts";
import { Runner } from "./runner.ts";
import type { Protocol, Services } from "./services.ts";
import { SharedCache } from "./shared-cache.ts";
import { Tokens } from "./tokens.ts";

export interface ServerOptions {
  host: string;
  advertise?: string;
  port: number;
  data: string;
  /** An s3:// URL. Without it, blobs are kept under `data`. */
  blobs?: string;
  auth: "none" | "token";
  tls?: Tls;
  /** Called at the start and at each reload. */
  readSettings?: () => Settings;
  protocols: readonly Protocol[];
  log: Logger;
}

export interface RunningServer {
  /** As others should dial it. */
  url: string;
  services: Services;
  routes: readonly Route[];
  stop(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<RunningServer> {
  if (options.auth === "none" && !isLoopback(options.host)) {
    throw new Rejection(
      "invalid",
      `whoever can reach ${options.host} could run commands here; add --auth token, or stay on --host 127.0.0.1`,
    );
  }
  const settings = options.readSettings?.() ?? defaultSettings;
  const cleanUps: (() => unknown)[] = [];
  const stop = async (): Promise<void> => {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  };
  try {
    return { ...(await assemble(options, settings, (cleanUp) => cleanUps.push(cleanUp))), stop };
  } catch (error) {
    await stop();
    if (isDiskFull(error)) throw storageFailure(error);
    if (!codeOf(error)?.startsWith("SQLITE_")) throw error;
    throw new Rejection("invalid", `cannot open the state in ${options.data}: ${messageOf(error)}`);
  }
}

async function assemble(options: ServerOptions, settings: Settings, onStop: (cleanUp: () => unknown) => void) {
  const { host, port, auth, log, tls } = options;
  const { folder, unlock } = claimFolder(options.data, "server");
  onStop(unlock);
  const blobStore =
    options.blobs === undefined ? new DiskBlobs(join(folder, "blobs")) : await openBucket(options.blobs);
  const db = openSqlite(join(folder, "state.sqlite"));
  onStop(() => db.destroy());
  const store = await Store.open(db, Date.now());
  await new BlobOwnership(db, blobStore, options.blobs === undefined).claim(store.leadership.clusterId);
  const blobs = new Blobs(blobStore, db, store.leadership.epoch, log);
  const runner = new Runner(store, settings, log);
  onStop(() => runner.stop());
  await runner.load();

  const agents = new Agents(runner, store.leadership, log);
  onStop(() => agents.stop());
  const tokens = new Tokens(runner, await loadTokens(db));
  tokens.on("revoked", (id) => agents.tokenRevoked(id));
  if (auth === "token") await tokens.ensureAdmin(join(options.data, "admin.token"));
  const apps = new AppQueries(runner, db);
  const cache = new SharedCache(runner, blobs);
  const janitor = new Janitor(runner, cache, blobs, log);
  onStop(() => janitor.stop());
  onStop(() => blobStore.close());
  const { clusterId, clusterTimestamp } = store.leadership;
  const services: Services = {
    info: { clusterId, clusterTimestamp, startedAt: Date.now(), auth },
    apps,
    commands: new AppCommands(runner, apps),
    cluster: new ClusterAdmin(runner, options.readSettings),
    cache,
    files: new FileStore(runner, db, blobs, cache),
    logs: new Logs(runner, db, blobs, agents, tokens),
    tokens,
  };

  const gate = new Gate(auth === "token" ? tokens : undefined, options.advertise);
  // Below this level Fastify logs every request, and a query string can hold a secret.
  const { http, routes } = createHttp(gate, log.child({}, { level: "warn" }), tls, () => runner.isServing);
  // The port is not closed until the agents' sockets are.
  onStop(() => Promise.all([http.close(), agents.stop()]));
  http.register(async (scope) => addAgentDoors(scope, gate, agents, blobs, services, options.advertise));
  for (const protocol of options.protocols) http.register(async (scope) => protocol(scope, services));
  // Given "localhost", Fastify would add a second listener that the agents' upgrade handler does not cover.
  await http.listen({ host: host === "localhost" ? "127.0.0.1" : host, port }).catch((error) => {
    throw listenFailure(error, host, port, "choose another with --host or --port");
  });

  const name = options.advertise ?? (host === "0.0.0.0" || host === "::" ? hostname() : host);
  const url = `${tls ? "https" : "http"}://${hostAndPort(name, (http.server.address() as AddressInfo).port)}`;
  return { url, services, routes };
}

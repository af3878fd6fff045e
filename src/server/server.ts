import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import { originOf } from "../hadoop/files/site-files.ts";
import type { LaunchOrder } from "../model/container.ts";
import { Rejection } from "../model/errors.ts";
import { defaultSettings, type Settings } from "../model/settings.ts";
import { DiskBlobs } from "../storage/blobs/disk.ts";
import { openBucket } from "../storage/blobs/open.ts";
import { BlobOwnership, requireUnused } from "../storage/blobs/ownership.ts";
import { hasNodes } from "../storage/state/history.ts";
import { formatOf, inTurn } from "../storage/state/migrations.ts";
import { loadRestores, refuseUnrestoredBackup } from "../storage/state/restores.ts";
import { backlog } from "../system/accepting/accept-queue.ts";
import { claimFolder, holderOf } from "../system/data-folder.ts";
import { listenFailure } from "../system/errors.ts";
import { isLoopback } from "../system/hosts.ts";
import { addAgentRoutes } from "./agents/agent-routes.ts";
import { Agents } from "./agents/agents.ts";
import { HistorySpools } from "./agents/history-spools.ts";
import { NodeWork } from "./agents/node-work.ts";
import { AmCalls } from "./apps/am-calls.ts";
import { AppCommands } from "./apps/app-commands.ts";
import { AppQueries } from "./apps/app-queries.ts";
import { FrameworkCalls } from "./apps/framework-calls.ts";
import { Authenticator } from "./auth/authenticator.ts";
import { ContainerTokens } from "./auth/container-tokens.ts";
import { HadoopTokens } from "./auth/hadoop-tokens.ts";
import { Tokens } from "./auth/tokens.ts";
import { UserCertificates } from "./auth/user-certificates.ts";
import { Blobs } from "./blobs/blobs.ts";
import { SharedCache } from "./blobs/shared-cache.ts";
import { Space } from "./blobs/space.ts";
import { ClusterAdmin } from "./cluster-admin.ts";
import { ContainerStats } from "./containers/container-stats.ts";
import { execUpgrader } from "./containers/exec-upgrades.ts";
import { Execs } from "./containers/execs.ts";
import { TaskSandboxes } from "./containers/task-sandboxes.ts";
import { CommitLoop } from "./engine/commit-loop.ts";
import { Janitor } from "./engine/janitor.ts";
import type { Inspection } from "./engine/sqlite-state.ts";
import { State } from "./engine/state.ts";
import { thisMachine } from "./engine/time/machine-time.ts";
import { AppLogs } from "./file-store/app-logs.ts";
import { AppOutputs } from "./file-store/app-outputs.ts";
import { FileStore } from "./file-store/file-store.ts";
import { JobCommands } from "./jobs/job-commands.ts";
import { Election } from "./leadership/election.ts";
import { leaseIn } from "./leadership/lease-store.ts";
import type { Leadership } from "./leadership/servers.ts";
import { SoleServer } from "./leadership/sole-server.ts";
import { Logs } from "./logs/logs.ts";
import { AccountGate } from "./net/account-gate.ts";
import { Addresses } from "./net/addresses.ts";
import { AdmissionControl } from "./net/admission-control.ts";
import { reportDamage } from "./net/damage-check.ts";
import { addAdmissionControl, admitConnections } from "./net/http-admission.ts";
import { createHttp, type Route } from "./net/http-server.ts";
import { LateProtocol } from "./net/late-protocol.ts";
import { RepeatedRefusals } from "./net/repeated-refusals.ts";
import { SidePorts } from "./net/side-ports.ts";
import { NotificationSender } from "./notifications/sender.ts";
import { Audit } from "./observe/audit.ts";
import { ClusterMap } from "./observe/cluster-map.ts";
import { addMetrics } from "./observe/metrics/route.ts";
import { UsageHistory } from "./observe/usage-history.ts";
import { Outputs } from "./outputs/outputs.ts";
import { PodPools } from "./pools/pod-pools.ts";
import type { LoadSupplier } from "./pools/supplier.ts";
import { type KeyOptions, Keyring } from "./secrets/keyring.ts";
import { launchSecrets } from "./secrets/launch-secrets.ts";
import { Secrets } from "./secrets/secrets.ts";
import type { AllServices, Protocol, ProxyProtocol, RpcProtocol, Tls } from "./services.ts";
import { Directory } from "./traffic/directory.ts";
import { ExposedPorts } from "./traffic/exposed-ports.ts";
import { UsageReports } from "./usage/usage-reports.ts";

export interface ServerOptions extends KeyOptions {
  host: string;
  advertise?: string;
  port: number;
  proxyPort?: number;
  rpcPorts?: number[];
  data: string;
  /** An s3:// URL. Without it, blobs are kept under `data`. */
  blobs?: string;
  /** A postgres:// URL. Without it, the state is kept under `data`. */
  database?: string;
  /** Set when the server's process also runs an agent, whose token no other server would know. */
  hasLocalAgent?: boolean;
  auth: "none" | "token";
  tls?: Tls;
  /** Those outside `data`, such as keys, which jobs on this machine must not read or change. */
  privateFiles?: string[];
  /** Called at the start, and `again` at each reload and takeover. */
  readSettings?: () => Settings;
  protocols: readonly Protocol[];
  /** Each is loaded at the first request for one of its paths. */
  lateProtocols: readonly { paths: RegExp; load(): Promise<Protocol> }[];
  /** These two are called at their first connection. */
  loadRpc(): Promise<RpcProtocol>;
  loadProxy(): Promise<ProxyProtocol>;
  /** Called only once there are pools. */
  loadSupplier: LoadSupplier;
  log: Logger;
}

export interface RunningServer {
  /** As others should dial it. */
  url: string;
  /** The PostgreSQL database, without its password. */
  database: string | undefined;
  services: AllServices & { addresses: Addresses; tokens: Tokens };
  /** Loads every protocol. */
  routes(): Promise<readonly Route[]>;
  stop(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<RunningServer> {
  if (options.auth === "none" && !isLoopback(options.host)) {
    throw new Rejection(
      "invalid",
      `whoever can reach ${options.host} could run commands here; add --auth token, or stay on --host 127.0.0.1`,
    );
  }
  const settings = settingsOf(options);
  const cleanUps: (() => unknown)[] = [];
  const stop = async (): Promise<void> => {
    while (cleanUps.length > 0) await cleanUps.pop()?.();
  };
  const state = new State();
  try {
    return { ...(await assemble(options, settings, state, (cleanUp) => cleanUps.push(cleanUp))), stop };
  } catch (error) {
    await stop();
    throw state.explain(error, options.data);
  }
}

function settingsOf({ readSettings, auth }: ServerOptions): Settings {
  return { ...(readSettings?.() ?? defaultSettings), hasTokens: auth === "token" };
}

async function assemble(
  options: ServerOptions,
  settings: Settings,
  state: State,
  onStop: (cleanUp: () => unknown) => void,
) {
  const { host, port, auth, log, tls, readSettings } = options;
  const { folder, unlock } = claimFolder(options.data, "server");
  onStop(unlock);
  const blobStore =
    options.blobs === undefined ? new DiskBlobs(join(folder, "blobs")) : await openBucket(options.blobs);
  onStop(() => state.close());
  const besideState = options.blobs === undefined && options.database === undefined;
  const inspection: Inspection = {
    ofNone: (what) => requireUnused(blobStore, what),
    async of(found) {
      const format = await formatOf(found);
      await refuseUnrestoredBackup(found);
      await new BlobOwnership(found, blobStore, besideState).check(format);
    },
  };
  const store = await state.open(folder, options.database, inspection, log);
  const { db } = store;
  await inTurn(db, (turn) => new BlobOwnership(turn, blobStore, besideState).claim(store.leadership.clusterId));
  // Only this process can be writing to a folder, and a dead one's drafts may be what fills the disk.
  if (options.blobs === undefined) await blobStore.dropAbandoned();
  const keyring = new Keyring(db, folder, options, log);
  onStop(() => keyring.stop());
  const signingKey = await keyring.open();
  store.unlock = (transaction) => keyring.takeOver(transaction);
  const rereadSettings = readSettings && (() => settingsOf(options));
  const commitLoop = new CommitLoop(store, settings, log, { rereadSettings });
  const directory = new Directory(commitLoop);
  const audit = new Audit(log);
  const containerTokens = auth === "token" ? new ContainerTokens(signingKey) : undefined;
  const tokens = new Tokens(commitLoop, db, audit, containerTokens);
  const secrets = new Secrets(commitLoop, db, keyring, audit);
  const { postgres } = state;
  const servers: Leadership = !postgres
    ? new SoleServer(store, commitLoop)
    : new Election({
        lease: leaseIn(postgres, db, (connection) => tokens.reload(connection)),
        store,
        commitLoop,
        log,
        candidate: { id: holderOf(folder), alone: whyAlone(options) },
        machine: thisMachine,
      });
  onStop(() => servers.stop());
  onStop(() => commitLoop.stop());
  // Until the state has been read again, a commit that seemed to fail in PostgreSQL may yet name a blob.
  const leadingEpoch = () => ((postgres ? commitLoop.isServing : !state.damage) ? store.leadership.epoch : undefined);
  const blobs = new Blobs(blobStore, { db, write: (queries) => commitLoop.write(queries), leadingEpoch }, log);
  await servers.prepare();

  const requiredTokens = auth === "token" ? tokens : undefined;
  const addresses = new Addresses(host, options.advertise, tls !== undefined, servers);
  onStop(() => addresses.stop());
  const hadoopTokens = new HadoopTokens(signingKey, commitLoop, requiredTokens, addresses);
  const userCertificates = auth === "token" ? new UserCertificates(signingKey) : undefined;
  const secretsFor = (order: LaunchOrder) => launchSecrets(order, secrets, containerTokens, userCertificates);
  const privatePaths = [folder, join(options.data, "admin.token"), ...(options.privateFiles ?? [])];
  const agents = new Agents(commitLoop, store.leadership, addresses, hadoopTokens, secretsFor, privatePaths, log);
  onStop(() => agents.stop());
  tokens.on("ended", (id, how) => agents.tokenEnded(id, how));
  const apps = new AppQueries(commitLoop, db);
  const space = new Space(commitLoop, db, blobs, blobStore);
  const cache = new SharedCache(commitLoop, blobs, space, audit, state.withReserve);
  const outputs = new Outputs(commitLoop, db, blobs, space, audit, state.withReserve);
  const janitor = new Janitor(commitLoop, cache, outputs, blobs.collector, state, log);
  onStop(() => janitor.stop());
  onStop(() => blobStore.close());
  const notifications = new NotificationSender(commitLoop, db, log);
  onStop(() => notifications.stop());
  const utilization = new UsageHistory(commitLoop, db);
  onStop(() => utilization.stop());
  const { clusterId, clusterTimestamp } = store.leadership;
  const logs = new Logs(commitLoop, db, blobs, space, agents, tokens);
  const execs = new Execs(apps, agents, tokens, audit);
  onStop(() => execs.stop());
  const serverUrls = () => addresses.urls();
  const pools = new PodPools(
    { clusterId, commitLoop, tokens, serverUrls, log },
    options.loadSupplier,
    auth === "token",
  );
  onStop(() => pools.stop());
  const admissionControl = new AdmissionControl(log);
  const repeatedRefusals = new RepeatedRefusals(admissionControl);
  const ids = { clusterTimestamp, restores: await loadRestores(db) };
  const commands = new AppCommands(commitLoop, db, apps, audit, admissionControl, ids, secrets, outputs);
  const madeFolders = [new AppLogs(db, logs, blobs), new AppOutputs(db, outputs)];
  // Given "localhost", Fastify would add a second listener that the agents' upgrade handler does not cover.
  const listeningHost = host === "localhost" ? "127.0.0.1" : host;
  const accounts = new AccountGate(auth, commitLoop, log);
  const exposedPorts = new ExposedPorts(commitLoop, directory, accounts, listeningHost, log);
  onStop(() => exposedPorts.stop());
  const services = {
    info: { clusterId, ...ids, startedAt: Date.now(), auth },
    addresses,
    apps,
    commands,
    cluster: new ClusterAdmin(commitLoop, rereadSettings, pools, audit),
    jobs: new JobCommands(commitLoop, audit, admissionControl, secrets, exposedPorts),
    discovery: directory,
    ams: new AmCalls(commitLoop),
    frameworks: new FrameworkCalls(commitLoop, apps, commands, tokens, audit, admissionControl),
    sandboxes: new TaskSandboxes(commitLoop, apps, signingKey),
    cache,
    files: new FileStore(commitLoop, db, blobs, space, cache, madeFolders, audit, state.withReserve),
    historySpools: new HistorySpools(commitLoop, agents),
    logs,
    outputs,
    space,
    execs,
    stats: new ContainerStats(agents),
    tokens,
    secrets,
    servers,
    utilization,
    usage: new UsageReports(commitLoop, db),
    map: new ClusterMap(commitLoop),
    hadoopTokens,
    userCertificates,
    admissionControl,
  } satisfies AllServices;

  await pools.check(settings, await hasNodes(db));

  const authenticator = new Authenticator(requiredTokens, hadoopTokens, commitLoop, options.advertise);
  const rpc = new LateProtocol(async () => (await options.loadRpc())(services, log), log);
  const sidePorts = new SidePorts(folder, options, admissionControl);
  onStop(() => sidePorts.close());
  // Below this level Fastify logs every request, and a query string can hold a secret.
  const { http, routes, mounts } = createHttp(
    accounts,
    authenticator,
    log.child({}, { level: "warn" }),
    tls,
    commitLoop,
    servers,
    (instance) => {
      reportDamage(instance, state);
      addAdmissionControl(instance, admissionControl, repeatedRefusals);
    },
  );
  // The port is not closed until the agents' sockets are.
  onStop(() => Promise.all([http.close(), agents.stop(), execs.stop()]));
  onStop(() => services.frameworks.hangUpAll());
  onStop(() => http.drain.finish());
  admitConnections(http.server, admissionControl, repeatedRefusals, tls !== undefined);
  addMetrics(http, commitLoop, admissionControl, exposedPorts, notifications.metrics.registry);
  const work = new NodeWork(commitLoop, db, agents, signingKey);
  const upgradeExec = execUpgrader(execs, accounts, authenticator);
  const serveRelay = (stream: Duplex) => rpc.serve(stream, ({ relayed }) => relayed(stream));
  const forAgents = { accounts, authenticator, agents, work, blobs, upgradeExec, advertised: options.advertise };
  http.register(async (scope) => addAgentRoutes(scope, services, { ...forAgents, serveRelay }));
  for (const protocol of options.protocols) http.register(async (scope) => protocol(scope, services));
  for (const { paths, load } of options.lateProtocols)
    mounts.add(paths, () => load().then((protocol) => (scope) => protocol(scope, services)));
  await http.listen({ host: listeningHost, port, backlog }).catch((error) => {
    throw listenFailure(error, host, port, "choose another with --host or --port");
  });
  // An address needs no look-up, so all ports are known before the first request is read.
  const bound = http.server.address() as AddressInfo;
  const proxy = new LateProtocol(
    async () => (await options.loadProxy())(services, { accounts, authenticator, tls, log }),
    log,
  );
  const others = await sidePorts.open(
    bound.address,
    (socket) => proxy.serve(socket, (accept) => accept(socket)),
    accounts.before((socket) => rpc.serve(socket, ({ direct }) => direct(socket))),
  );
  Object.assign(addresses.ports, { httpPort: bound.port, ...others });
  const url = originOf(addresses.own(), bound.port);
  servers.advertise({ http: url, hadoop: addresses.own() });
  exposedPorts.start();
  await servers.start();
  await addresses.refresh();
  pools.start();
  notifications.start(url);
  if (auth === "token" && commitLoop.isServing) await tokens.ensureAdmin(join(options.data, "admin.token"));
  state.started();
  return { url, database: postgres?.name, services, routes: () => mounts.loadAll().then(() => routes) };
}

function whyAlone({ hasLocalAgent, blobs }: ServerOptions): string | null {
  if (hasLocalAgent) return "is `creel up`, which has no standby; run `creel server` and `creel agent` apart";
  if (blobs !== undefined) return null;
  return "keeps its files and logs in its own folder; several servers need shared blobs (--blobs s3://…)";
}

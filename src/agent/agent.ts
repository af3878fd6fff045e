import { randomUUID } from "node:crypto";
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { Logger } from "pino";
import type { ResourcesFlag } from "../config/cluster/node-flags.ts";
import type { Hello } from "../link/agent-messages.ts";
import { linkVersion } from "../link/protocol.ts";
import type { Attributes } from "../model/attributes.ts";
import { Rejection } from "../model/errors.ts";
import { formatResources } from "../model/resources.ts";
import { readBootId } from "../system/boot.ts";
import { claimFolder } from "../system/data-folder.ts";
import { accountId } from "../system/socket-owner/index.ts";
import { version } from "../system/version.ts";
import { AppFolders } from "./containers/app-folders.ts";
import { ContainerImages } from "./containers/container-images.ts";
import { Containers } from "./containers/containers.ts";
import { DiskWatch } from "./containers/disk-watch.ts";
import { inheritedVariables } from "./containers/inherited-variables.ts";
import { ScratchDisks } from "./containers/scratch-disks.ts";
import { StatsHistory } from "./containers/stats-history.ts";
import { Sweeper } from "./containers/sweeper.ts";
import { TemporaryLinks } from "./containers/temporary-links.ts";
import { chooseDriver, type DriverOptions, keepsUsersApart } from "./drivers/choose.ts";
import { Execs } from "./exec/execs.ts";
import { Localiser } from "./files/localiser.ts";
import { NodeCache } from "./files/node-cache.ts";
import { HistorySpools } from "./hadoop/history/spools.ts";
import { HadoopSetup } from "./hadoop/setup.ts";
import { shuffleServices } from "./hadoop/shuffle/services.ts";
import { ShuffleApps } from "./hadoop/shuffle/shuffle-apps.ts";
import { SparkShuffleOnDemand } from "./hadoop/shuffle/spark/on-demand.ts";
import { loadSite } from "./hadoop/site.ts";
import { HealthChecks } from "./health/health-checks.ts";
import { ImageStore } from "./images/store.ts";
import { Connection } from "./link/connection.ts";
import { listeningHost, openNodePort } from "./link/node-port.ts";
import type { Order } from "./link/received-specs.ts";
import { shareAuthorities } from "./node/authorities.ts";
import { NodeFaults } from "./node/faults/node-faults.ts";
import { Gpus } from "./node/gpus/gpus.ts";
import { HealthMeter } from "./node/health.ts";
import { NodeIdentity } from "./node/identity.ts";
import { capacityOf, diskMiBOf } from "./node/machine.ts";
import { findAccount, findProgram, requireHiddenFrom } from "./node/run-as.ts";
import { OutputKeeper } from "./outputs/keeper.ts";

/** Plain data, so that `creel up` can send it to its agent's process. */
export interface AgentOptions extends Pick<DriverOptions, "allowedMounts" | "allowedRegistries" | "cdiFolders"> {
  servers: string[];
  token?: string;
  tokenFile?: string;
  name: string;
  advertise: string;
  /** Without one, or with 0, the node takes any free port and keeps it across restarts. */
  nodePort?: number;
  /** For Mesos' agent API, which is not served without it. */
  mesosPort?: number;
  data: string;
  resources: ResourcesFlag;
  attributes: Attributes;
  runAs?: string;
  cacheBytes: number;
  /** For YARN applications' scratch files. Without any, those lie in the data folder. */
  localDirs?: string[];
  /** Jobs may read these with the agent's credentials. The default is none with a token, and all without one. */
  allowedBuckets?: string[];
  isolation: DriverOptions["isolation"];
  sandbox: DriverOptions["sandbox"];
  maxProcesses?: number;
  /** More of the agent's variables that jobs get. */
  passEnv?: string[];
  /** A folder of Hadoop's settings, into which Creel merges its own for YARN's containers. */
  hadoopSite?: string;
}

/** A server that is this process's parent, and starts at the same time. */
export interface ParentServer {
  hasTokens: boolean;
  /** Takes the place of `servers` and `token`. Others reach the server by `publicUrl`. */
  listening: Promise<{ url: string; publicUrl: string; token?: string }>;
}

export interface RunningAgent {
  /** Resolves at the first welcome. */
  joined: Promise<void>;
  /** Resolves after `stop`, and rejects when the server refuses the agent for good. */
  done: Promise<void>;
  /** For a pod that is killed after `graceMs`: stops the containers, and resolves when the server has their ends and logs. */
  leave(graceMs: number): Promise<void>;
  /** The containers go on, unless they are to be killed. The caller then ends the process. */
  stop(options?: { killContainers: boolean }): Promise<void>;
}

const limitsEveryMs = 250;
/** Kept back from a pod's grace period for shipping logs, but never more than a third of it. */
const shippingMs = 15_000;
const leavingReason = "its pod was told to stop";

export async function startAgent(options: AgentOptions, log: Logger, parent?: ParentServer): Promise<RunningAgent> {
  if (process.platform !== "linux") throw new Rejection("invalid", "the agent runs only on Linux");
  const bash = findProgram("bash", "commands run in it");
  const hasTokens = parent?.hasTokens ?? options.token !== undefined;
  const mayConfine = keepsUsersApart({ sandbox: options.sandbox, hasTokens });
  // Other accounts have to pass through the folders that the agent makes. Jobs keep the umask that it was given.
  const umask = mayConfine || options.runAs !== undefined ? process.umask(0o022) : undefined;
  const claimed = claimFolder(options.data, "agent").folder;
  // A link on the way could be hidden from jobs, or be theirs to change.
  const folder = mayConfine ? realpathSync(claimed) : claimed;
  const account = options.runAs === undefined ? undefined : findAccount(options.runAs);
  if (account && options.tokenFile !== undefined) requireHiddenFrom(account, options.tokenFile);
  const jobsHaveOwnAccount = process.getuid?.() === 0 && (mayConfine || account !== undefined);
  const site =
    options.hadoopSite === undefined ? undefined : await loadSite(options.hadoopSite, jobsHaveOwnAccount, log);
  const identity = new NodeIdentity(folder);
  const ownPids = parent ? [process.pid, process.ppid] : [process.pid];
  const { nodeId } = identity.stored;
  const sweeper = new Sweeper(log);
  const privatePaths = new Set(options.tokenFile === undefined ? [] : [resolve(options.tokenFile)]);
  const disks = new ScratchDisks(folder, nodeId, options.localDirs ?? [], log);
  const appFolders = new AppFolders(disks, sweeper);
  const shuffleApps = new ShuffleApps(folder, appFolders, sweeper);
  const host = {
    nodeId,
    bash,
    account,
    ownPids,
    agentFolder: folder,
    dataFolder: options.data,
    scratchFolders: disks.outside,
    umask,
    privatePaths,
    sweeper,
  };
  const { isolation, sandbox, allowedMounts, allowedRegistries = [], cdiFolders } = options;
  const given = {
    isolation,
    sandbox,
    allowedMounts,
    allowedRegistries,
    cdiFolders,
    hasTokens,
    isAccountNamed: options.runAs !== undefined,
  };
  const driver = await chooseDriver({ ...host, ...given }, log);
  const isSandboxed = driver.separation.includes("sandbox");
  const gpus = await Gpus.find(options.resources.counts.gpus, isSandboxed);
  const trustAnyCertificate = parent !== undefined;
  const connection = new Connection(options.servers, { token: options.token, trustAnyCertificate }, identity, log);
  const incarnation = randomUUID();
  const servers = () => ({ servers: connection.urls, trustAnyCertificate });
  const spools = new HistorySpools({ agentFolder: folder, incarnation, servers, log });
  const sparkShuffle = new SparkShuffleOnDemand(
    shuffleApps,
    {
      host: listeningHost(options.advertise),
      port: () => identity.stored.port,
      server: connection.server,
      jobUid: hasTokens ? undefined : account?.uid,
    },
    log,
  );
  let parentUrl: string | undefined;
  const port = await openNodePort(
    options.advertise,
    { port: options.nodePort || identity.stored.port, isNamed: !!options.nodePort },
    connection.server,
    () => parentUrl ?? connection.server.url,
    { ...shuffleServices(shuffleApps, sparkShuffle, log), takeHistory: (socket, first) => spools.take(socket, first) },
  );
  identity.update({ port });
  await sparkShuffle.resume();

  const address = { id: nodeId, name: options.name, host: options.advertise, port };
  const node: Hello["node"] = {
    ...address,
    ...capacityOf(options.resources, gpus.count),
    diskMiB: options.resources.counts.disk === undefined ? diskMiBOf(folder) : 0,
    attributes: options.attributes,
    bootId: readBootId(),
    runAs: account ? accountId(account.uid) : null,
    mesosPort: null,
    version,
    isolation: driver.isolation,
    separation: driver.separation,
    images: driver.images,
  };
  const cache = new NodeCache(folder, node.bootId, options.cacheBytes, log);
  const allowedBuckets = hasTokens ? (options.allowedBuckets ?? []) : options.allowedBuckets;
  const localiser = new Localiser(cache, connection.server, log, allowedBuckets);
  const store = new ImageStore(cache, { allowedRegistries }, log);
  const images = new ContainerImages(store, driver.images, (message) => connection.send(message));
  const faults = new NodeFaults({ agentFolder: folder, driver }, node.portRanges, gpus, log);
  const execs = new Execs(nodeId, bash, connection.server, log);
  const context = {
    folder,
    faults,
    localiser,
    images,
    outputs: new OutputKeeper(connection.server, log),
    appFolders,
    shuffleApps,
    sparkShuffle,
    hadoop: new HadoopSetup(folder, site),
    gpus,
    diskWatch: new DiskWatch(),
    healthChecks: new HealthChecks(options.advertise, { idPrefix: execs.idPrefix, bash }),
    temporaryLinks: isSandboxed ? undefined : new TemporaryLinks(folder),
    inheritedVariables: {
      ...shareAuthorities(folder, log),
      ...inheritedVariables(options.passEnv ?? [], hasTokens, log),
    },
    maxProcesses: options.maxProcesses,
    node: address,
    bootId: node.bootId,
    driver,
    sweeper,
    server: connection.server,
  };
  const containers = new Containers(folder, context, connection, log);
  if (parent) {
    const { url, publicUrl, token } = await parent.listening;
    connection.aimAt([url], token);
    parentUrl = publicUrl;
  }
  await containers.recover();
  context.temporaryLinks?.keepOnly(containers.reports.flatMap(({ id, end }) => (end ? [] : id)));
  if (containers.running > 0) await execs.killAll();
  context.healthChecks.begin();
  cache.startEvicting();
  if (containers.running > 0) log.info(`took back ${containers.running} of its containers`);
  node.separation = driver.separation;
  if (isSandboxed && node.separation === "none")
    log.warn("users are not kept apart here until the containers that were started without a sandbox have ended");
  setInterval(() => {
    containers.enforceLimits();
    images.announceChanges();
    if (node.separation === driver.separation) return;
    node.separation = driver.separation;
    connection.greetAgain("the node now keeps users apart");
  }, limitsEveryMs);

  if (options.mesosPort !== undefined) {
    // Loaded only now: the agent forks, and so has to stay small.
    const { openMesosPort } = await import("./mesos/port.ts");
    node.mesosPort = await openMesosPort(address, options.mesosPort, connection, containers);
    log.info(`serving Mesos' agent API on port ${node.mesosPort}`);
  }

  const meter = new HealthMeter(folder);
  const history = new StatsHistory((id) => containers.get(id)?.stats());
  let onJoined = (): void => {};
  const joined = new Promise<void>((resolve) => {
    onJoined = resolve;
  });
  let isLeaving = false;
  const readHealth = (): Hello["health"] => {
    const stats = containers.stats();
    history.record(stats);
    const health = meter.read(stats);
    // Unused copies are the first thing to give up when the disk runs short.
    if (health.problem) cache.trim(0);
    const problem = isLeaving ? leavingReason : (health.problem ?? faults.problem ?? disks.problem);
    return { ...health, problem, isLeaving, takenPorts: faults.takenPorts };
  };
  const heartbeat = (): void => {
    connection.send({ kind: "heartbeat", health: readHealth() });
    const meters = containers.metering.message();
    if (meters) connection.send(meters);
  };
  faults.on("changed", heartbeat);
  const receive = (order: Order): void => {
    if (order.kind === "launch") containers.launch(order.order, order.hadoop, order.secrets);
    else if (order.kind === "imageDigest") images.answered(order.containerId, order.digest);
    else if (order.kind === "stop") containers.stop(order.containerId, order.timeoutMs);
    else if (order.kind === "forget") containers.forget(order.containerId);
    else if (order.kind === "forgetApp") void containers.forgetApp(order.appId);
    else if (order.kind === "ping") heartbeat();
    else if (order.kind === "exec") void execs.serve(order, containers.get(order.containerId)?.execTarget);
    else if (order.kind === "readStats") {
      const reply = connection.replier();
      void history.read(order).then((found) => reply({ kind: "stats", request: order.request, found }));
    } else if (order.kind === "readLog") {
      const reply = connection.replier();
      void containers
        .readLog(order)
        .catch(() => null)
        .then((found) => reply({ kind: "log", request: order.request, found }));
    } else {
      for (const path of order.privatePaths) privatePaths.add(path);
      log.info(`joined ${connection.server.url} as node ${node.name}, with ${formatResources(node.capacity)}`);
      onJoined();
    }
  };
  const helloMessages = () => [
    {
      kind: "hello" as const,
      linkVersion,
      clusterId: identity.stored.clusterId,
      epoch: identity.stored.epoch,
      incarnation,
      node,
      health: readHealth(),
      containers: containers.reports,
      apps: context.appFolders.appIds,
    },
    ...images.helloMessages,
    ...containers.shipped,
  ];

  const stopping = new AbortController();
  return {
    joined,
    done: connection.run({ helloMessages, receive }, stopping.signal),
    leave(graceMs) {
      const withinMs = graceMs - Math.min(shippingMs, graceMs / 3);
      log.info(`${leavingReason}; its ${containers.running} containers have ${Math.round(withinMs / 1000)} s to end`);
      isLeaving = true;
      heartbeat();
      return containers.abandonAll(leavingReason, withinMs);
    },
    async stop({ killContainers } = { killContainers: false }) {
      stopping.abort();
      context.healthChecks.halt();
      if (containers.running > 0) await execs.killAll();
      if (killContainers) context.outputs.giveUp();
      if (killContainers) await containers.stopAll();
      else if (containers.running > 0)
        log.info(
          `leaving ${containers.running} of its containers running; the next agent on this data folder takes them back`,
        );
    },
  };
}

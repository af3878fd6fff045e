import type { KeyObject } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Server as HttpsServer } from "node:https";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { FastifyInstance } from "fastify";
import type { Logger } from "pino";
import type { Job } from "../config/job/job.ts";
import type { JobChange } from "../config/job/job-definition.ts";
import type { Endpoints } from "../hadoop/files/site-files.ts";
import type { BareToken, Delegation } from "../hadoop/security/delegation.ts";
import type { HadoopToken } from "../hadoop/security/token.ts";
import type { TokenKind } from "../hadoop/security/token-kinds.ts";
import type { Attempt } from "../hadoop/yarn/attempts.ts";
import type { LogFile } from "../link/agent-messages.ts";
import type { AppRecord, Ending, JobSpec, Outcome, Submission, Workload } from "../model/application.ts";
import type { CacheEntryView, CacheListing } from "../model/cache.ts";
import type { Caller, Principal, RequiredRole, Role } from "../model/caller.ts";
import type { ContainerRecord } from "../model/container.ts";
import type { ListedService, ReadyInstance } from "../model/discovery.ts";
import type { Overloaded, Rejection } from "../model/errors.ts";
import type { ExecCommand } from "../model/exec.ts";
import type { Path } from "../model/file-paths.ts";
import type { FileAttributes, FileRow, ListedRow, Listing, NewFile, Totals } from "../model/file-store.ts";
import type { JobDefinition } from "../model/job.ts";
import type { Validated, ValidLaunch } from "../model/launch-validation.ts";
import type { FrameworkTasks, Notice, Subscription, Task, TaskQuestion, TaskRefusal } from "../model/mesos.ts";
import type { NodeMode } from "../model/node.ts";
import type { InstanceOutputs, OutputEntry, OutputListing, OutputTotals } from "../model/outputs.ts";
import type { MapFilter, MapView, UtilizationSample } from "../model/overview.ts";
import type { Resources } from "../model/resources.ts";
import type { IdHistory } from "../model/restores.ts";
import type { SecretInfo } from "../model/secrets.ts";
import type { Settings } from "../model/settings.ts";
import type { SpaceReport } from "../model/space.ts";
import type { StatsSample } from "../model/stats.ts";
import type { UsageService } from "../model/usage-report.ts";
import type {
  AppFilter,
  AppView,
  ContainerFilter,
  Explanation,
  FailureGroup,
  JobFilter,
  JobView,
  NodeView,
  Plan,
  QueueView,
} from "../model/views.ts";
import type { AllocateRequest, AllocateResponse, Allocation, AttemptRef, Registration } from "../model/yarn.ts";

/**
 * All that the server offers to protocols, each of which picks the services that it needs. The objects stay the same
 * through every change of leader. Every expected failure is a Rejection, and a change resolves once it is on disk.
 */
export interface AllServices {
  info: ServerInfo;
  addresses: AddressService;
  apps: AppQueryService;
  commands: AppCommandService;
  jobs: JobService;
  discovery: DiscoveryService;
  ams: AmService;
  frameworks: FrameworkService;
  sandboxes: SandboxService;
  cluster: ClusterService;
  cache: CacheService;
  files: FileService;
  historySpools: HistorySpoolService;
  logs: LogService;
  outputs: OutputService;
  space: SpaceService;
  execs: ExecService;
  stats: StatsService;
  tokens: TokenService;
  secrets: SecretService;
  hadoopTokens: HadoopTokenService;
  /** Only with tokens on. */
  userCertificates: UserCertificateService | undefined;
  /** A leader may still be loading its state, and then refuses with `unavailable`. */
  servers: { readonly isLeader: boolean };
  utilization: {
    read(seconds: number): Promise<{ now: UtilizationSample; stepSeconds: number; steps: UtilizationSample[] }>;
  };
  usage: UsageService;
  map: { read(filter: MapFilter): Promise<MapView> };
  admissionControl: AdmissionService;
}

/**
 * Adds routes to the HTTP port, in a scope of its own. Before a route runs, the request has passed admission control,
 * `request.caller` is set, and the route's `requiredRole` is enforced.
 */
export type Protocol<Needed = AllServices> = (http: FastifyInstance, services: Needed) => void | Promise<void>;

/** Serves the RPC ports, and the connections that AMs make to a node's port. */
export type RpcProtocol<Needed = AllServices> = (
  services: Needed,
  log: Logger,
) => { direct(socket: Socket): void; relayed(stream: Duplex): void };

/** Serves the proxy's port. It has to authenticate each request itself. */
export type ProxyProtocol<Needed = AllServices> = (
  services: Needed,
  port: { accounts: AccountService; authenticator: AuthenticationService; tls?: Tls; log: Logger },
) => (socket: Socket) => void;

declare module "fastify" {
  interface FastifyRequest {
    caller: Caller;
  }
  interface FastifyContextConfig {
    requiredRole?: RequiredRole;
    /**
     * What a standby does with the route's requests, if not redirect them. Hadoop's WebHDFS client takes any redirect
     * for one to a data node, and moves to its next address only when it is refused: that is `refuseJava`.
     */
    onStandby?: "serve" | "refuseJava";
    /** The route also takes the file store's Hadoop tokens. */
    delegable?: boolean;
    /** The token may come in `Creel-Token`. Go's client drops `Authorization` when a standby sends it to another host. */
    takesTokenHeader?: boolean;
  }
}

export interface ServerInfo extends IdHistory {
  clusterId: string;
  startedAt: number;
  auth: "none" | "token";
}

export interface Tls {
  serveOn(server: HttpsServer): void;
}

export interface AddressService {
  /** For a client that has dialled this host, and may pass the answer on to other machines. */
  own(dialled?: string): Endpoints;
  /** Every server that may lead, this one first. */
  servers(dialled?: string): [Endpoints, ...Endpoints[]];
  /** Brings `servers` up to date. Without the database, what was last known stands. */
  refresh(): Promise<void>;
}

/** A test that no index can make, such as one of a protocol's own states. It is applied before a list's limit. */
export interface AppPredicates {
  /** Narrows the live applications only. */
  live?(app: Readonly<AppRecord>): boolean;
  /** Narrows them all, so the list may have to read the whole history. */
  all?(app: Readonly<AppRecord>): boolean;
}

/** Reads of applications, which any signed-in user may make. */
export interface AppQueryService {
  get(id: string): Promise<AppView>;
  /** Answers when the application has ended or passed that revision, or else when the signal fires. */
  getAfter(id: string, revision: number, until: AbortSignal): Promise<AppView>;
  /** The newest first. */
  list(filter: AppFilter, predicates?: AppPredicates): Promise<AppView[]>;
  /** One page of a list. `next` is the `beforeSerial` of the page after it. The page of a search may be short. */
  page(filter: AppFilter): Promise<{ apps: AppView[]; next?: number }>;
  /** How many there are of each: finished ones by ending, and live ones by whatever `classify` calls them. */
  count<Class extends string>(
    classify: (app: Readonly<AppRecord>) => Class,
    lowerCaseType?: string,
  ): Promise<{ live: Partial<Record<Class, number>>; finished: Record<Ending, number> }>;
  why(id: string): Promise<{ app: AppView; waiting: Explanation | undefined }>;
  /** Rows are given only to those who may read its spec. */
  failures(caller: Caller, id: string): Promise<FailureGroup[]>;
  /** What its new containers run. Unlike the other reads, this is only for its owner and admins. */
  spec(caller: Caller, id: string): Promise<{ app: AppView; spec: JobSpec }>;
  attempts(app: AppView): Promise<Attempt[]>;
  /** In the order in which they were placed. `after` is a container's number. */
  containers(appId: string, page: ContainerFilter): Promise<ContainerRecord[]>;
  /** In the same order. Containers that the attempt has inherited keep the earlier attempt's number, and are not listed. */
  liveContainersOf(attempt: AttemptRef, limit: number): Promise<ContainerRecord[]>;
  container(id: string): Promise<ContainerRecord | undefined>;
}

/** YARN's clients learn of some mistakes from the report of an application that has failed, not from a Rejection. */
export interface SubmitOptions {
  failOnWrongQueue?: boolean;
  /** Stores the application as failed, with this message. */
  failWith?: string;
}

export interface SubmitResult {
  /** False when the id was taken already. Nothing is then started, and `owner` is whoever used it first. */
  created: boolean;
  owner: string;
  /** The one that took it, which the queue rules may have chosen. */
  queue?: string;
}

/** Everything that changes an application. Apart from `kill`, a change to one that has ended or is stopping is a `conflict`. */
export interface AppCommandService {
  issueId(caller: Caller): Promise<string>;
  submit(caller: Caller, submission: Validated<Submission>, options?: SubmitOptions): Promise<SubmitResult>;
  /** With `onlyFailed`, the instances that succeeded do not run, and keep their outputs. */
  rerun(caller: Caller, originalId: string, id: string, onlyFailed: boolean): Promise<SubmitResult>;
  plan(caller: Caller, submission: Submission): Promise<Plan>;
  /** `wasLive` is false when the application had ended before. */
  kill(caller: Caller, id: string, note?: string): Promise<{ app: AppView; wasLive: boolean }>;
  scale(caller: Caller, id: string, instances: number): Promise<AppView>;
  /** Replaces a service's instances, or one of them, as a deploy would. The view's `rollout` says how that goes on. */
  restart(caller: Caller, id: string, index?: number, requestId?: string): Promise<AppView>;
  move(caller: Caller, id: string, queue: string): Promise<AppView>;
  setPriority(caller: Caller, id: string, priority: number): Promise<AppView>;
  setDeadline(caller: Caller, id: string, deadline: number): Promise<AppView>;
}

export interface JobVersionView {
  job: Job;
  /** The version from which `changes` lead to this one. Null when no earlier one is kept. */
  against: number | null;
  changes: JobChange[];
}

/** What a deploy would do. */
export interface DeployPlan {
  /** The current one. Null when there is no such job yet. */
  version: number | null;
  isUnchanged: boolean;
  changes: JobChange[];
  /** How many running instances would be replaced. */
  replaces: number;
  /** False for a scheduled job, and for a service that is new or has been killed. */
  isRunning: boolean;
}

/**
 * Named jobs. Any signed-in user may list and get them. Only its owner may deploy one, and the rest is for its owner and admins.
 * A change returns at once: a service's `app.rollout` says how it goes on. With a `requestId`, it is made only once.
 */
export interface JobService {
  /** By name. */
  list(filter: JobFilter): Promise<JobView[]>;
  get(name: string): Promise<JobView>;
  find(name: string): Promise<JobView | undefined>;
  /** By default it is compared with the version before it. */
  version(caller: Caller, name: string, number: number, against?: number): Promise<JobVersionView>;
  /** The files need not have been uploaded. */
  plan(caller: Caller, name: string, definition: JobDefinition): Promise<DeployPlan>;
  deploy(
    caller: Caller,
    name: string,
    definition: JobDefinition,
    requestId?: string,
  ): Promise<{ job: JobView; isChanged: boolean }>;
  rollBack(caller: Caller, name: string, version?: number, requestId?: string): Promise<JobView>;
  promote(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  /** The run is the job's `appId`. */
  run(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  pause(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  resume(caller: Caller, name: string, requestId?: string): Promise<JobView>;
  /** Gives the job as it last was. */
  remove(caller: Caller, name: string): Promise<JobView>;
}

export interface DiscoveryService {
  /** The named services that have a port, as last committed. A server that is not serving throws, and never gives a short list. */
  list(): { service: ListedService; instances: ReadyInstance[] }[];
}

/** Only for an application's owner and admins. Outputs that retention has removed are `notFound`. */
export interface SpaceService {
  /** An admin's covers every user. */
  report(who: Principal): Promise<SpaceReport>;
}

export interface OutputService {
  totals(who: Principal, app: AppRecord): Promise<OutputTotals>;
  /** Gives what it has removed. */
  remove(caller: Caller, app: AppRecord): Promise<OutputTotals>;
  /** Those that have any, from this index on. */
  instances(who: Principal, app: AppRecord, from: number, limit: number): Promise<InstanceOutputs[]>;
  listing(who: Principal, app: AppRecord, index: number): Promise<OutputListing<OutputEntry & { sha256?: string }>>;
  open(
    who: Principal,
    app: AppRecord,
    index: number,
    path: string,
    offset: number,
  ): Promise<{ entry: OutputEntry; bytes: AsyncIterable<Buffer> }>;
}

/** What a YARN ApplicationMaster (AM) may do. The protocol has made sure that the caller is that attempt. */
export interface AmService {
  /** Gives the containers that the attempt inherits. */
  register(ref: AttemptRef, registration: Registration): Promise<Allocation[]>;
  allocate(ref: AttemptRef, request: AllocateRequest): Promise<AllocateResponse>;
  unregister(ref: AttemptRef, state: Outcome["state"], diagnostics: string, trackingUrl: string): Promise<void>;
  launch(ref: AttemptRef, containerId: string, launch: ValidLaunch): Promise<void>;
  /** Fails the application, with no further attempt. */
  giveUp(ref: AttemptRef, message: string): Promise<void>;
  stopContainer(ref: AttemptRef, containerId: string): Promise<void>;
}

/** The far end of one subscription. */
export interface FrameworkListener {
  hear(notice: Notice): void;
  /** With a reason, the framework is told it. Without one, the framework is to subscribe again. */
  hangUp(reason?: string): void;
}

export interface SubscribeRequest {
  /** Of a framework that returns, or that chooses its own. */
  frameworkId: string | undefined;
  name: string;
  queue: string;
  workload: Extract<Workload, { kind: "mesos" }>;
  subscription: Subscription;
}

/** Who a call is from, and which subscription it claims to belong to. */
export interface FrameworkRef {
  caller: Caller;
  appId: string;
  session: string | undefined;
}

/** What a Mesos framework may do, and the way by which notices reach it. */
export interface FrameworkService {
  /** Why no call can be served just now. */
  readonly outage: Rejection | undefined;
  /** Gives the framework's application id. */
  subscribe(caller: Caller, request: SubscribeRequest, listener: FrameworkListener): Promise<string>;
  /** Refuses unless a live framework has that id. */
  appIdOf(frameworkId: string): string;
  isConnected(appId: string): boolean;
  /** Starts the framework's failover timeout. */
  disconnect(session: string): void;
  /** Refuses as any other call would, or gives the subscription's listener. */
  listenerOf(ref: FrameworkRef): FrameworkListener;
  accept(ref: FrameworkRef, offerIds: string[], tasks: Validated<Task>[], refuseMs: number): Promise<TaskRefusal[]>;
  revive(ref: FrameworkRef): Promise<void>;
  request(ref: FrameworkRef, size: Resources | undefined): Promise<void>;
  suppress(ref: FrameworkRef): Promise<void>;
  /** Of a task that is not live, the framework is told what is known. */
  kill(ref: FrameworkRef, task: TaskQuestion, graceMs?: number): Promise<boolean>;
  acknowledge(ref: FrameworkRef, taskId: string, number: number): Promise<void>;
  reconcile(ref: FrameworkRef, tasks: TaskQuestion[]): Promise<void>;
  tearDown(ref: FrameworkRef): Promise<void>;
}

/** What lies behind the Mesos agent API of the nodes that serve it. */
export interface SandboxService {
  /** With only those tasks whose sandboxes the caller may look into. `diskUsedMiB` counts everybody's. */
  node(caller: Caller, nodeId: string): Promise<{ node: NodeView; diskUsedMiB: number; frameworks: FrameworkTasks[] }>;
  /** Whoever has it may read that sandbox. */
  keyOf(containerId: string): string;
  /** Refuses a wrong key. `owner` has the right to the container's logs. */
  unlock(containerId: string, key: string): Promise<{ container: ContainerRecord; owner: Caller }>;
}

export type AppCounts = Record<"submitted" | "FINISHED" | "FAILED" | "KILLED", number>;

/** Nodes, queues and the configuration. */
export interface ClusterService {
  readonly settings: Settings;
  /** `busy` is the fraction of its time that the server has lately not been idle. */
  readonly activity: { readonly placedInLastSecond: number; readonly busy: number };
  /** The applications that have come and gone in a queue and below it since this server started, in YARN's terms. */
  readonly queueCounts: { of(path: string): AppCounts };
  /** By name, lost ones included. */
  nodes(): Promise<NodeView[]>;
  /** The root. Its `max` is the capacity of all nodes that are not lost. */
  queues(): Promise<QueueView>;
  /** The paths of the named queue and of all below it, for an `AppFilter`. */
  queuePaths(name: string): Promise<string[]>;
  /** The leaves that take this user's work, and the one that takes it when it names none. */
  queuesOpenTo(user: string): Promise<{ queues: string[]; automatic: string | null }>;
  /** The most of each resource on any node that is not lost, or that a pool could add. It waits for no commit. */
  largestNode(): Resources | undefined;
  /** The names of the custom resources that `largestNode` has. */
  customResources(): string[];
  setNodeMode(caller: Caller, name: string, mode: NodeMode): Promise<NodeView>;
  /** Returns the node as it was. `force` gives up the containers that it still has. */
  removeNode(caller: Caller, name: string, force: boolean): Promise<NodeView>;
  /** A refusal leaves the configuration in force as it is. */
  reload(caller: Caller): Promise<void>;
}

type Bytes = AsyncIterable<Buffer>;

export interface UploadOptions {
  name: string;
  public: boolean;
  /** What the client expects. The server computes the key itself, and refuses the upload if the two differ. */
  key?: string;
  /** If it is known beforehand, an upload that cannot fit is refused before its bytes are sent. */
  size?: number;
  /** The entry is referenced for this application in the step that adds it, so no cleaner can come between. */
  appId?: string;
}

/** The shared cache, with its bytes. */
export interface CacheService {
  /** The entry's path on a hit. The file then stays until it is released, or the application ends. */
  use(caller: Caller, appId: string | undefined, key: string): Promise<string | undefined>;
  release(caller: Caller, appId: string, key: string): Promise<void>;
  upload(caller: Caller, bytes: Bytes, options: UploadOptions): Promise<CacheEntryView>;
  /** A find is not counted as a use, and keeps nothing. */
  find(caller: Caller, key: string): Promise<CacheEntryView | undefined>;
  /** The entries that the caller may see, by key. `prefix` and `after` are about keys. */
  list(caller: Caller, page: { prefix?: string; after?: string; limit: number }): Promise<CacheListing>;
  /** Resolves once the space is free. */
  clean(all: boolean, caller: Caller): Promise<{ entries: number; bytes: number }>;
  /** Gives up the idle entries that count toward the caller's space. */
  cleanOwn(caller: Caller): Promise<{ entries: number; bytes: number }>;
}

export type StoredFile = FileRow & { sha256: string };

/** Named files, with HDFS's rules. docs/reference/file-store.md describes them. */
export interface HistorySpoolService {
  /** For the history file of a running MapReduce job: what takes the place of the server's origin in the address for its bytes. */
  baseFor(caller: Caller, path: Path): string | undefined;
}

export interface FileService {
  status(caller: Caller, path: Path): Promise<ListedRow>;
  list(caller: Caller, path: Path, after: string, limit: number): Promise<Listing>;
  totals(caller: Caller, path: Path): Promise<Totals>;
  checkAccess(caller: Caller, path: Path, wanted: number): Promise<void>;
  readable(caller: Caller, path: Path): Promise<StoredFile>;
  read(caller: Caller, path: Path, offset: number, length: number): Promise<{ size: number; bytes: Bytes }>;
  /** Refuses what `create` would, before any bytes are sent. The file then counts as open. */
  announce(caller: Caller, path: Path, options: NewFile): Promise<void>;
  /** The file appears whole, or not at all. */
  create(caller: Caller, path: Path, options: NewFile, bytes: Bytes, declaredSize?: number): Promise<void>;
  appendable(caller: Caller, path: Path): Promise<StoredFile>;
  append(caller: Caller, path: Path, bytes: Bytes, declaredSize?: number): Promise<void>;
  makeFolders(caller: Caller, path: Path, mode: number): Promise<void>;
  remove(caller: Caller, path: Path, recursive: boolean): Promise<boolean>;
  move(caller: Caller, from: Path, to: Path): Promise<boolean>;
  rename(caller: Caller, from: Path, to: Path, overwrite: boolean): Promise<void>;
  setAttributes(caller: Caller, path: Path, attributes: FileAttributes): Promise<void>;
}

export interface LogRead {
  /** A negative one counts back from the present end. */
  offset: number;
  /** Goes on until the container has ended, through any absence of its agent. */
  follow: boolean;
  signal: AbortSignal;
}

export interface OpenLog extends Pick<LogFile, "start" | "missing"> {
  /** Of the first byte. It is never before `start`. */
  offset: number;
  /** They break off when a gap opens that `start` and `missing` did not tell of. A reader that resumes is then told. */
  bytes: AsyncIterable<Buffer>;
}

export interface LogService {
  list(caller: Caller, containerId: string): Promise<LogFile[]>;
  /** Whatever is wrong with the request is thrown here, before the first byte. */
  open(caller: Caller, containerId: string, name: string, read: LogRead): Promise<OpenLog>;
}

export interface ExecService {
  /** Gives a ticket. The command starts when a WebSocket is opened with it. */
  create(caller: Caller, containerId: string, command: ExecCommand): Promise<string>;
}

export interface StatsService {
  /** By container id, the oldest first. One that does not run, or whose node does not answer, has none. */
  read(containers: readonly ContainerRecord[], withHistory: boolean): Promise<Map<string, StatsSample[]>>;
}

export interface TokenInfo {
  id: string;
  user: string;
  role: Role;
  createdAt: number;
  expiresAt?: number;
}

/** Creel's own tokens. `by` is for the audit line, and is missing when the server acts by itself. */
export interface TokenService {
  list(): TokenInfo[];
  create(user: string, role: Role, by?: Caller, lifetimeMs?: number): Promise<TokenInfo & { token: string }>;
  revoke(id: string, by?: Caller): Promise<void>;
  /** For a request that lasts, and so may outlive its token: why it must end, if it must. */
  refusalOf(caller: Caller): Rejection | undefined;
  /** Throws that refusal, or gives the caller with the groups and queues that it has now. */
  refresh(caller: Caller): Caller;
}

/** The caller's own secrets. Nobody can read a value, and not even an admin can name another user's. */
export interface SecretService {
  list(caller: Caller): SecretInfo[];
  set(caller: Caller, name: string, value: Buffer): Promise<SecretInfo>;
  remove(caller: Caller, name: string): Promise<void>;
}

export interface HadoopTokenService {
  sign(kind: TokenKind, identifier: Uint8Array, service?: string): HadoopToken;
  isSigned(kind: TokenKind, token: BareToken): boolean;
  forAm(ref: AttemptRef): HadoopToken;
  /** Nothing, for a caller without a Creel token. */
  forCaller(caller: Caller): Delegation | undefined;
  /** The protocol has checked the identifier's signature. */
  rpcCaller(identifier: Uint8Array): Caller;
}

export interface UserCertificate {
  pem: { key: string | Buffer; cert: string };
  publicKey: KeyObject;
  /** The same key and certificate for Java, in base64. */
  keyStore: string;
}

export interface UserCertificateService {
  of(user: string): UserCertificate;
}

export interface AccountService {
  /** Without tokens, refuses a connection from an account of this machine that the cluster is not for. */
  admit(socket: Socket): Promise<void>;
}

export interface AuthenticationService {
  /** Says who a request is from, and refuses a caller who lacks the role. */
  authenticate(request: IncomingMessage, requiredRole: RequiredRole): Caller;
}

/** For a protocol with a port of its own. `key` names a flow: one caller and one kind of request. A `user`'s flows share one part of the limit on all. */
export interface AdmissionService {
  /** Gives nothing when the request may begin at once. Whatever comes of the request, the protocol goes on to `leave`. */
  enter(key: string, isRead?: boolean, user?: string): Promise<void> | undefined;
  leave(key: string): void;
  /** Enters, does the work, and leaves. */
  pass<T>(key: string, work: () => Promise<T>, isRead?: boolean, user?: string): Promise<T>;
  /** Counts a refusal, and tells the operator now and then. */
  refusal(error: Overloaded): Overloaded;
}

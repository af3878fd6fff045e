import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { FastifyInstance } from "fastify";
import type { Logger } from "pino";
import type { Caller, RequiredRole } from "../model/caller.ts";
import type { MapFilter, MapView, UtilizationSample } from "../model/overview.ts";
import type { UsageService } from "../model/usage-report.ts";
import type { AmService, AppCommandService, AppQueryService } from "./services/apps.ts";
import type {
  AccountService,
  AuthenticationService,
  HadoopTokenService,
  SecretService,
  TokenService,
  UserCertificateService,
} from "./services/auth.ts";
import type { AddressService, AdmissionService, ClusterService, ServerInfo, Tls } from "./services/cluster.ts";
import type { ExecService, LogService, StatsService } from "./services/containers.ts";
import type { CacheService, FileService, HistorySpoolService, OutputService, SpaceService } from "./services/files.ts";
import type { FrameworkService, SandboxService } from "./services/frameworks.ts";
import type { DiscoveryService, JobService } from "./services/jobs.ts";

export type * from "./services/apps.ts";
export type * from "./services/auth.ts";
export type * from "./services/cluster.ts";
export type * from "./services/containers.ts";
export type * from "./services/files.ts";
export type * from "./services/frameworks.ts";
export type * from "./services/jobs.ts";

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

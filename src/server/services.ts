import type { FastifyInstance } from "fastify";
import type { AppCommands } from "./app-commands.ts";
import type { AppQueries } from "./app-queries.ts";
import type { ClusterAdmin } from "./cluster-admin.ts";
import type { ClusterMap } from "./cluster-map.ts";
import type { FileStore } from "./file-store/file-store.ts";
import type { Servers } from "./leadership/servers.ts";
import type { Logs } from "./logs.ts";
import type { SharedCache } from "./shared-cache.ts";
import type { Tokens } from "./tokens.ts";
import type { UsageHistory } from "./usage-history.ts";

/** All that a protocol may use. It stays the same object through every change of role. Every expected failure is a Rejection. */
export interface Services {
  info: {
    clusterId: string;
    /** The middle part of the application ids that it issues. */
    clusterTimestamp: number;
    startedAt: number;
    auth: "none" | "token";
  };
  apps: AppQueries;
  commands: AppCommands;
  cluster: ClusterAdmin;
  cache: SharedCache;
  files: FileStore;
  logs: Logs;
  tokens: Tokens;
  servers: Servers;
  usage: UsageHistory;
  map: ClusterMap;
}

/** Adds routes in a scope of its own. `request.caller` is set, and the route's `config.door` enforced, before they run. */
export type Protocol = (http: FastifyInstance, services: Services) => void | Promise<void>;

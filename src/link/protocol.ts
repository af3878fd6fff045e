import type { Endpoints } from "../hadoop/files/site-files.ts";
import type { LaunchOrder } from "../model/container.ts";
import type { ExecCommand } from "../model/exec.ts";
import type { HdfsMap } from "../model/hdfs.ts";
import type { LaunchSpec } from "../model/launch.ts";
import type { ContainerSecrets } from "../model/secrets.ts";

/** Raised whenever a message changes in a way that the other side would misread. */
export const linkVersion = 3;

export const linkPath = "/agent/link";
/** Upgrades to a byte stream, over which an agent relays one ApplicationMaster's connection to its node. */
export const relayPath = "/agent/relay";
/** With an exec order's id after it, upgrades to that exec's WebSocket: see exec-channel.ts. */
export const execPath = "/agent/exec";
export const blobsPath = "/agent/blobs";
/** GET, perhaps with an `account` in the query. It answers 403 unless the cluster serves that account's connections. */
export const accountsPath = "/agent/accounts";
/** With tokens on, a request for files or with logs has the welcome's `nodeKey` in this header. */
export const nodeKeyHeader = "creel-node-key";
/** And one for a blob that a lookup has found has the ticket that came with it. */
export const ticketHeader = "creel-ticket";
/** GET, with `user`, `path` and perhaps `authority` in the query. It answers a StoreLookup. */
export const lookupPath = "/agent/lookup";

/** `foreign` when the authority is not this cluster's, so that the agent has to ask there itself. */
export type StoreLookup = { foreign: true } | { sha256: string; modifiedAt: number; ticket?: string } | FolderLookup;

export interface FolderLookup {
  members: FolderMember[];
  modifiedAt: number;
  /** By SHA-256. */
  tickets: Record<string, string | undefined>;
}

/** The path is relative to the folder. A folder has no `sha256`. */
export interface FolderMember {
  path: string;
  sha256: string | null;
  size: number;
  modifiedAt: number;
}

/** With a SHA-256 after it. A POST offers a job's file to the shared cache, and a PUT sends it. */
export const sharesPath = "/agent/shares";

/**
 * A POST, with `container` in the query, stores what that has made, and answers an OutputSet. The body has four bytes for the
 * length of an OutputListing in JSON, that listing, and then each file's bytes. A GET, with `app` and perhaps the `index` and
 * `folder` of a checkpoint, answers a tar.
 */
export const outputsPath = "/agent/outputs";

export const largestMessageBytes = 64 * 1024 * 1024;
export const logChunkBytes = 256 * 1024;
/** How many pings in a row may go unanswered before either side gives the connection up. */
export const missedPingsAllowed = 3;

/** What the server sends. The first three are urgent, and the rest are queued: see channel.ts. The agent's side is in agent-messages.ts. */
export type ServerMessage =
  /** `privatePaths` are the server's own files, for a node on its machine to hide from jobs that have its account. */
  | {
      kind: "welcome";
      clusterId: string;
      epoch: number;
      pingMs: number;
      nodeKey: string;
      hasTokens: boolean;
      privatePaths: readonly string[];
    }
  /** Followed by a close. Unless `retry` is set the agent stops, and leaves its containers as they are. */
  | { kind: "refused"; message: string; retry: boolean }
  | { kind: "ping" }
  /** The agent keeps the spec until it is told to forget it, or the connection ends. */
  | { kind: "spec"; digest: string; spec: LaunchSpec }
  | { kind: "forgetSpecs"; digests: string[] }
  /** The digest names a spec that was sent earlier on this connection. */
  | { kind: "launch"; order: Omit<LaunchOrder, "launch">; digest: string; hadoop: HadoopAccess; secrets: LaunchSecrets }
  /** The digest that the container is to run, which another node may have found first. */
  | { kind: "imageDigest"; containerId: string; digest: string }
  | { kind: "stop"; containerId: string; timeoutMs?: number }
  /** The container's end and its logs are stored, so its folder can go. */
  | { kind: "forget"; containerId: string }
  /** The application has ended, so the folder that its containers share can go. */
  | { kind: "forgetApp"; appId: string }
  | ({ kind: "readLog"; request: number } & LogQuery)
  | ({ kind: "readStats"; request: number } & StatsQuery)
  | ExecOrder;

export interface ExecOrder extends ExecCommand {
  kind: "exec";
  id: string;
  containerId: string;
}

export interface StatsQuery {
  containerIds: string[];
  /** Otherwise only the latest sample of each is wanted. */
  withHistory: boolean;
}

export interface LogQuery {
  containerId: string;
  /** Without a file, only the list of files is wanted. With `waitMs`, the agent waits that long for more bytes. */
  file?: { name: string; offset: number; waitMs: number };
}

/** With a `refusal`, the launch fails for that reason. */
export type LaunchSecrets = ContainerSecrets | { refusal: string };

/** What a container needs in order to call the cluster with Hadoop's clients. */
export interface HadoopAccess {
  /** Its credentials file, in base64. */
  credentials?: string;
  servers: [Endpoints, ...Endpoints[]];
  /** Only for a container that has `hdfs:` files. */
  hdfs?: HdfsMap;
}

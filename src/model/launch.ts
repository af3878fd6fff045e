import type { HealthCheck } from "./health.ts";
import type { ImageSpec } from "./image.ts";
import type { OutputRules } from "./outputs.ts";
import type { SecretUse } from "./secrets.ts";

/** What to start in a container. It never changes after submission, and only its owner may read it. */
export interface LaunchSpec {
  command: Command;
  /** For a `yarn` command the values are shell text with YARN's placeholders; otherwise they are literal. */
  env: Record<string, string>;
  files: LaunchFile[];
  image?: ImageSpec;
  /** YARN's, although its command is its image's entry point. Ask `isYarnLaunch`. */
  isYarn?: true;
  /** From SIGTERM to SIGKILL. Without it, the cluster's setting holds. */
  stopTimeoutMs?: number;
  health?: HealthCheck;
  /** Where the command starts, if not in its working folder. An absolute path on the node, or in its image. */
  workdir?: string;
  /** A soft limit on the container's own files. No node's capacity is charged for it. */
  diskMiB?: number;
  /** Further variables, each of which is set to the working folder. */
  folderVariables?: string[];
  /** Without it nothing is kept. */
  outputs?: OutputRules;
  /** Only their names. */
  secrets?: SecretUse[];
  /** A Hadoop credentials file in base64, as submitted over RPC. */
  credentialsFile?: string;
  /** Hadoop tokens and secrets, as submitted over REST. */
  credentials?: { tokens: Record<string, string>; secrets: Record<string, string> };
  /** In base64, what each shuffle service that the container uses needs in order to know its application: a secret, or nothing. */
  serviceData?: Partial<Record<ShuffleService, string>>;
  /** Those three are stored encrypted, and the key that this spec's had is gone. */
  areCredentialsLost?: true;
}

/** The auxiliary services that every node runs, by YARN's names for them. */
export const shuffleServices = ["mapreduce_shuffle", "spark_shuffle"] as const;
export type ShuffleService = (typeof shuffleServices)[number];

/** A site with several versions of Spark has a service for each, such as spark3_shuffle. Creel's one serves them all. */
export function shuffleServiceNamed(name: string): ShuffleService | undefined {
  return name.startsWith("spark") ? "spark_shuffle" : shuffleServices.find((each) => each === name);
}

export type Command =
  | { kind: "shell"; text: string }
  /** With a `name`, the program sees that as its first word. */
  | { kind: "argv"; argv: string[]; name?: string }
  /** Its image's own. Any `args` take the place of its CMD, or with `keepsProgram` and no ENTRYPOINT, of all but CMD's first word. */
  | { kind: "entrypoint"; args: string[]; keepsProgram?: true }
  /** Gets YARN's placeholder expansion and its two shell passes. */
  | { kind: "yarn"; text: string };

export function wordsOf(command: Command): string[] {
  if (command.kind === "entrypoint") return command.args;
  if (command.kind !== "argv") return [command.text];
  return command.name === undefined ? command.argv : [...command.argv, command.name];
}

/** Such a container gets Hadoop's configuration and credentials, and its user's key store. */
export function isYarnLaunch({ command, isYarn }: LaunchSpec): boolean {
  return isYarn ?? command.kind === "yarn";
}

/** A YARN application's containers on one node share a folder, which outlasts each of them. */
export function usesAppFolder(launch: LaunchSpec): boolean {
  return isYarnLaunch(launch);
}

/** In YARN a folder under a key such as `libjars/*` has each of its members linked into the working folder itself. */
export function isWildcard(launch: LaunchSpec, { path }: LaunchFile): boolean {
  return isYarnLaunch(launch) && /(^|\/)\*$/.test(path);
}

export interface LaunchFile {
  /** Where it appears, relative to the working folder. */
  path: string;
  source: FileSource;
  unpack: Unpacking;
  /** If it is given, the launch fails unless the source's bytes have this SHA-256. */
  sha256: string | null;
  /** Its source is the path of this entry of the cache, which a submission holds as it does a `cache` source. */
  cacheKey?: string;
  /** The node puts it in the shared cache, for its user alone or for all. */
  share?: "private" | "public";
  /** If it is a folder or an archive, the container may add files to it. Those that it comes with stay read-only. */
  ownFolders?: true;
  /** The container gets a copy of its own, not the node's. Such files are laid out in order, each over the earlier ones. */
  copy?: OwnCopy;
}

export interface OwnCopy {
  executable: boolean;
  /** Beside the file itself, the working folder gets an archive's members, or the file gunzipped, without its `.gz`. */
  extract: "archive" | "gzip" | null;
  /** The source is asked for each container, not only for the application's first on the node. */
  fresh: boolean;
}

/** With `modifiedAt`, the launch fails unless the source's modification time is exactly that. */
export type FileSource =
  | { kind: "cache"; key: string }
  | OutputSource
  /** A path on the node. */
  | { kind: "nodeFile"; path: string; modifiedAt: number | null }
  /** With no `authority` (a host and port), or with the cluster's own, it is in Creel's file store. */
  | { kind: "webhdfs"; authority: string | null; secure: boolean; path: string; modifiedAt: number | null }
  /** Read over WebHDFS, from the NameNodes that creel.yaml gives for the `authority`. With none, from its only HDFS. */
  | { kind: "hdfs"; authority: string | null; path: string; modifiedAt: number | null }
  | { kind: "s3"; bucket: string; key: string; modifiedAt: number | null }
  | { kind: "http"; url: string; modifiedAt: number | null };

/** A folder with an application's outputs. The agent itself asks for a `checkpoint`, which no job can name. */
export interface OutputSource {
  kind: "output";
  appId: string;
  checkpoint?: { index: number; folder: string };
}

export function describeSource(source: FileSource): string {
  if (source.kind === "output") return source.checkpoint ? "its last attempt" : `the outputs of ${source.appId}`;
  if (source.kind === "cache") return "the cache";
  if (source.kind === "nodeFile") return `file://${source.path}`;
  if (source.kind === "s3") return `s3://${source.bucket}/${source.key}`;
  if (source.kind === "hdfs") return `hdfs://${source.authority ?? ""}${source.path}`;
  if (source.kind === "webhdfs") return `${source.secure ? "s" : ""}webhdfs://${source.authority ?? ""}${source.path}`;
  // A query can hold a signature, and every user may read diagnostics.
  return source.url.replace(/[?#].*/s, "").replace(/\/\/[^/]*@/, "//");
}

export type Unpacking =
  | { kind: "none" }
  /** Into a folder. Zip, tar and gzipped tar are told apart by content. */
  | { kind: "archive" }
  /** The members of a jar whose whole name matches, beside a copy of the jar itself. */
  | { kind: "pattern"; pattern: string; jarName: string };

import { CreelError, refuseUnknownKeys } from "./errors.ts";
import { isRecord } from "./transport.ts";

/** A file that the node fetches into the container's working folder. */
export interface YarnLocalResource {
  url: string;
  /** In bytes. */
  size: number;
  /** The file's modification time, in whole milliseconds. YARN fails the application if it differs. */
  timestamp: number;
  /** The default is FILE. */
  type?: "FILE" | "ARCHIVE" | "PATTERN";
  /** The default is APPLICATION. */
  visibility?: "PUBLIC" | "PRIVATE" | "APPLICATION";
  /** For PATTERN: a regular expression for the entries to unpack. */
  pattern?: string;
}

export interface YarnSubmission {
  /** From `newApplicationId`. Submitting one id twice starts it once. Without one, a new id is fetched. */
  id?: string;
  /** Runs in a shell, after YARN has expanded `<LOG_DIR>`, `<CPS>` and `{{VARIABLE}}`. Needed unless `unmanaged`. */
  command?: string;
  name?: string;
  /** The default is YARN. */
  type?: string;
  queue?: string;
  priority?: number;
  tags?: readonly string[];
  /** The default is 512. The cluster raises it to its minimum allocation. */
  memoryMB?: number;
  /** The default is 1. */
  vCores?: number;
  maxAttempts?: number;
  env?: Readonly<Record<string, string>>;
  /** Keyed by the name that each has in the working folder. */
  localResources?: Readonly<Record<string, YarnLocalResource>>;
  /** Each in YARN's form: "user1,user2 group1,group2", or "*". */
  acls?: { view?: string; modify?: string };
  /** Tokens are in Hadoop's URL-safe encoding, and secrets in base64. */
  credentials?: { tokens?: Readonly<Record<string, string>>; secrets?: Readonly<Record<string, string>> };
  /** In base64, keyed by auxiliary service. */
  serviceData?: Readonly<Record<string, string>>;
  /** The caller runs the ApplicationMaster itself. */
  unmanaged?: boolean;
  keepContainersAcrossAttempts?: boolean;
}

/** The body of `POST /apps` without its id, in the one spelling that every version of Hadoop reads. */
export function submissionBody(submission: YarnSubmission): Record<string, unknown> {
  const { command, localResources, acls, credentials } = submission;
  refuseUnknownKeys("a submission", submission, submissionKeys);
  refuseUnknownKeys("acls", acls ?? {}, ["view", "modify"]);
  refuseUnknownKeys("credentials", credentials ?? {}, ["tokens", "secrets"]);
  if (!submission.unmanaged && (typeof command !== "string" || command.trim() === "")) {
    throw new CreelError("invalid", "command must be a shell command, as one string");
  }
  return {
    "application-name": submission.name,
    "application-type": submission.type ?? "YARN",
    "application-tags": submission.tags?.length ? { tag: submission.tags } : undefined,
    queue: submission.queue,
    priority: whole("priority", submission.priority),
    resource: {
      memory: whole("memoryMB", submission.memoryMB ?? 512),
      vCores: whole("vCores", submission.vCores ?? 1),
    },
    "max-app-attempts": whole("maxAttempts", submission.maxAttempts),
    "unmanaged-AM": submission.unmanaged,
    "keep-containers-across-application-attempts": submission.keepContainersAcrossAttempts,
    "am-container-spec": {
      commands: command ? { command } : undefined,
      environment: entries(submission.env),
      "local-resources": entries(localResources, localResourceBody),
      "application-acls": entries({ VIEW_APP: acls?.view, MODIFY_APP: acls?.modify }),
      credentials: credentials && { tokens: entries(credentials.tokens), secrets: entries(credentials.secrets) },
      "service-data": entries(submission.serviceData),
    },
  };
}

const submissionKeys = [
  "id",
  "command",
  "name",
  "type",
  "queue",
  "priority",
  "tags",
  "memoryMB",
  "vCores",
  "maxAttempts",
  "env",
  "localResources",
  "acls",
  "credentials",
  "serviceData",
  "unmanaged",
  "keepContainersAcrossAttempts",
] satisfies (keyof YarnSubmission)[];

function localResourceBody(resource: YarnLocalResource, name: string): unknown {
  const what = `localResources[${JSON.stringify(name)}]`;
  if (!isRecord(resource) || !resource.url || resource.size === undefined || resource.timestamp === undefined) {
    throw new CreelError("invalid", `${what} needs url, size and timestamp`);
  }
  refuseUnknownKeys(what, resource, ["url", "size", "timestamp", "type", "visibility", "pattern"]);
  return {
    resource: resource.url,
    type: resource.type ?? "FILE",
    visibility: resource.visibility ?? "APPLICATION",
    size: whole(`${what}.size`, resource.size),
    timestamp: whole(`${what}.timestamp`, resource.timestamp),
    pattern: resource.pattern,
  };
}

/** Hadoop reads a number that it cannot parse as 0, and carries on. */
function whole(name: string, value: number | undefined): number | undefined {
  if (value === undefined || Number.isSafeInteger(value)) return value;
  throw new CreelError("invalid", `${name} must be a whole number, not ${String(value)}`);
}

function entries<T>(
  map: Readonly<Record<string, T | undefined>> | undefined,
  encode: (value: T, key: string) => unknown = String,
): unknown {
  const entry = Object.entries(map ?? {}).flatMap(([key, value]) =>
    value === undefined ? [] : [{ key, value: encode(value, key) }],
  );
  return entry.length > 0 ? { entry } : undefined;
}

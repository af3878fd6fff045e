/** What is kept of a batch instance's working folder. All paths are relative to it. */
export interface OutputRules {
  /** Null for all that the command made. */
  declared: string[] | null;
  /** A folder that is kept when an attempt does not succeed, and is put back for the next. */
  checkpoint?: string;
  /** A gang starts again as one, so a member that has succeeded needs its checkpoint too. */
  isGang?: true;
  /** Its first attempts go on from an earlier application's checkpoints. */
  resumes?: true;
}

/** It is in the start record, so that any later agent can keep the container's outputs. */
export interface OutputPlan extends OutputRules {
  maxBytes: number;
  /** The job's account, if it is not the agent's. Only what that owns is read, since the agent can read more than the job. */
  uid: number | undefined;
  /** The job's own files, by `identityOf`. */
  inputs: string[];
  /** As in `LaunchOrder`. */
  isFollower?: true | undefined;
}

export interface OutputEntry {
  path: string;
  /** A folder has an entry only when it is empty. */
  kind: "file" | "folder" | "link";
  size: number;
  modifiedAt: number;
  executable: boolean;
  /** Of a link. */
  target?: string;
}

export interface OutputListing<Entry = OutputEntry> {
  entries: Entry[];
  /** The first of the files that were made and not kept. */
  notKept: { path: string; cause: string }[];
}

/** What one attempt has stored. */
export interface OutputSet {
  /** The blob that lists its files. Null when it made none. */
  manifest: string | null;
  files: number;
  bytes: number;
}

/** Of an application's instances that have any. */
export type OutputTotals = Record<"instances" | "files" | "bytes", number>;

export const noOutputs: OutputSet = Object.freeze({ manifest: null, files: 0, bytes: 0 });

/** An instance's outputs are those of its latest attempt that stored any. */
export interface InstanceOutputs extends OutputSet {
  appId: string;
  index: number;
  succeeded: boolean;
  /** The container that made them, which for a reused instance is another application's. */
  source: string;
  storedAt: number;
  /** They are whole, and `reuse` may find them. */
  isReusable?: boolean;
}

export const isPlainPath = (path: string): boolean =>
  !path.includes("\0") && path.split("/").every((name) => name !== "" && name !== "." && name !== "..");

/**
 * Whether a link stays below the top of its listing, whatever other links there are. It may go up only at its start,
 * where it passes real folders.
 */
export function isLinkInside({ path, target = "" }: Pick<OutputEntry, "path" | "target">): boolean {
  const names = target.split("/").filter((name) => name !== "" && name !== ".");
  const steps = names.lastIndexOf("..") + 1;
  const goesUpFirst = names.slice(0, steps).every((name) => name === "..");
  return !target.startsWith("/") && goesUpFirst && steps < path.split("/").length;
}

import type { ResourceName } from "../../model/resources.ts";
import type { UserAppLimits } from "./app-limits.ts";
import type { ClusterSize } from "./cluster-size.ts";
import type { Configuration } from "./configuration.ts";
import type { Members } from "./members.ts";
import type { Placements } from "./placement.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import type { ImportReport } from "./setting.ts";

/** What the reader of a scheduler's configuration works from. */
export interface ImportContext {
  folder: string;
  conf: Configuration;
  size: ClusterSize;
  /** The site's GPUs and custom resources. */
  counts: readonly ResourceName[];
  members: Members;
  report: ImportReport;
}

/** What either scheduler's configuration comes to. */
export interface SchedulerConfig {
  root: ImportedQueue;
  placements: Placements;
  userApps: UserAppLimits;
  /** The leaves that took their guarantee back, each with how long it waited first, where that is stated. */
  preempting: Map<ImportedQueue, number | undefined>;
  /** Names a setting by which a queue's containers were never preempted. */
  protection?: string;
  /** Why YARN ignored the ACLs, if it did. */
  aclsNotEnforced?: string;
}

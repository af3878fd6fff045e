import type { z } from "zod";
import type { Why } from "../client/creel-types.ts";
import type * as jobs from "../protocols/native/job-schemas.ts";
import type * as overview from "../protocols/native/overview-schemas.ts";
import type * as schemas from "../protocols/native/schemas.ts";

export type {
  App,
  ClusterNode,
  Container,
  ContainerStats,
  Job,
  LogFile,
  Plan,
  Queue,
  Secret,
  Space,
  StatsHistory,
  Why,
} from "../client/creel-types.ts";

export type AppPage = z.infer<typeof schemas.appPage>;
export type CachePage = z.infer<typeof schemas.cachePage>;
export type Caller = z.infer<typeof overview.caller>;
export type CallerQueues = z.infer<typeof overview.callerQueues>;
export type ClusterMap = z.infer<typeof overview.map>;
export type DeployPlan = z.infer<typeof jobs.deployPlan>;
export type JobPage = z.infer<typeof jobs.jobPage>;
export type JobVersion = z.infer<typeof jobs.jobVersion>;
export type NamedJob = z.infer<typeof jobs.namedJob>;
export type QueueList = z.infer<typeof schemas.queueList>;
export type Rollout = z.infer<typeof schemas.rollout>;
export type MapNode = ClusterMap["nodes"][number];
export type Explanation = NonNullable<Why["waiting"]>;
export type LogMatches = z.infer<typeof overview.logMatches>;
export type UsageHistory = z.infer<typeof overview.usage>;
export type Resource = "cpus" | "mem";

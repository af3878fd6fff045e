export type { CallOptions, ConnectionOptions } from "./connection.ts";
export { CreelClient } from "./creel-client.ts";
export type {
  App,
  AppFilter,
  CachedFile,
  CacheEntry,
  CacheListing,
  ClusterNode,
  Container,
  ContainerFilter,
  ContainerStats,
  CreelClientOptions,
  Deployment,
  DeployPlan,
  Downloaded,
  DownloadOptions,
  Exec,
  ExecOptions,
  FailureGroup,
  FileOptions,
  FileProgress,
  Job,
  JobVersion,
  LogFile,
  LogGap,
  LogOptions,
  NamedJob,
  NewToken,
  OutputListing,
  OutputSummary,
  Plan,
  PutOptions,
  Queue,
  RolloutOptions,
  RolloutResult,
  Secret,
  Space,
  StatsHistory,
  SubmitOptions,
  Token,
  WaitOptions,
  Why,
} from "./creel-types.ts";
export { CreelError, type CreelErrorCode } from "./errors.ts";
export type { OversizedJob, UsagePeriod, UsageQuery, UsageReport } from "./usage-client.ts";
export { YarnClient, type YarnClientOptions, type YarnFilter, type YarnWaitOptions } from "./yarn-client.ts";
export type { YarnApplication, YarnFinalStatus, YarnState } from "./yarn-report.ts";
export type { YarnLocalResource, YarnSubmission } from "./yarn-submission.ts";

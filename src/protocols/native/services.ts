import type { AllServices } from "../../server/services.ts";

/** What this protocol uses of the server. */
export type Services = Pick<
  AllServices,
  | "info"
  | "addresses"
  | "apps"
  | "commands"
  | "jobs"
  | "discovery"
  | "cluster"
  | "cache"
  | "logs"
  | "outputs"
  | "space"
  | "execs"
  | "stats"
  | "tokens"
  | "secrets"
  | "hadoopTokens"
  | "userCertificates"
  | "utilization"
  | "usage"
  | "map"
>;

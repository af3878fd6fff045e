import { hostname } from "node:os";
import type { AgentOptions } from "../../agent/agent.ts";
import { parseAttributesFlag, parseResourcesFlag } from "../../config/cluster/node-flags.ts";
import { parseBytes } from "../../config/reader/units.ts";
import { Rejection } from "../../model/errors.ts";
import { messageOf } from "../../util/errors.ts";
import { type AgentFlags, dataFolder } from "./flags.ts";

export type NodeOptions = Omit<AgentOptions, "servers" | "token" | "tokenFile">;

export function nodeOptions(flags: AgentFlags, serverIsOnLoopback: boolean): NodeOptions {
  return {
    name: flags.name ?? hostname(),
    advertise: flags.advertise ?? (serverIsOnLoopback ? "127.0.0.1" : hostname()),
    nodePort: flags.nodePort,
    mesosPort: flags.mesosPort,
    data: dataFolder(flags),
    resources: flags.resources === undefined ? { counts: {} } : parseResourcesFlag(flags.resources),
    attributes: flags.attributes === undefined ? {} : parseAttributesFlag(flags.attributes),
    cacheBytes: cacheBytes(flags.cacheSize ?? "10G"),
    localDirs: flags.localDir,
    maxProcesses: flags.maxProcesses,
    passEnv: flags.passEnv,
    hadoopSite: flags.from,
    allowedBuckets: flags.allowBucket,
    allowedMounts: flags.allowMount,
    allowedRegistries: flags.allowRegistry,
    cdiFolders: flags.cdiSpecDir,
    runAs: flags.runAs,
    isolation: flags.isolation,
    sandbox: flags.sandbox,
  };
}

function cacheBytes(size: string): number {
  try {
    return parseBytes(size);
  } catch (error) {
    throw new Rejection("invalid", `--cache-size: ${messageOf(error)}`);
  }
}

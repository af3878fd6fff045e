import { type Endpoints, originOf } from "../../hadoop/files/site-files.ts";
import { shufflePortBytes } from "../../hadoop/yarn/service-data.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { isYarnLaunch } from "../../model/launch.ts";
import type { NodeAddress } from "../../model/node.ts";
import { threadPoolVariables } from "./thread-pools.ts";

export interface EnvironmentSources {
  node: NodeAddress;
  work: string;
  logs: string;
  local: readonly string[];
  /** Nothing, when the driver gives it a /tmp of its own. */
  temporary: string | undefined;
  /** Its GPUs, as CUDA names them. */
  gpus: readonly string[];
  /** Those of the agent's own variables that jobs get. */
  inherited: Record<string, string>;
  servers: readonly Endpoints[];
  tokenFile: string | undefined;
  /** Variables that only YARN's commands get. */
  forYarn: Record<string, string | undefined>;
  /** Its image's own, if it has one. */
  ofImage?: Record<string, string>;
}

/** They name the node's programs and locales, which an image lacks. YARN's users may mount the node's Java and Hadoop. */
const ofNodeOnly = /^(PATH|LD_LIBRARY_PATH|LANG|LC_ALL)$/;
const ofNodesJava = /^(JAVA_HOME|HADOOP_\w*(HOME|CONF_DIR))$/;

/** What Creel tells a container about itself, whichever driver runs it. */
export function containerEnvironment(
  order: LaunchOrder,
  { node, work, logs, local, temporary, gpus, inherited, servers, tokenFile, forYarn, ofImage }: EnvironmentSources,
): Record<string, string> {
  const isYarn = isYarnLaunch(order.launch);
  const applies = ([name]: [string, string]): boolean =>
    !(ofNodeOnly.test(name) || (!isYarn && ofNodesJava.test(name)));
  return withValues(
    threadPoolVariables(order.resources),
    ofImage ? Object.fromEntries(Object.entries(inherited).filter(applies)) : inherited,
    isYarn && forYarn,
    ofImage,
    {
      CREEL_APP_ID: order.appId,
      CREEL_INDEX: order.index,
      CREEL_INSTANCES: order.instances,
      CREEL_ATTEMPT: order.attempt,
      CREEL_NODE: node.name,
      CREEL_RACK: order.rack,
      CREEL_SERVER: servers.map((server) => originOf(server, server.httpPort)).join(","),
      CREEL_CPUS: order.resources.milliCpu / 1000,
      CREEL_MEM: order.resources.memoryMiB,
      CREEL_FILES: work,
      TMPDIR: temporary,
      CREEL_PEERS: order.peers?.join(","),
      MASTER_ADDR: order.peers?.[0]?.replace(/^\[|\]?:\d+$/g, ""),
      MASTER_PORT: order.peers?.[0]?.replace(/.*:/, ""),
      CUDA_VISIBLE_DEVICES: gpus.join(","),
      CONTAINER_ID: order.id,
      NM_HOST: node.host,
      NM_PORT: node.port,
      NM_HTTP_PORT: node.port,
      LOCAL_DIRS: local.join(),
      LOCAL_USER_DIRS: local.join(),
      LOG_DIRS: logs,
      USER: order.user,
      LOGNAME: order.user,
      PWD: order.launch.workdir === undefined ? work : undefined,
      HADOOP_TOKEN_FILE_LOCATION: tokenFile,
    },
    Object.fromEntries(order.ports.map((port, index) => [`PORT${index}`, port])),
    Object.fromEntries((order.launch.folderVariables ?? []).map((name) => [name, work])),
    isYarn && {
      HADOOP_USER_NAME: order.user,
      MALLOC_ARENA_MAX: 4,
      NM_AUX_SERVICE_mapreduce_shuffle: shufflePortBytes(node.port).toString("base64"),
    },
    order.isAm && {
      APPLICATION_WEB_PROXY_BASE: `/proxy/${order.appId}`,
      APP_SUBMIT_TIME_ENV: order.submittedAt,
    },
  );
}

/** A later source overrides an earlier one. */
function withValues(
  ...sources: (Record<string, string | number | undefined> | false | undefined)[]
): Record<string, string> {
  const merged: Record<string, string> = {};
  for (const source of sources)
    if (source) for (const name in source) if (source[name] !== undefined) merged[name] = String(source[name]);
  return merged;
}

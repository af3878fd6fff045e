import type { NodeAddress } from "../model/node.ts";
import type { AppFolders } from "./containers/app-folders.ts";
import type { ContainerImages } from "./containers/container-images.ts";
import type { DiskWatch } from "./containers/disk-watch.ts";
import type { Sweeper } from "./containers/sweeper.ts";
import type { TemporaryLinks } from "./containers/temporary-links.ts";
import type { UsedFolders } from "./containers/used-folders.ts";
import type { Driver } from "./drivers/driver.ts";
import type { Localiser } from "./files/localiser.ts";
import type { HadoopSetup } from "./hadoop/setup.ts";
import type { ShuffleApps } from "./hadoop/shuffle/shuffle-apps.ts";
import type { SparkShuffleOnDemand } from "./hadoop/shuffle/spark/on-demand.ts";
import type { HealthChecks } from "./health/health-checks.ts";
import type { ServerAccess } from "./link/server-access.ts";
import type { LogCollector } from "./logs/collector.ts";
import type { NodeFaults } from "./node/faults/node-faults.ts";
import type { Gpus } from "./node/gpus/gpus.ts";
import type { OutputKeeper } from "./outputs/keeper.ts";

/** What all containers of one agent have in common. */
export interface AgentContext {
  node: NodeAddress;
  folder: string;
  faults: NodeFaults;
  bootId: string;
  driver: Driver;
  collector: LogCollector;
  sweeper: Sweeper;
  usedFolders: UsedFolders;
  server: ServerAccess;
  localiser: Localiser;
  images: ContainerImages;
  outputs: OutputKeeper;
  appFolders: AppFolders;
  shuffleApps: ShuffleApps;
  sparkShuffle: SparkShuffleOnDemand;
  hadoop: HadoopSetup;
  gpus: Gpus;
  diskWatch: DiskWatch;
  healthChecks: HealthChecks;
  /** Nothing, when each container has a /tmp of its own. */
  temporaryLinks: TemporaryLinks | undefined;
  inheritedVariables: Record<string, string>;
  /** The operator's limit for each container. */
  maxProcesses: number | undefined;
}

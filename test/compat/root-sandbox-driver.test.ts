import pino from "pino";
import { beforeAll, describe } from "vitest";
import { SandboxDriver } from "../../src/agent/drivers/sandbox/sandbox-driver.ts";
import { findProgram } from "../../src/agent/node/run-as.ts";
import { removeTree } from "../../src/system/remove-tree.ts";
import { driverContract } from "../support/driver-contract.ts";
import { requireRoot } from "./support/root.ts";

const host = { nodeId: "ash", bash: findProgram("bash", "commands run in it"), account: undefined, cgroupParent: null };
const sweeper = { remove: removeTree };

describe("[quick]", () => {
  beforeAll(requireRoot);
  driverContract(
    (agentFolder) =>
      new SandboxDriver(
        { ...host, agentFolder, dataFolder: agentFolder, scratchFolders: [], privatePaths: new Set(), sweeper },
        pino({ level: "silent" }),
      ),
  );
});

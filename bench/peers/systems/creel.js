import { join } from "node:path";
import { runProgram } from "../../../test/compat/support/install.js";
import { projectRoot } from "../../../test/support/sandbox.js";
import { yarnSubmitter } from "../../launch.js";
import { inFolder, logOf, startDaemon, untilListening } from "../daemons.js";

const program = join(projectRoot, "bin/creel.js");

function configure({ cpus, memoryMiB }) {
  const up = ["up", "--data", inFolder("data"), "--resources", `cpus:${cpus};mem:${memoryMiB}`];
  let stop;
  return {
    ...yarnSubmitter("http://127.0.0.1:8088"),
    start() {
      stop = startDaemon("creel", [process.execPath, program, ...up]);
      return untilListening(8088);
    },
    // In good order, so that a profile asked for in NODE_OPTIONS is written.
    stop: () => stop(),
    describe: () => `its defaults; ${/agent: (.*(?:cgroup|polled).*)/.exec(logOf("creel"))[1]}`,
    async hadoopEnv() {
      return JSON.parse(await runProgram(process.execPath, [program, "env", "--json", "--dir", inFolder("conf")]));
    },
  };
}

export const creel = { configure };

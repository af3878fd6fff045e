import { join } from "node:path";
import { runProgram } from "../../../test/compat/support/install.js";
import { projectRoot } from "../../../test/support/sandbox.js";
import { runArray } from "../../array.js";
import { jsonClient } from "../../json-client.js";
import { yarnSubmitter } from "../../launch.js";
import { inFolder, logOf, startDaemon, untilListening } from "../daemons.js";

const program = join(projectRoot, "bin/creel.js");

function configure({ cpus, memoryMiB, nodeFlags }) {
  const up = ["up", "--data", inFolder("data"), "--resources", `cpus:${cpus};mem:${memoryMiB}`];
  const call = jsonClient("http://127.0.0.1:8088/creel/v1");
  let stop;
  return {
    ...yarnSubmitter("http://127.0.0.1:8088"),
    async submitInImage(image, command) {
      const { id } = await call("POST", "/app-ids");
      await call("PUT", `/apps/${id}`, { image, command, resources: { mem: "1G" } });
    },
    runArray: (words, count) => runArray(call, words, count),
    start() {
      stop = startDaemon("creel", [process.execPath, ...nodeFlags, program, ...up]);
      return untilListening(8088);
    },
    // In good order, so that `node --cpu-prof --cpu-prof-dir=/FOLDER bench/main.js --peers creel` leaves its profile.
    stop: () => stop(),
    describe: () => `its defaults; ${/agent: (.*(?:cgroup|polled).*)/.exec(logOf("creel"))[1]}`,
    async hadoopEnv() {
      return JSON.parse(await runProgram(process.execPath, [program, "env", "--json", "--dir", inFolder("conf")]));
    },
  };
}

export const creel = { configure };

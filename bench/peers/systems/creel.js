import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runProgram } from "../../../test/compat/support/install.js";
import { projectRoot } from "../../../test/support/sandbox.js";
import { runArray } from "../../array.js";
import { jsonClient } from "../../json-client.js";
import { yarnSubmitter } from "../../launch.js";
import { inFolder, logOf, startDaemon, until, untilListening } from "../daemons.js";

const program = join(projectRoot, "bin/creel.js");

const url = "http://127.0.0.1:8088";

function clientWith(token) {
  const call = jsonClient(`${url}/creel/v1`, token);
  return {
    ...yarnSubmitter(url, token),
    async submitInImage(image, command) {
      const { id } = await call("POST", "/app-ids");
      await call("PUT", `/apps/${id}`, { image, command, resources: { mem: "1G" } });
    },
    runArray: (words, count) => runArray(call, words, count),
  };
}

function configure({ cpus, memoryMiB, nodeFlags, mapReduce }, flags = []) {
  const up = ["up", "--data", inFolder("data"), "--resources", `cpus:${cpus};mem:${memoryMiB}`, ...flags];
  let stop;
  return {
    ...clientWith(),
    start() {
      stop = startDaemon("creel", [process.execPath, ...nodeFlags, program, ...up], { HADOOP_HOME: mapReduce?.home });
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

/** An ordinary user submits, and the agent, which is root, gives each job a sandbox and that user's own account. */
function configureWithTokens(options) {
  const plain = configure(options, ["--auth", "token"]);
  const tokenFile = inFolder("data/admin.token");
  let asAdmin;
  return {
    ...plain,
    async start() {
      await plain.start();
      await until(() => existsSync(tokenFile));
      asAdmin = jsonClient(`${url}/creel/v1`, readFileSync(tokenFile, "utf8").trim());
      Object.assign(this, clientWith((await asAdmin("POST", "/tokens", { user: "bench" })).token));
    },
    describe: async () => `tokens on; separation ${(await asAdmin("GET", "/nodes")).nodes[0].separation}`,
  };
}

export const creelWithTokens = { configure: configureWithTokens };

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { installFromPyPI, packageFolder } from "../../test/compat/support/install.js";
import { seededRandom } from "../../test/support/random.js";
import { latency } from "../first-instruction.js";
import { burst, burstJobs } from "../launch.js";
import { whileDiskIsBusy } from "./busy-disk.js";
import { inFolder, inMemory, logOf, residentMiB, runToEnd } from "./daemons.js";
import { imageMeasures } from "./images.js";
import { mapReduceMeasures } from "./mapreduce.js";
import { installHadoop, java, lightJvm } from "./systems/yarn.js";
import { repeat, timed } from "./timing.js";

const managers = ["creel", "yarn", "nomad", "slurm", "hyperqueue"];
const launchers = [...managers, "srun", "baseline"];
const speakingYarn = ["creel", "yarn"];

async function measureLatency(system, { isTrial }) {
  const [warmUp, jobs] = isTrial ? [5, 30] : [20, 300];
  const random = seededRandom(1);
  const runs = [];
  for (let job = 0; job < warmUp + jobs; job++) {
    // Waiting for a start that comes on a timer's tick would put each submit just after one, at the worst moment.
    await sleep(system.startsOnTicks ? 50 + random.below(500) : 50 + random.below(100));
    runs.push(latency(system, inMemory(`job-${job}`)));
    if (!system.startsOnTicks) await runs.at(-1);
  }
  return (await Promise.all(runs)).slice(warmUp);
}

function measureBurst(system, { isTrial }) {
  return repeat(isTrial ? 1 : 3, async (round) => {
    await sleep(500);
    return burst(system, inFolder(`burst-${round}`), isTrial ? 100 : burstJobs);
  });
}

function measureArray(system, { isTrial }) {
  const tasks = isTrial ? 300 : 2000;
  return repeat(isTrial ? 1 : 3, async () => {
    await sleep(1000);
    return (tasks * 1000) / (await system.runArray(["/bin/echo", "done"], tasks));
  });
}

async function measureList(system, { isTrial }) {
  const wanted = isTrial ? 120 : 1000;
  const count = async () => JSON.parse(await system.listApps()).apps.app.length;
  await burst(system, inFolder("more"), wanted - (await count()));
  await sleep(3000);
  if ((await count()) !== wanted) throw new Error(`the list has ${await count()} applications, not ${wanted}`);
  const times = await repeat(100, async () => {
    await sleep(20);
    return timed(system.listApps);
  });
  return times.slice(50);
}

async function measureMemory(system) {
  await system.startCacheManager?.();
  await sleep(10_000);
  return [residentMiB()];
}

async function measureAllocations(system, { installed: jars, isTrial, cpus }) {
  const [warmUp, rounds] = isTrial ? [3, 5] : [20, 21];
  const env = await system.hadoopEnv();
  await system.untilIdle();
  const program = [join(import.meta.dirname, "Allocations.java"), cpus, warmUp + rounds];
  await runToEnd("allocations", [...java(env.HADOOP_CONF_DIR, jars, lightJvm), ...program], env);
  return [...logOf("allocations").matchAll(/^seconds: (\S+)$/gm)].slice(warmUp).map(([, seconds]) => cpus / seconds);
}

const installSpark = async () => packageFolder(await installFromPyPI("spark", ["pyspark==4.1.2"]), "pyspark");

/** With `isTuned`, both systems get the same settings: Spark's jars are on the node, and its JVMs are set for a short run. */
async function measureSpark(system, { installed: home, isTrial }, isTuned = false) {
  const jvm = isTuned ? lightJvm.join(" ") : "";
  const env = {
    ...(await system.hadoopEnv()),
    SPARK_HOME: home,
    SPARK_SUBMIT_OPTS: `${jvm} -Djava.io.tmpdir=${inFolder()} -Duser.home=${inFolder()}`,
  };
  const tuning = [
    `spark.yarn.jars=local:${home}/jars/*`,
    ...["driver", "executor"].map((of) => `spark.${of}.extraJavaOptions=${jvm}`),
  ];
  const conf = [
    "spark.pyspark.python=/usr/bin/python3",
    // Otherwise the client hears of the end up to a second late.
    "spark.yarn.report.interval=100ms",
    ...(isTuned ? tuning : []),
  ];
  const flags = ["--master", "yarn", "--deploy-mode", "cluster", ...conf.flatMap((setting) => ["--conf", setting])];
  const command = [join(home, "bin/spark-submit"), ...flags, join(home, "examples/src/main/python/pi.py")];
  const times = await repeat(isTrial ? 2 : 4, async () => {
    await system.untilIdle();
    await sleep(2000);
    return timed(() => runToEnd("spark-submit", command, env));
  });
  return times.slice(1);
}

/** `run` returns samples. It gets a system that has run one job, on a node of `cpus` CPUs and as many GiB, or 16. */
export const measures = {
  latency: { systems: [...launchers, "creel-tokens"], run: measureLatency },
  "latency-busy-disk": {
    systems: [...launchers, "creel-tokens"],
    run: (system, options) => whileDiskIsBusy(system, () => measureLatency(system, options)),
  },
  burst: { systems: launchers, run: measureBurst },
  array: { systems: ["creel", "creel-tokens", "hyperqueue"], run: measureArray },
  start: { systems: managers, run: (_, { coldStartMs }) => [coldStartMs] },
  memory: { systems: managers, run: measureMemory },
  allocations: { systems: speakingYarn, cpus: 1000, install: installHadoop, run: measureAllocations },
  spark: { systems: speakingYarn, install: installSpark, run: measureSpark },
  "spark-same": { systems: speakingYarn, install: installSpark, run: (...given) => measureSpark(...given, true) },
  list: { systems: speakingYarn, run: measureList },
  ...mapReduceMeasures,
  ...imageMeasures,
};

import { realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { installFromMaven, runProgram } from "../../../test/compat/support/install.js";
import { jsonClient } from "../../json-client.js";
import { yarnSubmitter } from "../../launch.js";
import { inFolder, runToEnd, startDaemon, until, untilListening, write } from "../daemons.js";

const url = "http://127.0.0.1:8088";
const server = "org.apache.hadoop.yarn.server";

const yarnJars = [
  ...["common", "yarn-client"],
  ...["resourcemanager", "nodemanager", "sharedcachemanager", "timelineservice"].map((name) => `yarn-server-${name}`),
];
const coordinatesOf = (name) => `org.apache.hadoop:hadoop-${name}:3.4.2`;

/** Each returns a class path. */
export const installHadoop = () => installFromMaven("yarn", yarnJars.map(coordinatesOf));
export const installHadoopWithHdfs = () =>
  installFromMaven(
    "yarn-hdfs",
    [...yarnJars, "hdfs", "mapreduce-client-core", "mapreduce-client-shuffle"].map(coordinatesOf),
  );

export const java = (confFolder, jars, options) => [
  "java",
  ...options,
  "--add-opens=java.base/java.lang=ALL-UNNAMED", // For the Guice inside Hadoop.
  "-Djava.net.preferIPv4Stack=true",
  `-Djava.io.tmpdir=${inFolder()}`,
  ...["-cp", confFolder + delimiter + jars],
];

/** On a few cores, the optimising compiler and the parallel collector take more from a short run than they give. */
export const lightJvm = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

const coreSite = () => ({
  "hadoop.tmp.dir": inFolder("data"),
  "ipc.client.connect.retry.interval": 100,
  "ipc.client.connect.max.retries": 100,
});

const yarnSite = (cpus, memoryMiB) => ({
  "yarn.resourcemanager.hostname": "127.0.0.1",
  "yarn.resourcemanager.connect.retry-interval.ms": 100,
  "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
  // Like the others, it keeps its applications across a restart.
  "yarn.resourcemanager.recovery.enabled": true,
  "yarn.resourcemanager.store.class": `${server}.resourcemanager.recovery.LeveldbRMStateStore`,
  "yarn.nodemanager.resource.cpu-vcores": cpus,
  "yarn.nodemanager.resource.memory-mb": memoryMiB,
  "yarn.nodemanager.log-dirs": inFolder("container-logs"),
  "yarn.nodemanager.vmem-check-enabled": false,
  "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
  "yarn.sharedcache.enabled": true,
  "yarn.sharedcache.root-dir": inFolder("shared-cache"),
});

/** What "Setting up a Single Node Cluster", in Hadoop's manual, adds for MapReduce. */
const forMapReduce = {
  core: { "fs.defaultFS": "hdfs://localhost:9000" },
  hdfs: { "dfs.replication": 1 },
  mapred: {
    "mapreduce.framework.name": "yarn",
    "mapreduce.application.classpath": "$HADOOP_MAPRED_HOME/share/hadoop/mapreduce/*",
  },
  yarn: {
    "yarn.nodemanager.aux-services": "mapreduce_shuffle",
    "yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,HADOOP_MAPRED_HOME,PATH,LANG,TZ",
  },
};

const capacityScheduler = (measures) => ({
  "root.queues": "default",
  "root.default.capacity": 100,
  "maximum-am-resource-percent": 1,
  // By default a heartbeat places one container that names no host, and a hundred in all.
  "per-node-heartbeat.maximum-offswitch-assignments": 10_000,
  "per-node-heartbeat.maximum-container-assignments": -1,
  "node-locality-delay": -1,
  // One job then waits for no heartbeat, but many containers are allocated far more slowly.
  "schedule-asynchronously.enable": measures.some((name) => /^(latency|start)/.test(name)),
});

const log4j = `log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
log4j.logger.org.apache.hadoop.mapreduce.Job=INFO
`;

function writeSite(name, settings, prefix = "") {
  const properties = Object.entries(settings).map(
    ([key, value]) => `<property><name>${prefix}${key}</name><value>${value}</value></property>\n`,
  );
  write(`conf/${name}.xml`, `<configuration>\n${properties.join("")}</configuration>\n`);
}

async function startHdfs(command, env) {
  const classOf = (name) => `org.apache.hadoop.hdfs.server.${name.toLowerCase()}.${name}`;
  // Maven's jar lacks the web pages, and the daemons want at least their folders.
  for (const name of ["hdfs", "datanode", "static"]) write(`conf/webapps/${name}/index.html`, "");
  await runToEnd("format", [...command, classOf("NameNode"), "-format"], env);
  for (const name of ["NameNode", "DataNode"]) startDaemon(name, [...command, classOf(name)], env);
  const call = jsonClient("http://127.0.0.1:9870");
  await until(async () => {
    const { beans } = await call("GET", "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState");
    return beans[0].CapacityRemaining > 0;
  }, 200);
}

async function configure({ installed, cpus, memoryMiB, measures, mapReduce }) {
  const sites = { core: coreSite(), yarn: yarnSite(cpus, memoryMiB) };
  for (const [name, more] of Object.entries(mapReduce ? forMapReduce : {})) sites[name] = { ...sites[name], ...more };
  for (const [name, settings] of Object.entries(sites)) writeSite(`${name}-site`, settings);
  writeSite("capacity-scheduler", capacityScheduler(measures), "yarn.scheduler.capacity.");
  write("conf/log4j.properties", log4j);
  write("shared-cache/.keep", "");
  const javaProgram = realpathSync((await runProgram("sh", ["-c", "command -v java"])).trim());
  const env = {
    HADOOP_CONF_DIR: inFolder("conf"),
    JAVA_HOME: join(javaProgram, "../.."),
    HADOOP_MAPRED_HOME: mapReduce?.home,
  };
  // These have hot loops, which the optimising compiler makes nearly twice as quick.
  const isHot = measures.some((name) => ["list", "allocations", "terasort"].includes(name));
  const command = java(
    env.HADOOP_CONF_DIR,
    mapReduce?.daemonJars ?? installed,
    isHot ? ["-XX:+UseSerialGC"] : lightJvm,
  );
  const run = (name) => startDaemon(name, [...command, `${server}.${name.toLowerCase()}.${name}`], env);
  const call = jsonClient(`${url}/ws/v1/cluster`);
  return {
    ...yarnSubmitter(url),
    async start() {
      if (mapReduce) await startHdfs(command, env);
      run("ResourceManager");
      run("NodeManager");
      // Its web server is up before the rest.
      await untilListening(8032);
      await until(() => call("GET", "/info"));
    },
    startCacheManager() {
      run("SharedCacheManager");
      return untilListening(8045);
    },
    describe: async () => `Hadoop ${(await call("GET", "/info")).clusterInfo.hadoopVersion}`,
    hadoopEnv: () => ({ HADOOP_CONF_DIR: env.HADOOP_CONF_DIR }),
  };
}

export const yarn = { install: installHadoop, configure };

import { spawn } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { installFromMaven } from "./install.js";

export const miniClusterPackages = [
  "org.apache.hadoop:hadoop-client-minicluster:3.4.2",
  // The mini cluster's classes need these, but its package does not ask for them.
  "org.mockito:mockito-core:4.11.0",
  "org.slf4j:slf4j-simple:1.7.36",
  "ch.qos.reload4j:reload4j:1.2.22",
  "javax.xml.bind:jaxb-api:2.2.11",
  "org.bouncycastle:bcpkix-jdk18on:1.78.1",
  "org.bouncycastle:bcprov-jdk18on:1.78.1",
];

const defaults = {
  "yarn.resourcemanager.hostname": "localhost",
  "yarn.resourcemanager.bind-host": "127.0.0.1",
  "yarn.nodemanager.bind-host": "127.0.0.1",
  "yarn.minicluster.yarn.nodemanager.resource.memory-mb": 16384,
  "yarn.nodemanager.resource.cpu-vcores": 16,
  "yarn.nodemanager.vmem-check-enabled": false,
  "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
  "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
};

const defaultQueues = {
  "yarn.cluster.max-application-priority": 100,
  "yarn.resourcemanager.scheduler.class":
    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler",
  "yarn.scheduler.capacity.maximum-am-resource-percent": "1.0",
  "yarn.scheduler.capacity.root.queues": "default,etl",
  "yarn.scheduler.capacity.root.default.capacity": 50,
  "yarn.scheduler.capacity.root.etl.capacity": 50,
  // Lets one user fill the node from either queue.
  "yarn.scheduler.capacity.root.default.user-limit-factor": 2,
  "yarn.scheduler.capacity.root.etl.user-limit-factor": 2,
};

/**
 * A real ResourceManager and one NodeManager, on loopback. `settings` adds to or replaces Hadoop properties. `files` is a
 * site's configuration folder, which takes the place of the usual queues.
 */
export async function startHadoop(
  settings: Record<string, string | number | boolean> = {},
  files?: Record<string, string>,
) {
  const classPath = await installFromMaven("hadoop", miniClusterPackages);
  const folder = await mkdtemp(join(tmpdir(), "creel-hadoop-"));
  for (const [name, content] of Object.entries(files ?? {})) await writeFile(join(folder, name), content);
  const java = spawn(
    "java",
    [
      "-Xmx1g",
      "-XX:TieredStopAtLevel=1",
      "--add-opens=java.base/java.lang=ALL-UNNAMED", // For the Guice inside Hadoop.
      "-Djava.net.preferIPv4Stack=true",
      `-Djava.io.tmpdir=${folder}`,
      "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
      "-cp",
      folder + delimiter + classPath, // The launcher writes a few repaired classes to its working folder.
      join(import.meta.dirname, "MiniCluster.java"),
      ...Object.entries({ ...defaults, ...(!files && defaultQueues), "hadoop.tmp.dir": folder, ...settings }).map(
        (pair) => pair.join("="),
      ),
    ],
    { cwd: folder },
  );
  const closed = new Promise((resolve) => java.once("close", resolve));
  const stop = async () => {
    java.stdin.destroy();
    await closed;
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  };

  const ready = new Promise<string>((resolve, reject) => {
    let output = "";
    const collect = (chunk) => {
      output = (output + chunk).slice(-20_000);
      const url = /READY (\S+)\n/.exec(output)?.[1];
      if (url) resolve(url);
    };
    java.stdout.on("data", collect);
    java.stderr.on("data", collect);
    java.once("error", (cause) => reject(new Error("The compatibility tests need java on the PATH", { cause })));
    closed.then(() => reject(new Error(`Hadoop did not start:\n${output}`)));
  });
  try {
    return { url: await ready, pid: java.pid, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

import { join } from "node:path";
import { properties } from "../../support/hadoop-conf.ts";
import type { Sandbox } from "../../support/sandbox.js";
import { miniClusterPackages } from "./hadoop.ts";
import { installFromMaven } from "./install.js";
import { startJavaCommands } from "./java-commands.ts";

/** A real HDFS named corp, whose superuser is hdfs. The second of its two NameNodes is active. */
export async function startHdfs(box: Sandbox) {
  const classPath = await installFromMaven("hadoop", miniClusterPackages);
  const options = ["-Xmx512m", "-Djava.net.preferIPv4Stack=true", `-Djava.io.tmpdir=${box.dir}`];
  const quiet = "-Dorg.slf4j.simpleLogger.logFile=hdfs.log";
  const program = [...options, quiet, "-cp", classPath, join(import.meta.dirname, "MiniHdfs.java")];
  const java = startJavaCommands(program, box.dir, { HADOOP_USER_NAME: "hdfs" });
  await java.run("activate", "1");
  const settings = {
    nameservices: "corp",
    replication: 1,
    "ha.namenodes.corp": "nn0,nn1",
    "client.failover.proxy.provider.corp": "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
  };
  for (const index of ["0", "1"]) {
    const [rpc, http] = (await java.run("ports", index)).split(" ");
    settings[`namenode.rpc-address.corp.nn${index}`] = `127.0.0.1:${rpc}`;
    settings[`namenode.http-address.corp.nn${index}`] = `127.0.0.1:${http}`;
  }
  return {
    ...java,
    siteFiles: {
      "core-site.xml": properties({ "fs.defaultFS": "hdfs://corp" }),
      "hdfs-site.xml": properties(settings, "dfs."),
    },
  };
}

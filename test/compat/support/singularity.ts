import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { installFromCondaForge, installFromMaven } from "./install.js";

const patience = { timeout: 240_000, interval: 250 };

/** Real Singularity with a ZooKeeper of its own. Both listen only on `host`, a loopback address that nothing else uses. */
export async function startSingularity(box, host: string, mesos: object) {
  const [java8, classPath] = await Promise.all([
    installFromCondaForge("java8", ["openjdk=8"]),
    installFromMaven("singularity", ["com.hubspot:SingularityService:1.5.0"]),
  ]);
  const start = (name: string, ...args: string[]) => {
    const log = openSync(box.path(`${name}.log`), "a");
    const options = ["-Xmx512m", "-Xverify:none", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
    const places = [`-Djava.io.tmpdir=${box.dir}`, "-cp", classPath];
    const child = spawn(join(java8, "java"), [...options, ...places, ...args], {
      cwd: box.dir,
      stdio: ["ignore", log, log],
    });
    const closed = once(child, "close");
    const stop = () => {
      child.kill("SIGKILL");
      return closed;
    };
    return { child, stop };
  };

  const zooSettings = `dataDir=${box.path("zookeeper")}\nclientPortAddress=${host}\nclientPort=2181\nforceSync=no\n`;
  const zooKeeper = start(
    "zookeeper",
    "-Dzookeeper.jmx.log4j.disable=true", // Singularity's jars have no real log4j.
    "org.apache.zookeeper.server.ZooKeeperServerMain",
    box.write("zoo.cfg", zooSettings),
  );
  const zooLog = () => readFileSync(box.path("zookeeper.log"), "utf8");
  await vi.waitUntil(() => zooKeeper.child.exitCode !== null || zooLog().includes("binding to port"), patience);
  expect(zooKeeper.child.exitCode, zooLog()).toBeNull();
  const settings = {
    hostname: host,
    server: {
      type: "simple",
      applicationContextPath: "/singularity",
      connector: { type: "http", bindHost: host, port: 7099 },
      requestLog: { appenders: [] },
    },
    zookeeper: { quorum: `${host}:2181`, zkNamespace: "singularity", sessionTimeoutMillis: 60_000 },
    ui: { baseUrl: `http://${host}:7099/singularity` },
    mesos,
    // These only make it look sooner.
    ...{
      checkDeploysEverySeconds: 1,
      checkSchedulerEverySeconds: 1,
      cleanupEverySeconds: 1,
      checkUsageEveryMillis: 5000,
    },
    ...{ cacheForWebForMillis: 0, cacheStateForMillis: 0, checkReconcileWhenRunningEveryMillis: 2000 },
  };
  const settingsFile = box.write("singularity.yaml", JSON.stringify(settings));
  const startService = () => start("singularity", "com.hubspot.singularity.SingularityService", "server", settingsFile);
  let service = startService();

  const singularity = {
    log: () => readFileSync(box.path("singularity.log"), "utf8"),
    /** Calls its REST API, and throws unless that succeeds. */
    async api(path: string, body?: object) {
      const posting = body && {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      };
      const response = await fetch(`http://${host}:7099/singularity/api${path}`, posting);
      const text = await response.text();
      if (!response.ok) throw new Error(`${path}: ${response.status} ${text}`);
      return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
    },
    /** Waits until it has subscribed, read the master's state and had its tasks confirmed, so many times in all. */
    async reconciled(times: number) {
      const count = () => singularity.log().match(/Task reconciliation ended/g)?.length ?? 0;
      await vi.waitUntil(() => service.child.exitCode !== null || count() >= times, patience);
      expect(service.child.exitCode, singularity.log().slice(-6000)).toBeNull();
    },
    async restart() {
      await service.stop();
      service = startService();
    },
    stop: () => Promise.all([service.stop(), zooKeeper.stop()]),
  };
  return singularity;
}

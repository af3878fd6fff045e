import { chmodSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith, properties } from "../support/hadoop-conf.ts";
import { expectRefusal, newSandbox } from "../support/processes.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

const newSite = (core = {}) =>
  folderWith({
    "core-site.xml": properties({ "fs.defaultFS": "hdfs://corp", ...core }),
    "hdfs-site.xml": properties({ "dfs.nameservices": "corp" }),
    "resource-types.xml": properties({ "yarn.resource-types": "old" }),
    "log4j.properties": "the site's",
    "ssl-server.xml": "a password",
  });
const written = [
  "core-site.xml",
  "hdfs-site.xml",
  "log4j.properties",
  "mapred-site.xml",
  "ssl-server.xml",
  "yarn-site.xml",
];

test("creel env --from follows the site's folder, and leaves it and the plain configuration alone", async () => {
  const [box, site] = [newSandbox(), newSite()];
  await box.startServer();
  const conf = async (...flags) => JSON.parse((await box.creel(["env", "--json", ...flags])).stdout).HADOOP_CONF_DIR;
  const [plain, merged] = [await conf(), await conf("--from", site)];
  const read = (folder: string, name: string) => readFileSync(join(folder, name), "utf8");
  expect(readdirSync(merged).sort()).toEqual(written);
  expect([read(merged, "core-site.xml"), read(merged, "log4j.properties"), read(plain, "core-site.xml")]).toEqual([
    expect.stringContaining("<value>hdfs://corp<"),
    "the site's",
    expect.not.stringContaining("hdfs://corp"),
  ]);
  for (const name of ["hdfs-site.xml", "log4j.properties"]) rmSync(join(site, name));
  expect(readdirSync(await conf("--from", site)).sort()).toEqual(written.filter((name) => name !== "hdfs-site.xml"));
  expect(readdirSync(site).sort()).toEqual(["core-site.xml", "resource-types.xml", "ssl-server.xml"]);
});

test("creel env gives Hadoop log settings, unless the site or the user has their own", async () => {
  const [box, site] = [newSandbox(), folderWith({ "core-site.xml": properties({}) })];
  await box.startServer();
  const logSettings = async (...flags) => {
    const { HADOOP_CONF_DIR } = JSON.parse((await box.creel(["env", "--json", ...flags])).stdout);
    return readFileSync(join(HADOOP_CONF_DIR, "log4j.properties"), "utf8");
  };
  expect(await logSettings("--from", site)).toContain("hadoop.root.logger=INFO,console");
  writeFileSync(join(site, "log4j.properties"), "the site's");
  expect(await logSettings("--from", site)).toBe("the site's");
  box.write("own/conf/log4j.properties", "the user's");
  expect(await logSettings("--dir", box.path("own"))).toBe("the user's");
});

test("an agent merges the folder of --from, keeps a closed file closed, and derives Hadoop's homes", async () => {
  const [box, site] = [newSandbox(), newSite()];
  chmodSync(join(site, "ssl-server.xml"), 0o640);
  await box.startServer();
  const env = { HADOOP_CONF_DIR: "/as-it-is", HADOOP_HOME: "/opt/hadoop", HADOOP_YARN_HOME: "/opt/yarn" };
  const rpc = await YarnRpc.of(box);
  const printedBy = async (command: string) => box.log((await box.finished(await rpc.submit(command))).id);

  const agent = await box.startAgent("ash", ["--from", site], { env });
  const printed = await printedBy("cd $HADOOP_CONF_DIR; echo *; echo $HADOOP_MAPRED_HOME $HADOOP_YARN_HOME; cat core*");
  expect(printed).toMatch(new RegExp(`^${written.join(" ")}\n/opt/hadoop /opt/yarn\n.*>hdfs://corp<`, "s"));
  expect(statSync(box.path("ash/agent/hadoop-conf/ssl-server.xml")).mode & 0o777).toBe(0o600);

  await agent.kill();
  await box.startAgent("ash", [], { env });
  expect(await printedBy("echo $HADOOP_CONF_DIR")).toBe("/as-it-is\n");
  expect(readdirSync(box.path("ash/agent/hadoop-conf")).sort()).toEqual(
    written.filter((name) => /^(core|mapred|yarn)/.test(name)),
  );
});

test("a site with Kerberos is refused by name, by creel env and by an agent", async () => {
  const [box, site] = [newSandbox(), newSite({ "hadoop.security.authentication": "kerberos" })];
  await box.startServer();
  expect(await box.creel(["env", "--from", site])).toMatchObject({
    stdout: "",
    stderr: expect.stringMatching(/no Kerberos/),
  });
  expectRefusal(await box.launchAgent("ash", ["--from", site]).ended, /core-site.xml line 3: .*no Kerberos/);
});

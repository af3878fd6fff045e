import { spawnSync } from "node:child_process";
import { rmSync, symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { startTeam } from "../support/team.ts";
import { failure, hadoopEnv } from "../support/yarn-rpc.ts";

const box = new Sandbox();
let team;
let ana;
let bo;

beforeAll(async () => {
  team = await startTeam(box, { proxyUsers: { bo: ["cy"] } });
  [ana, bo] = [await team.newUser("ana"), await team.newUser("bo")];
  for (const user of [ana, bo]) {
    const { variables, credentials } = await hadoopEnv(box, user.token);
    Object.assign(user, { variables, rpc: team.rpcWith(credentials) });
  }
});
afterAll(() => box.close());

function newSpark(name: string): string {
  box.write(`${name}/jars/core.jar`, `core of ${name}\n`);
  return box.path(name);
}

/** Reads the hook as spark-class does. Returns the path that Spark is given for its jars, if any. */
function start({ token, variables }, home: string, args = ["--master", "yarn"], env = {}) {
  const script = 'set -a; . "$SPARK_CONF_DIR/spark-env.sh"; echo "$SPARK_CONF_DIR"; echo "$SPARK_SUBMIT_OPTS"';
  const words = ["--norc", "-c", script, "spark-class", "org.apache.spark.deploy.SparkSubmit", ...args, "job.py"];
  const { stdout, stderr } = spawnSync("bash", words, {
    env: {
      PATH: process.env.PATH,
      XDG_CACHE_HOME: box.dir,
      ...variables,
      CREEL_TOKEN: token,
      SPARK_HOME: home,
      ...env,
    },
    encoding: "utf8",
  });
  const [conf, options] = stdout.split("\n");
  expect(conf).toBe(`${home}/conf`);
  return { path: /^-Dspark.yarn.jars=webhdfs:\/\/[^/]+(\S+)/.exec(options)?.[1], stderr };
}

/** As Spark sends each of spark.yarn.jars. */
const withJars = (path: string) => ({
  launch: { files: [{ path: "__spark_libs__/creel-spark-jars.tar", resource: { url: { path }, type: 2 } }] },
});
const entryAt = (path: string) => box.api("GET", `/cache/${path.split("/").at(-2)}`);
const cleanAll = () => box.api("POST", "/cache/clean?all=true");

test("the jars are stored once, arrive unpacked, and stay while the application lives", async () => {
  const home = newSpark("first");
  symlinkSync(box.write("elsewhere/linked.jar", "linked\n"), `${home}/jars/linked.jar`);
  box.write("first/jars/notes.txt", "no jar\n");
  const { path, stderr } = start(ana, home);
  const { createdAt } = await entryAt(path);
  expect([stderr, start(ana, home).path]).toEqual(["", path]);

  const gate = box.gate();
  const id = await ana.rpc.submit(`cat __spark_libs__/*; ${gate.wait}`, withJars(path));
  await cleanAll();
  expect(await entryAt(path)).toMatchObject({ createdAt, public: false, references: [{ app: id }] });
  gate.open();
  await box.finished(id);
  expect(await box.log(id)).toBe("core of first\nlinked\n");

  await cleanAll();
  await expect(entryAt(path)).rejects.toThrow(/404/);
  expect(start(ana, home).path).toBe(path);
  expect(await entryAt(path)).toMatchObject({ public: false });
});

test("another Spark, or a changed, added or removed jar, gets its own entry with no new creel env", () => {
  const home = newSpark("second");
  const paths = [start(ana, newSpark("other")).path, start(ana, home).path];
  box.write("second/jars/core.jar", "core of SECOND\n");
  paths.push(start(ana, home).path);
  box.write("second/jars/more.jar", "");
  const { path } = start(ana, home);
  rmSync(`${home}/jars/more.jar`);
  expect([new Set([...paths, path]).size, start(ana, home).path]).toEqual([4, paths[2]]);
});

test("each user stores their own, and a proxy user stores them for the other", async () => {
  const home = newSpark("third");
  const { path } = start(ana, home);
  await expect(bo.rpc.submit("true", withJars(path))).rejects.toMatchObject(
    failure("YarnException", /user bo may use/),
  );
  expect(start(bo, home, ["--master", "yarn", "--proxy-user", "cy"]).path).toBe(path);
  await expect(bo.rpc.submit("true", withJars(path))).rejects.toThrow(/user bo may use/);
  expect(start(bo, home).path).toBe(path);
  expect(await box.finished(await bo.rpc.submit("ls __spark_libs__/core.jar", withJars(path)))).toMatchObject({
    user: "bo",
  });
});

test("without the user's token, Spark is left to upload them", () => {
  for (const CREEL_TOKEN of [undefined, bo.token])
    expect(start(ana, newSpark("fourth"), undefined, { CREEL_TOKEN })).toEqual({
      path: undefined,
      stderr: expect.stringContaining("Spark will upload its jars itself"),
    });
});

test("nothing is stored for a Spark that has jars of its own, or that goes elsewhere", () => {
  const home = newSpark("fifth");
  const isUsed = (args: string[], defaults = "", env = {}) => {
    box.write("fifth/conf/spark-defaults.conf", defaults);
    const { path, stderr } = start(ana, home, args, env);
    expect(stderr).toBe("");
    return path !== undefined;
  };
  const yarn = ["--master=yarn"];
  expect(isUsed([], "# spark.yarn.jars a\r\nspark.master = yarn\r\n")).toBe(true);
  expect([
    isUsed([]),
    isUsed(["--master", "local[2]"], "spark.master yarn"),
    isUsed([...yarn, "--conf", "spark.yarn.archive=hdfs:///a.zip"]),
    isUsed(yarn, "a b\n  spark.yarn.jars local:/jars/*"),
    isUsed([...yarn, "--properties-file", box.write("own.conf", "spark.yarn.jars=a")]),
    isUsed(yarn, "", { HADOOP_CONF_DIR: "/etc/hadoop" }),
  ]).not.toContain(true);
});

test("without tokens the entry is public, since Spark may go by any name", async () => {
  const open = newSandbox();
  await open.startServer();
  const { path } = start(await hadoopEnv(open), newSpark("sixth"));
  expect((await open.api("GET", "/cache")).entries).toMatchObject([{ path, public: true }]);
});

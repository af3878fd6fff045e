import { chmodSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { readSiteFolder } from "../../src/config/hadoop-import/site-folder.ts";
import { siteFiles } from "../../src/hadoop/files/site-files.ts";
import { zipOf } from "../support/archives.ts";
import { properties } from "../support/hadoop-conf.ts";
import { Sandbox } from "../support/sandbox.js";
import { deadAddress } from "../support/scripted-server.ts";
import { sha256, WebHdfs } from "../support/webhdfs.ts";
import { startHdfs } from "./support/hdfs.ts";
import { startJavaCommands } from "./support/java-commands.ts";
import { example } from "./support/manual/examples.ts";
import {
  hadoopClassPath,
  installHadoop,
  installHadoopAsInGuide,
  programJar,
  smallJob,
  startHadoopJar,
} from "./support/mapreduce.ts";
import { installSpark } from "./support/spark.ts";
import { jvmOptions, startYarnJob } from "./support/yarn-job.ts";
import { compileYarnTools } from "./support/yarn-tools.ts";

/** A site whose default file system is a pair of real NameNodes moves to Creel, with tokens on. */

const box = new Sandbox();
const site = box.path("site");
const tokens: Record<string, string> = {};
const jvms = [];
let home;
let hdfs;
let agent;
/** `hadoop fs` as ana. */
let fs;

const clientOf = (user = "ana") => ({ user, site, home: box.dir, prefix: [], env: { CREEL_TOKEN: tokens[user] } });
const envOf = async (user: string) =>
  JSON.parse((await box.creel(["env", "--json", "--from", site], clientOf(user))).stdout);

function startJava(env, main: string, classPath = hadoopClassPath(home)) {
  const quiet = [
    `-Dlog4j.configuration=file:${box.path("quiet.properties")}`,
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
  ];
  const java = startJavaCommands([...quiet, "-cp", env.HADOOP_CONF_DIR + delimiter + classPath, main], box.dir, env);
  jvms.push(java);
  return java;
}
const startShell = (env) => startJava(env, join(import.meta.dirname, "support/Shell.java"));

beforeAll(async () => {
  home = await installHadoop();
  hdfs = await startHdfs(box);
  jvms.push(hdfs);
  const oldYarn = { "ha.enabled": true, "ha.rm-ids": "old", "hostname.old": "127.0.0.1" };
  const files = {
    ...hdfs.siteFiles,
    "yarn-site.xml": properties(oldYarn, "yarn.resourcemanager."),
    "mapred-site.xml": properties(smallJob),
  };
  for (const [name, content] of Object.entries(files)) box.write(`site/${name}`, content);
  // An agent gives jobs only what every account can reach.
  chmodSync(box.dir, 0o755);
  box.write("quiet.properties", "log4j.rootLogger=OFF");
  const config = box.write("creel.yaml", (await box.creel(["config", "import", site])).stdout);
  await box.startServer(["--auth", "token", "--config", config]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  for (const [user, role] of [["ana"], ["bo"], ["ash", "agent"]])
    tokens[user] = (await box.api("POST", "/tokens", { user, role })).token;
  const flags = ["--from", site, "--run-as", userInfo().username, "--resources", "cpus:4;mem:8G"];
  agent = await box.startAgent("ash", flags, { env: { CREEL_TOKEN: tokens.ash, HADOOP_HOME: home } });

  const superuser = startShell({ HADOOP_CONF_DIR: site, HADOOP_USER_NAME: "hdfs" });
  for (const user of ["ana", "bo"])
    for (const line of example.hdfsStaging.replaceAll("ana", user).trim().split("\n"))
      await superuser.run(...line.split(" ").slice(2));
  await superuser.stop();
  fs = startShell(await envOf("ana")).run;
  box.write("words/one", "ash birch ash\n");
  box.write("words/a b+é%", "birch ash\n");
  await fs("-put", "words", "/user/ana/");
}, 900_000);
afterAll(async () => {
  await Promise.all(jvms.map((java) => java.stop()));
  await box.close();
});

async function runJar(program: "examples" | "distcp", args: string[], user = "ana") {
  const job = startHadoopJar(box, clientOf(user), home, programJar(home, program), args);
  expect((await job.submit.ended).code).toBe(0);
  return { ...job, id: await job.submitted() };
}

async function runOwnJob(job, user = "ana") {
  const app = await box.finished(await box.submit(job, tokens[user]));
  return app.state === "succeeded" ? box.log(app.id) : app.diagnostics;
}

test("a job of Creel's own gets a folder past the standby, with its user's rights", async () => {
  const shape = (yaml: string) => JSON.stringify(parse(yaml).hdfs).replace(/\/\/[^"]*/g, "");
  expect(shape(readFileSync(box.path("creel.yaml"), "utf8"))).toBe(shape(example.hdfsMap));
  const job = parse(example.hdfsJob);
  expect(await runOwnJob(job)).toBe("2 words/a b+é%\n3 words/one\n5 total\n".replace(/^\d/gm, " $&"));
  expect(await runOwnJob(job, "bo")).toContain("user bo may not read it");
  expect(await runOwnJob({ ...job, files: ["hdfs://corp/user/ana/none"] })).toContain("it is not there");
});

test("MapReduce runs for two users, and a second run finds its jar and files in the shared cache", async () => {
  const libjars = ["-libjars", box.write("library.jar", zipOf([{ path: "note", text: "a library" }]))];
  const extras = [...libjars, "-files", box.write("table.txt", "a table")];
  const sums = ["a table", readFileSync(programJar(home, "examples"))].map(sha256);
  const holders = () =>
    Promise.all(sums.map(async (sum) => (await box.api("GET", `/cache/${sum}`).catch(() => ({}))).references));
  await runJar("examples", ["wordcount", ...extras, "words", "counts"]);
  await expect.poll(holders).toEqual([expect.anything(), expect.anything()]);
  const keep = "-Dmapreduce.task.files.preserve.filepattern=.*";
  const second = await runJar("examples", ["wordcount", keep, ...extras, "words", "again"]);
  expect(await fs("-cat", "counts/part-r-00000", "again/part-r-00000")).toBe("ash\t3\nbirch\t2\n".repeat(2));
  const jobId = second.id.replace("application", "job");
  const staged = await fs("-ls", "-R", `/tmp/hadoop-yarn/staging/ana/.staging/${jobId}`);
  expect([staged.includes("job.xml"), staged.match(/\w+\.(jar|txt)/g)]).toEqual([true, ["library.jar"]]);
  expect(await fs("-ls", "/tmp/hadoop-yarn/staging/history/done_intermediate/ana")).toContain(`${jobId}-`);
  expect(await new WebHdfs(box, "admin", box.token).names("/tmp")).toEqual([]);

  const his = await runJar("examples", ["pi", "1", "10"], "bo");
  expect(his.printed()).toContain("Estimated value of Pi is 3.6");
  await expect(fs("-ls", "/tmp/hadoop-yarn/staging/bo")).rejects.toThrow("Permission denied");
});

test("the manual's word count runs as typed", async () => {
  const HADOOP_HOME = await installHadoopAsInGuide();
  // The sandbox puts `node creel.js` after the prefix.
  const script = `cli=("$0" "$1"); creel() { "\${cli[@]}" "$@"; }; PATH=$HADOOP_HOME/bin:$PATH
    ${example.hdfsSite.replace("/etc/hadoop/conf", site)}`;
  const typed = box.start([], { prefix: ["bash", "-ec", script], env: { ...clientOf().env, HADOOP_HOME } });
  expect((await typed.ended).code, typed.stderr).toBe(0);
  expect(await fs("-cat", "hdfs://corp/user/ana/totals/part-r-00000")).toBe("ash\t3\nbirch\t2\n");
});

test("Spark stages in HDFS, reads and writes it, and `yarn logs` finds its logs in Creel's store", async () => {
  const spark = await installSpark();
  const program = `from pyspark import SparkContext
lines = SparkContext().textFile("words/one").flatMap(str.split).map(lambda word: (word, 1))
lines.reduceByKey(lambda a, b: a + b, 1).sortByKey().saveAsTextFile("spark")
print("all counted")`;
  const conf = {
    "spark.yarn.jars": `local:${spark}/jars/*`,
    "spark.pyspark.python": "/usr/bin/python3",
    "spark.executor.instances": 1,
    ...Object.fromEntries(["driver", "executor"].map((of) => [`spark.${of}.extraJavaOptions`, jvmOptions])),
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
    "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
  };
  const flags = [
    "--master",
    "yarn",
    "--deploy-mode",
    "cluster",
    ...Object.entries(conf).flatMap((pair) => ["--conf", pair.join("=")]),
  ];
  const command = [join(spark, "bin/spark-submit"), ...flags, box.write("count.py", program)];
  const env = { SPARK_HOME: spark, SPARK_SUBMIT_OPTS: jvmOptions, SPARK_LOCAL_IP: "127.0.0.1" };
  const job = startYarnJob(box, clientOf(), command, env);
  const { code, stdout, stderr } = await job.submit.ended;
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("hdfs://corp/user/ana/.sparkStaging")]);
  expect(await fs("-cat", "spark/part-*")).toBe("('ash', 2)\n('birch', 1)\n");

  const { id } = await box.finished(await job.submitted());
  const yarn = startJava(await envOf("ana"), "YarnTools", await compileYarnTools(box));
  onTestFinished(yarn.stop);
  await expect.poll(() => yarn.run("logs", "-applicationId", id), { timeout: 60_000 }).toContain("all counted");
});

test.each([
  ["within HDFS", "hdfs", "hdfs"],
  ["from HDFS to the store", "hdfs", "store"],
  ["from the store to HDFS", "store", "hdfs"],
])("DistCp copies %s, and with -update only what has changed", async (_, from, to) => {
  const roots = { hdfs: "hdfs://corp", store: box.url.replace("http", "webhdfs") };
  const [source, target] = [`${roots[from]}/user/ana/${from}-${to}`, `${roots[to]}/user/ana/${from}-${to}-copy`];
  const put = (name: string, text: string) => fs("-put", "-f", box.write("text", text), `${source}/${name}`);
  await fs("-mkdir", "-p", `${source}/deep`);
  for (const name of ["deep/kept", "longer", "rewritten"]) await put(name, "old ");
  await runJar("distcp", ["-m", "1", source, target]);
  const copies = (...names) => fs("-cat", ...names.map((name) => `${target}/${name}`));
  expect(await copies("deep/kept", "longer", "rewritten")).toBe("old old old ");

  for (const [name, text] of Object.entries({ longer: "longer ", rewritten: "new ", added: "added" }))
    await put(name, text);
  const update = await runJar("distcp", ["-m", "1", "-update", source, target]);
  expect(await copies("deep/kept", "longer", "rewritten", "added")).toBe("old longer new added");
  expect([update.counter("Files Copied"), update.counter("Files Skipped")]).toEqual([3, 1]);
});

test("the name service of standby servers works beside the site's own", async () => {
  const [server] = (await box.api("GET", "/hadoop-access")).servers;
  const down = { ...server, httpPort: Number(new URL(await deadAddress()).port) };
  for (const [name, content] of Object.entries(siteFiles([down, server], [], false, readSiteFolder(site, {}).settings)))
    box.write(`standby/${name}`, content);
  const shell = startShell({ ...(await envOf("ana")), HADOOP_CONF_DIR: box.path("standby") });
  onTestFinished(shell.stop);
  await shell.run("-mkdir", "-p", "webhdfs://creel/user/ana");
  await shell.run("-cp", "words/one", "webhdfs://creel/user/ana/one");
  expect(await new WebHdfs(box, "ana", tokens.ana).read("/user/ana/one")).toBe("ash birch ash\n");
});

test("a job that starts while no NameNode is active gets its file after the failover", async () => {
  await fs("-put", box.write("late", "late"), "/user/ana/");
  await hdfs.run("stop", "1");
  const printed = runOwnJob({ command: "cat late", files: ["hdfs://corp/user/ana/late"] });
  await agent.printed(/waits for hdfs:.*late.*ECONNREFUSED.*standby/);
  await hdfs.run("activate", "0");
  expect(await printed).toBe("late");
});

import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runProgram } from "./support/install.js";
import { example } from "./support/manual/examples.ts";
import { startLaptop } from "./support/manual/one-machine.ts";
import { useThisBuild } from "./support/manual/readers.ts";
import { asFlags, hadoopClassPath, installHadoopAsInGuide, programJar, startHadoopClass } from "./support/mapreduce.ts";
import { awaitGate, startMapReduceSite } from "./support/mapreduce-site.ts";
import { killJvm } from "./support/spark.ts";
import { installTez } from "./support/tez.ts";
import { browse, jvmOptions } from "./support/yarn-job.ts";

const counted = ["ash\t3", "birch\t2", "cedar\t1", "oak\t1"];
const twoReducers = { "mapreduce.job.reduces": 2 };
const keyOf = (path: string) => createHash("sha256").update(readFileSync(path)).digest("hex");

async function writeWords({ files }, folder: string) {
  await files.write(`${folder}/a`, "ash birch ash\n");
  await files.write(`${folder}/b`, "cedar ash\nbirch oak\n");
}

const cachedKeys = async (box, { client }) =>
  (await box.api("GET", "/cache", undefined, client.env.CREEL_TOKEN)).entries.map(({ key }) => key);

const gated = `bash -c "cat; ${awaitGate}"`;

test("[quick] a word count shuffles between two machines, leaves its history, and its jar in the shared cache", async () => {
  const { box, hadoop, ana, succeeded } = await startMapReduceSite();
  await writeWords(ana, "/user/ana/in");
  const job = ana.example("wordcount", ["in", "out"], twoReducers);
  const app = await succeeded(job);
  expect(await ana.output("/user/ana/out")).toEqual(counted);
  expect([job.counter("Shuffled Maps "), job.counter("Failed Shuffles")]).toEqual([4, 0]);
  expect(new Set((await box.containers(app.id)).map(({ node }) => node))).toEqual(new Set(["ash", "birch"]));

  const history = await ana.files.names("/tmp/hadoop-yarn/staging/history/done_intermediate/ana");
  expect(history).toContainEqual(expect.stringMatching(/^job_.*-SUCCEEDED-.*\.jhist$/));
  expect(await ana.files.names("/tmp/hadoop-yarn/staging/ana/.staging")).toEqual([]);
  await expect.poll(() => cachedKeys(box, ana)).toEqual([keyOf(programJar(hadoop, "examples"))]);
  for (const node of ["ash", "birch"])
    await expect
      .poll(() => ["apps", "shuffle"].flatMap((name) => readdirSync(box.path(node, "agent", name))))
      .toEqual([]);
});

describe("the guide", () => {
  const reader = useThisBuild();

  test("its word count runs as typed, and shows its progress", async () => {
    const mounts = { "/root/hadoop": await installHadoopAsInGuide() };
    const { shell } = await startLaptop(reader, example.upWithHadoop, mounts);
    const printed = await shell.run(example.mapReduce);
    expect(printed).toMatch(/map 100% reduce 100%.*completed successfully.*^ash\t3\nbirch\t2\noak\t1\n$/ms);
    expect(printed).not.toMatch(/log4j:|SLF4J:/);
    expect(await shell.run("creel logs -f 1 > /dev/null 2>&1; creel ls")).toMatch(
      /word count.*succeeded|succeeded.*word count/,
    );
  });
});

test("a user whose name Hadoop shortens to another's stages in a folder of their own", async () => {
  const { clientOf, sessionOf, succeeded } = await startMapReduceSite();
  const other = sessionOf(await clientOf("ana@corp"));
  await writeWords(other, "/user/ana@corp/in");
  await succeeded(other.example("wordcount", ["/user/ana@corp/in", "/user/ana@corp/out"]));
  expect(await other.output("/user/ana@corp/out")).toEqual(counted);
  expect(await other.files.names("/tmp/hadoop-yarn/staging")).toEqual(["ana@corp"]);
  const history = await other.files.names("/tmp/hadoop-yarn/staging/ana@corp/history/done_intermediate/ana");
  expect(history).toContainEqual(expect.stringMatching(/-SUCCEEDED-.*\.jhist$/));
});

test("a second run takes every jar from the shared cache, and another user's run takes none", async () => {
  const { box, hadoop, ana, clientOf, sessionOf, succeeded } = await startMapReduceSite();
  const bo = sessionOf(await clientOf("bo"));
  await runProgram("javac", [
    "-proc:none",
    "-cp",
    hadoopClassPath(hadoop),
    "-d",
    box.path("classes"),
    join(import.meta.dirname, "support/Shout.java"),
  ]);
  const library = box.path("laptop/shout.jar");
  await runProgram("jar", ["cf", library, "-C", box.path("classes"), "."]);
  const keys = [programJar(hadoop, "examples"), library].map(keyOf).sort();

  /** Returns the jars that the client has uploaded. */
  async function count(session, output: string) {
    const { user } = session.client;
    const settings = {
      "mapreduce.task.files.preserve.failedtasks": true,
      "mapreduce.task.files.preserve.filepattern": ".*",
    };
    const app = await succeeded(session.example("wordcount", ["-libjars", library, "in", output], settings));
    expect(await session.output(`/user/${user}/${output}`)).toEqual(counted);
    const staging = `/tmp/hadoop-yarn/staging/${user}/.staging/${app.id.replace("application", "job")}`;
    const names = await session.files.names(staging);
    const libraries = names.includes("libjars") ? await session.files.names(`${staging}/libjars`) : [];
    return [...names, ...libraries].filter((name) => name.endsWith(".jar"));
  }

  for (const session of [ana, bo]) await writeWords(session, `/user/${session.client.user}/in`);
  expect(await count(ana, "first")).toEqual(["job.jar", "shout.jar"]);
  await expect.poll(() => cachedKeys(box, ana)).toEqual(keys);
  expect(await count(ana, "second")).toEqual([]);
  expect(await cachedKeys(box, bo)).toEqual([]);
  expect(await count(bo, "first")).toEqual(["job.jar", "shout.jar"]);

  // Hadoop's own default sends the folder of these jars under one key, libjars/*.
  const settings = { "mapreduce.client.libjars.wildcard": true, "mapreduce.job.sharedcache.mode": "disabled" };
  const words = ["-libjars", library, "-input", "in", "-output", "loud", "-mapper", "Shout", "-reducer", "uniq"];
  await succeeded(ana.streaming(words, { ...settings, ...twoReducers, "mapreduce.map.output.compress": true }));
  expect(await ana.output("/user/ana/loud")).toEqual(["ASH", "BIRCH", "CEDAR", "OAK"]);
});

test("a Streaming job and its history outlast a SIGKILL of the server and of both agents", async () => {
  const { box, ana, daemons, follow, openGate, succeeded } = await startMapReduceSite();
  await writeWords(ana, "/user/ana/in");
  const job = ana.streaming(["-input", "in", "-output", "out", "-mapper", gated, "-reducer", "cat"]);
  const id = await job.submitted();
  await job.until(async () => (await box.containers(id)).filter(({ startedAt }) => startedAt).length >= 3);
  for (const name of ["oak", "ash", "birch"]) await daemons[name].process.kill();
  for (const name of ["oak", "ash", "birch"]) await daemons[name].start();
  await follow("oak");
  await openGate();

  await succeeded(job);
  expect(await ana.output("/user/ana/out")).toEqual(["ash birch ash", "birch oak", "cedar ash"]);
  expect((await box.containers(id))[0]).toMatchObject({ attempt: 1, exit: { code: 0 } });
  const done = "/tmp/hadoop-yarn/staging/history/done_intermediate/ana";
  const history = (await ana.files.names(done)).find((name) => name.endsWith(".jhist"));
  expect(history).toMatch(/-SUCCEEDED-/);
  expect(await ana.files.read(`${done}/${history}`)).toContain(`${id.replace("application", "attempt")}_r_000000_`);
});

test("a second AM takes over the maps that the first had finished, and the link leads to the stock history server", async () => {
  const { box, ana, home, clientOf, openGate, succeeded } = await startMapReduceSite();
  const admin = await clientOf("mapred");
  admin.env.CREEL_TOKEN = box.token;
  const history = {
    "mapreduce.jobhistory.address": "laptop:10020",
    "mapreduce.jobhistory.webapp.address": "laptop:19888",
    "mapreduce.jobhistory.admin.address": "laptop:10033",
  };
  const server = "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer";
  await startHadoopClass(box, admin, home, [server, ...asFlags(history)]).submit.printed(
    /Instantiated HistoryClientService/,
  );

  await writeWords(ana, "/user/ana/in");
  const job = ana.streaming(["-input", "in", "-output", "out", "-mapper", "cat", "-reducer", gated], {
    ...history,
    "mapreduce.job.reduce.slowstart.completedmaps": 1,
    "yarn.app.mapreduce.am.history.complete-event-flush-timeout": 1,
  });
  const id = await job.submitted();
  await job.until(() => /map 100% reduce [1-9]/.test(job.printed()));
  const [first] = await box.containers(id);
  killJvm(box, first);
  await job.until(async () => (await box.containers(id)).some(({ attempt }) => attempt === 2));
  await openGate();

  const app = await succeeded(job);
  expect(await ana.output("/user/ana/out")).toEqual(["ash birch ash", "birch oak", "cedar ash"]);
  expect(
    (await box.containers(id)).filter(({ attempt }) => attempt === 2),
    "an AM and a reducer",
  ).toHaveLength(2);
  const page = await browse(ana.client, app.url.replace("//127.0.0.1:", "//oak:"));
  expect(page).toMatchObject({ status: 200, url: expect.stringContaining("laptop:19888/jobhistory/job/") });
  expect(page.text).toContain("SUCCEEDED");
});

test("with TLS and a standby, map output is encrypted, and the history follows the leader", async () => {
  const { box, ana, daemons, follow, openGate, succeeded } = await startMapReduceSite({ tls: true, standby: true });
  await writeWords(ana, "/user/ana/in");
  const job = ana.streaming(["-input", "in", "-output", "out", "-mapper", "cat", "-reducer", gated], {
    "mapreduce.job.reduce.slowstart.completedmaps": 1,
  });
  await job.until(() => /map 100% reduce [1-9]/.test(job.printed()));
  const outputs = ["ash", "birch"].flatMap((node) => {
    const apps = box.path(node, "agent/apps");
    const paths = readdirSync(apps, { recursive: true }).filter((path) => path.endsWith("/file.out"));
    return paths.map((path) => readFileSync(join(apps, path), "latin1"));
  });
  expect(outputs).toEqual(Array(2).fill(expect.not.stringContaining("birch")));
  await daemons.oak.process.kill();
  await follow("pine");
  await openGate();

  await succeeded(job);
  expect(await ana.output("/user/ana/out")).toEqual(["ash birch ash", "birch oak", "cedar ash"]);
  expect(await ana.files.names("/tmp/hadoop-yarn/staging/history/done_intermediate/ana")).toContainEqual(
    expect.stringMatching(/-SUCCEEDED-.*jhist$/),
  );
});

test("Tez's OrderedWordCount fetches through the same service", async () => {
  const tez = await installTez();
  const { box, ana, home, installedAt, succeeded } = await startMapReduceSite({ installed: [tez] });
  await writeWords(ana, "/user/ana/in");
  await ana.files.write("/user/ana/tez.tar.gz", readFileSync(join(tez, "tez.tar.gz")));
  const settings = {
    "tez.lib.uris": "webhdfs://oak:8088/user/ana/tez.tar.gz",
    "tez.use.cluster.hadoop-libs": true,
    "tez.runtime.optimize.local.fetch": false,
    "tez.am.launch.cmd-opts": `${jvmOptions} --add-opens=java.base/java.lang=ALL-UNNAMED`,
    "tez.task.launch.cmd-opts": jvmOptions,
  };
  const words = ["org.apache.tez.examples.OrderedWordCount", ...asFlags(settings), "-counter", "in", "out", "2"];
  const job = startHadoopClass(box, ana.client, home, words, [join(installedAt(tez), "jars/*")]);
  await succeeded(job);
  expect(await ana.output("/user/ana/out")).toEqual(counted);
  expect(await ana.files.read(`/user/ana/out/${(await ana.files.names("/user/ana/out")).at(-1)}`)).toMatch(
    /birch\t2\nash\t3\n$/,
  );
  expect(job.submit.stderr).toMatch(/SHUFFLE_BYTES_TO_MEM=[1-9]/);
});

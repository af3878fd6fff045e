import { linkSync, mkdirSync, readFileSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { projectRoot, type Sandbox } from "../../support/sandbox.js";
import { installFromMaven, installOnce, runProgram } from "./install.js";
import { example } from "./manual/examples.ts";
import { type Client, jvmOptions, startYarnJob } from "./yarn-job.ts";

const version = "3.4.2";
/** The shaded client has neither MapReduce's AM nor its task. The first keeps the Jersey that `hadoop-client` excludes. */
const libraries = ["yarn-common", "client", "mapreduce-client-app", "mapreduce-client-hs"];
const programs = {
  examples: "mapreduce-examples",
  streaming: "streaming",
  distcp: "distcp",
  distributedShell: "yarn-applications-distributedshell",
};
const coordinatesOf = (name: string) => `org.apache.hadoop:hadoop-${name}:${version}`;

/** Returns a folder that is laid out as Hadoop's own archive is, with each of `programs` in `tools`. */
export function installHadoop(): Promise<string> {
  return installOnce("hadoop-home", [...libraries, ...Object.values(programs)].map(coordinatesOf), async (draft) => {
    const [common, mapReduce] = ["common/lib", "mapreduce"].map((path) => join(draft, "share/hadoop", path));
    for (const folder of [common, mapReduce]) mkdirSync(folder, { recursive: true });
    for (const jar of (await installFromMaven("mapreduce", libraries.map(coordinatesOf))).split(delimiter))
      linkSync(jar, join(basename(jar).startsWith("hadoop-mapreduce") ? mapReduce : common, basename(jar)));
    for (const name of Object.values(programs)) {
      const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy";
      const what = [`-Dartifact=${coordinatesOf(name)}`, "-DoutputDirectory=tools"];
      await runProgram("mvn", ["--batch-mode", "--quiet", goal, ...what], draft);
    }
  });
}

/** Follows the guide's install, and returns what it has made of ~/hadoop. */
export async function installHadoopAsInGuide() {
  const files = ["pom.xml", "bin/hadoop"].map((name) => readFileSync(join(projectRoot, "examples/hadoop", name)));
  const home = await installOnce("hadoop-guide", [example.installHadoop, ...files], (draft) =>
    runProgram("env", [`HOME=${draft}`, "bash", "-ec", example.installHadoop], projectRoot),
  );
  return join(home, "hadoop");
}

export const programJar = (home: string, name: keyof typeof programs) =>
  join(home, "tools", `hadoop-${programs[name]}-${version}.jar`);

/** What an agent needs in order to run MapReduce from that folder. */
export const hadoopHomes = (home: string) => ({ HADOOP_COMMON_HOME: home, HADOOP_MAPRED_HOME: home });

export const hadoopClassPath = (home: string) =>
  ["common/lib", "mapreduce"].map((path) => join(home, "share/hadoop", path, "*")).join(delimiter);

/** The defaults ask for 1.5 GB and 1 GB. The rest only makes a short job cheaper. */
export const smallJob = {
  "yarn.app.mapreduce.am.resource.mb": 1024,
  "yarn.app.mapreduce.am.command-opts": `-Xmx512m ${jvmOptions}`,
  "mapreduce.job.maps": 1,
  "mapreduce.map.java.opts": jvmOptions,
  "mapreduce.reduce.java.opts": jvmOptions,
  "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
  "mapreduce.client.completion.pollinterval": 200,
  "mapreduce.client.progressmonitor.pollinterval": 200,
};

export const asFlags = (settings: object) => Object.entries(settings).map((pair) => `-D${pair.join("=")}`);

/** Runs one of Hadoop's main classes after `eval "$(creel env)"`, as the `hadoop` script does. `home` is as the client sees it. */
export function startHadoopClass(box: Sandbox, client: Client, home: string, words: string[], more: string[] = []) {
  const options = `${jvmOptions} --add-opens=java.base/java.lang=ALL-UNNAMED -Djava.io.tmpdir=.`;
  const script = `exec java ${options} -cp "$HADOOP_CONF_DIR:$0" "$@"`;
  return startYarnJob(
    box,
    client,
    ["bash", "-c", script, [hadoopClassPath(home), ...more].join(delimiter), ...words],
    {},
  );
}

/** As `hadoop jar`. */
export function startHadoopJar(box: Sandbox, client: Client, home: string, jar: string, args: string[]) {
  const job = startHadoopClass(box, client, home, ["org.apache.hadoop.util.RunJar", jar, ...args]);
  const printed = () => job.submit.stderr + job.submit.stdout;
  return {
    ...job,
    printed,
    /** One of those that the client prints at the end. Hadoop leaves out some that are 0. */
    counter: (name: string) => Number(new RegExp(`\\t${name}=(\\d+)`).exec(printed())?.[1] ?? 0),
  };
}

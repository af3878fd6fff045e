// Programs with an AM of their own, on two agents with tokens and sandboxes on.
import { cpSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { clientPackages } from "./support/fs-shell.ts";
import { installFromCondaForge, installFromMaven, installOnce, runProgram } from "./support/install.js";
import { programJar, startHadoopClass } from "./support/mapreduce.ts";
import { startMapReduceSite } from "./support/mapreduce-site.ts";
import { jvmOptions, startYarnJob } from "./support/yarn-job.ts";

test("DistributedShell runs a script in two containers", async () => {
  const { box, client, home, succeeded } = await startMapReduceSite();
  const jar = programJar(home, "distributedShell");
  box.write("laptop/ana/greet.sh", 'echo "$1 from $CONTAINER_ID"\n');
  const what = ["-jar", jar, "-shell_script", "greet.sh", "-shell_args", "hello", "-num_containers", "2"];
  const main = "org.apache.hadoop.yarn.applications.distributedshell.Client";
  const app = await succeeded(startHadoopClass(box, client, home, [main, ...what], [jar]));
  // Its defaults ask for 100 MB and 10 MB.
  expect(app).toMatchObject({ resources: { mem: 1024 }, raisedMem: { from: 10, to: 1024 } });
  const [, ...workers] = await box.containers(app.id);
  expect(workers).toHaveLength(2);
  for (const { id } of workers)
    expect(await box.api("GET", `/containers/${id}/logs/stdout`)).toBe(`hello from ${id}\n`);
});

/** REEF ships only the jar of its main class, so its own build puts all in one. Maven Central has just the parts. */
function installReef() {
  const examples = "org.apache.reef:reef-examples:0.16.0";
  const runtime = ["org.apache.reef:reef-runtime-yarn:0.16.0", "commons-collections:commons-collections:3.2.2"];
  return installOnce("reef-jar", [examples, ...runtime], async (draft) => {
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:unpack";
    await runProgram(
      "mvn",
      ["--batch-mode", "--quiet", goal, `-Dartifact=${examples}`, "-DoutputDirectory=all"],
      draft,
    );
    for (const jar of (await installFromMaven("reef", runtime)).split(delimiter))
      await runProgram("unzip", ["-q", "-n", jar, "-x", "META-INF/*", "-d", "all"], draft);
    await runProgram("jar", ["--create", "--file", "reef.jar", "-C", "all", "."], draft);
    rmSync(join(draft, "all"), { recursive: true });
  });
}

test("REEF's HelloREEFYarn greets from an evaluator that asks for less memory than a JVM needs", async () => {
  const reef = await installReef();
  // The shaded client, because REEF hangs on the Avro among Hadoop's plain jars.
  const [jar] = (await installFromMaven("hadoop-client", clientPackages)).split(delimiter);
  const hadoop = dirname(dirname(jar));
  const java8 = dirname(await installFromCondaForge("java8", ["openjdk=8"]));
  const { box, client, installedAt, succeeded } = await startMapReduceSite({
    installed: [java8, hadoop],
    agentEnv: (at) => ({ HADOOP_HOME: at(hadoop), JAVA_HOME: at(java8) }),
  });
  cpSync(join(reef, "reef.jar"), join(client.home, "reef.jar"));
  const script = `exec "$JAVA_HOME/bin/java" ${jvmOptions} -cp "$HADOOP_CONF_DIR:reef.jar:$0/lib/*" "$@"`;
  const command = ["bash", "-c", script, installedAt(hadoop), "org.apache.reef.examples.hello.HelloREEFYarn"];
  const job = startYarnJob(box, client, command, { JAVA_HOME: installedAt(java8) });
  const app = await succeeded(job);
  expect(job.submit.stderr).toContain("REEF job completed: COMPLETED");
  expect(app.raisedMem).toEqual({ from: 64, to: 1024 });
  const [, evaluator] = await box.containers(app.id);
  expect(await box.api("GET", `/containers/${evaluator.id}/logs/evaluator.stdout`)).toContain("Hello, REEF!");
});

// Programs that run spark-submit for their users, and then ask YARN how the application is doing. Tokens are on.
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { WebHdfs } from "../support/webhdfs.ts";
import { installFromCondaForge, installFromMaven, installFromPyPI, runProgram } from "./support/install.js";
import { startMachines } from "./support/machines.ts";
import { installSpark } from "./support/spark.ts";
import { browse, jvmOptions, startYarnJob } from "./support/yarn-job.ts";

async function startSparkSite(settings = "") {
  const spark = await installSpark("3.5.7");
  const { box, client, clientOf, daemons, installedAt } = await startMachines({ installed: [spark], settings });
  const home = installedAt(spark);
  const defaults = {
    "spark.yarn.jars": `local:${home}/jars/*`,
    "spark.pyspark.python": "/usr/bin/python3",
    "spark.executor.instances": 1,
    "spark.driver.extraJavaOptions": jvmOptions,
    "spark.executor.extraJavaOptions": jvmOptions,
  };
  const lines = Object.entries(defaults).map((pair) => `${pair.join(" ")}\n`);
  const confDir = dirname(box.write("laptop/ana/spark/spark-defaults.conf", lines.join("")));
  const env = {
    SPARK_HOME: home,
    SPARK_CONF_DIR: confDir,
    SPARK_SUBMIT_OPTS: jvmOptions,
    SPARK_LAUNCHER_OPTS: jvmOptions,
  };
  const pi = "examples/src/main/python/pi.py";
  const files = new WebHdfs(box, "ana", client.env.CREEL_TOKEN);
  await files.write("/tmp/pi.py", readFileSync(join(spark, pi), "utf8"));
  await files.must("SETPERMISSION", "/tmp/pi.py", { permission: "644" });
  async function expectPi(id: string, user = "ana") {
    expect(await box.finished(id)).toMatchObject({ state: "succeeded", user });
    expect(await box.log(id)).toContain("Pi is roughly 3.1");
  }
  return { box, client, clientOf, server: daemons.oak.process, home, env, expectPi };
}

test("Livy runs each batch as its own user, finds its application by a tag, and acts for nobody else", async () => {
  const jars = await installFromMaven("livy", ["org.apache.livy:livy-server:0.7.1-incubating"]);
  const java8 = join(await installFromCondaForge("java8", ["openjdk=8"]), "java");
  const site = await startSparkSite('{ groups: { data: [ana, bo] }, proxyUsers: { livy: ["@data"] } }');
  const { box, env, expectPi } = site;
  const client = await site.clientOf("livy");
  const settings = [
    "server.host 127.0.0.1",
    "spark.master yarn",
    "spark.deploy-mode cluster",
    "ui.enabled false",
    "impersonation.enabled true",
  ];
  const conf = dirname(box.write("laptop/livy/livy/livy.conf", settings.map((line) => `livy.${line}\n`).join("")));
  copyFileSync(join(import.meta.dirname, "support/log4j.properties"), join(conf, "log4j.properties"));
  const script = `exec ${java8} ${jvmOptions} -cp "$LIVY_CONF_DIR:$HADOOP_CONF_DIR:$0" org.apache.livy.server.LivyServer`;
  const livy = startYarnJob(box, client, ["bash", "-c", script, jars], {
    ...env,
    LIVY_HOME: conf,
    LIVY_LOG_DIR: conf,
    LIVY_CONF_DIR: conf,
  });
  await livy.until(() => livy.submit.stderr.includes("Starting server on"));

  // The port is Livy's usual one, on the client machine's own loopback.
  const batches = "http://127.0.0.1:8998/batches";
  const [program, ...prefix] = client.prefix;
  async function runBatch(proxyUser: string) {
    const request = JSON.stringify({ file: "/tmp/pi.py", proxyUser });
    const posted = await runProgram(program, [...prefix, "curl", "-sf", "--noproxy", "*", "--json", request, batches]);
    return livy.until(async () => {
      const found = JSON.parse((await browse({ ...client, env: {} }, `${batches}/${JSON.parse(posted).id}`)).text);
      return ["success", "dead", "killed"].includes(found.state) && found;
    });
  }
  for (const user of ["ana", "bo"]) {
    const batch = await runBatch(user);
    expect(batch, batch.log.join("\n")).toMatchObject({ state: "success" });
    await expectPi(batch.appId, user);
    await site.server.printed(new RegExp(`app.submit outcome=done user=${user} realUser=livy .*app=${batch.appId}`));
    await site.server.printed(new RegExp(`file.create outcome=done user=${user} realUser=livy .*path=/user/${user}/`));
  }
  const stranger = await runBatch("cy");
  expect([stranger.state, stranger.log.join()]).toEqual(["dead", expect.stringContaining("livy may not act for cy")]);
});

test("Airflow's SparkSubmitOperator submits in cluster mode, and follows the application over REST", async () => {
  const packages = ["apache-airflow==3.3.2", "apache-airflow-providers-apache-spark==6.3.4"];
  const python = await installFromPyPI("airflow", packages);
  const { box, client, home, env, expectPi } = await startSparkSite();
  mkdirSync(join(client.home, "dags"));
  copyFileSync(join(import.meta.dirname, "support/airflow_dag.py"), join(client.home, "dags/spark.py"));
  const extra = { "deploy-mode": "cluster", yarn_resourcemanager_webapp_address: box.url };
  const script = '"$0" -m airflow db migrate && exec "$0" -m airflow dags test spark';
  const airflow = startYarnJob(box, client, ["bash", "-c", script, python], {
    ...env,
    PATH: `${home}/bin:${process.env.PATH}`,
    APPLICATION: `${box.url.replace("http", "webhdfs")}/tmp/pi.py`,
    AIRFLOW_HOME: client.home,
    AIRFLOW__CORE__LOAD_EXAMPLES: "False",
    AIRFLOW_CONN_SPARK_DEFAULT: JSON.stringify({ conn_type: "spark", host: "yarn", extra }),
  });
  const { code, stdout, stderr } = await airflow.submit.ended;
  expect(code).toBe(0);
  expect(stdout + stderr).toMatch(/DagRun Finished: dag_id=spark.*state=success/);
  await expectPi(await airflow.submitted());
});

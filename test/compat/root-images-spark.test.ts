import { mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { freePort } from "../support/ports.js";
import { newAccountsMachine } from "./support/accounts-machine.ts";
import { withImages } from "./support/image-jobs.ts";
import { debianImage, deriveImage } from "./support/images.ts";
import { installFromPyPI, packageFolder, runProgram } from "./support/install.js";
import { example } from "./support/manual/examples.ts";
import { installSpark, submitSpark } from "./support/spark.ts";

const images = withImages();
const runtime = "YARN_CONTAINER_RUNTIME";

/** With tokens, sandboxes and a uid for each user. The settings are the manual's, for executors alone or the master too. */
async function submitInImage(image: string, roles: RegExp, more = {}) {
  const home = await installSpark();
  const { box, sh, startServer, startAgent } = await newAccountsMachine();
  sh(`mkdir /mnt/spark; mount --bind ${home} /mnt/spark`);
  await startServer();
  await startAgent("root", ["--resources", "cpus:3;mem:4096", "--allow-mount", "/mnt/spark:ro"]);
  const settings = [...example.sparkImage.matchAll(/--conf (\S+)=(\S+)/g)]
    .filter(([, name]) => roles.test(name))
    .map(([, name, value]) => [name, value.replace("$image", image)]);
  const conf = Object.fromEntries(settings);
  for (const role of ["spark.executorEnv", "spark.yarn.appMasterEnv"]) {
    conf[`${role}.SPARK_LOCAL_IP`] = "127.0.0.1";
    conf[`${role}.${runtime}_DOCKER_MOUNTS`] =
      "/etc/passwd:/etc/passwd:ro,/etc/group:/etc/group:ro,/mnt/spark:/mnt/spark:ro";
  }
  mkdirSync(box.path("ana"));
  const env = { SPARK_LOCAL_IP: "127.0.0.1", CREEL_TOKEN: (await box.api("POST", "/tokens", { user: "ana" })).token };
  const client = { home: box.path("ana"), prefix: [], env };
  const job = { home, homeOnNodes: "/mnt/spark", mode: "cluster", phases: ["package"], conf: { ...conf, ...more } };
  return { box, job: await submitSpark(box, client, job) };
}

test.for([
  ["its executors", /executorEnv/, false],
  ["its driver and executors", /Env/, true],
])("PySpark runs %s in an image with a package that the node lacks", async ([, roles, isDriverInImage]) => {
  await expect(runProgram("/usr/bin/python3", ["-c", "import addict"])).rejects.toThrow(/No module named/);
  const addict = await packageFolder(await installFromPyPI("addict", ["addict==2.4.0"]), "addict");
  const built = await deriveImage(await debianImage(["openjdk-17-jre-headless", "python3"]), {
    copy: { "usr/lib/python3/dist-packages/addict": addict },
    // The node has no such folder.
    files: { "opt/java": { link: (await runProgram("sh", ["-c", "ls -d /usr/lib/jvm/java-17-*"])).trim() } },
    env: { JAVA_HOME: "/opt/java" },
  });
  const { name, digest } = await images.registry.push(built, "pyspark:1");
  const { box, job } = await submitInImage(name, roles, {
    // The agent must then find the files that an executor has written in its image.
    "spark.shuffle.service.enabled": isDriverInImage,
    "spark.shuffle.service.port": await freePort(),
  });
  await job.expectSuccess();
  expect(await job.reports()).toMatchObject([{ executors: [["ana", "/opt/java"]] }]);
  const [driver, executor] = await box.containers(job.id);
  expect([Boolean(driver.image), executor.image]).toEqual([isDriverInImage, { name, digest }]);
});

test.for([
  ["a refused setting", { [`spark.executorEnv.${runtime}_DOCKER_CONTAINER_NETWORK`]: "bridge" }, /NETWORK cannot be/],
  ["an unknown image", {}, /its containers cannot start: on node ash, .*unknown/],
])("with dynamic allocation, %s ends the job, and spark-submit says why", async ([, conf, why]) => {
  const { job } = await submitInImage(`${images.registry.host}/unknown`, /executorEnv/, {
    "spark.dynamicAllocation.enabled": true,
    "spark.dynamicAllocation.shuffleTracking.enabled": true,
    ...conf,
  });
  expect(await job.submit.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(why) });
});

import { copyFileSync, cpSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { expect } from "vitest";
import type { Sandbox } from "../../support/sandbox.js";
import { WebHdfs } from "../../support/webhdfs.ts";
import { clientPackages } from "./fs-shell.ts";
import { installFromCondaForge, installFromMaven, installFromPyPI, packageFolder, runProgram } from "./install.js";
import { browse, type Client, jvmOptions, startYarnJob } from "./yarn-job.ts";

/** Makes a FLINK_HOME. One package has Flink's jars, and another its scripts. */
export async function installFlink(home: string) {
  const [programs, python] = await Promise.all([
    installFromCondaForge("flink", ["--no-deps", "apache-flink-libraries=1.20.1"]),
    installFromPyPI("flink-scripts", ["--no-deps", "apache-flink==1.20.1"]),
  ]);
  for (const from of [join(programs, "../pyflink"), await packageFolder(python, "pyflink")])
    cpSync(from, home, { recursive: true });
}

async function installFlink2(home: string) {
  const python = await installFromPyPI("flink2", ["--no-deps", "apache-flink==2.2.0", "apache-flink-libraries==2.2.0"]);
  cpSync(await packageFolder(python, "pyflink"), home, { recursive: true });
}

/** Flink 2 has dropped the sink that Sums.java uses. */
const releases = {
  "1.20.1": { install: installFlink, main: "Sums" },
  "2.2.0": { install: installFlink2, main: "Totals" },
};

type Settings = Record<string, string | number | boolean>;

/** Installs Flink in the client's home, beside sums.jar. Returns a function that starts one of its programs. */
export async function setUpFlink(box: Sandbox, client: Client, version: keyof typeof releases = "1.20.1") {
  const home = join(client.home, "flink");
  const { install, main } = releases[version];
  await install(home);
  const hadoop = await installFromMaven("hadoop-client", clientPackages);
  for (const jar of hadoop.split(delimiter).filter((path) => basename(path).startsWith("hadoop-client-")))
    copyFileSync(jar, join(home, "lib", basename(jar)));
  const classPath = join(home, `lib/flink-dist-${version}.jar`);
  await runProgram(
    "javac",
    ["-cp", classPath, "-proc:none", "-d", ".", join(import.meta.dirname, `${main}.java`)],
    client.home,
  );
  await runProgram("jar", ["--create", "--file", "sums.jar", "--main-class", main, `${main}.class`], client.home);

  const quick = Object.fromEntries(["jobmanager", "taskmanager"].map((of) => [`env.java.opts.${of}`, jvmOptions]));
  return ([program, ...words]: string[], settings: Settings = {}, operands: string[] = []) => {
    const flags = Object.entries({ ...quick, ...settings }).map((pair) => `-D${pair.join("=")}`);
    const command = [join(home, "bin", program), ...words, ...flags, ...operands];
    return startYarnJob(box, client, command, { FLINK_HOME: home, JVM_ARGS: jvmOptions });
  };
}

/** The jar, and its folder in the file store. */
export const sumsIn = (box: Sandbox, folder: string) => [
  "sums.jar",
  box.url.replace(/^http(s?)/, "$1webhdfs") + folder,
];

/** Submits Sums.java in application mode, and waits until it runs. */
export async function submitFlink(box: Sandbox, client: Client, settings: Settings) {
  const { user = "ana" } = client;
  const folder = `/tmp/flink-${user}`;
  const start = await setUpFlink(box, client);
  const job = start(["flink", "run-application", "-t", "yarn-application"], settings, sumsIn(box, folder));
  const id = await job.submitted();
  expect((await job.submit.ended).code).toBe(0);

  const page = await browse(client, `${box.url}/proxy/${id}/`);
  expect(page).toMatchObject({ status: 200, text: expect.stringContaining("Apache Flink Web Dashboard") });
  const overview = async () => JSON.parse((await browse(client, `${page.url}overview`)).text);
  await expect
    .poll(overview, { timeout: 480_000, interval: 500 })
    .toMatchObject({ taskmanagers: 1, "jobs-running": 1 });

  return {
    id,
    /** What `flink list` prints. */
    list: () => start(["flink", "list", "-t", "yarn-application"], { "yarn.application.id": id }).submit.ended,
    /** Lets the job go on. Its answer is right, and its staging folder is gone. */
    async expectSuccess() {
      const files = new WebHdfs(box, user, client.env.CREEL_TOKEN);
      await files.write(`${folder}/gate`, "");
      expect(await box.finished(id)).toMatchObject({ state: "succeeded", user });
      const answer = (await files.read(`${folder}/answer`)).trim().split("\n").sort();
      expect(answer).toEqual(["(0,16668333)", "(1,16661667)", "(2,16665000)"]);
      expect(await files.names(`/user/${user}/.flink`)).toEqual([]);
    },
  };
}

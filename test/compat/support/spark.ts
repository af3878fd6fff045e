import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { tarOf } from "../../support/archives.ts";
import { liveContainers, patience } from "../../support/processes.ts";
import type { Sandbox } from "../../support/sandbox.js";
import { WebHdfs } from "../../support/webhdfs.ts";
import { installFromPyPI, packageFolder } from "./install.js";
import { browse, type Client, jvmOptions, startYarnJob } from "./yarn-job.ts";

/** The numbers below 10,000, added up by their remainder of 3. */
export const rightSums = [
  [0, 16_668_333],
  [1, 16_661_667],
  [2, 16_665_000],
];

/** Spark would link to the node with https:, and a node has no certificate. */
export const logLinksOverTls = {
  "spark.ui.custom.executor.log.url":
    "https://oak:8088/node/containerlogs/{{CONTAINER_ID}}/{{USER}}/{{FILE_NAME}}?start=-4096",
};

/** Returns its SPARK_HOME. */
export async function installSpark(version = "4.1.2") {
  return packageFolder(await installFromPyPI("spark", [`pyspark==${version}`]), "pyspark");
}

export interface SparkJob {
  /** SPARK_HOME on the client's machine. */
  home: string;
  /** And on the nodes. With null they have none, and get its jars from the cache. */
  homeOnNodes?: string | null;
  mode: "cluster" | "client";
  /** See spark_job.py. */
  phases: string[];
  conf?: Record<string, string | number | boolean>;
}

/** Submits spark_job.py, with the packed archive that it needs. Each user of a sandbox can run one such job. */
export async function submitSpark(box: Sandbox, client: Client, job: SparkJob) {
  const { home, homeOnNodes = home, mode, phases } = job;
  const { user = "ana" } = client;
  const folder = `/tmp/spark-${user}`;
  copyFileSync(join(import.meta.dirname, "spark_job.py"), join(client.home, "job.py"));
  writeFileSync(join(client.home, "packed.tar"), tarOf([{ path: "numbers/modulus", text: "3" }]));
  const conf = {
    ...(homeOnNodes && { "spark.yarn.jars": `local:${homeOnNodes}/jars/*` }),
    // One on the PATH may be in a home folder, which is closed to the jobs' account.
    "spark.pyspark.python": "/usr/bin/python3",
    "spark.executor.instances": 1,
    "spark.executor.cores": 2,
    "spark.sql.shuffle.partitions": 2,
    ...Object.fromEntries(["driver", "executor", "yarn.am"].map((of) => [`spark.${of}.extraJavaOptions`, jvmOptions])),
    ...job.conf,
  };
  const settings = Object.entries(conf).flatMap((pair) => ["--conf", pair.join("=")]);
  const flags = ["--master", "yarn", "--deploy-mode", mode, "--archives", "packed.tar#packed", ...settings];
  const env = { SPARK_HOME: home, SPARK_SUBMIT_OPTS: jvmOptions, SPARK_LAUNCHER_OPTS: jvmOptions };
  const command = [join(home, "bin/spark-submit"), ...flags, "job.py", folder, ...phases];
  const { submit, until, submitted } = startYarnJob(box, client, command, env);
  const id = await submitted();
  await until(() => /Submitted application application_/.test(submit.stderr + submit.stdout));
  const files = new WebHdfs(box, user, client.env.CREEL_TOKEN);

  /** In cluster mode, those of the latest attempt. */
  async function reports() {
    const master = mode === "cluster" && (await masters()).at(-1);
    // It cannot be read while its agent is joining a server again.
    const read = () => box.api("GET", `/containers/${master.id}/logs/stdout`);
    const output = master?.startedAt ? await vi.waitFor(read, patience) : submit.stdout;
    return [...output.matchAll(/^REPORT (.*)\n/gm)].map(([, json]) => JSON.parse(json));
  }

  /** Each attempt's first container. */
  async function masters() {
    const all = await box.containers(id);
    return all.filter((container) => all.find(({ attempt }) => attempt === container.attempt) === container);
  }

  async function expectNoStagingFolder() {
    const staging = /\/user\/[^/]+\/\.sparkStaging\/\w+/.exec(submit.stderr + submit.stdout)[0];
    expect(await files.outcome("GETFILESTATUS", staging)).toBe("404 FileNotFoundException");
  }

  return {
    id,
    expectNoStagingFolder,
    submit,
    until,
    reports,
    masters,
    /** Those that have not ended. */
    async executors() {
      const live = await liveContainers(box, id);
      const others = (await masters()).map((master) => master.id);
      return live.filter((container) => !others.includes(container.id));
    },
    /** Waits for a shuffle that ends from now on, and of which `wanted` holds. */
    async shuffled(wanted = (_report): unknown => true) {
      const seen = (await reports()).length;
      return until(async () => (await reports()).slice(seen).find(wanted));
    },
    open: (gate: string) => files.write(`${folder}/${gate}`, ""),

    /** Every shuffle was right, the answer is in the file store, and the staging folder is gone. */
    async expectSuccess() {
      expect((await submit.ended).code).toBe(0);
      expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
      const all = await reports();
      expect(new Set(all.map(({ phase }) => phase))).toEqual(new Set(phases.filter((p) => !p.startsWith("rest"))));
      for (const { sums } of all) expect(sums).toEqual(rightSums);
      const names = await files.names(`${folder}/answer`);
      expect(names).toContain("_SUCCESS");
      const parts = await Promise.all(names.map((name) => files.read(`${folder}/answer/${name}`)));
      const lines = parts.join("").trim().split("\n").sort();
      expect(lines.map((line) => JSON.parse(line))).toEqual(rightSums);
      await expectNoStagingFolder();
    },
  };
}

/** Walks Spark's pages from the tracking URL that spark-submit has printed, or `from`. Returns their base. */
export async function expectWorkingPages(client: Client, job: Awaited<ReturnType<typeof submitSpark>>, from?: string) {
  const visit = async (url: string | URL) => {
    const page = await browse(client, String(url));
    expect(page.status, `${url}: ${page.text}`).toBe(200);
    return page;
  };
  const printed = () => [...(job.submit.stderr + job.submit.stdout).matchAll(/tracking URL: (\S+)/g)].at(-1)?.[1];
  const jobs = await visit(from ?? (await job.until(printed)));
  const base = new URL(`/proxy/${job.id}/`, jobs.url);
  expect([jobs.url, jobs.text]).toEqual([`${base}jobs/`, expect.stringContaining("Spark Jobs")]);
  const links = [...jobs.text.matchAll(/(?:href|src)="(\/[^"]*)"/g)].map(([, link]) => link);
  expect(links.filter((link) => !link.startsWith(base.pathname))).toEqual([]);
  for (const pattern of [/webui\.css/, /\/jobs\/job\/?\?id=/, /\/stages\/?$/, /\/executors\/?$/])
    await visit(new URL(links.find((link) => pattern.test(link)) ?? `missing-${pattern}`, base));
  expect((await visit(`${base}stages`)).url).toBe(`${base}stages/`);

  const api = async (path: string) => JSON.parse((await visit(`${base}api/v1/applications${path}`)).text);
  const [{ id, attempts }] = await api("");
  expect(id).toBe(job.id);
  const attempt = [id, attempts[0].attemptId ?? []].flat().join("/");
  const { executorLogs } = (await api(`/${attempt}/executors`)).find((executor) => executor.id !== "driver");
  expect((await visit(executorLogs.stderr)).text).toMatch(/INFO \w+: /);
  return base;
}

/** Sends SIGKILL to the JVM in a container's session. The agent's data folder has its node's name. */
export function killJvm(box: Sandbox, { id, node }) {
  const session = readFileSync(box.path(node, "agent/containers", id, "pid"), "latin1")
    .split(" ")[0]
    .trim();
  const isItsJvm = (pid: string) => {
    try {
      return new RegExp(`^\\d+ \\(java\\) \\S \\d+ \\d+ ${session} `).test(readFileSync(`/proc/${pid}/stat`, "latin1"));
    } catch {
      return false;
    }
  };
  process.kill(Number(readdirSync("/proc").find(isItsJvm)), "SIGKILL");
}

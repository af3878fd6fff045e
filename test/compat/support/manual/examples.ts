import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../../../support/sandbox.js";

/** A name for each example of each page, in order. An example is a fenced block that states its language. */
export const exampleNames = {
  "README.md": ["install", "firstCluster", "link"],
  "CONTRIBUTING.md": ["contribute"],
  "docs/api.md": ["api"],
  "docs/backup.md": ["backUpFolder", "restoreFolder", "backUpS3", "restoreS3"],
  // test/e2e/batch-manual.test.ts runs these.
  "docs/batch.md": ["results", "sweepJob", "sweep", "pipeline"],
  "docs/cli.md": ["run", "cache"],
  "docs/configuration.md": ["settings", "agentResources"],
  "docs/file-store.md": ["fileStore", "storedFile"],
  // hdfs.test.ts follows these, with a real HDFS.
  "docs/hdfs.md": ["hdfsMap", "hdfsJob", "hdfsSite", "hdfsStaging"],
  // test/e2e/health-checks.test.ts uses this check.
  "docs/health-checks.md": ["healthJob"],
  // root-images.test.ts runs these, with a registry of its own.
  "docs/images.md": ["image", "imageJob"],
  "docs/job-file.md": ["job", "jobWithSchema"],
  // These two need a Kubernetes, and have a test file of their own.
  "docs/kubernetes.md": ["pools", "kubernetes"],
  "docs/library.md": ["library"],
  "docs/mesos.md": ["mesos"],
  "docs/monitoring.md": ["scrapeToken", "scrapeConfig", "alerts"],
  "docs/moving-from-yarn.md": ["importHadoop"],
  // test/e2e/notifications.test.ts follows these.
  "docs/notifications.md": ["notificationTargets", "notifyingJob", "notificationBody"],
  // The last needs a virtual machine, and has one too.
  "docs/operations.md": ["installForAll", "severalMachines", "systemd"],
  "docs/production.md": ["postgres", "standby", "s3", "copy"],
  // recipes.test.ts runs these.
  "docs/recipes.md": [
    "daskJob",
    "daskProgram",
    "dask",
    "snakemakeProfile",
    "snakefile",
    "snakemake",
    "torchJob",
    "torchProgram",
    "torch",
  ],
  // test/e2e/jobs-manual.test.ts runs those of these two pages.
  "docs/schedules.md": ["scheduledJob", "schedule"],
  "docs/services.md": ["serviceProgram", "serviceJob", "service"],
  // root-images-spark.test.ts runs sparkImage.
  "docs/spark-and-flink.md": [
    "spark",
    "sparkOnSeveral",
    "sparkLocalJars",
    "sparkDynamic",
    "sparkGpus",
    "sparkImage",
    "flink",
  ],
  // traffic.test.ts and prometheus.test.ts follow these.
  "docs/traffic.md": ["exposedJob", "expose", "onSigterm", "traefik", "discoverServices"],
  // test/e2e/usage.test.ts runs this.
  "docs/usage.md": ["usage"],
  "docs/yarn-rpc.md": ["hadoopEnv"],
  "docs/yarn.md": ["yarnRest"],
};

export const pages = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync(join(projectRoot, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

const textOf = (page: string) => readFileSync(join(projectRoot, page), "utf8");

export const blocksOf = (page: string) => [...textOf(page).matchAll(/^```\w+\n(.*?)^```$/gms)].map(([, text]) => text);

export const example: Record<string, string> = Object.fromEntries(
  Object.entries(exampleNames).flatMap(([page, names]) => blocksOf(page).map((text, index) => [names[index], text])),
);

/** The command in a page's running text that starts with these words. */
export function inline(page: string, start: string) {
  const command = textOf(page)
    .split("`")
    .find((part) => part.startsWith(start));
  if (!command) throw new Error(`${page} has no \`${start}\``);
  return command;
}

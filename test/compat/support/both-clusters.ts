import { readFileSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { properties } from "../../support/hadoop-conf.ts";
import { newSandbox } from "../../support/processes.ts";
import { startHadoop } from "./hadoop.ts";

/** Each user's groups, the primary one first. Other users have none. */
export const groupsByUser = { ana: "data,staff", bo: "staff,data", cy: "staff", di: "ops", "j.doe": "guests" };

const schedulers = "org.apache.hadoop.yarn.server.resourcemanager.scheduler";

function siteFiles(scheduler: string, site: object, files: object): Record<string, string> {
  const mapping = Object.entries(groupsByUser).map((pair) => pair.join("="));
  return {
    "core-site.xml": properties({
      "hadoop.user.group.static.mapping.overrides": mapping.join(";"),
      // The accounts of the machine that runs the test play no part.
      "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
    }),
    "yarn-site.xml": properties(
      {
        "resourcemanager.scheduler.class": `${schedulers}.${scheduler}`,
        "acl.enable": true,
        "admin.acl": "yarn",
        ...site,
      },
      "yarn.",
    ),
    ...files,
  };
}

export const capacitySite = (values: object, site = {}) =>
  siteFiles("capacity.CapacityScheduler", site, {
    "capacity-scheduler.xml": properties(values, "yarn.scheduler.capacity."),
  });

export const fairSite = (xml: string, site = {}) =>
  siteFiles("fair.FairScheduler", site, { "fair-scheduler.xml": `<allocations>${xml}</allocations>` });

/** Gives one configuration folder to a real YARN and, imported, to Creel. Each has one node of 16 CPUs and 16 GiB. */
export async function startBoth(files: Record<string, string>, auth: "token" | "none") {
  const box = newSandbox();
  for (const [name, content] of Object.entries(files)) box.write(`conf/${name}`, content);
  const { code, stdout, stderr } = await box.creel(["config", "import", "conf", "--cluster", "cpus:16;mem:16G"]);
  expect(code, stderr).toBe(0);
  await box.startServer(["--auth", auth, "--config", box.write("creel.yaml", stdout)]);
  if (auth === "token") box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  else await box.startAgent("ash", ["--resources", "cpus:16;mem:16G"]);
  const hadoop = await startHadoop({}, files);
  onTestFinished(hadoop.stop);
  return { box, hadoop };
}

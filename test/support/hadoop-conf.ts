import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { parse } from "yaml";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { importHadoop } from "../../src/config/hadoop-import/import.ts";
import { QueueTree } from "../../src/core/scheduling/ledger/queue-tree.ts";

export const property = (name, value, more = "") =>
  `<property><name>${name}</name><value>${value}</value>${more}</property>`;

/** The first of `lines` is line 2. */
export const configuration = (...lines) =>
  ['<configuration xmlns:xi="http://www.w3.org/2001/XInclude">', ...lines, "</configuration>\n"].join("\n");

export const properties = (values, prefix = "") =>
  configuration(...Object.entries(values).map(([name, value]) => property(prefix + name, value)));

export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "creel-conf-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** The keys of capacity-scheduler.xml that give a parent these queues. */
export const siblings = (capacities, parent = "root") => ({
  [`${parent}.queues`]: Object.keys(capacities).join(),
  ...Object.fromEntries(Object.entries(capacities).map(([name, value]) => [`${parent}.${name}.capacity`, value])),
});

export const capacity = (values, site = {}, options = {}, files = {}) =>
  imported(
    {
      "capacity-scheduler.xml": properties(values, "yarn.scheduler.capacity."),
      "yarn-site.xml": properties({ "acl.enable": true, ...site }, "yarn."),
      ...files,
    },
    options,
  );

export const fair = (xml, site = {}, options = {}, files = {}) =>
  imported(
    {
      "fair-scheduler.xml": `<allocations>\n${xml}</allocations>`,
      "yarn-site.xml": properties({ "resourcemanager.scheduler.class": "x.FairScheduler", ...site }, "yarn."),
      ...files,
    },
    options,
  );

export const containing = (pattern) => expect.arrayContaining([expect.stringMatching(pattern)]);

/** Imports the files, and reads the result as the server does. A file named groups.txt is given as --groups. Messages lose the temporary folder's name. */
export function imported(files, options = {}) {
  const folder = folderWith(files);
  const short = (text) => text.replaceAll(`${folder}/`, "");
  let result;
  try {
    result = importHadoop(folder, {
      environment: {},
      groups: "groups.txt" in files ? join(folder, "groups.txt") : undefined,
      ...options,
    });
  } catch (error) {
    throw Object.assign(error, { message: short(error.message) });
  }
  writeFileSync(join(folder, "creel.yaml"), result.yaml);
  const settings = readSettingsFile(join(folder, "creel.yaml"));
  const tree = new QueueTree(settings);
  return {
    ...parse(result.yaml),
    flags: result.yaml.split("\n")[0].replace(/^# creel up --config creel.yaml ?/, ""),
    warnings: result.warnings.map(short),
    leftOut: result.leftOut.map(short),
    /** Each queue's guarantee and maximum, as `[cpus, MiB]`, on a cluster of this size. */
    on(cpus, memoryMiB) {
      tree.resize({ milliCpu: cpus * 1000, memoryMiB, counts: {} });
      const figures = (kind) =>
        Object.fromEntries(
          settings.queues.map(({ path }) => {
            const { milliCpu, memoryMiB } = tree.atPath(path)[kind];
            return [path, [milliCpu / 1000, memoryMiB]];
          }),
        );
      return { guaranteed: figures("guaranteed"), max: figures("max") };
    },
    /** The queue that takes this user's work, or undefined if it is refused. */
    places(user, queue = "") {
      try {
        const { path, lineage } = tree.route(queue, user);
        return lineage.some(({ settings }) => settings.maxRunningApps === 0) ? undefined : path;
      } catch (error) {
        if (error.code === "forbidden" || error.code === "unknownQueue") return undefined;
        throw error;
      }
    },
    admits(queue, user) {
      try {
        return Boolean(tree.admit(queue, user));
      } catch (error) {
        if (error.code === "forbidden") return false;
        throw error;
      }
    },
  };
}

import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { type Endpoints, siteFiles, trustStoreName } from "../../hadoop/files/site-files.ts";
import { ownTrustStore } from "../../hadoop/security/trust-store.ts";
import { findProgram } from "../node/run-as.ts";
import type { Site } from "./site.ts";

/** What YARN's commands expect of a node. Whatever the operator has set for the agent stands. */
export class HadoopSetup {
  readonly variables: Record<string, string | undefined>;
  readonly folder: string;
  readonly #site: Site | undefined;
  #written = "";

  constructor(agentFolder: string, site?: Site) {
    this.#site = site;
    this.folder = join(agentFolder, "hadoop-conf");
    this.variables = {
      JAVA_HOME: process.env.JAVA_HOME || homeOf("java"),
      ...hadoopHomes(),
      HADOOP_CONF_DIR: (!site && process.env.HADOOP_CONF_DIR) || this.folder,
    };
  }

  /** Nothing else tells an ApplicationMaster where the server is, unless its client has shipped a configuration. */
  pointTo(servers: [Endpoints, ...Endpoints[]]): void {
    if (JSON.stringify(servers) === this.#written) return;
    mkdirSync(this.folder, { recursive: true });
    chmodSync(this.folder, 0o755);
    const trustStore = servers[0].secure ? ownTrustStore() : undefined;
    const { settings, mode = 0o644, otherFiles } = this.#site ?? {};
    const merged = Object.entries(siteFiles(servers, [], !!trustStore, settings));
    const files = {
      ...otherFiles,
      ...(trustStore && { [trustStoreName]: { content: trustStore, mode: 0o644 } }),
      ...Object.fromEntries(merged.map(([name, content]) => [name, { content, mode }])),
    };
    for (const name of readdirSync(this.folder))
      if (!Object.hasOwn(files, name)) rmSync(join(this.folder, name), { force: true, recursive: true });
    for (const [name, { content, mode }] of Object.entries(files)) {
      const path = join(this.folder, name);
      // A running container may be reading it.
      writeFileSync(`${path}.new`, content, { mode });
      chmodSync(`${path}.new`, mode);
      renameSync(`${path}.new`, path);
    }
    this.#written = JSON.stringify(servers);
  }
}

/** Hadoop's class paths name these four, and REEF's HADOOP_HOME. Hadoop's own scripts set them all, but no script starts a container. */
function hadoopHomes(): Record<string, string | undefined> {
  const installed = homeOf("hadoop");
  const { HADOOP_HOME, HADOOP_COMMON_HOME } = process.env;
  const home =
    HADOOP_HOME ||
    HADOOP_COMMON_HOME ||
    (installed && existsSync(join(installed, "share/hadoop")) ? installed : undefined);
  const names = ["HADOOP_HOME", ...["COMMON", "HDFS", "YARN", "MAPRED"].map((part) => `HADOOP_${part}_HOME`)];
  return Object.fromEntries(names.map((name) => [name, process.env[name] || home]));
}

function homeOf(program: string): string | undefined {
  try {
    return dirname(dirname(realpathSync(findProgram(program, "it is optional"))));
  } catch {
    return undefined;
  }
}

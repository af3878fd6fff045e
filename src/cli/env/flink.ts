import { accessSync, constants, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { flinkConfigNames, mutualTlsSettings, readFlinkConfig } from "../../hadoop/files/flink-config.ts";
import { messageOf } from "../../util/errors.ts";
import { note } from "../output/streams.ts";
import { linkFiles } from "./links.ts";
import type { OwnFile } from "./own-files.ts";
import { standInMark as mark, StandIn } from "./stand-in.ts";

/** Flink's client takes settings only from its command line and its folder, so it gets a folder that stands in for its own. */
export interface FlinkFolder {
  path: string;
  source: string;
  config: OwnFile;
}

export const flinkStandIn = new StandIn("flink");

function installedFolder(): string | undefined {
  const { FLINK_HOME, PATH = "" } = process.env;
  if (FLINK_HOME) return join(FLINK_HOME, "conf");
  for (const program of PATH.split(delimiter).map((folder) => join(folder, "flink"))) {
    try {
      accessSync(program, constants.X_OK);
      return join(dirname(realpathSync(program)), "../conf");
    } catch {}
  }
  return undefined;
}

/** Nothing, if there is no Flink here. One whose settings cannot be read must not keep Spark from being set up. */
export async function planFlinkFolder(parent: string, keyStore: string): Promise<FlinkFolder | undefined> {
  const found = flinkStandIn.chosen ?? installedFolder();
  if (!found) return undefined;
  const source = resolve(found);
  const own = await readFlinkConfig(source).catch((error) =>
    note(`Flink's client is not set up, because of its folder ${source}: ${messageOf(error)}`),
  );
  if (!own) return undefined;
  const path = flinkStandIn.pathFor(join(source, own.name), parent);
  const text = own.textWith(mutualTlsSettings(own.settings, ["rest"], keyStore));
  const content = `${mark}\n# Change the one in ${JSON.stringify(source)}, and run \`creel env\` again.\n${text}`;
  // Flink's settings often hold passwords.
  return { path, source, config: { path: join(path, own.name), content, mode: 0o600, mark } };
}

/** Such as those for logging. */
export function linkOtherFiles({ path, source }: FlinkFolder): void {
  linkFiles(
    source,
    readdirSync(source).filter((name) => !flinkConfigNames.includes(name)),
    path,
  );
}

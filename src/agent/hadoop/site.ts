import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import type { SiteFolder } from "../../config/hadoop-import/site-folder.ts";
import { invalid } from "../../model/errors.ts";
import { codeOf } from "../../util/errors.ts";

/** A site's own Hadoop configuration, as it was when the agent started. It is copied, since a sandbox or an image may hide it. */
export interface Site {
  settings: SiteFolder["settings"];
  /** Of the files that those settings go into. */
  mode: number;
  otherFiles: Record<string, { content: Buffer; mode: number }>;
}

/** Such a folder also has the daemons' keys and passwords, so no copy is open to anybody to whom the original is not. */
export async function loadSite(folder: string, jobsHaveOwnAccount: boolean, log: Pick<Logger, "warn">): Promise<Site> {
  // This is loaded only now, because the agent has to stay small.
  const { isOpenToAll, readSiteFolder } = await import("../../config/hadoop-import/site-folder.ts");
  const { path, settings, sources, otherFiles, warnings } = readSiteFolder(folder, process.env);
  for (const warning of warnings) log.warn(warning);
  const closed = sources.find((source) => !isOpenToAll(source));
  if (closed && jobsHaveOwnAccount)
    throw invalid(`--from: every job would read the settings in ${closed}; if they may, run chmod o+r on that file`);
  const copies = otherFiles.flatMap((name) => {
    const source = join(path, name);
    try {
      const mode = statSync(source).mode & (isOpenToAll(source) ? 0o755 : 0o700);
      if (!jobsHaveOwnAccount || isOpenToAll(source)) return [[name, { content: readFileSync(source), mode }] as const];
    } catch (error) {
      if (codeOf(error) !== "EACCES") throw error;
    }
    log.warn(`jobs do not get ${source}, which not every account may read`);
    return [];
  });
  return { settings, mode: closed ? 0o600 : 0o644, otherFiles: Object.fromEntries(copies) };
}

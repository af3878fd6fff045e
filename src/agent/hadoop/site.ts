import { readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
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
  const { readSiteFolder } = await import("../../config/hadoop-import/site-folder.ts");
  const { path, settings, sources, otherFiles, warnings } = readSiteFolder(folder, process.env);
  for (const warning of warnings) log.warn(warning);
  const closed = sources.find(barrierTo);
  if (closed && jobsHaveOwnAccount)
    throw invalid(
      `--from: every job would read the settings in ${closed}; if they may, run chmod ${barrierTo(closed)}`,
    );
  const copies = otherFiles.flatMap((name) => {
    const source = join(path, name);
    try {
      const isOpen = !barrierTo(source);
      const mode = statSync(source).mode & (isOpen ? 0o755 : 0o700);
      if (!jobsHaveOwnAccount || isOpen) return [[name, { content: readFileSync(source), mode }] as const];
    } catch (error) {
      if (codeOf(error) !== "EACCES") throw error;
    }
    log.warn(`jobs do not get ${source}, which not every account may read`);
    return [];
  });
  return { settings, mode: closed ? 0o600 : 0o644, otherFiles: Object.fromEntries(copies) };
}

/**
 * What keeps other accounts from the file, as the arguments with which `chmod` would lift it. A keytab is often guarded
 * only by its folder, and linked into the configuration.
 */
function barrierTo(file: string): string | undefined {
  const path = realpathSync(file);
  if ((statSync(path).mode & 0o004) === 0) return `o+r ${path}`;
  for (let folder = dirname(path); folder !== "/"; folder = dirname(folder))
    if ((statSync(folder).mode & 0o001) === 0) return `o+x ${folder}`;
  return undefined;
}

import { appLogsFolder } from "../../hadoop/files/site-files.ts";
import type { AppRecord } from "../../model/application.ts";
import type { Path } from "../../model/file-paths.ts";
import { parseAppId } from "../../model/ids.ts";
import { findApp } from "../state/history.ts";
import type { Database } from "../state/tables.ts";

/** The application in whose folder of logs the path lies: /app-logs/USER/bucket-logs-tfile/NNNN/ID. */
export async function findAppAt(
  db: Database,
  [top, user, format, bucket, id = ""]: Path,
): Promise<AppRecord | undefined> {
  if (`/${top}` !== appLogsFolder || format !== "bucket-logs-tfile") return undefined;
  const sequence = parseAppId(id)?.sequence;
  if (sequence === undefined || bucket !== String(sequence % 10_000).padStart(4, "0")) return undefined;
  const app = await findApp(db, id);
  return app?.user === user ? app : undefined;
}

/** The application in whose folder of outputs the path lies: /app-outputs/ID. */
export async function findOutputsAt(db: Database, [top, id = ""]: Path): Promise<AppRecord | undefined> {
  return top === "app-outputs" && parseAppId(id) ? findApp(db, id) : undefined;
}

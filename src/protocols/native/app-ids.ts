import type { Principal } from "../../model/caller.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { formatAppId, isAppName, parseAppId } from "../../model/ids.ts";
import { timestampOf } from "../../model/restores.ts";
import { quote } from "../../util/wording.ts";
import type { Services } from "./services.ts";

type Lookups = Pick<Services, "apps" | "info" | "jobs">;

/** The application that a request names: by its id, or else the caller's newest of that name, or else that named job's. */
export async function appIdIn(text: string, { user }: Principal, { apps, info, jobs }: Lookups): Promise<string> {
  if (!isAppName(text)) return exactAppIdIn(text, info);
  const [newest] = await apps.list({ users: [user], name: text, limit: 1 });
  if (newest) return newest.id;
  const job = await jobs.find(text);
  if (job?.appId) return job.appId;
  if (job) throw new Rejection("notFound", `${text} has not run yet; \`creel jobs ${text}\` says when it will`);
  throw new Rejection(
    "notFound",
    `user ${user} has no application named ${quote(text)}; for another user's, give its id`,
  );
}

/** For a change to a service. A trial with `creel run` has the job's name too, and must not hide the job once it has ended. */
export async function serviceIdIn(text: string, caller: Principal, lookups: Lookups): Promise<string> {
  const id = await appIdIn(text, caller, lookups);
  const deployed = isAppName(text) ? (await lookups.jobs.find(text))?.app?.id : undefined;
  return deployed && deployed !== id && (await lookups.apps.get(id)).outcome ? deployed : id;
}

/** Takes no name. The last number of an id is enough for one of this cluster's own. */
export function exactAppIdIn(text: string, info: Services["info"]): string {
  const id = parseAppId(/^\d{1,9}$/.test(text) ? formatAppId(timestampOf(Number(text), info), Number(text)) : text)?.id;
  if (id) return id;
  throw invalid(
    `${quote(text)} is not an application id; one looks like ${formatAppId(timestampOf(1, info), 1)}, or 1 for short`,
  );
}

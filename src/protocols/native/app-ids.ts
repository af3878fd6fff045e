import type { Principal } from "../../model/caller.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import { formatAppId, isAppName, parseAppId } from "../../model/ids.ts";
import { timestampOf } from "../../model/restores.ts";
import { quote } from "../../util/wording.ts";
import type { Services } from "./services.ts";

/** The application that a request names: by its id, or else the caller's newest of that name. */
export async function appIdIn(
  text: string,
  { user }: Principal,
  { apps, info }: Pick<Services, "apps" | "info">,
): Promise<string> {
  if (!isAppName(text)) return exactAppIdIn(text, info);
  const [newest] = await apps.list({ users: [user], name: text, limit: 1 });
  if (newest) return newest.id;
  throw new Rejection(
    "notFound",
    `user ${user} has no application named ${quote(text)}; for another user's, give its id`,
  );
}

/** Takes no name. The last number of an id is enough for one of this cluster's own. */
export function exactAppIdIn(text: string, info: Services["info"]): string {
  const id = parseAppId(/^\d{1,9}$/.test(text) ? formatAppId(timestampOf(Number(text), info), Number(text)) : text)?.id;
  if (id) return id;
  throw invalid(
    `${quote(text)} is not an application id; one looks like ${formatAppId(timestampOf(1, info), 1)}, or 1 for short`,
  );
}

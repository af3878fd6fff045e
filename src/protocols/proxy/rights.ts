import type { IncomingMessage } from "node:http";
import { unescape as decodeLeniently } from "node:querystring";
import type { AppRecord } from "../../model/application.ts";
import { authorize, requireAccess } from "../../model/authorize.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";

/** Checks a request for `path` on an application's page by what it would do there, which on Flink's the method does not tell. */
export function requirePageRights(
  caller: Principal,
  app: AppRecord,
  request: IncomingMessage,
  path: string,
  hasPass: boolean,
): void {
  // Wider than Flink's own routes, so that no other spelling of one gets by.
  const names = decodeLeniently(path.replace(/[?#].*/s, ""))
    .split("/")
    .filter((name) => name !== "" && name !== ".");
  const writes = request.method !== "GET" && request.method !== "HEAD";
  const endsJob = names.includes("yarn-cancel") || names.includes("yarn-stop");
  requireAccess(caller, app, writes || endsJob ? "modify" : "view");
  if (endsJob && !hasPass && mayComeFromPage(request))
    throw new Rejection("forbidden", "only the application's own page may end one of its jobs, and no link can");
  const runsCode = writes && (names.includes("jars") || names.at(-1) === "jobs");
  if (runsCode && !authorize(caller, "app.exec", app))
    throw new Rejection("forbidden", `user ${caller.user} may not run code in ${app.id}, which belongs to ${app.user}`);
}

/** A browser says where a request comes from only to HTTPS and to localhost. Elsewhere, any of its requests may be a page's. */
function mayComeFromPage({ headers }: IncomingMessage): boolean {
  const site = headers["sec-fetch-site"];
  return site === undefined ? (headers["user-agent"] ?? "").startsWith("Mozilla/") : site !== "none";
}

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer, type Server as HttpsServer } from "node:https";
import type { Logger } from "pino";
import { originOf } from "../../hadoop/files/site-files.ts";
import { historyUrlOf, trackingUrl } from "../../hadoop/yarn/figures.ts";
import { Rejection } from "../../model/errors.ts";
import { parseAppId } from "../../model/ids.ts";
import { registeredAm } from "../../model/yarn-attempts.ts";
import { classify } from "../../server/http-toolkit/errors.ts";
import { lingerBeforeClosing } from "../../server/http-toolkit/lingering-close.ts";
import type { AccountService, AllServices, AuthenticationService, ProxyProtocol } from "../../server/services.ts";
import { hostNameIn } from "../../system/hosts.ts";
import { messageOf } from "../../util/errors.ts";
import { printable } from "../../util/wording.ts";
import { ProxyAdmission } from "./admission.ts";
import { forward } from "./forward.ts";
import { isNavigation, sharingHeaders } from "./page-sandbox.ts";
import { pageScript } from "./page-script.ts";
import { Passes } from "./passes.ts";
import { requirePageRights } from "./rights.ts";
import { findUpstream } from "./upstream.ts";

type Services = Pick<AllServices, "addresses" | "apps" | "admissionControl" | "tokens" | "userCertificates">;

interface Guards {
  accounts: AccountService;
  authenticator: AuthenticationService;
  passes: Passes;
  admission: ProxyAdmission;
}

/** An AM sends whoever dials it directly to /proxy/redirect/. */
const route = /^(?:\/pass\/([\w.-]+))?\/proxy\/(redirect\/)?(\w+)([/?].*|\.js)?$/s;

/**
 * AMs' own pages, such as Spark's. They have a port of their own, so that they never share an origin with Creel's, and
 * each is sandboxed, so that they share none with each other.
 */
export const trackingProxy: ProxyProtocol<Services> = (services, { accounts, authenticator, tls, log }) => {
  const admission = new ProxyAdmission(services.admissionControl);
  const guards = { accounts, authenticator, admission, passes: new Passes(services.tokens) };
  const handle = (request: IncomingMessage, response: ServerResponse): void =>
    void serve(request, response, services, guards).catch((error) => refuse(error, response, log));
  const server = tls ? createTlsServer(handle) : createServer(handle);
  tls?.serveOn(server as HttpsServer);
  lingerBeforeClosing(server);
  return (socket) => {
    socket.setTimeout(120_000, () => socket.destroy());
    server.emit("connection", socket);
  };
};

async function serve(
  request: IncomingMessage,
  response: ServerResponse,
  { apps, addresses, userCertificates }: Services,
  { accounts, authenticator, passes, admission }: Guards,
): Promise<void> {
  await accounts.admit(request.socket);
  const [, pass, redirect, id = "", rest = ""] = route.exec(request.url ?? "") ?? [];
  const appId = parseAppId(id)?.id;
  const caller = pass ? passes.holderOf(pass, appId ?? "") : authenticator.authenticate(request, "user");
  const opensPage = isNavigation(request);
  if (!pass && !opensPage && request.headers["sec-fetch-site"] === "cross-site")
    throw new Rejection("forbidden", "another page may link to an application's page, but not load a part of it");
  for (const [name, value] of Object.entries(sharingHeaders(request, pass !== undefined)))
    response.setHeader(name, value);
  await admission.awaitTurn(caller.user, response);
  if (!appId) throw new Rejection("notFound", "this port serves applications' own pages, under /proxy/ID/");
  if (pass && request.method === "OPTIONS") return void response.writeHead(204).end();
  if (rest === ".js") return void response.writeHead(200, { "content-type": "text/javascript" }).end(pageScript);
  const base = `/proxy/${appId}`;
  // A pass is kept out of the address bar, from where it would be copied.
  const kept = pass && !opensPage ? `/pass/${pass}` : "";
  const sendTo = (location: string): void => void response.writeHead(302, { location }).end();
  if (redirect || !rest.startsWith("/") || (pass && opensPage && request.method === "GET"))
    return sendTo(`${kept}${base}/${rest.replace(/^\//, "")}`);

  const app = await apps.get(appId);
  requirePageRights(caller, app, request, rest, pass !== undefined);
  const page = registeredAm(app)?.trackingUrl;
  if (!page || app.outcome) {
    const own = { ...addresses.own(), host: hostNameIn(request.headers.host ?? "") };
    return sendTo(historyUrlOf(app) ?? trackingUrl(originOf(own, own.httpPort), appId));
  }
  const upstream = await findUpstream(page, app.lead?.node.host, addresses.own().host);
  // Nothing would hear of a close that has come already.
  if (request.socket.destroyed) return;
  admission.open(caller.user, response);
  const script = opensPage ? `/pass/${pass ?? passes.issue(caller, appId)}${base}.js` : undefined;
  const certificate = userCertificates?.of(app.user);
  await forward(request, response, {
    ...upstream,
    base,
    path: rest,
    user: caller.user,
    certificate,
    pass: kept,
    script,
  });
}

function refuse(error: unknown, response: ServerResponse, log: Logger): void {
  if (response.headersSent) return void response.destroy();
  const { status, message } = classify(error);
  if (status === 500) log.error(`the proxy failed: ${messageOf(error)}`);
  if (status === 401) response.setHeader("www-authenticate", 'Basic realm="Creel"');
  if (status === 429) response.setHeader("retry-after", "1");
  response.writeHead(status, { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" });
  response.end(`${printable(message)}\n`);
}

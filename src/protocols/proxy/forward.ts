import { once } from "node:events";
import http, { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { pipeline } from "node:stream/promises";
import { messageOf, Rejection } from "../../core/model/errors.ts";
import { onReplyEnd } from "../../server/http/reply-end.ts";
import type { Route } from "./route.ts";

const silenceMs = 60_000;

/** Nothing else is passed on. A job must not see its visitor's token or cookies, nor set a cookie for the server's host. */
const toMaster =
  /^(accept(-.+)?|content-(type|length|encoding)|transfer-encoding|if-.+|range|user-agent|x-requested-(by|with))$/;
const toVisitor =
  /^(content-.+|accept-ranges|cache-control|etag|expires|last-modified|vary|x-(frame|content-type)-options)$/;

const only = (headers: IncomingHttpHeaders, names: RegExp) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));

export interface Target extends Route {
  /** The application's prefix on the proxy, and what follows it. */
  base: string;
  path: string;
  user: string;
}

export async function forward(request: IncomingMessage, response: ServerResponse, target: Target): Promise<void> {
  const { url, address, localAddress, path, user } = target;
  const upstream = (url.protocol === "https:" ? https : http).request({
    host: address,
    port: url.port,
    servername: isIP(url.hostname) ? undefined : url.hostname,
    localAddress,
    method: request.method,
    path: path === "/" ? url.pathname + url.search : prefixOf(url) + path,
    headers: { ...only(request.headers, toMaster), host: url.host, cookie: `proxy-user=${encodeURIComponent(user)}` },
    agent: false,
    timeout: silenceMs,
  });
  upstream.on("timeout", () => upstream.destroy(new Error("it is silent"))).on("error", () => {});
  onReplyEnd({ raw: response }, () => upstream.destroy());
  request.pipe(upstream);
  const [reply] = (await once(upstream, "response").catch((error) => {
    throw new Rejection("unavailable", `its master's page at ${url.origin} does not answer: ${messageOf(error)}`);
  })) as [IncomingMessage];
  const { location } = reply.headers;
  response.writeHead(reply.statusCode ?? 502, {
    ...only(reply.headers, toVisitor),
    ...(location && { location: throughProxy(location, target) }),
  });
  await pipeline(reply, response);
}

const prefixOf = ({ pathname }: URL): string => pathname.replace(/\/$/, "");

/** A master redirects to its own address, which a visitor may be unable to reach. */
function throughProxy(location: string, { url, base, path }: Target): string {
  const from = `${url.origin}${prefixOf(url)}${path}`;
  const next = URL.canParse(location, from) ? new URL(location, from) : undefined;
  if (next?.origin !== url.origin) return location;
  const rest = next.pathname + next.search;
  if (rest.startsWith(`${base}/`)) return rest;
  return base + (rest.startsWith(prefixOf(url)) ? rest.slice(prefixOf(url).length) : rest);
}

import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Rejection } from "../../model/errors.ts";
import { onReplyEnd } from "../../server/http-toolkit/reply-end.ts";
import type { UserCertificate } from "../../server/services.ts";
import { HttpClient } from "../../system/http/client.ts";
import { messageOf } from "../../util/errors.ts";
import { sandboxPolicy, withScript } from "./page-sandbox.ts";
import type { Upstream } from "./upstream.ts";

const silenceMs = 60_000;
/** `findUpstream` has checked the AM's address. A proxy would look the name up again, and could reach what that refuses. */
const client = new HttpClient({ route: "direct" });

/** Nothing else is passed on. A job must not see the client's token or cookies, nor set a cookie for the server's host. */
const toAm =
  /^(accept(-.+)?|content-(type|length|encoding)|transfer-encoding|if-.+|range|user-agent|x-requested-(by|with))$/;
const toClient =
  /^(content-.+|accept-ranges|cache-control|etag|expires|last-modified|vary|x-(frame|content-type)-options)$/;

/** A page that gets a script must come whole, unpacked and new. */
const toAmForPage = /^(accept(-language)?|content-(type|length|encoding)|transfer-encoding|user-agent)$/;

const only = (headers: IncomingHttpHeaders, names: RegExp) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));

export interface Target extends Upstream {
  /** The application's prefix on the proxy, and what follows it. */
  base: string;
  path: string;
  user: string;
  /** That of the application's owner, and not of the visitor. An AM may register any address, even another user's page. */
  certificate?: UserCertificate;
  /** Goes before `base` in a redirect, for a request that came with a pass and would be refused without. */
  pass?: string;
  /** The address of a script for the reply, should that be a page. */
  script?: string;
}

export async function forward(request: IncomingMessage, response: ServerResponse, target: Target): Promise<void> {
  const { url, address, localAddress, path, user, certificate, script } = target;
  const left = new AbortController();
  onReplyEnd({ raw: response }, () => left.abort());
  const reply = await client
    .send(url, {
      address,
      localAddress,
      tls: certificate?.pem,
      trustedKey: certificate?.publicKey,
      method: request.method,
      path: path === "/" ? url.pathname + url.search : prefixOf(url) + path,
      headers: {
        ...only(request.headers, script ? toAmForPage : toAm),
        cookie: `proxy-user=${encodeURIComponent(user)}`,
      },
      // A failure destroys the body, and the client's connection is still needed to say so.
      body: request.pipe(new PassThrough()),
      silenceMs,
      signal: left.signal,
    })
    .catch((error) => {
      throw new Rejection("unavailable", `its AM's page at ${url.origin} does not answer: ${messageOf(error)}`);
    });
  const { location, "content-type": type = "", "content-encoding": encoding = "identity" } = reply.headers;
  const headers: OutgoingHttpHeaders = {
    ...only(reply.headers, toClient),
    ...(location && { location: throughProxy(location, target) }),
    // Each policy of a list holds by itself, so the AM's cannot loosen this one.
    "content-security-policy": [sandboxPolicy, reply.headers["content-security-policy"] ?? []].flat().join(", "),
  };
  const isPage = script && /^text\/html\b/i.test(type) && encoding === "identity";
  if (isPage) {
    delete headers["content-length"];
    headers["cache-control"] = "no-store";
  }
  response.writeHead(reply.statusCode ?? 502, headers);
  await pipeline(isPage ? withScript(reply, script) : reply, response);
}

const prefixOf = ({ pathname }: URL): string => pathname.replace(/\/$/, "");

/** An AM redirects to its own address, which a client may be unable to reach. */
function throughProxy(location: string, { url, base, path, pass = "" }: Target): string {
  const from = `${url.origin}${prefixOf(url)}${path}`;
  const next = URL.canParse(location, from) ? new URL(location, from) : undefined;
  if (next?.origin !== url.origin) return location;
  const rest = next.pathname + next.search;
  if (rest.startsWith(`${base}/`)) return pass + rest;
  return pass + base + (rest.startsWith(prefixOf(url)) ? rest.slice(prefixOf(url).length) : rest);
}

import type { IncomingMessage } from "node:http";
import { version } from "../version.ts";
import { HttpClient, type HttpRequest } from "./client.ts";
import { isTransientFailure, isTransientStatus, NetworkFailure, withTrustHint } from "./failures.ts";
import { basicAuthorization, credentialsIn, proxySettingFor } from "./proxies.ts";
import { retryAfterMsIn, TransientFault } from "./retries.ts";

const redirectsAllowed = 5;
const client = new HttpClient({ route: "outside" });
const keepingClient = new HttpClient({ route: "outside", keepAliveMs: 30_000 });

export interface ExternalResponse {
  response: IncomingMessage;
  /** Where the redirects led. */
  url: URL;
}

export interface RequestOptions extends Partial<Pick<HttpRequest, "method" | "headers" | "silenceMs" | "connectMs">> {
  /** These two follow no redirect to another origin. */
  authorization?: string;
  body?: string;
  /** For a request that is safe to send twice. The reply has to be read to its end, or resumed. */
  keepsConnection?: boolean;
}

/**
 * A request to somebody else's server, which carries nothing of the cluster's. It follows redirects, and throws a
 * TransientFault for a transient failure or status. No message has the URL's password or query.
 */
export async function requestExternal(
  address: string,
  signal: AbortSignal,
  { authorization, body, keepsConnection, ...options }: RequestOptions = {},
): Promise<ExternalResponse> {
  const given = new URL(address);
  for (let url = given, redirects = 0; redirects <= redirectsAllowed; redirects++) {
    const isGivenOrigin = url.origin === given.origin;
    const credentials = credentialsIn(url) ?? (isGivenOrigin ? credentialsIn(given) : undefined);
    const headers = {
      "user-agent": `creel/${version}`,
      // A proxy may keep a copy, but has to ask whether it is current.
      ...(proxySettingFor(url) && { "cache-control": "max-age=0" }),
      ...(credentials && { authorization: basicAuthorization(credentials) }),
      ...(authorization && isGivenOrigin && { authorization }),
      ...options.headers,
    };
    const request = { silenceMs: 60_000, ...options, headers, body: isGivenOrigin ? body : undefined, signal };
    const response = await (keepsConnection ? sendOnKept(url, request) : client.send(url, request)).catch(unanswered);
    const { statusCode = 0, headers: said } = response;
    const isRedirect = said.location && [301, 302, 303, 307, 308].includes(statusCode);
    if (!isRedirect && !isTransientStatus(statusCode)) return { response, url };
    response.destroy();
    if (!isRedirect)
      throw new TransientFault(describeStatus({ response, url }), { retryAfterMs: retryAfterMsIn(said) });
    url = redirected(url, said.location as string);
  }
  throw new Error(`it redirects more than ${redirectsAllowed} times`);
}

/** A server may close a kept connection at any moment, which is no fault. */
function sendOnKept(url: URL, request: HttpRequest): Promise<IncomingMessage> {
  return keepingClient.send(url, request).catch((error) => {
    if (error instanceof NetworkFailure && error.stage === "stale") return client.send(url, request);
    throw error;
  });
}

/** Over plain HTTP, a proxy's own answer looks like the server's. */
export function describeStatus({ response, url }: ExternalResponse): string {
  const proxy = url.protocol === "http:" ? proxySettingFor(url) : undefined;
  return `its server${proxy ? `, or the proxy in ${proxy.source},` : ""} answered ${response.statusCode}`;
}

/** With `size`, a body that ends early without a broken connection is cut short too. */
export async function* bodyOf(response: IncomingMessage, size = 0): AsyncIterable<Buffer> {
  let left = size;
  try {
    for await (const chunk of response) {
      left -= chunk.length;
      yield chunk;
    }
    if (left <= 0) return;
  } catch {}
  throw new TransientFault("the download was cut short");
}

function redirected(from: URL, location: string): URL {
  if (!URL.canParse(location, from.href)) throw new Error("it redirects to something that is not a URL");
  const next = new URL(location, from);
  if (next.protocol !== "https:" && next.protocol !== from.protocol)
    throw new Error(`it redirects from ${from.protocol} to ${next.protocol}`);
  return next;
}

/** The network's code stays in the cause, so that nobody takes its EACCES or EPERM for one of the disk's. */
function unanswered(error: unknown): never {
  if (!(error instanceof NetworkFailure)) throw error;
  const failure = isTransientFailure(error) ? new TransientFault(error.message) : new Error(withTrustHint(error));
  throw Object.assign(failure, { cause: error });
}

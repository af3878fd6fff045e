import http, { type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import type { Duplex, Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../core/model/errors.ts";
import { blobsPath, lookupPath, relayPath, type StoreLookup, sharesPath } from "../link/protocol.ts";

/** How to reach the server. */
export interface ServerAccess {
  url: string;
  token: string | undefined;
  /** For the agent of `creel up`, whose server is its own parent, under a name that no certificate need have. */
  trustAnyCertificate: boolean;
  /** The requests that are under way, each with the address that it went to. */
  requests: Map<http.ClientRequest, string>;
}

const silenceMs = 60_000;

export class ServerRefusal extends Error {
  readonly status: number;

  private constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  static async from(response: IncomingMessage): Promise<ServerRefusal> {
    const status = response.statusCode ?? 0;
    try {
      return new ServerRefusal(status, JSON.parse(await text(response)).error.message);
    } catch {
      return new ServerRefusal(status, `it answered ${status}, and not as a Creel server does`);
    }
  }
}

/** The server cannot be reached, or the connection broke. Unlike the same from another source, that will pass. */
class ServerAway extends Error {}

/** A redirect is a standby's, which the agent is asking on its way to the leader. */
export function isRetryable(error: unknown): boolean {
  return (
    error instanceof ServerAway || (error instanceof ServerRefusal && (error.status > 500 || error.status === 307))
  );
}

/** A leader that froze or vanished would keep them waiting for a minute. */
export function leaveOtherServers({ url, requests }: ServerAccess): void {
  for (const [request, asked] of requests) if (asked !== url) request.destroy(new Error(`${url} has taken over`));
}

function away(error: unknown): never {
  throw error instanceof ServerRefusal ? error : new ServerAway(messageOf(error));
}

export function connectionOptions({ token, trustAnyCertificate }: ServerAccess) {
  return {
    headers: token === undefined ? {} : { authorization: `Bearer ${token}` },
    rejectUnauthorized: !trustAnyCertificate,
  };
}

export async function* fetchBlob(server: ServerAccess, sha256: string, signal: AbortSignal): AsyncIterable<Buffer> {
  try {
    yield* await exchange(server, `${blobsPath}/${sha256}`, { signal });
  } catch (error) {
    away(error);
  }
}

export function lookUpFile(
  server: ServerAccess,
  query: Record<string, string>,
  signal: AbortSignal,
): Promise<StoreLookup> {
  return exchange(server, `${lookupPath}?${new URLSearchParams(query)}`, { signal })
    .then(json)
    .catch(away) as Promise<StoreLookup>;
}

export async function storeBlob(server: ServerAccess, bytes: Readable): Promise<{ sha256: string; size: number }> {
  return (await json(await exchange(server, blobsPath, { method: "POST" }, bytes))) as { sha256: string; size: number };
}

/** False when the server needs the bytes. */
export async function shareFile(
  server: ServerAccess,
  sha256: string,
  query: Record<string, string>,
  bytes?: Readable,
): Promise<boolean> {
  const path = `${sharesPath}/${sha256}?${new URLSearchParams(query)}`;
  const reply = await exchange(server, path, { method: bytes ? "PUT" : "POST" }, bytes)
    .then(json)
    .catch(away);
  return (reply as { shared: boolean }).shared;
}

/** Passes somebody else's request on. It has that caller's rights, and never the agent's token. */
export function askFor(server: ServerAccess, { method, url, headers }: IncomingMessage): Promise<IncomingMessage> {
  const passed = Object.entries(headers).filter(([name]) => ["accept", "authorization", "origin"].includes(name));
  return new Promise((resolve, reject) => {
    const options = { ...connectionOptions(server), headers: Object.fromEntries(passed), method, timeout: silenceMs };
    // As part of a URL, a path with ".." would be resolved, and lead out of the node's API.
    const request = clientFor(server).request(server.url, { ...options, path: url }, resolve);
    request.on("timeout", () => request.destroy(new Error("the server is silent")));
    request.on("error", reject).end();
  });
}

export function openRelay(server: ServerAccess): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const { headers, ...options } = connectionOptions(server);
    const upgrade = { ...headers, connection: "upgrade", upgrade: "hadoop-rpc" };
    const request = clientFor(server).get(server.url + relayPath, {
      ...options,
      headers: upgrade,
      agent: false,
      timeout: silenceMs,
    });
    request.on("upgrade", (_response, socket) => resolve(socket.setTimeout(0).setNoDelay()));
    request.on("error", reject);
    for (const failure of ["timeout", "response"]) request.on(failure, () => request.destroy(new Error("no relay")));
    request.on("close", () => reject(new Error("no relay")));
  });
}

const clientFor = ({ url }: ServerAccess) => (url.startsWith("https:") ? https : http);

function exchange(
  server: ServerAccess,
  path: string,
  options: RequestOptions,
  body?: Readable,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const request = clientFor(server).request(server.url + path, {
      ...options,
      ...connectionOptions(server),
      timeout: silenceMs,
    });
    request.on("timeout", () => request.destroy(new Error("the server is silent")));
    request.on("error", reject).on("response", async (response) => {
      if (response.statusCode === 200) return resolve(response);
      reject(await ServerRefusal.from(response));
      request.destroy();
    });
    server.requests.set(request, server.url);
    request.on("close", () => server.requests.delete(request));
    if (body) pipeline(body, request).catch(reject);
    else request.end();
  });
}

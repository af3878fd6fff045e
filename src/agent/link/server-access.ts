import type { IncomingMessage } from "node:http";
import type { Duplex, Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { blobOffsetHeader } from "../../link/blob-offset.ts";
import {
  accountsPath,
  blobsPath,
  lookupPath,
  nodeKeyHeader,
  outputsPath,
  relayPath,
  type StoreLookup,
  sharesPath,
  ticketHeader,
} from "../../link/protocol.ts";
import type { OutputSource } from "../../model/launch.ts";
import type { OutputSet } from "../../model/outputs.ts";
import { HttpClient, type HttpRequest } from "../../system/http/client.ts";
import { isTransientStatus } from "../../system/http/failures.ts";
import { type DownloadRetryPolicy, retryAfterMsIn, TransientFault } from "../../system/http/retries.ts";
import { messageOf } from "../../util/errors.ts";

/** How to reach the server. */
export interface ServerAccess {
  url: string;
  token: string | undefined;
  http: HttpClient;
  /** From the latest welcome. It tells the server which node asks. */
  nodeKey?: string;
  /** True while the agent is connected to a server that has tokens, and so answers any account. */
  isShared?: boolean;
}

const silenceMs = 60_000;
const keepAliveMs = 5000;

/** The agent of `creel up` trusts any certificate: its server is its own parent, under a name that none need have. */
export function accessTo(url: string, token?: string, trustAnyCertificate = false): ServerAccess {
  const tls = { rejectUnauthorized: !trustAnyCertificate };
  // Without a checked certificate, a proxy could stand in for the server.
  const route = trustAnyCertificate ? "direct" : "cluster";
  return { url, token, http: new HttpClient({ route, tls, keepAliveMs }) };
}

export class ServerRefusal extends Error {
  readonly status: number;
  readonly retryAfterMs: number;
  /** False for the answer of something in between. */
  readonly isCreels: boolean;

  private constructor({ statusCode = 0, headers }: IncomingMessage, message: string | undefined) {
    super(message ?? `it answered ${statusCode}, and not as a Creel server does`);
    this.status = statusCode;
    this.retryAfterMs = retryAfterMsIn(headers);
    this.isCreels = message !== undefined;
  }

  static async from(response: IncomingMessage): Promise<ServerRefusal> {
    try {
      return new ServerRefusal(response, JSON.parse(await text(response)).error.message);
    } catch {
      return new ServerRefusal(response, undefined);
    }
  }
}

/** Abandons the requests to any other server. A leader that froze or vanished would keep them waiting for a minute. */
export function leaveOtherServers({ url, http }: ServerAccess): void {
  for (const origin of http.busyOrigins())
    if (origin !== new URL(url).origin) http.abandon(origin, new Error(`${url} has taken over`));
}

/** Throws the error, as a TransientFault if it is one. */
function classify(error: unknown): never {
  if (!(error instanceof ServerRefusal)) throw new TransientFault(messageOf(error), { isOwnServer: true });
  const { status, message, retryAfterMs } = error;
  // A 307 is a standby's, which the agent is asking on its way to the leader. A full cache or disk will not pass so soon.
  if (status === 507 || (status !== 307 && !isTransientStatus(status))) throw error;
  // A 500 is likely to come again, so it is not waited out for ever.
  throw new TransientFault(message, { retryAfterMs, isOwnServer: status !== 500 });
}

export function authorizationOf({ token }: ServerAccess): Record<string, string> {
  return token === undefined ? {} : { authorization: `Bearer ${token}` };
}

/** A blob's bytes never change, so any leader can go on where another stopped. The caller checks their sum. */
export function fetchBlob(
  server: ServerAccess,
  sha256: string,
  signal: AbortSignal,
  retries: DownloadRetryPolicy,
  ticket?: string,
): AsyncIterable<Buffer> {
  const open = (more = {}) => {
    const headers = { ...more, ...(ticket && { [ticketHeader]: ticket }) };
    return exchange(server, `${blobsPath}/${sha256}`, { headers, signal }).catch(classify);
  };
  async function* read(response?: IncomingMessage): AsyncIterable<Buffer> {
    const bytes = response ?? (await open());
    try {
      yield* bytes;
    } catch (error) {
      classify(error);
    }
  }
  return retries.resuming(read(), async (offset) => {
    const response = await open({ [blobOffsetHeader]: offset });
    if (Number(response.headers[blobOffsetHeader] ?? 0) === offset) return read(response);
    response.destroy();
    return undefined;
  });
}

export function lookUpFile(
  server: ServerAccess,
  query: Record<string, string>,
  signal: AbortSignal,
): Promise<StoreLookup> {
  return exchange(server, `${lookupPath}?${new URLSearchParams(query)}`, { signal })
    .then(json)
    .catch(classify) as Promise<StoreLookup>;
}

export async function storeLog(
  server: ServerAccess,
  container: string,
  body: Readable,
): Promise<{ sha256: string; size: number }> {
  const path = `${blobsPath}?${new URLSearchParams({ container })}`;
  return (await json(await exchange(server, path, { method: "POST", body }))) as { sha256: string; size: number };
}

export function storeOutputs(
  server: ServerAccess,
  container: string,
  body: Readable,
  signal: AbortSignal,
): Promise<OutputSet> {
  return exchange(server, `${outputsPath}?${new URLSearchParams({ container })}`, { method: "POST", body, signal })
    .then(json)
    .catch(classify) as Promise<OutputSet>;
}

/** A tar. */
export async function* fetchOutputs(
  server: ServerAccess,
  { appId, checkpoint }: OutputSource,
  signal: AbortSignal,
): AsyncIterable<Buffer> {
  const query = { app: appId, ...(checkpoint && { index: String(checkpoint.index), folder: checkpoint.folder }) };
  try {
    yield* await exchange(server, `${outputsPath}?${new URLSearchParams(query)}`, { signal });
  } catch (error) {
    classify(error);
  }
}

/** False when the server needs the bytes. */
export async function shareFile(
  server: ServerAccess,
  sha256: string,
  query: Record<string, string>,
  body?: Readable,
): Promise<boolean> {
  const path = `${sharesPath}/${sha256}?${new URLSearchParams(query)}`;
  const reply = await exchange(server, path, { method: body ? "PUT" : "POST", body })
    .then(json)
    .catch(classify);
  return (reply as { shared: boolean }).shared;
}

/** Throws a ServerRefusal of 403 unless the cluster answers this account. Without one, the account is unknown. */
export async function requireAdmitted(server: ServerAccess, account: string | undefined): Promise<void> {
  await text(await exchange(server, `${accountsPath}?${new URLSearchParams(account ? { account } : {})}`, {}));
}

/** Passes somebody else's request on. The request has that caller's rights, and never the agent's token. */
export async function forwardToServer(
  server: ServerAccess,
  { method, url, headers }: Pick<IncomingMessage, "method" | "url" | "headers">,
): Promise<IncomingMessage> {
  const passed = Object.entries(headers).filter(([name]) => ["accept", "authorization", "origin"].includes(name));
  // As part of a URL, a path with ".." would be resolved, and lead out of the node's API.
  return server.http.send(new URL(server.url), { method, path: url, headers: Object.fromEntries(passed), silenceMs });
}

export async function openRelay(server: ServerAccess): Promise<Duplex> {
  const headers = { ...authorizationOf(server), connection: "upgrade", upgrade: "hadoop-rpc" };
  const response = await server.http.send(new URL(server.url + relayPath), { headers, silenceMs, fresh: true });
  if (response.statusCode === 101) return response.socket;
  response.destroy();
  throw new Error("no relay");
}

export async function exchange(
  server: ServerAccess,
  path: string,
  request: Partial<HttpRequest>,
): Promise<IncomingMessage> {
  const headers = { ...request.headers, ...authorizationOf(server), [nodeKeyHeader]: server.nodeKey ?? "none" };
  const response = await server.http.send(new URL(server.url + path), { ...request, headers, silenceMs });
  if (response.statusCode === 200) return response;
  throw await ServerRefusal.from(response);
}

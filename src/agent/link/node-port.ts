import { once } from "node:events";
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { acceptFloods, backlog } from "../../system/accepting/accept-queue.ts";
import { unavailable } from "../../system/accepting/http-refusal.ts";
import { listenFailure } from "../../system/errors.ts";
import { hostNameIn, isLoopback } from "../../system/hosts.ts";
import { accountId, isSelfOrRoot, SocketOwners } from "../../system/socket-owner/index.ts";
import { codeOf } from "../../util/errors.ts";
import { forwardToServer, openRelay, requireAdmitted, type ServerAccess, ServerRefusal } from "./server-access.ts";

const nodeApi = "/ws/v1/node/";
const firstByteMs = 30_000;
/** Hadoop's RPC begins with "hrpc", and no HTTP method with a small letter. */
const rpcFirstByte = "h".charCodeAt(0);
/** A frame of Spark's begins with its length, in eight bytes. */
const sparkFirstByte = 0;

/** So that strangers cannot use up the agent's descriptors. */
const mostConnections = 8192;

/** What the node answers by itself. */
export interface NodeServices {
  /** MapReduce's shuffle. Each request is signed with its job's key. */
  mapOutput(request: IncomingMessage, response: ServerResponse): Promise<void>;
  /** Returns whether the connection, which begins with these bytes, is a MapReduce job's history and has been taken over. */
  takeHistory(socket: Socket, first: Buffer): boolean;
  /** Spark's, which authenticates its clients itself. The socket is paused. */
  sparkShuffle(socket: Socket): Promise<void>;
}

type Refusal = Pick<ServerRefusal, "status" | "message">;
export const serverAway: Refusal = { status: 503, message: "this node cannot reach the server; try again" };

/** The one address on which a node listens, if it does not on all. */
export const listeningHost = (advertised: string): string | undefined =>
  isLoopback(advertised) ? advertised : undefined;

/**
 * The port in the node's YARN NodeId. The node itself serves shuffle data. The server answers the rest, since it alone knows who may
 * do what: ApplicationMasters' RPC and requests for logs are passed on. When another program has taken the port, any free one does,
 * unless the operator has named it.
 */
export async function openNodePort(
  advertised: string,
  { port, isNamed }: { port: number; isNamed: boolean },
  server: ServerAccess,
  publicUrl: () => string,
  services: NodeServices,
): Promise<number> {
  const owners = new SocketOwners();
  const http = createHttpServer(async (request, response) => {
    const { url = "", headers } = request;
    // The server is not asked, so that a shuffle goes on while it is away.
    if (/^\/mapOutput(\?|$)/.test(url)) return services.mapOutput(request, response).catch(() => response.destroy());
    const refusal = await refusalOf(request.socket, owners, server);
    if (refusal) return refuseHttp(response, refusal);
    // The server refuses a foreign page by its Host, and so has to see any other name itself.
    const name = hostNameIn(headers.host ?? "");
    const isOwnName = isLoopback(name) || name === advertised.toLowerCase();
    // `yarn logs` follows no redirect. With TLS it is sent to the server, and this port must neither carry a log nor ask for a token.
    if (isOwnName && url.startsWith(nodeApi) && !server.url.startsWith("https:"))
      return void forward(request, response, server);
    if (/^\/(node\/containerlogs|ws\/v1\/node)\//.test(url)) response.writeHead(307, { location: publicUrl() + url });
    else response.writeHead(404);
    response.end();
  });
  const listener = createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => {}).setTimeout(firstByteMs, () => socket.destroy());
    socket.once("data", async (first: Buffer) => {
      if (services.takeHistory(socket, first)) return;
      socket.pause().unshift(first);
      if (first[0] === sparkFirstByte) return services.sparkShuffle(socket).catch(() => socket.destroy());
      if (first[0] !== rpcFirstByte) {
        http.emit("connection", socket);
        return void socket.resume();
      }
      const refusal = await refusalOf(socket, owners, server);
      if (!socket.destroyed) void (refusal ? refuseRpc(socket, refusal) : relay(socket, server));
    });
  });
  listener.maxConnections = mostConnections;
  acceptFloods(listener, {
    socket: { noDelay: true },
    refusalFor: (first) => (/^[A-Z]/.test(first) ? unavailable : ""),
  });
  try {
    await once(listener.listen({ port, host: listeningHost(advertised), backlog }), "listening");
  } catch (error) {
    if (port !== 0 && !isNamed && codeOf(error) === "EADDRINUSE")
      return openNodePort(advertised, { port: 0, isNamed }, server, publicUrl, services);
    throw listenFailure(error, advertised, port, isNamed ? "check --node-port and --advertise" : "check --advertise");
  }
  return (listener.address() as AddressInfo).port;
}

/** To the server, all that is passed on comes from the agent's own account. So it is asked about the real one. */
export async function refusalOf(
  socket: Socket,
  owners: SocketOwners,
  server: ServerAccess,
): Promise<Refusal | undefined> {
  if (server.isShared) return undefined;
  const uid = await owners.ownerOf(socket);
  if (isSelfOrRoot(uid)) return undefined;
  return requireAdmitted(server, uid === undefined ? undefined : accountId(uid)).then(
    () => undefined,
    (error) => (error instanceof ServerRefusal && error.status === 403 ? error : serverAway),
  );
}

async function relay(socket: Socket, server: ServerAccess): Promise<void> {
  socket.setTimeout(0);
  const upstream = await openRelay(server).catch(() => undefined);
  if (upstream) pipeline(socket, upstream, socket, () => upstream.destroy());
  else await refuseRpc(socket, serverAway);
}

async function refuseRpc(socket: Socket, { status, message }: Refusal): Promise<void> {
  // Loaded only now: the agent forks, and so has to stay small.
  const wire = await import("../../hadoop/wire/refusal.ts").catch(() => undefined);
  if (wire) wire.refuseRpc(socket, status === 403 ? "forbidden" : "nodeNotReady", message);
  else socket.destroy();
}

/** The status line is the most that Hadoop's tools show. */
export function refuseHttp(response: ServerResponse, { status, message }: Refusal): void {
  const headers = { "content-type": "text/plain; charset=utf-8", connection: "close" };
  response.writeHead(status, message.replace(/[^ -~]/g, "?"), headers).end(`${message}\n`);
}

async function forward(request: IncomingMessage, response: ServerResponse, server: ServerAccess): Promise<void> {
  const isRead = ["GET", "HEAD", "OPTIONS"].includes(request.method ?? "");
  if (!isRead) return void response.writeHead(405, { allow: "GET" }).end();
  const answer = await forwardToServer(server, request).catch(() => undefined);
  if (!answer) return refuseHttp(response, serverAway);
  pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.statusMessage, answer.headers), () => {});
}

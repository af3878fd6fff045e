import type { IncomingMessage } from "node:http";
import { type Duplex, Readable } from "node:stream";
import { Server as TlsServer } from "node:tls";
import type { FastifyInstance } from "fastify";
import { WebSocketServer } from "ws";
import { blobOffsetHeader } from "../../link/blob-offset.ts";
import {
  accountsPath,
  blobsPath,
  execPath,
  largestMessageBytes,
  linkPath,
  lookupPath,
  outputsPath,
  relayPath,
  sharesPath,
  ticketHeader,
} from "../../link/protocol.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { hostNameIn } from "../../system/hosts.ts";
import { messageOf } from "../../util/errors.ts";
import { Fingerprint } from "../../util/streams.ts";
import type { Authenticator } from "../auth/authenticator.ts";
import type { Blobs } from "../blobs/blobs.ts";
import type { Upgrader } from "../containers/exec-upgrades.ts";
import { type JobFileServices, lookUpJobFile } from "../file-store/lookup.ts";
import { shareJobFile } from "../file-store/shares.ts";
import { acceptStreams, bytesOf } from "../http-toolkit/bodies.ts";
import type { Logs } from "../logs/logs.ts";
import type { AccountGate } from "../net/account-gate.ts";
import { OutputArchives } from "../outputs/archive.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { Agents } from "./agents.ts";
import type { NodeWork } from "./node-work.ts";

interface Parts {
  accounts: AccountGate;
  authenticator: Authenticator;
  agents: Agents;
  work: NodeWork;
  blobs: Blobs;
  advertised: string | undefined;
  serveRelay: (socket: Duplex) => void;
  /** A port has one listener for upgrades, so an exec's come by way of this one. */
  upgradeExec: Upgrader;
}

/** What only agents may use: their link, a relay for ApplicationMasters' calls, job files, and uploads of logs and shared files. */
export function addAgentRoutes(
  http: FastifyInstance,
  services: JobFileServices & { logs: Logs; outputs: Outputs },
  { accounts, authenticator, agents, work, blobs, advertised, serveRelay, upgradeExec }: Parts,
): void {
  const config = { requiredRole: "agent" } as const;
  acceptStreams(http);
  http.get<{ Params: { sha256: string } }>(`${blobsPath}/:sha256`, { config }, async (request, reply) => {
    work.rightsOf(request).requireBlob(request.params.sha256, request.headers[ticketHeader]?.toString());
    const start = Number(request.headers[blobOffsetHeader] ?? 0);
    if (!Number.isSafeInteger(start) || start < 0)
      throw new Rejection("invalid", `${blobOffsetHeader} must be a whole number of bytes`);
    const bytes = await blobs.open(request.params.sha256, { start });
    if (!bytes)
      throw new Rejection(
        "notFound",
        "the server's copy is missing, or was damaged and has been dropped; upload it again",
      );
    reply.header(blobOffsetHeader, start);
    return reply.type("application/octet-stream").send(Readable.from(bytes, { objectMode: false }));
  });
  http.get(lookupPath, { config }, (request) => lookUpJobFile(request, work.rightsOf(request), services, advertised));
  http.post<{ Querystring: { container?: string } }>(blobsPath, { config }, async (request) => {
    const container = String(request.query.container);
    const isAwaited = await work.rightsOf(request).awaitsLogs(container);
    return isAwaited ? services.logs.receive(container, bytesOf(request)) : discard(bytesOf(request));
  });
  http.post<{ Querystring: { container?: string } }>(outputsPath, { config }, async (request) => {
    const container = String(request.query.container);
    work.rightsOf(request).requireLive(container);
    return services.outputs.receive(container, bytesOf(request));
  });
  const archives = new OutputArchives(services.outputs);
  http.get<{ Querystring: { app?: string; index?: string; folder?: string } }>(
    outputsPath,
    { config },
    (request, reply) => {
      const { app, index, folder } = request.query;
      const checkpoint = index === undefined ? undefined : { index: Number(index), folder: String(folder) };
      const source = { kind: "output", appId: String(app), checkpoint } as const;
      work.rightsOf(request).requireOutputs(source);
      const bytes = Readable.from(archives.open(source), { objectMode: false });
      return reply.type("application/x-tar").send(bytes);
    },
  );
  http.get<{ Querystring: { account?: string } }>(accountsPath, { config }, async ({ query }) => {
    accounts.admitAccount(query.account?.toString());
    return {};
  });
  for (const method of ["post", "put"] as const)
    http[method](`${sharesPath}/:sha256`, { config }, (request) =>
      shareJobFile(request, work.rightsOf(request), services),
    );
  for (const path of [linkPath, relayPath, `${execPath}/:id`]) {
    http.get(path, { config }, async () => {
      throw new Rejection("invalid", "this is for agents, who ask for an upgrade");
    });
  }

  const relays = new Set<Duplex>();
  const sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: largestMessageBytes });
  http.server.on("upgrade", async (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    if (await upgradeExec(request, socket, head)) return;
    let caller: Caller | undefined;
    try {
      if ((request.url === linkPath || request.url === relayPath) && services.servers.isLeader) {
        // Node has stopped listening for its errors.
        await accounts.admit(request.socket.on("error", () => {}));
        caller = authenticator.authenticate(request, "agent");
      }
    } catch (error) {
      http.log.warn(`refused an agent: ${messageOf(error)}`);
    }
    if (socket.destroyed) return;
    if (!caller) return serveWithoutUpgrade(http, request, socket, head);
    const dialled = hostNameIn(request.headers.host ?? "");
    if (request.url === linkPath)
      return sockets.handleUpgrade(request, socket, head, (webSocket) => agents.accept(webSocket, caller, dialled));
    socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: hadoop-rpc\r\n\r\n");
    relays.add(socket.on("close", () => relays.delete(socket)));
    serveRelay(socket);
  });
  http.addHook("preClose", async () => {
    for (const relay of relays) relay.destroy();
  });
}

/** An agent may hold logs of a container that the state has lost or dropped. If they were refused, it would offer them for ever. */
async function discard(bytes: AsyncIterable<Buffer>): Promise<{ sha256: string; size: number }> {
  const seen = new Fingerprint();
  for await (const _ of seen.of(bytes));
  return { sha256: seen.sha256, size: seen.size };
}

/**
 * Once it has an upgrade listener, Node sends it every request that offers one, and Java's HTTP client offers HTTP/2
 * unasked. Such a request goes back to the server as an ordinary one. So does a refused agent's, to get its answer.
 */
function serveWithoutUpgrade(
  { server }: FastifyInstance,
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): void {
  const headers = Object.entries(request.headersDistinct).filter(([name]) => name !== "upgrade");
  const lines = headers.flatMap(([name, values = []]) => values.map((value) => `${name}: ${value}\r\n`));
  const start = `${request.method} ${request.url} HTTP/${request.httpVersion}\r\n`;
  socket.unshift(Buffer.concat([Buffer.from(`${start}${lines.join("")}\r\n`, "latin1"), head]));
  server.emit(server instanceof TlsServer ? "secureConnection" : "connection", socket);
}

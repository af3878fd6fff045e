import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { codeOf, listenFailure } from "../system/errors.ts";
import { isLoopback } from "../system/hosts.ts";
import { openRelay, type ServerAccess } from "./server-access.ts";

const firstByteMs = 30_000;
/** Hadoop's RPC begins with "hrpc", and no HTTP method with a small letter. */
const rpcFirstByte = "h".charCodeAt(0);

/**
 * The port in the node's YARN NodeId. The server answers for the node, since it alone knows who may do what: masters'
 * RPC is relayed to it, and requests for logs are redirected. When another program has taken the port, any free one does.
 */
export async function openNodePort(
  advertised: string,
  port: number,
  server: ServerAccess,
  publicUrl: () => string,
): Promise<number> {
  const http = createHttpServer(({ method, url = "" }, response) => {
    // Hadoop's tools ask with OPTIONS how to authenticate, and follow no redirect there.
    if (method === "OPTIONS") response.writeHead(200);
    else if (/^\/(node\/containerlogs|ws\/v1\/node)\//.test(url))
      response.writeHead(307, { location: publicUrl() + url });
    else response.writeHead(404);
    response.end();
  });
  const listener = createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => {}).setTimeout(firstByteMs, () => socket.destroy());
    socket.once("data", (first: Buffer) => {
      socket.pause().unshift(first);
      if (first[0] === rpcFirstByte) return void relay(socket.setTimeout(0), server);
      http.emit("connection", socket);
      socket.resume();
    });
  });
  const host = isLoopback(advertised) ? advertised : undefined;
  try {
    await once(listener.listen(port, host), "listening");
  } catch (error) {
    if (port !== 0 && codeOf(error) === "EADDRINUSE") return openNodePort(advertised, 0, server, publicUrl);
    throw listenFailure(error, advertised, port, "check --advertise");
  }
  return (listener.address() as AddressInfo).port;
}

/** A master tries again when its connection drops, so that is the answer while the server is away. */
async function relay(socket: Socket, server: ServerAccess): Promise<void> {
  const upstream = await openRelay(server).catch(() => undefined);
  if (upstream) pipeline(socket, upstream, socket, () => upstream.destroy());
  else socket.destroy();
}

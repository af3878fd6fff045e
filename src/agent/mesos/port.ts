import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { type AgentState, agentsPath } from "../../link/mesos-agent.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import type { NodeAddress } from "../../model/node.ts";
import { acceptFloods, backlog } from "../../system/accepting/accept-queue.ts";
import { httpSocket, unavailable } from "../../system/accepting/http-refusal.ts";
import { listenFailure } from "../../system/errors.ts";
import { hostNameIn, isLoopback } from "../../system/hosts.ts";
import { SocketOwners } from "../../system/socket-owner/index.ts";
import type { Containers } from "../containers/containers.ts";
import type { Connection } from "../link/connection.ts";
import { listeningHost, refusalOf, refuseHttp, serverAway } from "../link/node-port.ts";
import { forwardToServer, ServerRefusal } from "../link/server-access.ts";
import { TaskSandbox } from "./task-sandbox.ts";
import { showMetrics, showStatistics } from "./usage.ts";

/** So that strangers cannot use up the agent's descriptors. */
const mostConnections = 512;
const silenceMs = 60_000;

/** Serves the routes of a Mesos agent that frameworks read. It changes nothing, and the server decides who may see what. */
export async function openMesosPort(
  node: NodeAddress,
  port: number,
  { server, urls }: Pick<Connection, "server" | "urls">,
  containers: Containers,
): Promise<number> {
  if (urls.some((url) => url.startsWith("https:")))
    throw invalid("--mesos-port would carry tokens and tasks' files in clear, and the server has TLS; leave it out");

  async function stateFor({ headers }: IncomingMessage): Promise<AgentState> {
    const answer = await forwardToServer(server, { method: "GET", url: `${agentsPath}/${node.id}/state`, headers });
    if (answer.statusCode !== 200) throw await ServerRefusal.from(answer);
    return (await json(answer)) as AgentState;
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = "", ...query] = (request.url ?? "").split("?");
    const parameters = new URLSearchParams(query.join("?"));
    const send = (body: object): void =>
      void response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    const sandbox = () => TaskSandbox.open(parameters.get("path"), server, containers);
    switch (path.replace(/^\/slave(\(|%28)1(\)|%29)|\.json$/g, "")) {
      case "/state":
        return send(await stateFor(request));
      case "/monitor/statistics":
        return send(showStatistics(await stateFor(request), (id) => containers.get(id)?.stats()));
      case "/metrics/snapshot":
        return send(showMetrics(await stateFor(request)));
      case "/files/browse":
        return send(await (await sandbox()).browse());
      case "/files/read": {
        const [offset, length] = [countIn(parameters, "offset"), countIn(parameters, "length")];
        return send(await (await sandbox()).read(offset, length));
      }
      case "/files/download": {
        const bytes = await (await sandbox()).download();
        const headers = { "content-type": "application/octet-stream", "content-disposition": "attachment" };
        return pipeline(bytes, response.writeHead(200, headers));
      }
      default:
        throw new Rejection("notFound", "this route of Mesos' agent API is not served");
    }
  }

  const owners = new SocketOwners();
  const http = createServer(async (request, response) => {
    response.setHeader("x-content-type-options", "nosniff");
    if (request.method !== "GET") return void response.writeHead(405, { allow: "GET" }).end();
    const refusal = await refusalOf(request.socket, owners, server);
    if (refusal) return refuseHttp(response, refusal);
    // Without tokens, only its Host tells a foreign web page that has had its own name lead to this machine.
    const name = hostNameIn(request.headers.host ?? "");
    if (!server.isShared && !isLoopback(name) && name !== node.host.toLowerCase())
      return refuseHttp(response, { status: 403, message: "the Host header is not this node's --advertise name" });
    await serve(request, response).catch((error) => refuse(response, error));
  });
  http.maxConnections = mostConnections;
  http.timeout = silenceMs;
  acceptFloods(http, { socket: httpSocket, refusalFor: () => unavailable });
  try {
    await once(http.listen({ port, host: listeningHost(node.host), backlog }), "listening");
  } catch (error) {
    throw listenFailure(error, node.host, port, "check --mesos-port and --advertise");
  }
  return (http.address() as AddressInfo).port;
}

/** To Mesos, -1 is as good as nothing. */
function countIn(parameters: URLSearchParams, name: string): number | undefined {
  const text = parameters.get(name) ?? "-1";
  if (!/^(-1|\d{1,15})$/.test(text)) throw invalid(`${name} must be a number of bytes, or -1`);
  return text === "-1" ? undefined : Number(text);
}

function refuse(response: ServerResponse, error: unknown): void {
  if (response.headersSent) {
    response.destroy();
  } else if (error instanceof Rejection) {
    refuseHttp(response, { status: error.code === "notFound" ? 404 : 400, message: error.message });
  } else {
    const refusal = error instanceof ServerRefusal && error.status >= 400 ? error : serverAway;
    if (refusal.status === 401) response.setHeader("www-authenticate", 'Basic realm="creel"');
    refuseHttp(response, refusal);
  }
}
